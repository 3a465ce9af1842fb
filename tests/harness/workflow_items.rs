//! A workflow's items, each on its own.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Rig, assert_has, assert_has_all, text};
use crate::support::model::Answer;
use crate::support::{Daemon, Project, Server, eventually, records};

/// Its model repeats the first line of its task. Its tools refuse the number 13.
pub async fn rig() -> Rig {
    let rig = Rig::new(|seen| Answer::text(seen.task.lines().next().unwrap())).await;
    let tool =
        Server::start(
            async |request| match request.body.windows(3).any(|it| it == b":13") {
                true => (StatusCode::UNPROCESSABLE_ENTITY, "unlucky".to_owned()),
                false => (StatusCode::OK, request.json().to_string()),
            },
        );
    rig.with_tool(tool.await)
}

/// `tables` follow the heading of the workflow `flow`.
pub fn project(rig: &Rig, tables: &str) -> Project {
    let tables = format!("[workflows.flow]\napprovers = ['ops']\n{tables}");
    rig.project("trusted = true\nworkflow = 'flow'", &tables)
}

pub fn booking(tool: &str, more: &str) -> String {
    format!(
        "{{ name = 'book', for_each = 'event.payload.items', tool = '{tool}', arguments = {{ n = '{{{{ item }}}}' }}{more} }}"
    )
}

pub async fn start(daemon: &Daemon, items: Value) -> String {
    let body = json!({ "text": "go", "items": items });
    daemon.post("hook", body).await
}

/// What the tools have been sent, refused or not.
pub fn sent(rig: &Rig) -> Vec<i64> {
    let all = rig.tool.received();
    Vec::from_iter(all.iter().filter_map(|it| it.json()["n"].as_i64()))
}

pub fn states(run: &Value, step: usize) -> Vec<&str> {
    let items = run["steps"][step]["items"].as_array().unwrap();
    items.iter().map(|item| text(&item["state"])).collect()
}

pub async fn requests(daemon: &Daemon, count: usize) -> Vec<Value> {
    let open = async || daemon.api("approvals").await.as_array().cloned();
    eventually("the requests", async || {
        open().await.filter(|it| it.len() == count)
    })
    .await
}

const ASKS: &str = "ask = [{ tool = 'pay', when = 'args.n > 1000' }]";

#[tokio::test]
async fn an_item_that_waits_fails_or_is_denied_holds_up_no_other() {
    let rig = rig().await;
    let tables = format!("{ASKS}\nsteps = [{}]", booking("pay", ", parallel = 1"));
    let mut daemon = project(&rig, &tables).serve().await;
    let id = start(&daemon, json!([5000, 13, 6000, 20])).await;
    let open = requests(&daemon, 2).await;
    let run = daemon.run_when(&id, |run| run["status"] == "waiting").await;
    assert_eq!(states(&run, 0), ["waiting", "failed", "waiting", "done"]);

    daemon.outbox_settled().await;
    daemon.kill_and_restart().await;
    for request in &open {
        let verb = if request["arguments"]["n"] == 5000 {
            "deny"
        } else {
            "approve"
        };
        daemon.json(&[verb, text(&request["id"])]).await;
    }
    let run = daemon.ended(&id, "failed").await;
    assert_eq!(sent(&rig), [13, 20, 6000]);
    let named = [
        "2 of 4 items",
        "`5000` (This call was denied",
        "unlucky",
        "Finished: `6000`, `20`",
    ];
    assert_has_all(text(&run["reason"]), &named);
    assert_has_all(
        text(&rig.ops.wait_for_kind("alert", 1).await[0]["text"]),
        &named,
    );
    assert_eq!(daemon.cli(&["runs", "replay", &id]).await.code, 0);
}

#[tokio::test]
async fn a_step_can_leave_items_out_and_go_past_those_that_fail() {
    let rig = rig().await;
    let steps = "steps = [\
        { name = 'book', for_each = 'event.payload.items', when = 'item.kind == \"bill\"', \
          tool = 'pay', arguments = { n = '{{ item.total }}' }, on_error = 'continue' }, \
        { name = 'tell', prompt = '{{ steps.book.output | length }} booked, not \
          {{ steps.book.errors | map(attribute=\"item.name\") | join(\" and \") }}' }]";
    let daemon = project(&rig, steps).serve().await;
    let items = json!([
        { "name": "logo", "kind": "picture" },
        { "name": "torn", "kind": "bill" },
        { "name": "odd", "kind": "bill", "total": 13 },
        { "name": "good", "kind": "bill", "total": 20 },
    ]);
    let run = daemon.ended(&start(&daemon, items).await, "done").await;
    assert_eq!(run["text"], "1 booked, not torn and odd");
    assert_eq!(states(&run, 0), ["left_out", "skipped", "skipped", "done"]);
    assert_has_all(text(&run["reason"]), &["`torn`", "`odd`"]);
}

#[tokio::test]
async fn each_item_has_a_pipeline_of_its_own_and_waiting_ones_give_up_their_places() {
    let rig = rig().await;
    let tables = format!(
        "steps = [{{ name = 'each', for_each = 'event.payload.items', workflow = 'one', \
           input = {{ total = '{{{{ item }}}}' }}, parallel = 2 }}]\n\
         [workflows.one]\n{ASKS}\nsteps = [{{ name = 'read', prompt = '{{{{ input.total }}}}' }}, \
           {{ name = 'book', tool = 'pay', arguments = {{ n = '{{{{ steps.read.output }}}}' }} }}]"
    );
    let daemon = project(&rig, &tables).serve().await;
    let id = start(&daemon, json!([5000, 6000, 7000, 20])).await;
    rig.tool.wait_for(1).await;
    assert_eq!(sent(&rig), [20]);

    for request in requests(&daemon, 3).await {
        daemon.json(&["approve", text(&request["id"])]).await;
    }
    let run = daemon.ended(&id, "done").await;
    let totals = json!([{ "n": 5000 }, { "n": 6000 }, { "n": 7000 }, { "n": 20 }]);
    assert_eq!(run["output"], totals);
    assert_eq!(daemon.cli(&["runs", "replay", &id]).await.code, 0);
}

#[tokio::test]
async fn a_workflow_that_runs_itself_is_refused() {
    let rig = rig().await;
    let tables = "steps = [{ name = 'a', workflow = 'other' }]\n\
        [workflows.other]\nsteps = [{ name = 'b', workflow = 'flow' }]";
    let checked = project(&rig, tables).cli(&["check"]).await;
    assert_has(&(checked.stdout + &checked.stderr), "would run itself");
}

/// Gives `status` to its first request.
async fn flaky(status: StatusCode) -> Rig {
    let tool = Server::start(move |request| {
        std::future::ready(match request.index {
            0 => (status, "later"),
            _ => (StatusCode::OK, "fine"),
        })
    });
    rig().await.with_tool(tool.await)
}

#[tokio::test]
async fn a_passing_failure_is_tried_again_where_that_is_safe() {
    use StatusCode as Is;
    for (tool, status, more, ending, calls) in [
        ("put", Is::SERVICE_UNAVAILABLE, "", "done", 3),
        ("look", Is::BAD_GATEWAY, "", "done", 3),
        ("pay", Is::TOO_MANY_REQUESTS, "", "done", 3),
        ("pay", Is::SERVICE_UNAVAILABLE, "", "failed", 2),
        ("put", Is::BAD_REQUEST, "", "failed", 2),
        ("put", Is::SERVICE_UNAVAILABLE, ", retries = 0", "failed", 2),
    ] {
        let rig = flaky(status).await;
        let steps = format!("steps = [{}]", booking(tool, more));
        let daemon = project(&rig, &steps).serve().await;
        daemon
            .ended(&start(&daemon, json!([1, 2])).await, ending)
            .await;
        assert_eq!(rig.tool.received().len(), calls, "{tool} {status} {more}");
    }
}

#[tokio::test]
async fn a_pause_is_stored_and_a_repeat_keeps_its_key_apart_from_an_equal_item() {
    let tool = Server::start(async |request| match request.index {
        0 => (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "3")]),
        _ => (StatusCode::OK, [("retry-after", "0")]),
    });
    let rig = rig().await.with_tool(tool.await);
    let steps = format!("steps = [{}]", booking("put", ""));
    let mut daemon = project(&rig, &steps).serve().await;
    let id = start(&daemon, json!([7, 7])).await;
    let run = daemon
        .run_when(&id, |run| !records(run, "call_deferred").is_empty())
        .await;
    let deferred = records(&run, "call_deferred")[0];
    let [at, until] =
        ["at", "retry_at"].map(|it| text(&deferred[it]).parse::<jiff::Timestamp>().unwrap());
    assert!(until.duration_since(at).as_millis() > 2_000, "{deferred}");
    daemon.kill_and_restart().await;

    daemon.ended(&id, "done").await;
    let all = rig.tool.received();
    let keys = Vec::from_iter(all.iter().map(|it| it.header("idempotency-key")));
    assert!(
        matches!(keys[..], [first, again, other] if first == again && again != other),
        "{keys:?}"
    );
}

#[tokio::test]
async fn ask_holds_for_the_calls_of_a_child_workflow() {
    let rig = rig().await;
    let tables = format!(
        "{ASKS}\nsteps = [{{ name = 'each', for_each = 'event.payload.items', workflow = 'inner', input = '{{{{ item }}}}' }}]\n\
         [workflows.inner]\nallow_untrusted = ['pay']\n\
         steps = [{{ name = 'pay', tool = 'pay', arguments = {{ n = '{{{{ input }}}}' }} }}]"
    );
    let daemon = project(&rig, &tables).serve().await;
    let id = start(&daemon, json!([5000, 20])).await;
    let open = requests(&daemon, 1).await;
    assert_eq!(open[0]["arguments"]["n"], 5000);
    eventually("the small payment", async || {
        (sent(&rig) == [20]).then_some(())
    })
    .await;
    assert_eq!(daemon.cli(&["approve", text(&open[0]["id"])]).await.code, 0);
    daemon.ended(&id, "done").await;
    assert_eq!(sent(&rig), [20, 5000]);
}

#[tokio::test]
async fn a_result_that_is_no_json_decides_nothing() {
    const TRACEBACK: &str = "Traceback\n{\"fraud\": true}";
    for (key, printed, status) in [
        ("when = 'not steps.a.output.fraud'", TRACEBACK, "failed"),
        ("for_each = 'steps.a.output | list'", "{}\n{}\n", "failed"),
        (
            "repeat_until = 'not steps.a.output.fraud'",
            TRACEBACK,
            "failed",
        ),
        ("when = 'not steps.a.output.fraud'", "{}\n", "done"),
        (
            "when = \"steps.a.text == 'ok' or steps.a.output.ok\"",
            "ok\n",
            "done",
        ),
    ] {
        let rig = rig().await;
        let tables = format!(
            "allow_untrusted = ['pay']\n\
             steps = [{{ name = 'a', tool = 'judge' }}, {{ name = 'b', tool = 'pay', arguments = {{ n = 1 }}, {key} }}]\n\
             [tools.judge]\ntype = 'command'\ncommand = ['cat', 'verdict']\ndescription = 'Judges.'\neffect = 'read'"
        );
        let project = project(&rig, &tables);
        project.write("verdict", printed);
        let daemon = project.serve().await;
        let run = daemon.ended(&start(&daemon, json!([])).await, status).await;
        match status {
            "failed" => assert_has(text(&run["reason"]), "the result of step `a` is not JSON"),
            _ => assert_eq!(sent(&rig), [1], "{key}"),
        }
    }
}

#[tokio::test]
async fn a_check_that_failed_lets_nothing_through() {
    for (when, status, calls) in [
        ("not steps.check.output.blocked", "failed", &[13][..]),
        ("steps.check.output.ok", "done", &[13]),
        (
            "steps.check.errors or not steps.check.output.blocked",
            "done",
            &[13, 1],
        ),
    ] {
        let rig = rig().await;
        let tables = format!(
            "steps = [{{ name = 'check', tool = 'look', arguments.n = 13, on_error = 'continue' }},
                {{ name = 'book', tool = 'pay', arguments.n = 1, when = '{when}' }}]"
        );
        let daemon = project(&rig, &tables).serve().await;
        daemon.ended(&daemon.task("go").await, status).await;
        assert_eq!(sent(&rig), calls, "{when}");
    }
}

#[tokio::test]
async fn a_result_that_is_no_json_is_not_printed_as_a_blank() {
    let rig = rig().await;
    let tables = "steps = [{ name = 'a', prompt = '007' }, { name = 'b', prompt = 'id {{ steps.a.output }}' }]";
    let daemon = project(&rig, tables).serve().await;
    let run = daemon.ended(&daemon.task("go").await, "failed").await;
    assert_has(text(&run["reason"]), "step `a` is not JSON: 007");
}

#[tokio::test]
async fn a_check_that_failed_for_one_item_does_not_pass_it() {
    for (keys, status, calls) in [
        (
            "when = \"not steps.check.output | selectattr('fraud') | list\"",
            "failed",
            &[13, 20][..],
        ),
        (
            "when = \"'fraud' not in steps.check.text\"",
            "failed",
            &[13, 20],
        ),
        ("when = 'steps.check.output'", "done", &[13, 20, 1]),
        (
            "when = \"'fraud' not in steps['check'].text\"",
            "failed",
            &[13, 20],
        ),
        (
            "for_each = '[1]', when = 'item not in steps.check.output'",
            "failed",
            &[13, 20],
        ),
        (
            "for_each = 'steps.check.results', when = 'not item.output.fraud'",
            "failed",
            &[13, 20, 1],
        ),
        (
            "for_each = 'steps.check.results', when = 'item and not item.output.fraud'",
            "done",
            &[13, 20, 1],
        ),
    ] {
        let rig = rig().await;
        let check = booking("put", ", on_error = 'continue'").replace("'book'", "'check'");
        let tables = format!(
            "steps = [{check}, {{ name = 'book', tool = 'pay', arguments.n = 1, {keys} }}]"
        );
        let daemon = project(&rig, &tables).serve().await;
        daemon
            .ended(&start(&daemon, json!([13, 20])).await, status)
            .await;
        assert_eq!(sent(&rig), calls, "{keys}");
    }
}

#[tokio::test]
async fn a_failure_lets_nothing_through_by_way_of_another_step() {
    let fails = "{ name = 'get', tool = 'look', arguments.n = 13, on_error = 'continue' }";
    for (steps, status, calls) in [
        (
            format!("{fails}, {{ name = 'check', when = 'not steps.get.errors', prompt = 'Go.' }}"),
            "failed",
            &[13][..],
        ),
        (
            format!("{fails}, {{ name = 'check', prompt = '{{}}\\n{{{{ steps.get.text }}}}' }}")
                .replace('\'', "\""),
            "failed",
            &[13],
        ),
        (
            "{ name = 'check', workflow = 'inner' }".to_owned(),
            "failed",
            &[13, 2],
        ),
        (
            format!("{fails}, {{ name = 'check', when = false, prompt = 'Go.' }}"),
            "done",
            &[13, 1],
        ),
    ] {
        let rig = rig().await;
        let tables = format!(
            "steps = [{steps}, {{ name = 'book', tool = 'pay', arguments.n = 1, when = 'not steps.check.output.fraud' }}]
            [workflows.inner]\nsteps = [{fails}, {{ name = 'log', tool = 'put', arguments.n = 2 }}]"
        );
        let daemon = project(&rig, &tables).serve().await;
        daemon.ended(&daemon.task("go").await, status).await;
        assert_eq!(sent(&rig), calls, "{steps}");
    }
}

#[tokio::test]
async fn child_runs_make_their_identical_changes_in_turn_and_under_their_own_keys() {
    for tool in ["put", "pay"] {
        let (open, gate) = watch::channel(false);
        let server = Server::start(move |_| {
            let mut gate = gate.clone();
            async move { gate.wait_for(|it| *it).await.map_or("", |_| "{}") }
        });
        let rig = rig().await.with_tool(server.await);
        let tables = format!(
            "steps = [{{ name = 'each', for_each = '[1, 2, 3]', workflow = 'inner' }}]
            [workflows.inner]\nsteps = [{{ name = 'book', tool = '{tool}', arguments.n = 50 }}]"
        );
        let daemon = project(&rig, &tables).serve().await;
        let id = daemon.task("go").await;
        eventually("two items that wait", async || {
            let run = daemon.api(&format!("runs/{id}")).await;
            let mut waiting = 0;
            for item in run["steps"][0]["items"].as_array()? {
                let child = daemon
                    .api(&format!("runs/{}", item["child"].as_str()?))
                    .await;
                waiting += usize::from(child.to_string().contains("making an identical call"));
            }
            (waiting == 2).then_some(())
        })
        .await;
        open.send_replace(true);
        daemon.ended(&id, "done").await;
        let all = rig.tool.received();
        let keys = BTreeSet::from_iter(all.iter().map(|it| it.header("idempotency-key")));
        assert_eq!((all.len(), keys.len()), (3, 3), "{tool}");
    }
}
