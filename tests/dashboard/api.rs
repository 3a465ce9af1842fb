//! The API on the network, and the document that describes it.

use axum::http::Method;
use serde_json::{Value, json};

use super::programs::{filter, python};
use super::shop::{Shop, TOKEN};
use crate::support::repository;

/// With `x` for each parameter.
pub fn documented_routes() -> Vec<(Method, String)> {
    let (document, mut routes) = (nightdesk_control::admin::openapi(), Vec::new());
    let parameter = regex::Regex::new(r"\{\w+\}").unwrap();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for verb in operations.as_object().unwrap().keys() {
            let method = verb.to_uppercase().parse().unwrap();
            routes.push((method, parameter.replace_all(path, "x").into_owned()));
        }
    }
    routes
}

#[tokio::test]
async fn the_openapi_document_is_current_and_valid() {
    let file = repository().join("docs/openapi.json");
    let current = format!("{:#}\n", nightdesk_control::admin::openapi());
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&file, &current).unwrap();
    }
    let is_current = std::fs::read_to_string(&file).is_ok_and(|text| text == current);
    assert!(
        is_current,
        "docs/openapi.json is stale; run this test with UPDATE_DOCS=1"
    );
    filter(
        python().args(["-m", "openapi_spec_validator", "-"]),
        current,
    )
    .await;
}

#[test]
fn the_manual_lists_every_route() {
    let manual = std::fs::read_to_string(repository().join("docs/api.md")).unwrap();
    for path in nightdesk_control::admin::openapi()["paths"]
        .as_object()
        .unwrap()
        .keys()
    {
        assert!(
            manual.contains(&format!(" {path}`")),
            "docs/api.md lacks {path}"
        );
    }
}

#[tokio::test]
async fn every_documented_route_is_served_and_answers_fit_their_schemas() {
    let shop = Shop::open("").await;
    let id = shop.ticket("tickets", "Research it").await;
    shop.daemon.ended(&id, "done").await;
    shop.daemon
        .request_of(&shop.ticket("tickets", "Refund it").await)
        .await;
    shop.daemon.json(&["pause", "reports"]).await;
    let rated = shop
        .daemon
        .json(&["feedback", &id, "good", "--example"])
        .await;
    let correction = format!("feedback/{}", rated["id"].as_str().unwrap());
    for (method, path) in documented_routes() {
        let response = shop
            .request(method, &path)
            .bearer_auth(TOKEN)
            .send()
            .await
            .unwrap();
        assert_ne!(response.status(), 405, "{path}");
        assert!(
            !response.text().await.unwrap().contains("no such page"),
            "{path}"
        );
    }

    let document: Value = serde_json::from_str(&shop.get("/api/openapi.json").await).unwrap();
    let paths = document["paths"].as_object().unwrap().iter();
    for (path, operations) in paths.filter(|(_, operations)| operations["get"].is_object()) {
        let content = &operations["get"]["responses"]["200"]["content"];
        let mut schema = content["application/json"]["schema"].clone();
        schema["components"] = document["components"].clone();
        let path = path.replace("feedback/{id}", &correction);
        let answer = shop
            .get(&path.replace("{id}", &id).replace("{index}", "2"))
            .await;
        let answer = serde_json::from_str(&answer).unwrap();
        assert_eq!(
            jsonschema::validate(&schema, &answer).map_err(|it| it.to_string()),
            Ok(()),
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_rebuilt_prompt_is_what_the_model_received() {
    let shop = Shop::open("").await;
    let id = shop.ticket("tickets", "Where is it?").await;
    let run = shop.daemon.ended(&id, "done").await;
    let journal = run["journal"].as_array().unwrap().iter().enumerate();
    let asked: Vec<_> = journal.filter(|(_, it)| it["type"] == "asking").collect();
    assert_eq!(asked.len(), 2);

    for ((index, _), seen) in asked.into_iter().zip(shop.world.model.requests()) {
        let prompt = shop.daemon.api(&format!("runs/{id}/prompts/{index}")).await;
        let messages = prompt["messages"].as_array().unwrap();
        assert_eq!(prompt["instructions"], seen.instructions);
        assert_eq!(messages[0]["user"]["text"], seen.task);
        assert_eq!(messages.len(), 1 + 2 * seen.turn);
        let results = messages
            .iter()
            .filter_map(|it| it["results"][0]["content"]["text"].as_str());
        assert_eq!(results.collect::<Vec<_>>(), seen.results);
        let tools = prompt["tools"].as_array().unwrap().iter();
        assert_eq!(
            json!(tools.map(|it| &it["name"]).collect::<Vec<_>>()),
            json!(seen.tools)
        );
    }
    let refused = shop.daemon.api(&format!("runs/{id}/prompts/0")).await;
    assert!(
        refused["error"]
            .as_str()
            .unwrap()
            .contains("not a call of a model")
    );
}

#[tokio::test]
async fn a_days_totals_outlast_its_runs_and_count_sub_agents_against_the_budget() {
    let shop = Shop::open("retention = '2s'").await;
    shop.ticket("tickets", "Research it").await;
    shop.world.ops.wait_for_kind("result", 1).await;
    crate::support::eventually("the runs to be pruned", async || {
        (shop.daemon.api("runs").await == json!([])).then_some(())
    })
    .await;

    // Two days, as midnight may have passed.
    let days = shop.daemon.api("days?days=2").await;
    let sum = |pointer: &str| -> u64 {
        let days = days.as_array().unwrap().iter();
        days.map(|day| day.pointer(pointer).unwrap().as_u64().unwrap())
            .sum()
    };
    assert_eq!(sum("/runs/done"), 2);
    assert_eq!(sum("/spend/reporter/tokens"), 2_100);
    assert_eq!(sum("/spend/support/tokens"), 3 * 2_100);
}

#[tokio::test]
async fn a_misspelt_field_is_refused_and_nothing_is_done() {
    let shop = Shop::open("").await;
    let id = shop.ticket("tickets", "Refund it").await;
    let request = shop.daemon.request_of(&id).await;
    let approval = format!("/api/approvals/{}", request["id"].as_str().unwrap());
    let post = |path: &str| shop.request(Method::POST, path).bearer_auth(TOKEN);
    for (path, body) in [
        (&*approval, json!({ "decision": "approved", "oops": {} })),
        ("/api/outbox/retry", json!({ "oops": "1" })),
        ("/api/forget", json!({ "sender": "a", "oops": true })),
        (
            "/api/triggers/tickets/fire?oops=true",
            json!({ "text": "Refund it" }),
        ),
    ] {
        let response = post(path).json(&body).send().await.unwrap();
        assert!(response.status().is_client_error(), "{path}");
        assert!(response.text().await.unwrap().contains("`oops`"), "{path}");
    }
    assert!(shop.refunds().is_empty());

    let response = post("/api/oops").send().await.unwrap();
    assert_eq!(response.status(), 404);
    assert!(response.json::<Value>().await.unwrap()["error"].is_string());
}
