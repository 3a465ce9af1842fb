//! A GitHub Enterprise Server with one repository, `acme/widgets`, behind which is real git.
//!
//! It refuses what GitHub's documentation says that GitHub refuses.

mod auth;
mod issues;
mod pulls;
mod rest;
mod webhooks;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::http::Method;
use axum::response::Response;
use nightdesk_host::clock::{Clock, SystemClock};
use serde_json::{Value, json};

use self::pulls::Branches;
use self::webhooks::Webhook;
use crate::forges::remote::{Remote, git_credentials};
use crate::support::{Received, Server};

pub use self::auth::{APP_ID, PRIVATE_KEY, TOKEN, openssl};
pub use self::issues::{Issue, Kind, Post};
pub use self::rest::refusal;

pub const REPOSITORY: &str = "acme/widgets";
/// Whose token [`TOKEN`] is.
pub const USER: &str = "acme-helper";
pub const BOT: &str = "widget-desk[bot]";

pub struct FakeGitHub {
    pub server: Server,
    /// The other host, to which logs redirect.
    pub storage: Server,
    pub remote: Arc<Remote>,
    state: Arc<Mutex<State>>,
}

pub struct State {
    pub issues: BTreeMap<u64, Issue>,
    pub posts: Vec<Post>,
    pub jobs: Vec<Job>,
    pub is_installed: bool,
    pub grants: Vec<auth::Grant>,
    pub webhook: Webhook,
    faults: Vec<Fault>,
    url: String,
    storage_url: String,
    clock: Arc<dyn Clock>,
    remote: Arc<Remote>,
}

pub struct Job {
    pub commit: String,
    pub name: &'static str,
    pub conclusion: &'static str,
    pub log: String,
}

struct Fault {
    method: Method,
    path_end: &'static str,
    takes_effect: bool,
    response: Response,
}

impl FakeGitHub {
    pub async fn start() -> Self {
        Self::on(Arc::new(SystemClock)).await
    }

    pub async fn on(clock: Arc<dyn Clock>) -> Self {
        let remote = Arc::new(Remote::new(REPOSITORY));
        let state = Arc::new(Mutex::new(State {
            issues: BTreeMap::new(),
            posts: Vec::new(),
            jobs: Vec::new(),
            is_installed: true,
            grants: Vec::new(),
            webhook: Webhook::default(),
            faults: Vec::new(),
            url: String::new(),
            storage_url: String::new(),
            clock,
            remote: remote.clone(),
        }));
        let shared = state.clone();
        let server = Server::start(move |request| answer(shared.clone(), request)).await;
        let shared = state.clone();
        let storage = Server::start(move |request| {
            let job: usize = request.uri.path()[1..].parse().unwrap();
            std::future::ready(shared.lock().unwrap().jobs[job].log.clone())
        });
        let fake = Self {
            server,
            storage: storage.await,
            remote,
            state,
        };
        fake.state().url.clone_from(&fake.server.url);
        fake.state().storage_url.clone_from(&fake.storage.url);
        fake
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn api_url(&self) -> String {
        format!("{}/api/v3", self.server.url)
    }

    /// A `[github]` table.
    pub fn with_token(&self) -> Value {
        json!({ "api_url": self.api_url(), "token": TOKEN })
    }

    pub fn with_app(&self) -> Value {
        json!({ "api_url": self.api_url(), "app": { "id": APP_ID, "private_key": *PRIVATE_KEY } })
    }

    /// The next such request gets `response`, and does nothing.
    pub fn refuse(&self, method: Method, path_end: &'static str, response: Response) {
        self.state().faults.push(Fault {
            method,
            path_end,
            takes_effect: false,
            response,
        });
    }

    /// The next such request takes effect, but a gateway error hides that.
    pub fn lose_answer(&self, method: Method, path_end: &'static str) {
        self.state().faults.push(Fault {
            method,
            path_end,
            takes_effect: true,
            response: refusal(502, "Server Error"),
        });
    }

    pub fn requests(&self, method: Method, path_end: &str) -> Vec<Received> {
        let mut all = self.server.received();
        all.retain(|request| request.method == method && request.uri.path().ends_with(path_end));
        all
    }

    pub fn open_issue(&self, author: &str, title: &str, body: &str) -> u64 {
        self.state().add(Issue::new(author, title, body))
    }

    /// A fork's `branch` is left only as `refs/pull/N/head`.
    pub fn open_pull(&self, author: &str, branch: &str, is_fork: bool) -> u64 {
        let mut pull = Issue::new(author, "Change things", "");
        pull.branches = Some(Branches {
            head: branch.to_owned(),
            base: "main".to_owned(),
            is_fork,
        });
        let number = self.state().add(pull);
        if is_fork {
            let head = format!("refs/pull/{number}/head");
            self.remote.git(&["update-ref", &head, branch]);
            self.remote.git(&["branch", "-D", branch]);
        }
        number
    }

    pub fn issue(&self, number: u64) -> Issue {
        self.state().issues[&number].clone()
    }

    pub fn posts(&self, number: u64, kind: Kind) -> Vec<Post> {
        let mut posts = self.state().posts.clone();
        posts.retain(|post| post.number == number && post.kind == kind);
        posts
    }
}

async fn answer(shared: Arc<Mutex<State>>, request: Received) -> Response {
    let state = shared.clone();
    let response = tokio::task::spawn_blocking(move || state.lock().unwrap().answer(&request));
    let response = response.await.unwrap();
    tokio::spawn(webhooks::send_due(shared));
    response
}

impl State {
    fn answer(&mut self, request: &Received) -> Response {
        let path = request.uri.path();
        let applies =
            |fault: &Fault| fault.method == request.method && path.ends_with(fault.path_end);
        let fault = self.faults.iter().position(applies);
        match fault.map(|index| self.faults.remove(index)) {
            Some(fault) if fault.takes_effect => {
                self.serve(request);
                fault.response
            }
            Some(fault) => fault.response,
            None => self.serve(request),
        }
    }

    fn serve(&mut self, request: &Received) -> Response {
        match request.uri.path().strip_prefix("/api/v3/") {
            Some(path) => self.rest(request, path).unwrap_or_else(|refusal| *refusal),
            None => {
                let login = git_credentials(request).filter(|(user, _)| user == "x-access-token");
                let caller = login.and_then(|(_, token)| self.identify(&token));
                let caller = caller.filter(|caller| *caller != auth::Caller::App);
                self.remote.serve(request, caller.map(auth::Caller::login))
            }
        }
    }
}
