//! Has a case's own command judge a trial.

use std::time::Duration;

use anyhow::{Context, Result};
use nightdesk_core::text::excerpt;
use nightdesk_host::process::{self, Limits};
use serde_json::json;

use super::{Bench, Case, Trial};

const LIMITS: Limits = Limits {
    time: Duration::from_mins(5),
    output: 64 << 10,
};

impl Bench {
    /// A command that cannot be run says nothing about the agent, so it stops the eval.
    pub async fn ask_command(&self, case: &Case, trial: &mut Trial) -> Result<()> {
        let words = &case.expect.command;
        if words.is_empty() {
            return Ok(());
        }
        let input = json!({
            "event": case.event,
            "status": trial.status,
            "reason": trial.reason,
            "text": trial.text,
            "output": trial.output,
            "calls": trial.tried,
            "steps": trial.step_results,
        });
        let command = process::command(words, self.config.dir());
        let finished = process::run(command, format!("{input}\n").as_bytes(), LIMITS).await;
        let finished = finished.context("a case's `command` gave no verdict")?;
        if !finished.status.success() {
            let said = format!("{} {}", finished.stdout.text(), finished.stderr.text());
            let (program, status) = (&words[0], finished.status);
            let failure = format!("`{program}` ended with {status}. {}", excerpt(&said, 1_000));
            trial.failures.push(failure.trim_end().to_owned());
        }
        Ok(())
    }
}
