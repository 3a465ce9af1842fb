//! Trials, added up.

use std::collections::BTreeMap;

use nightdesk_core::usage::Usage;
use serde::Serialize;

use super::{Ablation, Cases, Comparison, Trial};

/// Of the normal distribution, for 95%.
const Z: f64 = 1.96;

/// Each case's trials, by its name.
pub type Marks = BTreeMap<String, Vec<Trial>>;

/// How one config did, whole or ablated.
#[derive(Debug, Serialize)]
pub struct Sheet {
    pub config: String,
    pub without: Option<Ablation>,
    /// `None` if there is no such case.
    pub score: Option<Score>,
    pub reserved: Option<Score>,
    /// With the first sheet, on the open cases and on the reserved ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Comparison>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_comparison: Option<Comparison>,
    /// Without the reserved ones, of which no report shows more than the score.
    pub cases: Marks,
    #[serde(skip)]
    reserved_cases: Marks,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Score {
    pub cases: usize,
    pub trials: usize,
    pub passed: usize,
    pub rate: f64,
    /// The 95% interval of `rate`.
    pub interval: [f64; 2],
    /// Of all trials together, like `usage`.
    pub steps: u32,
    pub usage: Usage,
    /// How many trials a model judged.
    pub model_judged: usize,
    pub judge_usage: Usage,
}

impl Sheet {
    pub fn new(config: String, without: Option<Ablation>, cases: &Cases, marks: Marks) -> Self {
        let (reserved, open): (Marks, Marks) = marks
            .into_iter()
            .partition(|(name, _)| cases.get(name).is_some_and(|case| case.reserved));
        Self {
            config,
            without,
            score: Score::of(&open),
            reserved: Score::of(&reserved),
            comparison: None,
            reserved_comparison: None,
            cases: open,
            reserved_cases: reserved,
        }
    }

    #[must_use]
    pub fn compared_with(self, base: &Self) -> Self {
        let compare = |before: &Marks, after: &Marks| {
            let passed = |trials: &Vec<Trial>| trials.iter().filter(|it| it.has_passed()).count();
            let pairs = before.values().map(passed).zip(after.values().map(passed));
            (!after.is_empty()).then(|| Comparison::of(pairs))
        };
        Self {
            comparison: compare(&base.cases, &self.cases),
            reserved_comparison: compare(&base.reserved_cases, &self.reserved_cases),
            ..self
        }
    }

    pub fn label(&self) -> String {
        Self::label_of(&self.config, self.without)
    }

    pub fn label_of(config: &str, without: Option<Ablation>) -> String {
        without.map_or_else(|| config.to_owned(), |part| format!("without {part}"))
    }

    /// An ablation is meant to do harm, so it never counts.
    pub fn has_failed(&self) -> bool {
        let mut scores = self.score.iter().chain(&self.reserved);
        self.without.is_none() && scores.any(|score| score.passed < score.trials)
    }
}

impl Score {
    fn of(marks: &Marks) -> Option<Self> {
        let trials: Vec<&Trial> = marks.values().flatten().collect();
        let judged = || trials.iter().filter_map(|one| one.model_judged.as_ref());
        let passed = trials.iter().filter(|trial| trial.has_passed()).count();
        let rate = passed as f64 / trials.len() as f64;
        (!trials.is_empty()).then(|| Self {
            cases: marks.len(),
            trials: trials.len(),
            passed,
            rate,
            // The repeats of a case tend to agree, so they are not counted as further evidence.
            interval: wilson(rate, marks.len() as f64),
            steps: trials.iter().map(|trial| trial.steps).sum(),
            usage: total(trials.iter().map(|trial| trial.usage)),
            model_judged: judged().count(),
            judge_usage: total(judged().map(|judgement| judgement.usage)),
        })
    }
}

fn total(usages: impl Iterator<Item = Usage>) -> Usage {
    usages.fold(Usage::default(), |sum, one| sum + one)
}

/// Wilson's score interval, which holds for few samples and for rates near the ends.
fn wilson(rate: f64, samples: f64) -> [f64; 2] {
    let pull = Z * Z / samples;
    let spread = Z * (rate * (1.0 - rate) / samples + pull / (4.0 * samples)).sqrt();
    [-spread, spread].map(|side| ((rate + pull / 2.0 + side) / (1.0 + pull)).clamp(0.0, 1.0))
}
