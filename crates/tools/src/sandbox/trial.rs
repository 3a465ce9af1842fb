//! Tries an agent's commands for `doctor`, in a folder that is thrown away.

use std::fs::Permissions;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nightdesk_core::text::excerpt;
use nightdesk_core::tool::Lifespan;
use nightdesk_host::workspace::{OWNER, Workspace};
use tempfile::TempDir;

use super::paths::children;
use super::{Grants, Sandbox, notes};

const TIME: Duration = Duration::from_mins(1);
/// Succeeds if the file `$0` can be read, or one of that name on the `PATH`.
const FIND: &str =
    r#"IFS=:; for it in "" $PATH; do (: < "${it:+$it/}$0") 2> /dev/null && exit; done; false"#;

pub struct TrialFolder {
    pub workspace: Workspace,
    folder: TempDir,
}

impl TrialFolder {
    pub fn new() -> Result<Self> {
        // Not in /tmp if it can be helped, as commands see nothing of that but what they are granted.
        let mut builder = tempfile::Builder::new();
        let builder = builder
            .prefix("nightdesk-")
            .permissions(Permissions::from_mode(OWNER));
        let folder = builder
            .tempdir_in("/var/tmp")
            .or_else(|_| builder.tempdir())?;
        let workspace = Workspace::new(folder.path().join("doctor-trial"), Lifespan::PerRun);
        Ok(Self { workspace, folder })
    }

    /// Fills it from a lasting workspace. Links stand for that one's neighbours, so that a path
    /// such as `../tests` leads where it would in a run.
    pub async fn copy(&self, lasting: &Path, sandbox: &Sandbox) -> Result<()> {
        let Ok(lasting) = lasting.canonicalize() else {
            return Ok(());
        };
        let grants = Grants {
            readable: vec![lasting.clone()],
            ..Grants::default()
        };
        // What is hidden from commands cannot be copied, and a run would not have it either.
        let copy = ["cp", "-a", &format!("{}/.", lasting.display()), "."].map(str::to_owned);
        sandbox.run(&copy, &self.workspace, &grants).await?;
        for neighbour in lasting.parent().into_iter().flat_map(children) {
            let name = neighbour.file_name().unwrap_or_default();
            let _ = symlink(&neighbour, self.folder.path().join(name));
        }
        Ok(())
    }
}

impl Drop for TrialFolder {
    /// A command may have left folders that `TempDir` cannot remove.
    fn drop(&mut self) {
        let _ = Workspace::new(self.folder.path().to_owned(), Lifespan::PerRun).remove();
    }
}

pub enum Trial {
    Passed,
    /// With its status and last line. A check may well fail before the agent has worked.
    Failed(String),
    /// With what the sandbox said.
    Hindered(String),
}

impl Sandbox {
    /// Fails if `command` cannot be started.
    pub async fn try_command(&self, command: &[String], folder: &TrialFolder) -> Result<Trial> {
        let grants = Grants {
            time: Some(TIME),
            ..Grants::default()
        };
        let finished = self.run(command, &folder.workspace, &grants).await?;
        let output = finished.output();
        let notes: Vec<_> = (output.lines().filter(|it| it.starts_with(notes::MARK))).collect();
        Ok(match finished.status {
            status if status.success() => Trial::Passed,
            _ if !notes.is_empty() => Trial::Hindered(notes.join(" ")),
            status => {
                let last = output.trim_end().lines().last().unwrap_or_default();
                Trial::Failed(format!("{status} {}", excerpt(last, 200)).trim().to_owned())
            }
        })
    }

    /// Runs nothing of `command`. A program named by a relative path is the workspace's, and passes.
    pub async fn find_program(&self, command: &[String], folder: &TrialFolder) -> Result<()> {
        let program = command.first().context("it is empty")?;
        if program.contains('/') && !program.starts_with('/') {
            return Ok(());
        }
        let find = ["sh", "-c", FIND, program].map(str::to_owned);
        let found = self
            .run(&find, &folder.workspace, &Grants::default())
            .await?;
        ensure!(
            found.status.success(),
            "cannot start `{program}`: put it on the daemon's PATH, or list its folder in `sandbox.readable`"
        );
        Ok(())
    }
}
