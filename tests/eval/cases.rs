//! Case files, as the export writes them and as people do.

use nightdesk_control::eval::Case;
use proptest::prelude::*;
use serde_json::json;

use super::shop::{Shop, case, eval, run};
use crate::support::model::Answer;

fn awkward_text() -> impl Strategy<Value = String> {
    let pieces = vec![
        "no",
        "null",
        "~",
        "1.0",
        "0x1f",
        "007",
        "1e3",
        "true",
        "<<",
        "- ",
        ": ",
        " #",
        "\n",
        "\r\n",
        " ",
        "\t",
        "\"",
        "'",
        "\\",
        "---",
        "|",
        "&a",
        "*a",
        "!t",
        "\u{85}",
        "\u{2028}",
        "\u{feff}",
        "\0",
        "\u{1b}",
        "ü",
        "a sentence that is long enough for a writer to think of folding it",
    ];
    prop::collection::vec(prop::sample::select(pieces), 0..6).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000,
        rng_seed: proptest::test_runner::RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_survives_the_file(text in awkward_text(), key in awkward_text()) {
        let case: Case = serde_json::from_value(json!({
            "trigger": "hook",
            "event": { "payload": { key: [text, null, 1.0, {}, [], [text]] } },
            "recorded": [{ "tool": "lookup", "arguments": {}, "result": text }],
            "history": [{ "user": { "text": text } }, { "assistant": { "text": "Yes." } }],
            "files": [{ "name": "a.txt", "text": text }],
        }))
        .unwrap();
        let yaml = case.to_yaml().unwrap();
        prop_assert_eq!(Case::parse(&yaml).map_err(|error| error.to_string()), Ok(case), "{}", yaml);
    }
}

#[test]
fn a_file_saved_on_windows_reads_the_same() {
    let clean = case("contains: [no, 12.50]") + "notes: |\n  One\n  Two\n";
    let saved = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let read = Case::parse(&saved).unwrap();
    assert_eq!(read, Case::parse(&clean).unwrap());
    assert_eq!(read.expect.contains, ["no", "12.50"]);
}

#[tokio::test]
async fn every_mistake_is_named_before_a_model_is_called() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    project.write("cases/a.yaml", case("contain: [x]"));
    project.write("cases/b.yaml", case("matches: '('"));
    project.write("cases/c.yaml", case("") + "files: [{ name: x }]");
    project.write("cases/d.yaml", case(""));
    project.write("cases/e.yaml", case("output: { near: ten, within: 1 }"));
    project.write("step.yaml", case("steps: [{ step: read }]"));
    project.write("trigger.yaml", "trigger: hok");
    project.write("judged.yaml", case("rubric: Good."));
    project.write("empty/notes.txt", "");

    for (flags, complaints) in [
        (
            &["cases"][..],
            &[
                "a.yaml",
                "`contain`",
                "line 6",
                "b.yaml: `matches`",
                "c.yaml: the file x",
                "needs two numbers",
            ][..],
        ),
        (&["trigger.yaml"], &["did you mean `hook`?"]),
        (&["judged.yaml", "--judge", "wise"], &["`wise`"]),
        (&["step.yaml"], &["`steps` names `read`"]),
        (&["empty"], &["no .yaml file"]),
        (&["absent"], &["cannot read absent"]),
        (&["--last", "5"], &["no such case or ended run"]),
    ] {
        let refused = project.cli(&[&["eval"], flags].concat()).await;
        assert_eq!(refused.code, 2, "{refused:#?}");
        for words in complaints {
            assert!(refused.stderr.contains(words), "{words}: {refused:#?}");
        }
    }
    assert!(shop.model.requests().is_empty());
}

#[tokio::test]
async fn whatever_came_as_an_event_can_be_exported_and_tried() {
    let shop = Shop::with(|_| Answer::text("Fine.")).await;
    let daemon = shop.project("", "").serve().await;
    let deep = (1..64).fold(json!(1), |inner, level| match level % 2 {
        0 => json!([inner]),
        _ => json!({ "a": inner }),
    });
    let long_key = json!({ "k".repeat(5_000): u64::MAX });
    for (name, more) in [
        ("wide", json!(vec![0; 600_000])),
        ("deep", deep),
        ("key", long_key),
    ] {
        let id = daemon
            .post("hook", json!({ "text": "Go", "more": more }))
            .await;
        daemon.ended(&id, "done").await;
        for file in [format!("{name}.yaml"), format!("{name}.jsonl")] {
            daemon.json(&["runs", "export", &id, "--to", &file]).await;
            assert_eq!(eval(&daemon, &[&file]).await.0, 0, "{file}");
        }
    }
}

#[tokio::test]
async fn an_export_takes_a_filter_and_keeps_the_cases_that_are_there() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    let mut ids = Vec::new();
    for task in ["Refund order 7", "Hello", "Refund order 8"] {
        ids.push(run(&project, task).await.0);
    }
    let export = async |flags: &[&str]| project.cli(&[&["runs", "export"], flags].concat()).await;
    let names = async |path| {
        let (code, sheets) = eval(&project, &[path]).await;
        assert_eq!(code, 0, "{sheets:#}");
        Vec::from_iter(sheets[0]["cases"].as_object().unwrap().keys().cloned())
    };

    export(&["--last", "1", "--to", "cases"]).await;
    let edited = format!("cases/{}.yaml", ids[2]);
    project.write(&edited, case(""));
    export(&[
        "--search",
        "refund order",
        "--status",
        "done",
        "--to",
        "cases",
    ])
    .await;
    assert_eq!(
        names("cases").await,
        [0, 2].map(|at| format!("{}.yaml", ids[at]))
    );
    assert_eq!(project.read(&edited), case(""));

    project.write("all.jsonl", export(&["--trigger", "hook"]).await.stdout);
    assert_eq!(
        names("all.jsonl").await,
        [0, 1, 2].map(|at| format!("all.jsonl:{}", ids[at]))
    );
    for flags in [
        &["--status", "failed"][..],
        &[],
        &["--last", "2", "--to", "two.yaml"],
    ] {
        assert_eq!(export(flags).await.code, 2, "{flags:?}");
    }
}
