//! Short texts: signatures, ids, units, and what a person answers.

use nightdesk_core::chat::Button;
use nightdesk_core::id::RunId;
use nightdesk_core::people::{RequestKind, read_reply, typed_lines};
use nightdesk_core::run::wanted_output;
use nightdesk_core::units::{Period, Size};
use nightdesk_tools::hosts::HostPattern;
use nightdesk_tools::mcp::form::Form;
use nightdesk_triggers::mail::OwnId;
use serde_json::json;

use super::{Target, written};
use crate::webhook::rig::{NOW, Rig, SECRET, hex_hmac};

#[tokio::test]
async fn signatures() {
    const BODY: &str = r#"{"id":"a","type":"b"}"#;
    let triggers = ["github", "stripe", "standard", "bearer"].map(|scheme| {
        let secret = if scheme == "standard" {
            "whsec_c2VjcmV0LXNlY3JldC1zZWNyZXQtc2VjcmV0"
        } else {
            SECRET
        };
        (
            scheme,
            json!({ "verify": scheme, "secret": secret, "path": "/hooks/in" }),
        )
    });
    let rig = Rig::with(&triggers).await;
    let stripe = hex_hmac(SECRET, format!("{NOW}.{BODY}"));
    let target = Target {
        name: "signatures",
        samples: written(&[
            &format!("t={NOW},v0=00,v1={stripe},v1=ff"),
            &format!("sha256={}", hex_hmac(SECRET, BODY)),
            &format!("{NOW}\nv1,AAAA v1a,BBBB"),
            &format!("Bearer {SECRET}"),
        ]),
        words: &[",", "=", " ", "t=", "v1=", "-"],
        inputs: 200,
    };
    let check = async |input: &[u8]| {
        let mut lines = input.split(|byte| *byte < b' ' || *byte == 0x7f);
        let (time, signature) = (lines.clone().next().unwrap(), lines.next_back().unwrap());
        let mut request = rig.post().header("webhook-id", "a").body(BODY);
        request = request.header("webhook-timestamp", time);
        for name in [
            "Stripe-Signature",
            "X-Hub-Signature-256",
            "webhook-signature",
            "Authorization",
        ] {
            request = request.header(name, signature);
        }
        let status = request.send().await.unwrap().status().as_u16();
        let text = String::from_utf8_lossy(signature).to_lowercase();
        let has_proof = [&stripe, &hex_hmac(SECRET, BODY), SECRET]
            .iter()
            .any(|it| text.contains(it));
        assert!(
            matches!(status, 401 | 431) || (status < 500 && has_proof),
            "{status}"
        );
        status == 202
    };
    target.run(check).await;
}

#[tokio::test]
async fn ids_and_units() {
    let own = OwnId::new("delivery", None, Some("01ARZ3NDEKTSV4RRFFQ69G5FAV"));
    let target = Target {
        name: "ids",
        samples: written(&[
            &own.at("example.test"),
            &own.subject_tag().unwrap(),
            "approve:01ARZ3NDEKTSV4RRFFQ69G5FAV-2",
            "01ARZ3NDEKTSV4RRFFQ69G5FAV",
            "1d 2h30m 500ms",
            "1.5 GiB",
            "*.example.test:443",
            "[::1]:8080",
        ]),
        words: &[".", "@", ":", "-", "*", "d"],
        inputs: 2_000,
    };
    let check = async |input: &[u8]| {
        let text = String::from_utf8_lossy(input);
        if let Some(id) = OwnId::parse(&text) {
            assert_eq!(OwnId::parse(&id.at("a")).unwrap().at("a"), id.at("a"));
        }
        if let Ok(button) = text.parse::<Button>() {
            assert_eq!(button.to_string(), text);
        }
        [
            OwnId::request_in_subject(&text).is_some(),
            text.parse::<RunId>().is_ok(),
            text.parse::<Period>().is_ok(),
            text.parse::<Size>().is_ok(),
            text.parse::<HostPattern>().is_ok(),
        ]
        .contains(&true)
    };
    target.run(check).await;
}

#[tokio::test]
async fn a_persons_answers() {
    let schema = json!({ "type": "object", "required": ["size"], "properties": {
        "size": { "type": "integer", "maximum": 9 },
        "colour": { "type": "string", "oneOf": [{ "const": "r", "title": "Red" }] },
        "tags": { "type": "array", "items": { "type": "string", "enum": ["a", "b"] } },
        "sure": { "type": "boolean", "default": false },
    } });
    let question = json!({ "message": "?", "requestedSchema": schema });
    let target = Target {
        name: "answers",
        samples: written(&[
            "Approved!\r\nThanks.\n\n> May I pay 5?\n> Yes\n-- \nAnn",
            "size = 4; Colour: red\ntags = a, b; sure = yes",
            "```json\n{\"size\": 4, \"note\": \"Any words will do here, and so will others.\"}\n```",
        ]),
        words: &["=", ";", ":", "\n> ", "```", "no", "\u{2028}"],
        inputs: 300,
    };
    let check = async |input: &[u8]| {
        let text = String::from_utf8_lossy(input);
        read_reply(RequestKind::Approval, &text);
        typed_lines(
            "May I pay 5?\nYes",
            &Vec::from_iter(text.lines().map(str::to_owned)),
            "A",
        );
        let in_form = Form(&question).read(&text).map(|it| it["content"].clone());
        let outputs = [in_form, wanted_output(&text, &schema)];
        for output in outputs.iter().flatten().filter(|it| !it.is_null()) {
            // A number that 64 bits cannot hold is text.
            let size = output["size"].to_string().trim_matches('"').parse::<f64>();
            assert!(size.unwrap() <= 9.0, "{output}");
        }
        outputs.iter().any(Result::is_ok)
    };
    target.run(check).await;
}
