//! Opening a pull request from the workspace, and adding to one that the bot opened.

use nightdesk_core::job::Exit;
use nightdesk_core::text::{cut_middle, excerpt};
use nightdesk_core::tool::SideEffect;
use nightdesk_host::files::Checker;
use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Need;
use super::action::{Action, CHECK_TIME, CallContext};
use crate::api::{Api, BRANCH_PREFIX, NewPull, Pull, State};
use crate::error::{ForgeError, Result};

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
    const NAME: &str = "open_pull_request";
    const DESCRIPTION: &str = "Commit every change in the workspace to a new branch, and open a \
                               pull request. A run opens one at most.";
    const EFFECT: SideEffect = SideEffect::Idempotent;
    const NEED: Option<Need> = Some(Need::Checkout);

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let (repository, checkouts) = (&context.repository, &context.shared.checkouts);
        let workspace = &context.call.run.workspace;
        let checkout = checkouts.find(workspace).await?;
        let Some(base) = checkout.revision.branch else {
            return Err(ForgeError::failed(
                "the checkout is not from a branch of this repository, and a fork's code on a \
                 branch here would run with the repository's secrets; describe the change instead",
            ));
        };
        let branch = checkout.new_branch;
        let earlier = context.api().pull_from(&branch, &base).await?;
        earlier.as_ref().map(require_open).transpose()?;

        pass_check(context, &self.body).await?;
        let title = context.fit_to_post(&self.title);
        let left_out = checkouts
            .publish(repository, workspace, &branch, &title)
            .await?;
        let pull = match earlier {
            Some(pull) => pull,
            None => {
                let pull = NewPull {
                    title: &title,
                    body: &context.marker().on(&context.fit_to_post(&self.body)),
                    head: &branch,
                    base: &base,
                    is_draft: self.draft,
                };
                create(context.api(), &pull).await?
            }
        };
        Ok(holds_the_changes(&pull, &left_out))
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Push {
    /// The commit's message.
    #[schemars(length(min = 1))]
    message: String,
}

impl Action for Push {
    const NAME: &str = "push";
    const DESCRIPTION: &str = "Commit every change in the workspace to the pull request that this \
                               run opened, or to the one it is about if you opened that.";
    const EFFECT: SideEffect = SideEffect::Idempotent;
    const NEED: Option<Need> = Some(Need::Checkout);

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let (repository, checkouts) = (&context.repository, &context.shared.checkouts);
        let workspace = &context.call.run.workspace;
        let checkout = checkouts.find(workspace).await?;
        let opened = match &checkout.revision.branch {
            Some(base) => context.api().pull_from(&checkout.new_branch, base).await?,
            None => None,
        };
        let pull = match (opened, checkout.revision.pull) {
            (Some(pull), _) => pull,
            (None, Some(number)) => context.api().pull(number).await?,
            (None, None) => return Err(ForgeError::failed("open a pull request first")),
        };
        require_open(&pull)?;
        // With a personal token, the author alone does not tell the bot from the person.
        let login = &repository.forge.identity().await?.login;
        let branch = pull.branch.as_ref().filter(|branch| {
            pull.author.eq_ignore_ascii_case(login) && branch.starts_with(BRANCH_PREFIX)
        });
        let Some(branch) = branch else {
            return Err(ForgeError::Failed(format!(
                "{} is someone else's; open a pull request of your own",
                pull.item
            )));
        };
        pass_check(context, &self.message).await?;
        let message = context.fit_to_post(&self.message);
        let left_out = checkouts
            .publish(repository, workspace, branch, &message)
            .await?;
        Ok(holds_the_changes(&pull, &left_out))
    }
}

/// Otherwise a run could push a broken change, mend it only in its workspace, and end as done.
async fn pass_check(context: &CallContext<'_>, account: &str) -> Result<()> {
    let (check, sandbox) = (&context.shared.settings.check, &context.shared.sandbox);
    if check.is_empty() {
        return Ok(());
    }
    let checked = sandbox.check(check, account, &context.call.run.workspace, CHECK_TIME);
    let failure = match checked.await.map(Exit::from) {
        Ok(exit) if exit.code == Some(0) => return Ok(()),
        Ok(exit) => format!("{}\n{}\n[{}]", exit.stdout, exit.stderr, exit.status),
        Err(error) => format!("{error:#}"),
    };
    Err(ForgeError::Failed(format!(
        "nothing was pushed, as the check failed; mend this, and call again:\n{}",
        cut_middle(&failure, 8_000)
    )))
}

/// A request that seemed lost may get through between the look for its result and the next try.
async fn create(api: &dyn Api, pull: &NewPull<'_>) -> Result<Pull> {
    match api.create_pull(pull).await {
        Err(error)
            if error.is(StatusCode::CONFLICT) || error.is(StatusCode::UNPROCESSABLE_ENTITY) =>
        {
            api.pull_from(pull.head, pull.base).await?.ok_or(error)
        }
        outcome => outcome,
    }
}

fn require_open(pull: &Pull) -> Result<()> {
    match pull.state {
        State::Open => Ok(()),
        State::Closed => Err(ForgeError::Failed(format!("{} is closed", pull.item))),
    }
}

fn holds_the_changes(pull: &Pull, left_out: &[String]) -> String {
    let text = format!("Pull request {} holds the changes: {}", pull.item, pull.url);
    match &*excerpt(&left_out.join(", "), 500) {
        "" => text,
        names => format!(
            "{text}\nThese are left out, as .gitignore names them or they are empty or repositories: {names}"
        ),
    }
}
