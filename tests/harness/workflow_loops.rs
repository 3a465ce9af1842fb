//! A loop repeats no change unasked, and never hides that its condition did not hold.

use super::workflow_items::{project, rig, sent};
use super::workflow_retries::retry;
use super::{assert_has, text};
use crate::support::eventually;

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
    for (amount, before_asking) in [
        ("50", &[1, 50, 2][..]),
        ("'{{ 50 + steps.count.output.n % 2 }}'", &[1, 51, 2, 50, 3]),
    ] {
        let rig = rig().await;
        let tables = three_rounds_of(&format!("tool = 'pay', arguments.n = {amount}"));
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
async fn a_loop_does_not_ask_about_a_call_that_is_new_safe_or_tested_by_it() {
    let polls = format!(
        "steps = [{COUNT}, {{ name = 'book', tool = 'pay', arguments.n = 50, repeat_from = 'count', \
            repeat_until = 'steps.book.output.n + steps.count.output.n == 53' }}]"
    );
    for (tables, last) in [
        (three_rounds_of("tool = 'put', arguments.n = 50"), 50),
        (
            three_rounds_of("tool = 'pay', arguments.n = '{{ 50 + steps.count.output.n }}'"),
            53,
        ),
        (polls, 50),
    ] {
        let rig = rig().await;
        let daemon = project(&rig, &tables).serve().await;
        daemon.ended(&daemon.task("go").await, "done").await;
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
