//! A real ntfy server as the receiver.

use nightdesk_channels::chat::NtfySettings;
use nightdesk_core::message::{Kind, Message, RequestRef, SendError};
use serde_json::{Value, json};
use tokio::process::Command;

use super::sending::{connect, deliver, failure, long_answer, numbered_words, outgoing, result};
use crate::support::free_port;
use crate::webhook::programs::{from_conda, output, serve};
use crate::webhook::rig::client;

#[tokio::test]
#[ignore = "needs micromamba"]
async fn a_protected_topic_gets_whole_messages_with_their_title_and_link() {
    let program = from_conda("ntfy");
    let (home, address) = (
        tempfile::tempdir().unwrap(),
        format!("127.0.0.1:{}", free_port()),
    );
    let ntfy = |arguments: &str| {
        let mut command = Command::new(&program);
        command.env("NTFY_AUTH_FILE", home.path().join("users.db"));
        command.env("NTFY_AUTH_DEFAULT_ACCESS", "read-only");
        command
            .env("NTFY_PASSWORD", "a-test-password")
            .args(arguments.split(' '));
        command
    };
    let mut command = ntfy(&format!(
        "serve --listen-http {address} --visitor-request-limit-burst 30"
    ));
    let _server = serve(&mut command, &format!("http://{address}/v1/health")).await;
    output(&mut ntfy("user add --role admin desk")).await;
    let added = output(&mut ntfy("token add desk")).await;
    let token = added
        .split(' ')
        .find(|word| word.starts_with("tk_"))
        .unwrap();
    let url = format!("http://{address}/ops");

    let channel = connect::<NtfySettings>(json!({ "url": url, "token": token }));
    channel.probe().await.unwrap();
    let mut request = Message::new(Kind::Approval, "Größe\n& more?", long_answer(900));
    let link = "https://desk.example.test/approvals/A?t=1&u=2";
    request.request = Some(RequestRef {
        id: "A".into(),
        link: Some(link.into()),
    });
    assert_eq!(deliver(&channel, &request).await, []);

    let stored = client()
        .get(format!("{url}/json?poll=1"))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    let stored: Vec<Value> = stored
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let texts: Vec<String> = stored
        .iter()
        .map(|m| m["message"].as_str().unwrap().into())
        .collect();
    assert_eq!(numbered_words(&texts), Vec::from_iter(0..900));
    for message in stored {
        let seen = ["title", "click", "priority", "content_type", "attachment"]
            .map(|key| message[key].clone());
        assert_eq!(
            json!(seen),
            json!(["Größe & more?", link, 4, "text/markdown", null])
        );
    }

    let wrong =
        connect::<NtfySettings>(json!({ "url": url, "token": format!("tk_{}", "a".repeat(29)) }));
    assert!(wrong.probe().await.is_err());
    assert!(
        matches!(failure(&wrong, &result("Hi")).await, SendError::Permanent(why) if why.contains("401"))
    );

    let (mut limited, message) = (None, result("Hi"));
    for _ in 0..100 {
        limited = limited.or(channel.send(&outgoing(&message), 0).await.err());
    }
    assert!(matches!(limited, Some(SendError::Temporary { reason, .. }) if reason.contains("429")));
}
