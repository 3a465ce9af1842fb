//! Reading and finding issues and pull requests.

use nightdesk_core::forge::ForgeKind;
use nightdesk_core::tool::SideEffect;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Settings;
use super::action::{Action, CallContext};
use crate::api::{Issue, Place, Post, Query, State};
use crate::error::Result;

const MAX_MATCHES: usize = 30;

fn headline(issue: &Issue) -> String {
    let labels = issue.labels.iter().map(|label| format!(" [{label}]"));
    format!(
        "{} {} ({}, by {}){}",
        issue.item,
        issue.title,
        issue.state,
        issue.author,
        labels.collect::<String>()
    )
}

fn render(post: &Post) -> String {
    let place = match &post.place {
        Place::File {
            path,
            line: Some(line),
        } => format!(" on {path}:{line}"),
        Place::File { path, line: None } => format!(" on {path}"),
        Place::Review(verdict) => format!(" in a review ({verdict})"),
        Place::Conversation => String::new(),
    };
    // Quoted, so that no comment can pass part of itself off as someone else's.
    format!("{}{place}:\n{}", post.author, quote(&post.text))
}

fn quote(text: &str) -> String {
    let lines: Vec<String> = text.lines().map(|line| format!("> {line}")).collect();
    lines.join("\n")
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadIssue {
    /// By default, the one that this run is about.
    number: Option<u64>,
    /// Whether `number` is a merge request's rather than an issue's.
    merge_request: Option<bool>,
}

impl Action for ReadIssue {
    const NAME: &str = "issue";
    const DESCRIPTION: &str = "Read an issue or pull request with its comments and reviews.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let item = context.item_to_read(self.number, self.merge_request)?;
        let issue = context.api().issue(item).await?;
        let mut posts = context.items(context.api().discussion(&issue).await?);
        // An old review must not read as the latest word.
        if posts.iter().all(|post| post.at.is_some()) {
            posts.sort_by_key(|post| post.at);
        }

        let kind = if issue.is_pull {
            "Pull request"
        } else {
            "Issue"
        };
        let assignees = issue.assignees.iter();
        let assignees: String = assignees.map(|it| format!("\nAssigned to {it}")).collect();
        let body = quote(&issue.body);
        let mut sections = vec![format!("{kind} {}{assignees}\n{body}", headline(&issue))];
        sections.extend(posts.iter().map(render));
        Ok(sections.join("\n\n"))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// Words to look for. Empty lists the newest.
    query: String,
    /// Search pull requests instead of issues.
    #[serde(default)]
    pull_requests: bool,
    /// By default, both.
    state: Option<State>,
}

impl Action for Search {
    const NAME: &str = "search";
    const DESCRIPTION: &str = "Search this repository's issues or pull requests.";
    const EFFECT: SideEffect = SideEffect::Read;

    fn narrow(schema: &mut Value, forge: ForgeKind, _settings: &Settings) {
        if forge == ForgeKind::GitHub {
            schema["properties"]["query"]["description"] =
                "Words, and qualifiers such as `label:bug` or `updated:<2024-01-31`.".into();
        }
    }

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let query = Query {
            words: &self.query,
            wants_pulls: self.pull_requests,
            state: self.state,
            limit: MAX_MATCHES + 1,
        };
        let matches = context.items(context.api().search(&query).await?);
        let mut lines: Vec<String> = matches.iter().take(MAX_MATCHES).map(headline).collect();
        if matches.is_empty() {
            lines.push("Nothing matches.".to_owned());
        } else if matches.len() > MAX_MATCHES {
            lines.push("More match; narrow the query to see them.".to_owned());
        }
        Ok(lines.join("\n"))
    }
}
