//! Each way in which a person corrects an agent is kept, for longer than its run.

use serde_json::{Value, json};

use super::{BY_USER, DRAFTS, Store, corrections, decide, done, on, rig};
use crate::harness::{Rig, assert_has, text};
use crate::support::eventually;
use crate::support::model::Answer;

fn gist(correction: &Value) -> Value {
    json!(["kind", "task", "did", "wanted", "note"].map(|field| &correction[field]))
}

#[tokio::test]
async fn edited_and_dropped_drafts_are_kept_and_approved_ones_are_not() {
    let rig = rig().await;
    let daemon = rig
        .project(&format!("{BY_USER}\n{DRAFTS}"), "")
        .serve()
        .await;
    decide(&daemon, "fees", "approve", &[]).await;
    decide(&daemon, "rates", "answer", &["About rates"]).await;
    let run = decide(&daemon, "hours", "answer", &["Nine to five."]).await;
    decide(&daemon, "jokes", "deny", &["Not our job."]).await;

    let kept = corrections(&daemon).await;
    let expected = [
        json!(["edit", "hours", "About hours", "Nine to five.", null]),
        json!(["drop", "jokes", "About jokes", null, "Not our job."]),
    ];
    assert_eq!(Vec::from_iter(kept.iter().map(gist)), expected);
    let facts = ["run", "agent", "sender", "by", "untrusted", "example"].map(|it| &kept[0][it]);
    assert_eq!(
        json!(facts),
        json!([run, "worker", "user:ann", "cli:tester", true, null])
    );
    text(&kept[0]["at"]).parse::<jiff::Timestamp>().unwrap();
}

#[tokio::test]
async fn denied_and_changed_calls_are_kept_and_expired_ones_are_not() {
    let rig = rig().await;
    let daemon = rig.serve("ask = ['pay']").await;
    decide(&daemon, "pay 5", "approve", &["Fine."]).await;
    decide(&daemon, "pay 500", "deny", &["Too much."]).await;
    decide(&daemon, "pay 50", "approve", &["--set", "n=40"]).await;
    let kept = corrections(&daemon).await;
    assert_eq!(kept.len(), 2);
    assert_eq!(
        gist(&kept[0]),
        json!(["denial", "pay 500", "pay {\"n\":500}", null, "Too much."])
    );
    let call = json!({ "tool": "pay", "arguments": { "n": 50 }, "changed": { "n": 40 } });
    assert_eq!(
        (&kept[1]["kind"], &kept[1]["call"]),
        (&json!("change"), &call)
    );

    let daemon = rig.serve("ask = ['pay']\nwait_for_people = '100ms'").await;
    done(&daemon, "ann", "pay 5").await;
    assert_eq!(corrections(&daemon).await.len(), 0);
    let calls = &daemon.json(&["report"]).await["agents"][0]["calls"];
    assert_eq!(
        json!([calls["expired"], calls["refused"], calls["unchanged"]]),
        json!([1, 0, null])
    );
}

#[tokio::test]
async fn a_reply_after_a_hand_over_corrects_the_message_that_it_answers() {
    let rig = rig().await;
    let agent = "tools = ['hand_off']\napprovers = ['ops']";
    let daemon = rig
        .project(&format!("{BY_USER}\nthread = 'case'"), agent)
        .serve()
        .await;
    let first = daemon.task("lawyer coming").await;
    daemon
        .run_when(&first, |run| run["ended"].is_string())
        .await;
    daemon.json(&["reply", &first, "We will refund you."]).await;
    let second = daemon.task("And when?").await;
    daemon.json(&["reply", &first, "On Monday."]).await;

    let kept = corrections(&daemon).await;
    let handed_over = "No answer: it handed the conversation over";
    assert_eq!(
        gist(&kept[0]),
        json!([
            "reply",
            "lawyer coming",
            handed_over,
            "We will refund you.",
            null
        ])
    );
    assert_eq!(
        gist(&kept[1]),
        json!(["reply", "And when?", "No answer", "On Monday.", null])
    );
    assert_eq!(kept[1]["run"], second);
}

#[tokio::test]
async fn a_second_rating_replaces_the_first_and_its_example() {
    let rig = rig().await;
    let daemon = rig.serve("examples = 3").await;
    let run = done(&daemon, "ann", "hours").await;
    daemon.json(&["feedback", &run, "good", "--example"]).await;
    assert_eq!(
        corrections(&daemon).await[0]["example"]["answer"],
        "About hours"
    );
    daemon
        .json(&["feedback", &run, "bad", "--note", "Too short."])
        .await;
    let kept = corrections(&daemon).await;
    assert_eq!((kept.len(), &kept[0]["example"]), (1, &Value::Null));
    assert_eq!(
        gist(&kept[0]),
        json!(["bad", "hours", "About hours", null, "Too short."])
    );

    daemon
        .json(&["feedback", "forget", text(&kept[0]["id"])])
        .await;
    assert_eq!(corrections(&daemon).await.len(), 0);
}

#[tokio::test]
async fn a_rating_that_makes_no_sense_is_refused_and_stores_nothing() {
    let rig = Rig::script([Answer::text(r#"{"team": "sales"}"#)]).await;
    let output = "output = { type = 'object', required = ['team'], properties = { team = { enum = ['sales', 'billing'] } } }";
    let daemon = rig.serve(output).await;
    let run = done(&daemon, "ann", "my invoice").await;
    daemon.json(&["pause", "worker"]).await;
    let (waiting, long) = (daemon.task("later").await, "x".repeat(9_000));
    for (words, code, why) in [
        (vec![&*waiting, "good"], 1, "has not ended"),
        (vec![&run, "bad", "--answer", "biling"], 2, "does not fit"),
        (
            vec![&run, "bad", "--example"],
            2,
            "nothing says what was wanted",
        ),
        (
            vec![&run, "good", "--example", "--task", &long],
            2,
            "give shorter texts",
        ),
        (vec![&run, "good", "--task", "other"], 2, "needs --example"),
        (
            vec![&run, "good", "--answer", "billing"],
            2,
            "rate it `bad`",
        ),
        (vec![&run, "fine"], 2, "good, bad"),
    ] {
        let refused = daemon.cli(&[&["feedback"], &words[..]].concat()).await;
        assert_eq!(refused.code, code, "{refused:#?}");
        assert_has(&refused.stderr, why);
    }
    assert_eq!(corrections(&daemon).await.len(), 0);
    for answer in ["billing", "\"billing\"", "{ \"team\": \"billing\" }"] {
        let rated = daemon
            .json(&["feedback", &run, "bad", "--answer", answer])
            .await;
        assert_eq!(rated["wanted"], r#"{"team":"billing"}"#);
    }
}

#[tokio::test]
async fn an_edit_of_one_field_wants_the_whole_output() {
    let rig = Rig::script([Answer::text(r#"{"team":"sales","reply":"Hello."}"#)]).await;
    let trigger = "deliver = [{ channel = 'ops', ask = true, text = '{{ run.output.reply }}' }]";
    let output = "output = { type = 'object', properties = { team = {}, reply = {} } }";
    let daemon = rig.project(trigger, output).serve().await;
    decide(&daemon, "hi", "answer", &["Good morning."]).await;
    assert_eq!(
        corrections(&daemon).await[0]["wanted"],
        r#"{"team":"sales","reply":"Good morning."}"#
    );
}

async fn they_outlast_their_runs_and_a_restore(store: Store) {
    let rig = rig().await;
    let project = on(store, rig.project(DRAFTS, "examples = 1")).await;
    let mut daemon = project.serve().await;
    decide(&daemon, "opening hours", "answer", &["nine"]).await;
    let id = corrections(&daemon).await[0]["id"].clone();
    daemon.json(&["feedback", "mark", text(&id)]).await;
    daemon.stop().await;
    daemon.write(
        "agent.toml",
        daemon
            .read("agent.toml")
            .replace("[daemon]\n", "[daemon]\nretention = '1s'\n"),
    );
    daemon.start().await;
    eventually("the pruning", async || {
        (daemon.api("runs").await == json!([])).then_some(())
    })
    .await;
    let (kept, backup) = (corrections(&daemon).await, daemon.path("backup"));
    daemon.json(&["backup", backup.to_str().unwrap()]).await;

    let restored = rig.project("", "examples = 1");
    restored.json(&["restore", backup.to_str().unwrap()]).await;
    assert_eq!(corrections(&restored).await, kept);
    let case = &restored.json(&["feedback", "export"]).await[text(&id)];
    assert_eq!(case["event"]["payload"]["text"], "opening hours");
    assert_eq!(
        restored.json(&["report"]).await["agents"][0]["drafts"]["changed"],
        1
    );
    restored.json(&["resume", "all"]).await;
    done(&restored.serve().await, "bob", "your hours").await;
    assert_has(&rig.last().text, "opening hours -> nine");
}

#[tokio::test]
async fn corrections_outlast_their_runs_and_a_restore() {
    they_outlast_their_runs_and_a_restore(Store::Folder).await;
}

#[tokio::test]
async fn corrections_outlast_their_runs_and_a_restore_on_postgresql() {
    they_outlast_their_runs_and_a_restore(Store::Postgres).await;
}
