//! GitLab's JSON.

use jiff::Timestamp;
use serde::Deserialize;

use crate::api::{self, Change, Item, Patch, Place, State};
use crate::rest::{Request, Scope, below};

/// A request below an issue's or merge request's address.
pub fn on<'a>(scope: &'a Scope, item: Item, path: &str) -> Request<'a> {
    scope.at(&path_of(item)).path(path)
}

fn path_of(item: Item) -> String {
    match item {
        Item::Issue(number) => format!("issues/{number}"),
        Item::MergeRequest(number) => format!("merge_requests/{number}"),
    }
}

pub fn web_url(scope: &Scope, item: Item) -> String {
    let path = format!("{}/-/{}", scope.name, path_of(item));
    below(scope.rest.site(), &path).into()
}

#[derive(Deserialize)]
pub struct User {
    pub id: u64,
    pub username: String,
}

fn name(user: Option<User>) -> String {
    user.map_or_else(|| "ghost".to_owned(), |user| user.username)
}

#[derive(Deserialize)]
pub struct Project {
    /// An empty repository has none.
    pub default_branch: Option<String>,
    pub visibility: Option<String>,
    pub ci_config_path: Option<String>,
}

/// An issue, or as much of a merge request.
#[derive(Deserialize)]
pub struct Issue {
    iid: u64,
    title: String,
    state: String,
    description: Option<String>,
    author: Option<User>,
    pub labels: Vec<String>,
    #[serde(default)]
    pub assignees: Vec<User>,
    #[serde(default)]
    pub confidential: bool,
    /// Only a merge request has one.
    source_branch: Option<String>,
}

impl From<Issue> for api::Issue {
    fn from(issue: Issue) -> Self {
        Self {
            item: match issue.source_branch {
                Some(_) => Item::MergeRequest(issue.iid),
                None => Item::Issue(issue.iid),
            },
            is_pull: issue.source_branch.is_some(),
            title: issue.title,
            state: issue.state.replace("opened", "open"),
            author: name(issue.author),
            body: issue.description.unwrap_or_default(),
            labels: issue.labels,
            assignees: issue.assignees.into_iter().map(|it| it.username).collect(),
        }
    }
}

#[derive(Deserialize)]
pub struct Note {
    id: u64,
    pub body: String,
    pub author: Option<User>,
    pub created_at: Timestamp,
    /// GitLab's own record of a change, such as a new label.
    #[serde(default)]
    pub system: bool,
    internal: Option<bool>,
    /// The older name of `internal`.
    confidential: Option<bool>,
    pub position: Option<Position>,
}

#[derive(Deserialize)]
pub struct Position {
    pub new_path: Option<String>,
    pub new_line: Option<u64>,
}

impl Note {
    pub fn is_internal(&self) -> bool {
        [self.internal, self.confidential].contains(&Some(true))
    }

    pub fn on(self, scope: &Scope, item: Item) -> api::Post {
        let place = self.position.and_then(|position| {
            let (path, line) = (position.new_path?, position.new_line);
            Some(Place::File { path, line })
        });
        api::Post {
            id: self.id,
            url: format!("{}#note_{}", web_url(scope, item), self.id),
            author: name(self.author),
            text: self.body,
            at: None,
            place: place.unwrap_or(Place::Conversation),
        }
    }
}

#[derive(Deserialize)]
pub struct MergeRequest {
    iid: u64,
    state: String,
    web_url: String,
    author: Option<User>,
    /// GitLab works this and `diff_refs` out a moment after a merge request is opened.
    sha: Option<String>,
    source_branch: String,
    source_project_id: Option<u64>,
    pub target_project_id: u64,
    pub diff_refs: Option<DiffRefs>,
    pub head_pipeline: Option<Pipeline>,
    /// It ends in `+` if GitLab kept only a part of the diff.
    pub changes_count: Option<String>,
}

#[derive(Deserialize)]
pub struct DiffRefs {
    pub base_sha: Option<String>,
    pub start_sha: Option<String>,
    pub head_sha: Option<String>,
}

#[derive(Deserialize)]
pub struct Pipeline {
    pub id: u64,
    pub project_id: u64,
}

impl From<MergeRequest> for api::Pull {
    fn from(request: MergeRequest) -> Self {
        let is_own = request.source_project_id == Some(request.target_project_id);
        Self {
            item: Item::MergeRequest(request.iid),
            state: match &*request.state {
                "opened" => State::Open,
                _ => State::Closed,
            },
            url: request.web_url,
            author: name(request.author),
            commit: request.sha.unwrap_or_default(),
            branch: is_own.then_some(request.source_branch),
        }
    }
}

#[derive(Deserialize)]
pub struct Diff {
    old_path: String,
    new_path: String,
    diff: String,
    new_file: bool,
    renamed_file: bool,
    deleted_file: bool,
    collapsed: Option<bool>,
    too_large: Option<bool>,
}

impl From<Diff> for Change {
    fn from(file: Diff) -> Self {
        let status = match (file.new_file, file.deleted_file, file.renamed_file) {
            (true, ..) => "added",
            (_, true, _) => "removed",
            (.., true) => "renamed",
            _ => "modified",
        };
        Self {
            path: file.new_path,
            old_path: file.renamed_file.then_some(file.old_path),
            status: status.to_owned(),
            patch: if file.diff.starts_with("@@") {
                Patch::Hunks(file.diff)
            } else if [file.collapsed, file.too_large].contains(&Some(true)) {
                Patch::TooLarge
            } else {
                Patch::None
            },
        }
    }
}
