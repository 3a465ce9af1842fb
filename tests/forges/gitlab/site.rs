//! The fake GitLab, for the contract.

use async_trait::async_trait;
use nightdesk_core::forge::ForgeKind;
use serde_json::{Value, json};

use super::fake::{BOT, Branches, FakeGitLab, PROJECT, PROJECT_ID, Pipeline, Record, TOKEN, user};
use crate::forges::site::{Hook, Site, Ticket, View};

pub fn hook(kind: &str, sender: &str, attributes: Value) -> Hook {
    Hook {
        name: String::new(),
        payload: json!({
            "object_kind": kind,
            "user": user(sender),
            "project": { "id": PROJECT_ID, "path_with_namespace": PROJECT },
            "object_attributes": attributes,
        }),
    }
}

impl FakeGitLab {
    /// As a webhook describes it.
    pub fn attributes(&self, ticket: Ticket) -> Value {
        let mut attributes = self.state().ticket_json(ticket);
        let fields = attributes.as_object_mut().unwrap();
        if let Some(commit) = fields.remove("sha") {
            fields.retain(|key, _| {
                !["diff_refs", "head_pipeline", "web_url"].contains(&key.as_str())
            });
            fields.insert("last_commit".to_owned(), json!({ "id": commit }));
        }
        attributes
    }

    fn opened(&self, kind: &str, ticket: Ticket) -> (Ticket, Hook) {
        let mut attributes = self.attributes(ticket);
        attributes["action"] = "open".into();
        let author = self.state().tickets[&ticket].author.clone();
        (ticket, hook(kind, &author, attributes))
    }

    fn add_merge_request(&self, author: &str, branch: &str, is_fork: bool) -> Ticket {
        self.state().add(Record {
            author: author.to_owned(),
            title: "Change things".to_owned(),
            branches: Some(Branches {
                source: branch.to_owned(),
                target: "main".to_owned(),
                is_fork,
            }),
            ..Record::default()
        })
    }
}

#[async_trait(?Send)]
impl Site for FakeGitLab {
    fn kind(&self) -> ForgeKind {
        ForgeKind::GitLab
    }

    fn url(&self) -> String {
        self.server.url.clone()
    }

    fn repository(&self) -> String {
        PROJECT.to_owned()
    }

    fn table(&self, url: &str) -> Value {
        json!({ "url": url, "token": TOKEN })
    }

    fn bot(&self) -> &'static str {
        BOT
    }

    fn git(&self, arguments: &[&str]) -> String {
        self.remote.git(arguments)
    }

    async fn commit(&self, branch: &str, files: &[(&str, &str)]) -> String {
        self.remote.commit(branch, files)
    }

    async fn open_issue(&self, title: &str) -> (Ticket, Hook) {
        let ticket = self.state().add(Record {
            author: "stranger".to_owned(),
            title: title.to_owned(),
            description: "Every time.".to_owned(),
            ..Record::default()
        });
        self.state()
            .note(ticket, "owner", "changed the milestone")
            .is_system = true;
        self.opened("issue", ticket)
    }

    async fn open_pull(&self, branch: &str) -> (Ticket, Hook) {
        self.opened(
            "merge_request",
            self.add_merge_request("maintainer", branch, false),
        )
    }

    async fn open_fork_pull(&self, path: &str) -> (Ticket, Hook) {
        let commit = self.remote.commit("theirs", &[(path, "theirs\n")]);
        let ticket = self.add_merge_request("stranger", "theirs", true);
        let head = format!("refs/merge-requests/{}/head", ticket.number());
        self.remote.git(&["update-ref", &head, &commit]);
        self.remote.git(&["branch", "-D", "theirs"]);
        self.opened("merge_request", ticket)
    }

    async fn comment(&self, ticket: Ticket, author: &str, text: &str) -> Hook {
        self.state().note(ticket, author, text);
        let mut hook = hook(
            "note",
            author,
            json!({ "note": text, "action": "create", "internal": false }),
        );
        let key = match ticket {
            Ticket::Issue(_) => "issue",
            Ticket::Pull(_) => "merge_request",
        };
        hook.payload[key] = self.attributes(ticket);
        hook
    }

    async fn review(&self, pull: Ticket, path: &str, line: u64, text: &str) -> Hook {
        let hook = self.comment(pull, "owner", text).await;
        self.state().notes.last_mut().unwrap().position =
            json!({ "new_path": path, "new_line": line });
        hook
    }

    async fn fail_build(&self, branch: &str, log: &[&str]) -> Hook {
        let commit = self.remote.tip(branch);
        let start = "section_start:1777863540:step_script\r\x1b[0K";
        self.state().pipelines.push(Pipeline {
            commit: commit.clone(),
            status: "failed",
            trace: format!("{start}{}\x1b[0;m\n", log.join("\n")),
            ..Pipeline::default()
        });
        let attributes =
            json!({ "iid": 1, "sha": commit, "ref": branch, "tag": false, "source": "push" });
        hook("pipeline", "maintainer", attributes)
    }

    async fn view(&self, ticket: Ticket) -> View {
        let state = self.state();
        let record = state.tickets[&ticket].clone();
        let mut view = View {
            is_open: !record.is_closed,
            labels: record.labels,
            assignees: record.assignees,
            is_approved: record.is_approved,
            ..View::default()
        };
        let notes = state.notes.iter().cloned();
        for note in notes.filter(|it| it.ticket == Some(ticket) && it.author == BOT && !it.is_draft)
        {
            match (
                note.position["new_path"].as_str(),
                note.position["new_line"].as_u64(),
            ) {
                (Some(path), Some(line)) => view.on_lines.push((path.to_owned(), line, note.body)),
                _ => view.said.push(note.body),
            }
        }
        view
    }

    async fn pulls(&self) -> Vec<(Ticket, String, String)> {
        let all = self.state().tickets.clone().into_iter();
        let pulls =
            all.filter_map(|(ticket, it)| it.branches.map(|it| (ticket, it.source, it.target)));
        pulls.collect()
    }
}
