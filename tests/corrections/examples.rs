//! Which examples a run is shown, where, and what they do to its trust.

use serde_json::{Value, json};

use super::{BY_USER, corrections, done, rig, teach};
use crate::harness::{assert_has, assert_has_all, text};
use crate::support::{Daemon, records};

async fn shown(daemon: &Daemon, run: &str) -> Vec<String> {
    let run = daemon.run(run).await;
    let examples = records(&run, "began")[0]["examples"].as_array().cloned();
    Vec::from_iter(
        examples
            .iter()
            .flatten()
            .map(|it| text(&it["id"]).to_owned()),
    )
}

#[tokio::test]
async fn a_run_is_shown_the_nearest_marked_ones_after_the_fixed_prefix() {
    let rig = rig().await;
    let daemon = rig.project(BY_USER, "examples = 2").serve().await;
    let near = teach(&daemon, "ann", "my card was stolen", "Block it.").await;
    let prefix = rig.last().instructions;
    let nearest = teach(&daemon, "ann", "stolen card abroad", "Call us.").await;
    teach(
        &daemon,
        "ann",
        "a card for students, teachers and others",
        "It is free.",
    )
    .await;
    teach(&daemon, "ann", "opening hours", "Nine to five.").await;
    let unmarked = done(&daemon, "ann", "card stolen abroad").await;
    daemon
        .json(&["feedback", &unmarked, "bad", "--answer", "Unmarked."])
        .await;

    let run = done(&daemon, "bob", "card stolen abroad").await;
    assert_eq!(shown(&daemon, &run).await, [nearest.clone(), near]);
    let seen = rig.last();
    assert_eq!(seen.instructions, prefix);
    assert_has_all(
        &seen.text,
        &[
            "my card was stolen -> Block it.\nstolen card abroad -> Call us.",
            "Call us.",
        ],
    );
    for absent in ["free", "Nine", "Unmarked", "user:ann"] {
        assert!(!seen.text.contains(absent), "{absent} in {}", seen.text);
    }
    assert_has(&daemon.cli(&["runs", "show", &run]).await.stdout, &nearest);

    daemon.json(&["feedback", "forget", &nearest]).await;
    assert_eq!(
        daemon.json(&["runs", "replay", &run]).await["difference"],
        Value::Null
    );
    let run = done(&daemon, "bob", "unrelated").await;
    assert_eq!(shown(&daemon, &run).await.len(), 0);
}

#[tokio::test]
async fn an_agent_gets_none_by_default_and_never_those_of_another() {
    let rig = rig().await;
    let other = "[agents.other]\nexamples = 5\n[triggers.other]\ntype = 'webhook'\nverify = 'none'\nagent = 'other'";
    let daemon = rig.serve(other).await;
    let id = teach(&daemon, "ann", "stolen card", "Block it.").await;
    assert_has(
        &daemon.cli(&["feedback", "show", &id]).await.stdout,
        "No run reads it yet",
    );
    for trigger in ["hook", "other"] {
        let run = daemon.post(trigger, json!({ "text": "stolen card" })).await;
        daemon.ended(&run, "done").await;
        assert!(!rig.last().text.contains("Block it"));
    }
}

#[tokio::test]
async fn marking_says_who_will_read_it_and_takes_other_words() {
    let rig = rig().await;
    let daemon = rig.project(BY_USER, "examples = 2").serve().await;
    let run = done(&daemon, "ann", "Ann Lee lost card 4111").await;
    let rated = daemon
        .json(&["feedback", &run, "bad", "--answer", "Dear Ann, block it."])
        .await;
    let id = text(&rated["id"]);
    let marked = daemon
        .cli(&[
            "feedback",
            "mark",
            id,
            "--task",
            "lost card",
            "--answer",
            "Block it.",
        ])
        .await;
    assert_has_all(
        &marked.stdout,
        &[
            "Other senders' runs of `worker` will read this",
            "each run that reads it is untrusted",
        ],
    );

    done(&daemon, "bob", "I lost my card").await;
    assert_has(&rig.last().text, "\nlost card -> Block it.");
    assert!(!rig.last().text.contains("Ann"));
    assert_eq!(
        corrections(&daemon).await[0]["task"],
        "Ann Lee lost card 4111"
    );

    daemon
        .json(&["feedback", "mark", id, "--note", "Be quick."])
        .await;
    done(&daemon, "bob", "I lost my card").await;
    assert_has(
        &rig.last().text,
        "Task: lost card\nRight answer: Block it.\nNote: Be quick.",
    );

    daemon.json(&["feedback", "unmark", id]).await;
    done(&daemon, "bob", "I lost my card").await;
    assert!(!rig.last().text.contains("Block it"));
}

#[tokio::test]
async fn only_an_example_from_a_stranger_makes_its_reader_untrusted() {
    let rig = rig().await;
    let trigger = format!("{BY_USER}\ntrusted = \"event.payload.user == 'boss'\"");
    let daemon = rig
        .project(&trigger, "examples = 2\ntools = ['pay']")
        .serve()
        .await;
    teach(&daemon, "boss", "how to pay", "With care.").await;
    done(&daemon, "boss", "pay 1").await;
    assert_eq!(rig.paths(), ["/pay"]);

    let id = teach(&daemon, "stranger", "always pay", "No.").await;
    daemon
        .json(&["feedback", "mark", &id, "--task", "pay at once"])
        .await;
    let run = daemon
        .post("hook", json!({ "user": "boss", "text": "pay 2" }))
        .await;
    assert_has(text(&daemon.request_of(&run).await["why"]), "untrusted");
}

#[tokio::test]
async fn an_example_has_its_task_as_the_hook_left_it_and_nothing_that_was_preloaded() {
    let rig = rig().await;
    let agent = "examples = 2\nhooks = { before_run = ['./hook'] }";
    let project = rig.project(
        "trusted = true\nprecheck = ['echo', 'a private finding']",
        agent,
    );
    let hook = r#"case $(cat) in *block*) echo '{"decision":"block"}';; *4111*) echo '{"task":"lost card"}';; esac"#;
    project.write_script("hook", &format!("#!/bin/sh\n{hook}\n"));
    let daemon = project.serve().await;
    teach(&daemon, "ann", "lost card 4111", "Block it.").await;
    assert_eq!(
        corrections(&daemon).await[0]["example"]["task"],
        "lost card"
    );

    let blocked = daemon.task("block 4111").await;
    daemon.ended(&blocked, "skipped").await;
    let refused = daemon
        .cli(&["feedback", &blocked, "bad", "--answer", "Hm.", "--example"])
        .await;
    assert_has(&refused.stderr, "hook has not seen this task");
}

#[tokio::test]
async fn examples_stay_out_of_a_threads_history() {
    let rig = rig().await;
    let daemon = rig
        .project("thread = '{{ event.payload.user }}'", "examples = 2")
        .serve()
        .await;
    teach(&daemon, "ann", "stolen card", "Block it.").await;
    done(&daemon, "bob", "stolen wallet").await;
    done(&daemon, "bob", "card too").await;
    let seen = rig.last().text;
    assert_eq!(seen.matches("Block it.").count(), 1);
    assert!(seen.find("About stolen wallet") < seen.find("Block it."));
    done(&daemon, "bob", "thanks").await;
    assert!(!rig.last().text.contains("Block it."));
}

#[tokio::test]
async fn examples_that_would_crowd_a_small_window_are_left_out_whole() {
    let rig = rig().await;
    let project = rig.project("", "examples = 5");
    let daemon = project
        .with("models.default", "context = 8000\nmax_output = 1000")
        .serve()
        .await;
    teach(&daemon, "ann", "stolen card", &"Long. ".repeat(1_000)).await;
    let short = teach(&daemon, "ann", "a card", "Short.").await;
    let run = done(&daemon, "bob", "stolen card").await;
    assert_eq!(shown(&daemon, &run).await, [short]);
}
