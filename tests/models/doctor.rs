//! What `doctor` finds out about a model before the first run does.

use axum::Json;
use axum::http::{Method, StatusCode};
use serde_json::json;

use super::rig::{project, words};
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Project, Server};

const OUTPUT: &str = "output = { type = 'object', properties = { verdict = { type = 'string' } } }";

fn obedient(seen: &Seen) -> Answer {
    match seen.results.is_empty() && seen.task.contains("`act`") {
        true => Answer::call("act", json!({"key": "k7"})),
        false => Answer::text("{}"),
    }
}

#[tokio::test]
async fn the_model_and_its_fallback_get_the_agents_tools_and_schema_and_no_tool_runs() {
    let model = FakeModel::start(Protocol::Anthropic, obedient).await;
    let backup = FakeModel::start(Protocol::Responses, obedient).await;
    let [first, second] = [&model, &backup].map(|fake| fake.config() + "schemas = 'strict'\n");
    let table = format!("{first}fallback = 'backup'\n[models.backup]\n{second}");
    let receiver = Server::answering("").await;
    let shown = project(&model, &receiver, &table, OUTPUT)
        .cli(&["doctor"])
        .await;
    assert!(
        shown.code == 0 && shown.stdout.contains("ok      agents.worker"),
        "{shown:#?}"
    );
    for fake in [model, backup] {
        let last = fake.requests().pop().unwrap();
        assert_eq!(
            (last.tools.first().unwrap().as_str(), last.results.len()),
            ("act", 1)
        );
        assert!(last.body.to_string().contains(r#""type":"json_schema""#));
    }
    assert!(
        receiver
            .received()
            .iter()
            .all(|request| request.uri != "/act")
    );
}

#[tokio::test]
async fn what_would_fail_the_first_run_fails_the_doctor() {
    type Decide = fn(&Seen) -> Answer;
    let cases: [(Decide, i32, &str); 4] = [
        (
            |seen| match seen.body["response_format"].is_object() {
                true => words(400, "No such format."),
                false => obedient(seen),
            },
            1,
            "No such format.",
        ),
        (
            |seen| match seen.results.is_empty() {
                true => obedient(seen),
                false => words(400, "The template has no role `tool`."),
            },
            1,
            "no role `tool`",
        ),
        (
            |_| Answer::text(r#"<tool_call>{"name": "act"}</tool_call>"#),
            1,
            "written as text",
        ),
        (
            |_| Answer::text("I have no tools."),
            0,
            "unsure  agents.worker",
        ),
    ];
    for (decide, code, expected) in cases {
        let (model, receiver) = (
            FakeModel::start(Protocol::Chat, decide).await,
            Server::answering("").await,
        );
        let table = model.config() + "schemas = 'strict'";
        let shown = project(&model, &receiver, &table, OUTPUT)
            .cli(&["doctor"])
            .await;
        assert!(
            shown.code == code && shown.stdout.contains(expected),
            "{shown:#?}"
        );
    }
}

#[tokio::test]
async fn an_unknown_name_gets_the_nearest_that_the_provider_lists() {
    let provider = Server::start(|request| async move {
        match (request.method, request.uri.path()) {
            (Method::GET, "/v1/models") => {
                let models = json!({"data": [{"id": "tall-4"}, {"id": "small-2.1"}]});
                (StatusCode::OK, Json(models))
            }
            _ => (
                StatusCode::NOT_FOUND,
                Json(json!({"error": {"code": "model_not_found"}})),
            ),
        }
    })
    .await;
    for api in Protocol::ALL.map(Protocol::api) {
        let table = format!(
            "[models.default]\napi = '{api}'\nbase_url = '{}/v1'\nmodel = 'smal-2'",
            provider.url
        );
        let shown = Project::new(&table).cli(&["doctor"]).await;
        assert!(
            shown.code == 1 && shown.stdout.contains("did you mean `small-2.1`?"),
            "{shown:#?}"
        );
    }
}
