//! An ended run, as it is given to the caller of a webhook who has waited for it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::RunView;
use crate::facts::{Decided, Facts};
use crate::keys;
use crate::policy::{Deliver, Policy};
use crate::store::Status;

/// What hooks are told is the `channel` of a caller's result.
pub const CALLER: &str = "caller";

/// The result after hooks and people have had their say. It is stored when the run ends.
#[derive(Default, Serialize, Deserialize)]
pub struct Released {
    pub text: Option<String>,
    pub output: Option<Value>,
}

/// Only what was released is given out, so a draft or a blocked result never is.
pub fn view(run: RunView, policy: &Policy, facts: &Facts) -> Decided<RunView> {
    let released: Option<Released> = facts.document(&keys::callers_result(run.id))?;
    let Released { text, output } =
        (released.filter(|_| run.status == Status::Done)).unwrap_or_default();
    let has_hook = |name| Some(!policy.agents.get(name)?.hooks.before_deliver.is_empty());
    let has_drafts = |name| {
        Some(
            policy
                .triggers
                .get(name)?
                .deliver
                .iter()
                .any(Deliver::may_ask),
        )
    };
    // A reason can quote the answer, or be the model's own words.
    let is_unreviewed =
        has_hook(&run.agent) == Some(false) && has_drafts(&run.trigger) == Some(false);
    Ok(RunView {
        reason: run.reason.clone().filter(|_| is_unreviewed),
        // It is made from the `prompt`, which is not for the caller.
        title: run.trigger.clone(),
        text,
        output,
        ..run
    })
}
