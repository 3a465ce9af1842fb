//! Review by a condition, and of a random share.

use serde_json::json;

use super::{done, rig};
use crate::harness::{Rig, assert_has, call, text};
use crate::support::Daemon;
use crate::support::model::Answer;

/// The request that the task waits for, if it does not end.
async fn request_for(daemon: &Daemon, body: serde_json::Value) -> Option<serde_json::Value> {
    let id = daemon.post("hook", body).await;
    let run = daemon.run_when(&id, |run| {
        run["status"] == "waiting" || run["status"] == "done"
    });
    match run.await["status"] == "done" {
        true => None,
        false => Some(daemon.request_of(&id).await),
    }
}

#[tokio::test]
async fn a_draft_is_held_if_its_condition_holds_or_cannot_be_worked_out() {
    let rig = rig().await;
    let ask = r#"deliver = [{ channel = 'ops', ask = "event.payload.amount > 100 or 'refund' in run.text" }]"#;
    let daemon = rig.project(ask, "").serve().await;
    for (body, is_held) in [
        (json!({ "text": "fees", "amount": 5 }), false),
        (json!({ "text": "fees", "amount": 500 }), true),
        (json!({ "text": "a refund", "amount": 5 }), true),
        (json!({ "text": "fees" }), true),
    ] {
        assert_eq!(
            request_for(&daemon, body.clone()).await.is_some(),
            is_held,
            "{body}"
        );
    }
    assert_eq!(rig.ops.wait_for_kind("result", 1).await.len(), 1);
}

#[tokio::test]
async fn a_share_of_tasks_is_reviewed_beside_those_that_the_condition_names() {
    let rig = rig().await;
    let ask =
        r#"deliver = [{ channel = 'ops', ask = { when = "'refund' in run.text", share = 0.5 } }]"#;
    let daemon = rig.project(ask, "").serve().await;
    let (mut held, mut sent) = (0, 0);
    while held == 0 || sent == 0 {
        match request_for(&daemon, json!({ "text": "fees" })).await {
            Some(request) => {
                assert_has(text(&request["why"]), "at random");
                held += 1;
            }
            None => sent += 1,
        }
        assert!(
            request_for(&daemon, json!({ "text": "refund" }))
                .await
                .is_some()
        );
        assert!(held + sent < 60, "{held} were held, and {sent} sent");
    }
}

#[tokio::test]
async fn a_call_that_a_spot_check_denied_cannot_slip_through_on_a_second_try() {
    let rig = Rig::new(|seen| match seen.turn {
        0..8 => call("pay", seen.turn),
        _ => Answer::text("Over."),
    })
    .await;
    let daemon = rig.serve("ask = [{ tool = 'pay', share = 0.5 }]").await;
    for _ in 0..60 {
        let paid = rig.paths().len();
        let Some(first) = request_for(&daemon, json!({ "text": "go" })).await else {
            assert_eq!(rig.paths().len(), paid + 8);
            continue;
        };
        for _ in 0..8 {
            let request = daemon.request_of(text(&first["run"])).await;
            daemon.json(&["deny", text(&request["id"])]).await;
        }
        daemon.ended(text(&first["run"]), "done").await;
        return assert_eq!(rig.paths().len(), paid);
    }
    panic!("no task was picked");
}

#[tokio::test]
async fn a_share_does_not_ease_the_guard_against_strangers() {
    let rig = rig().await;
    let agent = "ask = [{ tool = 'pay', share = 0.0 }]";
    done(&rig.serve(agent).await, "ann", "pay 1").await;
    let daemon = rig.project("", agent).serve().await;
    let request = request_for(&daemon, json!({ "text": "pay 1" })).await;
    assert_has(text(&request.unwrap()["why"]), "untrusted");
}

#[tokio::test]
async fn mistakes_in_these_settings_are_named() {
    let rig = rig().await;
    for (trigger, agent, daemon, why) in [
        (
            "",
            "ask = [{ tool = 'pay', share = 10 }]",
            "",
            "from 0 to 1",
        ),
        (
            "deliver = [{ channel = 'ops', ask = { share = -0.1 } }]",
            "",
            "",
            "from 0 to 1",
        ),
        (
            "deliver = [{ channel = 'ops', ask = { shar = 0.1 } }]",
            "",
            "",
            "share",
        ),
        (
            "deliver = [{ channel = 'ops', ask = 'args.n > 1' }]",
            "",
            "",
            "args",
        ),
        (
            "deliver = [{ channel = 'ops', feedback = true }]",
            "",
            "",
            "public_url",
        ),
        ("", "examples = 500", "", "50"),
        (
            "",
            "",
            "report = { cron = 'weekly', deliver = ['ops'] }",
            "weekly",
        ),
        (
            "",
            "",
            "report = { cron = '@weekly', deliver = ['opz'] }",
            "opz",
        ),
    ] {
        let checked = rig
            .project(trigger, agent)
            .with("daemon", daemon)
            .cli(&["check"])
            .await;
        assert_eq!(checked.code, 2, "{trigger}{agent}{daemon}: {checked:#?}");
        assert_has(&checked.stderr, why);
    }
}
