//! The config loader on the examples, mangled.

use std::fs;
use std::sync::LazyLock;

use nightdesk_config::load;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::channels::splitting::seeded;
use crate::support::repository;

static EXAMPLES: LazyLock<Vec<String>> = LazyLock::new(|| {
    let folders = fs::read_dir(repository().join("examples")).unwrap();
    let read = |folder: std::io::Result<fs::DirEntry>| {
        fs::read_to_string(folder.ok()?.path().join("agent.toml")).ok()
    };
    let mut texts: Vec<_> = folders.filter_map(read).collect();
    texts.sort();
    texts
});

const ODD_VALUES: &[&str] = &[
    "0",
    "-1",
    "1e308",
    "nan",
    "9223372036854775807",
    "true",
    "''",
    "'é😀'",
    "'{{'",
    "'{{ 1 // 0 }}'",
    "'99999999999d'",
    "[]",
    "[[]]",
    "['']",
    "[1, 'a']",
    "{}",
    "{ env = 1 }",
    "{ env = '', file = '' }",
    "{ type = [] }",
    "1979-05-27",
    "“a”",
];

#[derive(Clone, Debug)]
enum Slip {
    DropLine,
    RepeatLine,
    MoveLine(Index),
    OddValue(&'static str),
    DropCharacter(Index),
    CutOff,
}

fn slips() -> impl Strategy<Value = Vec<(Index, Slip)>> {
    let slip = prop_oneof![
        2 => Just(Slip::DropLine),
        1 => Just(Slip::RepeatLine),
        2 => any::<Index>().prop_map(Slip::MoveLine),
        8 => select(ODD_VALUES).prop_map(Slip::OddValue),
        3 => any::<Index>().prop_map(Slip::DropCharacter),
        1 => Just(Slip::CutOff),
    ];
    prop::collection::vec((any::<Index>(), slip), 1..4)
}

fn mangled(text: &str, slips: &[(Index, Slip)]) -> String {
    let is_config = |line: &&str| !line.is_empty() && !line.starts_with('#');
    let mut lines: Vec<String> = text.lines().filter(is_config).map(String::from).collect();
    for (at, slip) in slips {
        let at = at.index(lines.len());
        let line = lines[at].clone();
        match slip {
            Slip::DropLine => lines[at].clear(),
            Slip::RepeatLine => lines.insert(at, line),
            Slip::MoveLine(to) => {
                let to = to.index(lines.len());
                lines.swap(at, to);
            }
            Slip::OddValue(value) => {
                lines[at] = format!("{} = {value}", line.split(" = ").next().unwrap())
            }
            Slip::DropCharacter(which) => {
                let gone = which.index(line.len().max(1));
                lines[at] = line
                    .char_indices()
                    .filter(|(at, _)| *at != gone)
                    .map(|(_, c)| c)
                    .collect();
            }
            Slip::CutOff => lines.truncate(at + 1),
        }
    }
    lines.join("\n") + "\n"
}

/// Whether it loads, and the line and key of each finding.
fn verdict(text: &str) -> (bool, Vec<(Option<usize>, String)>) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("agent.toml");
    fs::write(&file, text).unwrap();
    let loaded = load(&file);
    let findings = loaded
        .as_ref()
        .map_or_else(|errors| errors, |loaded| &loaded.warnings);
    assert!(
        findings
            .list
            .iter()
            .all(|finding| !finding.message.is_empty())
    );
    let places = findings
        .list
        .iter()
        .map(|finding| (finding.line, finding.key.clone()));
    (loaded.is_ok(), places.collect())
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn a_mangled_config_loads_or_is_told_its_line_on_windows_too(example: Index, slips in slips()) {
        let text = mangled(&EXAMPLES[example.index(EXAMPLES.len())], &slips);
        let (is_loaded, places) = verdict(&text);
        prop_assert!(is_loaded || !places.is_empty());
        for (line, key) in &places {
            let is_in_file = line.map_or(key.is_empty(), |line| (1..=text.lines().count() + 1).contains(&line));
            prop_assert!(is_in_file || !key.contains('.'), "{key} at {line:?} of:\n{text}");
        }
        let on_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        prop_assert_eq!(verdict(&on_windows), (is_loaded, places), "{}", text);
    }
}
