//! Every failed workflow can be finished, and nothing is booked twice on the way.

use serde_json::json;

use super::workflow_items::{booking, project, rig, sent, start, states};
use super::{assert_has, call, text};
use crate::harness::Rig;
use crate::support::model::Answer;
use crate::support::{Daemon, Server};

async fn mend(daemon: &Daemon, old: &str, new: &str) {
    let config = daemon.read("agent.toml");
    assert_has(&config, old);
    daemon.write("agent.toml", config.replace(old, new));
    daemon.reload().await;
}

pub async fn retry(daemon: &Daemon, id: &str, options: &[&str]) {
    daemon
        .json(&[&["runs", "retry", id], options].concat())
        .await;
}

#[tokio::test]
async fn a_mended_workflow_finishes_its_failed_runs() {
    let rig = rig().await;
    let first = "{ name = 'open', tool = 'put', arguments = { n = 1 } }";
    let steps = format!("steps = [{first}, {}]", booking("pay", ""));
    let daemon = project(&rig, &steps.replace("payload.items", "payload.itemz"))
        .serve()
        .await;
    let id = start(&daemon, json!([10, 13, 20])).await;
    daemon.ended(&id, "failed").await;

    mend(&daemon, "itemz", "items").await;
    retry(&daemon, &id, &[]).await;
    daemon.ended(&id, "failed").await;
    assert_eq!(sent(&rig), [1, 10, 13, 20]);

    mend(&daemon, "{{ item }}", "{{ item + 1 }}").await;
    mend(&daemon, "tool = 'pay'", "tool = 'wire'").await;
    retry(&daemon, &id, &[]).await;
    let run = daemon.ended(&id, "done").await;
    assert_eq!(sent(&rig), [1, 10, 13, 20, 14]);
    assert_eq!(
        run["output"],
        json!([{ "n": 10 }, { "n": 14 }, { "n": 20 }])
    );
    assert_eq!(daemon.cli(&["runs", "replay", &id]).await.code, 0);
}

#[tokio::test]
async fn a_person_can_skip_what_failed_or_give_its_result() {
    for (options, output, state) in [
        (&["--skip"][..], json!([{ "n": 20 }]), "skipped"),
        (&["--result", "7"], json!([7, { "n": 20 }]), "done"),
    ] {
        let rig = rig().await;
        let steps = format!("steps = [{}]", booking("pay", ""));
        let daemon = project(&rig, &steps).serve().await;
        let id = start(&daemon, json!([13, 20])).await;
        daemon.ended(&id, "failed").await;
        retry(&daemon, &id, options).await;
        let run = daemon.ended(&id, "done").await;
        assert_eq!(
            (&run["output"], states(&run, 0)),
            (&output, vec![state, "done"])
        );
        assert_eq!(sent(&rig), [13, 20]);
    }
}

#[tokio::test]
async fn a_step_that_cannot_start_can_be_skipped_and_a_bad_choice_is_refused() {
    let rig = rig().await;
    let steps = format!(
        "steps = [{}, {{ name = 'tell', prompt = 'Over.' }}]",
        booking("pay", "")
    );
    let daemon = project(&rig, &steps).serve().await;
    let id = start(&daemon, json!("no list")).await;
    daemon.ended(&id, "failed").await;
    for (step, why) in [
        ("tell", "has not got as far"),
        ("buch", "one of: book, tell"),
    ] {
        let refused = daemon.cli(&["runs", "retry", &id, "--from", step]).await;
        assert_has(&refused.stderr, why);
    }
    retry(&daemon, &id, &["--skip"]).await;
    let run = daemon.ended(&id, "done").await;
    assert_has(text(&run["reason"]), "step `book` was skipped");
    assert_eq!(run["text"], "Over.");
}

#[tokio::test]
async fn going_back_repeats_no_booking_and_asks_about_a_different_one() {
    let rig = rig().await;
    let steps = "steps = [{ name = 'read', prompt = '[10, 20, 13]' }, \
        { name = 'book', for_each = 'steps.read.output', tool = 'put', arguments = { n = '{{ item }}' } }]";
    let daemon = project(&rig, steps).serve().await;
    let id = start(&daemon, json!([])).await;
    daemon.ended(&id, "failed").await;

    mend(&daemon, "[10, 20, 13]", "[21, 10]").await;
    retry(&daemon, &id, &["--from", "read"]).await;
    let request = daemon.request_of(&id).await;
    assert_eq!(request["arguments"], json!({ "n": 21 }));
    assert_has(text(&request["why"]), "was done before the retry");
    daemon.json(&["approve", text(&request["id"])]).await;
    daemon.ended(&id, "done").await;
    assert_eq!(sent(&rig), [10, 20, 13, 21]);
}

#[tokio::test]
async fn a_renamed_step_books_nothing_twice() {
    let rig = rig().await;
    let steps = format!("steps = [{}]", booking("pay", ""));
    let daemon = project(&rig, &steps).serve().await;
    let id = start(&daemon, json!([10, 13])).await;
    daemon.ended(&id, "failed").await;
    mend(&daemon, "name = 'book'", "name = 'enter'").await;
    assert_has(
        &daemon.cli(&["runs", "retry", &id]).await.stderr,
        "no step `book`",
    );

    retry(&daemon, &id, &["--from", "enter"]).await;
    daemon.ended(&id, "failed").await;
    assert_eq!(sent(&rig), [10, 13, 13]);
}

#[tokio::test]
async fn a_failed_child_workflow_goes_on_where_it_stopped() {
    let rig = rig().await;
    let tables = "steps = [{ name = 'each', for_each = 'event.payload.items', workflow = 'one', input = '{{ item }}', parallel = 1 }]\n\
        [workflows.one]\nsteps = [{ name = 'hold', tool = 'pay', arguments = { n = '{{ input + 100 }}' } }, \
        { name = 'book', tool = 'pay', arguments = { n = '{{ input }}' } }]";
    for is_child_first in [false, true] {
        let before = sent(&rig).len();
        let daemon = project(&rig, tables).serve().await;
        let id = start(&daemon, json!([13, 20])).await;
        let run = daemon.ended(&id, "failed").await;
        mend(&daemon, "{{ input }}", "{{ input + 1 }}").await;
        if is_child_first {
            let child = text(&run["steps"][0]["items"][0]["child"]);
            retry(&daemon, child, &[]).await;
            daemon.ended(child, "done").await;
        }
        retry(&daemon, &id, &[]).await;
        let run = daemon.ended(&id, "done").await;
        assert_eq!(run["output"], json!([{ "n": 14 }, { "n": 20 }]));
        assert_eq!(sent(&rig)[before..], [113, 13, 120, 20, 14]);
    }
}

#[tokio::test]
async fn a_person_can_say_that_a_call_with_an_unknown_outcome_was_made() {
    let hanging = async || {
        Server::start(async |request| match request.index {
            0 => std::future::pending().await,
            _ => "booked",
        })
        .await
    };
    let flow = rig().await.with_tool(hanging().await);
    let agent = Rig::script([call("wire", 10), Answer::text("Done.")]).await;
    let agent = agent.with_tool(hanging().await);
    let steps = format!("steps = [{}]", booking("wire", ""));
    for (rig, project, calls) in [
        (&flow, project(&flow, &steps), &[10, 20][..]),
        (
            &agent,
            agent.project("trusted = true", "tools = ['wire']"),
            &[10],
        ),
    ] {
        let mut daemon = project.serve().await;
        let id = start(&daemon, json!([10, 20])).await;
        rig.tool.wait_for(1).await;
        daemon.kill_and_restart().await;
        let request = daemon.request_of(&id).await;
        daemon
            .json(&["answer", text(&request["id"]), "entry 4711"])
            .await;
        let run = daemon.ended(&id, "done").await;
        assert_eq!(sent(rig), calls);
        let told = rig.model.requests().pop().map(|seen| seen.last);
        assert_has(told.as_deref().unwrap_or(text(&run["text"])), "entry 4711");
    }
}

#[tokio::test]
async fn going_back_asks_before_a_doubled_item_and_names_a_booking_that_the_new_list_lacks() {
    let rig = rig().await;
    let steps = format!("steps = [{}]", booking("pay", ""));
    let daemon = project(&rig, &steps.replace("event.payload.items", "[10, 20, 13]"))
        .serve()
        .await;
    let id = start(&daemon, json!([])).await;
    daemon.ended(&id, "failed").await;
    mend(&daemon, "[10, 20, 13]", "[10]").await;
    retry(&daemon, &id, &["--from", "book"]).await;
    let run = daemon.ended(&id, "done").await;
    assert_has(text(&run["reason"]), r#"not in the result: pay({"n":20})"#);

    mend(&daemon, "[10]", "[30, 13]").await;
    let id = start(&daemon, json!([])).await;
    daemon.ended(&id, "failed").await;
    mend(&daemon, "[30, 13]", "[30, 30]").await;
    retry(&daemon, &id, &["--from", "book"]).await;
    assert_eq!(daemon.request_of(&id).await["arguments"]["n"], 30);
    assert_eq!(sent(&rig), [10, 20, 13, 30, 13]);
}

#[tokio::test]
async fn a_child_whose_result_a_person_gave_cannot_be_retried() {
    let rig = rig().await;
    let tables = "steps = [{ name = 'each', workflow = 'one' }]\n\
                  [workflows.one]\nsteps = [{ name = 'pay', tool = 'pay', arguments = { n = 13 } }]";
    let daemon = project(&rig, tables).serve().await;
    let id = start(&daemon, json!([])).await;
    let child = daemon.ended(&id, "failed").await["children"][0]["id"].clone();
    retry(&daemon, &id, &["--result", "by hand"]).await;
    daemon.ended(&id, "done").await;
    let refused = daemon.cli(&["runs", "retry", text(&child)]).await;
    assert_has(&refused.stderr, "it would be done twice");
}

#[tokio::test]
async fn a_retry_passes_over_no_step_that_is_new_or_has_moved_up() {
    let check = "{ name = 'check', tool = 'look', arguments.n = 1 }";
    let pay = "{ name = 'book', tool = 'pay', arguments.n = 13 }";
    let guarded =
        "{ name = 'book', tool = 'pay', arguments.n = 2, when = 'not steps.check.output.n' }";
    for before in [pay.to_owned(), format!("{pay}, {check}")] {
        let rig = rig().await;
        let daemon = project(&rig, &format!("steps = [{before}]")).serve().await;
        let id = daemon.task("go").await;
        daemon.ended(&id, "failed").await;

        mend(&daemon, &before, &format!("{check}, {guarded}")).await;
        for options in [&[][..], &["--skip"], &["--from", "book"]] {
            let refused = daemon
                .cli(&[&["runs", "retry", &id], options].concat())
                .await;
            assert_has(&refused.stderr, "go on with `--from check`");
        }
        retry(&daemon, &id, &["--from", "check"]).await;
        daemon.ended(&id, "done").await;
        assert_eq!(sent(&rig), [13, 1]);
    }
}
