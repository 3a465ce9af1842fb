//! The operator's own guardrails: commands that get JSON and may allow, block or rewrite.

use std::time::Duration;

use nightdesk_host::process::{self, Limits};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::session::Session;

const LIMITS: Limits = Limits {
    time: Duration::from_secs(30),
    output: 4 << 20,
};

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Hook {
    BeforeRun,
    BeforeTool,
    AfterTool,
    BeforeDeliver,
}

impl Hook {
    /// The field that it may rewrite.
    fn subject(self) -> &'static str {
        match self {
            Self::BeforeRun => "task",
            Self::BeforeTool => "arguments",
            Self::AfterTool => "result",
            Self::BeforeDeliver => "text",
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Blocked {
    #[error("the {hook} hook blocked it: {reason}")]
    OnPurpose { hook: String, reason: String },
    #[error("the {hook} hook is broken, which blocks: {reason}")]
    Broken { hook: String, reason: String },
}

#[derive(Deserialize)]
struct Ruling {
    decision: Option<Decision>,
    #[serde(default)]
    reason: String,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Decision {
    Allow,
    Rewrite,
    Block,
}

impl Session {
    pub(super) fn hook_command(&self, hook: Hook) -> &[String] {
        let Some(hooks) = self.agent_config().map(|agent| &agent.permissions.hooks) else {
            return &[];
        };
        match hook {
            Hook::BeforeRun => &hooks.before_run,
            Hook::BeforeTool => &hooks.before_tool,
            Hook::AfterTool => &hooks.after_tool,
            Hook::BeforeDeliver => &hooks.before_deliver,
        }
    }

    /// Gives the subject back, perhaps rewritten. `details` makes the further fields of the input.
    pub(super) async fn hook<T>(
        &self,
        hook: Hook,
        subject: T,
        details: impl FnOnce() -> Value,
    ) -> Result<T, Blocked>
    where
        T: Into<Value> + DeserializeOwned + Clone,
    {
        let command = self.hook_command(hook);
        if command.is_empty() {
            return Ok(subject);
        }
        let mut input = details();
        input["hook"] = hook.to_string().into();
        input["run"] = json!({ "id": self.row.id, "agent": self.row.agent, "untrusted": self.state.untrusted });
        input["event"] = json!(self.state.arrival.event);
        input[hook.subject()] = subject.clone().into();

        let broken = |reason: String| Blocked::Broken {
            hook: hook.to_string(),
            reason: self.mask(&reason),
        };
        let command = process::command(command, &self.desk.environment.dir);
        let finished = process::run(command, input.to_string().as_bytes(), LIMITS).await;
        let finished = finished.map_err(|error| broken(error.to_string()))?;
        if !finished.status.success() {
            return Err(broken(finished.complaint()));
        }
        if finished.stdout.bytes.trim_ascii().is_empty() {
            return Ok(subject);
        }
        let mut ruling: Ruling = serde_json::from_slice(&finished.stdout.bytes)
            .map_err(|error| broken(error.to_string()))?;
        match (ruling.decision, ruling.rest.remove(hook.subject())) {
            (Some(Decision::Block), _) => Err(Blocked::OnPurpose {
                hook: hook.to_string(),
                reason: self.mask(&ruling.reason),
            }),
            (_, Some(mut rewritten)) => {
                self.desk.environment.secrets.mask_json(&mut rewritten);
                T::deserialize(rewritten).map_err(|error| broken(error.to_string()))
            }
            (Some(Decision::Allow), None) => Ok(subject),
            (_, None) => Err(broken(format!(
                "it printed neither \"allow\", \"block\" nor `{}`",
                hook.subject()
            ))),
        }
    }
}
