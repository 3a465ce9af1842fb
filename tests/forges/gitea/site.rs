//! A new repository on the real Gitea, and the webhooks that it sends.

use std::process::Command;
use std::sync::Arc;

use async_trait::async_trait;
use axum::http::Method;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nightdesk_core::forge::ForgeKind;
use serde_json::{Value, json};

use super::runner::fail_next_job;
use super::server::{BOT, Server, output};
use crate::forges::site::{Hook, Site, Ticket, View};
use crate::support::{self, Received, eventually};
use crate::webhook::rig::SECRET;

const WORKFLOW: &str = ".gitea/workflows/ci.yml";
const JOBS: &str = "jobs:\n  test:\n    runs-on: here\n    steps:\n      - run: make\n";

pub struct Gitea {
    pub server: Arc<Server>,
    owner: String,
    name: String,
    /// It gets every delivery.
    pub receiver: support::Server,
}

fn texts(list: &Value, key: &str) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items
        .map(|it| it[key].as_str().unwrap().to_owned())
        .collect()
}

impl Gitea {
    /// In an organisation of its own, where people have their rights through teams.
    pub async fn start() -> Self {
        let server = Server::shared().await;
        let name = server.new_name();
        let organisation = format!("makers-of-{name}");
        server
            .api(
                "owner",
                Method::POST,
                "orgs",
                json!({ "username": organisation }),
            )
            .await;
        let teams = format!("orgs/{organisation}/teams");
        for (member, right) in [("maintainer", "write"), ("reader", "read")] {
            let units = json!({ "repo.code": right, "repo.issues": right, "repo.pulls": right });
            let team = json!({ "name": format!("{member}s"), "includes_all_repositories": true, "units_map": units });
            let team = server.api("owner", Method::POST, &teams, team).await;
            let path = format!("teams/{}/members/{member}", team["id"]);
            server.api("owner", Method::PUT, &path, Value::Null).await;
        }
        let site = Self::create(server, &format!("orgs/{organisation}"), name).await;
        site.bot_among_owners(Method::PUT).await;
        site
    }

    /// In a person's account, where people are collaborators.
    pub async fn personal() -> Self {
        let server = Server::shared().await;
        let name = server.new_name();
        let site = Self::create(server, "user", name).await;
        site.grant("maintainer", "write").await;
        site.grant(BOT, "admin").await;
        site
    }

    /// PUT adds it, and DELETE takes it out.
    pub async fn bot_among_owners(&self, method: Method) {
        let path = format!(
            "teams/{}/members/{BOT}",
            self.get("teams/Owners").await["id"]
        );
        self.server.api("owner", method, &path, Value::Null).await;
    }

    async fn create(server: Arc<Server>, account: &str, name: String) -> Self {
        let repository = json!({ "name": name, "auto_init": true, "default_branch": "main" });
        let made = server
            .api(
                "owner",
                Method::POST,
                &format!("{account}/repos"),
                repository,
            )
            .await;
        let site = Self {
            server,
            owner: made["owner"]["login"].as_str().unwrap().to_owned(),
            name,
            receiver: support::Server::answering("").await,
        };
        for name in ["bug", "area/ui kit"] {
            site.post(
                "owner",
                "labels",
                json!({ "name": name, "color": "#cc0000" }),
            )
            .await;
        }
        site.add_webhook(&site.receiver.url, "json").await;
        site
    }

    pub async fn call(&self, user: &str, method: Method, path: &str, body: Value) -> Value {
        let path = format!("repos/{}/{path}", self.repository());
        self.server.api(user, method, &path, body).await
    }

    pub async fn post(&self, user: &str, path: &str, body: Value) -> Value {
        self.call(user, Method::POST, path, body).await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.call("owner", Method::GET, path, Value::Null).await
    }

    pub async fn grant(&self, user: &str, permission: &str) {
        let (path, body) = (
            format!("collaborators/{user}"),
            json!({ "permission": permission }),
        );
        self.call("owner", Method::PUT, &path, body).await;
    }

    pub async fn add_webhook(&self, url: &str, format: &str) {
        let config = json!({ "url": url, "content_type": format, "secret": SECRET });
        let events = ["issues", "pull_request", "workflow_run"];
        let hook = json!({ "type": "gitea", "active": true, "events": events, "config": config });
        self.post("owner", "hooks", hook).await;
    }

    /// Does something, and waits for the delivery with this name and action that it causes.
    async fn causing(&self, name: &str, action: &str, deed: impl Future) -> Hook {
        let before = self.receiver.received().len();
        deed.await;
        let is_it =
            |it: &Received| it.header("x-gitea-event") == name && it.json()["action"] == action;
        // What the bot did may still be on its way.
        let find = || {
            let mut later = self.receiver.received().into_iter().skip(before);
            later.find(|it| is_it(it) && it.json()["sender"]["login"] != BOT)
        };
        let delivery = eventually(name, async move || find()).await;
        Hook {
            name: name.to_owned(),
            payload: delivery.json(),
        }
    }

    async fn change_files(
        &self,
        user: &str,
        repository: &str,
        branch: &str,
        files: &[(&str, &str)],
    ) -> String {
        let is_new = !self
            .git(&["branch", "--format=%(refname:short)"])
            .lines()
            .any(|it| it == branch);
        let start = if is_new { "main" } else { branch };
        let files = files.iter().map(|(path, content)| {
            let entry = self.git(&["ls-tree", "--format=%(objectname)", start, "--", path]);
            let operation = if entry.is_empty() { "create" } else { "update" };
            json!({ "operation": operation, "path": path, "sha": entry, "content": STANDARD.encode(content) })
        });
        let change =
            json!({ "branch": start, "new_branch": branch, "files": files.collect::<Value>() });
        let path = format!("repos/{repository}/contents");
        let made = self.server.api(user, Method::POST, &path, change).await;
        made["commit"]["sha"].as_str().unwrap().to_owned()
    }

    async fn pull(&self, author: &str, head: &str) -> (Ticket, Hook) {
        let pull = json!({ "title": "Change things", "head": head, "base": "main" });
        let hook = self
            .causing("pull_request", "opened", self.post(author, "pulls", pull))
            .await;
        (Ticket::Pull(hook.payload["number"].as_u64().unwrap()), hook)
    }
}

#[async_trait(?Send)]
impl Site for Gitea {
    fn kind(&self) -> ForgeKind {
        ForgeKind::Gitea
    }

    fn url(&self) -> String {
        self.server.url.clone()
    }

    fn repository(&self) -> String {
        format!("{}/{}", self.owner, self.name)
    }

    fn table(&self, url: &str) -> Value {
        json!({ "url": url, "token": self.server.token })
    }

    fn bot(&self) -> &'static str {
        BOT
    }

    fn git(&self, arguments: &[&str]) -> String {
        let folder = self.server.git_dir(&self.repository());
        output(
            Command::new("git")
                .arg("--git-dir")
                .arg(folder)
                .args(arguments),
        )
    }

    async fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        self.change_files("owner", &self.repository(), branch, files)
            .await
    }

    async fn open_issue(&self, title: &str) -> (Ticket, Hook) {
        let issue = json!({ "title": title, "body": "Every time." });
        let hook = self
            .causing("issues", "opened", self.post("stranger", "issues", issue))
            .await;
        (
            Ticket::Issue(hook.payload["number"].as_u64().unwrap()),
            hook,
        )
    }

    async fn open_pull(&self, branch: &str) -> (Ticket, Hook) {
        self.pull("maintainer", branch).await
    }

    async fn open_fork_pull(&self, path: &str) -> (Ticket, Hook) {
        self.post("stranger", "forks", json!({})).await;
        let fork = format!("stranger/{}", self.name);
        self.change_files("stranger", &fork, "theirs", &[(path, "theirs\n")])
            .await;
        self.pull("stranger", "stranger:theirs").await
    }

    async fn comment(&self, ticket: Ticket, author: &str, text: &str) -> Hook {
        let path = format!("issues/{}/comments", ticket.number());
        let deed = self.post(author, &path, json!({ "body": text }));
        self.causing("issue_comment", "created", deed).await
    }

    async fn review(&self, pull: Ticket, path: &str, line: u64, text: &str) -> Hook {
        let comment = json!({ "path": path, "new_position": line, "body": text });
        let review = json!({ "event": "COMMENT", "comments": [comment] });
        let path = format!("pulls/{}/reviews", pull.number());
        self.causing(
            "pull_request_comment",
            "reviewed",
            self.post("owner", &path, review),
        )
        .await
    }

    async fn fail_build(&self, branch: &str, log: &[&str]) -> Hook {
        // Gitea sends no event for a workflow that the default branch lacks.
        self.commit("main", &[(WORKFLOW, &format!("on: release\n{JOBS}"))])
            .await;
        self.commit(branch, &[(WORKFLOW, &format!("on: push\n{JOBS}"))])
            .await;
        let token = self
            .post("owner", "actions/runners/registration-token", Value::Null)
            .await;
        let deed = fail_next_job(&self.server.url, &token["token"], log);
        self.causing("workflow_run", "completed", deed).await
    }

    async fn view(&self, ticket: Ticket) -> View {
        let number = ticket.number();
        let own = async |path: String| {
            let mut all: Vec<Value> = serde_json::from_value(self.get(&path).await).unwrap();
            all.retain(|it| it["user"]["login"] == BOT);
            all.sort_by_key(|it| it["id"].as_u64());
            all
        };
        let issue = self.get(&format!("issues/{number}")).await;
        let mut view = View {
            is_open: issue["state"] == "open",
            labels: texts(&issue["labels"], "name"),
            assignees: texts(&issue["assignees"], "login"),
            said: texts(
                &own(format!("issues/{number}/comments")).await.into(),
                "body",
            ),
            ..View::default()
        };
        if let Ticket::Pull(_) = ticket {
            for review in own(format!("pulls/{number}/reviews")).await {
                view.is_approved |= review["state"] == "APPROVED";
                view.said.push(review["body"].as_str().unwrap().to_owned());
                for comment in
                    own(format!("pulls/{number}/reviews/{}/comments", review["id"])).await
                {
                    let [path, body] =
                        ["path", "body"].map(|it| comment[it].as_str().unwrap().to_owned());
                    view.on_lines
                        .push((path, comment["position"].as_u64().unwrap(), body));
                }
            }
        }
        view
    }

    async fn pulls(&self) -> Vec<(Ticket, String, String)> {
        let pulls = self.get("pulls?state=all").await;
        let pulls = pulls.as_array().unwrap().iter().map(|pull| {
            let [head, base] =
                ["head", "base"].map(|it| pull[it]["ref"].as_str().unwrap().to_owned());
            (Ticket::Pull(pull["number"].as_u64().unwrap()), head, base)
        });
        let mut pulls: Vec<_> = pulls.collect();
        pulls.sort();
        pulls
    }
}
