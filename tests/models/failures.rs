//! Each way in which a call goes wrong is sorted by what should happen next.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use futures_util::{StreamExt, stream};
use nightdesk_core::model::{ModelError, Reply};
use serde_json::json;

use super::rig::{error, words};
use super::talk::{Talk, connect, outcome, streamed};
use crate::support::model::{API_KEY, Answer, FakeModel, Protocol};
use crate::support::{Server, free_port};

fn kind(outcome: &Result<Reply, ModelError>) -> &'static str {
    match outcome {
        Ok(_) => "reply",
        Err(ModelError::Unavailable { .. }) => "unavailable",
        Err(ModelError::Interrupted(_)) => "interrupted",
        Err(ModelError::Account(_)) => "account",
        Err(ModelError::TooLong(_)) => "too long",
        Err(ModelError::Rejected(_)) => "rejected",
    }
}

fn at(url: &str, keys: &str) -> Talk {
    Talk::new(&format!("base_url = '{url}'\nmodel = 'm'\n{keys}"))
}

#[tokio::test]
async fn statuses_and_codes_are_sorted() {
    let gemini =
        |message| Answer::status(400, json!([{"error": {"code": 400, "message": message}}]));
    let monthly_cap = json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}});
    for (answer, expected) in [
        (
            error(429, json!({"code": "rate_limit_exceeded"})),
            "unavailable",
        ),
        (
            words(429, "You exceeded your current quota for this minute."),
            "unavailable",
        ),
        (
            error(529, json!({"type": "overloaded_error"})),
            "unavailable",
        ),
        (
            Answer::status(502, "<html>Bad gateway</html>"),
            "unavailable",
        ),
        (
            Answer::status(200, "<html>Sign in to the network</html>"),
            "unavailable",
        ),
        (Answer::status(200, "{}"), "unavailable"),
        (
            words(402, "In-flight budget").header("retry-after", "3"),
            "unavailable",
        ),
        (
            error(200, json!({"code": 502, "message": "Model down"})),
            "unavailable",
        ),
        (error(429, json!({"type": "insufficient_quota"})), "account"),
        (error(429, monthly_cap), "account"),
        (words(401, "Bad key"), "account"),
        (words(402, "Insufficient Balance"), "account"),
        (words(403, "Not in your region"), "account"),
        (
            words(400, "Your credit balance is too low to access the API."),
            "account",
        ),
        (
            gemini("API key not valid. Please pass a valid API key."),
            "account",
        ),
        (
            gemini("The input token count (9) exceeds the maximum number of tokens allowed (8)."),
            "too long",
        ),
        (
            error(
                400,
                json!({"code": 400, "type": "exceed_context_size_error"}),
            ),
            "too long",
        ),
        (
            error(
                200,
                json!({"code": 400, "message": "This endpoint's maximum context length is 8192"}),
            ),
            "too long",
        ),
        (
            words(429, "Request too large for some-model on tokens per min"),
            "too long",
        ),
        (Answer::status(413, ""), "too long"),
        (Answer::too_long(), "too long"),
        (
            error(
                403,
                json!({"code": 403, "metadata": {"reasons": ["violence"]}}),
            ),
            "rejected",
        ),
        (words(400, "Unknown parameter"), "rejected"),
        (words(404, "No such model"), "account"),
        (words(404, "Item with id 'rs_1' not found."), "rejected"),
        (
            words(500, "Never").header("x-should-retry", "false"),
            "rejected",
        ),
        (
            Answer::status(301, "").header("location", "/elsewhere"),
            "rejected",
        ),
    ] {
        for protocol in Protocol::ALL {
            let outcome = outcome(protocol, answer.clone()).await;
            assert_eq!(kind(&outcome), expected, "{protocol:?}: {outcome:?}");
        }
    }
}

#[tokio::test]
async fn an_error_inside_a_stream_discards_what_came_before() {
    let begun = json!({"choices": [{"delta": {"content": "Half"}}]});
    let failed = |code| json!({"type": "response.failed", "response": {"error": {"code": code, "message": "No."}}});
    let overloaded = json!({"type": "error", "error": {"type": "overloaded_error"}});
    for (protocol, events, expected) in [
        (
            Protocol::Chat,
            vec![begun.clone(), json!({"error": {"code": 502}})],
            "interrupted",
        ),
        (
            Protocol::Chat,
            vec![
                begun.clone(),
                json!({"choices": [{"finish_reason": "error"}]}),
            ],
            "interrupted",
        ),
        (Protocol::Chat, vec![begun, json!("[DONE]")], "interrupted"),
        (Protocol::Anthropic, vec![overloaded.clone()], "unavailable"),
        (
            Protocol::Anthropic,
            vec![json!({"type": "message_start"}), overloaded],
            "interrupted",
        ),
        (
            Protocol::Responses,
            vec![json!({"type": "response.created"}), failed("server_error")],
            "interrupted",
        ),
        (
            Protocol::Responses,
            vec![failed("context_length_exceeded")],
            "too long",
        ),
        (
            Protocol::Responses,
            vec![json!({"type": "error", "code": "insufficient_quota"})],
            "account",
        ),
    ] {
        assert_eq!(
            kind(&outcome(protocol, streamed(&events)).await),
            expected,
            "{events:?}"
        );
    }
}

#[tokio::test]
async fn the_error_has_the_wait_the_request_id_and_no_key() {
    let answer = words(429, &format!("Slow down, {API_KEY}."))
        .header("retry-after", "2")
        .header("x-request-id", "req_7");
    let expected = ModelError::Unavailable {
        message: "the provider answered 429: Slow down, [secret]. (request req_7)".to_owned(),
        retry_after: Some(Duration::from_secs(2)),
    };
    assert_eq!(outcome(Protocol::Chat, answer).await, Err(expected));
    let in_body = outcome(Protocol::Chat, words(200, API_KEY))
        .await
        .unwrap_err();
    assert_eq!(
        in_body.to_string(),
        "the provider reported an error: [secret]"
    );
}

#[tokio::test]
async fn no_connection_is_an_outage() {
    let url = format!("http://127.0.0.1:{}", free_port());
    let outcome = at(&url, "").ask().await;
    assert_eq!(kind(&outcome), "unavailable");
    assert!(
        outcome
            .unwrap_err()
            .to_string()
            .starts_with(&format!("cannot reach {url}"))
    );
}

/// Streams `body` a byte at a time, then stays open and silent.
async fn dripping(body: &'static str) -> Server {
    Server::start(move |_| async move {
        let bytes = stream::iter(body.bytes()).then(|byte| async move {
            tokio::task::yield_now().await;
            Ok::<_, Infallible>(vec![byte])
        });
        (
            [("content-type", "text/event-stream")],
            Body::from_stream(bytes.chain(stream::pending())),
        )
    })
    .await
}

#[tokio::test]
async fn silence_before_or_within_a_stream_ends_the_call() {
    let fake = FakeModel::script(vec![Answer::hang()]).await;
    let stalled = dripping("data: {\"choices\":[{\"delta\":{\"content\":\"Half\"}}]}\n\n").await;
    let keys = "idle_timeout = '100ms'";
    for talk in [Talk::new(&(fake.config() + keys)), at(&stalled.url, keys)] {
        let expected = ModelError::Interrupted("the provider sent nothing for 100ms".to_owned());
        assert_eq!(talk.ask().await, Err(expected));
    }
}

#[tokio::test]
async fn a_stream_is_read_in_any_pieces_and_need_not_be_closed() {
    let server = dripping(concat!(
        "\u{feff}data:{\"choices\":[{\"delta\":{\"content\":\"Grüße \"}}]}\r\n\r\n",
        ": keep-alive\r\n\r\n",
        "novel: field\r\nping\r\ndata:\r\n\r\n",
        "data: {\"choices\":[{\"delta\":{\"content\":\"🌙\"},\r\ndata: \"finish_reason\":\"stop\"}]}\r\n\r\n",
        "data: [DONE]\r\n\r\n",
    ))
    .await;
    assert_eq!(
        at(&server.url, "idle_timeout = '1h'")
            .ask()
            .await
            .unwrap()
            .turn
            .text,
        "Grüße 🌙"
    );
}

#[tokio::test]
async fn a_probe_says_what_to_mend() {
    for protocol in Protocol::ALL {
        let fake = FakeModel::script_on(protocol, vec![Answer::text("ready")]).await;
        connect(&fake.config()).probe().await.unwrap();
        for (wrong, right, advice) in [
            ("another-key", API_KEY, "`api_key`"),
            ("/v2", "/v1", "`base_url`"),
        ] {
            let error = connect(&fake.config().replace(right, wrong))
                .probe()
                .await
                .unwrap_err();
            assert!(error.to_string().contains(advice), "{error}");
        }
    }
}
