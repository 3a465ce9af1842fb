//! A secret that comes back from anywhere is masked before it is stored, sent or logged.

use std::fs;

use serde_json::json;

use super::kit::assert_has;
use super::puppet::{Stage, orders, results, shell};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, eventually};

const SECRET: &str = "s3cr3t/of+the-bank";
/// The part that is spelt the same in JSON and in URLs.
const TELLTALE: &str = "the-bank";

#[tokio::test]
async fn no_secret_reaches_journal_prompt_log_workspace_or_delivery() {
    let stage = Stage::new().await;
    let agent = r#"
        tools = ['leak', 'crash', 'flood', 'shell', 'notify']
        [tools.leak]
        type = 'command'
        command = ['printenv', 'KEY']
        env.KEY = { env = 'BANK_KEY' }
        [tools.crash]
        type = 'command'
        command = ['sh', '-c', 'echo "bad key $KEY" >&2; exit 1']
        env.KEY = { env = 'BANK_KEY' }
        [tools.flood]
        type = 'command'
        command = ['sh', '-c', 'yes "$KEY" | head -n 50000']
        env.KEY = { env = 'BANK_KEY' }
    "#;
    let mut project = stage.project(
        "deliver = ['ops', 'log']",
        &format!("{agent}[channels.log]\ntype = 'log'"),
    );
    for tool in ["leak", "crash", "flood"] {
        project = project.with(
            &format!("tools.{tool}"),
            "description = 'Talks too much.'\neffect = 'read'",
        );
    }
    let daemon = project
        .env("BANK_KEY", SECRET)
        .env("NIGHTDESK_LOG", "debug")
        .serve()
        .await;
    let steps = json!([
        ["leak", {}],
        ["crash", {}],
        ["flood", {}],
        shell("cat .nightdesk/*/* | sort | uniq -c")
    ]);
    let id = daemon
        .post(
            "hook",
            json!({"text": format!("My key is {SECRET}\n{}", orders(&steps))}),
        )
        .await;
    let run = daemon.ended(&id, "done").await;

    let results = results(&run);
    assert_eq!(
        results[..2],
        [
            "worked: [secret]",
            "failed: bad key [secret]\n[exit status: 1]"
        ]
    );
    assert_has(&results[2], "The whole result is in the file");
    assert_has(&results[3], "50000 [secret]");

    let prompts = stage
        .model
        .requests()
        .iter()
        .map(|seen| seen.body.to_string())
        .collect();
    let delivery = stage.ops.wait_for(1).await[0].json().to_string();
    eventually("the log channel", async || daemon.log().find("Learnt")).await;
    for (place, text) in [
        ("journal", run.to_string()),
        ("prompts", prompts),
        ("delivery", delivery),
        ("log", daemon.log()),
    ] {
        assert!(
            text.contains("[secret]") && !text.contains(TELLTALE),
            "in the {place}"
        );
    }
    // The store compresses what it keeps, and a backup does not.
    daemon.json(&["backup", "data/backup.json"]).await;
    for file in walkdir::WalkDir::new(daemon.path("data")) {
        let path = file.unwrap().into_path();
        let content = if path.is_file() {
            fs::read(&path).unwrap_or_default()
        } else {
            Vec::new()
        };
        assert!(
            !String::from_utf8_lossy(&content).contains(TELLTALE),
            "in {}",
            path.display()
        );
    }
}

#[tokio::test]
async fn a_secret_that_the_model_says_is_masked_too() {
    let stage = Stage::new().await;
    let notify = Answer::call("notify", json!({"text": SECRET}));
    let model = FakeModel::script(vec![notify, Answer::text(format!("It is {SECRET}."))]).await;
    let project = Project::basic(
        &model,
        &stage.ops,
        "secret = { env = 'KEY' }",
        "tools = ['notify']",
    );
    project.write(
        "agent.toml",
        project
            .read("agent.toml")
            .replace("verify = 'none'", "verify = 'bearer'"),
    );
    let daemon = project.env("KEY", SECRET).serve().await;
    let request = daemon
        .hook("hook")
        .bearer_auth(SECRET)
        .json(&json!({"text": "Go."}));
    let accepted: serde_json::Value = request.send().await.unwrap().json().await.unwrap();
    let run = daemon
        .ended(accepted["runs"][0].as_str().unwrap(), "done")
        .await;
    assert_eq!(run["text"], "It is [secret].");
    assert!(!run.to_string().contains(TELLTALE));
    for message in stage.ops.wait_for(2).await {
        assert_has(message.json()["text"].as_str().unwrap(), "[secret]");
    }
}

#[tokio::test]
async fn a_workspace_that_holds_a_secret_is_a_config_error() {
    let stage = Stage::new().await;
    for (workspace, code) in [(".", 2), ("keys", 2), ("desk", 0)] {
        let project = stage.project(
            "",
            &format!("tools = ['read_file']\nworkspace = '{workspace}'"),
        );
        let project = project.with(
            "tools.refund",
            "headers.Authorization = { file = 'keys/bank' }",
        );
        project.write("keys/bank", SECRET);
        let checked = project.cli(&["check"]).await;
        assert_eq!(checked.code, code, "{workspace}: {checked:?}");
    }
}
