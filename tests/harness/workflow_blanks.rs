//! The blank result of a step that failed is never taken for an answer.

use super::workflow_items::{project, rig};
use super::{Rig, assert_has, text};

const CHECK: &str = "{ name = 'check', tool = 'look', arguments.n = 13, on_error = 'continue' }";

#[tokio::test]
async fn a_step_takes_a_failed_result_only_if_it_allows_for_the_blank() {
    let rig = rig().await;
    let pays = |n: &str| {
        format!("tool = 'pay', arguments = {{ n = '{n}', m = '{{{{ steps.order.text }}}}' }}")
    };
    let guarded = |when: &str| format!("tool = 'pay', arguments.n = 1, when = '{when}'");
    let refused = [
        "workflow = 'inner', input = { a = '{{ steps.order.text }}', b = '{{ steps.check.output }}' }".into(),
        pays("{{ steps.check.text }}"),
        pays("{{ 0 if not steps.check.output.a or steps.check.output.b else 1 }}"),
        pays("{% if steps.block %}0{% else %}1{% endif %}"),
        pays("{{ steps.check.text | default(steps.check.output) }}"),
        guarded("not steps.block"),
        guarded("steps.block is not defined"),
    ];
    let paid = [
        guarded("steps.order.text or not steps.block"),
        pays("{{ steps.check.text | default(1) }}"),
        pays("{{ steps.check.text[:9] | trim | default(1) }}"),
        pays("{{ steps.check.text | default(steps.order.output.n) }}"),
        pays("1{% if steps.check.text %} {{ steps.check.text }}{% endif %}"),
        pays("{{ 1 if steps.check.errors else steps.check.text }}"),
    ];
    for (cases, status, payments) in [(&refused[..], "failed", 0), (&paid, "done", paid.len())] {
        for keys in cases {
            let tables = format!(
                "steps = [{{ name = 'order', tool = 'look', arguments.n = 2 }}, {CHECK},
                    {{ name = 'block', tool = 'put', when = 'steps.check.output.fraud' }},
                    {{ name = 'book', {keys} }}]
                [workflows.inner]\nsteps = [{{ name = 'book', tool = 'pay' }}]"
            );
            let daemon = project(&rig, &tables).serve().await;
            let run = daemon.ended(&daemon.task("go").await, status).await;
            assert_has(text(&run["reason"]), "step `check`");
        }
        let paths = rig.paths();
        assert_eq!(paths.iter().filter(|it| *it == "/pay").count(), payments);
    }
}

#[tokio::test]
async fn a_workflow_whose_last_step_failed_claims_nothing_and_raises_an_alert() {
    let rig = rig().await;
    let project = project(&rig, &format!("steps = [{CHECK}]"));
    let mut config: toml::Table = project.read("agent.toml").parse().unwrap();
    let entries = "deliver = [{ channel = 'ops', text = 'It was paid.' },
        { channel = 'ops', text = 'Release it.', when = 'not run.output.fraud' }]";
    let trigger = config["triggers"]["hook"].as_table_mut().unwrap();
    trigger.extend(entries.parse::<toml::Table>().unwrap());
    project.write("agent.toml", config.to_string());
    let daemon = project.serve().await;
    daemon.ended(&daemon.task("go").await, "done").await;
    let alert = rig.ops.wait_for_kind("alert", 1).await.remove(0);
    assert_has(text(&alert["text"]), "`check` failed");
    daemon.outbox_settled().await;
    let results = rig.ops.wait_for_kind("result", 1).await;
    let texts = Vec::from_iter(results.iter().map(|it| text(&it["text"])));
    assert_eq!(texts, ["It ended with errors, and without a result."]);
}

#[tokio::test]
async fn a_check_that_missed_an_item_gives_no_all_clear_further_on() {
    let rig = rig().await;
    let each = "{ name = 'each', for_each = '[13, 20]', tool = 'look', arguments.n = '{{ item }}', on_error = 'continue' }";
    let sum = |prompt: &str| format!("{each}, {{ name = 'sum', prompt = '{prompt}' }}");
    let counts = sum(r#"{{ steps.each.output | selectattr("fraud") | list | length }}"#);
    let copies = sum("{{ steps.each.output.0 }}");
    let tallies = sum(
        r#"{"frauds": {{ steps.each.output | selectattr("fraud") | list | length }}, "notes": []}"#,
    );
    let in_child = "{ name = 'each', workflow = 'inner' }".to_owned();
    for (steps, keys, payments) in [
        (
            &*in_child,
            r#"when = 'not steps.each.output | selectattr("fraud") | list'"#,
            0,
        ),
        (&counts, "when = 'steps.sum.output == 0'", 0),
        (&counts, r#"when = 'steps.sum.text == "0"'"#, 0),
        (&tallies, "when = 'steps.sum.output.frauds == 0'", 0),
        (&tallies, "when = 'steps.sum.output.frauds < 3'", 0),
        (&tallies, "when = 'steps.sum.output.notes == []'", 0),
        (
            "{ name = 'each', workflow = 'tally' }",
            "when = 'steps.each.output.frauds == 0'",
            0,
        ),
        (
            "{ name = 'each', tool = 'look', arguments.n = 13, on_error = 'continue' },
             { name = 'sum', prompt = '{{ steps.each.output | default([]) | length }}' }",
            "when = 'steps.sum.output == 0'",
            0,
        ),
        (&copies, "when = 'not steps.sum.output.fraud'", 0),
        (
            each,
            r#"for_each = '[13, 20] | reject("in", steps.each.output) | list'"#,
            0,
        ),
        (&copies, "when = 'steps.sum.output.n == 20'", 1),
        (
            &counts,
            "when = 'steps.each.errors or steps.sum.output == 0'",
            1,
        ),
        (each, "for_each = 'steps.each.output + [1]'", 2),
    ] {
        let tables = format!(
            "steps = [{steps}, {{ name = 'book', tool = 'pay', arguments.n = 1, {keys} }}]
            [workflows.inner]\nsteps = [{each}]
            [workflows.tally]\nsteps = [{tallies}]"
        );
        assert_pays_or_blames_each(&rig, &tables, payments).await;
    }
}

#[tokio::test]
async fn a_guard_over_a_part_of_a_list_holds_only_for_what_was_found() {
    let rig = rig().await;
    let each = "{ name = 'each', for_each = '[13, 20]', tool = 'look', on_error = 'continue',
        arguments = { n = '{{ item }}', fraud = false, ok = true } }";
    let pay = |when: &str| {
        let when = when.replace("ALL", "steps.each.output");
        format!("tool = 'pay', arguments.n = 1, when = '{when}'")
    };
    let hand_over = |more| {
        format!("workflow = 'inner', input = {{ all = '{{{{ steps.each.output }}}}'{more} }}")
    };
    for (keys, payments) in [
        (pay(r#"ALL and not (ALL | selectattr("fraud") | list)"#), 0),
        (
            pay(
                r#"(ALL | length > 0 and ALL | selectattr("fraud") | list | length == 0) or false"#,
            ),
            0,
        ),
        (
            pay(r#"ALL | map(attribute="fraud") | unique | list == [false]"#),
            0,
        ),
        (pay(r#"ALL | map(attribute="ok") | min"#), 0),
        (pay(r#"ALL | map(attribute="n") | max < 100"#), 0),
        (hand_over(""), 0),
        (
            pay(r#"ALL | selectattr("ok") | list and not event.payload.dry"#),
            1,
        ),
        (pay(r#"ALL | map(attribute="n") | max > 10"#), 1),
        (
            pay(r#"not (ALL | selectattr("fraud") | list) or event.payload.text"#),
            1,
        ),
        (hand_over(", errors = '{{ steps.each.errors }}'"), 1),
    ] {
        let tables = format!(
            "steps = [{each}, {{ name = 'book', {keys} }}]
            [workflows.inner]\nsteps = [{{ name = 'book', tool = 'pay', arguments.n = 1 }}]"
        );
        assert_pays_or_blames_each(&rig, &tables, payments).await;
    }
}

/// Without a payment the run must fail. Either way, its reason must name the step `each`.
async fn assert_pays_or_blames_each(rig: &Rig, tables: &str, payments: usize) {
    let paid = || rig.paths().iter().filter(|it| *it == "/pay").count();
    let (daemon, before) = (project(rig, tables).serve().await, paid());
    let status = if payments == 0 { "failed" } else { "done" };
    let run = daemon.ended(&daemon.task("go").await, status).await;
    assert_has(text(&run["reason"]), "step `each`");
    assert_eq!(paid() - before, payments, "{tables}");
}
