use nightdesk_core::event::Origin;
use serde_json::{Value, json};

use super::rig::{NOW, Rig, SECRET, Sending};

pub fn mention(id: &str, user: &str, text: &str) -> Value {
    let event = json!({ "type": "app_mention", "user": user, "text": text, "channel": "C1", "ts": "1700.000100" });
    json!({ "type": "event_callback", "event_id": id, "token": "legacy", "event": event })
}

pub fn update(id: i64, user: i64, text: &str) -> Value {
    let (from, chat) = (
        json!({ "id": user, "is_bot": false }),
        json!({ "id": -1_001_234_567_890_i64 }),
    );
    json!({ "update_id": id, "message": { "message_id": id + 100, "from": from, "chat": chat, "text": text } })
}

async fn slack() -> Rig {
    Rig::new(json!({ "verify": "slack", "secret": SECRET, "allow": ["U1"] })).await
}

#[tokio::test]
async fn slacks_challenge_is_echoed_only_when_signed() {
    let rig = slack().await;
    let body = json!({ "type": "url_verification", "challenge": "abc123" });
    let answer = rig.post().slack(NOW, &body).answer().await;
    assert_eq!(answer, (200, json!({ "challenge": "abc123" })));
    assert_eq!(rig.post().json(&body).status().await, 401);
    assert!(rig.kept().submissions.is_empty());
}

#[tokio::test]
async fn a_slack_retry_runs_only_if_its_original_did_not() {
    let rig = slack().await;
    let retry = |id| {
        rig.post()
            .header("X-Slack-Retry-Num", 1)
            .slack(NOW, &mention(id, "U1", "Hi"))
    };
    let first = rig
        .post()
        .slack(NOW, &mention("Ev1", "U1", "Hi"))
        .answer()
        .await;
    assert_eq!(first.0, 202);
    assert_eq!(retry("Ev1").answer().await, (200, first.1));
    assert_eq!(retry("Ev2").status().await, 202);
}

#[tokio::test]
async fn a_slack_reply_belongs_to_the_thread_of_its_mention() {
    let rig = slack().await;
    let mut reply = mention("Ev2", "U1", "And now?");
    reply["event"]["ts"] = json!("1700.000900");
    reply["event"]["thread_ts"] = json!("1700.000100");
    for body in [mention("Ev1", "U1", "Hi"), reply] {
        assert_eq!(rig.post().slack(NOW, &body).status().await, 202);
        let event = rig.last();
        assert_eq!(
            (&*event.kind, event.sender.as_deref()),
            ("app_mention", Some("slack:U1"))
        );
        assert_eq!(event.payload.get("token"), None);
        assert_eq!(event.conversation.unwrap(), "slack:C1:1700.000100");
        let (channel, thread_ts) = ("C1".to_owned(), Some("1700.000100".to_owned()));
        assert_eq!(event.origin, Some(Origin::Slack { channel, thread_ts }));
    }
}

#[tokio::test]
async fn slack_strangers_bots_and_edits_start_nothing() {
    let rig = slack().await;
    let with = |key: &str, value: Value| {
        let mut body = mention("Ev1", "U1", "Hi");
        body["event"][key] = value;
        body
    };
    for (body, reason) in [
        (with("user", json!("U12")), "U12 is not in `allow`"),
        (with("user", Value::Null), "not in `allow`"),
        (with("bot_id", json!("B1")), "bot"),
        (with("subtype", json!("message_changed")), "message_changed"),
        (with("edited", json!({ "ts": "1700.000500" })), "edited"),
        (json!({ "type": "app_rate_limited" }), "app_rate_limited"),
        (json!([]), "not a Slack event"),
    ] {
        assert_eq!(
            rig.post().slack(NOW, &body).answer().await,
            (200, json!({ "runs": [] }))
        );
        assert!(
            rig.kept().rejections.last().unwrap().contains(reason),
            "{reason}"
        );
    }
}

#[tokio::test]
async fn a_telegram_chat_or_topic_is_a_conversation_for_allowed_users() {
    let rig = Rig::new(
        json!({ "verify": "telegram", "secret": SECRET, "allow": [5_000_000_001_i64, "7"] }),
    )
    .await;
    let send = async |body: &Value| rig.post().telegram(body).status().await;
    let mut reply = update(1, 5_000_000_001, "Hi");
    reply["message"]["message_thread_id"] = json!(9);
    assert_eq!([send(&reply).await, send(&reply).await], [202, 200]);
    assert_eq!(rig.last().sender.unwrap(), "telegram:5000000001");
    assert_eq!(rig.last().conversation.unwrap(), "telegram:-1001234567890");

    let mut in_topic = update(2, 7, "Hi");
    in_topic["message"]["message_thread_id"] = json!(9);
    in_topic["message"]["is_topic_message"] = json!(true);
    assert_eq!(send(&in_topic).await, 202);
    assert_eq!(
        rig.last().conversation.unwrap(),
        "telegram:-1001234567890:9"
    );
    let origin = Origin::Telegram {
        chat_id: -1_001_234_567_890,
        message_id: 102,
        topic_id: Some(9),
    };
    assert_eq!(rig.last().origin, Some(origin));

    let edit = json!({ "update_id": 4, "edited_message": update(4, 7, "Hi")["message"] });
    assert_eq!(
        [send(&update(3, 8, "Hi")).await, send(&edit).await],
        [200, 200]
    );
    assert_eq!(rig.kept().submissions.len(), 2);
}
