//! Long runs in a small window.

use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::{Rig, assert_has, assert_has_all, call, example, text};
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Server, records};

async fn wordy_tool(bytes: usize) -> Server {
    Server::start(move |request| async move {
        format!("page {}: {}", request.index, "lorem ".repeat(bytes / 6))
    })
    .await
}

fn size(seen: &Seen) -> usize {
    seen.body["messages"].to_string().len()
}

#[tokio::test]
async fn three_hundred_steps_fit_eight_thousand_tokens_and_keep_the_task_and_the_plan() {
    let steps = AtomicUsize::new(0);
    let rig = Rig::new(move |seen| {
        let tokens = size(seen) as u64 / 4;
        let answer = match seen
            .tools_allowed
            .then(|| steps.fetch_add(1, Ordering::Relaxed))
        {
            _ if tokens > 8_000 => return Answer::too_long(),
            None => Answer::text("I have read some pages."),
            Some(0) => Answer::call(
                "plan",
                json!({ "items": [{ "task": "read every page", "done": false }] }),
            ),
            Some(step @ ..299) => call("look", step),
            Some(_) => Answer::text(seen.task.lines().next().unwrap()),
        };
        answer.usage(tokens, 20)
    });
    let rig = rig.await.with_tool(wordy_tool(900).await);
    let project = rig.project(
        "",
        "tools = ['look', 'plan']\nlimits = { steps = 300, tokens = 5000000 }",
    );
    let daemon = project
        .with("models.default", "context = 8000")
        .serve()
        .await;
    let id = daemon.task("The door code is 4711.").await;
    rig.ops.wait_for(1).await;
    let run = daemon.ended(&id, "done").await;

    assert_eq!(run["text"], "The door code is 4711.");
    assert_has_all(
        &rig.last().text,
        &["- [ ] read every page", "I have read some pages."],
    );
    assert_eq!(
        (
            records(&run, "model_failed").len(),
            rig.model.refusals().len()
        ),
        (0, 0)
    );
    assert_has(
        &daemon.read(&format!(
            "data/workspaces/{id}/.nightdesk/{id}/result-2-0.txt"
        )),
        "page 0: lorem",
    );

    let requests = rig.model.requests();
    let turns: Vec<&Vec<_>> = requests
        .iter()
        .filter(|seen| seen.tools_allowed)
        .map(|seen| seen.body["messages"].as_array().unwrap())
        .collect();
    let breaks = turns
        .windows(2)
        .filter(|pair| !pair[1].starts_with(pair[0]))
        .count();
    let compactions = records(&run, "compacted").len() + requests.len() - turns.len();
    assert!(
        (1..=compactions).contains(&breaks) && compactions < 100,
        "{breaks} breaks, {compactions} compactions"
    );

    let journal = run["journal"].as_array().unwrap();
    let [first, second] = [&journal[..journal.len() / 2], &journal[journal.len() / 2..]]
        .map(|half| json!(half).to_string().len());
    assert!(
        second < first * 6 / 5,
        "the journal's halves have {first} and {second} bytes"
    );
}

#[tokio::test]
async fn too_long_leads_to_smaller_requests_with_calls_still_paired() {
    let steps = AtomicUsize::new(0);
    let rig = Rig::new(move |seen| match seen.tools_allowed {
        _ if size(seen) > 12_000 => Answer::too_long(),
        false => Answer::text("So far, so good."),
        true => match steps.fetch_add(1, Ordering::Relaxed) {
            step @ ..20 => {
                Answer::calls([0, 1].map(|side| ("look", json!({ "n": 2 * step + side }))))
            }
            _ => Answer::text("Done."),
        },
    });
    let rig = rig.await.with_tool(wordy_tool(8_000).await);
    let daemon = rig.serve("tools = ['look']").await;
    let run = daemon
        .ended(&daemon.task(&"long task ".repeat(2_000)).await, "done")
        .await;

    assert!((1..12).contains(&records(&run, "model_failed").len()));
    assert!(
        rig.model.refusals().is_empty(),
        "{:?}",
        rig.model.refusals()
    );
}

#[tokio::test]
async fn a_request_that_never_fits_fails_after_a_few_shrinking_tries() {
    let rig = Rig::script([Answer::too_long()]).await;
    let daemon = rig.serve("").await;
    let run = daemon
        .ended(&daemon.task(&"word ".repeat(4_000)).await, "failed")
        .await;

    assert_has(text(&run["reason"]), "cannot be made short enough");
    let sizes: Vec<usize> = rig.model.requests().iter().map(size).collect();
    assert!(
        sizes.len() <= 8 && sizes.is_sorted_by(|a, b| a > b),
        "{sizes:?}"
    );
}

fn never_finishes(seen: &Seen) -> Answer {
    let plan = json!({ "items": [{ "task": format!("step {}", seen.index), "done": false }] });
    if seen.tools_allowed {
        Answer::call("plan", plan)
    } else {
        Answer::text("More to do.")
    }
    .usage(10, 1000)
}

#[tokio::test]
async fn continuations_stop_at_their_cap_or_when_the_dollars_are_gone() {
    for (limits, runs, reason) in [
        ("", 6, "limit of 1 steps"),
        (", usd = 5.5", 3, "dollar limit"),
    ] {
        let rig = Rig::new(never_finishes).await;
        let project = rig.project(
            "",
            &format!("tools = ['plan']\nlimits = {{ steps = 1{limits} }}"),
        );
        let daemon = project
            .with(
                "models.default",
                "max_output = 1000\nprice = { input = 0, output = 1000 }",
            )
            .serve()
            .await;
        daemon.task("go").await;

        assert_has(
            text(&rig.ops.wait_for_kind("alert", 1).await[0]["text"]),
            reason,
        );
        assert_eq!(
            (
                daemon.api("runs").await.as_array().unwrap().len(),
                rig.ops.received().len()
            ),
            (runs, 1)
        );
    }
}

/// Writes a chapter a turn, and ticks it off in the same turn.
fn author(seen: &Seen) -> Answer {
    const CHAPTERS: usize = 12;
    if seen.instructions.contains("You plan") {
        let tasks: Vec<String> = (0..CHAPTERS)
            .map(|chapter| format!("write chapter {chapter}"))
            .collect();
        return Answer::text(json!({ "tasks": tasks }).to_string());
    }
    let done = seen.text.matches("- [x]").count() + seen.results.len() / 2;
    let items: Vec<_> = (0..CHAPTERS).map(|chapter| json!({ "task": format!("write chapter {chapter}"), "done": chapter <= done })).collect();
    match done {
        _ if !seen.tools_allowed => Answer::text(format!("{done} chapters are written.")),
        ..CHAPTERS => Answer::calls([
            (
                "write_file",
                json!({ "path": format!("{done}.md"), "content": "text" }),
            ),
            ("plan", json!({ "items": items })),
        ]),
        _ => Answer::text("The handbook is written."),
    }
}

#[tokio::test]
async fn the_long_task_example_works_through_its_plan_over_several_runs() {
    let model = FakeModel::start(Protocol::Chat, author).await;
    let project = example("long-task", &model);
    let run = project
        .json(&["run", "goals", "--event", "goal.json"])
        .await;

    assert_eq!(run["text"], "The handbook is written.");
    assert_eq!(
        run["children"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|child| child["agent"] == "builder")
            .count(),
        3
    );
    assert!((0..12).all(|chapter| project.path(format!("project/{chapter}.md")).exists()));
    let last = model.requests().pop().unwrap();
    assert_has_all(
        &last.text,
        &["10 chapters are written.", "- [ ] write chapter 10"],
    );
    assert_eq!(last.turn, 2);
    let output_tokens = |run: &serde_json::Value| run["usage"]["output_tokens"].as_u64().unwrap();
    assert_eq!(
        output_tokens(&run),
        run["children"]
            .as_array()
            .unwrap()
            .iter()
            .map(output_tokens)
            .sum::<u64>()
    );
}
