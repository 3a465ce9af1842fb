use serde_json::{Value, json};

use super::rig::{FORM, Rig, Sending};

async fn send(rig: &Rig, content_type: &str, body: impl Into<Vec<u8>>) -> (u16, Value) {
    let request = rig.post().header("Content-Type", content_type);
    request.body(body.into()).answer().await
}

#[tokio::test]
async fn json_forms_and_text_become_the_payload() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    for (content_type, body, payload) in [
        (
            "application/json",
            r#"{"a":[1,null]}"#,
            json!({ "a": [1, null] }),
        ),
        (
            "Application/JSON; charset=utf-8",
            "\u{feff}[1]\r\n",
            json!([1]),
        ),
        ("application/cloudevents+json", "7", json!(7)),
        (
            "application/json",
            r#"{"\uDE00":"\ud83d\udce6 \ud83d \ud83d\ud83d\udce6 C:\\ud83d \ud83d"}"#,
            json!({ "�": "📦 � �📦 C:\\ud83d �" }),
        ),
        (
            FORM,
            "a=1+%26+2&b=%C3%B6&b=2&b=3&c",
            json!({ "a": "1 & 2", "b": ["ö", "2", "3"], "c": "" }),
        ),
        (FORM, "payload=%7B%7D", json!({ "payload": "{}" })),
        (
            FORM,
            r#"{"sent by":"curl -d"}"#,
            json!({ "sent by": "curl -d" }),
        ),
        ("", r#"{"a":1}"#, json!({ "a": 1 })),
        (
            "text/plain",
            "[ERROR] {{ disk }} full\n",
            json!("[ERROR] {{ disk }} full\n"),
        ),
        ("application/xml", "<a/>", json!("<a/>")),
        ("", "", json!("")),
    ] {
        assert_eq!(send(&rig, content_type, body).await.0, 202, "{body}");
        assert_eq!(
            (rig.last().payload, &*rig.last().kind),
            (payload, "webhook")
        );
    }
}

#[tokio::test]
async fn an_unreadable_body_is_told_why() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    let nested = |levels| {
        ["[".repeat(levels), "]".repeat(levels)]
            .concat()
            .into_bytes()
    };
    for (body, cause) in [
        (b"{\"a\":".to_vec(), "not valid JSON: EOF"),
        (b"".to_vec(), "not valid JSON: EOF"),
        (b"{} {}".to_vec(), "trailing characters"),
        (b"\"\xff\"".to_vec(), "not UTF-8"),
        (nested(65), "nested more than 64 levels"),
        (nested(200_000), "nested more than 64 levels"),
    ] {
        let (status, answer) = send(&rig, "application/json", body).await;
        assert_eq!(status, 400);
        assert!(
            answer["error"].as_str().unwrap().contains(cause),
            "{answer}"
        );
    }
    assert!(rig.kept().submissions.is_empty());
    assert_eq!(send(&rig, "application/json", nested(64)).await.0, 202);
}

#[tokio::test]
async fn values_are_counted_outside_strings() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    let zeros = format!("[{}0]", "0,".repeat(1_000_000));
    let answer = send(&rig, "application/json", zeros.clone()).await;
    assert_eq!(
        answer,
        (
            413,
            json!({ "error": "the body holds more than 1000000 values" })
        )
    );
    assert_eq!(send(&rig, FORM, "a&".repeat(1_000_000)).await.0, 413);
    let quoted = json!([format!("\"{zeros}\\")]).to_string();
    assert_eq!(send(&rig, "application/json", quoted).await.0, 202);
}

#[tokio::test]
async fn a_name_that_the_journal_could_not_read_back_is_refused_at_any_depth() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    for (content_type, body) in [
        (FORM, "a=1&%24serde_json::private::Number=1"),
        (
            "application/json",
            r#"{"$serde_json::private::RawValue": "1"}"#,
        ),
        (
            "application/json",
            r#"{"a": [{"b": null, "$serde_json::private::RawValue" : "x"}]}"#,
        ),
        (
            "application/json",
            r#"{"a\\": {"\u0024serde_json::private::RawValue": "1"}}"#,
        ),
    ] {
        let (status, answer) = send(&rig, content_type, body).await;
        assert!(
            status == 400 && answer.to_string().contains("reserved"),
            "{body}: {answer}"
        );
    }
    let as_text = json!({"$ref": "$serde_json::private::RawValue", "b": "\"$serde_json::private::RawValue\":"});
    assert_eq!(
        send(&rig, "application/json", as_text.to_string()).await.0,
        202
    );
    assert_eq!(rig.last().payload, as_text);
}
