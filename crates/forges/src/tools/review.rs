//! Submitting a review with line comments.

use nightdesk_core::forge::ForgeKind;
use nightdesk_core::tool::SideEffect;
use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Settings;
use super::action::{Action, CallContext};
use crate::api::{Change, LineComment, NewReview, Patch, Verdict};
use crate::diff;
use crate::error::{ForgeError, Result};

#[derive(Deserialize, JsonSchema)]
pub struct Review {
    /// The summary, in Markdown.
    #[schemars(length(min = 1))]
    body: String,
    verdict: Verdict,
    #[serde(default)]
    comments: Vec<Remark>,
    /// Needed only if this run is not about one pull request.
    number: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
struct Remark {
    path: String,
    /// A line of the new file that the diff shows.
    line: u64,
    /// The first line, if the comment is about several.
    start_line: Option<u64>,
    /// Markdown.
    body: String,
}

impl Action for Review {
    const NAME: &str = "review";
    const DESCRIPTION: &str = "Submit a review of a pull request, with comments on its lines.";
    const EFFECT: SideEffect = SideEffect::Idempotent;

    fn narrow(schema: &mut Value, _forge: ForgeKind, settings: &Settings) {
        if !settings.approve_pull_requests
            && let Some(verdicts) = schema["properties"]["verdict"]["enum"].as_array_mut()
        {
            verdicts.retain(|verdict| verdict != "approve");
        }
    }

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let number = context.item_to_change(self.number, Some(true))?.number();
        if self.verdict == Verdict::Approve && !context.shared.settings.approve_pull_requests {
            return Err(ForgeError::failed(
                "this agent may not approve; use `comment`",
            ));
        }
        let (repository, marker) = (&context.repository, context.marker());
        let reviews = context.api().reviews(number).await?;
        if let Some(earlier) = repository.own_post(reviews, &marker).await? {
            return Ok(format!("Reviewed: {}", earlier.url));
        }

        // A verdict must not cover commits that were pushed after the event.
        let revision = context.revision().await?;
        let head = context.api().pull(number).await?.commit;
        let commit = match revision.pull {
            Some(own) if own == number => &revision.commit,
            _ => &head,
        };
        let moved = (*commit != head)
            .then(|| format!("The pull request has moved from {commit} to {head} since the event"));
        if let Some(moved) = moved.as_ref().filter(|_| !self.comments.is_empty()) {
            return Err(ForgeError::Failed(format!(
                "{moved}, so its lines may have too. Nothing was posted. Leave `comments` out, \
                 and say it all in `body`."
            )));
        }
        let review = NewReview {
            number,
            commit,
            author: &repository.forge.identity().await?.login,
            marker: &marker,
            verdict: self.verdict,
            summary: &context.fit_to_post(&self.body),
            comments: &self.placed(context, number).await?,
        };
        match (context.api().submit_review(&review).await, moved) {
            (Ok(url), None) => Ok(format!("Reviewed: {url}")),
            (Ok(url), Some(moved)) => Ok(format!(
                "Reviewed: {url}\n{moved}, and the review is of the earlier commit."
            )),
            (Err(error), Some(moved))
                if error.is(StatusCode::UNPROCESSABLE_ENTITY) || error.is(StatusCode::CONFLICT) =>
            {
                Err(ForgeError::Failed(format!("{moved}, and {error}")))
            }
            (Err(error), _) => Err(error),
        }
    }
}

impl Review {
    async fn placed(&self, context: &CallContext<'_>, number: u64) -> Result<Vec<LineComment>> {
        if self.comments.is_empty() {
            return Ok(Vec::new());
        }
        let changes = context.api().changes(number).await?.items;
        let place = |remark: &Remark| {
            let text = context.fit_to_post(&remark.body);
            remark.place(text, &changes).ok_or_else(|| {
                ForgeError::Failed(format!(
                    "the diff does not show {}:{}, or not in one hunk with its `start_line`. \
                     Nothing was posted. A comment must be on a numbered line of the diff; say \
                     anything else in `body`.",
                    remark.path, remark.line
                ))
            })
        };
        self.comments.iter().map(place).collect()
    }
}

impl Remark {
    /// Gitea and GitLab accept a line that the diff lacks, and then hide or drop the comment.
    fn place(&self, text: String, changes: &[Change]) -> Option<LineComment> {
        let change = changes.iter().find(|change| change.path == self.path)?;
        let Patch::Hunks(hunks) = &change.patch else {
            return None;
        };
        let find = |number: u64| diff::lines(hunks).find(|line| line.new == Some(number));
        let line = find(self.line)?;
        let start_line = self.start_line.filter(|start| *start != self.line);
        if let Some(start) = start_line
            && (start > self.line || find(start)?.hunk != line.hunk)
        {
            return None;
        }
        Some(LineComment {
            path: self.path.clone(),
            old_path: change.old_path.as_ref().unwrap_or(&self.path).clone(),
            line: self.line,
            old_line: line.old,
            start_line,
            text,
        })
    }
}
