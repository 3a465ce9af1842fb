//! A repository on GitHub.

use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::permission::Permission;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, Response};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{actions, events, wire};
use crate::api::{
    Api, Change, CloseReason, Content, FolderEntry, Issue, Item, Job, Listing, MAX_FILE, NewPull,
    NewReview, Patch, Post, Pull, Query, Revision, Start, Verdict,
};
use crate::error::Result;
use crate::rest::{Request, Scope, whole_body};

/// GitHub lists no more than these, and does not say when there are more.
const MAX_CHANGES: usize = 3000;
const MAX_ENTRIES: usize = 1000;

pub struct Repository(pub Scope);

#[derive(Deserialize)]
struct File {
    filename: String,
    previous_filename: Option<String>,
    status: String,
    additions: u64,
    deletions: u64,
    patch: Option<String>,
}

impl From<File> for Change {
    fn from(file: File) -> Self {
        Self {
            path: file.filename,
            old_path: file.previous_filename,
            status: file.status,
            patch: match file.patch {
                Some(hunks) => Patch::Hunks(hunks),
                None if file.additions > 0 || file.deletions > 0 => Patch::TooLarge,
                None => Patch::None,
            },
        }
    }
}

impl Repository {
    fn on_issue(&self, item: Item, path: &str) -> Request<'_> {
        self.0.at(&format!("issues/{}/{path}", item.number()))
    }

    fn on_pull(&self, number: u64, path: &str) -> Request<'_> {
        self.0.at(&format!("pulls/{number}/{path}"))
    }

    async fn pulls(&self, request: Request<'_>) -> Result<Vec<Pull>> {
        let pulls = request.list::<wire::Pull>().await?.into_iter();
        Ok(pulls.map(|pull| pull.of(&self.0.name)).collect())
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
        #[derive(Deserialize)]
        struct Collaborator {
            /// Only `admin`, `write`, `read` or `none`.
            permission: String,
            /// Exact, but it may be a role of the organisation's own making.
            role_name: Option<String>,
        }

        let request = self.0.at("collaborators").segment(login).path("permission");
        match request.get::<Collaborator>().await {
            Ok(collaborator) => {
                let role = collaborator.role_name.and_then(|role| role.parse().ok());
                Ok(role.or(collaborator.permission.parse().ok()) >= Some(least))
            }
            Err(error) if error.is_missing("is not a user") => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn default_branch(&self) -> Result<String> {
        Ok(self.0.at("").get::<wire::Details>().await?.default_branch)
    }

    async fn tip(&self, branch: &str) -> Result<String> {
        #[derive(Deserialize)]
        struct Reference {
            object: Object,
        }
        #[derive(Deserialize)]
        struct Object {
            sha: String,
        }

        let request = self.0.at("git/ref/heads").path(branch);
        Ok(request.get::<Reference>().await?.object.sha)
    }

    async fn content(&self, path: &str, reference: &str) -> Result<Content> {
        let request = self.0.at("contents").path(path).query("ref", reference);
        let request = request.accept("application/vnd.github.raw+json");
        let response = request.open().await?;
        let content_type = response.headers().get(CONTENT_TYPE);
        let is_json = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/json"));
        let body = whole_body(response, MAX_FILE, "the file").await?;
        if is_json && let Ok(items) = serde_json::from_slice::<Vec<FolderEntry>>(&body) {
            let lacks = (items.len() >= MAX_ENTRIES)
                .then(|| format!("GitHub lists only the first {MAX_ENTRIES} entries"));
            return Ok(Content::Folder(Listing { items, lacks }));
        }
        Ok(Content::File(body))
    }

    async fn ci_paths(&self) -> Result<Vec<String>> {
        Ok(vec![".github/workflows".to_owned()])
    }

    async fn issue(&self, item: Item) -> Result<Issue> {
        Ok(self.on_issue(item, "").get::<wire::Issue>().await?.into())
    }

    async fn discussion(&self, issue: &Issue) -> Result<Listing<Post>> {
        let mut posts = self.on_issue(issue.item, "comments").list().await?;
        if issue.is_pull {
            for list in ["reviews", "comments"] {
                let request = self.on_pull(issue.item.number(), list);
                posts.extend(request.list::<wire::Post>().await?);
            }
        }
        Ok(wire::posts(posts).into())
    }

    async fn search(&self, query: &Query<'_>) -> Result<Listing<Issue>> {
        #[derive(Deserialize)]
        struct Matches {
            items: Vec<wire::Issue>,
            #[serde(default)]
            incomplete_results: bool,
        }

        let name = &self.0.name;
        let kind = if query.wants_pulls { "pr" } else { "issue" };
        let state = query.state.map(|state| format!("is:{} ", state.name()));
        let (state, words) = (state.unwrap_or_default(), query.words);
        let request = self.0.at_root("search/issues");
        let request = request
            .query("q", format!("repo:{name} is:{kind} {state}{words}"))
            .query("per_page", query.limit);
        let matches: Matches = request.get().await?;
        // A `repo:` or `org:` in the query widens the search to whatever else the token can see.
        let ours = matches.items.into_iter().filter(|issue| {
            let home = issue.repository_url.rsplit_once("/repos/");
            home.is_some_and(|(_, home)| name.is(home))
        });
        Ok(Listing {
            items: ours.map(Into::into).collect(),
            lacks: (matches.incomplete_results)
                .then(|| "GitHub's search ran out of time, so more may match".to_owned()),
        })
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

    async fn add_labels(&self, item: Item, labels: &[String]) -> Result<Vec<String>> {
        let (request, body) = (self.on_issue(item, "labels"), json!({ "labels": labels }));
        request.apply(Method::POST, Some(&body)).await?;
        Ok(Vec::new())
    }

    async fn remove_label(&self, item: Item, label: &str) -> Result<()> {
        let request = self.on_issue(item, "labels").segment(label);
        match request.apply(Method::DELETE, None).await {
            Err(error) if error.is_missing("Label does not exist") => Ok(()),
            outcome => outcome,
        }
    }

    async fn assign(&self, item: Item, logins: &[&str]) -> Result<Vec<String>> {
        let body = json!({ "assignees": logins });
        let request = self.on_issue(item, "assignees");
        let issue: wire::Issue = request.write(Method::POST, &body).await?;
        Ok(Issue::from(issue).assignees)
    }

    async fn close(&self, item: Item, reason: Option<CloseReason>) -> Result<()> {
        let body = json!({ "state": "closed", "state_reason": reason });
        let request = self.on_issue(item, "");
        request.apply(Method::PATCH, Some(&body)).await
    }

    async fn pull(&self, number: u64) -> Result<Pull> {
        let pull: wire::Pull = self.on_pull(number, "").get().await?;
        Ok(pull.of(&self.0.name))
    }

    async fn open_pulls(&self) -> Result<Vec<Pull>> {
        self.pulls(self.0.at("pulls").query("state", "open")).await
    }

    async fn pull_from(&self, head: &str, _base: &str) -> Result<Option<Pull>> {
        let filter = format!("{}:{head}", self.0.name.owner());
        let request = self.0.at("pulls").query("head", filter);
        let mut pulls = self.pulls(request.query("state", "all")).await?.into_iter();
        Ok(pulls.find(|pull| pull.branch.as_deref() == Some(head)))
    }

    async fn create_pull(&self, pull: &NewPull<'_>) -> Result<Pull> {
        let body = json!({
            "title": pull.title,
            "body": pull.body,
            "head": pull.head,
            "base": pull.base,
            "draft": pull.is_draft,
        });
        let pull: wire::Pull = self.0.at("pulls").write(Method::POST, &body).await?;
        Ok(pull.of(&self.0.name))
    }

    /// File by file, because GitHub refuses a large diff as a whole.
    async fn changes(&self, number: u64) -> Result<Listing<Change>> {
        let files: Vec<File> = self.on_pull(number, "files").list().await?;
        Ok(Listing {
            lacks: (files.len() >= MAX_CHANGES)
                .then(|| format!("GitHub lists only the first {MAX_CHANGES} files")),
            items: files.into_iter().map(Into::into).collect(),
        })
    }

    async fn reviews(&self, number: u64) -> Result<Vec<Post>> {
        Ok(wire::posts(self.on_pull(number, "reviews").list().await?))
    }

    async fn submit_review(&self, review: &NewReview<'_>) -> Result<String> {
        let comments = review.comments.iter().map(|comment| {
            let mut placed = json!({
                "path": comment.path,
                "line": comment.line,
                "side": "RIGHT",
                "body": review.marker.on(&comment.text),
            });
            if let Some(start) = comment.start_line {
                placed["start_line"] = start.into();
                placed["start_side"] = "RIGHT".into();
            }
            placed
        });
        let body = json!({
            "commit_id": review.commit,
            "event": match review.verdict {
                Verdict::Comment => "COMMENT",
                Verdict::RequestChanges => "REQUEST_CHANGES",
                Verdict::Approve => "APPROVE",
            },
            "body": review.marker.on(review.summary),
            "comments": comments.collect::<Vec<_>>(),
        });
        let request = self.on_pull(review.number, "reviews");
        let posted: wire::Post = request.write(Method::POST, &body).await?;
        Ok(Post::from(posted).url)
    }

    async fn unsuccessful_jobs(&self, revision: &Revision) -> Result<Listing<Job>> {
        Ok(actions::unsuccessful_jobs(&self.0, &revision.commit)
            .await?
            .into())
    }

    async fn job_log(&self, job: u64) -> Result<Response> {
        actions::job_log(&self.0, job).await
    }
}
