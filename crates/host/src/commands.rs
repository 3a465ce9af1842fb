//! Settings that a command prints, such as a token that expires.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use nightdesk_core::text::decode;
use nightdesk_core::units::Period;
use tokio::sync::Notify;

use crate::clock::Clock;
use crate::process::{self, Limits};
use crate::setting::Setting;

const LIMITS: Limits = Limits {
    time: Duration::from_secs(30),
    output: 1 << 20,
};
/// After a failure, the old value serves for this long before the next try.
const RETRY: Duration = Duration::from_secs(10);

/// What each command printed last.
#[derive(Default)]
pub struct Commands {
    known: Mutex<HashMap<Program, Printed>>,
    /// Held while a command runs, so that many requests at once run it once.
    running: tokio::sync::Mutex<()>,
    refusals: Notify,
}

/// Its arguments and its `cwd`.
type Program = (Vec<String>, Option<PathBuf>);

struct Printed {
    value: String,
    /// When the command is to run again.
    due: Option<Timestamp>,
}

impl Commands {
    /// Call this when a service answers 401 to a request that contained `sent`. If that includes
    /// a command's output, the command becomes due to run again, and the result is true.
    pub fn refuse(&self, sent: &str) -> bool {
        let mut known = self.known();
        let used = known
            .values_mut()
            .filter(|printed| sent.contains(&printed.value));
        let is_ours = used
            .map(|printed| printed.due = Some(Timestamp::MIN))
            .count()
            > 0;
        if is_ours {
            self.refusals.notify_one();
        }
        is_ours
    }

    pub async fn refused(&self) {
        self.refusals.notified().await;
    }

    /// When the setting's command is to run again, if ever.
    pub fn due(&self, setting: &Setting) -> Option<Timestamp> {
        match setting {
            Setting::Command { command, cwd, .. } => {
                self.known().get(&(command.clone(), cwd.clone()))?.due
            }
            _ => None,
        }
    }

    /// Has every command run again when it is next read.
    pub fn forget(&self) {
        self.known().clear();
    }

    /// The command's latest output. Only the first read runs the command and waits for it.
    pub(super) fn read(
        &self,
        command: &Program,
        refresh: Option<Period>,
        dir: &Path,
        clock: &dyn Clock,
    ) -> Result<String> {
        if let Some(printed) = self.known().get(command) {
            return Ok(printed.value.clone());
        }
        // This function is not async, yet may be called on a tokio thread, where blocking on a
        // second runtime panics. So the command gets a thread of its own.
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            runtime.block_on(output(command, dir))
        };
        let value = std::thread::scope(|scope| scope.spawn(run).join());
        let value = value.map_err(|_| anyhow!("its thread panicked"))??;
        self.keep(command, refresh, value.clone(), clock.now());
        Ok(value)
    }

    pub(super) async fn refresh(
        &self,
        setting: &Setting,
        dir: &Path,
        clock: &dyn Clock,
    ) -> Result<()> {
        let is_due = || self.due(setting).is_some_and(|due| due <= clock.now());
        let (
            Setting::Command {
                command,
                refresh,
                cwd,
            },
            true,
        ) = (setting, is_due())
        else {
            return Ok(());
        };
        let command = &(command.clone(), cwd.clone());
        let _alone = self.running.lock().await;
        if !is_due() {
            return Ok(());
        }
        let value = output(command, dir).await.inspect_err(|_| {
            if let Some(printed) = self.known().get_mut(command) {
                printed.due = Some(clock.now() + RETRY);
            }
        })?;
        self.keep(command, *refresh, value, clock.now());
        Ok(())
    }

    fn keep(&self, command: &Program, refresh: Option<Period>, value: String, now: Timestamp) {
        let due = refresh.map(|period| now + period.0);
        self.known().insert(command.clone(), Printed { value, due });
    }

    fn known(&self) -> MutexGuard<'_, HashMap<Program, Printed>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn output((command, cwd): &Program, dir: &Path) -> Result<String> {
    let mut program = process::command(command, &dir.join(cwd.clone().unwrap_or_default()));
    // A cloud's own tool finds its account through variables that only the operator knows.
    program.envs(std::env::vars_os());
    let finished = process::run(program, b"", LIMITS).await?;
    ensure!(
        finished.status.success(),
        "it ended with {}",
        finished.complaint()
    );
    ensure!(finished.stdout.dropped == 0, "it printed more than 1 MiB");
    let text = decode(&finished.stdout.bytes).context("it printed bytes that are not UTF-8")?;
    ensure!(!text.trim().is_empty(), "it printed nothing");
    Ok(text.trim().to_owned())
}
