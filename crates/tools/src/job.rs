//! The jobs that the binary does in a helper process, and how to start one.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use nightdesk_host::process;
use strum::{EnumString, IntoStaticStr};
use tokio::process::Command;

/// Unlike the binary's path, this names the running code even after an upgrade.
pub const THIS_BINARY: &str = "/proc/self/exe";
/// The exit status of a job that failed, which says why on stderr.
pub const FAILED: i32 = 125;

static PROGRAM: OnceLock<PathBuf> = OnceLock::new();

#[derive(Clone, Copy, EnumString, IntoStaticStr)]
pub enum Job {
    #[strum(serialize = "--internal-launch")]
    Launch,
    #[strum(serialize = "--internal-supervise")]
    Supervise,
    #[strum(serialize = "--internal-convert")]
    Convert,
}

impl Job {
    pub fn command(self) -> Command {
        let program = PROGRAM.get().map_or(Path::new(THIS_BINARY), |path| path);
        let arguments = [&program.to_string_lossy(), <&str>::from(self)];
        let mut command = process::command(&arguments, Path::new("/"));
        command.arg0("nightdesk");
        command
    }
}

/// Names the `nightdesk` binary, for a program that uses this library and is not it.
pub fn use_program(path: impl Into<PathBuf>) {
    PROGRAM.get_or_init(|| path.into());
}
