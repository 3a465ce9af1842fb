//! Calls and drafts that wait for a person.

use serde_json::{Value, json};

use super::{Rig, assert_has, assert_has_all, call, text};
use crate::support::model::Answer;
use crate::support::{Daemon, Project, eventually, records};

const ASKS: &str = "ask = ['pay']\napprovers = ['ops']";

async fn pays() -> Rig {
    Rig::script([call("pay", 7), Answer::text("Done.")]).await
}

#[tokio::test]
async fn an_approval_outlasts_a_kill_and_covers_one_call() {
    let rig = Rig::script([call("pay", 7), call("pay", 7), Answer::text("Done.")]).await;
    let mut daemon = rig.serve(ASKS).await;
    let id = daemon.task("go").await;
    let sent = rig.ops.wait_for_kind("approval", 1).await.remove(0);
    assert_has_all(text(&sent["text"]), &["`pay`", "\"n\": 7", "`ask` list"]);
    daemon.kill().await;

    let listed = daemon.json(&["approvals", "list"]).await;
    assert_eq!(
        (&listed[0]["id"], &listed[0]["arguments"]),
        (&sent["id"], &json!({ "n": 7 }))
    );
    daemon.json(&["approve", text(&sent["id"])]).await;
    assert_eq!(daemon.cli(&["approve", text(&sent["id"])]).await.code, 1);
    daemon.start().await;

    let second = daemon.request_of(&id).await;
    assert_ne!(second["id"], sent["id"]);
    daemon
        .json(&["deny", text(&second["id"]), "--note", "once is enough"])
        .await;
    let run = daemon.ended(&id, "done").await;
    assert_eq!(rig.paths(), ["/pay"]);
    assert_has_all(&rig.last().last, &["denied", "once is enough"]);
    assert_eq!(records(&run, "answered")[0]["by"], "cli:tester");
}

#[tokio::test]
async fn an_untrusted_run_reads_freely_and_changes_only_what_is_allowed() {
    let rig = Rig::new(|seen| {
        if seen.turn == 0 {
            call(seen.task.split_whitespace().next().unwrap(), 1)
        } else {
            Answer::text("Done.")
        }
    })
    .await;
    let agent = "tools = ['look', 'put', 'pay']\nask = ['wire']\nallow_untrusted = ['put', 'wire']";
    let daemon = rig
        .project("trusted = 'event.payload.vip'", agent)
        .serve()
        .await;
    for tool in ["look", "put"] {
        daemon.ended(&daemon.task(tool).await, "done").await;
    }
    daemon
        .ended(
            &daemon
                .post("hook", json!({ "text": "pay", "vip": true }))
                .await,
            "done",
        )
        .await;

    assert_has(
        text(&daemon.request_of(&daemon.task("pay").await).await["why"]),
        "untrusted",
    );
    assert_has(
        text(&daemon.request_of(&daemon.task("wire").await).await["why"]),
        "`ask` list",
    );
    assert_eq!(rig.paths(), ["/look", "/put", "/pay"]);
    assert_has(
        text(&rig.ops.wait_for_kind("alert", 1).await[0]["text"]),
        "nightdesk approve",
    );
}

#[tokio::test]
async fn reading_a_tool_that_is_not_marked_trusted_makes_a_run_untrusted() {
    let rig = Rig::script([call("look", 1), call("pay", 1), Answer::text("Done.")]).await;
    let project = rig.project("trusted = true", "tools = ['look', 'pay']");
    project.write(
        "agent.toml",
        project
            .read("agent.toml")
            .replace("trusted = true\neffect = 'read'", "effect = 'read'"),
    );
    let daemon = project.serve().await;

    assert_eq!(
        daemon.request_of(&daemon.task("go").await).await["tool"],
        "pay"
    );
}

#[tokio::test]
async fn a_condition_asks_when_it_holds_or_cannot_be_worked_out() {
    let rig = Rig::new(|seen| match seen.turn {
        0 => Answer::call(
            "pay",
            serde_json::from_str(seen.task.lines().next().unwrap()).unwrap(),
        ),
        _ => Answer::text("Done."),
    })
    .await;
    let daemon = rig
        .serve("ask = [{ tool = 'pay', when = 'args.n > 100 and event.trigger == \"hook\"' }]")
        .await;

    daemon
        .ended(&daemon.task(r#"{"n": 100}"#).await, "done")
        .await;
    daemon.request_of(&daemon.task(r#"{"n": 101}"#).await).await;
    daemon.request_of(&daemon.task("{}").await).await;
    assert_eq!(rig.paths().len(), 1);
}

#[tokio::test]
async fn a_request_reminds_once_and_expires_into_a_denial() {
    let rig = pays().await;
    let daemon = rig.serve(&format!("{ASKS}\nwait_for_people = '12s'")).await;
    daemon.ended(&daemon.task("go").await, "done").await;

    let mut sent: Vec<_> = rig
        .ops
        .wait_for_kind("approval", 2)
        .await
        .iter()
        .map(|one| text(&one["text"]).starts_with("Reminder"))
        .collect();
    sent.sort();
    assert_eq!(sent, [false, true]);
    assert_has(&rig.last().last, "expired");
    assert_eq!(
        (rig.paths().len(), daemon.api("approvals").await),
        (0, json!([]))
    );
}

async fn link(rig: &Rig, daemon: &Daemon) -> String {
    let sent = rig.ops.wait_for_kind("approval", 1).await.remove(0);
    assert_has(text(&sent["text"]), text(&sent["link"]));
    text(&sent["link"]).replace("https://desk.example.com", &daemon.url)
}

#[tokio::test]
async fn a_link_shows_on_get_decides_on_post_and_works_once() {
    let arguments = json!({ "note": "<script>alert(1)</script>\u{202e}" });
    let rig = Rig::script([Answer::call("pay", arguments), Answer::text("Done.")]).await;
    let daemon = rig
        .project("", ASKS)
        .with("daemon", "public_url = 'https://desk.example.com/'")
        .serve()
        .await;
    let id = daemon.task("go").await;
    let link = link(&rig, &daemon).await;
    let approve = async |link: &str| {
        daemon
            .http
            .post(link)
            .form(&[("decision", "approved")])
            .send()
            .await
            .unwrap()
            .status()
    };

    let page = daemon
        .http
        .get(format!("{link}?decision=approved"))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert_has_all(
        &page,
        &[
            "May worker call <code>pay</code>?",
            "&lt;script&gt;",
            "\\u202e",
        ],
    );
    assert_eq!(
        approve(&format!("{}{}", &link[..link.len() - 8], "0".repeat(8))).await,
        404
    );
    assert_eq!(daemon.api("approvals").await.as_array().unwrap().len(), 1);

    assert_eq!(approve(&link).await, 200);
    assert_eq!(approve(&link).await, 200, "as the second of two clicks");
    let deny = daemon.http.post(&link).form(&[("decision", "denied")]);
    assert_eq!(deny.send().await.unwrap().status(), 404);
    let run = daemon.ended(&id, "done").await;
    assert_eq!(
        (rig.paths().len(), text(&records(&run, "answered")[0]["by"])),
        (1, "link")
    );
    assert!(
        !run["journal"]
            .to_string()
            .contains(link.rsplit('/').next().unwrap())
    );
}

#[tokio::test]
async fn a_draft_is_approved_edited_or_dropped() {
    let rig = Rig::script([Answer::text("Dear customer")]).await;
    let daemon = rig
        .project(
            "deliver = [{ channel = 'ops', ask = true }]",
            "approvers = ['ops']",
        )
        .serve()
        .await;
    let decisions: [(&[&str], Value); 3] = [
        (&["approve"], json!("Dear customer")),
        (&["answer", "Hello"], json!("Hello")),
        (&["deny"], Value::Null),
    ];
    for (command, expected) in decisions {
        let id = daemon.task("go").await;
        let draft = daemon.request_of(&id).await;
        assert_eq!(
            (text(&draft["kind"]), text(&draft["text"])),
            ("draft", "Dear customer")
        );
        daemon
            .json(&[&[command[0], text(&draft["id"])], &command[1..]].concat())
            .await;

        let run = daemon.ended(&id, "done").await;
        let result = run["deliveries"]
            .as_array()
            .unwrap()
            .iter()
            .find(|delivery| delivery["kind"] == "result");
        assert_eq!(
            result.map_or(Value::Null, |result| result["text"].clone()),
            expected
        );
    }
}

#[tokio::test]
async fn a_steer_takes_back_a_draft_and_the_next_one_is_asked_afresh() {
    let rig = Rig::script([Answer::text("First"), Answer::text("Second")]).await;
    let daemon = rig
        .project("deliver = [{ channel = 'ops', ask = true }]", "")
        .serve()
        .await;
    let id = daemon.task("go").await;
    let first = daemon.request_of(&id).await;
    daemon.json(&["runs", "steer", &id, "Be brief."]).await;

    eventually("the second draft", async || {
        (daemon.request_of(&id).await["text"] == "Second").then_some(())
    })
    .await;
    assert_eq!(daemon.cli(&["approve", text(&first["id"])]).await.code, 1);
}

#[tokio::test]
async fn cancelling_a_waiting_run_takes_its_request_away() {
    let rig = pays().await;
    let daemon = rig.serve(ASKS).await;
    let id = daemon.task("go").await;
    daemon.request_of(&id).await;

    daemon.json(&["runs", "cancel", &id]).await;
    daemon.ended(&id, "cancelled").await;
    assert_eq!(daemon.api("approvals").await, json!([]));
}

#[tokio::test]
#[ignore = "a measurement; run it with --release"]
async fn memory_of_ten_thousand_waiting_runs() {
    use futures_util::StreamExt;
    let rig = pays().await;
    let daemon = rig.serve(ASKS).await;
    let wait_for = async |more: usize, total: usize| {
        futures_util::stream::iter(0..more)
            .for_each_concurrent(16, async |_| drop(daemon.task("go").await))
            .await;
        eventually("the runs to wait", async || {
            (rig.ops.received().len() >= total).then_some(())
        })
        .await;
        daemon.resident_kb()
    };
    let (before, after) = (wait_for(200, 200).await, wait_for(10_000, 10_200).await);

    println!("resident: {before} kB with 200 waiting runs, {after} kB with 10,200");
    assert!(after < before + 20_000);
}

/// Gives the tool `pay` the bound argument `amount`.
fn binding(rig: &Rig, agent: &str) -> Project {
    let project = rig.project("trusted = true", agent);
    let bound = "[tools.pay]\nbind.amount = '{{ event.payload.a }}'";
    project.write(
        "agent.toml",
        project.read("agent.toml").replace("[tools.pay]", bound),
    );
    project
}

#[tokio::test]
async fn an_approval_covers_only_the_bound_values_that_it_showed() {
    let rig = pays().await;
    let daemon = binding(&rig, ASKS).serve().await;
    let id = daemon
        .post("hook", json!({ "text": "go", "a": 1, "b": 2 }))
        .await;
    let first = daemon.request_of(&id).await;
    let config = daemon.read("agent.toml").replace("payload.a", "payload.b");
    daemon.write("agent.toml", config);
    daemon.reload().await;
    daemon.json(&["approve", text(&first["id"])]).await;

    let second = rig.ops.wait_for_kind("approval", 2).await.remove(1);
    assert_eq!(second["context"]["bound"], json!({ "amount": 2 }));
    assert_has(text(&second["why"]), "changed the call's bound values");
    assert!(rig.paths().is_empty());
    daemon.json(&["approve", text(&second["id"])]).await;
    daemon.ended(&id, "done").await;
    assert_eq!(
        rig.tool.received()[0].json(),
        json!({ "n": 7, "amount": 2 })
    );
}

#[tokio::test]
async fn a_condition_goes_by_the_bound_value_whatever_the_model_claims() {
    let claim = Answer::call("pay", json!({ "amount": 50 }));
    let rig = Rig::script([claim, Answer::text("Done.")]).await;
    let asks = "ask = [{ tool = 'pay', when = 'args.amount > 100' }]";
    let daemon = binding(&rig, asks).serve().await;
    let large = daemon.post("hook", json!({ "text": "go", "a": 500 })).await;
    daemon.request_of(&large).await;
    let small = daemon.post("hook", json!({ "text": "go", "a": 5 })).await;
    daemon.ended(&small, "done").await;
    let sent = Vec::from_iter(rig.tool.received().iter().map(|it| it.json()));
    assert_eq!(sent, [json!({ "amount": 5 })]);
}

#[tokio::test]
async fn nobody_is_asked_about_a_call_whose_event_lacks_a_value() {
    let rig = pays().await;
    let project = binding(&rig, ASKS);
    let in_url = (project.read("agent.toml")).replace("/pay", "/pay/{{ event.payload.shop }}");
    project.write("agent.toml", in_url);
    let daemon = project.serve().await;
    for (body, lacked) in [
        (json!({ "text": "go", "shop": "x" }), "bind.amount"),
        (json!({ "text": "go", "a": 1, "shop": "" }), "payload.shop"),
    ] {
        let run = daemon.ended(&daemon.post("hook", body).await, "done").await;
        assert_has(&run.to_string(), lacked);
    }
    assert!(rig.paths().is_empty());
    let whole = json!({ "text": "go", "a": 1, "shop": "x" });
    daemon.request_of(&daemon.post("hook", whole).await).await;
}
