//! Issues, pull requests and what belongs to them, whichever forge they are on.

use nightdesk_core::forge::ForgeOrigin;
use nightdesk_core::units::Size;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::marker::Marker;

/// Begins the name of each branch that the bot makes.
pub const BRANCH_PREFIX: &str = "nightdesk/";
pub const MAX_FILE: Size = Size(4 << 20);

/// Who the bot's comments and commits are from.
pub struct Identity {
    pub login: String,
    pub email: String,
}

pub struct Listing<T> {
    pub items: Vec<T>,
    /// A clause that says what the list lacks.
    pub lacks: Option<String>,
}

impl<T> From<Vec<T>> for Listing<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, lacks: None }
    }
}

/// An issue or pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item {
    /// GitHub and Gitea number their pull requests among these.
    Issue(u64),
    MergeRequest(u64),
}

impl Item {
    pub fn of(origin: &ForgeOrigin) -> Option<Self> {
        Some(if origin.merge_request {
            Self::MergeRequest(origin.number?)
        } else {
            Self::Issue(origin.number?)
        })
    }

    pub fn number(self) -> u64 {
        let (Self::Issue(number) | Self::MergeRequest(number)) = self;
        number
    }
}

impl std::fmt::Display for Item {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Issue(number) => write!(f, "#{number}"),
            Self::MergeRequest(number) => write!(f, "!{number}"),
        }
    }
}

pub struct Issue {
    pub item: Item,
    pub is_pull: bool,
    pub title: String,
    pub state: String,
    pub author: String,
    pub body: String,
    pub labels: Vec<String>,
    pub assignees: Vec<String>,
}

/// A comment or a review.
pub struct Post {
    pub id: u64,
    pub url: String,
    pub author: String,
    pub text: String,
    /// `None` from a forge that lists all kinds of post in one order.
    pub at: Option<jiff::Timestamp>,
    pub place: Place,
}

pub enum Place {
    Conversation,
    /// With the forge's word for its verdict.
    Review(String),
    File {
        path: String,
        line: Option<u64>,
    },
}

pub struct Query<'a> {
    pub words: &'a str,
    pub wants_pulls: bool,
    pub state: Option<State>,
    pub limit: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Open,
    Closed,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Closed => "closed",
        }
    }
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CloseReason {
    Completed,
    NotPlanned,
    Duplicate,
}

pub struct Pull {
    pub item: Item,
    pub state: State,
    pub url: String,
    pub author: String,
    pub commit: String,
    /// Its head's branch, if that is one of the repository's own.
    pub branch: Option<String>,
}

impl Pull {
    pub fn head(self) -> Revision {
        Revision {
            commit: self.commit,
            branch: self.branch,
            pull: Some(self.item.number()),
            build: None,
        }
    }
}

pub struct NewPull<'a> {
    pub title: &'a str,
    pub body: &'a str,
    pub head: &'a str,
    pub base: &'a str,
    pub is_draft: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Revision {
    /// A commit's id.
    pub commit: String,
    /// The branch that holds it. There is none for a fork's commit, nor for one whose origin the
    /// event does not show, which is treated alike.
    pub branch: Option<String>,
    pub pull: Option<u64>,
    /// The run of a workflow that the event is about.
    #[serde(skip)]
    pub build: Option<u64>,
}

/// Where an event's work starts.
pub enum Start {
    At(Revision),
    /// The head that this pull request has now.
    HeadOf(u64),
    DefaultBranch,
}

pub enum Content {
    File(Vec<u8>),
    Folder(Listing<FolderEntry>),
}

#[derive(Deserialize)]
pub struct FolderEntry {
    pub path: String,
    #[serde(rename = "type")]
    pub kind: String,
}

/// One file of a diff.
pub struct Change {
    pub path: String,
    /// Set if it was moved.
    pub old_path: Option<String>,
    pub status: String,
    pub patch: Patch,
}

pub enum Patch {
    /// From the first `@@` on.
    Hunks(String),
    TooLarge,
    /// It is binary, empty, or only moved.
    None,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Comment,
    RequestChanges,
    Approve,
}

pub struct NewReview<'a> {
    pub number: u64,
    /// The commit that the verdict is on. With `comments`, it is the head.
    pub commit: &'a str,
    /// The bot's own login.
    pub author: &'a str,
    /// For the summary and each comment.
    pub marker: &'a Marker,
    pub verdict: Verdict,
    pub summary: &'a str,
    pub comments: &'a [LineComment],
}

/// A comment on a line that the diff shows.
pub struct LineComment {
    pub path: String,
    pub old_path: String,
    pub line: u64,
    /// Where the line was before, unless it is added.
    pub old_line: Option<u64>,
    /// An earlier line of the same hunk.
    pub start_line: Option<u64>,
    pub text: String,
}

impl LineComment {
    /// For a forge on which the comment is put on its last line alone.
    pub fn text_with_range(&self) -> String {
        match self.start_line {
            Some(start) => format!("Lines {start} to {}:\n\n{}", self.line, self.text),
            None => self.text.clone(),
        }
    }
}

pub struct Job {
    pub id: u64,
    pub name: String,
    pub end: JobEnd,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobEnd {
    Failed,
    /// On GitHub, this is also how a job ends that runs out of time.
    Cancelled,
}
