//! The documents that are made from the code, and the configs and commands that the manual shows.

mod guides;
mod links;
mod pages;
mod reader;

use std::fs;

use serde_json::{Value, json};

use self::pages::{Block, blocks, files, pages};
use crate::support::{Project, repository};

async fn reference(words: &[&str]) -> String {
    let printed = Project::new("")
        .cli(&[&["reference"], words].concat())
        .await;
    assert_eq!(printed.code, 0, "{printed:#?}");
    printed.stdout
}

/// The loader's complaints about keys and values. A fragment may lack keys and name what it does not define.
fn misfits(fragment: &str) -> Vec<String> {
    let project = Project::new("");
    project.write("agent.toml", fragment);
    if let Err(error) = fragment.parse::<toml::Table>() {
        return vec![error.to_string()];
    }
    let is_about_shape = |message: &String| {
        let starts = [
            "unknown key",
            "unknown value",
            "unknown type",
            "expected ",
            "invalid ",
            "it must be at ",
        ];
        starts.iter().any(|start| message.starts_with(start))
            || [
                "is not a length of time",
                "is not a size",
                "is not an IP address",
            ]
            .iter()
            .any(|words| message.contains(words))
    };
    let findings = nightdesk_config::load(&project.path("agent.toml")).err();
    let findings = findings.into_iter().flat_map(|findings| findings.list);
    findings
        .filter(|finding| is_about_shape(&finding.message))
        .map(|finding| format!("{}: {}", finding.key, finding.message))
        .collect()
}

/// A table that leaves its `type` out must be right for one of them.
fn misfits_of_any_type(fragment: &str) -> Vec<String> {
    let (Ok(mut file), schema) = (
        fragment.parse::<toml::Table>(),
        nightdesk_config::Config::schema(),
    ) else {
        return misfits(fragment);
    };
    for section in ["triggers", "channels", "tools"] {
        let forms = schema["properties"][section]["additionalProperties"]["oneOf"].as_array();
        let kinds = forms
            .unwrap()
            .iter()
            .map(|form| &form["properties"]["type"]["const"]);
        let tables = file.get_mut(section).and_then(toml::Value::as_table_mut);
        for (name, table) in tables
            .into_iter()
            .flatten()
            .filter(|(_, table)| table.get("type").is_none())
        {
            let typed = kinds.clone().map(|kind| {
                let mut typed = json!(table);
                typed["type"] = kind.clone();
                toml::Value::try_from(typed).unwrap()
            });
            let alone = |typed: &toml::Value| toml::to_string(&json!({ section: { name: typed } }));
            *table = typed
                .min_by_key(|typed| misfits(&alone(typed).unwrap()).len())
                .unwrap();
        }
    }
    misfits(&file.to_string())
}

#[tokio::test]
async fn the_generated_pages_are_fresh() {
    for (document, file) in [
        ("config", "docs/config.md"),
        ("schema", "docs/agent.schema.json"),
    ] {
        let stored = fs::read_to_string(repository().join(file)).unwrap_or_default();
        assert!(
            stored == reference(&[document]).await,
            "{file} is stale; run `cargo run -q -- reference {document} > {file}`"
        );
    }
}

#[tokio::test]
async fn the_reference_has_every_key_and_says_what_each_means() {
    fn keys<'a>(schema: &'a Value, found: &mut Vec<&'a String>) {
        found.extend(
            schema["properties"]
                .as_object()
                .into_iter()
                .flat_map(|all| all.keys()),
        );
        match schema {
            Value::Object(parts) => parts.values().for_each(|part| keys(part, found)),
            Value::Array(parts) => parts.iter().for_each(|part| keys(part, found)),
            _ => {}
        }
    }
    let (schema, page, mut found) = (
        nightdesk_config::Config::schema(),
        reference(&["config"]).await,
        Vec::new(),
    );
    keys(&schema, &mut found);
    let forms = |key| {
        [
            format!("`{key}`"),
            format!(".{key}`"),
            format!("`[{key}"),
            format!("{key} = "),
        ]
    };
    found.retain(|key| !forms(*key).iter().any(|form| page.contains(form)));
    assert_eq!(found, [""; 0]);
    let unexplained: Vec<_> = page.lines().filter(|line| line.ends_with("|  |")).collect();
    assert_eq!(unexplained, [""; 0]);
}

#[tokio::test]
async fn every_example_passes_check_and_fits_the_schema() {
    let schema = serde_json::from_str(&reference(&["schema"]).await).unwrap();
    let validator = jsonschema::validator_for(&schema).unwrap();
    assert!(!validator.is_valid(&json!({ "daemon": { "workers": "many" } })));
    let mut configs = files("examples", |name| name == "agent.toml");
    configs.push(repository().join("agent.toml"));
    assert!(configs.len() > 3);

    for file in configs {
        let flags = ["check", "--config", file.to_str().unwrap()];
        let checked = Project::new("").cli(&flags).await;
        assert_eq!(checked.code, 0, "{checked:#?}");
        let config: toml::Table = fs::read_to_string(&file).unwrap().parse().unwrap();
        let errors = nightdesk_core::run::schema_errors(&validator, &json!(config));
        assert_eq!(errors, None, "{}", file.display());
    }
}

#[test]
fn the_manuals_toml_has_real_keys_of_the_right_shape() {
    let mut blocks = Vec::from_iter(pages().iter().flat_map(|page| blocks(page)));
    blocks.retain(|block| block.language == "toml");
    assert!(blocks.len() > 10);
    let wrong = blocks.iter().flat_map(|Block { place, code, .. }| {
        let misfits = misfits_of_any_type(code).into_iter();
        misfits.map(move |misfit| format!("{place}: {misfit}"))
    });
    let wrong: Vec<_> = wrong.collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_wrong_fragment_would_be_noticed() {
    for wrong in [
        "[agents.a]\ntool = ['x']",
        "[agents.a]\ntools = 'x'",
        "[daemon]\nretention = 'long'",
        "[daemon]\nmax_workspace = 'big'",
        "[daemon]\nlisten = 'here'",
        "[daemon]\nworkers = 0",
        "[triggers.a]\ntype = 'cron'",
        "[triggers.a]\non_new = 'wait'",
        "[triggers.a]\ncorn = '* * * * *'",
        "[agents.a",
    ] {
        assert!(!misfits_of_any_type(wrong).is_empty(), "{wrong}");
    }
    assert_eq!(
        misfits_of_any_type("[triggers.a]\ntimezone = 'UTC'\nagent = 'b'"),
        [""; 0]
    );
}

#[tokio::test]
async fn the_man_page_and_the_completions_know_the_nested_commands() {
    let man = reference(&["man"]).await;
    assert!(man.contains(".SS \"nightdesk runs fork\"") && man.contains(r"\-\-ablate"));
    assert!(!man.contains("nightdesk reference"));

    let project = Project::new("");
    project.write("bash", reference(&["completions", "bash"]).await);
    let ask = ". ./bash; COMP_WORDS=(nightdesk runs fo); COMP_CWORD=2; _nightdesk nightdesk fo runs; echo $COMPREPLY";
    let completed = project.program("bash").args(["-c", ask]).output().await;
    assert_eq!(completed.unwrap().stdout, b"fork\n");
}
