//! A project on GitLab.

use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::permission::Permission;
use reqwest::{Method, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::quick_actions::defused;
use super::review::Submission;
use super::wire::{self, MergeRequest, Note, Project, User};
use super::{events, pipelines};
use crate::api::{
    Api, Change, CloseReason, Content, FolderEntry, Issue, Item, Job, Listing, MAX_FILE, NewPull,
    NewReview, Post, Pull, Query, Revision, Start, State,
};
use crate::error::{ForgeError, Result};
use crate::rest::{Request, Scope, whole_body};

/// Some versions answer a larger page of diffs with a 500.
const DIFFS_PER_PAGE: usize = 30;

pub struct Repository {
    pub scope: Scope,
    /// What the run is about, and so the one confidential issue that it may read.
    pub subject: Option<Item>,
    /// The run began with an internal note. It reads the others there, and its own are internal.
    pub is_internal: bool,
}

impl Repository {
    fn on(&self, item: Item, path: &str) -> Request<'_> {
        wire::on(&self.scope, item, path)
    }

    async fn project(&self) -> Result<Project> {
        self.scope.at("").get().await
    }

    async fn user(&self, login: &str) -> Result<Option<User>> {
        let request = self.scope.at_root("users").query("username", login);
        let mut users = request.get::<Vec<User>>().await?.into_iter();
        Ok(users.find(|user| user.username.eq_ignore_ascii_case(login)))
    }

    async fn update(&self, item: Item, change: Value) -> Result<wire::Issue> {
        self.on(item, "").write(Method::PUT, &change).await
    }

    async fn notes(&self, item: Item) -> Result<Vec<Note>> {
        let request = self.on(item, "notes").query("order_by", "created_at");
        let mut notes: Vec<Note> = request.query("sort", "asc").list().await?;
        notes.retain(|note| !note.system);
        Ok(notes)
    }

    fn posts(&self, item: Item, notes: Vec<Note>) -> Vec<Post> {
        let posts = notes.into_iter().map(|note| note.on(&self.scope, item));
        posts.collect()
    }

    async fn merge_requests(&self, filter: &str, value: &str) -> Result<Vec<Pull>> {
        let request = self.scope.at("merge_requests").query(filter, value);
        let all = request.list::<MergeRequest>().await?;
        Ok(all.into_iter().map(Into::into).collect())
    }

    async fn folder(&self, path: &str, reference: &str) -> Result<Vec<FolderEntry>> {
        let request = self.scope.at("repository/tree").query("ref", reference);
        let mut entries: Vec<FolderEntry> = request.query("path", path).list().await?;
        for entry in &mut entries {
            let kind = match &*entry.kind {
                "tree" => "dir",
                "commit" => "submodule",
                _ => "file",
            };
            kind.clone_into(&mut entry.kind);
        }
        Ok(entries)
    }
}

fn role(access_level: u64) -> Option<Permission> {
    Some(match access_level {
        ..10 => return None,
        10..15 => Permission::Read,
        15..30 => Permission::Triage,
        30..40 => Permission::Write,
        40..50 => Permission::Maintain,
        50.. => Permission::Admin,
    })
}

#[async_trait]
impl Api for Repository {
    fn scope(&self) -> &Scope {
        &self.scope
    }

    fn start_of(&self, payload: &Value) -> Start {
        events::start_of(payload)
    }

    async fn permits(&self, login: &str, least: Permission) -> Result<bool> {
        #[derive(Deserialize)]
        struct Member {
            access_level: u64,
        }

        let Some(user) = self.user(login).await? else {
            return Ok(false);
        };
        // Without `all`, those who are members through a group are missed.
        let request = self.scope.at(&format!("members/all/{}", user.id));
        let role = match request.get::<Member>().await {
            Ok(member) => role(member.access_level),
            // If it is the project that cannot be found, the next request fails too.
            Err(error) if error.is(StatusCode::NOT_FOUND) => None,
            Err(error) => return Err(error),
        };
        if let Some(role) = role {
            return Ok(role >= least);
        }
        let visibility = self.project().await?.visibility;
        let is_open = matches!(visibility.as_deref(), Some("public" | "internal"));
        Ok(is_open && least == Permission::Read)
    }

    async fn default_branch(&self) -> Result<String> {
        let branch = self.project().await?.default_branch;
        branch
            .ok_or_else(|| ForgeError::failed("the project has no branch that the token may read"))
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

        let request = self.scope.at("repository/branches").segment(branch);
        Ok(request.get::<Branch>().await?.commit.id)
    }

    async fn content(&self, path: &str, reference: &str) -> Result<Content> {
        let parts: Vec<&str> = path
            .split('/')
            .filter(|it| !matches!(*it, "" | "." | ".."))
            .collect();
        let path = parts.join("/");
        if path.is_empty() {
            return Ok(Content::Folder(self.folder("", reference).await?.into()));
        }
        let request = self.scope.at("repository/files").segment(&path).path("raw");
        match request.query("ref", reference).open().await {
            Ok(response) => whole_body(response, MAX_FILE, "the file")
                .await
                .map(Content::File),
            Err(error) if error.is(StatusCode::NOT_FOUND) => {
                // Older versions list a folder that is not there as empty, which none is in git.
                let entries = self.folder(&path, reference).await?;
                if entries.is_empty() {
                    return Err(error);
                }
                Ok(Content::Folder(entries.into()))
            }
            Err(error) => Err(error),
        }
    }

    async fn ci_paths(&self) -> Result<Vec<String>> {
        let usual = [".gitlab-ci.yml", ".gitlab/ci"].map(str::to_owned);
        // With `@` or `://`, it names a file elsewhere.
        let own = self.project().await?.ci_config_path;
        let own =
            own.filter(|path| !path.is_empty() && !path.contains('@') && !path.contains("://"));
        let own = own.map(|path| path.trim_start_matches('/').to_owned());
        Ok(usual.into_iter().chain(own).collect())
    }

    async fn issue(&self, item: Item) -> Result<Issue> {
        let issue: wire::Issue = self.on(item, "").get().await?;
        if issue.confidential && self.subject != Some(item) {
            return Err(ForgeError::Failed(format!(
                "{item} is confidential, and only a run about it may read it"
            )));
        }
        Ok(issue.into())
    }

    async fn discussion(&self, issue: &Issue) -> Result<Listing<Post>> {
        let mut notes = self.notes(issue.item).await?;
        let count = notes.len();
        if !(self.is_internal && self.subject == Some(issue.item)) {
            notes.retain(|note| !note.is_internal());
        }
        Ok(Listing {
            lacks: (notes.len() < count).then(|| "internal notes are left out".to_owned()),
            items: self.posts(issue.item, notes),
        })
    }

    async fn search(&self, query: &Query<'_>) -> Result<Listing<Issue>> {
        let list = if query.wants_pulls {
            self.scope.at("merge_requests")
        } else {
            self.scope.at("issues").query("confidential", false)
        };
        let list = list
            .query("search", query.words)
            .query("per_page", query.limit);
        let states: &[&str] = match query.state {
            None => &["all"],
            Some(State::Open) => &["opened"],
            Some(State::Closed) if query.wants_pulls => &["merged", "closed"],
            Some(State::Closed) => &["closed"],
        };
        let mut found = Vec::new();
        for state in states {
            let request = list.clone().query("state", state);
            let issues = request.get::<Vec<wire::Issue>>().await?.into_iter();
            found.extend(issues.map(Issue::from));
        }
        Ok(found.into())
    }

    async fn comments_since(&self, item: Item, since: Timestamp) -> Result<Vec<Post>> {
        let request = self.on(item, "notes").query("order_by", "created_at");
        let recent = |mut page: Vec<Note>| {
            page.retain(|note| note.created_at >= since);
            page
        };
        let notes = request.query("sort", "desc").pages(recent).await?;
        Ok(self.posts(item, notes))
    }

    async fn add_comment(&self, item: Item, text: &str) -> Result<Post> {
        let body = json!({ "body": defused(text), "internal": self.is_internal });
        let note: Note = self.on(item, "notes").write(Method::POST, &body).await?;
        Ok(note.on(&self.scope, item))
    }

    async fn edit_comment(&self, item: Item, id: u64, text: &str) -> Result<Post> {
        let request = self.on(item, &format!("notes/{id}"));
        let body = json!({ "body": defused(text) });
        let note: Note = request.write(Method::PUT, &body).await?;
        Ok(note.on(&self.scope, item))
    }

    /// GitLab makes a label that it lacks, and ignores the change if the token's role is too low.
    async fn add_labels(&self, item: Item, labels: &[String]) -> Result<Vec<String>> {
        let change = json!({ "add_labels": labels.join(",") });
        let now = self.update(item, change).await?.labels;
        let ignored = labels.iter().filter(|label| !now.contains(label));
        Ok(ignored.cloned().collect())
    }

    async fn remove_label(&self, item: Item, label: &str) -> Result<()> {
        let now = self.update(item, json!({ "remove_labels": label })).await?;
        if now.labels.iter().any(|it| it == label) {
            return Err(ForgeError::Failed(format!(
                "GitLab kept the label {label}; the token's role may be too low"
            )));
        }
        Ok(())
    }

    /// GitLab replaces the whole list. Where it allows only one, it keeps the first.
    async fn assign(&self, item: Item, logins: &[&str]) -> Result<Vec<String>> {
        let mut issue: wire::Issue = self.on(item, "").get().await?;
        let mut ids: Vec<u64> = issue.assignees.iter().map(|user| user.id).collect();
        for login in logins {
            if let Some(user) = self.user(login).await?.filter(|it| !ids.contains(&it.id)) {
                ids.push(user.id);
            }
        }
        if ids.len() > issue.assignees.len() {
            issue = self.update(item, json!({ "assignee_ids": ids })).await?;
        }
        Ok(Issue::from(issue).assignees)
    }

    async fn close(&self, item: Item, _reason: Option<CloseReason>) -> Result<()> {
        let closed = self.update(item, json!({ "state_event": "close" })).await;
        closed.map(drop)
    }

    async fn pull(&self, number: u64) -> Result<Pull> {
        let request = self.on(Item::MergeRequest(number), "");
        Ok(request.get::<MergeRequest>().await?.into())
    }

    async fn open_pulls(&self) -> Result<Vec<Pull>> {
        self.merge_requests("state", "opened").await
    }

    async fn pull_from(&self, head: &str, _base: &str) -> Result<Option<Pull>> {
        let mut all = self
            .merge_requests("source_branch", head)
            .await?
            .into_iter();
        Ok(all.find(|pull| pull.branch.as_deref() == Some(head)))
    }

    async fn create_pull(&self, pull: &NewPull<'_>) -> Result<Pull> {
        let draft = if pull.is_draft { "Draft: " } else { "" };
        let title = format!("{draft}{}", pull.title);
        let body = json!({
            "title": title.chars().take(255).collect::<String>(),
            "description": defused(pull.body),
            "source_branch": pull.head,
            "target_branch": pull.base,
        });
        let request = self.scope.at("merge_requests");
        Ok(request
            .write::<MergeRequest>(Method::POST, &body)
            .await?
            .into())
    }

    async fn changes(&self, number: u64) -> Result<Listing<Change>> {
        let item = Item::MergeRequest(number);
        let request: MergeRequest = self.on(item, "").get().await?;
        if request.diff_refs.is_none() {
            let reason = "it has not worked out the diff yet";
            return Err(ForgeError::Unavailable(reason.to_owned()));
        }
        let diffs = self.on(item, "diffs").page_size(DIFFS_PER_PAGE);
        let files: Vec<wire::Diff> = diffs.list().await?;
        let is_cut = request.changes_count.is_some_and(|it| it.ends_with('+'));
        Ok(Listing {
            lacks: is_cut.then(|| format!("GitLab lists only the first {} files", files.len())),
            items: files.into_iter().map(Into::into).collect(),
        })
    }

    async fn reviews(&self, number: u64) -> Result<Vec<Post>> {
        let item = Item::MergeRequest(number);
        let mut notes = self.notes(item).await?;
        notes.retain(|note| note.position.is_none());
        Ok(self.posts(item, notes))
    }

    async fn submit_review(&self, review: &NewReview<'_>) -> Result<String> {
        if self.is_internal {
            return Err(ForgeError::failed(
                "this run began with an internal note, and a review would be public; comment instead",
            ));
        }
        let scope = &self.scope;
        Submission { scope, review }.submit().await
    }

    async fn unsuccessful_jobs(&self, revision: &Revision) -> Result<Listing<Job>> {
        pipelines::unsuccessful_jobs(&self.scope, &revision.commit, revision.pull).await
    }

    async fn job_log(&self, job: u64) -> Result<Response> {
        self.scope.at(&format!("jobs/{job}/trace")).open().await
    }
}
