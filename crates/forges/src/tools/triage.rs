//! Commenting on, labelling, assigning and closing an issue or pull request.

use nightdesk_core::forge::ForgeKind;
use nightdesk_core::tool::SideEffect;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::action::{Action, CallContext, remove_argument};
use super::{Need, Settings};
use crate::api::CloseReason;
use crate::error::{ForgeError, Result};

#[derive(Deserialize, JsonSchema)]
pub struct Comment {
    /// Markdown.
    #[schemars(length(min = 1))]
    body: String,
    /// Needed only if this run is not about one issue or pull request.
    number: Option<u64>,
    /// Whether `number` is a merge request's rather than an issue's.
    merge_request: Option<bool>,
}

impl Action for Comment {
    const NAME: &str = "comment";
    const DESCRIPTION: &str = "Comment on an issue or pull request.";
    const EFFECT: SideEffect = SideEffect::Idempotent;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let item = context.item_to_change(self.number, self.merge_request)?;
        let (marker, text) = (context.marker(), context.fit_to_post(&self.body));
        let since = context.call.run.event.time;
        let address = context.repository.comment(item, &marker, &text, since);
        Ok(format!("Commented: {}", address.await?))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Label {
    #[serde(default)]
    add: Vec<String>,
    #[serde(default)]
    remove: Vec<String>,
    /// Needed only if this run is not about one issue or pull request.
    number: Option<u64>,
    /// Whether `number` is a merge request's rather than an issue's.
    merge_request: Option<bool>,
}

impl Action for Label {
    const NAME: &str = "label";
    const DESCRIPTION: &str = "Add labels to an issue or pull request, or remove some.";
    const EFFECT: SideEffect = SideEffect::Idempotent;
    const NEED: Option<Need> = Some(Need::Labels);

    fn narrow(schema: &mut Value, _forge: ForgeKind, settings: &Settings) {
        for list in ["add", "remove"] {
            schema["properties"][list]["items"]["enum"] = json!(settings.labels);
        }
    }

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let item = context.item_to_change(self.number, self.merge_request)?;
        let allowed = &context.shared.settings.labels;
        let mut named = self.add.iter().chain(&self.remove);
        if named.any(|label| !allowed.contains(label)) {
            return Err(ForgeError::Failed(format!(
                "only these labels may be used: {}",
                allowed.join(", ")
            )));
        }
        // To GitHub, an empty list means "remove them all".
        let skipped = match self.add[..] {
            [] => Vec::new(),
            _ => context.api().add_labels(item, &self.add).await?,
        };
        for label in &self.remove {
            context.api().remove_label(item, label).await?;
        }
        let why = "the repository has no such labels, or the bot may not set them";
        report_left_out(context, why, &skipped, self.add.len() + self.remove.len())?;
        Ok(format!("The labels of {item} are set."))
    }
}

/// The forges report success for what they quietly leave out of the `asked` changes.
fn report_left_out(
    context: &CallContext<'_>,
    why: &str,
    names: &[String],
    asked: usize,
) -> Result<()> {
    let clause = format!("{why}: {}", names.join(", "));
    match names.len() {
        0 => {}
        all if all == asked => return Err(ForgeError::Ignored(clause)),
        _ => context.lacks(clause),
    }
    Ok(())
}

#[derive(Deserialize, JsonSchema)]
pub struct Assign {
    /// User names.
    #[schemars(length(min = 1, max = 10))]
    assignees: Vec<String>,
    /// Needed only if this run is not about one issue or pull request.
    number: Option<u64>,
    /// Whether `number` is a merge request's rather than an issue's.
    merge_request: Option<bool>,
}

impl Action for Assign {
    const NAME: &str = "assign";
    const DESCRIPTION: &str = "Assign people to an issue or pull request.";
    const EFFECT: SideEffect = SideEffect::Idempotent;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let item = context.item_to_change(self.number, self.merge_request)?;
        let logins = self.assignees.iter();
        let logins: Vec<&str> = logins.map(|login| login.trim_start_matches('@')).collect();
        let assigned = context.api().assign(item, &logins).await?;
        let left_out: Vec<String> = (logins.iter())
            .filter(|login| !assigned.iter().any(|it| it.eq_ignore_ascii_case(login)))
            .map(|login| (*login).to_owned())
            .collect();
        let why = "these cannot be assigned in this repository";
        report_left_out(context, why, &left_out, logins.len())?;
        Ok(format!("{item} is assigned."))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Close {
    reason: Option<CloseReason>,
    /// Needed only if this run is not about one issue or pull request.
    number: Option<u64>,
    /// Whether `number` is a merge request's rather than an issue's.
    merge_request: Option<bool>,
}

impl Action for Close {
    const NAME: &str = "close";
    const DESCRIPTION: &str = "Close an issue or pull request.";
    const EFFECT: SideEffect = SideEffect::Idempotent;

    fn narrow(schema: &mut Value, forge: ForgeKind, _settings: &Settings) {
        if forge != ForgeKind::GitHub {
            remove_argument(schema, "reason");
        }
    }

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let item = context.item_to_change(self.number, self.merge_request)?;
        context.api().close(item, self.reason).await?;
        Ok(format!("{item} is closed."))
    }
}
