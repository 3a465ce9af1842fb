use std::time::Duration;

use axum::http::StatusCode;
use nightdesk_channels::webhook::WebhookSettings;
use nightdesk_core::event::Attachment;
use nightdesk_core::message::{Kind, Message, SendError};
use nightdesk_host::channel::Outgoing;
use serde_json::json;

use super::sending::{ID, connect, deliver, failure, outgoing, result};
use crate::support::{Server, free_port};
use crate::webhook::programs::python;

#[tokio::test]
async fn the_body_keeps_its_own_id_and_the_key_is_the_deliverys() {
    let server = Server::answering("").await;
    let headers = json!({ "Authorization": "Bearer a-token" });
    let channel = connect::<WebhookSettings>(json!({ "url": server.url, "headers": headers }));
    let mut run = result("**Done**");
    run.fields = json!({ "id": "run-1", "status": "done", "text": "replaced" })
        .as_object()
        .unwrap()
        .clone();
    deliver(&channel, &run).await;
    deliver(&channel, &Message::new(Kind::Alert, "Alert", "Down")).await;

    let received = server.received();
    assert_eq!(
        received[0].json(),
        json!({ "id": "run-1", "status": "done", "kind": "result", "text": "**Done**" })
    );
    assert_eq!(
        received[1].json(),
        json!({ "id": ID, "kind": "alert", "text": "Down" })
    );
    for request in received {
        assert_eq!(request.header("idempotency-key"), ID);
        assert_eq!(request.header("content-type"), "application/json");
        assert_eq!(request.header("authorization"), "Bearer a-token");
        assert_eq!(request.header("webhook-signature"), "");
    }
}

#[tokio::test]
async fn files_travel_as_base64() {
    let server = Server::answering("").await;
    let files = [Attachment {
        name: "a.bin".into(),
        media_type: "application/octet-stream".into(),
        content: vec![0, 255].into(),
    }];
    let message = result("Done");
    let outgoing = Outgoing {
        files: &files,
        ..outgoing(&message)
    };
    connect::<WebhookSettings>(json!({ "url": server.url }))
        .send(&outgoing, 0)
        .await
        .unwrap();
    let file =
        json!({ "name": "a.bin", "media_type": "application/octet-stream", "content": "AP8=" });
    assert_eq!(server.received()[0].json()["files"], json!([file]));
}

/// The parcel dates from 1970, so this also shows that each attempt is signed with its own time.
#[tokio::test]
async fn the_standard_webhooks_library_accepts_the_signature() {
    let (server, secret) = (
        Server::answering("").await,
        "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
    );
    let channel = connect::<WebhookSettings>(json!({ "url": server.url, "secret": secret }));
    deliver(&channel, &result("Größe ✓")).await;
    let request = &server.received()[0];
    let script = "from standardwebhooks import Webhook\n\
        headers = dict(zip(['webhook-id', 'webhook-timestamp', 'webhook-signature'], args[2:]))\n\
        print(Webhook(args[0]).verify(args[1], headers)['text'])";
    let [id, time, signature] =
        ["id", "timestamp", "signature"].map(|name| request.header(&format!("webhook-{name}")));
    let body = str::from_utf8(&request.body).unwrap();
    assert_eq!(
        python(script, &[secret, body, id, time, signature]).await,
        "Größe ✓"
    );
    assert_eq!(id, ID);
}

#[tokio::test]
async fn the_status_decides_whether_to_try_again() {
    let server = Server::start(async |request| {
        let status: StatusCode = request.uri.path()[1..].parse().unwrap();
        (
            status,
            [("Retry-After", "7"), ("Location", "/200")],
            "because\n".repeat(100_000),
        )
    })
    .await;
    for status in [301, 307, 400, 401, 404, 408, 410, 429, 500, 503] {
        let channel =
            connect::<WebhookSettings>(json!({ "url": format!("{}/{status}", server.url) }));
        let error = failure(&channel, &result("Hi")).await;
        assert!(error.to_string().contains(&status.to_string()) && error.to_string().len() < 400);
        let wait = match error {
            SendError::Temporary { retry_after, .. } => retry_after,
            SendError::Permanent(_) => None,
        };
        assert_eq!(
            wait,
            matches!(status, 408 | 429 | 500..).then_some(Duration::from_secs(7))
        );
    }
}

#[tokio::test]
async fn an_unreachable_receiver_is_named_by_its_host_alone() {
    let url = format!("http://127.0.0.1:{}/a-secret-path", free_port());
    let channel = connect::<WebhookSettings>(json!({ "url": url }));
    let SendError::Temporary { reason, .. } = failure(&channel, &result("Hi")).await else {
        panic!("a lost connection is not final");
    };
    assert!(
        reason.starts_with("no answer from 127.0.0.1") && !reason.contains("secret"),
        "{reason}"
    );
    assert!(channel.probe().await.is_err());
}
