//! GitHub's JSON, which Gitea follows.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::api::{self, Item, Place, State};
use crate::repository_name::RepositoryName;

#[derive(Deserialize)]
pub struct User {
    pub login: String,
}

/// A deleted account is `null` in the API, and "ghost" on the site.
fn name(user: Option<User>) -> String {
    user.map_or_else(|| "ghost".to_owned(), |user| user.login)
}

#[derive(Deserialize)]
pub struct Details {
    pub default_branch: String,
}

#[derive(Deserialize)]
pub struct Issue {
    number: u64,
    title: String,
    state: String,
    body: Option<String>,
    user: Option<User>,
    labels: Option<Vec<Label>>,
    assignees: Option<Vec<User>>,
    pull_request: Option<IgnoredAny>,
    /// Gitea has none.
    #[serde(default)]
    pub repository_url: String,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

impl From<Issue> for api::Issue {
    fn from(issue: Issue) -> Self {
        let (labels, assignees) = (issue.labels.into_iter(), issue.assignees.into_iter());
        Self {
            item: Item::Issue(issue.number),
            is_pull: issue.pull_request.is_some(),
            title: issue.title,
            state: issue.state,
            author: name(issue.user),
            body: issue.body.unwrap_or_default(),
            labels: labels.flatten().map(|label| label.name).collect(),
            assignees: assignees.flatten().map(|user| user.login).collect(),
        }
    }
}

/// A comment, a review or a line comment.
#[derive(Deserialize)]
pub struct Post {
    pub id: u64,
    html_url: String,
    pub user: Option<User>,
    pub body: Option<String>,
    pub state: Option<String>,
    path: Option<String>,
    pub line: Option<u64>,
    created_at: Option<String>,
    submitted_at: Option<String>,
    /// Gitea keeps a dismissed review's state, where GitHub replaces it.
    #[serde(default)]
    dismissed: bool,
}

impl Post {
    /// A review that only its author sees yet.
    pub fn is_pending(&self) -> bool {
        self.state.as_deref() == Some("PENDING")
    }
}

impl From<Post> for api::Post {
    fn from(post: Post) -> Self {
        let line = post.line;
        Self {
            id: post.id,
            url: post.html_url,
            author: name(post.user),
            text: post.body.unwrap_or_default(),
            at: (post.submitted_at.or(post.created_at)).and_then(|time| time.parse().ok()),
            place: match (post.path, post.state) {
                (Some(path), _) => Place::File { path, line },
                (None, _) if post.dismissed => Place::Review("dismissed".to_owned()),
                (None, Some(state)) => Place::Review(state.to_lowercase()),
                (None, None) => Place::Conversation,
            },
        }
    }
}

/// Those that are submitted.
pub fn posts(posts: Vec<Post>) -> Vec<api::Post> {
    let submitted = posts.into_iter().filter(|post| !post.is_pending());
    submitted.map(Into::into).collect()
}

#[derive(Deserialize)]
pub struct Pull {
    number: u64,
    state: State,
    html_url: String,
    user: Option<User>,
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    #[serde(rename = "ref")]
    branch: String,
    sha: String,
    /// Absent once a fork has been deleted.
    repo: Option<Home>,
}

#[derive(Deserialize)]
struct Home {
    full_name: String,
}

impl Pull {
    pub fn of(self, repository: &RepositoryName) -> api::Pull {
        // Any reader can push a pull request to Gitea without a fork. Its head is then `refs/pull/N/head`.
        let is_own = (self.head.repo).is_some_and(|home| repository.is(&home.full_name))
            && !self.head.branch.starts_with("refs/");
        api::Pull {
            item: Item::Issue(self.number),
            state: self.state,
            url: self.html_url,
            author: name(self.user),
            commit: self.head.sha,
            branch: is_own.then_some(self.head.branch),
        }
    }
}
