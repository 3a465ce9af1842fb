//! No fault of the server or the store loses a mail, doubles one or stops the mailbox.

use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::event::Outcome;
use nightdesk_core::submission::{Ended, Health, Reply};
use serde_json::json;

use super::inbox::{Inbox, account, changed};
use super::letter::{ANN, Letter};
use super::servers::{ScriptedImap, Trick};
use crate::support::eventually;

fn letter(subject: &str) -> Letter {
    Letter::from(ANN, subject)
}

async fn watched() -> (ScriptedImap, Inbox) {
    let server = ScriptedImap::start().await;
    let inbox = Inbox::open(account(server.port), json!({})).await;
    (server, inbox)
}

#[tokio::test]
async fn silence_at_any_step_ends_in_a_new_connection() {
    let steps = [
        "GREETING",
        "LOGIN",
        "CAPABILITY",
        "SELECT",
        "SEARCH",
        "SIZE",
        "BODY",
        "IDLE",
        "DONE",
    ];
    let trials = steps.map(async |step| {
        let server = ScriptedImap::start().await;
        server.script().announces_mail = false;
        server.on(step, Trick::Stall, 1);
        server.deliver(&letter("first"));
        let imap = changed(account(server.port), json!({"timeout": "500ms"}));
        let mut inbox = Inbox::new(imap, json!({"poll": "50ms", "backlog": true}));
        inbox.start();
        let trouble = eventually(step, async || inbox.troubles().pop()).await;
        assert!(
            matches!(&trouble, Health::Failing(why) if why.contains("timed out")),
            "{trouble:?}"
        );
        server.deliver(&letter("second"));
        assert_eq!(inbox.runs_up_to("second").await, ["first", "second"]);
    });
    futures_util::future::join_all(trials).await;
}

#[tokio::test]
async fn a_fetch_that_gives_nothing_is_not_passed_over() {
    for trick in [
        Trick::Answer("NO Try later"),
        Trick::Answer("OK Done"),
        Trick::Bye,
    ] {
        let (server, inbox) = watched().await;
        server.on("FETCH 2 (UID BODY", trick, 1);
        ["a", "b", "c"]
            .map(letter)
            .iter()
            .for_each(|mail| server.deliver(mail));
        assert_eq!(inbox.runs_up_to("c").await, ["a", "b", "c"], "{trick:?}");
        assert_eq!(inbox.troubles().len(), 1);
    }
}

#[tokio::test]
async fn a_damaged_mail_is_given_up_but_an_outage_loses_nothing() {
    let trial = async |cue, times| {
        let (server, inbox) = watched().await;
        server.on(cue, Trick::Answer("NO Internal error"), times);
        ["a", "b"]
            .map(letter)
            .iter()
            .for_each(|mail| server.deliver(mail));
        let runs = inbox.runs_up_to("b").await;
        let seen = inbox.ledger.read();
        (runs, seen.rejections.clone(), seen.alerts.len())
    };
    let (damaged, outage) = tokio::join!(trial("FETCH 1 ", usize::MAX), trial("BODY", 5));
    assert_eq!((damaged.0, damaged.2), (vec![json!("b")], 1));
    assert!(damaged.1[0].starts_with("mail UID 1 cannot be fetched"));
    assert_eq!(outage, (vec![json!("a"), json!("b")], vec![], 0));
}

#[tokio::test]
async fn a_mail_that_cannot_be_stored_is_fetched_again() {
    let (server, inbox) = watched().await;
    inbox.ledger.read().refusals = 2;
    server.deliver(&letter("a"));
    assert_eq!(inbox.runs_up_to("a").await, ["a"]);
}

#[tokio::test]
async fn reconnections_leave_one_session_and_one_run() {
    let server = ScriptedImap::start().await;
    let inbox = Inbox::open(account(server.port), json!({"poll": "10ms"})).await;
    server.deliver(&letter("a").without("Message-ID"));
    for _ in 0..20 {
        let waits = server.count("IDLE");
        server.on("IDLE", Trick::Bye, 1);
        let is_back = async || (server.count("IDLE") > waits + 2).then_some(());
        eventually("a new session", is_back).await;
    }
    assert_eq!(server.count("LOGIN"), 21);
    server.deliver(&letter("b"));
    assert_eq!(inbox.runs_up_to("b").await, ["a", "b"]);
    assert_eq!(server.count("BODY"), 2);
    assert_eq!(server.script().sessions, 1);
}

#[tokio::test]
async fn a_renumbered_mailbox_runs_only_what_is_new() {
    let server = ScriptedImap::start().await;
    server.deliver(&letter("old"));
    let mut inbox = Inbox::open(account(server.port), json!({})).await;
    inbox.crash();
    let later = Timestamp::now() + Duration::from_secs(2);
    server
        .script()
        .mails
        .insert(2, (letter("handled").text(), later));
    inbox.start();
    inbox.runs_up_to("handled").await;
    inbox.crash();
    {
        let mut script = server.script();
        let [old, handled] = [1, 2].map(|uid| script.mails[&uid].clone());
        script.mails = [(1, (letter("new").text(), later)), (2, handled), (3, old)].into();
        script.validity = 200;
    }
    inbox.start();
    inbox.runs_up_to("new").await;
    server.deliver(&letter("last"));
    assert_eq!(inbox.runs_up_to("last").await, ["handled", "new", "last"]);
    assert!(inbox.ledger.read().rejections[0].contains("UIDVALIDITY 100, now 200"));
}

#[tokio::test]
async fn a_first_start_takes_only_what_came_after_it() {
    let server = ScriptedImap::start().await;
    let old = letter("old");
    (0..5000).for_each(|_| server.deliver(&old));
    server.on("LOGIN", Trick::Answer("NO [UNAVAILABLE] Maintenance"), 1);
    let mut inbox = Inbox::new(account(server.port), json!({}));
    inbox.start();
    let trouble = eventually("an outage", async || inbox.troubles().pop()).await;
    assert!(matches!(trouble, Health::Failing(_)), "{trouble:?}");
    let during_outage = (
        letter("new").text(),
        Timestamp::now() + Duration::from_secs(1),
    );
    server.script().mails.insert(5001, during_outage);
    assert_eq!(inbox.runs_up_to("new").await, ["new"]);
    assert_eq!(server.count("BODY"), 1);
    assert!(server.count("FETCH") < 20);
}

#[tokio::test]
async fn a_heavy_or_senseless_mail_is_recorded_and_the_next_runs() {
    let (server, inbox) = watched().await;
    server.deliver(&letter("heavy").saying(&"x".repeat(40 << 20)));
    server
        .script()
        .mails
        .insert(2, (String::new(), Timestamp::now()));
    server.deliver(&letter("light"));
    assert_eq!(inbox.runs_up_to("light").await, ["light"]);
    let records = [
        "mail from <ann@example.test>, \"heavy\": it is too large: it has 40.0 MiB, and `max_size` is 25.0 MiB (UID 1)",
        "unreadable: it is not a mail (UID 2)",
    ];
    assert_eq!(inbox.ledger.read().rejections, records);
    assert_eq!(server.count("FETCH 1 (UID BODY.PEEK[])"), 0);
}

#[tokio::test]
async fn a_repeated_count_is_no_news() {
    let (server, inbox) = watched().await;
    server.deliver(&letter("a"));
    inbox.runs_up_to("a").await;
    let idles = async || (server.script().commands.last()? == "IDLE").then_some(());
    eventually("the session to rest", idles).await;
}

#[tokio::test]
async fn a_server_without_idle_is_polled() {
    for capabilities in ["UIDPLUS", "IDLE"] {
        let server = ScriptedImap::start().await;
        server.script().capabilities = capabilities;
        server.on("IDLE", Trick::Answer("NO Not today"), usize::MAX);
        let inbox = Inbox::open(account(server.port), json!({"poll": "50ms"})).await;
        server.deliver(&letter("a"));
        assert_eq!(inbox.runs_up_to("a").await, ["a"]);
        assert_eq!(inbox.troubles(), []);
        assert_eq!(server.count("IDLE") > 0, capabilities == "IDLE");
    }
}

#[tokio::test]
async fn without_move_a_mail_is_copied_and_only_it_is_expunged() {
    let server = ScriptedImap::start().await;
    server.script().capabilities = "UIDPLUS";
    let keys = json!({"poll": "50ms", "filing": {"done": {"move_to": "Done"}}});
    let inbox = Inbox::open(account(server.port), keys).await;
    server.deliver(&letter("a"));
    inbox.runs_up_to("a").await;
    let origin = inbox.ledger.read().runs[0].event.origin.clone().unwrap();
    let (run, outcome) = ("run".to_owned(), Outcome::Done);
    inbox.ledger.read().ended.push(Ended {
        run,
        origin,
        outcome,
        reply: Reply::NotOwed,
    });
    inbox
        .ledger
        .until("the filing", |seen| seen.ended.is_empty())
        .await;
    let commands = [
        "UID COPY 1 \"Done\"",
        r"UID STORE 1 +FLAGS.SILENT (\Deleted)",
        "UID EXPUNGE 1",
    ];
    assert!(
        server
            .script()
            .commands
            .windows(3)
            .any(|three| three == commands)
    );
}
