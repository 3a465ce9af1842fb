//! The table of models: the defaults that it gives, and the names that the project ships.

use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use nightdesk_models::{Provider, catalogue};
use regex::Regex;
use serde_json::json;
use strum::VariantArray;

use super::rig::{Rig, assert_done, project};
use super::talk::config;
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Project, Server, repository};

const EMBEDDER: &str = "text-embedding-3-small";

fn read(file: &str) -> String {
    std::fs::read_to_string(repository().join(file)).unwrap()
}

#[test]
fn each_providers_first_model_is_listed_and_has_a_month_to_live() {
    let soon = TimeZone::UTC.to_datetime(Timestamp::now()).date() + 1.month();
    let firsts = Provider::VARIANTS
        .iter()
        .filter_map(|provider| Some((*provider, provider.preset().model?)));
    for (provider, name) in firsts.chain([(Provider::OpenAi, EMBEDDER)]) {
        let entry = catalogue::find(Some(provider), name).expect(name);
        assert!(
            entry.price.is_some() && entry.retires.is_none_or(|day| day > soon),
            "{name}: {entry:?}"
        );
    }
}

#[test]
fn no_other_name_is_shipped() {
    let firsts = Provider::VARIANTS
        .iter()
        .filter_map(|provider| provider.preset().model);
    let allowed: Vec<&str> = firsts.chain([EMBEDDER]).collect();
    let families = "gpt|claude|gemini|deepseek|kimi|mistral|text-embedding";
    let name = Regex::new(&format!(r"\b(\w+[/.])?({families})-[\w.-]*\w")).unwrap();
    let places = [
        "README.md",
        "agent.toml",
        "deploy",
        "docs",
        "examples",
        "crates/cli",
    ];
    let files = places
        .iter()
        .flat_map(|place| walkdir::WalkDir::new(repository().join(place)));
    let mut count = 0;
    for file in files.map(Result::unwrap) {
        let text = std::fs::read_to_string(file.path()).unwrap_or_default();
        for found in name.find_iter(&text) {
            assert!(
                allowed.contains(&found.as_str()),
                "{}: {}",
                file.path().display(),
                found.as_str()
            );
            count += 1;
        }
    }
    assert!(count > 20, "the names are not found");
}

#[test]
fn the_docs_and_the_quickstart_know_each_providers_key() {
    let (docs, quickstart) = (read("docs/models.md"), read("deploy/quickstart"));
    for provider in Provider::VARIANTS {
        let preset = provider.preset();
        let row = docs
            .lines()
            .find(|line| line.starts_with(&format!("| `{provider}` |")))
            .unwrap();
        for fact in [preset.key_variable, preset.model, preset.base_url]
            .into_iter()
            .flatten()
        {
            assert!(row.contains(fact), "{row}");
        }
        let line = preset
            .key_variable
            .map(|variable| format!("\n{:<12}{variable}\n", provider.to_string()));
        assert!(
            line.is_none_or(|line| quickstart.contains(&line)),
            "{provider}"
        );
    }
}

#[test]
fn every_row_can_be_read_and_makes_a_valid_table() {
    for row in read("crates/models/src/catalogue/models.tsv")
        .lines()
        .filter(|row| !row.starts_with('#'))
    {
        let fields: Vec<&str> = row.split('\t').collect();
        let model = config(&format!(
            "provider = '{}'\nmodel = '{}'",
            fields[0], fields[1]
        ));
        assert_eq!(model.context().to_string(), fields[2], "{row}");
        assert_eq!(
            model.price.is_some(),
            fields.get(6).is_some_and(|price| !price.is_empty()),
            "{row}"
        );
        assert!((1..model.context()).contains(&model.max_output()), "{row}");
    }
}

#[test]
fn the_config_wins_and_an_unknown_model_has_its_providers_defaults() {
    let facts = |table: &str| {
        let model = config(table);
        (
            model.context(),
            model.max_output(),
            model.price.map(|price| price.input),
            model.takes("image/png"),
        )
    };
    let listed = "provider = 'openai'\nmodel = 'gpt-4o'\n";
    assert_eq!(facts(listed), (128_000, 16_384, Some(2.5), true));
    let own = "context = 9000\nmax_output = 7\nmedia = []\nprice = { input = 9.0, output = 9.0 }";
    assert_eq!(
        facts(&format!("{listed}{own}")),
        (9000, 7, Some(9.0), false)
    );
    assert_eq!(
        facts("provider = 'openai'\nmodel = 'novel'"),
        (128_000, 32_000, None, true)
    );
    assert_eq!(
        facts("base_url = 'http://host'\nmodel = 'deepseek-r1'"),
        (128_000, 4096, None, false)
    );
}

#[tokio::test]
async fn check_names_a_model_that_has_been_shut_down() {
    let project = Project::new("[models.default]\nprovider = 'openai'\nmodel = 'gpt-5-mini'\n");
    let shown = project.cli(&["check"]).await;
    assert!(
        shown.code == 0 && shown.stdout.contains("shut down on 2026-12-11"),
        "{shown:#?}"
    );
}

#[tokio::test]
async fn a_dollar_limit_works_with_a_name_from_the_environment() {
    let model = FakeModel::script_on(
        Protocol::Responses,
        vec![Answer::text("Fine.").usage(1000, 100)],
    )
    .await;
    let table = model
        .config_of("openai", "NAME")
        .replace("\"NAME\"", "{ env = 'MODEL' }");
    let receiver = Server::answering("").await;
    let unset = || project(&model, &receiver, &table, "limits = { usd = 1.0 }");
    assert_eq!(unset().cli(&["check"]).await.code, 0);
    let unlisted = unset().env("MODEL", "novel").cli(&["serve"]).await;
    assert!(unlisted.stderr.contains("needs a `price`"), "{unlisted:#?}");

    let daemon = unset().env("MODEL", "gpt-6.1-terra").serve().await;
    let run = daemon.ended(&daemon.task("Answer.").await, "done").await;
    assert_eq!(run["usage"]["usd"], 0.0015);
}

#[tokio::test]
async fn cache_writes_and_long_prompts_cost_more() {
    let own = "price = { input = 2.0, output = 0.0 }";
    let tiered =
        "price = { input = 2.0, output = 0.0, long = { above = 1000, input = 4.0, output = 0.0 } }";
    for (name, keys, plain, written, usd) in [
        ("novel", own, 0, 100_000, 0.25),
        ("novel", tiered, 100_000, 0, 0.4),
        ("claude-haiku-5-5", "", 100_000, 0, 0.01),
        ("claude-haiku-5-5", "", 100_000, 100_000, 0.1125),
    ] {
        let usage = json!({"input_tokens": plain, "cache_creation_input_tokens": written});
        let reply = json!({"content": [{"type": "text", "text": "Fine."}], "usage": usage});
        let model =
            FakeModel::script_on(Protocol::Anthropic, vec![Answer::status(200, reply)]).await;
        let table = model.config_of("anthropic", name) + keys;
        let run = Rig::with(model, &table, "").await.run(0).await;
        assert_eq!(run["usage"]["usd"], usd, "{name} {keys}");
    }
}

#[tokio::test]
async fn the_default_output_limit_makes_way_for_tight_limits() {
    for (limits, expected) in [
        ("", 32_000..=32_000),
        ("tokens = 8000", 4096..=4096),
        ("tokens = 60000", 14_000..=15_000),
        ("usd = 0.1", 4096..=4096),
        ("tokens_per_day = 9000", 4096..=4096),
        ("usd_per_day = 0.1", 4096..=4096),
    ] {
        let model = FakeModel::script_on(Protocol::Responses, vec![Answer::text("Fine.")]).await;
        let table = model.config_of("openai", "novel") + "price = { input = 3.0, output = 15.0 }";
        let rig = Rig::with(model, &table, &format!("limits = {{ {limits} }}")).await;
        assert_done(&rig.run(0).await, "Fine.");
        let limit = rig.model.requests()[0].body["max_output_tokens"]
            .as_u64()
            .unwrap();
        assert!(expected.contains(&limit), "{limits}: {limit}");
    }
}
