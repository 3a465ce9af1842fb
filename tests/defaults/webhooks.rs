//! A body's values arrive unchanged, and once.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::channels::fakes::{Fake, Service};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Daemon, Project, Server, records};
use crate::webhook::chat::mention;
use crate::webhook::rig::{FORM, SECRET, Sending};

async fn project(answer: &str, trigger: &str, tables: &str) -> (Project, FakeModel, Server) {
    let model = FakeModel::script(vec![Answer::text(answer)]).await;
    let ops = Server::answering("").await;
    (Project::basic(&model, &ops, trigger, tables), model, ops)
}

/// The stored payload, or the status of the refusal.
async fn payload(daemon: &Daemon, content_type: &str, body: &[u8]) -> Result<Value, u16> {
    let request = daemon.hook("hook").header("Content-Type", content_type);
    let (status, answer) = request.body(body.to_vec()).answer().await;
    let run = daemon.run(answer["runs"][0].as_str().ok_or(status)?).await;
    Ok(records(&run, "arrived")[0]["event"]["payload"].clone())
}

#[tokio::test]
async fn a_long_number_reaches_the_model_as_it_was_sent() {
    let schedule = "[triggers.job]\ntype = 'schedule'\ncron = '@yearly'\nagent = 'worker'";
    let (project, model, _ops) = project("Done.", "", schedule).await;
    let body = r#"{"text": 89445001021983048261}"#;
    project.write("event.json", format!("\u{feff}{body}"));
    let daemon = project.serve().await;
    payload(&daemon, "application/json", body.as_bytes())
        .await
        .unwrap();
    for trigger in ["hook", "job"] {
        daemon.cli(&["run", trigger, "--event", "event.json"]).await;
    }
    for seen in model.wait_for(3).await {
        assert!(seen.task.contains("89445001021983048261"), "{}", seen.task);
    }
}

#[tokio::test]
async fn a_body_is_read_in_its_declared_charset_or_refused() {
    let (project, _model, _ops) = project("Done.", "prompt = 'Go.'", "").await;
    let daemon = project.serve().await;
    let latin = format!("{FORM}; Charset=\"ISO-8859-1\"");
    let named = || Ok(json!({ "name": "Müller" }));
    for (content_type, body, expected) in [
        (FORM, &b"name=M%FCller"[..], Err(400)),
        (FORM, b"M%FCller=name", Err(400)),
        (
            &format!("{FORM}; charset=utf-8"),
            b"name=M%FCller",
            Err(400),
        ),
        (
            &format!("{FORM}; charset=unknown"),
            b"name=M%FCller",
            Err(400),
        ),
        (&latin, b"name=M%FCller", named()),
        (&latin, b"name=M\xfcller", named()),
        (&latin, b"name=M%C3%BCller", named()),
        (
            "text/plain; charset=windows-1252",
            b"5 \x80",
            Ok(json!("5 €")),
        ),
        ("text/plain", b"5 \x80", Err(400)),
    ] {
        assert_eq!(
            payload(&daemon, content_type, body).await,
            expected,
            "{content_type} {body:?}"
        );
    }
}

#[tokio::test]
async fn a_field_with_the_json_librarys_own_name_is_refused() {
    let (project, _model, _ops) = project("Done.", "prompt = 'Go.'", "").await;
    let daemon = project.serve().await;
    let form = b"%24serde_json%3A%3Aprivate%3A%3ARawValue=x&a=1";
    assert_eq!(payload(&daemon, FORM, form).await, Err(400));
}

#[tokio::test]
async fn a_slack_mention_that_also_comes_as_a_message_starts_one_run() {
    let slack = format!(
        "[triggers.slack]\ntype = 'webhook'\nverify = 'slack'\nsecret = '{SECRET}'\nallow = ['U1']\nagent = 'worker'"
    );
    let (project, _model, _ops) = project("Done.", "", &slack).await;
    let daemon = project.serve().await;
    for (ts, kinds) in [
        ("1.1", ["app_mention", "message"]),
        ("1.2", ["message", "app_mention"]),
    ] {
        let mut answers = Vec::new();
        for kind in kinds {
            let mut body = mention(&format!("{kind}{ts}"), "U1", "<@U2> Hi");
            (body["event"]["type"], body["event"]["ts"]) = (json!(kind), json!(ts));
            let request = daemon
                .hook("slack")
                .slack(Timestamp::now().as_second(), &body);
            answers.push(request.answer().await);
        }
        assert_eq!((answers[0].0, answers[1].0), (202, 200));
        assert_eq!(answers[0].1, answers[1].1);
    }
}

#[tokio::test]
async fn a_delivered_table_loses_no_cell_and_mattermost_fetches_no_link() {
    let table = "| Command | Means |\n|-|-|\n| `ps | wc -l` | processes |\n| a | b | surplus |";
    let slack = Fake::start(Service::SlackWebhook).await;
    let mattermost = Fake::start(Service::Mattermost).await;
    let channels = [("slack", &slack), ("mattermost", &mattermost)].map(|(name, fake)| {
        format!(
            "[channels.{name}]\ntype = '{name}'\nurl = '{}'\n",
            fake.webhook_url()
        )
    });
    let (project, _model, _ops) = project(
        table,
        "deliver = ['slack', 'mattermost']",
        &channels.concat(),
    )
    .await;
    let daemon = project.serve().await;
    daemon.task("Go.").await;
    assert_eq!(
        slack.wait_for(1).await[0].text,
        "```\n| Command      | Means     |         |\n| `ps | wc -l` | processes |         |\n| a            | b         | surplus |\n```"
    );
    let post = mattermost.wait_for(1).await.remove(0);
    assert_eq!(
        post.text,
        "| Command | Means | |\n|-|-|-|\n| `ps \\| wc -l` | processes |\n| a | b | surplus |"
    );
    assert_eq!(post.body["props"]["unsafe_links"], "true");
}
