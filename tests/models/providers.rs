//! Each preset against a fake that refuses what its provider does, and against its SDK's types.

use nightdesk_core::model::{Message, ToolUse};
use nightdesk_models::Provider;
use serde_json::{Value, json};
use strum::VariantArray;

use super::rig::{Rig, assert_done};
use super::talk::{Talk, config, connect, lookup};
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Project, Server};

fn hosted() -> impl Iterator<Item = (&'static str, &'static str, Protocol)> {
    Provider::VARIANTS.iter().filter_map(|provider| {
        let preset = provider.preset_for(provider.preset().model?);
        let mut protocols = Protocol::ALL.into_iter();
        let protocol = protocols.find(|protocol| protocol.api() == preset.api.to_string())?;
        Some((&*provider.to_string().leak(), preset.model?, protocol))
    })
}

/// Each shape of schema that some provider refuses as it is written.
fn awkward() -> [Value; 2] {
    let by = |key: &str| json!({"properties": {key: {"type": "string"}, "mode": {"const": key}}, "required": [key]});
    let tool = json!({"type": "object", "oneOf": [by("key"), {"$ref": "#/$defs/named"}], "$defs": {"named": by("name")}});
    let output = json!({
        "type": "object",
        "properties": {"level": {"enum": ["low", "high"]}, "speed": {"type": "string", "enum": ["slow", "fast"]}},
        "required": ["level"],
    });
    [tool, output]
}

#[tokio::test]
async fn every_provider_takes_a_conversation_that_another_began() {
    let others = [
        ("openai", "gpt-5.2", Protocol::Chat),
        ("azure", "our-deployment", Protocol::Chat),
    ];
    for (provider, name, protocol) in hosted().chain(others) {
        let first = match protocol {
            Protocol::Anthropic => Protocol::Chat,
            _ => Protocol::Anthropic,
        };
        let (mut talk, _first) =
            Talk::scripted(first, "", vec![lookup("A7").saying("Looking.")]).await;
        let [tool, output] = awkward();
        (talk.tools[0].parameters, talk.output) = (tool, Some(output));
        talk.attach("photo.png", "image/png", "an image");
        talk.attach("bill.pdf", "application/pdf", "a document");
        talk.step().await;
        talk.messages.push(Message::user("And order B2?"));

        let fake = FakeModel::of(provider, protocol, |_| lookup("B2").saying("Again.")).await;
        let api = format!("api = '{}'", protocol.api());
        talk.model = connect(&(fake.config_of(provider, name) + &api));
        talk.step().await;
        talk.attach("scan.png", "image/png", "another image");
        talk.step().await;
        talk.tool_use = ToolUse::Forbidden;
        talk.step().await;
        (talk.tools, talk.messages) = (Vec::new(), vec![Message::user("Answer.")]);
        talk.ask().await.unwrap();
        assert_eq!(
            (fake.requests().len(), fake.refusals()),
            (4, Vec::new()),
            "{provider}"
        );
    }
}

#[tokio::test]
async fn the_sdks_types_refuse_a_field_that_they_lack() {
    for (provider, name, protocol) in hosted() {
        let fake = FakeModel::of(provider, protocol, |_| Answer::text("Fine.")).await;
        let talk = Talk::new(&(fake.config_of(provider, name) + "request = { invented = 1 }"));
        let has_sdk =
            ["openai", "azure", "bedrock", "anthropic", "groq", "mistral"].contains(&provider);
        assert_eq!(talk.ask().await.is_err(), has_sdk, "{provider}");
    }
}

#[tokio::test]
async fn two_lines_and_a_dollar_limit_run_on_every_provider() {
    for (provider, name, protocol) in hosted() {
        let model = FakeModel::of(provider, protocol, |seen| match seen.turn {
            0 => Answer::call("act", json!({"key": "k7"})),
            _ => Answer::text("Fine."),
        })
        .await;
        let table = model.config_of(provider, name);
        let rig = Rig::with(model, &table, "limits = { usd = 5.0 }").await;
        let run = rig.run(0).await;
        assert_done(&run, "Fine.");
        assert!(run["usage"]["usd"].as_f64().unwrap() > 0.0, "{provider}");
        let body = &rig.model.requests()[0].body;
        let limits = ["max_tokens", "max_completion_tokens", "max_output_tokens"];
        let limit = limits.iter().find_map(|field| body[field].as_u64());
        assert_eq!(limit, Some(32_000), "{provider}");
        assert_eq!(
            body["cache_control"]["type"] == "ephemeral",
            provider == "openrouter"
        );
    }
}

#[tokio::test]
async fn claude_is_asked_to_cache_through_openrouter_and_no_other_model_is() {
    for (name, is_cached) in [
        ("anthropic/claude-opus-5", true),
        ("openai/gpt-6-sol", false),
    ] {
        let model = FakeModel::of("openrouter", Protocol::Chat, |_| Answer::text("Fine.")).await;
        let table = model.config_of("openrouter", name);
        let rig = Rig::with(model, &table, "").await;
        rig.run(0).await;
        assert_eq!(
            rig.model.requests()[0].body["cache_control"].is_object(),
            is_cached
        );
    }
}

#[tokio::test]
async fn awkward_schemas_reach_the_provider_in_a_form_that_it_takes_and_are_still_enforced() {
    let [tool, output] = awkward().map(|schema| toml::Value::try_from(schema).unwrap());
    let agent = format!(
        "output = {output}\ntools = ['find']\n[tools.find]\ntype = 'command'\ncommand = ['echo', 'found']\n\
         description = 'Finds.'\neffect = 'read'\nparameters = {tool}\n"
    );
    for protocol in Protocol::ALL {
        let script = vec![
            Answer::call("find", json!({})),
            Answer::call("find", json!({"name": "n", "mode": "name"})),
            Answer::text(r#"{"level": "low", "speed": null}"#),
        ];
        let model = FakeModel::script_on(protocol, script).await;
        let project = Project::basic(&model, &Server::answering("").await, "deliver = []", &agent);
        let daemon = project
            .with("models.default", "schemas = 'strict'")
            .serve()
            .await;
        let run = daemon.ended(&daemon.task("Find it.").await, "done").await;
        assert_eq!(run["output"], json!({"level": "low"}));
        let last = model.requests().pop().unwrap();
        assert!(!last.results[0].contains("found") && last.results[1].contains("found"));
        assert!(
            last.body["tools"]
                .to_string()
                .contains(r#"[[\"key\"],[\"name\"]]"#)
        );
    }
}

#[tokio::test]
async fn a_clouds_address_needs_no_path() {
    let server = Server::answering("{}").await;
    for (provider, model, path) in [
        ("azure", "m", "/openai/v1/responses"),
        ("bedrock", "openai.gpt-6-sol", "/openai/v1/responses"),
        ("bedrock", "openai.gpt-oss-20b", "/v1/chat/completions"),
        (
            "bedrock",
            "anthropic.claude-opus-5",
            "/anthropic/v1/messages",
        ),
    ] {
        let table = format!(
            "provider = '{provider}'\nmodel = '{model}'\nbase_url = '{}'\napi_key = 'a-key'",
            server.url
        );
        Talk::new(&table).ask().await.unwrap_err();
        let request = server.received().pop().unwrap();
        assert_eq!(
            (request.uri.path(), request.header("authorization")),
            (path, "Bearer a-key")
        );
    }
}

#[test]
fn openais_address_alone_means_responses_unless_the_table_is_written_for_chat() {
    for (keys, api) in [
        ("base_url = 'https://api.openai.com/v1'", "openai-responses"),
        (
            "base_url = 'https://api.openai.com/v1'\napi = 'openai-chat'",
            "openai-chat",
        ),
        (
            "base_url = 'https://api.openai.com/v1'\nrequest = { seed = 1 }",
            "openai-chat",
        ),
        (
            "base_url = 'https://api.openai.com/v1/chat/completions'",
            "openai-chat",
        ),
        ("base_url = 'https://api.anthropic.com/v1'", "openai-chat"),
    ] {
        assert_eq!(
            config(&format!("model = 'm'\n{keys}")).api().to_string(),
            api,
            "{keys}"
        );
    }
}

#[tokio::test]
async fn the_daemon_keeps_off_the_port_of_llama_cpp() {
    let model = "[models.default]\nprovider = 'llama.cpp'\nmodel = 'm'\n";
    let project = Project::new("");
    let with_admin = format!("[daemon]\nadmin = '127.0.0.1:8081'\n{model}");
    for (config, port) in [(model, 8081), (&with_admin, 8082), ("", 8080)] {
        project.write("agent.toml", config);
        let loaded = nightdesk_config::load(&project.path("agent.toml")).unwrap();
        assert_eq!(loaded.config.daemon.listen.port(), port);
    }
    project.write(
        "agent.toml",
        format!("[daemon]\nlisten = '127.0.0.1:8080'\n{model}"),
    );
    let shown = project.cli(&["check"]).await;
    assert!(
        shown.code == 0 && shown.stdout.contains("is on this port too"),
        "{shown:#?}"
    );
}
