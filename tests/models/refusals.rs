//! What the daemon makes of a provider's refusal.

use std::collections::HashSet;
use std::sync::Mutex;

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::rig::{Rig, assert_done, error, index, words};
use super::talk::{Talk, streamed};
use crate::support::model::{API_KEY, Answer, FakeModel, Protocol};
use crate::support::{Project, Server, records};

/// A desk whose model always gives `answer`, with a fallback that works.
async fn with_fallback(protocol: Protocol, answer: Answer) -> (Rig, FakeModel) {
    let model = FakeModel::script_on(protocol, vec![answer]).await;
    let backup = FakeModel::script(vec![Answer::text("From the backup.")]).await;
    let table = format!(
        "{}fallback = 'backup'\n[models.backup]\n{}",
        model.config(),
        backup.config()
    );
    (Rig::with(model, &table, "").await, backup)
}

#[tokio::test]
async fn a_safety_stop_or_a_lasting_error_fails_its_run_alone() {
    let failed = |code| {
        let error = json!({"code": code, "type": null, "message": "No."});
        streamed(&[json!({"type": "response.failed", "response": {"error": error}})])
    };
    for answer in [
        error(
            403,
            json!({"code": "misalignment_policy_violation", "message": "Stopped."}),
        ),
        words(403, "Content violates usage guidelines."),
        failed("misalignment_policy_violation"),
        failed("bio_policy"),
        failed("data_residency_mismatch"),
        failed("invalid_image"),
        failed("empty_image_file"),
    ] {
        let (rig, backup) = with_fallback(Protocol::Responses, answer).await;
        for index in 0..2 {
            assert_eq!(rig.run(index).await["status"], "failed");
        }
        assert_eq!(
            (rig.model.requests().len(), backup.requests().len()),
            (2, 0)
        );
        let alert = rig.receiver.wait_for_kind("alert", 1).await.remove(0);
        assert!(
            alert["text"].as_str().unwrap().contains("failed"),
            "{alert}"
        );
    }
}

#[tokio::test]
async fn a_retired_model_is_paused_and_its_fallback_takes_over() {
    for answer in [
        error(
            404,
            json!({"code": "model_not_found", "message": "It does not exist."}),
        ),
        error(
            404,
            json!({"type": "not_found_error", "message": "model: fake-model"}),
        ),
        error(400, json!({"code": "model_decommissioned"})),
        words(400, "Model Not Exist"),
    ] {
        let (rig, _backup) = with_fallback(Protocol::Chat, answer).await;
        assert_done(&rig.run(0).await, "From the backup.");
        let alert = rig.receiver.wait_for_kind("alert", 1).await.remove(0);
        assert!(
            alert["text"].as_str().unwrap().contains("is paused"),
            "{alert}"
        );
    }
}

#[tokio::test]
async fn each_way_of_saying_too_long_has_the_history_compacted() {
    const TOO_LONG: &[&str] = &[
        "prompt too long; exceeded max context length by 1100 tokens",
        "Input length 9100 exceeds the maximum allowed input length of 8000 tokens.",
        "Input is too long for requested model.",
        "This model's maximum prompt length is 131072 but the request contains 537812 tokens.",
        "The number of tokens to keep from the initial prompt is greater than the context length",
        "invalid params, context window exceeds limit",
        "Please reduce the length of the messages or completion.",
        "Prompt contains 9100 tokens, too large for model with 8000 maximum context length",
        "The input (9100 tokens) is longer than the model's context length (8000 tokens).",
        "Range of input length should be [1, 8000]",
    ];
    const OTHER: &[&str] = &[
        "temperature exceeds the maximum of 2",
        "Invalid 'user': string too long.",
        "max_tokens is too large: 4096.",
    ];
    let refused = Mutex::new(HashSet::new());
    let model = FakeModel::start(Protocol::Chat, move |seen| {
        let case = index(&seen.text);
        match seen.results.len() {
            0..3 if !refused.lock().unwrap().contains(&case) => {
                Answer::call("act", json!({"key": seen.turn.to_string()}))
                    .saying("Hm. ".repeat(900))
            }
            _ if refused.lock().unwrap().insert(case) => {
                words(400, [TOO_LONG, OTHER].concat()[case])
            }
            _ => Answer::text("Fine."),
        }
    });
    let rig = Rig::start(model.await).await;
    for (case, message) in TOO_LONG.iter().chain(OTHER).enumerate() {
        let (run, is_too_long) = (rig.run(case).await, case < TOO_LONG.len());
        let setback = &records(&run, "model_failed")[0]["setback"];
        assert_eq!(
            (setback == "too_long", run["status"] == "done"),
            (is_too_long, is_too_long),
            "{message}: {}",
            run["reason"]
        );
    }
}

/// "GOOD!!" and "BAD!!!" in base64.
const GOOD: &str = "R09PRCEh";
const BAD: &str = "QkFEISEh";

async fn refusing_a_bad_image(protocol: Protocol) -> FakeModel {
    FakeModel::start(protocol, |seen| {
        match seen.media.iter().any(|url| url.contains(BAD)) {
            true => words(
                400,
                "At least one of the image dimensions exceed max allowed size: 8000 pixels",
            ),
            false => Answer::text("Fine."),
        }
    })
    .await
}

#[tokio::test]
async fn a_file_that_the_provider_refuses_becomes_a_note() {
    let model = FakeModel::start(Protocol::Anthropic, |seen| match seen.media.len() {
        0 => Answer::text("Fine."),
        _ => words(
            400,
            "At least one of the image dimensions exceed max allowed size: 8000 pixels",
        ),
    })
    .await;
    let project = Project::new(&format!(
        "[models.default]\n{}media = ['image']\n[agents.desk]\ninstructions = 'Look.'\n\
         [triggers.inbox]\ntype = 'mail'\nallow = ['*']\nauthenticate = false\nagent = 'desk'\n\
         imap = {{ host = '127.0.0.1', user = 'desk@example.com', password = 'unused' }}\n",
        model.config()
    ));
    project.write(
        "mail.eml",
        "From: ann@example.com\nSubject: Look\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=b\n\n\
         --b\n\nSee this.\n--b\nContent-Type: image/png\nContent-Disposition: attachment; filename=wide.png\n\
         Content-Transfer-Encoding: base64\n\niVBORw0KGgoAAAANSUhEUgAAAAgAAAAICAIAAABLbSncAAAAFElEQVR4nGNkYGhgwAaYsIoOWgkAaYgAkK2VydMAAAAASUVORK5CYII=\n--b--\n",
    );
    let finished = project
        .cli(&["run", "inbox", "--event", "mail.eml", "--dry-run"])
        .await;
    assert_eq!(finished.code, 0, "{finished:#?}");
    let requests = model.requests();
    assert_eq!((requests.len(), requests[0].media.len()), (2, 1));
    assert!(requests[1].text.contains("wide.png is not shown"));
}

#[tokio::test]
async fn the_other_files_are_still_shown() {
    for protocol in Protocol::ALL {
        let fake = refusing_a_bad_image(protocol).await;
        let mut talk = Talk::new(&(fake.config() + "media = ['image']"));
        talk.attach("bad.png", "image/png", "BAD!!!");
        talk.attach("good.png", "image/png", "GOOD!!");
        talk.step().await;
        let shown = fake.requests().pop().unwrap().media;
        assert_eq!(shown, [format!("data:image/png;base64,{GOOD}")]);

        talk.messages
            .push(nightdesk_core::model::Message::user("And this?"));
        talk.attach("worse.png", "image/png", "BAD!!!BAD!!!");
        assert_eq!(talk.step().await.turn.text, "Fine.");
    }
}

#[tokio::test]
async fn the_output_limit_takes_the_name_and_size_that_the_server_asks_for() {
    let model =
        FakeModel::of(
            "azure",
            Protocol::Chat,
            |seen| match seen.body["max_completion_tokens"].as_u64() {
                Some(16_385..) => words(
                    400,
                    "max_tokens is too large. This model supports at most 16384 completion tokens.",
                ),
                _ => Answer::text("Fine."),
            },
        );
    let model = model.await;
    let named = model.config_of("azure", "our-deployment") + "api = 'openai-chat'";
    let unnamed = model.config();
    let receiver = Server::answering("").await;
    for table in [named, unnamed] {
        let daemon = super::rig::project(&model, &receiver, &table, "")
            .serve()
            .await;
        daemon.ended(&daemon.task("Answer.").await, "done").await;
    }
}

#[tokio::test]
async fn a_key_in_a_file_is_read_again_when_it_is_refused() {
    let model = FakeModel::script(vec![Answer::text("Fine.")]).await;
    let table = model
        .config()
        .replace(&format!("\"{API_KEY}\""), "{ file = 'key' }");
    let receiver = Server::answering("").await;
    let project = super::rig::project(&model, &receiver, &table, "");
    project.write("key", "an-expired-key");
    let daemon = project.serve().await;
    daemon.write("key", API_KEY);
    let id = daemon.task("Answer.").await;
    let has_tried =
        |run: &Value| run["ended"].is_string() || !records(run, "model_failed").is_empty();
    assert_done(&daemon.run_when(&id, has_tried).await, "Fine.");
}

#[tokio::test]
async fn an_answer_to_a_prompt_that_ollama_has_cut_is_not_delivered() {
    const WINDOW: usize = 4096;
    for lists_its_window in [true, false] {
        let ollama = Server::start(move |request| async move {
            if request.uri == "/api/ps" {
                let status = if lists_its_window {
                    StatusCode::OK
                } else {
                    StatusCode::NOT_FOUND
                };
                let models =
                    json!({"models": [{"name": "small:latest", "context_length": WINDOW}]});
                return (status, Json(models)).into_response();
            }
            let tokens = request.body.len() / 4;
            let text = if tokens > WINDOW {
                "From a part."
            } else {
                "From all."
            };
            let choice = json!({"message": {"content": text}, "finish_reason": "stop"});
            Json(json!({"choices": [choice], "usage": {"prompt_tokens": tokens.min(WINDOW)}}))
                .into_response()
        })
        .await;
        let table = format!(
            "provider = 'ollama'\nbase_url = '{}/v1'\nmodel = 'small'\ncontext = 32768\n",
            ollama.url
        );
        let rig = Rig::with(FakeModel::script(Vec::new()).await, &table, "").await;
        for (words, is_whole) in [(2000, true), (6000, false)] {
            let id = rig.daemon.task(&"word ".repeat(words)).await;
            let run = rig
                .daemon
                .run_when(&id, |run| run["ended"].is_string())
                .await;
            assert_ne!(run["text"], "From a part.");
            assert_eq!(records(&run, "model_failed").is_empty(), is_whole);
        }
    }
}
