//! Jobs that the binary does in a process of their own.

use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::OnceLock;

use nightdesk_host::process;
use strum::{EnumString, IntoStaticStr};
use tokio::process::Command;

use crate::files::convert;
use crate::sandbox::supervisor;

/// Unlike the binary's path, this names the running code even after an upgrade.
pub(super) const THIS_BINARY: &str = "/proc/self/exe";
/// The exit status of a job that failed, which says why on stderr.
pub(super) const FAILED: i32 = 125;

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

#[derive(Clone, Copy, EnumString, IntoStaticStr)]
pub(super) enum Job {
    #[strum(serialize = "--internal-launch")]
    Launch,
    #[strum(serialize = "--internal-supervise")]
    Supervise,
    #[strum(serialize = "--internal-convert")]
    Convert,
}

impl Job {
    pub(super) fn command(self) -> Command {
        let program = PROGRAM.get().map_or(Path::new(THIS_BINARY), |path| path);
        let arguments = [&program.to_string_lossy(), <&str>::from(self)];
        let mut command = process::command(&arguments, Path::new("/"));
        command.arg0("nightdesk");
        command
    }
}

/// If this process was started for a job, does it and exits. Call it before any thread starts.
pub fn intercept() {
    let mut arguments = std::env::args_os()
        .skip(1)
        .map(|argument| argument.to_string_lossy().into_owned());
    let Some(job) = arguments.next().and_then(|flag| Job::from_str(&flag).ok()) else {
        return;
    };
    let status = match job {
        Job::Launch => supervisor::launch(),
        Job::Supervise => supervisor::supervise(),
        Job::Convert => convert::serve(&arguments.next().unwrap_or_default()),
    };
    std::process::exit(status.unwrap_or_else(|error| {
        eprintln!("nightdesk: {error:#}");
        FAILED
    }));
}

/// Names the `nightdesk` binary, for a program that uses this library and is not it.
pub fn use_program(path: impl Into<PathBuf>) {
    PROGRAM.get_or_init(|| path.into());
}
