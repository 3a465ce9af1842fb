//! What a model is given by the daemon: its key, an event's files, and the web.

use serde_json::json;

use crate::support::model::{API_KEY, Answer, FakeModel, Protocol};
use crate::support::{Project, Server};

const MAIL: &str = "From: ann@example.com\nTo: desk@example.com\nSubject: Receipt\nMIME-Version: 1.0\n\
    Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/plain\n\nSee these.\n\
    --b\nContent-Type: image/png\nContent-Disposition: attachment; filename=photo.png\nContent-Transfer-Encoding: base64\n\niVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAFElEQVR4nGNkYGhgwAaYsIoOWgkAaYgAkK2VydMAAAAASUVORK5CYII=\n\
    --b\nContent-Type: application/pdf\nContent-Disposition: attachment; filename=bill.pdf\nContent-Transfer-Encoding: base64\n\nJVBERi0xLjQ=\n--b--\n";
const PNG: &str = "data:image/png;base64,iVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAFElEQVR4nGNkYGhgwAaYsIoOWgkAaYgAkK2VydMAAAAASUVORK5CYII=";
const PDF: &str = "data:application/pdf;base64,JVBERi0xLjQ=";

/// A trigger that is only ever fired from a file.
pub const INBOX: &str = "[triggers.inbox]\ntype = 'mail'\nagent = 'worker'\nallow = ['*']\nauthenticate = false\ndeliver = ['ops']\n\
    imap = { host = '127.0.0.1', port = 1, tls = 'none', user = 'desk', password = 'unused-password' }\n";

#[tokio::test]
async fn a_mails_image_and_pdf_reach_the_models_that_take_them() {
    let receiver = Server::answering("").await;
    for protocol in Protocol::ALL {
        for (kinds, expected) in [("['image', 'pdf']", &[PNG, PDF][..]), ("['pdf']", &[PDF])] {
            let model = FakeModel::script_on(protocol, vec![Answer::text("Seen.")]).await;
            let project = Project::basic(&model, &receiver, "", INBOX)
                .with("models.default", &format!("media = {kinds}"));
            project.write("mail.eml", MAIL);
            let finished = project.cli(&["run", "inbox", "--event", "mail.eml"]).await;
            assert_eq!(finished.code, 0, "{finished:#?}");
            let seen = &model.requests()[0];
            assert_eq!(seen.media, expected, "{protocol:?}");
            assert!(seen.task.contains("photo.png"));
        }
    }
}

#[tokio::test]
async fn a_provider_brings_its_protocol_and_its_keys_variable() {
    let receiver = Server::answering("").await;
    for (provider, protocol, variable) in [
        ("openai", Protocol::Responses, "OPENAI_API_KEY"),
        ("anthropic", Protocol::Anthropic, "ANTHROPIC_API_KEY"),
        ("gemini", Protocol::Chat, "GEMINI_API_KEY"),
    ] {
        let model = FakeModel::script_on(protocol, vec![Answer::text("ready")]).await;
        let written = Project::basic_config(&model, &receiver, "", "");
        let mut lines: Vec<_> = written
            .lines()
            .filter(|line| !line.starts_with("api"))
            .collect();
        lines.push("");
        let project = Project::new(&lines.join("\n"))
            .with("models.default", &format!("provider = '{provider}'"));

        assert_eq!(project.cli(&["check"]).await.code, 0);
        let without = project.cli(&["serve"]).await;
        assert!(
            without.code == 2 && without.stderr.contains(variable),
            "{without:#?}"
        );
        let daemon = project.env(variable, &format!("{API_KEY}\n")).serve().await;
        daemon.ended(&daemon.task("Answer.").await, "done").await;
    }
}

#[tokio::test]
async fn after_a_hosted_search_a_trusted_run_needs_approval_to_act() {
    let output = json!([
        {"type": "web_search_call", "id": "ws_1"},
        {"type": "function_call", "call_id": "c", "name": "remember", "arguments": r#"{"text":"Sunny."}"#},
    ]);
    let answer = Answer::status(200, json!({"status": "completed", "output": output}));
    let model = FakeModel::script_on(Protocol::Responses, vec![answer]).await;
    let receiver = Server::answering("").await;
    let project = Project::basic(
        &model,
        &receiver,
        "trusted = true",
        "tools = ['remember', 'recall']\nmemory = 'agent'",
    );
    let daemon = project
        .with("models.default", "hosted_tools = [{ type = 'web_search' }]")
        .serve()
        .await;
    let request = daemon
        .request_of(&daemon.task("Note the weather.").await)
        .await;
    assert!(request.to_string().contains("remember"), "{request}");
}
