//! A repository on Gitea.

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use nightdesk_core::permission::Permission;
use nightdesk_core::units::Size;
use reqwest::{Method, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::permission;
use super::review::Reviews;
use crate::api::{
    Api, Change, CloseReason, Content, FolderEntry, Issue, Item, Job, Listing, MAX_FILE, NewPull,
    NewReview, Post, Pull, Query, Revision, Start, State,
};
use crate::diff;
use crate::error::{ForgeError, Result};
use crate::github::{actions, events, wire};
use crate::rest::{Request, Scope, whole_body};

const MAX_DIFF: Size = Size(32 << 20);
/// Gitea runs the first of these that exists, and Forgejo likewise.
const WORKFLOWS: [&str; 3] = [
    ".forgejo/workflows",
    ".gitea/workflows",
    ".github/workflows",
];

pub struct Repository(pub Scope);

#[derive(Deserialize)]
struct Label {
    id: u64,
    name: String,
}

impl Repository {
    fn on_issue(&self, item: Item, path: &str) -> Request<'_> {
        self.0.at(&format!("issues/{}/{path}", item.number()))
    }

    fn reviews_of(&self, number: u64) -> Reviews<'_> {
        Reviews {
            scope: &self.0,
            number,
        }
    }

    async fn one_pull(&self, request: Request<'_>) -> Result<Pull> {
        Ok(request.get::<wire::Pull>().await?.of(&self.0.name))
    }
}

#[async_trait]
impl Api for Repository {
    fn scope(&self) -> &Scope {
        &self.0
    }

    fn start_of(&self, payload: &Value) -> Start {
        events::start_of(payload, &self.0.name)
    }

    async fn permits(&self, login: &str, least: Permission) -> Result<bool> {
        permission::permits(&self.0, login, least).await
    }

    async fn default_branch(&self) -> Result<String> {
        Ok(self.0.at("").get::<wire::Details>().await?.default_branch)
    }

    async fn tip(&self, branch: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Branch {
            commit: Commit,
        }
        #[derive(Deserialize)]
        struct Commit {
            id: String,
        }

        let request = self.0.at("branches").path(branch);
        Ok(request.get::<Branch>().await?.commit.id)
    }

    async fn content(&self, path: &str, reference: &str) -> Result<Content> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Contents {
            Folder(Vec<FolderEntry>),
            File {
                size: usize,
                content: Option<String>,
            },
        }

        let request = self.0.at("contents").path(path).query("ref", reference);
        match request.get().await? {
            Contents::Folder(entries) => Ok(Content::Folder(entries.into())),
            Contents::File { size, .. } if size > MAX_FILE.0 => Err(ForgeError::Failed(format!(
                "the file is larger than {MAX_FILE}"
            ))),
            Contents::File { content: None, .. } => Err(ForgeError::failed(
                "it is a link, a submodule, or larger than Gitea gives out",
            )),
            Contents::File {
                content: Some(content),
                ..
            } => (STANDARD.decode(content).map(Content::File)).map_err(ForgeError::failed),
        }
    }

    async fn ci_paths(&self) -> Result<Vec<String>> {
        Ok(WORKFLOWS.map(str::to_owned).to_vec())
    }

    async fn issue(&self, item: Item) -> Result<Issue> {
        Ok(self.on_issue(item, "").get::<wire::Issue>().await?.into())
    }

    async fn discussion(&self, issue: &Issue) -> Result<Listing<Post>> {
        let mut posts = wire::posts(self.on_issue(issue.item, "comments").list().await?);
        if issue.is_pull {
            let reviews = self.reviews_of(issue.item.number());
            posts.extend(reviews.with_comments().await?);
        }
        Ok(posts.into())
    }

    async fn search(&self, query: &Query<'_>) -> Result<Listing<Issue>> {
        let request = (self.0.at("issues"))
            .query("q", query.words)
            .query("type", if query.wants_pulls { "pulls" } else { "issues" })
            .query("state", query.state.map_or("all", State::name))
            .query("limit", query.limit);
        let found: Vec<wire::Issue> = request.get().await?;
        Ok(Vec::from_iter(found.into_iter().map(Issue::from)).into())
    }

    async fn comments_since(&self, item: Item, since: Timestamp) -> Result<Vec<Post>> {
        let request = self.on_issue(item, "comments");
        let recent = request.query("since", format!("{since:.0}"));
        Ok(wire::posts(recent.list().await?))
    }

    async fn add_comment(&self, item: Item, text: &str) -> Result<Post> {
        let (request, body) = (self.on_issue(item, "comments"), json!({ "body": text }));
        Ok(request
            .write::<wire::Post>(Method::POST, &body)
            .await?
            .into())
    }

    async fn edit_comment(&self, _item: Item, id: u64, text: &str) -> Result<Post> {
        let request = self.0.at(&format!("issues/comments/{id}"));
        let body = json!({ "body": text });
        Ok(request
            .write::<wire::Post>(Method::PATCH, &body)
            .await?
            .into())
    }

    /// Gitea skips a name that neither the repository nor its organisation has a label for.
    async fn add_labels(&self, item: Item, labels: &[String]) -> Result<Vec<String>> {
        let (request, body) = (self.on_issue(item, "labels"), json!({ "labels": labels }));
        let now: Vec<Label> = request.write(Method::POST, &body).await?;
        let skipped = (labels.iter()).filter(|name| !now.iter().any(|label| label.name == **name));
        Ok(skipped.cloned().collect())
    }

    async fn remove_label(&self, item: Item, name: &str) -> Result<()> {
        let labels: Vec<Label> = self.on_issue(item, "labels").get().await?;
        for label in labels.iter().filter(|label| label.name == name) {
            let request = self.on_issue(item, &format!("labels/{}", label.id));
            request.apply(Method::DELETE, None).await?;
        }
        Ok(())
    }

    /// Gitea replaces the whole list, and fails midway at someone who cannot be assigned.
    async fn assign(&self, item: Item, logins: &[&str]) -> Result<Vec<String>> {
        let allowed: Vec<wire::User> = self.0.at("assignees").get().await?;
        let mut assignees = self.issue(item).await?.assignees;
        let before = assignees.len();
        for user in allowed {
            let is_named = logins.iter().any(|it| it.eq_ignore_ascii_case(&user.login));
            if is_named && !assignees.contains(&user.login) {
                assignees.push(user.login);
            }
        }
        if assignees.len() == before {
            return Ok(assignees);
        }
        let body = json!({ "assignees": assignees });
        let issue: wire::Issue = self.on_issue(item, "").write(Method::PATCH, &body).await?;
        Ok(Issue::from(issue).assignees)
    }

    async fn close(&self, item: Item, _reason: Option<CloseReason>) -> Result<()> {
        let (request, body) = (self.on_issue(item, ""), json!({ "state": "closed" }));
        request.apply(Method::PATCH, Some(&body)).await
    }

    async fn pull(&self, number: u64) -> Result<Pull> {
        self.one_pull(self.0.at(&format!("pulls/{number}"))).await
    }

    async fn open_pulls(&self) -> Result<Vec<Pull>> {
        let request = self.0.at("pulls").query("state", "open");
        let pulls = request.list::<wire::Pull>().await?.into_iter();
        Ok(pulls.map(|pull| pull.of(&self.0.name)).collect())
    }

    async fn pull_from(&self, head: &str, base: &str) -> Result<Option<Pull>> {
        let request = self.0.at("pulls").segment(base).path(head);
        match self.one_pull(request).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            found => found.map(Some),
        }
    }

    async fn create_pull(&self, pull: &NewPull<'_>) -> Result<Pull> {
        let draft = if pull.is_draft { "WIP: " } else { "" };
        let body = json!({
            "title": format!("{draft}{}", pull.title),
            "body": pull.body,
            "head": pull.head,
            "base": pull.base,
        });
        let pull: wire::Pull = self.0.at("pulls").write(Method::POST, &body).await?;
        Ok(pull.of(&self.0.name))
    }

    async fn changes(&self, number: u64) -> Result<Listing<Change>> {
        let response = self.0.at(&format!("pulls/{number}.diff")).open().await?;
        let diff = whole_body(response, MAX_DIFF, "the diff").await?;
        Ok(diff::changes(&String::from_utf8_lossy(&diff)).into())
    }

    async fn reviews(&self, number: u64) -> Result<Vec<Post>> {
        self.reviews_of(number).summaries().await
    }

    async fn submit_review(&self, review: &NewReview<'_>) -> Result<String> {
        self.reviews_of(review.number).submit(review).await
    }

    /// Gitea lists a commit's runs for the repository's owners alone, and one run's jobs for anyone.
    async fn unsuccessful_jobs(&self, revision: &Revision) -> Result<Listing<Job>> {
        let jobs = match actions::unsuccessful_jobs(&self.0, &revision.commit).await {
            Err(error) if error.is(StatusCode::FORBIDDEN) => match revision.build {
                Some(run) => actions::unsuccessful_jobs_of_run(&self.0, run).await,
                None => Err(ForgeError::Failed(format!(
                    "{error}. Except on a `workflow_run` event, the bot must be in the \
                     organisation's Owners team to find a commit's jobs"
                ))),
            },
            outcome => outcome,
        };
        Ok(jobs.map_err(with_version_advice)?.into())
    }

    async fn job_log(&self, job: u64) -> Result<Response> {
        actions::job_log(&self.0, job)
            .await
            .map_err(with_version_advice)
    }
}

fn with_version_advice(error: ForgeError) -> ForgeError {
    if !error.is(StatusCode::NOT_FOUND) {
        return error;
    }
    ForgeError::Failed(format!(
        "{error}. Jobs and their logs need Actions turned on, and Gitea 1.25 or Forgejo 16"
    ))
}
