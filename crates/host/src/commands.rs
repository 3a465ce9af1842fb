//! Settings that a command prints, such as a token that expires.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use nightdesk_core::text::decode;
use nightdesk_core::units::Period;
use tokio::sync::Notify;

use crate::environment::Environment;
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
    known: Mutex<HashMap<Vec<String>, Printed>>,
    /// Held while a command runs, so that many requests at once run it once.
    running: tokio::sync::Mutex<()>,
    refusals: Notify,
}

struct Printed {
    value: String,
    /// When the command is to run again.
    due: Option<Timestamp>,
}

impl Commands {
    /// A service has answered 401 to a request with this text in it. True if that holds what a
    /// command printed, which is then due to run again.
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
            Setting::Command { command, .. } => self.known().get(command)?.due,
            _ => None,
        }
    }

    /// Has every command run again when it is next read.
    pub fn forget(&self) {
        self.known().clear();
    }

    /// What it printed last. Only its first use waits for the command.
    pub(super) fn read(
        &self,
        environment: &Environment,
        command: &[String],
        refresh: Option<Period>,
    ) -> Result<String> {
        if let Some(printed) = self.known().get(command) {
            return Ok(printed.value.clone());
        }
        // Settings are read by plain functions, on a runtime's thread, which cannot run a second one.
        let run = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?;
            runtime.block_on(output(command, &environment.dir))
        };
        let value = std::thread::scope(|scope| scope.spawn(run).join());
        let value = value.map_err(|_| anyhow!("its thread panicked"))??;
        self.keep(environment, command, refresh, value.clone());
        Ok(value)
    }

    pub(super) async fn refresh(&self, environment: &Environment, setting: &Setting) -> Result<()> {
        let is_due = || {
            self.due(setting)
                .is_some_and(|due| due <= environment.clock.now())
        };
        let (Setting::Command { command, refresh }, true) = (setting, is_due()) else {
            return Ok(());
        };
        let _alone = self.running.lock().await;
        if !is_due() {
            return Ok(());
        }
        let value = output(command, &environment.dir).await.inspect_err(|_| {
            if let Some(printed) = self.known().get_mut(command) {
                printed.due = Some(environment.clock.now() + RETRY);
            }
        })?;
        self.keep(environment, command, *refresh, value);
        Ok(())
    }

    fn keep(
        &self,
        environment: &Environment,
        command: &[String],
        refresh: Option<Period>,
        value: String,
    ) {
        let due = refresh.map(|period| environment.clock.now() + period.0);
        self.known()
            .insert(command.to_vec(), Printed { value, due });
    }

    fn known(&self) -> MutexGuard<'_, HashMap<Vec<String>, Printed>> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn output(command: &[String], dir: &Path) -> Result<String> {
    let mut program = process::command(command, dir);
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
