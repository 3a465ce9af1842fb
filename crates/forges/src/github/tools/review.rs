//! Submitting a review with line comments.

use nightdesk_core::tool::SideEffect;
use reqwest::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Settings;
use super::action::{Action, CallContext};
use crate::github::GitHubError;
use crate::github::api::Result;
use crate::github::comment::Post;

#[derive(Deserialize, JsonSchema)]
pub struct Review {
    /// The summary, in Markdown.
    #[schemars(length(min = 1))]
    body: String,
    verdict: Verdict,
    #[serde(default)]
    comments: Vec<LineComment>,
    /// Needed only if this run is not about one pull request.
    number: Option<u64>,
}

#[derive(PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all(deserialize = "snake_case", serialize = "SCREAMING_SNAKE_CASE"))]
enum Verdict {
    Comment,
    RequestChanges,
    Approve,
}

#[derive(Deserialize, JsonSchema)]
struct LineComment {
    path: String,
    /// A line of the new file that the diff shows.
    line: u64,
    /// The first line, if the comment is about several.
    start_line: Option<u64>,
    /// Markdown.
    body: String,
}

impl Action for Review {
    const NAME: &str = "github_review";
    const DESCRIPTION: &str = "Submit a review of a pull request, with comments on its lines.";
    const EFFECT: SideEffect = SideEffect::Idempotent;

    fn narrow(properties: &mut Value, settings: &Settings) {
        if !settings.approve_pull_requests
            && let Some(verdicts) = properties["verdict"]["enum"].as_array_mut()
        {
            verdicts.retain(|verdict| verdict != "approve");
        }
    }

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let number = context.number_to_change(self.number)?;
        if self.verdict == Verdict::Approve && !context.shared.settings.approve_pull_requests {
            return Err(GitHubError::failed(
                "this agent may not approve; use `comment`",
            ));
        }
        let reviews = || context.repository.at(&format!("pulls/{number}/reviews"));
        let login = context.shared.github.login().await?;
        let review = match context.marker().find(reviews().list().await?, login) {
            Some(earlier) => earlier,
            None => {
                let body = self.body(context, number).await?;
                let posted = reviews().write::<Post>(Method::POST, &body).await;
                posted.map_err(with_advice)?
            }
        };
        Ok(format!("Reviewed: {}", review.html_url))
    }
}

impl Review {
    async fn body(&self, context: &CallContext<'_>, number: u64) -> Result<Value> {
        let marker = context.marker();
        let marked = |text: &str| marker.on(&context.fit_to_post(text));
        let comments = self.comments.iter().map(|comment| {
            let mut placed = json!({
                "path": comment.path,
                "line": comment.line,
                "side": "RIGHT",
                "body": marked(&comment.body),
            });
            if let Some(start) = comment.start_line.filter(|start| *start != comment.line) {
                placed["start_line"] = start.into();
                placed["start_side"] = "RIGHT".into();
            }
            placed
        });
        let mut body = json!({
            "event": self.verdict,
            "body": marked(&self.body),
            "comments": comments.collect::<Vec<_>>(),
        });
        // A verdict must not cover commits that were pushed after the event.
        let revision = context.revision().await?;
        if revision.pull == Some(number) {
            body["commit_id"] = revision.commit.into();
        }
        Ok(body)
    }
}

fn with_advice(error: GitHubError) -> GitHubError {
    if error.is(StatusCode::UNPROCESSABLE_ENTITY) {
        GitHubError::Failed(format!(
            "{error}. Nothing was posted. A comment must be on a numbered line of the diff; \
             say anything else in `body`."
        ))
    } else {
        error
    }
}
