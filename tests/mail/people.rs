//! Whose replies decide once the config lists people, and the mistakes that a list can have.

use serde_json::json;

use super::daemon::{reply, text};
use super::letter::{ANN, Letter};
use super::office::{Office, serve};
use crate::service::{rejections, runs_when};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Daemon, Project, Server, records};

const BOSS: &str = "boss@board.test";

fn person(name: &str, role: &str, more: &str) -> String {
    format!("[people.{name}]\nrole = '{role}'\nmail = '{name}@board.test'\n{more}\n")
}

async fn list(daemon: &Daemon, people: &str) {
    let config = daemon.read("agent.toml");
    let rest = config.split("[people.").next().unwrap();
    daemon.configure(&format!("{rest}{people}"));
    daemon.reload().await;
}

async fn desk(office: &Office, model: &FakeModel, bank: &Server, people: &str) -> Daemon {
    let agent = format!(
        "ask = ['refund']\napprovers = ['boss']\n[agents.other]\ninstructions = 'Rest.'\n\
        [tools.refund]\ntype = 'http'\nurl = '{}'\ndescription = 'Pay back.'",
        bank.url
    );
    let project = office.project(model, "", &agent);
    project.configure(&(project.read("agent.toml") + people));
    let daemon = serve(project).await;
    office.dovecot.deliver(&Letter::from(ANN, "My money")).await;
    daemon
}

async fn refunder() -> FakeModel {
    FakeModel::script(vec![
        Answer::call("refund", json!({})),
        Answer::text("Refunded."),
    ])
    .await
}

#[tokio::test]
async fn a_reply_counts_by_its_writers_role_and_agents_and_the_journal_names_them() {
    let (office, model, bank) =
        tokio::join!(Office::start(), refunder(), Server::answering("paid"));
    let people = [
        person("vera", "viewer", ""),
        person("otto", "operator", "agents = ['other']"),
        person("dora", "approver", "agents = ['worker']"),
    ];
    let daemon = desk(&office, &model, &bank, &people.concat()).await;
    let request = office.mailpit.wait_for(1).await.remove(0);
    // The channel writes to the first, which is no listed person's and may be a group's.
    for writer in [BOSS, "vera@board.test", "otto@board.test"] {
        office
            .dovecot
            .deliver(&reply(writer, &request, "Approve"))
            .await;
    }
    rejections(&daemon, "inbox", 3).await;
    office
        .dovecot
        .deliver(&reply("dora@board.test", &request, "Why"))
        .await;
    let told = office.mailpit.wait_for(2).await.remove(1);
    assert!(
        text(&told).contains("has decided nothing"),
        "{}",
        text(&told)
    );
    assert!(bank.received().is_empty());

    office
        .dovecot
        .deliver(&reply("Dora <DORA@board.test>", &request, "Approve"))
        .await;
    let runs = runs_when(&daemon, "inbox", |all| all[0]["status"] == "done").await;
    let run = daemon.run(runs[0]["id"].as_str().unwrap()).await;
    assert_eq!(records(&run, "answered")[0]["by"], "dora");
    assert_eq!(bank.received().len(), 1);
}

#[tokio::test]
async fn someone_who_was_asked_and_then_removed_no_longer_decides() {
    let (office, model, bank) =
        tokio::join!(Office::start(), refunder(), Server::answering("paid"));
    let boss = person("boss", "approver", "");
    let daemon = desk(&office, &model, &bank, &boss).await;
    let request = office.mailpit.wait_for(1).await.remove(0);
    let approval = |id: usize| {
        reply(BOSS, &request, "Approve").with("Message-ID", &format!("<{id}@board.test>"))
    };
    // With nobody left, the config looks like one that never had people.
    for (count, people) in (1..).zip([person("dora", "approver", ""), String::new()]) {
        list(&daemon, &people).await;
        office.dovecot.deliver(&approval(count)).await;
        rejections(&daemon, "inbox", count).await;
    }
    assert!(bank.received().is_empty());

    list(&daemon, &boss).await;
    office.dovecot.deliver(&approval(3)).await;
    runs_when(&daemon, "inbox", |all| all[0]["status"] == "done").await;
}

#[tokio::test]
async fn mistakes_in_the_list_of_people_are_named() {
    let (model, ops) = tokio::join!(refunder(), Server::answering(""));
    let channel = "approvers = ['boss']\n[channels.boss]\ntype = 'mail'\n\
        smtp = { host = 'localhost', tls = 'none' }\nfrom = 'desk@board.test'\nto = 'ann@board.test'\n";
    let ann = |more| person("ann", "approver", more);
    let both = |line| ann(line) + &person("bob", "viewer", line);
    for (people, code, expected) in [
        (
            ann("agents = ['wroker']"),
            2,
            "unknown agent `wroker`; did you mean `worker`?",
        ),
        (ann("agents = []"), 2, "leave `agents` out"),
        (ann("slack = '@ann'"), 2, "not a member id"),
        (ann("telegram = -100"), 2, "at least 1"),
        (
            ann("").replace("'ann@", "'Ann <ann@"),
            2,
            "not one bare address",
        ),
        (person("ann", "aprover", ""), 2, "did you mean `approver`?"),
        (person("restore", "viewer", ""), 2, "already uses the name"),
        (
            both("").replace("bob@", "ANN@"),
            2,
            "people.bob.mail: `ann` has the same one",
        ),
        (
            both("slack = 'U1'"),
            2,
            "people.bob.slack: `ann` has the same one",
        ),
        (
            both("telegram = 7"),
            2,
            "people.bob.telegram: `ann` has the same one",
        ),
        (
            person("ann", "viewer", ""),
            0,
            "is sent its requests and their links",
        ),
        (
            person("bob", "viewer", ""),
            0,
            "no reply by mail can decide",
        ),
    ] {
        let project = Project::basic(&model, &ops, "", &format!("{channel}{people}"));
        let checked = project.cli(&["check"]).await;
        let said = format!("{}{}", checked.stdout, checked.stderr);
        assert!(
            checked.code == code && said.contains(expected),
            "{people}{checked:#?}"
        );
    }
}
