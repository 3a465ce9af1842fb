//! Slack and Telegram in both directions, configured as `docs/chat.md` says.

use serde_json::{Value, json};

use super::chat::{mention, update};
use super::rig::{SECRET, Sending};
use crate::channels::fakes::{Fake, Service, TOKEN};
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Daemon, Project, repository};

const SLACK_USER: &str = "U012AB3CD";
const TELEGRAM_USER: i64 = 123_456_789;

fn assistant(seen: &Seen) -> Answer {
    match &seen.results[..] {
        [answer] => Answer::text(format!("Noted: {answer}")),
        _ if seen.last.contains("Deploy") => {
            Answer::call("ask_user", json!({ "question": "Where to?" }))
        }
        _ if seen.last.contains("Break") => Answer::status(400, "an internal detail"),
        _ if seen.text.contains("I am on call") => Answer::text("**You** are."),
        _ => Answer::text("I do not know."),
    }
}

async fn documented(trigger: &str, service: Service) -> (Daemon, Fake, FakeModel) {
    let page = std::fs::read_to_string(repository().join("docs/chat.md")).unwrap();
    let start = format!("toml\n[triggers.{trigger}]");
    let blocks = Vec::from_iter(page.split("```").filter(|block| block.starts_with(&start)));
    let webhook = &blocks[1]["toml\n".len()..];
    let (_, channel) = blocks[0].split_once("\n\n").unwrap();
    let (fake, model) = (
        Fake::start(service).await,
        FakeModel::start(Protocol::Chat, assistant).await,
    );
    let config = format!(
        "{webhook}{channel}base_url = '{}'\n[models.default]\n{}[agents.assistant]\ninstructions = 'Help.'\ntools = ['ask_user']\n",
        fake.server.url,
        model.config()
    );
    let project = (Project::new(&config).env("SLACK_SIGNING_SECRET", SECRET))
        .env("TELEGRAM_WEBHOOK_SECRET", SECRET)
        .env("SLACK_BOT_TOKEN", TOKEN)
        .env("TELEGRAM_BOT_TOKEN", TOKEN);
    (project.serve().await, fake, model)
}

async fn say_in_slack(
    daemon: &Daemon,
    id: &str,
    user: &str,
    thread: &str,
    text: &str,
) -> (u16, Value) {
    let mut body = mention(id, user, text);
    body["event"]["thread_ts"] = json!(thread);
    if text == "staging" {
        (body["event"]["type"], body["event"]["ts"]) = (json!("message"), json!("1700.000300"));
    }
    let now = jiff::Timestamp::now().as_second();
    daemon.hook("slack").slack(now, &body).answer().await
}

#[tokio::test]
async fn a_slack_thread_is_answered_there_and_remembers() {
    let (daemon, slack, _model) = documented("slack", Service::SlackBot).await;
    let stranger = say_in_slack(&daemon, "Ev0", "U999", "2.0", "I am on call").await;
    assert_eq!(stranger, (200, json!({ "runs": [] })));
    let exchanges = [
        ("1.0", "I am on call", "*You* are."),
        ("1.0", "Who is on call?", "*You* are."),
        ("2.0", "Who is on call?", "I do not know."),
    ];
    for (index, (thread, text, answer)) in exchanges.into_iter().enumerate() {
        let id = format!("Ev{}", index + 1);
        assert_eq!(
            say_in_slack(&daemon, &id, SLACK_USER, thread, text).await.0,
            202
        );
        assert_eq!(
            say_in_slack(&daemon, &id, SLACK_USER, thread, text).await.0,
            200
        );
        let post = slack.wait_for(index + 1).await.remove(index);
        assert_eq!(
            (&*post.text, &post.body["thread_ts"]),
            (answer, &json!(thread))
        );
    }
    assert_eq!(slack.posts().len(), 3);
    assert!(
        daemon
            .cli(&["status"])
            .await
            .stdout
            .contains("U999 is not in `allow`")
    );
}

#[tokio::test]
async fn the_next_message_answers_the_agents_question() {
    let (daemon, slack, _model) = documented("slack", Service::SlackBot).await;
    let asked = say_in_slack(&daemon, "Ev1", SLACK_USER, "1.0", "Deploy it").await;
    assert_eq!(slack.wait_for(1).await[0].text, "Where to?");
    assert_eq!(
        say_in_slack(&daemon, "Ev2", SLACK_USER, "1.0", "staging").await,
        asked
    );
    assert!(slack.wait_for(2).await[1].text.contains("staging"));
    let retried = say_in_slack(&daemon, "Ev2", SLACK_USER, "1.0", "staging").await;
    assert_eq!(retried, (200, asked.1));
}

#[tokio::test]
async fn a_telegram_chat_is_answered_there_and_told_of_a_failure_briefly() {
    let (mut daemon, telegram, _model) = documented("telegram", Service::Telegram).await;
    let exchanges = [
        ("I am on call", "<b>You</b> are."),
        ("Who is on call?", "<b>You</b> are."),
        ("Break", "Sorry, this could not be finished."),
    ];
    for (index, (text, answer)) in exchanges.into_iter().enumerate() {
        let body = update(index as i64, TELEGRAM_USER, text);
        assert_eq!(daemon.hook("telegram").telegram(&body).status().await, 202);
        let post = telegram.wait_for(index + 1).await.remove(index);
        assert!(
            post.text.starts_with(answer) && !post.text.contains("internal"),
            "{post:?}"
        );
        assert_eq!(post.body["chat_id"], body["message"]["chat"]["id"]);
        assert_eq!(
            post.body["reply_parameters"]["message_id"],
            body["message"]["message_id"]
        );
        assert!(daemon.stop().await.success());
        daemon.start().await;
    }
    assert!(!daemon.log().contains(TOKEN));
}
