//! The `telegram` trigger, through the real daemon.

use serde_json::json;

use super::desk::{Desk, TELEGRAM_USER as USER, assert_no_secret, health, runs, status_of};
use crate::support::eventually;

const GROUP: i64 = -1_001_234_567_890;

#[tokio::test]
async fn a_private_chat_is_answered_and_an_edit_or_a_stranger_starts_no_run() {
    let desk = Desk::open().await;
    let (daemon, telegram) = (desk.serve().await, &desk.telegram);
    let first = telegram.say(USER, USER, "No. 1");
    telegram.push("edited_message", first.clone());
    // One that was made before the poll asked for messages only.
    let edit = json!({ "update_id": 1, "edited_message": first });
    telegram.state().updates.insert(0, edit);
    telegram.say(999, 999, "No. 2");
    telegram.push(
        "message",
        (0..100).fold(json!(1), |inner, _| json!([inner])),
    );
    let second = telegram.say(USER, USER, "No. 3");
    let request = &telegram.message_with("Seen 1 3.").await["request"];
    assert_eq!(request["chat_id"], USER);
    assert_eq!(
        request["reply_parameters"]["message_id"],
        second["message_id"]
    );
    telegram.confirmed().await;
    assert_eq!(runs(&daemon).await.len(), 2);
    let rejections = status_of(&daemon, "telegram").await["rejections"].to_string();
    assert!(rejections.contains("999 is not in `allow`") && rejections.contains("nested"));
}

#[tokio::test]
async fn in_a_group_only_what_is_meant_for_the_bot_starts_a_run() {
    let desk = Desk::open().await;
    let (daemon, telegram) = (desk.serve().await, &desk.telegram);
    for chatter in [
        "No. 1",
        "@desk_bot_two No. 2",
        "/start@other_bot No. 3",
        "/etc/hosts No. 4",
    ] {
        telegram.say(USER, GROUP, chatter);
    }
    telegram.say(USER, GROUP, "Ask @Desk_Bot, No. 5");
    telegram.say(USER, GROUP, "/ask No. 6");
    let answer = telegram.message_with("Seen 5 6.").await;
    telegram.reply(USER, &answer, "No. 7");
    telegram.message_with("Seen 5 6 7.").await;

    telegram.say(USER, GROUP, "@desk_bot Deploy it");
    telegram.message_with("Where to?").await;
    telegram.say(USER, GROUP, "staging");
    telegram.message_with("staging").await;
    telegram.say(USER, GROUP, "No. 8");
    telegram.confirmed().await;
    assert_eq!(runs(&daemon).await.len(), 4);
}

#[tokio::test]
async fn a_kill_between_storing_and_confirming_leaves_one_run() {
    let desk = Desk::open().await;
    let (mut daemon, telegram) = (desk.serve().await, &desk.telegram);
    telegram.state().is_deaf = true;
    telegram.say(USER, USER, "No. 1");
    telegram.message_with("Seen 1.").await;
    daemon.kill().await;
    assert_eq!(telegram.state().updates.len(), 1);
    telegram.state().is_deaf = false;
    telegram.say(USER, USER, "No. 2");
    daemon.start().await;
    telegram.message_with("Seen 1 2.").await;
    telegram.confirmed().await;
    assert_eq!(runs(&daemon).await.len(), 2);
}

#[tokio::test]
async fn updates_that_are_numbered_anew_after_an_idle_time_arrive() {
    let desk = Desk::open().await;
    let (_daemon, telegram) = (desk.serve().await, &desk.telegram);
    telegram.say(USER, USER, "No. 1");
    telegram.confirmed().await;
    let polls = telegram.state().polls;
    let is_idle = async || (telegram.state().polls > polls).then_some(());
    eventually("a poll to find nothing", is_idle).await;
    telegram.state().last_update_id = 17;
    telegram.say(USER, USER, "No. 2");
    telegram.message_with("Seen 1 2.").await;
}

#[tokio::test]
async fn a_press_passes_messages_that_wait_for_room_and_they_keep_their_order() {
    let desk = Desk::open().await;
    let project = desk.project().with("daemon", "backlog = 1");
    let (daemon, telegram) = (project.serve().await, &desk.telegram);
    telegram.say(USER, USER, "Refund me");
    let request = telegram.message_with("approve:").await;
    telegram.say(USER, GROUP, "/ask No. 1");
    telegram.say(USER, GROUP, "/ask No. 2");
    health(&daemon, "telegram", "failing").await;
    assert_eq!(
        telegram.press(4, &request, "Approve").await.get("text"),
        None
    );
    telegram.message_with("Seen 1 2.").await;
    telegram.confirmed().await;
    let received = telegram.server.received();
    let answers = received
        .iter()
        .filter(|it| it.uri.path().ends_with("answerCallbackQuery"));
    assert_eq!((answers.count(), desk.bank.received().len()), (1, 1));
}

#[tokio::test]
async fn a_webhook_is_reported_and_a_wait_is_kept() {
    let desk = Desk::open().await;
    let telegram = &desk.telegram;
    telegram.state().webhook = "https://example.test/hook".to_owned();
    let daemon = desk.project().serve().await;
    let status = health(&daemon, "telegram", "broken").await;
    assert!(status["error"].as_str().unwrap().contains("deleteWebhook"));

    telegram.state().limited = 2;
    telegram.state().webhook.clear();
    health(&daemon, "telegram", "good").await;
    let times = telegram.state().limited_at.clone();
    assert!((times[1] - times[0]).as_secs() >= 2, "{times:?}");
    assert_no_secret(&daemon.log());
}

#[tokio::test]
async fn a_second_poller_raises_an_alert() {
    let desk = Desk::open().await;
    let project = desk.project().with("daemon", "alerts = ['approvers']");
    let (_daemon, _rival) = tokio::join!(project.serve(), desk.project().serve());
    desk.slack.message_with("another program polls").await;
}
