//! What a command does when the daemon's config is not the one that the command was given.

use std::path::Path;

use nightdesk_control::admin::config_files::{ConfigInUse, FileId};
use nightdesk_control::api_error::ApiError;

pub fn require_same_file(named: &Path, in_use: &ConfigInUse) -> Result<(), ApiError> {
    if FileId::of(named) == in_use.id {
        return Ok(());
    }
    Err(ApiError::usage(format!(
        "this command was given {}, but the daemon that has its `data_dir` runs on {}; \
         name that file with --config, or give each config a `data_dir` of its own",
        named.display(),
        in_use.file
    )))
}

/// `None` while the daemon has what is in the files.
pub fn staleness(in_use: &ConfigInUse) -> Option<String> {
    in_use.changed.first().map(|file| {
        format!(
            "{file} has changed since the daemon read it; reload the daemon, with `nightdesk reload`"
        )
    })
}

/// Whether the config decides what a request does. `path` is what follows `/api/`.
pub fn depends_on_config(path: &str) -> bool {
    matches!(
        path.split('/').collect::<Vec<_>>()[..],
        ["doctor"]
            | ["triggers", _, "fire" | "try" | "try-newest"]
            | ["logins", ..]
            | ["runs", _, "fork" | "retry"]
            | ["outbox", "retry"]
            | ["agents", _, "trust-workspace"]
    )
}
