//! Limits are on by default, and hold across restarts and concurrent runs.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Rig, assert_has, assert_has_all, call, text};
use crate::support::model::{Answer, Seen};
use crate::support::{clear_of_midnight, eventually, records};

/// Each call reserves a dollar, and its answer says what it really costs.
const DEAR: &str = "max_output = 1000\nprice = { input = 0, output = 1000 }";

fn never_done(seen: &Seen) -> Answer {
    match seen.tools_allowed {
        true if seen.last.contains("resumed") => Answer::text("Done after all."),
        true => call("look", seen.turn),
        false => Answer::text("I got half way."),
    }
}

#[tokio::test]
async fn the_step_limit_gives_a_last_turn_without_tools_and_a_retry_goes_on() {
    let rig = Rig::new(never_done).await;
    let daemon = rig.serve("tools = ['look']").await;
    let id = daemon.task("go").await;
    let failed = daemon.ended(&id, "failed").await;

    assert_eq!((rig.paths().len(), rig.model.requests().len()), (30, 31));
    assert_has_all(
        text(&rig.ops.wait_for_kind("alert", 1).await[0]["text"]),
        &["limit of 30 steps", "I got half way."],
    );

    daemon.json(&["runs", "retry", &id]).await;
    let done = daemon.ended(&id, "done").await;
    let before = failed["journal"].as_array().unwrap();
    assert_eq!(
        done["journal"].as_array().unwrap()[..before.len()],
        before[..]
    );
    assert_eq!(rig.last().results.len(), 30);
    assert_eq!(rig.ops.wait_for_kind("result", 1).await[0]["id"], id);
}

#[tokio::test]
async fn cycles_get_one_warning_and_then_a_stop() {
    for (period, turns) in [(1, 5), (2, 6), (4, 12)] {
        let rig = Rig::new(move |seen| call("look", seen.turn % period)).await;
        let daemon = rig.serve("tools = ['look']").await;
        let run = daemon.ended(&daemon.task("go").await, "failed").await;

        assert_has(text(&run["reason"]), "repeated the same calls");
        assert_eq!(rig.last().text.matches("You are repeating").count(), 1);
        assert_eq!(rig.model.requests().len(), turns, "period {period}");
    }
}

#[tokio::test]
async fn polling_that_sees_change_is_no_cycle() {
    let tool =
        crate::support::Server::start(async |request| format!("{} percent", request.index)).await;
    let rig = Rig::new(|seen| {
        if seen.turn < 10 {
            call("look", 1)
        } else {
            Answer::text("Done.")
        }
    })
    .await
    .with_tool(tool);
    let daemon = rig.serve("tools = ['look']").await;

    assert!(
        records(
            &daemon.ended(&daemon.task("go").await, "done").await,
            "noted"
        )
        .is_empty()
    );
}

#[tokio::test]
async fn working_time_ends_a_run_even_in_the_middle_of_a_call() {
    let rig = Rig::script([Answer::hang()]).await;
    let daemon = rig.serve("limits = { time = '300ms' }").await;

    assert_has(
        text(&daemon.ended(&daemon.task("go").await, "failed").await["reason"]),
        "working time limit of 300ms",
    );
}

#[tokio::test]
async fn no_call_is_made_that_could_pass_the_run_s_tokens_or_dollars() {
    for (limits, reason) in [
        ("tokens = 2900", "2900 tokens"),
        ("usd = 2.9", "dollar limit of $2.90"),
    ] {
        let rig = Rig::new(|seen| call("look", seen.turn).usage(10, 1000)).await;
        let project = rig.project("", &format!("tools = ['look']\nlimits = {{ {limits} }}"));
        let daemon = project.with("models.default", DEAR).serve().await;
        let run = daemon.ended(&daemon.task("go").await, "failed").await;

        assert_has(text(&run["reason"]), reason);
        assert_eq!(run["usage"]["usd"], 2.0);
    }
}

#[tokio::test]
async fn of_twenty_runs_at_once_only_those_with_room_in_the_day_s_budget_call() {
    clear_of_midnight().await;
    let release = CancellationToken::new();
    let rig = Rig::script([Answer::text("Done.").usage(10, 1000).after(release.clone())]).await;
    let mut daemon = rig
        .project("", "limits = { usd_per_day = 1.5 }")
        .with("models.default", DEAR)
        .serve()
        .await;
    for _ in 0..20 {
        daemon.task("go").await;
    }
    let count = async |daemon: &crate::support::Daemon, reason: &str, wanted: usize| {
        eventually(reason, async || {
            let runs = daemon.api(&format!("runs?search={reason}")).await;
            (runs.as_array().unwrap().len() == wanted).then_some(())
        })
        .await;
    };
    count(&daemon, "reserved", 19).await;
    release.cancel();
    count(&daemon, "is spent", 19).await;
    assert_has(
        text(&rig.ops.wait_for_kind("alert", 1).await[0]["text"]),
        "daily budget of `worker` ($1.50)",
    );
    assert_eq!(daemon.api("status").await["spend"][0]["usd"], 1.0);

    assert!(daemon.stop().await.success());
    daemon.start().await;
    count(&daemon, "is spent", 19).await;
    assert_eq!(rig.model.requests().len(), 1);

    daemon.write(
        "agent.toml",
        daemon
            .read("agent.toml")
            .replace("usd_per_day = 1.5", "usd_per_day = 50"),
    );
    daemon.reload().await;
    rig.ops.wait_for_kind("result", 20).await;
    assert_eq!(rig.ops.of_kind("alert").len(), 1);
}

#[tokio::test]
async fn a_reservation_lost_in_a_crash_counts_as_spent() {
    clear_of_midnight().await;
    let rig = Rig::new(|seen| {
        if seen.index == 0 {
            Answer::hang()
        } else {
            Answer::text("Done.").usage(10, 250)
        }
    })
    .await;
    let mut daemon = rig
        .project("", "")
        .with("models.default", DEAR)
        .serve()
        .await;
    let id = daemon.task("go").await;
    rig.model.wait_for(1).await;
    daemon.kill_and_restart().await;

    assert_eq!(daemon.ended(&id, "done").await["usage"]["usd"], 1.25);
    assert_eq!(daemon.api("status").await["spend"][0]["usd"], 1.25);
}

#[tokio::test]
async fn a_reply_without_counts_is_estimated_and_not_free() {
    let bare = json!({ "choices": [{ "finish_reason": "stop", "message": { "role": "assistant", "content": "Done." } }] });
    let rig = Rig::script([Answer::status(200, bare)]).await;
    let daemon = rig.serve("").await;
    let run = daemon
        .ended(&daemon.task(&"word ".repeat(1000)).await, "done")
        .await;

    assert!(
        (1000..2500).contains(&run["usage"]["input_tokens"].as_u64().unwrap()),
        "{}",
        run["usage"]
    );
    assert_eq!(run["usage"]["output_tokens"], 2);
}

#[tokio::test]
async fn events_over_the_rate_limit_are_stored_as_skipped_with_one_alert() {
    let rig = Rig::script([Answer::text("Done.")]).await;
    let daemon = rig
        .project("rate_limit = { runs = 2, window = '3650d' }", "")
        .serve()
        .await;
    for status in ["done", "done", "skipped", "skipped"] {
        daemon.ended(&daemon.task("go").await, status).await;
    }

    assert_eq!(rig.model.requests().len(), 2);
    assert_has(
        text(&rig.ops.wait_for_kind("alert", 1).await[0]["text"]),
        "over its `rate_limit`",
    );
    assert_eq!(daemon.api("outbox").await.as_array().unwrap().len(), 3);
}
