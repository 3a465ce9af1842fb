//! Case files, as the export writes them and as people do.

use nightdesk::eval::Case;
use proptest::prelude::*;
use serde_json::json;

use super::shop::{Shop, case};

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
            ][..],
        ),
        (&["trigger.yaml"], &["did you mean `hook`?"]),
        (&["judged.yaml", "--judge", "wise"], &["`wise`"]),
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
