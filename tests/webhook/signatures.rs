//! Each scheme against its vendor's published example or its vendor's own library.

use std::time::Duration;

use serde_json::{Value, json};

use super::programs::python;
use super::rig::{FORM, NOW, Rig, SECRET, Sending, hex_hmac};

const WHSEC: &str = "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw";

type Headers<'a> = &'a [(&'a str, &'a str)];

async fn status(rig: &Rig, headers: Headers<'_>, body: &str) -> u16 {
    let request = (headers.iter()).fold(rig.post(), |request, (k, v)| request.header(*k, *v));
    request.body(body.to_owned()).status().await
}

/// The request passes as it is, and fails with another body or without any one of its headers.
async fn assert_signed(rig: &Rig, headers: Headers<'_>, body: &str) {
    let before = rig.kept().submissions.len();
    assert_eq!(status(rig, headers, &format!("{body} ")).await, 401);
    for missing in 0..headers.len() {
        let rest = [&headers[..missing], &headers[missing + 1..]].concat();
        assert_eq!(status(rig, &rest, body).await, 401, "{rest:?}");
    }
    assert_eq!(rig.kept().submissions.len(), before);
    assert!(matches!(status(rig, headers, body).await, 200 | 202));
}

/// The request, signed just now, passes for five minutes either way and no longer.
async fn assert_expires(rig: &Rig, headers: Headers<'_>, body: &str) {
    use nightdesk_host::clock::Clock;
    let early = rig.clock.now() - Duration::from_secs(301);
    rig.clock.set(&early.to_string());
    for (seconds, is_valid) in [(0, false), (1, true), (600, true), (1, false)] {
        rig.clock.advance(Duration::from_secs(seconds));
        assert_eq!(status(rig, headers, body).await != 401, is_valid);
    }
}

/// From GitHub's "Validating webhook deliveries".
#[tokio::test]
async fn githubs_published_vector() {
    let rig = Rig::new(json!({ "verify": "github", "secret": "It's a Secret to Everybody" })).await;
    let signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    assert_signed(&rig, &[("X-Hub-Signature-256", signature)], "Hello, World!").await;
    assert_eq!(rig.last().payload, "Hello, World!");
    for broken in ["sha256=", "sha256=zz", &signature[..69], &signature[7..]] {
        let headers = [("X-Hub-Signature-256", broken)];
        assert_eq!(status(&rig, &headers, "Hello, World!").await, 401);
    }
}

/// From Slack's "Verifying requests from Slack".
#[tokio::test]
async fn slacks_published_vector() {
    let secret = "8f742231b10e8888abcd99yyyzzz85a5";
    let rig = Rig::new(json!({ "verify": "slack", "secret": secret, "allow": ["*"] })).await;
    rig.clock.set("2018-07-12T18:36:58Z");
    let body = "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow\
        &channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner\
        &command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands\
        %2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN\
        &trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c";
    let signature = "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503";
    let headers = [
        ("X-Slack-Request-Timestamp", "1531420618"),
        ("X-Slack-Signature", signature),
    ];
    assert_signed(&rig, &headers, body).await;
    assert_expires(&rig, &headers, body).await;
}

/// From the Standard Webhooks libraries' tests. GitLab's signing tokens follow the same standard.
#[tokio::test]
async fn the_standard_webhooks_vector() {
    for verify in ["standard", "gitlab"] {
        let rig = Rig::new(json!({ "verify": verify, "secret": WHSEC })).await;
        rig.clock.set("2021-02-25T15:02:10Z");
        let signatures = "v1a,AAAA v1,Ceo5qEr07ixe2NLpvHk3FH9bwy/WavXrAFQ/9tdO6mc= \
                          v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=";
        let headers = [
            ("webhook-id", "msg_p5jXN8AQM9LWM0D4loKWxJek"),
            ("webhook-timestamp", "1614265330"),
            ("webhook-signature", signatures),
        ];
        let body = r#"{"test": 2432232314}"#;
        assert_signed(&rig, &headers, body).await;
        assert_eq!(rig.last().id, "msg_p5jXN8AQM9LWM0D4loKWxJek");
        assert_expires(&rig, &headers, body).await;
    }
}

#[tokio::test]
async fn what_the_standard_webhooks_library_signs() {
    // Twenty bytes, so that base64 would pad it.
    let secret = "whsec_YWJjZGVmZ2hpamtsbW5vcHFyc3Q";
    let rig = Rig::new(json!({ "verify": "standard", "secret": secret })).await;
    let (body, now) = (
        r#"{"type":"invoice.paid","note":"Größe ✓"}"#,
        NOW.to_string(),
    );
    let script = "from datetime import datetime, timezone\nfrom standardwebhooks import Webhook\n\
        print(Webhook(args[0]).sign('msg_1', datetime.fromtimestamp(int(args[1]), timezone.utc), args[2]))";
    let signature = python(script, &[secret, &now, body]).await;
    let headers = [
        ("webhook-id", "msg_1"),
        ("webhook-timestamp", &now),
        ("webhook-signature", &signature),
    ];
    assert_signed(&rig, &headers, body).await;
    assert_eq!(rig.last().kind, "invoice.paid");

    let rig = Rig::new(json!({ "verify": "standard", "secret": secret })).await;
    let as_svix = [
        ("svix-id", "msg_1"),
        ("svix-timestamp", &now),
        ("svix-signature", &signature),
        ("webhook-id", "not signed"),
    ];
    assert_signed(&rig, &as_svix[..3], body).await;
    assert_eq!(rig.last().id, "msg_1");
    assert_eq!(status(&rig, &as_svix, body).await, 200);
    assert_expires(&rig, &as_svix, body).await;
}

#[tokio::test]
async fn what_slacks_library_signs() {
    let rig = Rig::new(json!({ "verify": "slack", "secret": SECRET, "allow": ["*"] })).await;
    let (body, now) = (
        super::chat::mention("Ev1", "U1", "Größe ✓").to_string(),
        NOW.to_string(),
    );
    let script = "from slack_sdk.signature import SignatureVerifier\n\
        print(SignatureVerifier(args[0]).generate_signature(timestamp=args[1], body=args[2]))";
    let signature = python(script, &[SECRET, &now, &body]).await;
    let headers = [
        ("X-Slack-Request-Timestamp", &*now),
        ("X-Slack-Signature", &signature),
    ];
    assert_signed(&rig, &headers, &body).await;
    assert_eq!(rig.last().id, "Ev1");
}

#[tokio::test]
async fn what_stripes_library_signs() {
    let rig = Rig::new(json!({ "verify": "stripe", "secret": WHSEC })).await;
    let body = r#"{"id":"evt_1","type":"charge.refunded"}"#;
    let script = "from stripe import WebhookSignature\n\
        print(WebhookSignature.generate_signature_header(secret=args[0], timestamp=int(args[1]), payload=args[2]))";
    let header = python(script, &[WHSEC, &NOW.to_string(), body]).await;
    assert_signed(&rig, &[("Stripe-Signature", &header)], body).await;
    assert_eq!(
        (&*rig.last().id, &*rig.last().kind),
        ("evt_1", "charge.refunded")
    );

    let while_rolling = header.replace("v1=", "v1=00ff,v0=00ff,v1=");
    assert_eq!(
        status(&rig, &[("Stripe-Signature", &while_rolling)], body).await,
        200
    );
    let downgraded = header.replace("v1=", "v0=");
    assert_eq!(
        status(&rig, &[("Stripe-Signature", &downgraded)], body).await,
        401
    );
    assert_expires(&rig, &[("Stripe-Signature", &header)], body).await;
}

/// Test case 2 of RFC 2202 and of RFC 4231.
#[tokio::test]
async fn hmac_with_the_rfc_vectors() {
    let sha512 = "164b7a7bfcf819e2e395fbe73b56e0a387bd64222e831fd610270cd7ea250554\
                  9758bf75c05a994a6d034f65f8f0e6fdcaeab1a34d4a6b4b636e070a38bce737";
    for (algorithm, encoding, signature) in [
        ("sha1", "hex", "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79"),
        (
            "sha256",
            "hex",
            "5BDCC146BF60754E6A042426089575C75A003F089D2739839DEC58B964EC3843",
        ),
        (
            "sha256",
            "base64",
            "W9zBRr9gdU5qBCQmCJV1x1oAPwidJzmDnexYuWTsOEM=",
        ),
        ("sha512", "hex", sha512),
    ] {
        let hmac = json!({ "header": "X-Sig", "algorithm": algorithm, "encoding": encoding });
        let rig = Rig::new(json!({ "verify": "hmac", "secret": "Jefe", "hmac": hmac })).await;
        assert_signed(
            &rig,
            &[("X-Sig", signature)],
            "what do ya want for nothing?",
        )
        .await;
    }
}

#[tokio::test]
async fn hmac_with_a_timestamp_a_prefix_an_id_and_a_type() {
    for (signed, preamble) in [
        (Value::Null, format!("{NOW}:")),
        (json!("v0:{timestamp}:{body}"), format!("v0:{NOW}:")),
    ] {
        let hmac = json!({
            "header": "X-Sig", "prefix": "v0=", "timestamp_header": "X-Time", "signed": signed,
            "id_header": "Request-ID", "type_header": "X-Resource",
        });
        let rig = Rig::new(json!({ "verify": "hmac", "secret": SECRET, "hmac": hmac })).await;
        let (signature, now) = (
            format!("v0={}", hex_hmac(SECRET, preamble + "{}")),
            NOW.to_string(),
        );
        let headers = [
            ("X-Sig", &*signature),
            ("X-Time", &now),
            ("Request-ID", "r1"),
            ("X-Resource", "issue"),
        ];
        assert_signed(&rig, &headers[..2], "{}").await;
        assert_eq!(status(&rig, &headers, "{}").await, 202);
        assert_eq!((&*rig.last().id, &*rig.last().kind), ("r1", "issue"));
        assert_expires(&rig, &headers, "{}").await;
    }
}

#[tokio::test]
async fn forgejo_signs_the_json_inside_a_form() {
    let rig = Rig::new(json!({ "verify": "forgejo", "secret": SECRET })).await;
    let signature = hex_hmac(SECRET, r#"{"action":"opened"}"#);
    let headers = [
        ("X-Forgejo-Signature", &*signature),
        ("Content-Type", FORM),
        ("X-Forgejo-Event", "issues"),
    ];
    let form = "payload=%7B%22action%22%3A%22opened%22%7D";
    assert_eq!(status(&rig, &headers, form).await, 202);
    assert_eq!(rig.last().kind, "issues.opened");
    let smuggled = format!(r#"{{"action":"deleted","x":"&{form}&"}}"#);
    assert_eq!(status(&rig, &headers, &smuggled).await, 401);
}

#[tokio::test]
async fn tokens_match_whole_and_both_secrets_of_a_rotation_hold() {
    for (verify, header, prefix, allow) in [
        ("bearer", "Authorization", "Bearer ", json!([])),
        ("bearer", "Authorization", "bearer ", json!([])),
        ("gitlab", "X-Gitlab-Token", "", json!([])),
        (
            "telegram",
            "X-Telegram-Bot-Api-Secret-Token",
            "",
            json!(["*"]),
        ),
    ] {
        let rig = Rig::new(
            json!({ "verify": verify, "secret": ["old-secret", "new-secret"], "allow": allow }),
        )
        .await;
        assert_eq!(status(&rig, &[], "{}").await, 401);
        for token in [
            "old-secret",
            "new-secret",
            "new-secre",
            "new-secrets",
            "NEW-SECRET",
            "",
        ] {
            let answer = status(&rig, &[(header, &format!("{prefix}{token}"))], "{}").await;
            assert_eq!(
                answer != 401,
                token.ends_with("-secret"),
                "{verify} {token}"
            );
        }
    }
}

#[tokio::test]
async fn either_secret_of_a_rotation_may_sign() {
    for (secrets, expected) in [
        (json!([SECRET]), 202),
        (json!([SECRET, "another"]), 202),
        (json!(["another", SECRET]), 202),
        (json!(["another", "a third"]), 401),
    ] {
        let rig = Rig::new(json!({ "verify": "github", "secret": secrets })).await;
        assert_eq!(
            rig.post().github("push", "d1", "{}").status().await,
            expected
        );
    }
}

#[tokio::test]
async fn gitlab_names_its_event_in_the_body() {
    let rig = Rig::new(json!({ "verify": "gitlab", "secret": SECRET })).await;
    let body = r#"{"object_kind":"merge_request","user":{"username":"root"},"object_attributes":{"action":"open"}}"#;
    let headers = [("X-Gitlab-Token", SECRET), ("Idempotency-Key", "k1")];
    assert_eq!(status(&rig, &headers, body).await, 202);
    assert_eq!(status(&rig, &headers, body).await, 200);
    assert_eq!(rig.last().kind, "merge_request.open");
    assert_eq!(rig.last().sender.unwrap(), "gitlab:root");
}

#[tokio::test]
async fn a_wrong_secret_is_shown_to_the_operator_once() {
    let rig = Rig::new(json!({ "verify": "github", "secret": "another" })).await;
    for _ in 0..20 {
        let answer = rig.post().github("push", "d1", "{}").answer().await;
        assert_eq!(
            answer,
            (401, json!({ "error": "the signature does not match" }))
        );
    }
    assert_eq!(
        rig.kept().rejections,
        ["refused a request: the signature does not match"]
    );
}
