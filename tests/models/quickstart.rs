//! `deploy/quickstart` on the repository's `agent.toml`, with a fake in the model's place.

use std::fs;

use serde_json::json;

use crate::support::model::{API_KEY, Answer, FakeModel, Protocol};
use crate::support::{BINARY, Project, repository};

/// Its exit status, and all that it printed.
async fn quickstart(model: &FakeModel, variables: &[(&str, &str)]) -> (Option<i32>, String) {
    let config = fs::read_to_string(repository().join("agent.toml")).unwrap();
    let project = Project::new(&config);
    let copy = project
        .program("cp")
        .arg("-r")
        .arg(repository().join("deploy"))
        .arg(".")
        .status();
    assert!(copy.await.unwrap().success());
    let table: toml::Table = model.config().parse().unwrap();
    let mut command = project.program("bash");
    command
        .arg("deploy/quickstart")
        .env("HOME", project.path(""))
        .env("NIGHTDESK_BIN", BINARY);
    command
        .env("MODEL_URL", table["base_url"].as_str().unwrap())
        .envs(variables.iter().copied());
    let output = command.output().await.unwrap();
    (
        output.status.code(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[tokio::test]
async fn it_shows_the_steps_and_the_delivered_result() {
    let model = FakeModel::start(Protocol::Chat, |seen| match seen.results.first() {
        None => Answer::call("find_owner", json!({"area": "documentation"})),
        Some(owner) => Answer::text(format!("Routed: {owner}")),
    })
    .await;
    let (code, shown) = quickstart(&model, &[("MODEL_API_KEY", API_KEY)]).await;
    assert_eq!(code, Some(0), "{shown}");
    let (steps, delivered) = shown.split_once("as delivered").unwrap();
    assert!(
        steps.contains("find_owner")
            && delivered.contains("Routed: The documentation area is owned"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_wrong_key_ends_it_with_the_cause() {
    let model = FakeModel::script(vec![Answer::text("Never.")]).await;
    let (code, shown) = quickstart(&model, &[("MODEL_API_KEY", "a-wrong-key")]).await;
    assert!(
        code == Some(1) && shown.contains("the API key is wrong"),
        "{shown}"
    );
}

#[tokio::test]
async fn a_provider_is_reached_through_its_own_preset() {
    for (provider, protocol, variable) in [
        ("openai", Protocol::Responses, "OPENAI_API_KEY"),
        ("anthropic", Protocol::Anthropic, "ANTHROPIC_API_KEY"),
    ] {
        let model = FakeModel::of(provider, protocol, |_| Answer::text("Routed.")).await;
        let variables = [("MODEL_PROVIDER", provider), (variable, API_KEY)];
        let (code, shown) = quickstart(&model, &variables).await;
        assert!(code == Some(0) && shown.contains("Routed."), "{shown}");
    }
}
