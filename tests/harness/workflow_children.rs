//! How a child run ended reaches the run above it, which alone delivers a result.

use serde_json::json;

use super::workflow_items::{project, rig, sent, start};
use super::{Rig, assert_has, assert_has_all, call, text};
use crate::support::model::Answer;
use crate::support::records;

/// Its agents skip a task that holds "spam", and otherwise repeat it.
async fn sifting() -> Rig {
    Rig::new(|seen| match seen.task.contains("spam") {
        true => Answer::call(
            "finish",
            json!({ "status": "skipped", "reason": "on our blocklist" }),
        ),
        false => Answer::text(seen.task.lines().next().unwrap()),
    })
    .await
}

const SIFT: &str = "{ name = 'sift', agent = 'sifter', prompt = '{{ event.payload.text }}' }";
const SIFTER: &str = "[agents.sifter]\ninstructions = 'Sift.'";

#[tokio::test]
async fn the_errors_that_a_child_went_past_are_in_its_parents_reason() {
    let rig = rig().await;
    let tables = "steps = [{ name = 'each', for_each = 'event.payload.items', workflow = 'one', input = '{{ item }}' }]
        [workflows.one]
        steps = [{ name = 'book', tool = 'pay', arguments = { n = '{{ input }}' }, on_error = 'continue' }]";
    let daemon = project(&rig, tables).serve().await;
    let run = daemon
        .ended(&start(&daemon, json!([10, 13])).await, "done")
        .await;
    assert_has_all(
        text(&run["reason"]),
        &["in step `each`: `13` (step `book` failed", "unlucky"],
    );
    let run = daemon
        .ended(&start(&daemon, json!([10])).await, "done")
        .await;
    assert_eq!(run["reason"], "every step is done");
}

#[tokio::test]
async fn a_child_waits_for_people_as_long_as_its_parent_which_names_an_expiry() {
    let rig = Rig::new(|seen| match (seen.turn, seen.task.starts_with("lead")) {
        (0, true) => Answer::call("delegate", json!({ "agent": "payer", "task": "pay" })),
        (0, false) => call("pay", 1),
        _ => Answer::text("Done."),
    })
    .await;
    let tables = "ask = ['pay']\nwait_for_people = '200ms'
        steps = [{ name = 'work', agent = 'lead', prompt = 'lead' }]
        [agents.lead]\ndelegates = ['payer']\n[agents.payer]\ntools = ['pay']";
    let daemon = project(&rig, tables).serve().await;
    let run = daemon.ended(&daemon.task("go").await, "done").await;
    assert_has(
        text(&run["reason"]),
        "in step `work`: the request to call `pay` expired",
    );
    assert!(rig.paths().is_empty());
}

#[tokio::test]
async fn what_follows_from_a_step_with_nothing_to_do_is_left_out_and_nothing_is_sent() {
    let rig = sifting().await;
    let tables = format!(
        "steps = [{SIFT},
            {{ name = 'reply', prompt = 'Reply to {{{{ steps.sift.text }}}}' }},
            {{ name = 'book', tool = 'pay', when = \"'no' not in steps.reply.text\" }}]\n{SIFTER}"
    );
    let daemon = project(&rig, &tables).serve().await;
    let run = daemon.ended(&daemon.task("spam").await, "skipped").await;
    assert_has(text(&run["reason"]), "on our blocklist");
    assert_eq!(records(&run, "left_out").len(), 2);
    daemon.outbox_settled().await;
    assert!(rig.ops.received().is_empty() && rig.paths().is_empty());

    daemon.ended(&daemon.task("ham").await, "done").await;
    assert_eq!(rig.paths(), ["/pay"]);
}

#[tokio::test]
async fn a_run_that_finds_nothing_to_do_after_an_error_raises_an_alert() {
    let rig = sifting().await;
    let tables = format!(
        "steps = [{{ name = 'facts', prompt = '{{{{ event.payload.absent }}}}', on_error = 'continue' }}, {SIFT}]\n{SIFTER}"
    );
    let daemon = project(&rig, &tables).serve().await;
    daemon.ended(&daemon.task("spam").await, "skipped").await;
    let alert = rig.ops.wait_for_kind("alert", 1).await.remove(0);
    assert_has_all(text(&alert["text"]), &["after errors", "`facts` failed"]);
}

#[tokio::test]
async fn the_absent_output_of_a_skipped_check_is_no_verdict() {
    let rig = sifting().await;
    for keys in [
        "workflow = 'inner', input = { a = '{{ steps.own.text }}', b = '{{ steps.sift.output }}' }",
        "tool = 'pay', arguments.n = '{{ 0 if steps.sift.output.fraud else 100 }}'",
    ] {
        let tables = format!(
            "steps = [{SIFT}, {{ name = 'own', prompt = 'Own.' }}, {{ name = 'book', {keys} }}]
            [workflows.inner]\nsteps = [{{ name = 'book', tool = 'pay' }}]\n{SIFTER}"
        );
        let daemon = project(&rig, &tables).serve().await;
        let run = daemon.ended(&daemon.task("spam").await, "failed").await;
        assert_has(text(&run["reason"]), "`sift`, which found nothing to do");
    }
    assert!(rig.paths().is_empty());
}

#[tokio::test]
async fn a_step_with_other_work_goes_on_without_the_skipped_result() {
    let rig = sifting().await;
    let tables = format!(
        "steps = [{SIFT},
            {{ name = 'each', for_each = \"['a', 'spam', 'b']\", agent = 'sifter', prompt = '{{{{ item }}}}' }},
            {{ name = 'log', tool = 'put', when = 'steps.sift.skipped' }},
            {{ name = 'all', prompt = '<{{{{ steps.sift.text }}}}> {{{{ steps.each.output | length }}}}' }}]\n{SIFTER}"
    );
    let daemon = project(&rig, &tables).serve().await;
    let run = daemon.ended(&daemon.task("spam").await, "done").await;
    assert_eq!(
        (text(&run["text"]), rig.paths()),
        ("<> 2", vec!["/put".into()])
    );
}

#[tokio::test]
async fn an_error_never_stands_in_for_a_result() {
    let rig = rig().await;
    let tables = "steps = [
            { name = 'kid', workflow = 'one' },
            { name = 'book', tool = 'put', when = 'steps.kid.errors', arguments.n = '{{ steps.kid.text | default(5) }}' },
            { name = 'last', tool = 'look', arguments.n = 13, on_error = 'continue' }]
        [workflows.one]
        steps = [{ name = 'book', tool = 'pay', arguments.n = 13, on_error = 'continue' }]";
    let daemon = project(&rig, tables).serve().await;
    let run = daemon.ended(&daemon.task("go").await, "done").await;
    assert_eq!(sent(&rig), [13, 5, 13]);
    assert_eq!(run["text"], "It ended with errors, and without a result.");
}

#[tokio::test]
async fn a_step_after_a_skipped_one_runs_only_if_it_allows_for_that() {
    let other =
        "{ name = 'other', when = false, prompt = 'Other.' }, { name = 'own', prompt = 'Own.' }";
    for (keys, calls, status) in [
        (
            "arguments.a = 'a {{ steps.sift.text }}', when = 'steps.own.text'",
            0,
            "done",
        ),
        (
            "arguments.a = '{{ steps.sift.text | default(steps.other.text) }}'",
            0,
            "done",
        ),
        (
            "arguments.a = '{{ steps.other.text | default(steps.sift.text) }}'",
            0,
            "done",
        ),
        (
            "arguments.a = '{{ steps.sift.text | default(1) }}'",
            1,
            "done",
        ),
        (
            "arguments.a = 'a {% if steps.sift.text %}{{ steps.sift.text }}{% endif %}'",
            1,
            "done",
        ),
        (
            "arguments.a = '{{ steps.own.text }}', when = 'not steps.sift.output.fraud'",
            0,
            "failed",
        ),
    ] {
        let rig = sifting().await;
        let tables = format!(
            "steps = [{SIFT}, {other}, {{ name = 'book', tool = 'pay', {keys} }}]\n{SIFTER}"
        );
        let daemon = project(&rig, &tables).serve().await;
        daemon.ended(&daemon.task("spam").await, status).await;
        assert_eq!(rig.paths().len(), calls, "{keys}");
    }
}
