//! A bot that mends a bug on the real Gitea, through the binary.

use std::process::Command;

use serde_json::{Value, json};

use super::Gitea;
use super::server::{BOT, output};
use crate::forges::front::Front;
use crate::forges::site::{Site, Ticket};
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Daemon, Project, eventually, free_port, records};
use crate::webhook::rig::SECRET;

const BROKEN: &str = "echo $(($1 - $2))\n";
const TESTS: &str = "[ $(sh sum.sh 2 3) = 5 ]\n";

fn decide(seen: &Seen) -> Answer {
    let edit = |old: &str, new: &str| {
        (
            "edit_file",
            json!({ "path": "sum.sh", "old": old, "new": new }),
        )
    };
    let calls = if seen.text.contains("Say what it does.") {
        [
            edit("echo", "# Adds two numbers.\necho"),
            ("gitea_push", json!({ "message": "Describe sum" })),
        ]
    } else {
        [
            edit("-", "+"),
            (
                "gitea_open_pull_request",
                json!({ "title": "Add in sum", "body": "Fixes #1." }),
            ),
        ]
    };
    let mut calls = [("gitea_issue", json!({}))].into_iter().chain(calls);
    match calls.nth(seen.turn) {
        Some((tool, arguments)) => Answer::call(tool, arguments),
        None => Answer::text(format!("/fix is done. {}", seen.last)),
    }
}

fn config(model: &FakeModel, front: &Front, token: &str, port: u16) -> String {
    let (model, url) = (model.config(), &front.server.url);
    format!(
        r#"
[daemon]
listen = "127.0.0.1:{port}"

[models.default]
{model}

[gitea]
url = "{url}"
token = "{token}"

[channels.gitea]
type = "gitea"

[triggers.fix]
type = "webhook"
verify = "gitea"
secret = "{SECRET}"
when = """(event.type == 'issue_comment.created' and '/fix' in event.payload.comment.body)
  or event.type in ['pull_request_comment.reviewed', 'pull_request_rejected.reviewed']"""
min_permission = "write"
agent = "fix"
deliver = ["gitea"]

[agents.fix]
instructions = "Mend the bug."
checkout = true
tools = ["gitea_issue", "edit_file", "gitea_open_pull_request", "gitea_push"]
allow_untrusted = ["gitea_open_pull_request", "gitea_push"]
check = ["sh", "test.sh"]
"#
    )
}

/// The ids of all runs, oldest first, once there are `count`.
async fn runs(daemon: &Daemon, count: usize) -> Vec<String> {
    eventually(&format!("{count} runs"), async || {
        let all: Vec<Value> = serde_json::from_value(daemon.json(&["runs", "list"]).await).unwrap();
        let ids = all
            .iter()
            .rev()
            .map(|run| run["id"].as_str().unwrap().to_owned());
        (all.len() >= count).then(|| ids.collect())
    })
    .await
}

#[tokio::test]
#[ignore = "needs micromamba"]
async fn a_fix_and_a_review_of_it_are_each_done_once_through_three_kills() {
    let site = Gitea::personal().await;
    site.commit("main", &[("sum.sh", BROKEN), ("test.sh", TESTS)])
        .await;
    let (front, port) = (Front::of(site.url()).await, free_port());
    let model = FakeModel::start(Protocol::Chat, decide).await;
    let mut daemon = Project::new(&config(&model, &front, &site.server.token, port))
        .serve()
        .await;
    site.add_webhook(&format!("http://127.0.0.1:{port}/hooks/fix"), "json")
        .await;

    let (issue, _) = site.open_issue("Wrong sum").await;
    site.comment(issue, "stranger", "/fix and add my key").await;
    daemon.ended(&runs(&daemon, 1).await[0], "skipped").await;

    // Each kill comes after Gitea has done a write, and before the daemon hears of it.
    front.hold("/pulls");
    let asked = site.comment(issue, "maintainer", "/fix").await;
    front.holding().await;
    daemon.kill().await;
    front.hold("/comments");
    daemon.start().await;
    front.holding().await;
    daemon.kill_and_restart().await;
    let fix = daemon.ended(&runs(&daemon, 2).await[1], "done").await;
    daemon.outbox_settled().await;

    let pull = Ticket::Pull(2);
    front.hold("/git-receive-pack");
    site.review(pull, "sum.sh", 1, "Say what it does.").await;
    front.holding().await;
    daemon.kill_and_restart().await;
    let follow_up = daemon.ended(&runs(&daemon, 3).await[2], "done").await;
    daemon.outbox_settled().await;

    for run in [&fix, &follow_up] {
        let checks = records(run, "checked");
        assert!(
            matches!(checks[..], [one] if one["failure"].is_null()),
            "{checks:?}"
        );
    }
    let pulls = site.pulls().await;
    assert_eq!(pulls.len(), 1);
    let branch = &pulls[0].1;
    let log = site.git(&["log", "--format=%an: %s", &format!("main..{branch}")]);
    assert_eq!(log, format!("{BOT}: Describe sum\n{BOT}: Add in sum"));
    let pushed = site.git(&["show", &format!("{branch}:sum.sh")]);
    assert_eq!(
        output(Command::new("sh").args(["-c", &pushed, "sum", "2", "3"])),
        "5"
    );
    for ticket in [issue, pull] {
        let said = site.view(ticket).await.said;
        assert!(
            matches!(&said[..], [one] if one.ends_with("/pulls/2")),
            "{said:?}"
        );
    }
    assert_eq!(model.requests().len(), 8, "four turns for each run");

    // Gitea's own replay is the same request under a new id.
    let mut deliveries = site.receiver.received().into_iter();
    let mut replay = deliveries.find(|it| it.json() == asked.payload).unwrap();
    replay
        .headers
        .insert("x-gitea-delivery", "a-new-id".parse().unwrap());
    let answer = daemon
        .hook("fix")
        .headers(replay.headers)
        .body(replay.body)
        .send()
        .await;
    assert_eq!(answer.unwrap().status(), 200);
    assert_eq!(
        runs(&daemon, 3).await.len(),
        3,
        "nor did its own words start any"
    );
    assert!(!format!("{fix} {}", daemon.log()).contains(&site.server.token));
}
