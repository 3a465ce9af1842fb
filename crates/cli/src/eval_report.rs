//! An eval's result, for people.

use std::collections::BTreeSet;
use std::fmt::Write;

use nightdesk_control::eval::{Comparison, Score, Sheet, Trial, contrast, from_first_difference};
use nightdesk_core::store::Status;
use nightdesk_core::text::excerpt;
use nightdesk_core::usage::Usd;

use super::print;

/// Of one side of a comparison, in characters.
const COLUMN: usize = 52;
const MOST_LINES: usize = 8;
const MOST_DIFFERENCES: usize = 20;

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
            let _ = writeln!(text, "  {}", excerpt(&line, 1_000));
        }
        if let Some(trial) = telling(trials).filter(|trial| !trial.text.is_empty()) {
            let _ = writeln!(text, "  it answered: {}", excerpt(&trial.text, 400));
        }
    }
    text
}

fn changes(base: &Sheet, other: &Sheet) -> String {
    let (mut text, mut different, mut same) = (String::new(), 0, 0);
    let labels = [base.label(), other.label()];
    for ((name, before), after) in base.cases.iter().zip(other.cases.values()) {
        let (rows, differs) = side_by_side(before, after);
        let is_level = passed(after) == passed(before);
        different += usize::from(is_level && differs);
        same += usize::from(is_level && !differs);
        if !is_level || (differs && other.without.is_none()) {
            let table = print::table(["", &labels[0], &labels[1]], rows, "");
            let _ = writeln!(text, "\n{name}\n{table}");
        }
    }
    let label = &labels[1];
    if let Some(it @ Comparison { worse, better, .. }) = other.comparison {
        let _ = writeln!(
            text,
            "\n{label}: {worse} worse, {better} better, {different} with other calls or words, {same} the same{}",
            verdict(it)
        );
    }
    if let Some(it @ Comparison { worse, better, .. }) = other.reserved_comparison {
        let _ = writeln!(
            text,
            "\n{label}, reserved: {worse} worse, {better} better{}",
            verdict(it)
        );
    }
    text
}

fn verdict(comparison: Comparison) -> String {
    let Comparison { worse, better, p } = comparison;
    let finding = match comparison.is_significant() {
        _ if worse + better == 0 => return String::new(),
        false => "That may be chance",
        true if worse > better => "It is worse by more than chance",
        true => "It is better by more than chance",
    };
    match p < 0.001 {
        true => format!("\n  {finding} (sign test, p < 0.001)."),
        false => format!("\n  {finding} (sign test, p = {p:.3})."),
    }
}

/// The values that differ and then the outcomes, and whether the two trials differ at all.
fn side_by_side(before: &[Trial], after: &[Trial]) -> (Vec<[String; 3]>, bool) {
    let (Some(left), Some(right)) = (telling(before), telling(after)) else {
        return (Vec::new(), false);
    };
    let row = |what: &str, [left, right]: [String; 2]| [fold(what), fold(&left), fold(&right)];
    let differences = contrast(left, right).into_iter();
    let mut rows = Vec::from_iter(differences.map(|it| row(&it.place, it.sides)));
    let differs = !rows.is_empty() || (left.status, answer(left)) != (right.status, answer(right));
    if let more @ 1.. = rows.len().saturating_sub(MOST_DIFFERENCES) {
        rows.truncate(MOST_DIFFERENCES);
        rows.push(row(&format!("and {more} more"), Default::default()));
    }
    rows.extend([
        row(
            "passed",
            [before, after].map(|it| format!("{} of {}", passed(it), it.len())),
        ),
        row(
            "status",
            [left, right].map(|it| Status::from(it.status).to_string()),
        ),
        row("answer", from_first_difference(answer(left), answer(right))),
    ]);
    (rows, differs)
}

fn answer(trial: &Trial) -> &str {
    match &*trial.text {
        "" => &trial.reason,
        text => text,
    }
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
