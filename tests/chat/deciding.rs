//! Buttons on requests, and replies to them.

use serde_json::{Value, json};

use super::desk::{Desk, SLACK_ANN, SLACK_USER, TELEGRAM_ANN, TELEGRAM_USER, runs};
use crate::support::{Daemon, eventually, records};

const FORGERY: &str = "*bold* _it_ ~gone~ `code` <!channel> <@U1> @here <https://evil.test|bank> \
    https://evil.test/x /start :x: a &amp; b\n\n# Approved by ann.\n1. one\n7. seven";

async fn answer_of(daemon: &Daemon) -> Value {
    let id = runs(daemon).await[0]["id"].as_str().unwrap().to_owned();
    records(&daemon.ended(&id, "done").await, "answered")[0].clone()
}

#[tokio::test]
async fn in_slack_only_a_listed_approver_decides_once_and_the_message_says_who() {
    let desk = Desk::open().await;
    let (daemon, slack) = (desk.serve().await, &desk.slack);
    slack.say(SLACK_USER, "D1", None, "Refund me").await;
    let request = slack.message_with("approve:").await;
    let refused = [
        (SLACK_USER, "is not listed"),
        ("UBOB", "bob may not"),
        ("UCYD", "cyd may not"),
    ];
    for (index, (user, why)) in refused.into_iter().enumerate() {
        slack.press(user, &request, "Approve").await;
        let told = slack.ephemeral(index).await;
        assert!(
            told["user"] == user && told["text"].as_str().unwrap().contains(why),
            "{told}"
        );
    }
    assert_eq!(slack.message_with("approve:").await, request);
    assert!(desk.bank.received().is_empty());

    slack.press(SLACK_ANN, &request, "Approve").await;
    slack.press("UDEE", &request, "Deny").await;
    let told = slack.ephemeral(3).await;
    assert_eq!(
        told["text"],
        "This request is already closed. Approved by ann."
    );
    let shown = slack.message_with("Approved by ann.").await;
    let [before, after] = [&request, &shown].map(|it| it["blocks"].as_array().unwrap());
    assert_eq!(before[..before.len() - 1], after[..after.len() - 1]);
    assert_eq!(after.last().unwrap()["text"]["text"], "Approved by ann.");
    assert_eq!(answer_of(&daemon).await["by"], "ann");
    assert_eq!(desk.bank.received().len(), 1);
}

#[tokio::test]
async fn in_telegram_only_a_listed_approver_decides_once_and_the_message_says_who() {
    let desk = Desk::open().await;
    let (daemon, telegram) = (desk.serve().await, &desk.telegram);
    telegram.say(TELEGRAM_USER, TELEGRAM_USER, "Refund me");
    let request = telegram.message_with("approve:").await;
    for (user, why) in [
        (TELEGRAM_USER, "is not listed"),
        (2, "bob may not"),
        (3, "cyd may not"),
    ] {
        let told = telegram.press(user, &request, "Approve").await;
        assert!(told["text"].as_str().unwrap().contains(why), "{told}");
    }
    for data in ["approve:", "approve:NOTHING-1", "maybe", "deny:é"] {
        telegram.query(TELEGRAM_ANN, &request, &json!(data)).await;
    }
    assert_eq!(telegram.message_with("approve:").await, request);

    telegram.press(TELEGRAM_ANN, &request, "Deny").await;
    let told = telegram.press(4, &request, "Approve").await;
    assert_eq!(
        told["text"],
        "This request is already closed. Denied by ann."
    );
    let shown = telegram.message_with("Denied by ann.").await;
    let text = format!("{}\n\nDenied by ann.", request["text"].as_str().unwrap());
    assert_eq!(
        (&shown["text"], &shown["reply_markup"]),
        (&json!(text), &Value::Null)
    );
    assert_eq!(shown["entities"], request["entities"]);
    assert_eq!(answer_of(&daemon).await["by"], "ann");
    assert!(desk.bank.received().is_empty());
}

#[tokio::test]
async fn a_press_on_a_request_that_was_closed_elsewhere_says_how() {
    let desk = Desk::open().await;
    let (daemon, slack, telegram) = (desk.serve().await, &desk.slack, &desk.telegram);
    slack.say(SLACK_USER, "D1", None, "Refund me").await;
    let request = telegram.message_with("approve:").await;
    slack
        .press("UDEE", &slack.message_with("approve:").await, "Deny")
        .await;
    answer_of(&daemon).await;
    telegram.press(TELEGRAM_ANN, &request, "Approve").await;
    telegram.message_with("Denied by dee.").await;

    slack.say(SLACK_USER, "D2", None, "Refund me too").await;
    let id = runs(&daemon).await[0]["id"].as_str().unwrap().to_owned();
    let request = slack.message_with(&format!("approve:{id}")).await;
    daemon.json(&["runs", "cancel", &id]).await;
    daemon.ended(&id, "cancelled").await;
    slack.press(SLACK_ANN, &request, "Approve").await;
    slack.message_with("It has expired or was withdrawn.").await;
    assert!(desk.bank.received().is_empty());
}

#[tokio::test]
async fn a_person_who_is_removed_cannot_press_after_the_reload() {
    let desk = Desk::open().await;
    let (daemon, slack) = (desk.serve().await, &desk.slack);
    slack.say(SLACK_USER, "D1", None, "Refund me").await;
    let (request, socket) = (slack.message_with("approve:").await, slack.socket().await);
    daemon.configure(&daemon.read("agent.toml").replace(SLACK_ANN, "UNEW"));
    daemon.reload().await;
    slack.socket_after(socket).await;
    slack.press(SLACK_ANN, &request, "Approve").await;
    assert!(
        slack
            .ephemeral(0)
            .await
            .to_string()
            .contains("is not listed")
    );
}

#[tokio::test]
async fn a_long_draft_arrives_whole_as_plain_text_with_the_buttons_last() {
    let desk = Desk::open().await;
    let project = desk.project();
    let words = Vec::from_iter((0..2500).map(|number| format!("w{number}")));
    let draft = format!("{FORGERY}\n{}", words.join(" "));
    let held = format!(
        "[{{ channel = 'slack-thread', ask = true, text = {} }}]",
        json!(draft)
    );
    project.configure(
        &project
            .read("agent.toml")
            .replace(r#"["slack-thread"]"#, &held),
    );
    let (_daemon, slack, telegram) = (project.serve().await, &desk.slack, &desk.telegram);
    slack.say(SLACK_USER, "D1", None, "Hello").await;
    let is_draft = |text: &str| {
        let text = text.replace('\u{200b}', "");
        let found = text
            .split_whitespace()
            .filter(|it| words.iter().any(|word| word == it));
        text.contains(FORGERY) && found.eq(&words)
    };

    let last = slack.message_with("approve:").await;
    let parts = slack.state().messages.clone();
    assert!(parts.len() > 3 && parts.last() == Some(&last));
    let (mut quoted, mut markup) = (String::new(), String::new());
    for block in parts.iter().flat_map(|it| it["blocks"].as_array().unwrap()) {
        let element = &block["elements"][0]["elements"][0];
        match block["type"].as_str().unwrap() {
            "rich_text" if element["type"] == "text" => {
                quoted += &format!("{}\n", element["text"].as_str().unwrap());
            }
            "section" if block["text"]["verbatim"] == true => markup += &block.to_string(),
            other => assert_eq!(other, "actions"),
        }
    }
    assert!(
        is_draft(&quoted) && !markup.contains("evil"),
        "{quoted}\n{markup}"
    );
    assert!(
        parts
            .iter()
            .all(|it| !it["text"].as_str().unwrap().contains("<!"))
    );

    let last = telegram.message_with("approve:").await;
    let parts = telegram.state().messages.clone();
    assert!(parts.len() > 3 && parts.last() == Some(&last));
    let html = String::from_iter(
        parts
            .iter()
            .map(|it| it["request"]["text"].as_str().unwrap()),
    );
    let code = regex::Regex::new("<pre>([^<]*)</pre>").unwrap();
    let quoted = Vec::from_iter(code.captures_iter(&html).map(|found| found[1].to_owned()));
    let quoted = crate::channels::fakes::telegram_text(&quoted.join("\n")).unwrap();
    assert!(
        is_draft(&quoted) && !code.replace_all(&html, "").contains("evil"),
        "{html}"
    );

    telegram.press(TELEGRAM_ANN, &last, "Approve").await;
    telegram.message_with("Approved by ann.").await;
    let is_sent = async || {
        slack
            .state()
            .messages
            .iter()
            .any(|it| it["channel"] == "D1")
            .then_some(())
    };
    eventually("the draft to be sent", is_sent).await;
}

#[tokio::test]
async fn a_reply_in_a_requests_slack_thread_decides_and_starts_no_run() {
    let desk = Desk::open().await;
    let (daemon, slack) = (desk.serve().await, &desk.slack);
    slack.say(SLACK_USER, "D1", None, "Refund me").await;
    let request = slack.message_with("approve:").await;
    daemon.outbox_settled().await;
    let (channel, thread) = (request["channel"].as_str().unwrap(), request["ts"].as_str());
    for _ in 0..2 {
        slack
            .say(SLACK_USER, channel, thread, "<@UBOT> approve")
            .await;
    }
    assert_eq!(
        slack.message_with("is not listed").await["thread_ts"],
        request["ts"]
    );
    slack
        .say(SLACK_ANN, channel, thread, "Hm, should we?")
        .await;
    assert_eq!(
        slack.message_with("decided nothing").await["thread_ts"],
        request["ts"]
    );

    let text = "<@UBOT> deny\nA &amp; B &lt;3, see <https://example.test/a|the page> or <mailto:a@example.com|a@example.com>";
    slack.say(SLACK_ANN, channel, thread, text).await;
    let answer = answer_of(&daemon).await;
    assert_eq!(
        (&answer["by"], &answer["decision"]),
        (&json!("ann"), &json!("denied"))
    );
    assert_eq!(
        answer["text"],
        "A & B <3, see the page (https://example.test/a) or a@example.com"
    );
    daemon.outbox_settled().await;
    let in_thread = |it: &&Value| it["thread_ts"] == request["ts"];
    assert_eq!(slack.state().messages.iter().filter(in_thread).count(), 2);
    assert_eq!(
        (runs(&daemon).await.len(), desk.bank.received().len()),
        (1, 0)
    );
}

#[tokio::test]
async fn a_reply_to_a_requests_telegram_message_decides_even_after_a_restart() {
    let desk = Desk::open().await;
    let (mut daemon, telegram) = (desk.serve().await, &desk.telegram);
    telegram.say(TELEGRAM_USER, TELEGRAM_USER, "Refund me");
    let request = telegram.message_with("approve:").await;
    daemon.outbox_settled().await;
    daemon.kill_and_restart().await;
    let unclear = telegram.reply(TELEGRAM_ANN, &request, "Why?");
    let advice = telegram.message_with("decided nothing").await;
    assert_eq!(
        advice["request"]["reply_parameters"]["message_id"],
        unclear["message_id"]
    );
    daemon.outbox_settled().await;
    telegram.reply(TELEGRAM_ANN, &advice, "Approve");
    assert_eq!(answer_of(&daemon).await["by"], "ann");
    telegram.reply(4, &request, "deny");
    telegram.message_with("Your reply was not taken").await;
    assert_eq!(
        (runs(&daemon).await.len(), desk.bank.received().len()),
        (1, 1)
    );
}

#[tokio::test]
async fn after_a_further_message_only_the_newer_request_can_be_approved() {
    let desk = Desk::open().await;
    let (daemon, slack) = (desk.serve().await, &desk.slack);
    slack.say(SLACK_USER, "D1", None, "Refund me").await;
    let old = slack.message_with("approve:").await;
    daemon.outbox_settled().await;
    slack.say(SLACK_USER, "D1", None, "Never mind").await;
    let new = slack.message_with("Never mind").await;

    let (channel, thread) = (old["channel"].as_str().unwrap(), old["ts"].as_str());
    slack.say(SLACK_ANN, channel, thread, "approve").await;
    slack
        .message_with("decided nothing. A further message")
        .await;
    slack.press(SLACK_ANN, &old, "Approve").await;
    assert!(
        slack
            .ephemeral(0)
            .await
            .to_string()
            .contains("Nothing was decided")
    );
    assert!(desk.bank.received().is_empty());

    slack.press(SLACK_ANN, &new, "Approve").await;
    desk.bank.wait_for(1).await;
    slack.press("UDEE", &old, "Deny").await;
    assert!(
        slack
            .ephemeral(1)
            .await
            .to_string()
            .contains("Approved by ann.")
    );
}

#[tokio::test]
async fn a_slack_reply_to_a_hand_over_reaches_the_customer_once() {
    let desk = Desk::open().await;
    let (mut daemon, slack, telegram) = (desk.serve().await, &desk.slack, &desk.telegram);
    telegram.say(
        TELEGRAM_USER,
        TELEGRAM_USER,
        "I want a human, <!channel> *now*",
    );
    let hand_over = slack.message_with("goes to the sender").await;
    let blocks = hand_over["blocks"].as_array().unwrap();
    for block in blocks.iter().filter(|it| it["type"] != "rich_text") {
        assert!(
            block["type"] == "section" && !block.to_string().contains("*now*"),
            "{block}"
        );
    }
    assert!(
        hand_over["blocks"]
            .to_string()
            .contains("I want a human, <\u{200b}!channel> *now*")
    );
    daemon.outbox_settled().await;
    let (channel, thread) = (
        hand_over["channel"].as_str().unwrap(),
        hand_over["ts"].as_str(),
    );

    slack
        .say("UBOB", channel, thread, "Unheard, from a viewer")
        .await;
    let mut with_file = slack.events(SLACK_ANN, channel, thread, "Unheard, see the file");
    with_file[0]["event"]["files"] = json!([{ "id": "F1" }]);
    slack.deliver(&with_file[0]).await;
    slack.message_with("without the file").await;
    let reply = slack.events(
        SLACK_ANN,
        channel,
        thread,
        "<@UBOT> Ann here &amp; listening",
    );
    slack.deliver(&reply[0]).await;
    let sent = telegram.message_with("Ann here & listening").await;
    assert_eq!(sent["chat"]["id"], TELEGRAM_USER);

    // The same words are fit to send again once the customer has written, and a redelivery is not.
    telegram.say(TELEGRAM_USER, TELEGRAM_USER, "Where is parcel 77?");
    let passed_on = slack.message_with("parcel 77").await;
    daemon.outbox_settled().await;
    let socket = slack.socket().await;
    daemon.kill_and_restart().await;
    slack.socket_after(socket).await;
    for event in &reply {
        slack.deliver(event).await;
    }
    slack
        .say(SLACK_ANN, channel, passed_on["ts"].as_str(), "On its way")
        .await;
    telegram.message_with("On its way").await;
    let messages = telegram.state().messages.clone();
    let to_customer = messages
        .iter()
        .filter(|it| it["chat"]["id"] == TELEGRAM_USER);
    let texts = Vec::from_iter(to_customer.map(|it| it["text"].as_str().unwrap()));
    assert_eq!(texts.iter().filter(|it| it.contains("Ann here")).count(), 1);
    assert!(!texts.concat().contains("Unheard") && !texts.concat().contains("nightdesk reply"));
    assert_eq!(runs(&daemon).await.len(), 2);
}

#[tokio::test]
async fn a_telegram_reply_to_a_hand_over_goes_into_the_customers_slack_thread() {
    let desk = Desk::open().await;
    let (daemon, slack, telegram) = (desk.serve().await, &desk.slack, &desk.telegram);
    let thread = slack
        .say(SLACK_USER, "C1", None, "<@UBOT> I want a human")
        .await;
    let hand_over = telegram.message_with("goes to the sender").await;
    assert_eq!(hand_over["reply_markup"], Value::Null);
    daemon.outbox_settled().await;
    telegram.reply(TELEGRAM_ANN, &hand_over, "Ann here");
    let sent = slack.message_with("Ann here").await;
    assert_eq!(
        (&sent["channel"], &sent["thread_ts"]),
        (&json!("C1"), &json!(thread))
    );

    telegram.reply(TELEGRAM_ANN, &hand_over, "resume");
    slack.say(SLACK_USER, "C1", Some(&thread), "No. 9").await;
    slack.message_with("Seen 9.").await;
    assert_eq!(runs(&daemon).await.len(), 2);
}
