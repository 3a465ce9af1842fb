//! `--against`, `--last` and `--ablate`

use nightdesk_control::eval::sign_test;
use serde_json::{Value, json};

use super::shop::{ORDER, RECEIPT, Shop, case, eval, instructed, run};
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Project, repository};

#[tokio::test]
async fn recent_real_events_run_under_both_configs_side_by_side() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    let mut ids = Vec::new();
    for task in ["Oldest", "Refund order 7", "Refund order 8"] {
        ids.push(run(&project, task).await.0);
    }
    project
        .json(&["run", "hook", "--event", "event.json", "--dry-run"])
        .await;
    project.write("other.toml", instructed(&project, "Be lazy."));
    let (before, daemon) = (shop.touched(), project.serve().await);

    let flags = [
        "--last",
        "2",
        "--trigger",
        "hook",
        "--against",
        "other.toml",
    ];
    let (code, sheets) = eval(&daemon, &flags).await;
    let names = sheets[0]["cases"].as_object().unwrap().keys();
    assert!(names.eq(&ids[1..]));
    assert_eq!((code, &sheets[0]["score"]["rate"]), (1, &json!(1.0)));
    assert_eq!(sheets[1]["score"]["rate"], 0.0);

    let shown = daemon.cli(&[&["eval"], &flags[..]].concat()).await.stdout;
    let is_beside = |line: &str| line.contains(RECEIPT) && line.ends_with("I cannot help.");
    assert!(shown.lines().any(is_beside), "{shown}");
    assert!(shown.contains("other.toml: 2 worse, 0 better"), "{shown}");
    assert_eq!(shop.touched(), before);
}

#[tokio::test]
async fn a_provider_that_insists_on_its_reasoning_is_not_scored_without_it() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    project.write("one.yaml", case(""));

    let flags = ["eval", "one.yaml", "--ablate", "reasoning"];
    let stopped = project.cli(&flags).await;
    let complaint = "refuses requests without reasoning";
    assert!(stopped.stderr.contains(complaint), "{stopped:#?}");
}

/// A call from a provider that does not ask for its reasoning back.
fn lenient_call(tool: &str) -> Answer {
    let function = json!({ "name": tool, "arguments": r#"{"order":7}"# });
    let message = json!({
        "role": "assistant",
        "content": "Let me look.",
        "reasoning_content": "Pondering.",
        "tool_calls": [{ "id": tool, "type": "function", "function": function }],
    });
    let choice = json!({ "message": message, "finish_reason": "tool_calls" });
    Answer::status(200, json!({ "choices": [choice] }))
}

#[tokio::test]
async fn each_ablation_takes_its_own_part_away_and_fails_nothing() {
    let shop = Shop::with(|seen| match seen.turn {
        0 if seen.tools_allowed => lenient_call("lookup"),
        1 if seen.last == ORDER => lenient_call("refund"),
        _ => Answer::text("Over."),
    })
    .await;
    let project = shop
        .project("", "")
        .with("models.default", "stream = false");
    project.write("one.yaml", case("calls: [refund]"));

    for (part, rate) in [
        ("tools", 0.0),
        ("results", 0.0),
        ("reasoning", 1.0),
        ("history", 1.0),
    ] {
        let before = shop.model.requests().len();
        let (code, sheets) = eval(&project, &["one.yaml", "--ablate", part]).await;
        assert_eq!((code, &sheets[1]["without"]), (0, &json!(part)));
        assert_eq!(sheets[0]["score"]["rate"], 1.0);
        assert_eq!(sheets[1]["score"]["rate"], rate, "{part}");

        let requests = shop.model.requests().split_off(before);
        let (whole, cut) = (&requests[2], requests.get(5).or(requests.last()).unwrap());
        assert!(whole.text.contains("Let me look.") && cut.task.starts_with("Refund order 7"));
        let has_reasoning = cut.body.to_string().contains("Pondering.");
        assert_eq!(has_reasoning, matches!(part, "results" | "history"));
        match part {
            "tools" => assert_eq!(cut.body["tools"], Value::Null),
            "results" => assert_eq!(cut.results, ["[The result is not shown.]"]),
            "reasoning" => assert!(!cut.text.contains("Let me") && cut.results == [ORDER, RECEIPT]),
            _ => assert_eq!(cut.results, [RECEIPT]),
        }
    }
    assert_eq!(shop.model.refusals(), [""; 0]);
}

#[tokio::test]
async fn the_currency_examples_cases_pass_with_a_model_that_does_the_job() {
    let model = FakeModel::start(Protocol::Chat, |seen| {
        let lines = seen.task.lines();
        let quarters = lines.filter_map(|line| line.strip_prefix("- ")?.split_once(' '));
        let (dollars, others): (Vec<_>, Vec<_>) = quarters.partition(|(_, unit)| *unit == "USD");
        let number = |text: &str| text.trim().parse::<f64>().unwrap();
        let convert = |(amount, unit): &(&str, &str)| {
            (
                "convert",
                json!({ "amount": number(amount), "currency": unit }),
            )
        };
        match seen.results.get(others.len()) {
            Some(total) => Answer::text(format!("The total is {total} USD.")),
            None if seen.results.len() < others.len() => Answer::calls(others.iter().map(convert)),
            None => {
                let amounts = dollars.iter().map(|(amount, _)| number(amount));
                let amounts = amounts.chain(seen.results.iter().map(|result| number(result)));
                Answer::call("sum", json!({ "amounts": amounts.collect::<Vec<_>>() }))
            }
        }
    })
    .await;
    let project = Project::example("currency", |config| {
        config["models"]["default"] = toml::Value::Table(model.config().parse().unwrap())
    });

    let (code, sheets) = eval(&project, &["cases"]).await;
    assert_eq!(
        (code, &sheets[0]["score"]["passed"]),
        (0, &json!(3)),
        "{sheets:#}"
    );
}

#[tokio::test]
async fn the_samples_cases_pass_with_a_model_that_does_the_job() {
    let model = FakeModel::start(Protocol::Chat, |seen| {
        let has = |words: [&str; 2]| words.iter().any(|word| seen.task.contains(word));
        let area = match (has(["documentation", "README"]), has(["build", "Linker"])) {
            (true, _) => "documentation",
            (_, true) => "build",
            _ => "security",
        };
        match seen.turn {
            0 => Answer::call("find_owner", json!({ "area": area })),
            _ => Answer::text(&seen.last),
        }
    })
    .await;
    let root = repository();
    let sample = std::fs::read_to_string(root.join("agent.toml")).unwrap();
    let mut config: toml::Table = sample.parse().unwrap();
    config["models"]["default"] = toml::Value::Table(model.config().parse().unwrap());

    let cases = root.join("deploy/sample/cases");
    let project = Project::new(&config.to_string());
    let (code, sheets) = eval(&project, &[cases.to_str().unwrap()]).await;
    assert_eq!((code, &sheets[0]["score"]["passed"]), (0, &json!(6)));
}

/// Each value is twice the binomial tail, from exact arithmetic.
#[test]
fn the_sign_test_gives_the_known_values() {
    for (worse, better, known) in [
        (0, 0, 1.0),
        (1, 0, 1.0),
        (4, 4, 1.0),
        (0, 5, 0.0625),
        (6, 0, 0.03125),
        (2, 8, 0.109375),
        (9, 1, 0.021484375),
        (6, 16, 5.247879028320e-02),
        (40, 60, 5.688793364098e-02),
        (59, 121, 4.434449263755e-06),
        (950, 1050, 2.682414624028e-02),
        (5100, 4900, 4.658552770495e-02),
    ] {
        let p = sign_test(worse, better);
        assert!((p / known - 1.0).abs() < 1e-8, "{worse} and {better}: {p}");
    }
}

#[tokio::test]
async fn each_further_config_is_compared_with_the_first_and_repeats_are_no_evidence() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    for index in 0..6 {
        project.write(&format!("cases/{index}.yaml"), case("calls: [refund]"));
    }
    project.write("cases/thanks.yaml", case("contains: [thank]"));
    project.write(
        "cases/x.yaml",
        case("contains: [thank]") + "reserved: true\n",
    );
    project.write("lazy.toml", instructed(&project, "Be lazy."));
    project.write("polite.toml", instructed(&project, "Be polite."));

    let flags = [
        "eval",
        "cases",
        "--repeat",
        "2",
        "--against",
        "lazy.toml",
        "--against",
        "polite.toml",
    ];
    let shown = project.cli(&flags).await.stdout;
    for words in [
        "lazy.toml: 6 worse, 0 better, 1 with other calls or words, 0 the same\n  It is worse by more than chance (sign test, p = 0.031).",
        "polite.toml: 0 worse, 1 better, 6 with other calls or words, 0 the same\n  That may be chance (sign test, p = 1.000).",
        "polite.toml, reserved: 0 worse, 1 better",
    ] {
        assert!(shown.contains(words), "{words}: {shown}");
    }
}

#[tokio::test]
async fn instructions_skills_memory_and_knowledge_each_go_alone() {
    let shop = Shop::with(|seen| match seen.turn {
        0 if seen.task.starts_with("Learn") => {
            Answer::call("remember", json!({ "text": "Lamps break." }))
        }
        0 => Answer::call("recall", json!({})),
        _ => Answer::text("Over."),
    })
    .await;
    let agent = "tools = ['refund', 'remember', 'recall']\nmemory = 'agent'\nskills = ['skills']\n\
        knowledge = ['rules.md']\npreload = ['memory', 'knowledge']";
    let project = shop.project(
        "trusted = true\nprecheck = ['echo', 'Three are open.']",
        agent,
    );
    project.write("rules.md", "Refunds take nine days.");
    project.write(
        "skills/returns/SKILL.md",
        "---\nname: returns\ndescription: On parcels.\n---\nAsk.",
    );
    run(&project, "Learn").await;
    run(&project, "Refunds?").await;

    let parts = [
        ("instructions", &["Do the task."][..]),
        ("skills", &["On parcels.", "load_skill"]),
        ("memory", &["Lamps break."]),
        ("knowledge", &["nine days", "search_knowledge"]),
    ];
    for (part, _) in parts {
        assert_eq!(
            eval(&project, &["--last", "1", "--ablate", part]).await.0,
            0
        );
        let request = shop.model.requests().pop().unwrap().body.to_string();
        assert!(request.contains("Three are open."));
        for (other, traces) in parts {
            for trace in traces {
                assert_eq!(
                    request.contains(trace),
                    other != part,
                    "{trace}, without {part}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_part_that_cannot_be_removed_is_refused_before_a_model_is_called() {
    let shop = Shop::start().await;
    let steps = "[workflows.flow]\nsteps = [\n\
        { name = 'order', tool = 'lookup', arguments = { order = 7 } },\n\
        { name = 'say', prompt = 'Said: {{ steps.order.text }}' }]";
    let all = [
        "skills",
        "memory",
        "knowledge",
        "results",
        "tools",
        "reasoning",
        "history",
        "instructions",
    ];
    for (trigger, parts) in [("workflow = 'flow'", &all[..]), ("", &all[..3])] {
        let project = shop.project(trigger, steps);
        project.write("one.yaml", case(""));
        for part in parts {
            let refused = project.cli(&["eval", "one.yaml", "--ablate", part]).await;
            let complaint = format!("`--ablate {part}` cannot be tried");
            assert!(
                refused.code == 2 && refused.stderr.contains(&complaint),
                "{refused:#?}"
            );
        }
    }
    assert!(shop.model.requests().is_empty());
}
