//! The fake GitHub, for the contract.

use async_trait::async_trait;
use nightdesk_core::forge::ForgeKind;
use serde_json::{Value, json};

pub use super::fake::FakeGitHub;
use super::fake::{Job, Kind, REPOSITORY, TOKEN, USER};
use crate::forges::site::{Hook, Site, Ticket, View};

fn hook(name: &str, payload: Value) -> Hook {
    let name = name.to_owned();
    Hook { name, payload }
}

#[async_trait(?Send)]
impl Site for FakeGitHub {
    fn kind(&self) -> ForgeKind {
        ForgeKind::GitHub
    }

    fn url(&self) -> String {
        self.server.url.clone()
    }

    fn repository(&self) -> String {
        REPOSITORY.to_owned()
    }

    fn table(&self, url: &str) -> Value {
        json!({ "api_url": format!("{url}/api/v3"), "token": TOKEN })
    }

    fn bot(&self) -> &'static str {
        USER
    }

    fn git(&self, arguments: &[&str]) -> String {
        self.remote.git(arguments)
    }

    async fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        self.remote.commit(branch, files)
    }

    async fn open_issue(&self, title: &str) -> (Ticket, Hook) {
        let number = Self::open_issue(self, "stranger", title, "Every time.");
        (Ticket::Issue(number), hook("issues", self.opened(number)))
    }

    async fn open_pull(&self, branch: &str) -> (Ticket, Hook) {
        let number = Self::open_pull(self, "maintainer", branch, false);
        (
            Ticket::Pull(number),
            hook("pull_request", self.opened(number)),
        )
    }

    async fn open_fork_pull(&self, path: &str) -> (Ticket, Hook) {
        self.remote.commit("theirs", &[(path, "theirs\n")]);
        let number = Self::open_pull(self, "stranger", "theirs", true);
        (
            Ticket::Pull(number),
            hook("pull_request", self.opened(number)),
        )
    }

    async fn comment(&self, ticket: Ticket, author: &str, text: &str) -> Hook {
        hook(
            "issue_comment",
            Self::comment(self, ticket.number(), author, text),
        )
    }

    async fn review(&self, pull: Ticket, path: &str, line: u64, text: &str) -> Hook {
        let mut payload = self.opened(pull.number());
        let mut state = self.state();
        let id = state.post(pull.number(), Kind::LineComment, "owner", text);
        state.posts[id].details = json!({ "path": path, "line": line });
        payload.as_object_mut().unwrap().remove("number");
        payload["action"] = "created".into();
        payload["sender"]["login"] = "owner".into();
        payload["comment"] = json!({ "body": text, "path": path, "line": line });
        hook("pull_request_review_comment", payload)
    }

    async fn fail_build(&self, branch: &str, log: &[&str]) -> Hook {
        let (commit, mut state) = (self.remote.tip(branch), self.state());
        let stamped = log
            .iter()
            .map(|line| format!("2026-05-04T02:59:00.1234567Z {line}\n"));
        state.jobs.push(Job {
            commit: commit.clone(),
            name: "test",
            conclusion: "failure",
            log: stamped.collect(),
        });
        let run = json!({ "head_sha": commit, "head_branch": branch, "pull_requests": [] });
        let repository = state.repository_json();
        let payload =
            json!({ "action": "completed", "repository": repository, "workflow_run": run });
        hook("workflow_run", payload)
    }

    async fn view(&self, ticket: Ticket) -> View {
        let issue = self.issue(ticket.number());
        let mut view = View {
            is_open: issue.closed_as.is_none(),
            labels: issue.labels,
            assignees: issue.assignees,
            ..View::default()
        };
        let posts = self.state().posts.clone().into_iter();
        for post in posts.filter(|post| post.number == ticket.number() && post.author == USER) {
            view.is_approved |= post.details["state"] == "APPROVED";
            match (post.details["path"].as_str(), post.details["line"].as_u64()) {
                (Some(path), Some(line)) => view.on_lines.push((path.to_owned(), line, post.body)),
                _ => view.said.push(post.body),
            }
        }
        view
    }

    async fn pulls(&self) -> Vec<(Ticket, String, String)> {
        let issues = self.state().issues.clone().into_iter();
        let pulls = issues.filter_map(|(number, issue)| {
            issue
                .branches
                .map(|it| (Ticket::Pull(number), it.head, it.base))
        });
        pulls.collect()
    }
}
