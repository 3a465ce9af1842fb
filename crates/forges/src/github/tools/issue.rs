//! Reading and finding issues and pull requests.

use nightdesk_core::tool::SideEffect;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::action::{Action, CallContext};
use crate::github::api::{Account, Result};
use crate::github::comment::Post;

const MAX_MATCHES: usize = 30;

#[derive(Deserialize)]
pub struct Issue {
    number: u64,
    title: String,
    state: String,
    body: Option<String>,
    user: Option<Account>,
    labels: Vec<Label>,
    pub assignees: Vec<Account>,
    pull_request: Option<IgnoredAny>,
    repository_url: String,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

impl Issue {
    fn headline(&self) -> String {
        let labels = self.labels.iter().map(|label| format!(" [{}]", label.name));
        format!(
            "#{} {} ({}, by {}){}",
            self.number,
            self.title,
            self.state,
            Account::name(self.user.as_ref()),
            labels.collect::<String>()
        )
    }
}

/// A review or a line comment.
#[derive(Deserialize)]
struct ReviewPost {
    #[serde(flatten)]
    post: Post,
    state: Option<String>,
    path: Option<String>,
    line: Option<u64>,
}

impl ReviewPost {
    fn render(&self) -> String {
        let place = match (&self.state, &self.path, self.line) {
            (_, Some(path), Some(line)) => format!(" on {path}:{line}"),
            (_, Some(path), None) => format!(" on {path}"),
            (Some(state), None, _) => format!(" in a review ({})", state.to_lowercase()),
            (None, None, _) => String::new(),
        };
        // Quoted, so that no comment can pass part of itself off as someone else's.
        format!(
            "{}{place}:\n{}",
            self.post.author(),
            quote(self.post.text())
        )
    }
}

fn quote(text: &str) -> String {
    let lines: Vec<String> = text.lines().map(|line| format!("> {line}")).collect();
    lines.join("\n")
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadIssue {
    /// By default, the one that this run is about.
    number: Option<u64>,
}

impl Action for ReadIssue {
    const NAME: &str = "github_issue";
    const DESCRIPTION: &str = "Read an issue or pull request with its comments and reviews.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let number = context.number_to_read(self.number)?;
        let repository = &context.repository;
        let issue: Issue = repository.at(&format!("issues/{number}")).get().await?;

        let mut lists = vec![format!("issues/{number}/comments")];
        let mut kind = "Issue";
        if issue.pull_request.is_some() {
            kind = "Pull request";
            lists.extend(["reviews", "comments"].map(|list| format!("pulls/{number}/{list}")));
        }
        let assignees = issue.assignees.iter();
        let assignees: String = assignees
            .map(|account| format!("\nAssigned to {}", account.login))
            .collect();
        let body = quote(issue.body.as_deref().unwrap_or_default());
        let mut sections = vec![format!("{kind} {}{assignees}\n{body}", issue.headline())];
        for list in lists {
            let remarks: Vec<ReviewPost> = repository.at(&list).list().await?;
            sections.extend(remarks.iter().map(ReviewPost::render));
        }
        Ok(sections.join("\n\n"))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// Words, and qualifiers such as `is:open`, `label:bug` or `updated:<2024-01-31`.
    query: String,
    /// Search pull requests instead of issues.
    #[serde(default)]
    pull_requests: bool,
}

impl Action for Search {
    const NAME: &str = "github_search";
    const DESCRIPTION: &str = "Search this repository's issues or pull requests.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        #[derive(Deserialize)]
        struct Matches {
            items: Vec<Issue>,
            #[serde(default)]
            incomplete_results: bool,
        }

        let name = &context.repository.name;
        let kind = if self.pull_requests { "pr" } else { "issue" };
        let request = context.repository.at_root("search/issues");
        let request = request
            .query("q", format!("repo:{name} is:{kind} {}", self.query))
            .query("per_page", MAX_MATCHES + 1);
        // A `repo:` or `org:` in the query widens the search to whatever else the token can see.
        let is_ours = |issue: &&Issue| {
            let home = issue.repository_url.rsplit_once("/repos/");
            home.is_some_and(|(_, home)| name.is(home))
        };
        let matches: Matches = request.get().await?;
        if matches.incomplete_results {
            context.lacks("GitHub's search ran out of time, so more may match");
        }
        let ours = matches.items.iter().filter(is_ours);
        let mut lines: Vec<String> = ours.map(Issue::headline).collect();
        if lines.is_empty() {
            lines.push("Nothing matches.".to_owned());
        } else if let Some(last) = lines.get_mut(MAX_MATCHES) {
            "More match; narrow the query to see them.".clone_into(last);
        }
        Ok(lines.join("\n"))
    }
}
