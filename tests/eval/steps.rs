//! Expectations at a workflow's steps.

use serde_json::json;

use super::shop::{Shop, eval};
use crate::support::model::Answer;

const FLOWS: &str = "[workflows.flow]\nsteps = [\n\
    { name = 'each', for_each = \"['one', 'three', 'skip', 'broken']\", when = \"item != 'skip'\", \
      workflow = 'part', input = '{{ item }}', on_error = 'continue' }]\n\
    [workflows.part]\nsteps = [\n\
    { name = 'count', prompt = '{{ input }}', output = { type = 'object' } },\n\
    { name = 'long', when = 'steps.count.output.letters > 3', prompt = 'long' }]";

#[tokio::test]
async fn an_expectation_reaches_each_item_and_the_steps_of_child_workflows() {
    let table = [
        ("step: count, output: { letters: 5 }", ""),
        ("step: part.count, item: one, output: { letters: 3 }", ""),
        ("step: each, item: three, contains: [LETTERS]", ""),
        ("step: each, item: skip, status: left_out", ""),
        ("step: long, item: one, status: left_out", ""),
        ("step: count, item: broken, status: failed", ""),
        (
            "step: count, item: one, output: { letters: 5 }",
            "at the step `count` for `one`: letters is 3, not 5",
        ),
        ("step: count, output: { words: 1 }", "words is missing"),
        ("step: count, item: broken", "it is failed, not done"),
        (
            "step: long, item: one",
            "the step `long` for `one` did not run",
        ),
        (
            "step: long, status: left_out",
            "the step `long` was not left out",
        ),
        (
            "step: each, item: one, contains: [words]",
            "lacks \"words\"",
        ),
    ];
    let shop = Shop::with(|seen| match seen.task.lines().next().unwrap() {
        "broken" => Answer::text("No JSON."),
        word => Answer::text(json!({ "letters": word.len() }).to_string()),
    })
    .await;
    let project = shop.project("workflow = 'flow'", FLOWS);
    for (index, (step, _)) in table.iter().enumerate() {
        let case = format!(
            "trigger: hook\nevent: {{ payload: {{ text: Go }} }}\nexpect: {{ steps: [{{ {step} }}] }}"
        );
        project.write(&format!("cases/{index}.yaml"), case);
    }

    let (_, sheets) = eval(&project, &["cases"]).await;
    for (index, (step, complaint)) in table.iter().enumerate() {
        let failures = &sheets[0]["cases"][format!("{index}.yaml")][0]["failures"];
        let failure = failures[0].as_str().unwrap_or_default();
        assert!(
            failure.contains(complaint) && failure.is_empty() == complaint.is_empty(),
            "{step}: {failures}"
        );
    }
}
