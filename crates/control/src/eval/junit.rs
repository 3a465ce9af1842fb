//! An eval's result as JUnit XML, which CI services show.

use std::fmt::Write;

use super::{Sheet, Trial};

struct TestCase {
    name: String,
    seconds: f64,
    failures: Vec<String>,
}

/// A suite for each config, and in it a test for each case. The reserved cases are one test.
pub fn junit(sheets: &[Sheet]) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for sheet in sheets.iter().filter(|sheet| sheet.without.is_none()) {
        let (suite, tests) = (escape(&sheet.config), tests_of(sheet));
        let failed = tests.iter().filter(|test| !test.failures.is_empty());
        let _ = writeln!(
            xml,
            r#"  <testsuite name="{suite}" tests="{}" failures="{}">"#,
            tests.len(),
            failed.count()
        );
        for test in tests {
            let (name, time) = (escape(&test.name), test.seconds);
            let _ = write!(
                xml,
                r#"    <testcase classname="{suite}" name="{name}" time="{time:.3}">"#
            );
            if let Some(first) = test.failures.first() {
                let (first, all) = (escape(first), escape(&test.failures.join("\n")));
                let _ = write!(xml, r#"<failure message="{first}">{all}</failure>"#);
            }
            xml += "</testcase>\n";
        }
        xml += "  </testsuite>\n";
    }
    xml + "</testsuites>\n"
}

fn tests_of(sheet: &Sheet) -> Vec<TestCase> {
    let open = |(name, trials): (&String, &Vec<Trial>)| TestCase {
        name: name.clone(),
        seconds: trials.iter().map(|trial| trial.seconds).sum(),
        failures: trials.iter().flat_map(|one| one.failures.clone()).collect(),
    };
    let reserved = sheet.reserved.iter().map(|score| TestCase {
        name: "reserved cases".to_owned(),
        seconds: 0.0,
        failures: (score.passed < score.trials)
            .then(|| format!("{} of {} trials passed", score.passed, score.trials))
            .into_iter()
            .collect(),
    });
    sheet.cases.iter().map(open).chain(reserved).collect()
}

fn escape(text: &str) -> String {
    let is_forbidden =
        |c: char| (c.is_control() && c != '\n') || matches!(c, '\u{fffe}' | '\u{ffff}');
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace(is_forbidden, "\u{fffd}")
}
