//! Commenting on, labelling, assigning and closing an issue or pull request.

use nightdesk_core::tool::SideEffect;
use reqwest::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::action::{Action, CallContext};
use super::issue::Issue;
use super::{Need, Settings};
use crate::github::GitHubError;
use crate::github::api::Result;

#[derive(Deserialize, JsonSchema)]
pub struct Comment {
    /// Markdown.
    #[schemars(length(min = 1))]
    body: String,
    /// Needed only if this run is not about one issue or pull request.
    number: Option<u64>,
}

impl Action for Comment {
    const NAME: &str = "github_comment";
    const DESCRIPTION: &str = "Comment on an issue or pull request.";
    const EFFECT: SideEffect = SideEffect::Idempotent;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let number = context.number_to_change(self.number)?;
        let (marker, text) = (context.marker(), context.fit_to_post(&self.body));
        let since = context.call.run.event.time;
        let address = context.repository.comment(number, &marker, &text, since);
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
}

impl Action for Label {
    const NAME: &str = "github_label";
    const DESCRIPTION: &str = "Add labels to an issue or pull request, or remove some.";
    const EFFECT: SideEffect = SideEffect::Idempotent;
    const NEED: Option<Need> = Some(Need::Labels);

    fn narrow(properties: &mut Value, settings: &Settings) {
        for list in ["add", "remove"] {
            properties[list]["items"]["enum"] = json!(settings.labels);
        }
    }

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let number = context.number_to_change(self.number)?;
        let allowed = &context.shared.settings.labels;
        let mut named = self.add.iter().chain(&self.remove);
        if named.any(|label| !allowed.contains(label)) {
            return Err(GitHubError::Failed(format!(
                "only these labels may be used: {}",
                allowed.join(", ")
            )));
        }
        let labels = || context.repository.at(&format!("issues/{number}/labels"));
        // To GitHub, an empty list means "remove them all".
        if !self.add.is_empty() {
            let body = json!({ "labels": self.add });
            labels().apply(Method::POST, Some(&body)).await?;
        }
        for label in &self.remove {
            match labels().segment(label).apply(Method::DELETE, None).await {
                Err(GitHubError::Refused {
                    status: StatusCode::NOT_FOUND,
                    message,
                }) if message.contains("Label does not exist") => {}
                outcome => outcome?,
            }
        }
        Ok(format!("The labels of #{number} are set."))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Assign {
    /// User names.
    #[schemars(length(min = 1, max = 10))]
    assignees: Vec<String>,
    /// Needed only if this run is not about one issue or pull request.
    number: Option<u64>,
}

impl Action for Assign {
    const NAME: &str = "github_assign";
    const DESCRIPTION: &str = "Assign people to an issue or pull request.";
    const EFFECT: SideEffect = SideEffect::Idempotent;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let number = context.number_to_change(self.number)?;
        let logins = self.assignees.iter();
        let mut logins: Vec<&str> = logins.map(|login| login.trim_start_matches('@')).collect();
        let request = context.repository.at(&format!("issues/{number}/assignees"));
        let body = json!({ "assignees": logins });
        let issue: Issue = request.write(Method::POST, &body).await?;
        // GitHub reports success even for those whom it did not assign.
        let asked = logins.len();
        for assignee in &issue.assignees {
            logins.retain(|login| !login.eq_ignore_ascii_case(&assignee.login));
        }
        let left_out = format!(
            "these cannot be assigned in this repository: {}",
            logins.join(", ")
        );
        match logins.len() {
            0 => {}
            all if all == asked => return Err(GitHubError::Ignored(left_out)),
            _ => context.lacks(left_out),
        }
        Ok(format!("#{number} is assigned."))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Close {
    reason: Reason,
    /// Needed only if this run is not about one issue or pull request.
    number: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Reason {
    Completed,
    NotPlanned,
    Duplicate,
}

impl Action for Close {
    const NAME: &str = "github_close";
    const DESCRIPTION: &str = "Close an issue or pull request.";
    const EFFECT: SideEffect = SideEffect::Idempotent;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let number = context.number_to_change(self.number)?;
        let body = json!({ "state": "closed", "state_reason": self.reason });
        let request = context.repository.at(&format!("issues/{number}"));
        request.apply(Method::PATCH, Some(&body)).await?;
        Ok(format!("#{number} is closed."))
    }
}
