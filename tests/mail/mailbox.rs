//! Reading and filing, against Dovecot.

use nightdesk_core::event::Outcome;
use nightdesk_core::submission::{Ended, Reply};
use serde_json::json;

use super::inbox::{Inbox, account};
use super::letter::{ANN, Letter};
use super::servers::Dovecot;

#[tokio::test]
async fn idle_brings_new_mail_across_a_restart_and_leaves_it_unread() {
    let mut dovecot = Dovecot::start().await;
    dovecot.deliver(&Letter::from(ANN, "old")).await;
    let inbox = Inbox::open(account(dovecot.port), json!({"poll": "29m"})).await;
    dovecot.deliver(&Letter::from(ANN, "before")).await;
    inbox.runs_up_to("before").await;
    dovecot.restart().await;
    dovecot.deliver(&Letter::from(ANN, "before")).await;
    dovecot.deliver(&Letter::from(ANN, "after")).await;
    assert_eq!(inbox.runs_up_to("after").await, ["before", "after"]);
    assert!(!inbox.troubles().is_empty());
    let status = dovecot.ask(&["STATUS INBOX (UNSEEN)"]).await;
    assert!(status.contains("UNSEEN 4"), "{status}");
}

#[tokio::test]
async fn a_backlog_is_taken_from_a_mailbox_of_any_name() {
    let dovecot = Dovecot::start().await;
    dovecot.deliver(&Letter::from(ANN, "old")).await;
    let name = r#""Auftr&AOQ-ge &- \"mehr\"""#;
    let (create, shift) = (format!("CREATE {name}"), format!("MOVE 1 {name}"));
    dovecot.ask(&[&create, "SELECT INBOX", &shift]).await;
    let keys = json!({"mailbox": "Aufträge & \"mehr\"", "backlog": true});
    let inbox = Inbox::open(account(dovecot.port), keys).await;
    assert_eq!(inbox.runs_up_to("old").await, ["old"]);
}

#[tokio::test]
async fn each_mail_is_filed_by_its_outcome() {
    let dovecot = Dovecot::start().await;
    let filing = json!({
        "done": {"flags": ["seen", "answered"], "move_to": "Erledigt ✓"},
        "failed": {"flags": ["flagged", "NeedsPerson"]},
        "cancelled": {"move_to": "/no/such/place"},
    });
    let inbox = Inbox::open(
        account(dovecot.port),
        json!({"filing": filing, "poll": "29m"}),
    )
    .await;
    inbox.ledger.read().is_busy = true;
    for subject in ["a", "b", "c", "d"] {
        dovecot.deliver(&Letter::from(ANN, subject)).await;
    }
    inbox.runs_up_to("d").await;
    let outcomes = [
        Outcome::Done,
        Outcome::Failed,
        Outcome::Cancelled,
        Outcome::Skipped,
    ];
    let runs = inbox.ledger.read().runs.clone();
    let endings = runs.into_iter().zip(outcomes).map(|(run, outcome)| Ended {
        run: run.event.id,
        origin: run.event.origin.unwrap(),
        outcome,
        reply: Reply::NotOwed,
    });
    inbox.ledger.read().ended = endings.collect();
    inbox
        .ledger
        .until("the filing", |seen| seen.ended.is_empty())
        .await;

    let left = dovecot
        .ask(&[
            "SELECT INBOX",
            "UID SEARCH ALL",
            "UID SEARCH FLAGGED KEYWORD NeedsPerson",
        ])
        .await;
    assert!(
        left.contains("SEARCH 2 3 4\r\n") && left.contains("SEARCH 2\r\n"),
        "{left}"
    );
    let moved = dovecot
        .ask(&[
            "SELECT \"Erledigt &JxM-\"",
            "SEARCH SEEN ANSWERED SUBJECT a",
        ])
        .await;
    assert!(moved.contains("SEARCH 1\r\n"), "{moved}");
    assert!(inbox.ledger.read().rejections[0].starts_with("cannot file the mail of run c@"));
}
