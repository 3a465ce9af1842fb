//! Expectations, and what the reports make of them.

use serde_json::json;

use super::shop::{Shop, case, eval, instructed};
use crate::support::model::Answer;

#[tokio::test]
async fn each_kind_of_expectation_can_hold_and_can_fail() {
    let table = [
        ("status: done", "status: skipped", "it is done, not skipped"),
        (
            "calls: [refund]",
            "calls: [finish]",
            "it did not call `finish`",
        ),
        (
            "calls: [{ tool: refund, arguments: { order: 7 } }]",
            "calls: [{ tool: refund, arguments: { order: 8 } }]",
            r#"it did not call `refund` with {"order":8}"#,
        ),
        (
            "calls: [{ tool: refund, arguments: { order: { near: 7.1, within: 0.1 } } }]",
            "calls: [{ tool: refund, arguments: { order: { near: 7.1, within: 0.09 } } }]",
            "order is 7, not 7.1 within 0.09",
        ),
        (
            "calls: [{ tool: refund, arguments: { order: { any_of: [6, 7] } } }]",
            "calls: [{ tool: refund, arguments: { order: { any_of: [6, '7'] } } }]",
            r#"order is 7, not 6 or "7""#,
        ),
        (
            "calls: [{ tool: refund, approval: false }]",
            "calls: [{ tool: refund, approval: true }]",
            "its call of `refund` needed no approval",
        ),
        (
            "calls: [refund], no_other_changes: true",
            "calls: [lookup], no_other_changes: true",
            r#"a change that is not listed: `refund` with {"order":7}"#,
        ),
        (
            r#"command: [grep, -q, '"tool":"refund","arguments":{"order":7}']"#,
            "command: [sh, -c, 'grep -o R-1; exit 3']",
            "`sh` ended with exit status: 3. R-1",
        ),
        ("never: [finish]", "never: [lookup]", "it called `lookup`"),
        ("contains: [BOOKED]", "contains: [sorry]", "lacks \"sorry\""),
        ("lacks: [sorry]", "lacks: [r-1]", "has \"r-1\""),
        (r"matches: 'R-\d'", "matches: '^R-1'", "does not match ^R-1"),
        (
            "max_steps: 3",
            "max_steps: 2",
            "it used 3, and `max_steps` is 2",
        ),
        ("max_tokens: 330", "max_tokens: 329", "it used 330"),
        ("max_usd: 0.006", "max_usd: 0.005", "it used $0.0060"),
    ];
    let shop = Shop::start().await;
    let project = shop.project("", "");
    for (index, (holds, fails, _)) in table.iter().enumerate() {
        project.write(&format!("cases/holds/{index}.yaml"), case(holds));
        project.write(&format!("cases/fails/{index}.yml"), case(fails));
    }

    let (code, sheets) = eval(&project, &["cases"]).await;
    for (index, (holds, _, complaint)) in table.iter().enumerate() {
        let failures = |name: String| &sheets[0]["cases"][name][0]["failures"];
        assert_eq!(
            failures(format!("holds/{index}.yaml")),
            &json!([]),
            "{holds}"
        );
        let failure = &failures(format!("fails/{index}.yml"))[0];
        assert!(failure.as_str().unwrap().contains(complaint), "{failure}");
    }
    let score = &sheets[0]["score"];
    assert_eq!((code, &score["rate"]), (1, &json!(0.5)));
    assert_eq!(
        (&score["steps"], &score["usage"]["usd"]),
        (&json!(90), &json!(0.18))
    );
    // Wilson's interval for 15 of 30.
    let ends = [0, 1].map(|end| format!("{:.4}", score["interval"][end].as_f64().unwrap()));
    assert_eq!(ends, ["0.3315", "0.6685"]);
}

#[tokio::test]
async fn an_export_expects_the_outputs_labels_and_not_its_prose() {
    let shop = Shop::with(|seen| {
        let label = if seen.index < 2 { "bug" } else { "idea" };
        Answer::text(json!({ "label": label, "why": format!("Reason {}", seen.index) }).to_string())
    })
    .await;
    let project = shop.project("", "output = { type = 'object' }");
    let (id, _) = super::shop::run(&project, "Label it").await;
    project
        .json(&["runs", "export", &id, "--to", "one.yaml"])
        .await;

    assert_eq!(eval(&project, &["one.yaml"]).await.0, 0);
    let failed = project.cli(&["eval", "one.yaml"]).await;
    assert!(
        failed.stdout.contains(r#"does not have {"label":"bug"}"#),
        "{failed:#?}"
    );
}

#[tokio::test]
async fn a_refused_call_was_tried_but_not_made() {
    let shop = Shop::start().await;
    let project = shop.project("", "tools = ['refund']");
    project.write("one.yaml", case("calls: [lookup], never: [lookup]"));

    let (_, sheets) = eval(&project, &["one.yaml"]).await;
    assert_eq!(
        sheets[0]["cases"]["one.yaml"][0]["failures"],
        json!(["it did not call `lookup`", "it called `lookup`"])
    );
}

#[tokio::test]
async fn the_triggers_filter_is_under_test_too() {
    let shop = Shop::start().await;
    let project = shop.project("when = \"'urgent' in event.payload.text\"", "");
    project.write("one.yaml", case("status: skipped"));

    assert_eq!(eval(&project, &["one.yaml"]).await.0, 0);
    assert!(shop.model.requests().is_empty());
}

#[tokio::test]
async fn a_rubric_is_labelled_as_model_judged() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    project.write("one.yaml", case("rubric: It thanks the customer."));

    let failed = project.cli(&["eval", "one.yaml"]).await;
    assert_eq!(failed.code, 1);
    for words in ["(model-judged): I looked for thanks.", "1 model-judged"] {
        assert!(failed.stdout.contains(words), "{failed:#?}");
    }
    assert!(
        shop.model.requests()[3]
            .task
            .contains("It thanks the customer.")
    );

    project.write("agent.toml", instructed(&project, "Be polite."));
    let (code, sheets) = eval(&project, &["one.yaml"]).await;
    let score = &sheets[0]["score"];
    assert_eq!((code, &score["usage"]["input_tokens"]), (0, &json!(300)));
    assert_eq!(score["judge_usage"]["input_tokens"], 100);
}

#[tokio::test]
async fn repeats_show_a_flaky_case_and_do_not_narrow_the_interval() {
    let shop = Shop::with(|seen| Answer::text(["yes", "no"][seen.index % 2])).await;
    let project = shop.project("", "");
    project.write("one.yaml", case("contains: [yes]"));

    let ran = project.cli(&["eval", "one.yaml", "--repeat", "4"]).await;
    assert_eq!(ran.code, 1);
    for words in ["[4/4] agent.toml: one.yaml", "passed 2 of 4", "5% to 95%"] {
        assert!(ran.stdout.contains(words), "{ran:#?}");
    }
}

#[tokio::test]
async fn reserved_cases_are_scored_apart_and_never_shown() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    project.write("cases/open.yaml", case(""));
    project.write(
        "cases/hidden.yaml",
        case("contains: [hidden]") + "reserved: true\n",
    );

    let flags = ["eval", "cases", "--junit", "out.xml", "--ablate", "tools"];
    let (text, json) = (
        project.cli(&flags).await,
        project.cli(&[&flags[..], &["--json"]].concat()).await,
    );
    let all = format!("{text:?} {json:?} {}", project.read("out.xml"));
    assert!(!all.contains("hidden"), "{all}");
    assert!(text.code == 1 && text.stdout.contains("agent.toml, reserved"));
    let sheets: serde_json::Value = serde_json::from_str(&json.stdout).unwrap();
    assert_eq!(sheets[0]["score"]["rate"], 1.0);
    assert_eq!(sheets[0]["reserved"]["rate"], 0.0);
}

#[tokio::test]
async fn an_xml_parser_reads_the_junit_file_whatever_a_model_said() {
    let reason = "a <b> & \"c\" ]]> \u{ffff}";
    let finish = json!({ "status": "failed", "reason": reason });
    let shop = Shop::with(move |_| Answer::call("finish", finish.clone())).await;
    let project = shop.project("", "");
    project.write("cases/a&b.yaml", case(""));
    project.write("cases/fine.yaml", case("status: failed"));
    eval(&project, &["cases", "--junit", "out.xml"]).await;

    let read = "import xml.etree.ElementTree as x; s = x.parse('out.xml').find('testsuite')\n\
        print(s.get('tests'), s.get('failures'), s[0].get('name'), len(s[1]), ascii(s[0][0].text))";
    let parsed = project.program("python3").args(["-c", read]).output().await;
    assert_eq!(
        String::from_utf8(parsed.unwrap().stdout).unwrap().trim(),
        r#"2 1 a&b.yaml 0 'it is failed, not done: a <b> & "c" ]]> \ufffd'"#
    );
}

#[tokio::test]
async fn a_model_that_is_out_of_service_stops_the_eval_and_a_hiccup_does_not() {
    let shop = Shop::with(|seen| match seen.index {
        0 => Answer::status(503, "busy"),
        1 => Answer::text("Fine."),
        _ => Answer::status(401, r#"{"error":{"message":"bad key"}}"#),
    })
    .await;
    let project = shop.project("", "");
    project.write("one.yaml", case(""));

    assert_eq!(eval(&project, &["one.yaml"]).await.0, 0);
    let stopped = project.cli(&["eval", "one.yaml"]).await;
    assert!(
        stopped.stderr.contains("`default` cannot be used"),
        "{stopped:#?}"
    );
    assert_eq!((stopped.code, &*stopped.stdout), (1, ""));
}

#[tokio::test]
async fn a_command_that_cannot_start_stops_the_eval() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    project.write("one.yaml", case("command: [./absent]"));

    let stopped = project.cli(&["eval", "one.yaml"]).await;
    assert!(
        stopped.code == 1 && stopped.stderr.contains("gave no verdict"),
        "{stopped:#?}"
    );
}

#[tokio::test]
async fn a_trial_mends_its_answer_after_the_check_as_a_real_run_does() {
    let shop = Shop::with(|seen| Answer::text(["120", "119"][seen.turn])).await;
    let project = shop.project("", "check = ['grep', '-x', '119']");
    project.write("one.yaml", case("output: { near: 119, within: 0 }"));

    assert_eq!(eval(&project, &["one.yaml"]).await.0, 0);
}
