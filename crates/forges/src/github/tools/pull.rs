//! Opening a pull request from the workspace, and adding to one that the bot opened.

use nightdesk_core::tool::SideEffect;
use reqwest::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::Need;
use super::action::{Action, CallContext};
use crate::github::GitHubError;
use crate::github::api::{Account, Pull, Repository, Result};
use crate::github::checkout::BRANCH_PREFIX;

#[derive(Deserialize, JsonSchema)]
pub struct OpenPullRequest {
    /// Also the commit's message.
    #[schemars(length(min = 1, max = 250))]
    title: String,
    /// What changed and why, in Markdown.
    body: String,
    #[serde(default)]
    draft: bool,
}

impl Action for OpenPullRequest {
    const NAME: &str = "github_open_pull_request";
    const DESCRIPTION: &str = "Commit every change in the workspace to a new branch, and open a \
                               pull request. A run opens one at most.";
    const EFFECT: SideEffect = SideEffect::Idempotent;
    const NEED: Option<Need> = Some(Need::Checkout);

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let (repository, checkouts) = (&context.repository, &context.shared.checkouts);
        let workspace = &context.call.run.workspace;
        let checkout = checkouts.find(workspace).await?;
        let Some(base) = checkout.revision.branch else {
            return Err(GitHubError::failed(
                "the checkout is not from a branch of this repository, and a fork's code on a \
                 branch here would run with the repository's secrets; describe the change instead",
            ));
        };
        let branch = checkout.new_branch;
        let earlier = pull_from(repository, &branch).await?;
        earlier.as_ref().map(require_open).transpose()?;

        let title = context.fit_to_post(&self.title);
        checkouts
            .publish(repository, workspace, &branch, &title)
            .await?;
        let pull = match earlier {
            Some(pull) => pull,
            None => {
                let body = json!({
                    "title": title,
                    "body": context.marker().on(&context.fit_to_post(&self.body)),
                    "head": branch,
                    "base": base,
                    "draft": self.draft,
                });
                repository.at("pulls").write(Method::POST, &body).await?
            }
        };
        Ok(holds_the_changes(&pull))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Push {
    /// The commit's message.
    #[schemars(length(min = 1))]
    message: String,
}

impl Action for Push {
    const NAME: &str = "github_push";
    const DESCRIPTION: &str = "Commit every change in the workspace to the pull request that this \
                               run opened, or to the one it is about if you opened that.";
    const EFFECT: SideEffect = SideEffect::Idempotent;
    const NEED: Option<Need> = Some(Need::Checkout);

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let (repository, checkouts) = (&context.repository, &context.shared.checkouts);
        let workspace = &context.call.run.workspace;
        let checkout = checkouts.find(workspace).await?;
        let opened = pull_from(repository, &checkout.new_branch).await?;
        let pull = match (opened, checkout.revision.pull) {
            (Some(pull), _) => pull,
            (None, Some(number)) => repository.pull(number).await?,
            (None, None) => return Err(GitHubError::failed("open a pull request first")),
        };
        // With a personal token, the author alone does not tell the bot from the person.
        let is_ours = Account::name(pull.user.as_ref()) == context.shared.github.login().await?
            && pull.comes_from(&repository.name)
            && pull.head.branch.starts_with(BRANCH_PREFIX);
        if !is_ours {
            return Err(GitHubError::Failed(format!(
                "#{} is someone else's; open a pull request of your own",
                pull.number
            )));
        }
        require_open(&pull)?;
        let message = context.fit_to_post(&self.message);
        checkouts
            .publish(repository, workspace, &pull.head.branch, &message)
            .await?;
        Ok(holds_the_changes(&pull))
    }
}

async fn pull_from(repository: &Repository, branch: &str) -> Result<Option<Pull>> {
    let head = format!("{}:{branch}", repository.name.owner());
    let request = repository.at("pulls").query("head", head);
    let pulls: Vec<Pull> = request.query("state", "all").get().await?;
    Ok(pulls.into_iter().find(|pull| pull.head.branch == branch))
}

fn require_open(pull: &Pull) -> Result<()> {
    if pull.is_open() {
        return Ok(());
    }
    Err(GitHubError::Failed(format!("#{} is closed", pull.number)))
}

fn holds_the_changes(pull: &Pull) -> String {
    format!(
        "Pull request #{} holds the changes: {}",
        pull.number, pull.html_url
    )
}
