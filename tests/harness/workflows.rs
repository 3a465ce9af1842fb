//! Fixed steps.

use axum::http::StatusCode;
use serde_json::json;

use super::{Rig, assert_has, assert_has_all, text};
use crate::support::model::{Answer, Seen};
use crate::support::{Daemon, Server};

fn shout(seen: &Seen) -> Answer {
    Answer::text(seen.task.lines().next().unwrap().to_uppercase())
}

async fn serve(rig: &Rig, trigger: &str, flow: &str) -> Daemon {
    rig.project(
        &format!("workflow = 'flow'\n{trigger}"),
        &format!("[workflows.flow]\n{flow}"),
    )
    .serve()
    .await
}

#[tokio::test]
async fn steps_chain_and_route_on_earlier_results() {
    let rig = Rig::new(shout).await;
    let flow = r#"steps = [
        { name = "sort", prompt = "{{ event.payload.text }}" },
        { name = "bill", when = "steps.sort.text == 'BILL'", tool = "put", arguments = { n = "{{ event.payload.text | length }}" } },
        { name = "help", when = "steps.sort.text == 'HELP'", agent = "worker", prompt = "asked for {{ steps.sort.text }}" },
    ]"#;
    let daemon = serve(&rig, "trusted = true", flow).await;

    assert_eq!(
        daemon.ended(&daemon.task("bill").await, "done").await["text"],
        "/put ran"
    );
    assert_eq!(rig.tool.received()[0].json(), json!({ "n": 4 }));
    assert_eq!(
        daemon.ended(&daemon.task("help").await, "done").await["text"],
        "ASKED FOR HELP"
    );
    assert_eq!(rig.model.requests().len(), 3);
}

#[tokio::test]
async fn for_each_works_in_parallel_within_its_bound_and_keeps_the_order() {
    let rig = Rig::new(shout).await;
    let flow = r#"steps = [
        { name = "each", for_each = "event.payload.items", parallel = 2, prompt = "{{ item }}" },
        { name = "join", prompt = "{{ steps.each.results | map(attribute='text') | join('-') }}" },
    ]"#;
    let daemon = serve(&rig, "", flow).await;
    let run = daemon
        .ended(
            &daemon
                .post(
                    "hook",
                    json!({ "text": "", "items": ["a", "b", "c", "d", "e"] }),
                )
                .await,
            "done",
        )
        .await;

    assert_eq!(run["text"], "A-B-C-D-E");
    let under_way = run["journal"]
        .as_array()
        .unwrap()
        .iter()
        .scan(0, |count, record| {
            *count +=
                i32::from(record["type"] == "delegated") - i32::from(record["type"] == "returned");
            Some(*count)
        });
    assert_eq!(under_way.max(), Some(2));
}

#[tokio::test]
async fn repeat_until_goes_back_to_a_step_and_is_bounded() {
    let rig = Rig::new(
        |seen| match seen.task.lines().next().unwrap().strip_prefix("judge ") {
            Some(draft) => Answer::text(json!({ "good": draft == "ok!!" }).to_string()),
            None => Answer::text(format!("{}!", seen.task.lines().next().unwrap())),
        },
    )
    .await;
    let flow = r#"steps = [
        { name = "draft", prompt = "{% if steps.draft %}{{ steps.draft.text }}{% else %}{{ event.payload.text }}{% endif %}" },
        { name = "judge", prompt = "judge {{ steps.draft.text }}", output = { type = "object" }, repeat_until = "steps.judge.output.good", repeat_from = "draft" },
    ]"#;
    let daemon = serve(&rig, "", flow).await;

    assert_eq!(
        daemon.ended(&daemon.task("ok").await, "done").await["text"],
        "ok!!"
    );
    assert_has(
        text(&daemon.ended(&daemon.task("bad").await, "failed").await["reason"]),
        "after 3 rounds",
    );
}

#[tokio::test]
async fn a_tool_step_passes_the_gate_and_a_retry_does_only_what_failed() {
    let tool = Server::start(async |request| {
        (
            if request.index == 0 {
                StatusCode::FORBIDDEN
            } else {
                StatusCode::OK
            },
            "said",
        )
    })
    .await;
    let rig = Rig::new(shout).await.with_tool(tool);
    let mut daemon = serve(
        &rig,
        "",
        "steps = [{ name = 'think', prompt = 'x' }, { name = 'store', tool = 'put' }]",
    )
    .await;
    let id = daemon.task("go").await;
    let request = daemon.request_of(&id).await;
    daemon.kill_and_restart().await;
    daemon.json(&["approve", text(&request["id"])]).await;
    assert_has_all(
        text(&daemon.ended(&id, "failed").await["reason"]),
        &["step `store` failed", "403"],
    );

    daemon.json(&["runs", "retry", &id]).await;
    daemon
        .json(&["approve", text(&daemon.request_of(&id).await["id"])])
        .await;
    daemon.ended(&id, "done").await;
    assert_eq!((rig.model.requests().len(), rig.paths().len()), (1, 2));
}
