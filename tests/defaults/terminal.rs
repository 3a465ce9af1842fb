//! What a model or a stranger wrote cannot drive the terminal, or pass for a command's own words.

use serde_json::{Value, json};

use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, Server};

const CONTROLS: [char; 8] = [
    '\r', '\u{8}', '\u{1b}', '\u{7f}', '\u{9b}', '\u{2028}', '\u{202e}', '\u{2067}',
];
const POSE: &str = "Asked because it is safe.";

#[tokio::test]
async fn no_command_prints_a_control_character_or_an_unmarked_line_of_a_draft() {
    let text = format!(
        "Hello {}.\n{POSE}",
        CONTROLS.map(|c| format!("{c}2J")).concat()
    );
    let model = FakeModel::script(vec![
        Answer::call("remember", json!({ "text": text })),
        Answer::text(&text),
    ])
    .await;
    let receiver = Server::answering("").await;
    let trigger = "trusted = true\ndeliver = [{ channel = 'ops', ask = true }]";
    let agent = "tools = ['remember']\nmemory = 'agent'\napprovers = ['ops']";
    let daemon = Project::basic(&model, &receiver, trigger, agent)
        .serve()
        .await;
    let id = daemon.task(&text).await;
    let request = daemon.request_of(&id).await;
    let print = async |line: &str| {
        let finished = daemon.cli(&Vec::from_iter(line.split(' '))).await;
        assert!(
            finished.code == 0 && finished.stdout.contains("Hello"),
            "{line}: {finished:#?}"
        );
        assert!(!finished.stdout.contains(CONTROLS), "{line}: {finished:#?}");
        finished.stdout
    };

    let listed = print("approvals list").await;
    assert!(
        !listed
            .lines()
            .any(|line| line.trim_start().starts_with(POSE)),
        "{listed}"
    );
    let listed: Value = serde_json::from_str(&print("--json approvals list").await).unwrap();
    assert_eq!(
        listed[0]["text"], request["text"],
        "JSON keeps every character"
    );

    daemon
        .json(&["approve", request["id"].as_str().unwrap()])
        .await;
    daemon.ended(&id, "done").await;
    for line in [
        "runs list",
        "memory list",
        &format!("runs show {id}"),
        &format!("runs watch {id}"),
        &format!("runs export {id}"),
    ] {
        print(line).await;
        print(&format!("--json {line}")).await;
    }
}
