use std::path::Path;

use bytes::Bytes;
use nightdesk_core::event::Origin;
use nightdesk_core::forge::ForgeOrigin;
use nightdesk_host::forge::MARKER;
use nightdesk_host::source::Sample;
use nightdesk_triggers::webhook::WebhookConfig;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::rig::{FORM, Rig, SECRET, Sending};
use crate::support::{TestEnvironment, corpus};

fn config() -> Value {
    json!({ "verify": "github", "secret": SECRET })
}

fn comment(sender_type: &str, text: &str) -> Value {
    json!({
        "action": "created",
        "issue": { "number": 7, "body": format!("{MARKER} -->") },
        "comment": { "body": text },
        "repository": { "full_name": "octo-org/app" },
        "installation": { "id": 42 },
        "sender": { "login": "octocat", "type": sender_type },
    })
}

/// Each of the corpus's bodies, with its event's name.
pub fn payloads(folder: &Path) -> impl Iterator<Item = (String, String)> {
    let files = walkdir::WalkDir::new(folder)
        .min_depth(2)
        .sort_by_file_name();
    files.into_iter().map(|file| {
        let path = file.unwrap().into_path();
        let name = path
            .parent()
            .unwrap()
            .file_name()
            .unwrap()
            .display()
            .to_string();
        (name, std::fs::read_to_string(path).unwrap())
    })
}

pub fn kind(name: &str, payload: &Value) -> String {
    let action = payload["action"].as_str();
    action.map_or(name.to_owned(), |action| format!("{name}.{action}"))
}

#[tokio::test]
#[ignore = "needs the corpus"]
async fn every_octokit_payload_is_accepted_as_json_and_as_a_form() {
    let folder = corpus("octokit-webhooks");
    let rig = Rig::new(config()).await;
    let mut count = 0;
    for (name, text) in payloads(&folder) {
        let payload: Value = serde_json::from_str(&text).unwrap();
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("payload", &text)
            .finish();
        for (content_type, body) in [("application/json", text), (FORM, form)] {
            count += 1;
            let request = rig.post().header("Content-Type", content_type);
            let answer = request
                .github(&name, &count.to_string(), body)
                .answer()
                .await;
            if name == "ping" {
                assert_eq!(answer, (200, json!({ "runs": [] })));
                continue;
            }
            assert_eq!(answer.0, 202, "{name}");
            let event = rig.last();
            assert_eq!(event.kind, kind(&name, &payload));
            assert_eq!((event.id, &event.payload), (count.to_string(), &payload));
            if name.starts_with("issue") || name.starts_with("pull_request") {
                assert!(event.origin.unwrap().is_answerable(), "{name}");
            }
        }
    }
    assert!(count > 300, "{count}");
}

#[tokio::test]
async fn a_comment_knows_its_sender_its_thread_and_where_to_answer() {
    let rig = Rig::new(config()).await;
    let body = comment("User", "/fix").to_string();
    assert_eq!(
        rig.post()
            .github("issue_comment", "d1", body)
            .status()
            .await,
        202
    );
    let event = rig.last();
    assert_eq!(event.kind, "issue_comment.created");
    assert_eq!(event.sender.unwrap(), "github:octocat");
    assert_eq!(event.conversation.unwrap(), "github:octo-org/app#7");
    let origin = Origin::GitHub(ForgeOrigin {
        repository: "octo-org/app".to_owned(),
        number: Some(7),
        installation: Some(42),
        ..ForgeOrigin::default()
    });
    assert_eq!(event.origin, Some(origin));
}

#[tokio::test]
async fn the_daemons_own_words_and_other_bots_start_nothing() {
    let marked = format!("Done.\n{MARKER} id -->");
    let own_pull =
        |action| json!({ "action": action, "pull_request": { "number": 8, "body": marked } });
    // With the status by default, and with `allow_bots`.
    let cases = [
        (
            "issue_comment",
            comment("Bot", "Coverage fell."),
            [200, 202],
        ),
        ("push", json!({ "sender": { "type": "Bot" } }), [200, 202]),
        (
            "workflow_run",
            json!({ "sender": { "type": "Bot" } }),
            [202, 202],
        ),
        ("issue_comment", comment("Bot", &marked), [200, 200]),
        ("issue_comment", comment("User", &marked), [200, 200]),
        (
            "issue_comment",
            comment("User", "The same account, by hand."),
            [202, 202],
        ),
        (
            "pull_request_review",
            json!({ "review": { "body": marked } }),
            [200, 200],
        ),
        ("pull_request", own_pull("opened"), [200, 200]),
        ("pull_request", own_pull("closed"), [202, 202]),
    ];
    for allow_bots in [false, true] {
        let rig =
            Rig::new(json!({ "verify": "github", "secret": SECRET, "allow_bots": allow_bots }))
                .await;
        for (index, (name, body, expected)) in cases.iter().enumerate() {
            let request = rig
                .post()
                .github(name, &index.to_string(), body.to_string());
            assert_eq!(
                request.status().await,
                expected[usize::from(allow_bots)],
                "{body}"
            );
        }
        let kept = rig.kept();
        assert_eq!(kept.submissions.len() + kept.rejections.len(), cases.len());
    }
}

fn sample(body: Option<String>, kind: Option<&str>) -> anyhow::Result<Sample> {
    let config = json!({ "verify": "github", "secret": { "env": "NIGHTDESK_TEST_NEVER_SET" } });
    let config: WebhookConfig = serde_json::from_value(config).unwrap();
    config.sample(
        "in",
        &TestEnvironment::new().environment,
        body.map(Bytes::from),
        kind,
    )
}

#[test]
fn a_saved_body_fires_by_hand_without_the_secret() {
    let saved = format!("\u{feff}{:#}", comment("User", "Hello")).replace('\n', "\r\n");
    for (body, kind, expected) in [
        (Some(&saved), Some("issue_comment"), "issue_comment.created"),
        (
            Some(&saved),
            Some("issue_comment.created"),
            "issue_comment.created",
        ),
        (
            Some(&saved),
            Some("issue_comment.edited"),
            "issue_comment.edited",
        ),
        (Some(&saved), None, "webhook"),
        (None, Some("push"), "push"),
    ] {
        let Sample::Events(events) = sample(body.cloned(), kind).unwrap() else {
            panic!("turned away");
        };
        assert_eq!(events[0].event.kind, expected);
        assert_eq!(events[0].event.origin.is_some(), body.is_some());
        assert_eq!(events[0].dedupe, None);
    }
    let by_bot = sample(
        Some(comment("Bot", "Hello").to_string()),
        Some("issue_comment"),
    );
    assert!(matches!(by_bot, Ok(Sample::Unwanted(reason)) if reason.contains("allow_bots")));
    let error = sample(Some("{\n oops".to_owned()), None).unwrap_err();
    assert!(error.to_string().contains("line 2"), "{error}");
}
