//! The `slack` trigger, through the real daemon.

use rustix::process::Signal;
use serde_json::json;

use super::desk::{Desk, SLACK_USER, assert_no_secret, health, runs, status_of};
use super::fake_slack::{Order, Slack};
use crate::store::postgres::{connect, fresh_database};
use crate::support::eventually;

#[tokio::test]
async fn a_mention_and_the_replies_in_its_thread_are_one_conversation() {
    let desk = Desk::open().await;
    let (daemon, slack) = (desk.serve().await, &desk.slack);
    let chatter = slack.say(SLACK_USER, "C1", None, "No. 1").await;
    slack.say(SLACK_USER, "C1", Some(&chatter), "No. 2").await;
    slack.say("U777", "C1", None, "No. 3").await;
    slack.say("U999", "C1", None, "<@UBOT> No. 4").await;
    assert!(runs(&daemon).await.is_empty());

    let thread = slack.say(SLACK_USER, "C1", None, "<@UBOT> No. 5").await;
    slack.say(SLACK_USER, "C1", Some(&thread), "No. 6").await;
    slack.say("U777", "C1", Some(&thread), "No. 7").await;
    slack
        .say(SLACK_USER, "C1", Some(&thread), "<@UBOT> No. 8")
        .await;
    for text in ["Seen 5.", "Seen 5 6.", "Seen 5 6 8."] {
        let answer = slack.message_with(text).await;
        assert_eq!(
            (&answer["channel"], &answer["thread_ts"]),
            (&json!("C1"), &json!(thread))
        );
    }
    assert_eq!(runs(&daemon).await.len(), 3);
    let rejections = status_of(&daemon, "slack").await["rejections"].to_string();
    assert!(rejections.contains("U999 is not in `allow`") && !rejections.contains("U777"));
}

#[tokio::test]
async fn a_direct_chat_is_one_conversation_in_which_a_question_is_answered() {
    let desk = Desk::open().await;
    let (_daemon, slack) = (desk.serve().await, &desk.slack);
    let first = slack.say(SLACK_USER, "D1", None, "No. 1").await;
    slack.say(SLACK_USER, "D1", None, "No. 2").await;
    slack.say(SLACK_USER, "D1", Some(&first), "No. 3").await;
    assert_eq!(slack.message_with("Seen 1 2.").await.get("thread_ts"), None);
    assert_eq!(slack.message_with("Seen 1 2 3.").await["thread_ts"], first);

    slack.say(SLACK_USER, "D1", None, "Deploy it").await;
    slack.message_with("Where to?").await;
    slack.say(SLACK_USER, "D1", None, "staging").await;
    slack.message_with("staging").await;
}

#[tokio::test]
async fn an_edit_a_redelivery_and_the_bots_own_message_start_no_run() {
    let desk = Desk::open().await;
    let (daemon, slack) = (desk.serve().await, &desk.slack);
    let events = slack.events(SLACK_USER, "C1", None, "<@UBOT> No. 1");
    for event in events.iter().rev().chain(&events) {
        slack.deliver(event).await;
    }
    let mut edited = events[1]["event"].clone();
    edited["edited"] = json!({ "user": SLACK_USER, "ts": "1700000001.000000" });
    let changed = json!({ "type": "message", "subtype": "message_changed", "channel": "C1", "message": edited });
    let mut own = slack.message_with("Seen 1.").await;
    (own["type"], own["bot_id"], own["user"]) = (json!("message"), json!("B1"), json!(SLACK_USER));
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    for event in [edited, changed, own, deep, json!(null)] {
        slack.deliver(&slack.callback(event)).await;
    }
    assert_eq!(runs(&daemon).await.len(), 1);
}

#[tokio::test]
async fn a_kill_before_or_after_the_acknowledgement_leaves_one_run() {
    let desk = Desk::open().await;
    let (mut daemon, slack) = (desk.serve().await, &desk.slack);
    let event = |text| slack.events(SLACK_USER, "D1", None, text).remove(0);

    let (received, socket) = (event("No. 1"), slack.socket().await);
    daemon.signal(Signal::STOP);
    assert!(!slack.offer(socket, &received, 0).await);
    daemon.kill_and_restart().await;
    slack.socket_after(socket).await;
    slack.deliver(&received).await;

    // Slack has its acknowledgement, and never offers this one again.
    slack.deliver(&event("No. 2")).await;
    daemon.kill_and_restart().await;
    assert_eq!(runs(&daemon).await.len(), 2);

    // This one's acknowledgement is lost with the connection.
    let (stored, socket) = (event("No. 3"), slack.socket().await);
    slack.deliver(&stored).await;
    daemon.kill_and_restart().await;
    slack.socket_after(socket).await;
    slack.deliver(&stored).await;
    slack.message_with("Seen 1 2 3.").await;
    assert_eq!(runs(&daemon).await.len(), 3);
}

#[tokio::test]
async fn a_full_backlog_leaves_an_event_unacknowledged_and_still_takes_a_press() {
    let desk = Desk::open().await;
    let project = desk.project().with("daemon", "backlog = 1");
    let (_daemon, slack) = (project.serve().await, &desk.slack);
    slack.say(SLACK_USER, "D1", None, "Refund me").await;
    let request = slack.message_with("approve:").await;
    let event = slack.events(SLACK_USER, "D2", None, "No. 2").remove(0);
    assert!(!slack.offer(slack.socket().await, &event, 0).await);
    slack.press("UDEE", &request, "Approve").await;
    slack.message_with("Result: ").await;
    slack.deliver(&event).await;
    slack.message_with("Seen 2.").await;
}

#[tokio::test]
async fn a_press_is_acknowledged_in_time_while_the_web_api_hangs() {
    let desk = Desk::open().await;
    let (_daemon, slack) = (desk.serve().await, &desk.slack);
    slack.say(SLACK_USER, "D1", None, "Refund me").await;
    let click = Slack::click("UDEE", &slack.message_with("approve:").await, "Approve");
    slack.state().hangs = Some("chat.update");
    slack.deliver(&click).await;
    desk.bank.wait_for(1).await;
}

#[tokio::test]
async fn the_next_socket_opens_before_the_old_one_closes_and_after_a_break() {
    let desk = Desk::open().await;
    let (daemon, slack) = (desk.serve().await, &desk.slack);
    for (number, reason) in ["warning", "refresh_requested"].into_iter().enumerate() {
        let old = slack.socket().await;
        slack.order(
            old,
            Order::Send(json!({ "type": "disconnect", "reason": reason })),
        );
        let new = slack.socket_after(old).await;
        assert_eq!(slack.open_sockets(), [old, new]);
        let event = slack.events(SLACK_USER, "D1", None, &format!("No. {number}"));
        let on_the_old = async || slack.offer(old, &event[0], 0).await.then_some(());
        eventually("an event on the old socket", on_the_old).await;
        slack.order(old, Order::Drop);
    }
    assert_eq!(status_of(&daemon, "slack").await["health"], "good");
    let old = slack.socket().await;
    slack.order(old, Order::Drop);
    slack.socket_after(old).await;
    slack.say(SLACK_USER, "D1", None, "No. 2").await;
    slack.message_with("Seen 0 1 2.").await;

    let disabled = json!({ "type": "disconnect", "reason": "link_disabled" });
    slack.state().hangs = Some("apps.connections.open");
    slack.order(slack.socket().await, Order::Send(disabled));
    let status = health(&daemon, "slack", "broken").await;
    assert!(
        status["error"]
            .as_str()
            .unwrap()
            .contains("Socket Mode is switched off")
    );
    assert_no_secret(&daemon.log());
}

#[tokio::test]
async fn a_link_that_answers_no_ping_is_replaced_and_a_quiet_one_is_kept() {
    let (quiet, dead) = (Desk::open().await, Desk::open().await);
    let _first = quiet.serve().await;
    quiet.slack.socket().await;
    let _second = dead.serve().await;
    let old = dead.slack.socket().await;
    dead.slack.order(old, Order::Freeze);
    dead.slack.socket_after(old).await;
    assert_eq!(quiet.slack.state().opened, 1);
}

#[tokio::test]
async fn of_two_nodes_one_reads_and_the_other_takes_over_what_it_did_not_store() {
    let (desk, url) = tokio::join!(Desk::open(), fresh_database());
    let project = || {
        desk.project()
            .with("daemon", &format!("database = '{url}'"))
    };
    let (slack, telegram) = (&desk.slack, &desk.telegram);
    let mut reader = project().serve().await;
    let socket = slack.socket().await;
    health(&reader, "telegram", "good").await;
    let other = project().serve().await;
    slack.say(SLACK_USER, "D1", None, "No. 1").await;
    slack.message_with("Seen 1.").await;
    other.outbox_settled().await;

    // The reader receives both messages, and cannot store them.
    let database = connect(&url).await.unwrap();
    let lock = "BEGIN; LOCK TABLE nightdesk.records IN EXCLUSIVE MODE";
    database.batch_execute(lock).await.unwrap();
    telegram.say(super::desk::TELEGRAM_USER, 7, "No. 3");
    let event = slack.events(SLACK_USER, "D1", None, "No. 2").remove(0);
    assert!(!slack.offer(socket, &event, 0).await);
    assert_eq!((slack.state().opened, telegram.state().conflicts), (1, 0));
    assert_eq!(telegram.state().updates.len(), 1);
    reader.kill().await;
    database.batch_execute("ROLLBACK").await.unwrap();

    slack.socket_after(socket).await;
    slack.deliver(&event).await;
    slack.message_with("Seen 1 2.").await;
    telegram.message_with("Seen 3.").await;
    telegram.confirmed().await;
    assert_eq!(runs(&other).await.len(), 3);
}
