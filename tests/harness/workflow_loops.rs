//! A loop repeats no change unasked, and never hides that its condition did not hold.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::StatusCode;

use super::workflow_items::{project, requests, rig, sent};
use super::workflow_retries::retry;
use super::{Rig, assert_has, text};
use crate::support::{Server, eventually};

/// A step whose `n` is its round.
const COUNT: &str = "{ name = 'count', tool = 'look', arguments.n = '{{ (steps.count.output.n | default(0)) + 1 }}' }";

fn three_rounds_of(step: &str) -> String {
    format!(
        "steps = [{COUNT}, {{ name = 'book', {step} }},
            {{ name = 'judge', prompt = 'go', repeat_from = 'count', repeat_until = 'steps.count.output.n == 3' }}]"
    )
}

#[tokio::test]
async fn a_loop_asks_before_it_makes_the_same_change_again() {
    let by_turns = "'{{ 50 + steps.count.output.n % 2 }}'";
    for (tool, amount, before_asking) in [
        ("pay", "50", &[1, 50, 2][..]),
        ("pay", by_turns, &[1, 51, 2, 50, 3]),
        ("put", by_turns, &[1, 51, 2, 50, 3]),
    ] {
        let rig = rig().await;
        let tables = three_rounds_of(&format!("tool = '{tool}', arguments.n = {amount}"));
        let mut daemon = project(&rig, &tables).serve().await;
        let id = daemon.task("go").await;
        daemon.request_of(&id).await;
        daemon.outbox_settled().await;
        daemon.kill_and_restart().await;
        let request = daemon.request_of(&id).await;
        assert_has(text(&request["why"]), "an earlier round of the loop");
        assert_eq!(sent(&rig), before_asking);

        daemon.json(&["approve", text(&request["id"])]).await;
        let again = [before_asking, &before_asking[1..2]].concat();
        eventually("the approved call", async || {
            sent(&rig).starts_with(&again).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn a_loop_asks_however_its_change_is_reached_or_tested() {
    let book = |keys: &str, until: &str| {
        format!(
            "steps = [{COUNT}, {{ name = 'book', {keys}, repeat_from = 'count', repeat_until = '{until}' }}]
            [workflows.outer]\napprovers = ['ops']\nsteps = [{{ name = 'in', workflow = 'inner' }}]
            [workflows.inner]\napprovers = ['ops']\nsteps = [{{ name = 'pay', tool = 'pay', arguments.n = 50 }}]"
        )
    };
    let (pay, third) = (
        "tool = 'pay', arguments.n = 50",
        "steps.count.output.n == 3",
    );
    for tables in [
        book("workflow = 'inner'", third),
        book("workflow = 'outer'", third),
        book("workflow = 'inner'", "steps.book.output.n == 0"),
        book(pay, &format!("steps.book.output.n and {third}")),
        book(
            &format!("{pay}, on_error = 'continue'"),
            &format!("not steps.book.errors and {third}"),
        ),
        book(
            &format!("{pay}, for_each = '[1]'"),
            "steps.book.output.0.n == 0",
        ),
        three_rounds_of(&format!(
            "{pay}, repeat_until = 'steps.book.output.n == 50'"
        )),
    ] {
        let rig = rig().await;
        let daemon = project(&rig, &tables).serve().await;
        daemon.task("go").await;
        let request = &requests(&daemon, 1).await[0];
        assert_has(text(&request["why"]), "an earlier round of the loop");
        assert_eq!(sent(&rig), [1, 50, 2], "{tables}");
    }
}

#[tokio::test]
async fn a_denied_repeat_leaves_the_result_of_the_call_that_was_made() {
    let rig = rig().await;
    let tables = format!(
        "steps = [{COUNT}, {{ name = 'book', tool = 'pay', arguments.n = 50, on_error = 'continue',
            repeat_from = 'count', repeat_until = 'steps.count.output.n == 2' }},
            {{ name = 'tell', tool = 'look', arguments.n = '{{{{ steps.book.output.n + 1 }}}}' }}]"
    );
    let daemon = project(&rig, &tables).serve().await;
    let id = daemon.task("go").await;
    let request = daemon.request_of(&id).await;
    daemon.json(&["deny", text(&request["id"])]).await;
    daemon.ended(&id, "done").await;
    assert_eq!(sent(&rig), [1, 50, 2, 51]);
}

#[tokio::test]
async fn a_loop_until_there_are_no_errors_does_only_the_failed_items_again() {
    let rig = rig().await;
    let tables = "steps = [{ name = 'book', for_each = '[20, 13, 20]', tool = 'pay', arguments.n = '{{ item }}',
        on_error = 'continue', repeat_until = 'not steps.book.errors' },
        { name = 'sum', tool = 'look', arguments.n = '{{ steps.book.output | map(attribute=\"n\") | sum }}' }]";
    let daemon = project(&rig, tables).serve().await;
    let id = daemon.task("go").await;
    let run = daemon.ended(&id, "failed").await;
    assert_has(text(&run["reason"]), "3 rounds: 1 of 3 items: `13`");
    retry(&daemon, &id, &["--result", r#"{"n": 100}"#]).await;
    let run = daemon.ended(&id, "done").await;
    assert_eq!(run["reason"], "every step is done");
    assert_eq!(sent(&rig), [20, 13, 20, 13, 13, 140]);
}

#[tokio::test]
async fn a_loop_over_failed_workflows_has_each_go_on_where_it_stopped() {
    let rig = rig().await;
    let tables = "steps = [{ name = 'each', for_each = '[20, 13]', parallel = 1, workflow = 'inner', input = '{{ item }}',
            on_error = 'continue', repeat_until = 'not steps.each.errors' }]
        [workflows.inner]
        steps = [{ name = 'book', tool = 'pay', arguments.n = '{{ input + 50 }}' },
            { name = 'tell', tool = 'look', arguments.n = '{{ input }}' }]";
    let daemon = project(&rig, tables).serve().await;
    daemon.ended(&daemon.task("go").await, "failed").await;
    assert_eq!(sent(&rig), [70, 20, 63, 13, 13, 13]);
}

/// Its tools refuse one call, counted from 0, and answer the others with their number.
async fn rig_that_refuses(refused: usize) -> Rig {
    let calls = Arc::new(AtomicUsize::new(0));
    let tool = Server::start(move |_| {
        std::future::ready(match calls.fetch_add(1, Ordering::SeqCst) {
            call if call == refused => (StatusCode::UNPROCESSABLE_ENTITY, "not now".to_owned()),
            call => (StatusCode::OK, format!(r#"{{"call": {call}}}"#)),
        })
    });
    rig().await.with_tool(tool.await)
}

#[tokio::test]
async fn a_failed_item_is_not_taken_for_another_that_makes_an_equal_call() {
    for (tool, items, refused, calls) in [
        ("put", "[1, 2]", 1, 2),
        ("put", "[1, 1]", 1, 2),
        ("put", "[1, 2]", 0, 21),
        ("pay", "[1, 2]", 1, 2),
        ("pay", "[1, 1]", 0, 21),
    ] {
        let rig = rig_that_refuses(refused).await;
        let tables = format!(
            "steps = [{{ name = 'book', for_each = '{items}', parallel = 1, tool = '{tool}', arguments.n = 50,
                on_error = 'continue', repeat_until = 'not steps.book.errors' }},
                {{ name = 'tell', tool = 'look', arguments.n = '{{{{ steps.book.output.0.call * 10 + steps.book.output.1.call }}}}' }}]"
        );
        let daemon = project(&rig, &tables).serve().await;
        daemon.ended(&daemon.task("go").await, "done").await;
        assert_eq!(sent(&rig), [50, 50, 50, calls], "{tables}");
        let all = rig.tool.received();
        let keys = BTreeSet::from_iter(all[..3].iter().map(|it| it.header("idempotency-key")));
        assert_eq!(keys.len(), 3, "{tables}");
    }
}

#[tokio::test]
async fn a_loop_gives_no_item_the_key_or_the_result_of_another() {
    let rig = rig_that_refuses(1).await;
    let tables = "steps = [{ name = 'book', for_each = '[1, 2]', parallel = 1, tool = 'put', arguments.n = 50, on_error = 'continue' },
        { name = 'judge', tool = 'look', arguments.n = '{{ steps.book.errors | length }}', repeat_from = 'book',
            repeat_until = 'steps.judge.output.call > 2' }]";
    let daemon = project(&rig, tables).serve().await;
    let id = daemon.task("go").await;
    let request = daemon.request_of(&id).await;
    daemon.json(&["deny", text(&request["id"])]).await;
    let run = daemon.ended(&id, "done").await;
    assert_has(text(&run["reason"]), "1 of 2 items: `2`");
    assert_eq!(sent(&rig), [50, 50, 1, 50, 1]);
    let all = rig.tool.received();
    assert_eq!(
        all[3].header("idempotency-key"),
        all[0].header("idempotency-key")
    );
}

#[tokio::test]
async fn a_loop_over_failed_items_neither_restarts_a_finished_child_nor_counts_a_resumed_one() {
    for (on_error, tries) in [(", on_error = 'continue'", &[13][..]), ("", &[13; 3])] {
        let rig = rig().await;
        let tables = format!(
            "limits.steps = 1
            steps = [{{ name = 'each', workflow = 'inner', on_error = 'continue', repeat_until = 'not steps.each.errors' }}]
            [workflows.inner]
            steps = [{{ name = 'book', tool = 'pay', arguments.n = 50 }}, {{ name = 'tell', tool = 'look', arguments.n = 13{on_error} }}]"
        );
        let daemon = project(&rig, &tables).serve().await;
        let run = daemon.ended(&daemon.task("go").await, "failed").await;
        assert_has(text(&run["reason"]), "unlucky");
        assert_eq!(sent(&rig), [&[50], tries].concat());
    }
}

#[tokio::test]
async fn a_denied_item_does_not_get_the_result_of_one_that_has_left_the_list() {
    let rig = rig().await;
    let tables = format!(
        "steps = [{COUNT}, {{ name = 'book', for_each = '[steps.count.output.n]', tool = 'pay', arguments.n = 50,
            on_error = 'continue', repeat_from = 'count', repeat_until = 'steps.count.output.n == 2' }},
            {{ name = 'tell', tool = 'look', arguments.n = '{{{{ steps.book.errors | length + 70 }}}}' }}]"
    );
    let daemon = project(&rig, &tables).serve().await;
    let id = daemon.task("go").await;
    let request = daemon.request_of(&id).await;
    daemon.json(&["deny", text(&request["id"])]).await;
    daemon.ended(&id, "done").await;
    assert_eq!(sent(&rig), [1, 50, 2, 71]);
}

#[tokio::test]
async fn a_loop_asks_before_it_repeats_a_call_that_its_child_may_have_undone() {
    let rig = rig().await;
    let tables = format!(
        "{}\n[workflows.inner]\napprovers = ['ops']
        steps = [{COUNT}, {{ name = 'set', tool = 'put', arguments.n = '{{{{ 50 + steps.count.output.n }}}}',
            repeat_from = 'count', repeat_until = 'steps.count.output.n == 2' }}]",
        three_rounds_of("workflow = 'inner'")
    );
    let daemon = project(&rig, &tables).serve().await;
    daemon.task("go").await;
    requests(&daemon, 1).await;
    assert_eq!(sent(&rig), [1, 1, 51, 2, 52, 2, 1]);
}

#[tokio::test]
async fn a_loop_inside_another_has_all_its_rounds_each_time() {
    let rig = rig().await;
    let tables = three_rounds_of(
        "tool = 'look', arguments.n = '{{ (steps.book.output.n | default(50)) + 1 }}', \
         repeat_until = 'steps.book.output.n % 2 == 0'",
    );
    let daemon = project(&rig, &tables).serve().await;
    daemon.ended(&daemon.task("go").await, "done").await;
    assert_eq!(sent(&rig), [1, 51, 52, 2, 53, 54, 3, 55, 56]);
}

#[tokio::test]
async fn a_loop_repeats_an_idempotent_call_under_its_first_key() {
    let rig = rig().await;
    let tables = three_rounds_of("tool = 'put', arguments.n = 50");
    let daemon = project(&rig, &tables).serve().await;
    let id = daemon.task("go").await;
    daemon.ended(&id, "done").await;
    let all = rig.tool.received();
    let puts = all.iter().filter(|it| it.json()["n"] == 50);
    let keys = Vec::from_iter(puts.map(|it| it.header("idempotency-key")));
    assert_eq!(keys, [&format!("{id}-2-0"); 3]);
}

#[tokio::test]
async fn a_loop_does_not_ask_about_a_call_that_is_new_or_that_it_polls() {
    let polls = format!(
        "steps = [{COUNT}, {{ name = 'book', tool = 'pay', arguments.n = 50, repeat_from = 'count', \
            repeat_until = 'steps.book.output.n == 0' }}]"
    );
    let differs = three_rounds_of("tool = 'pay', arguments.n = '{{ 50 + steps.count.output.n }}'");
    for (tables, status, last) in [(differs, "done", 53), (polls, "failed", 50)] {
        let rig = rig().await;
        let daemon = project(&rig, &tables).serve().await;
        daemon.ended(&daemon.task("go").await, status).await;
        assert_eq!(sent(&rig)[4..], [3, last], "{tables}");
    }
}

#[tokio::test]
async fn a_retry_asks_before_a_loop_repeats_a_change() {
    let rig = rig().await;
    let tables = "steps = [{ name = 'book', tool = 'pay', arguments.n = 1, repeat_until = false, rounds = 1 }]";
    let daemon = project(&rig, tables).serve().await;
    let id = daemon.task("go").await;
    daemon.ended(&id, "failed").await;
    retry(&daemon, &id, &[]).await;
    assert_has(
        text(&daemon.request_of(&id).await["why"]),
        "done before the retry",
    );
    assert_eq!(sent(&rig), [1]);
}

#[tokio::test]
async fn a_skip_past_a_loop_that_ran_out_is_in_the_reason() {
    let rig = rig().await;
    let tables = "steps = [{ name = 'judge', tool = 'look', arguments.n = 1, repeat_until = 'steps.judge.output.n == 2' },
        { name = 'book', tool = 'pay', arguments.n = '{{ steps.judge.output.n + 50 }}' }]";
    let daemon = project(&rig, tables).serve().await;
    let id = daemon.task("go").await;
    daemon.ended(&id, "failed").await;
    retry(&daemon, &id, &["--skip"]).await;
    let run = daemon.ended(&id, "done").await;
    assert_has(text(&run["reason"]), "step `judge` was skipped");
    assert_eq!(sent(&rig), [1, 1, 1, 51]);
}

#[tokio::test]
async fn a_step_that_is_skipped_in_a_later_round_loses_its_earlier_result() {
    let rig = rig().await;
    let tables = format!(
        "steps = [{COUNT}, {{ name = 'price', tool = 'look', arguments.n = '{{{{ [0, 70][steps.count.output.n] + 1 }}}}' }},
            {{ name = 'judge', prompt = 'go', repeat_from = 'count', repeat_until = 'steps.count.output.n == 2' }},
            {{ name = 'book', tool = 'pay', arguments.n = '{{{{ steps.price.output.n }}}}' }}]"
    );
    let daemon = project(&rig, &tables).serve().await;
    let id = daemon.task("go").await;
    daemon.ended(&id, "failed").await;
    retry(&daemon, &id, &["--skip"]).await;
    let run = daemon.ended(&id, "failed").await;
    assert_has(text(&run["reason"]), "it needs the result of step `price`");
    assert_eq!(sent(&rig), [1, 71, 2]);
}
