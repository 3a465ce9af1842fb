//! What weak models get wrong, and the loop puts right.

use serde_json::json;

use super::{Rig, assert_has, call};
use crate::support::Server;
use crate::support::model::{Answer, Seen};

const INTENT: &str = "output = { type = 'object', required = ['intent'], additionalProperties = false, properties = { intent = { type = 'string' } } }";

#[tokio::test]
async fn an_agent_with_an_output_and_no_tools_is_held_to_its_schema_and_can_still_skip() {
    let rig = Rig::new(|seen| Answer::text(seen.task.lines().next().unwrap())).await;
    let daemon = rig.serve(INTENT).await;
    for answer in [
        json!({ "intent": "card" }),
        json!({ "intent": "card", "nothing_to_do": false }),
    ] {
        let run = daemon
            .ended(&daemon.task(&answer.to_string()).await, "done")
            .await;
        assert_eq!(
            (&run["output"], &run["text"]),
            (&json!({ "intent": "card" }), &json!(r#"{"intent":"card"}"#))
        );
    }
    let seen = rig.last();
    assert!(seen.tools.is_empty());
    assert_has(&seen.body["response_format"].to_string(), "intent");
    assert_has(&seen.instructions, "nothing_to_do");
    daemon
        .ended(
            &daemon
                .task(r#"{"intent": "", "nothing_to_do": true}"#)
                .await,
            "skipped",
        )
        .await;

    let fenced = daemon.task(r#"```json {"intent": "card"} ```"#).await;
    assert_eq!(
        daemon.ended(&fenced, "done").await["text"],
        r#"{"intent": "card"}"#
    );
    let unclear = daemon
        .task(r#"{"intent": "card", "nothing_to_do": "true"}"#)
        .await;
    daemon.ended(&unclear, "failed").await;

    let daemon = rig
        .serve("output = { type = 'string', enum = ['card', 'loan'] }")
        .await;
    daemon.ended(&daemon.task("null").await, "skipped").await;
    daemon.ended(&daemon.task("\"loan\"").await, "done").await;
}

#[tokio::test]
async fn arguments_in_quotes_are_read_where_the_schema_takes_no_text() {
    let quoted = json!({ "ids": "[4, \"9\"]", "filter": "{\"open\": true}", "limit": "5", "note": "[1]", "either": "7" });
    let calls = Answer::calls([("find", quoted), ("find", json!({ "limit": "five" }))]);
    let rig = Rig::script([calls, Answer::text("Over.")]).await;
    let agent = format!(
        "tools = ['find']\n[tools.find]\ntype = 'http'\nurl = '{}'\ndescription = 'Finds.'\n[tools.find.parameters.properties]\n\
         ids = {{ type = 'array', items = {{ type = 'integer' }} }}\nfilter = {{ type = 'object' }}\nlimit = {{ type = 'integer' }}\n\
         note = {{ type = 'string' }}\neither = {{ type = ['string', 'integer'] }}",
        rig.tool.url
    );
    let daemon = rig.serve(&agent).await;
    daemon.ended(&daemon.task("Find.").await, "done").await;
    let sent = Vec::from_iter(rig.tool.received().iter().map(|request| request.json()));
    assert_eq!(
        sent,
        [
            json!({ "ids": [4, 9], "filter": { "open": true }, "limit": 5, "note": "[1]", "either": "7" })
        ]
    );
    assert_has(&rig.last().last, "Bad arguments");
}

fn wants_summary(seen: &Seen) -> bool {
    seen.last.starts_with("Summarise")
}

#[tokio::test]
async fn a_blank_or_cut_summary_erases_nothing() {
    for useless in [Answer::text(" "), Answer::text("The first fa").at_limit()] {
        let rig = Rig::new(move |seen| match seen.turn {
            _ if wants_summary(seen) => useless.clone(),
            0 => call("look", 0).saying("The code word is heron."),
            1..12 => call("look", seen.turn).saying("Let me think. ".repeat(100)),
            _ => Answer::text("Over."),
        });
        let rig = rig.await;
        let project = rig
            .project("", "tools = ['look']")
            .with("models.default", "context = 4500\nmax_output = 200");
        let daemon = project.serve().await;
        daemon.ended(&daemon.task("Work.").await, "done").await;
        assert_eq!(
            rig.model
                .requests()
                .iter()
                .filter(|seen| wants_summary(seen))
                .count(),
            2
        );
        assert_has(&rig.last().text, "heron");
    }
}

#[tokio::test]
async fn a_loaded_skill_outlasts_clearing_and_summaries() {
    let rig = Rig::new(|seen| match seen.index {
        _ if wants_summary(seen) => Answer::text("Much was looked at."),
        0 => Answer::call("load_skill", json!({ "name": "refunds" })),
        1..25 => call("look", seen.index).saying("Let me think. ".repeat(80)),
        _ => Answer::text("Over."),
    });
    let rig = rig
        .await
        .with_tool(Server::start(async |_| "row ".repeat(400)).await);
    let project = rig.project("", "tools = ['look']\nskills = ['skills']");
    let body = "Always ask for the receipt. ".repeat(20);
    project.write(
        "skills/refunds/SKILL.md",
        format!("---\nname: refunds\ndescription: Refunds.\n---\n{body}"),
    );
    let daemon = project
        .with("models.default", "context = 4500\nmax_output = 200")
        .serve()
        .await;
    daemon.ended(&daemon.task("Work.").await, "done").await;

    let requests = rig.model.requests();
    assert!(requests.iter().filter(|seen| wants_summary(seen)).count() >= 2);
    assert!(
        requests[1..]
            .iter()
            .all(|seen| seen.text.matches(body.trim()).count() == 1)
    );
}
