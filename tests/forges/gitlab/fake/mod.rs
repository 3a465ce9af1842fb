//! A GitLab with one project, in a subgroup, behind which is real git.
//!
//! It refuses what GitLab's documentation and source refuse, and carries out quick actions.

mod notes;
mod rest;
mod tickets;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::response::Response;
use serde_json::{Value, json};

pub use self::notes::Note;
pub use self::tickets::{Branches, Record};
use crate::forges::remote::{Remote, git_credentials};
use crate::forges::site::Ticket;
use crate::support::{Received, Server};

pub const PROJECT: &str = "acme/tools/widgets";
pub const PROJECT_ID: u64 = 7;
pub const FORK_ID: u64 = 8;
pub const TOKEN: &str = "glpat-for-the-fake-only";
pub const BOT: &str = "project_7_bot_1a2b";
/// Its public address, which is not the one that the tests use.
const SITE: &str = "https://gitlab.example.com";

/// Each user's index is their id. With their access level, and whether they have it from a group.
const USERS: [(&str, u64, bool); 7] = [
    (BOT, 30, false),
    ("owner", 50, true),
    ("maintainer", 30, false),
    ("lead", 40, true),
    ("reporter", 20, false),
    ("guest", 10, false),
    ("stranger", 0, false),
];

pub struct FakeGitLab {
    pub server: Server,
    pub remote: Arc<Remote>,
    state: Arc<Mutex<State>>,
}

pub struct State {
    pub tickets: BTreeMap<Ticket, Record>,
    /// Drafts too. The index is the id.
    pub notes: Vec<Note>,
    /// The index is the id, and that of its one job.
    pub pipelines: Vec<Pipeline>,
    /// Every quick action that was carried out.
    pub commands: Vec<String>,
    pub visibility: &'static str,
    pub ci_config_path: &'static str,
    remote: Arc<Remote>,
}

#[derive(Default)]
pub struct Pipeline {
    pub commit: String,
    /// Set if it is a merge request's, whose `commit` is then a merge.
    pub merge_request: Option<u64>,
    pub parent: Option<usize>,
    pub is_in_fork: bool,
    pub status: &'static str,
    pub trace: String,
}

impl FakeGitLab {
    pub async fn start() -> Self {
        let remote = Arc::new(Remote::new(PROJECT));
        let state = Arc::new(Mutex::new(State {
            tickets: BTreeMap::new(),
            notes: Vec::new(),
            pipelines: Vec::new(),
            commands: Vec::new(),
            visibility: "public",
            ci_config_path: "",
            remote: remote.clone(),
        }));
        let shared = state.clone();
        let server = Server::start(move |request| {
            let state = shared.clone();
            let answer =
                tokio::task::spawn_blocking(move || state.lock().unwrap().answer(&request));
            async { answer.await.unwrap() }
        });
        Self {
            server: server.await,
            remote,
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl State {
    fn answer(&mut self, request: &Received) -> Response {
        match request.uri.path().strip_prefix("/api/v4/") {
            Some(path) => self.rest(request, path).unwrap_or_else(|refusal| *refusal),
            None => {
                let login = git_credentials(request)
                    .filter(|(user, token)| !user.is_empty() && token == TOKEN);
                self.remote.serve(request, login.map(|_| BOT))
            }
        }
    }
}

pub fn user(name: &str) -> Value {
    json!({ "id": USERS.iter().position(|user| user.0 == name), "username": name })
}
