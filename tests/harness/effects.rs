//! A finished step is never done twice.

use std::sync::Arc;

use nightdesk_control::app::{App, Need, Wiring};
use nightdesk_core::event::Event;
use nightdesk_core::model::{ModelError, Reply};
use nightdesk_core::run::Mode;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::{Status, Turn};
use nightdesk_core::submission::Receipt;
use nightdesk_engine::worker::Halt;
use nightdesk_host::clock::SystemClock;
use nightdesk_host::model::{Model, Request};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Rig, assert_has, call, text};
use crate::support::model::Answer;
use crate::support::{Server, eventually, records};

async fn hangs_once() -> Server {
    Server::start(async |request| match request.index {
        0 => std::future::pending().await,
        _ => "fine",
    })
    .await
}

#[tokio::test]
async fn an_idempotent_call_in_flight_runs_again_under_the_same_key() {
    let rig = Rig::script([call("put", 1), Answer::text("Done.")])
        .await
        .with_tool(hangs_once().await);
    let mut daemon = rig.serve("tools = ['put']").await;
    let id = daemon.task("go").await;
    rig.tool.wait_for(1).await;
    daemon.kill_and_restart().await;
    daemon.ended(&id, "done").await;

    let calls = rig.tool.received();
    assert_eq!(calls.len(), 2);
    assert_eq!(calls[0].header("idempotency-key"), format!("{id}-1-0"));
    assert_eq!(
        calls[0].header("idempotency-key"),
        calls[1].header("idempotency-key")
    );
    assert_eq!(rig.model.requests().len(), 2);
}

#[tokio::test]
async fn a_once_call_in_flight_is_not_repeated_and_the_same_call_needs_approval() {
    let script = [
        call("pay", 1),
        call("pay", 2),
        call("pay", 1),
        Answer::text("Done."),
    ];
    let rig = Rig::script(script).await.with_tool(hangs_once().await);
    let mut daemon = rig.serve("tools = ['pay']").await;
    let id = daemon.task("go").await;
    rig.tool.wait_for(1).await;
    daemon.kill_and_restart().await;

    let request = daemon.request_of(&id).await;
    assert_has(&rig.last().results[0], "outcome of this call is unknown");
    assert_has(text(&request["why"]), "outcome is unknown");
    let amounts: Vec<_> = rig
        .tool
        .received()
        .iter()
        .map(|call| call.json()["n"].clone())
        .collect();
    assert_eq!(amounts, [1, 2]);
}

#[tokio::test]
async fn with_on_unknown_ask_a_person_decides_before_the_model_hears() {
    for (decision, calls, result) in [("approve", 2, "fine"), ("deny", 1, "unknown")] {
        let rig = Rig::script([call("wire", 1), Answer::text("Done.")])
            .await
            .with_tool(hangs_once().await);
        let daemon = rig
            .project("trusted = true", "tools = ['wire']")
            .with("tools.wire", "timeout = '5s'")
            .serve()
            .await;
        let id = daemon.task("go").await;
        let request = daemon.request_of(&id).await;
        assert_eq!(rig.model.requests().len(), 1);

        daemon.json(&[decision, text(&request["id"])]).await;
        daemon.ended(&id, "done").await;
        assert_eq!(rig.paths().len(), calls);
        assert_has(&rig.last().results[0], result);
    }
}

#[tokio::test]
async fn sigterm_lets_a_once_call_finish_and_a_restart_goes_on_from_there() {
    let release = CancellationToken::new();
    let gate = release.clone();
    let tool = Server::start(move |_| gate.clone().cancelled_owned()).await;
    let rig = Rig::script([call("pay", 1), Answer::text("Done.")])
        .await
        .with_tool(tool);
    let mut daemon = rig.serve("tools = ['pay']").await;
    let id = daemon.task("go").await;
    rig.tool.wait_for(1).await;

    daemon.signal(rustix::process::Signal::TERM);
    eventually("intake to close", async || {
        daemon
            .http
            .get(format!("{}/healthz", daemon.url))
            .send()
            .await
            .err()
    })
    .await;
    release.cancel();
    assert!(daemon.exited().await.success());
    assert_eq!(rig.model.requests().len(), 1);

    daemon.start().await;
    let run = daemon.ended(&id, "done").await;
    assert_eq!(records(&run, "call_finished")[0]["fate"], "worked");
    assert_eq!(rig.paths().len(), 1);
}

#[tokio::test]
async fn sigterm_does_not_wait_for_a_model_that_hangs() {
    let rig = Rig::new(|seen| {
        if seen.index == 0 {
            Answer::hang()
        } else {
            Answer::text("Done.")
        }
    })
    .await;
    let mut daemon = rig.serve("").await;
    let id = daemon.task("go").await;
    rig.model.wait_for(1).await;

    assert!(daemon.stop().await.success());
    assert_eq!(
        daemon.json(&["runs", "show", &id]).await["status"],
        "queued"
    );
    daemon.start().await;
    daemon.ended(&id, "done").await;
}

#[tokio::test]
async fn a_run_in_flight_through_three_crashes_goes_alone_and_fails_at_the_fourth() {
    let rig = Rig::new(|seen| {
        if seen.task.starts_with("poison") {
            Answer::hang()
        } else {
            Answer::text("Done.")
        }
    })
    .await;
    let mut daemon = rig.serve("").await;
    let poison = daemon.task("poison").await;
    for crashes in 1..=3 {
        rig.model.wait_for(crashes).await;
        daemon.kill_and_restart().await;
    }
    rig.model.wait_for(4).await;
    let bystander = daemon.task("other").await;
    daemon
        .run_when(&bystander, |run| run["status"] == "running")
        .await;
    assert_eq!(records(&daemon.run(&poison).await, "isolated").len(), 1);
    assert_eq!(rig.model.requests().len(), 4);
    daemon.kill_and_restart().await;

    assert_has(
        text(&daemon.ended(&poison, "failed").await["reason"]),
        "died 4 times",
    );
    daemon.ended(&bystander, "done").await;
}

struct Panics;

#[async_trait::async_trait]
impl Model for Panics {
    async fn reply(&self, _: &Request<'_>) -> Result<Reply, ModelError> {
        panic!("a planted fault")
    }

    async fn probe(&self) -> anyhow::Result<()> {
        Ok(())
    }
}

#[tokio::test]
async fn a_panic_fails_its_run_and_goes_no_further() {
    let rig = Rig::script([Answer::text("Unused.")]).await;
    let project = rig.project("", "");
    let config = nightdesk_config::load(&project.path("agent.toml"))
        .unwrap()
        .config;
    let app = App::open(
        config.clone(),
        Need::Nothing,
        Secrets::default(),
        Arc::new(SystemClock),
    )
    .await
    .unwrap();
    let mut wiring = Wiring::connect(
        config.clone(),
        Need::Everything,
        &app.environment,
        &app.store,
    )
    .unwrap();
    wiring
        .components
        .models
        .insert("default".to_owned(), Arc::new(Panics));
    app.rewire(wiring);
    let event = Event::new(
        "1".to_owned(),
        "hook",
        "test",
        app.now(),
        json!({ "text": "go" }),
    );
    let Ok(Receipt::Stored { run }) = app
        .intake("hook")
        .fire(event.into(), Mode::Live, None)
        .await
    else {
        panic!("no run was stored");
    };

    let id = run.parse().unwrap();
    let halt = app
        .workers(CancellationToken::new())
        .work_on_one(id, Turn::Respect);
    assert_eq!(halt.await, Ok(Some(Halt::Ended)));
    let row = app.store.run(id).await.unwrap().unwrap();
    assert_eq!(
        (row.status, row.reason.as_deref()),
        (Status::Failed, Some("the worker panicked: a planted fault"))
    );
    assert_eq!(app.store.counts().await.unwrap().pending_deliveries, 1);
}

#[tokio::test]
async fn a_run_keeps_its_instructions_but_loses_a_tool_at_once() {
    let release = CancellationToken::new();
    let rig = Rig::script([call("pay", 1).after(release.clone()), Answer::text("Done.")]).await;
    let daemon = rig.serve("tools = ['pay']").await;
    let id = daemon.task("go").await;
    rig.model.wait_for(1).await;
    daemon.write(
        "agent.toml",
        daemon
            .read("agent.toml")
            .replace("tools = ['pay']", "")
            .replace("Do the task.", "New words."),
    );
    daemon.reload().await;
    release.cancel();
    daemon.ended(&id, "done").await;

    assert_has(&rig.last().instructions, "Do the task.");
    assert_eq!(rig.last().tools, ["pay", "finish"]);
    assert_has(&rig.last().last, "no longer available");
    assert!(rig.paths().is_empty());
}
