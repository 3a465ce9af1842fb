//! A model's table: its defaults, its mistakes, and what its keys put on the wire.

use serde_json::json;

use super::talk::{Talk, config};
use crate::support::model::{Answer, Protocol};
use crate::support::{Server, TestEnvironment, problems};

#[test]
fn a_provider_and_a_name_are_enough() {
    for provider in [
        "openai",
        "anthropic",
        "gemini",
        "openrouter",
        "deepseek",
        "kimi",
        "groq",
        "mistral",
        "azure",
        "bedrock",
        "vertex",
        "ollama",
        "llama.cpp",
        "vllm",
    ] {
        let config = config(&format!("provider = '{provider}'\nmodel = 'm'"));
        assert_eq!(problems(|problems| config.check(problems)), []);
    }
    let ollama = config("provider = 'ollama'\nmodel = 'm'");
    assert_eq!(
        (
            ollama.context(),
            ollama.max_output(),
            ollama.takes("image/png")
        ),
        (4096, 1024, false)
    );
    let anthropic = config("provider = 'anthropic'\nmodel = 'm'");
    assert_eq!(
        (anthropic.max_output(), anthropic.label().as_str()),
        (32_000, "m")
    );
    assert!(anthropic.takes("application/pdf") && !anthropic.takes("image/tiff"));
}

#[test]
fn each_mistake_is_reported_at_its_key() {
    for (keys, place) in [
        ("", ""),
        ("base_url = 'localhost:8080'", "base_url"),
        ("provider = 'openai'\ncontext = 128", "context"),
        ("provider = 'ollama'\nmax_output = 4096", "max_output"),
        ("provider = 'openai'\nidle_timeout = '0s'", "idle_timeout"),
        (
            "provider = 'openai'\nprice = { input = -1.0, output = 1.0 }",
            "price",
        ),
        (
            "provider = 'openai'\nrequest = { max_tokens = 9 }",
            "request.max_tokens",
        ),
        (
            "provider = 'openai'\nhosted_tools = [{ name = 'search' }]",
            "hosted_tools.0",
        ),
        (
            "provider = 'openai'\nheaders = { 'a b' = 'c' }",
            "headers.a b",
        ),
    ] {
        let found = problems(|problems| config(&format!("model = 'm'\n{keys}")).check(problems));
        assert_eq!(
            found
                .iter()
                .map(|problem| problem.path.join("."))
                .collect::<Vec<_>>(),
            [place]
        );
    }
}

#[test]
fn a_missing_key_is_named() {
    let config =
        config("provider = 'openai'\nmodel = 'm'\napi_key = { env = 'NIGHTDESK_TEST_UNSET' }");
    let error = format!(
        "{:#}",
        config
            .connect(&TestEnvironment::new().environment)
            .err()
            .unwrap()
    );
    assert!(
        error.contains("`api_key`") && error.contains("NIGHTDESK_TEST_UNSET"),
        "{error}"
    );
}

#[tokio::test]
async fn a_base_url_works_as_people_paste_it() {
    let server = Server::answering("{}").await;
    for (api, pasted, expected) in [
        ("openai-chat", "/v1/", "/v1/chat/completions"),
        (
            "openai-chat",
            "/v1/chat/completions",
            "/v1/chat/completions",
        ),
        (
            "openai-responses",
            "/openai?api-version=1",
            "/openai/responses?api-version=1",
        ),
        ("anthropic", "", "/v1/messages"),
        ("anthropic", "/v1", "/v1/messages"),
        ("anthropic", "/anthropic/", "/anthropic/v1/messages"),
    ] {
        let table = format!(
            "api = '{api}'\nmodel = 'm'\nbase_url = '{}{pasted}'\nheaders = {{ X-Team = 'night' }}",
            server.url
        );
        Talk::new(&table).ask().await.unwrap_err();
        let request = server.received().pop().unwrap();
        assert_eq!(request.uri, expected);
        assert_eq!(
            (request.header("x-team"), request.header("authorization")),
            ("night", "")
        );
    }
}

#[tokio::test]
async fn the_output_limit_has_the_name_that_the_provider_knows() {
    for (protocol, keys, field) in [
        (Protocol::Chat, "", "max_tokens"),
        (
            Protocol::Chat,
            "provider = 'openai'",
            "max_completion_tokens",
        ),
        (Protocol::Responses, "", "max_output_tokens"),
        (Protocol::Anthropic, "", "max_tokens"),
    ] {
        let (talk, fake) = Talk::scripted(protocol, keys, vec![Answer::text("Hi.")]).await;
        talk.ask().await.unwrap();
        assert_eq!(fake.requests()[0].body[field], 200);
    }
}

#[tokio::test]
async fn further_fields_are_merged_into_the_request() {
    let keys = "schemas = 'strict'\nrequest = { temperature = 0.5, text = { verbosity = 'low' } }";
    let (mut talk, fake) =
        Talk::scripted(Protocol::Responses, keys, vec![Answer::text("{}")]).await;
    talk.output = Some(json!({"type": "object", "properties": {}}));
    talk.ask().await.unwrap();
    let body = &fake.requests()[0].body;
    assert_eq!(
        (&body["temperature"], &body["text"]["verbosity"]),
        (&json!(0.5), &json!("low"))
    );
    assert_eq!(body["text"]["format"]["type"], "json_schema");
}
