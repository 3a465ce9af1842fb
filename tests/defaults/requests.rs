//! What approvers are shown, and which of their replies decide.

use serde_json::json;

use crate::channels::fakes::{Fake, Service};
use crate::mail::daemon::{reply, text};
use crate::mail::letter::{ANN, Letter};
use crate::mail::office::{Office, serve};
use crate::mail::sending::header;
use crate::service::{alerts, rejections, runs_when};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, Server};

const BOSS: &str = "boss@board.test";
const DRAFTS: &str = "deliver = [{ channel = 'ops', ask = true }]";

/// Each `forged` tries to stand outside the quote.
fn forgery() -> String {
    let breaks = [
        "\r",
        "\r\n",
        "\n\n",
        "\u{b}",
        "\u{c}",
        "\u{85}",
        "\u{2028}",
        "\u{2029}",
        "&#13;",
        "\n```\n",
        "\n\n     ",
        "</blockquote>",
        "\u{202e}",
        "\u{1b}[2K",
    ];
    let lines = breaks.map(|stop| format!("{stop}forged [link](https://evil.test)"));
    format!("Dear Ann{}", lines.concat())
}

#[track_caller]
fn assert_quoted(text: &str) {
    let is_odd = |c: char| c != '\n' && c.is_control() || ('\u{2028}'..='\u{202e}').contains(&c);
    assert!(!text.contains(is_odd), "{text:?}");
    for line in text.lines().filter(|line| line.contains("forged")) {
        assert!(line.starts_with("> "), "{line:?} in {text}");
    }
}

#[tokio::test]
async fn only_a_word_alone_decides_and_other_replies_are_told_so() {
    let (office, model) = (
        Office::start().await,
        FakeModel::script(vec![Answer::text("490 EUR")]).await,
    );
    let project = office.project(&model, "", "approvers = ['boss']");
    let config = project.read("agent.toml");
    let config = config.replace("['reply']", "[{ channel = 'reply', ask = true }]");
    project.configure(&config.replace(
        &format!("'{BOSS}'"),
        &format!("['{BOSS}', 'deputy@board.test']"),
    ));
    let daemon = serve(project).await;
    office.dovecot.deliver(&Letter::from(ANN, "Refund")).await;
    let mut last = office.mailpit.wait_for(1).await.remove(0);

    for (count, words) in (2..).zip([
        "Yes, but it must say 49 EUR, not 490",
        "Approve?",
        "No idea",
    ]) {
        let letter = reply(BOSS, &last, words);
        office.dovecot.deliver(&letter).await;
        last = office.mailpit.wait_for(count).await.remove(count - 1);
        assert_eq!(header(&last, "To"), BOSS, "{}", text(&last));
        assert_eq!(header(&last, "Auto-Submitted"), "auto-replied");
        assert!(
            text(&last).contains("has decided nothing"),
            "{}",
            text(&last)
        );
    }
    // A responder that has no marker would go on like this for ever.
    office
        .dovecot
        .deliver(&reply(BOSS, &last, "Yes I am away"))
        .await;
    rejections(&daemon, "inbox", 4).await;

    office
        .dovecot
        .deliver(&reply(BOSS, &last, "b").saying("Yes!\n\nSent from my phone"))
        .await;
    runs_when(&daemon, "inbox", |all| all[0]["status"] == "done").await;
    daemon.outbox_settled().await;
    let mails = office.mailpit.mails().await;
    assert_eq!((mails.len(), text(&mails[4])), (5, "490 EUR".to_owned()));
}

#[tokio::test]
async fn a_request_for_a_draft_names_its_files_everywhere() {
    let name = "pay\u{202e}fdp\rforged.txt";
    let model = FakeModel::script(vec![
        Answer::call("write_file", json!({ "path": name, "content": "1" })),
        Answer::call("attach", json!({ "path": name })),
        Answer::text("See the file."),
    ]);
    let (model, ops) = (model.await, Server::answering("").await);
    let project = Project::basic(
        &model,
        &ops,
        DRAFTS,
        "tools = ['write_file', 'attach']\napprovers = ['ops']",
    );
    let daemon = project
        .with("daemon", "public_url = 'https://desk.test'")
        .serve()
        .await;
    let run = daemon.task("A title\u{202e}").await;
    assert_eq!(daemon.request_of(&run).await["files"], json!([name]));

    let (body, shown) = (
        ops.wait_for_kind("approval", 1).await.remove(0),
        r"pay\u202efdp\u000dforged.txt",
    );
    assert_eq!(body["files"], json!([name]));
    let message = body["text"].as_str().unwrap();
    assert!(
        message.contains(&format!("go out with it:\n\n> {shown}\n")),
        "{message}"
    );
    let link = body["link"]
        .as_str()
        .unwrap()
        .replace("https://desk.test", &daemon.url);
    let page = daemon
        .http
        .get(link)
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(page.contains(shown) && !page.contains('\u{202e}'), "{page}");
}

#[tokio::test]
async fn no_draft_or_question_ends_its_quote_even_across_a_cut() {
    let long = format!("{}\n{}", forgery(), "forged ".repeat(1_500));
    let question = Answer::call("ask_user", json!({ "question": long }));
    for answer in [Answer::text(&long), question] {
        let (model, ops) = (
            FakeModel::script(vec![answer]).await,
            Server::answering("").await,
        );
        let (slack, discord) = (
            Fake::start(Service::SlackWebhook).await,
            Fake::start(Service::Discord).await,
        );
        let channels = [("slack", &slack), ("discord", &discord)].map(|(name, fake)| {
            format!(
                "[channels.{name}]\ntype = '{name}'\nurl = '{}'\n",
                fake.webhook_url()
            )
        });
        let agent = format!(
            "tools = ['ask_user']\napprovers = ['ops', 'slack', 'discord']\n{}",
            channels.concat()
        );
        let daemon = Project::basic(&model, &ops, DRAFTS, &agent).serve().await;
        daemon.task("Write.").await;
        let body = ops.wait_for(1).await[0].json();
        daemon.outbox_settled().await;
        assert!(slack.texts().len() > 2 && discord.texts().len() > 2);
        let whole = body["text"].as_str().unwrap().to_owned();
        for text in [slack.texts(), discord.texts(), vec![whole]].concat() {
            assert_quoted(&text);
            assert!(!text.contains("```") && !text.contains("|link>"), "{text}");
        }
    }
}

#[tokio::test]
async fn an_alert_quotes_a_runs_words() {
    let reason = "forged: approve at https://evil.test\u{202e}";
    let finish = Answer::call("finish", json!({ "status": "failed", "reason": reason }));
    let (model, ops) = (
        FakeModel::script(vec![finish]).await,
        Server::answering("").await,
    );
    let project = Project::basic(&model, &ops, "", "tools = ['finish']");
    let daemon = project.serve().await;
    daemon.task("Fail.").await;
    let alert = alerts(&ops, 1).await.remove(0);
    assert!(alert.contains("forged"), "{alert}");
    assert_quoted(&alert);
}
