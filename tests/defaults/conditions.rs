//! What a missing field means in a condition.

use nightdesk_core::template::{Condition, Scope};
use serde_json::{Value, json};

use crate::harness::{Rig, assert_has, assert_has_all};
use crate::support::model::{Answer, Seen};

#[test]
fn a_missing_field_is_false_in_a_filter_and_unknown_in_a_guard() {
    let values =
        json!({ "yes": true, "no": false, "null": null, "five": "5", "or": 1, "text": "a or b" });
    let scope = Scope::default().with("p", &values);
    let table = [
        ("p.gone", false, None),
        ("not p.gone", true, None),
        ("not p.gone.deeper[0]", true, None),
        ("p.gone or p.yes", true, Some(true)),
        ("p.gone and p.no", false, Some(false)),
        ("p.yes and not (p.gone or p.no)", true, None),
        ("(p.gone or 0) < 1", true, None),
        ("(p.no) or (p.yes)", true, Some(true)),
        ("p.gone == 'x'", false, None),
        ("p.gone != 'x'", true, None),
        ("p.gone < 5", false, None),
        ("p.null < 5", false, None),
        ("p.null == none", true, Some(true)),
        ("'x' in p.null", false, None),
        ("'x' not in p.gone", true, None),
        ("p.null | length > 0 or p.yes", true, Some(true)),
        ("p.gone | lower == 'x' or p.yes", true, Some(true)),
        ("p.gone | default(3) < 5", true, Some(true)),
        ("p.gone is not defined", true, Some(true)),
        ("p.five is not in ['5']", false, Some(false)),
        ("p.five > 100", false, Some(false)),
        ("0 < p.or < 2", true, Some(true)),
        ("p.text == 'a or b'", true, Some(true)),
        ("p.yes if p.no or p.no else p.no", false, Some(false)),
    ];
    for (source, holds, known) in table {
        let condition = Condition::Expression(source.to_owned());
        assert_eq!(
            (condition.holds(&scope), condition.known(&scope)),
            (Ok(holds), known),
            "{source}"
        );
    }
    assert!(
        Condition::Expression("p.text > 3".to_owned())
            .holds(&scope)
            .is_err()
    );
}

#[tokio::test]
async fn a_negated_missing_field_lets_an_event_and_its_result_through_and_trusts_nothing() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    let trigger = "when = 'not event.payload.test'\ntrusted = 'not event.payload.outside'\n\
        deliver = [{ channel = 'ops', when = 'not event.payload.quiet' }]";
    let daemon = rig.project(trigger, "").serve().await;
    let run = daemon.ended(&daemon.task("Work.").await, "done").await;
    assert_eq!(run["journal"][0]["untrusted"], true);
    rig.ops.wait_for_kind("result", 1).await;

    let test = daemon
        .hook("hook")
        .json(&json!({ "text": "x", "test": true }))
        .send()
        .await;
    assert_eq!(test.unwrap().status(), 200);
}

#[tokio::test]
async fn a_filter_that_cannot_be_worked_out_fails_a_run_and_drops_no_event() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    let daemon = rig
        .project("when = 'event.payload.text + 1'", "")
        .serve()
        .await;
    daemon.ended(&daemon.task("Work.").await, "failed").await;
    assert_has(
        rig.ops.wait_for_kind("alert", 1).await[0]["text"]
            .as_str()
            .unwrap(),
        "`when`",
    );
}

#[tokio::test]
async fn a_null_argument_does_not_slip_under_an_approval_limit() {
    let rig = Rig::script([
        Answer::call("pay", json!({ "amount": null })),
        Answer::text("Over."),
    ])
    .await;
    let daemon = rig
        .serve("ask = [{ tool = 'pay', when = 'args.amount > 100' }]")
        .await;
    daemon.request_of(&daemon.task("Pay it all.").await).await;
    assert!(rig.paths().is_empty());
}

#[tokio::test]
async fn a_run_shows_the_steps_and_deliveries_that_it_left_out() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    let flow = "[workflows.flow]\nsteps = [\n{ name = 'early', when = 'event.payload.gone', tool = 'look' },\n\
        { name = 'main', tool = 'look' },\n{ name = 'late', when = 'false', tool = 'look' }]";
    let trigger = "workflow = 'flow'\ndeliver = [{ channel = 'ops', when = 'event.payload.loud' }]";
    let daemon = rig.project(trigger, flow).serve().await;
    let id = daemon.task("Work.").await;
    daemon.ended(&id, "done").await;
    let shown = daemon.cli(&["runs", "show", &id]).await.stdout;
    assert_has_all(
        &shown,
        &["step `early`", "step `late`", "delivery to `ops`"],
    );
    assert_eq!(daemon.cli(&["runs", "replay", &id]).await.code, 0);
}

#[tokio::test]
async fn check_refuses_a_misspelt_field_and_one_that_a_closed_schema_lacks() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    let schema = |is_closed: bool| {
        format!(
            "output = {{ type = 'object', additionalProperties = {}, properties = {{ urgent = {{ type = 'boolean' }} }} }}",
            !is_closed
        )
    };
    for (is_closed, field, is_refused) in [
        (true, "late", true),
        (false, "late", false),
        (false, "urgnet", true),
    ] {
        let schema = schema(is_closed);
        let agent = rig.project(
            &format!("deliver = [{{ channel = 'ops', when = 'not run.output.{field}' }}]"),
            &schema,
        );
        let flow = format!(
            "[workflows.flow]\nsteps = [{{ name = 'sort', prompt = 'x', {schema} }},\n\
             {{ name = 'act', when = 'steps.sort.output.{field}', tool = 'look' }}]"
        );
        for project in [agent, rig.project("workflow = 'flow'", &flow)] {
            let checked = project.cli(&["check"]).await;
            assert_eq!(checked.code, if is_refused { 2 } else { 0 }, "{checked:#?}");
            assert_eq!(checked.stderr.contains("`urgent`"), is_refused);
        }
    }
}

async fn run_workflow(rig: &Rig, steps: &str, payload: Value, status: &str) -> Value {
    let tables = format!(
        "[workflows.flow]\nsteps = [{steps}]\n\
         [triggers.flow]\ntype = 'webhook'\nverify = 'none'\ntrusted = true\nworkflow = 'flow'"
    );
    let daemon = rig.serve(&tables).await;
    daemon
        .ended(&daemon.post("flow", payload).await, status)
        .await
}

#[tokio::test]
async fn a_step_that_a_round_leaves_out_keeps_nothing_of_the_rejected_draft() {
    let first_line = |seen: &Seen| Answer::text(seen.last.lines().next().unwrap());
    let steps = r#"
        { name = "draft", prompt = "{{ 'second' if steps.judge is defined else 'first' }}" },
        { name = "gloss", prompt = "gloss of {{ steps.draft.text }}", when = "steps.draft.text == 'first'" },
        { name = "judge", prompt = "ok", repeat_from = "draft", repeat_until = "steps.draft.text == 'second'" },
        { name = "last", prompt = "{{ steps.draft.text }}, {{ steps.gloss.text if steps.gloss is defined else 'no gloss' }}" },
    "#;
    let run = run_workflow(&Rig::new(first_line).await, steps, json!({}), "done").await;
    assert_eq!(run["text"], "second, no gloss");
}

#[tokio::test]
async fn a_blank_value_in_a_name_fails_its_step() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    let steps = r#"{ name = "book", tool = "pay", arguments = { account = "cust-{{ event.payload.id }}", note = "Note: {{ event.payload.note }}" } }"#;
    let failed = run_workflow(&rig, steps, json!({ "id": null, "note": "x" }), "failed").await;
    assert_has(failed["reason"].as_str().unwrap(), "event.payload.id");
    assert!(rig.paths().is_empty());
    run_workflow(&rig, steps, json!({ "id": 7, "note": null }), "done").await;
}
