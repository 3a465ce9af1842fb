//! An eval's result, for people.

use std::collections::BTreeSet;
use std::fmt::Write;

use nightdesk_core::store::Status;
use nightdesk_core::text::excerpt;
use nightdesk_core::usage::Usd;

use super::print;
use crate::eval::{Score, Sheet, Trial};

/// Of one side of a comparison, in characters.
const COLUMN: usize = 52;
const MOST_LINES: usize = 8;

/// The first sheet is the one that the others are compared with.
pub fn render(sheets: &[Sheet]) -> String {
    let mut text = String::new();
    for sheet in sheets.iter().filter(|sheet| sheet.without.is_none()) {
        text += &findings(sheet);
    }
    if let [base, others @ ..] = sheets {
        text.extend(others.iter().map(|other| changes(base, other)));
    }
    format!("{text}\n{}", scores(sheets))
}

fn passed(trials: &[Trial]) -> usize {
    trials.iter().filter(|trial| trial.has_passed()).count()
}

/// A failed one, if there is any.
fn telling(trials: &[Trial]) -> Option<&Trial> {
    trials.iter().min_by_key(|trial| trial.has_passed())
}

fn findings(sheet: &Sheet) -> String {
    let mut text = String::new();
    for (name, trials) in &sheet.cases {
        let failures = trials.iter().flat_map(|trial| &trial.failures);
        let unrecorded = trials.iter().flat_map(|trial| &trial.unrecorded);
        let unrecorded = unrecorded.map(|call| format!("note: nothing is recorded for {call}"));
        let lines: BTreeSet<String> = failures.cloned().chain(unrecorded).collect();
        if lines.is_empty() {
            continue;
        }
        let (config, good, all) = (&sheet.config, passed(trials), trials.len());
        let _ = writeln!(text, "\n{name} passed {good} of {all} under {config}");
        for line in lines {
            let _ = writeln!(text, "  {}", excerpt(&line, 400));
        }
        if let Some(trial) = telling(trials).filter(|trial| !trial.text.is_empty()) {
            let _ = writeln!(text, "  it answered: {}", excerpt(&trial.text, 400));
        }
    }
    text
}

fn changes(base: &Sheet, other: &Sheet) -> String {
    let (mut text, mut worse, mut better, mut different) = (String::new(), 0, 0, 0);
    let labels = [base.label(), other.label()];
    for ((name, before), after) in base.cases.iter().zip(other.cases.values()) {
        let (left, right) = (sketch(before), sketch(after));
        let gain = passed(after).cmp(&passed(before));
        worse += usize::from(gain.is_lt());
        better += usize::from(gain.is_gt());
        different += usize::from(gain.is_eq() && left != right);
        if gain.is_ne() || (left != right && other.without.is_none()) {
            let rows = ["passed", "status", "calls", "answer"].into_iter();
            let rows = rows
                .zip(left.iter().zip(&right))
                .map(|(what, (left, right))| [what.to_owned(), fold(left), fold(right)]);
            let table = print::table(["", &labels[0], &labels[1]], rows, "");
            let _ = writeln!(text, "\n{name}\n{table}");
        }
    }
    let (label, same) = (&labels[1], base.cases.len() - worse - better - different);
    format!(
        "{text}\n{label}: {worse} worse, {better} better, {different} with other calls or words, {same} the same\n"
    )
}

fn sketch(trials: &[Trial]) -> [String; 4] {
    let Some(trial) = telling(trials) else {
        return Default::default();
    };
    [
        format!("{} of {}", passed(trials), trials.len()),
        Status::from(trial.status).to_string(),
        trial.calls.join("\n"),
        Some(&trial.text)
            .filter(|text| !text.is_empty())
            .unwrap_or(&trial.reason)
            .clone(),
    ]
}

/// Into a column.
fn fold(text: &str) -> String {
    let mut lines = Vec::new();
    for line in text.lines() {
        let characters: Vec<char> = excerpt(line, COLUMN * MOST_LINES).chars().collect();
        lines.extend(characters.chunks(COLUMN).map(String::from_iter));
    }
    if lines.len() > MOST_LINES {
        lines.splice(MOST_LINES.., ["…".to_owned()]);
    }
    lines.join("\n")
}

fn scores(sheets: &[Sheet]) -> String {
    let mut rows: Vec<(String, &Score)> = Vec::new();
    for sheet in sheets {
        rows.extend(sheet.score.iter().map(|score| (sheet.label(), score)));
        let reserved = |score| (format!("{}, reserved", sheet.label()), score);
        rows.extend(sheet.reserved.iter().map(reserved));
    }
    let row = |(label, score): &(String, &Score)| {
        let ([low, high], trials) = (score.interval.map(|end| end * 100.0), score.trials as f64);
        [
            label.clone(),
            format!("{} of {}", score.passed, score.trials),
            format!("{:.0}%", score.rate * 100.0),
            format!("{low:.0}% to {high:.0}%"),
            format!("{:.1}", f64::from(score.steps) / trials),
            format!("{:.0}", score.usage.tokens() as f64 / trials),
            Usd::from(f64::from(score.usage.usd) / trials).to_string(),
            score.usage.usd.to_string(),
        ]
    };
    let header = [
        "",
        "PASSED",
        "RATE",
        "95% INTERVAL",
        "STEPS/RUN",
        "TOKENS/RUN",
        "COST/RUN",
        "COST",
    ];
    let mut text = print::table(header, rows.iter().map(row), "");
    for (label, score) in rows.iter().filter(|(_, score)| score.model_judged > 0) {
        let (judged, usage) = (score.model_judged, print::usage(score.judge_usage));
        let _ = write!(
            text,
            "\n{label}: {judged} model-judged, for a further {usage}"
        );
    }
    text
}
