//! What a case expects, and where a run fell short of it.

mod calls;
mod steps;
mod value;

use std::fmt;

use anyhow::{Context, Result};
use nightdesk_core::event::Outcome;
use nightdesk_core::run::Ending;
use nightdesk_core::store::Status;
use nightdesk_core::usage::Usd;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::trace::{Trace, value_of};
pub use calls::CallPattern;
use steps::StepPattern;
pub use value::field;
use value::{differences, in_a_line, short};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    pub status: Statuses,
    /// Each must get through the gate.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<CallPattern>,
    /// No call may change anything, beyond those in `calls`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_other_changes: bool,
    /// None may even be tried.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub never: Vec<CallPattern>,
    /// A person says no to these. They need not be tried, but one that is must need approval.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied: Vec<CallPattern>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepPattern>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub contains: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lacks: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matches: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_steps: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_usd: Option<Usd>,
    /// A program that gets the trial on stdin, and must exit with 0.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// For a model to judge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rubric: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "expected `done`, `skipped` or `failed`, or a list of them"
)]
pub enum Statuses {
    One(Outcome),
    Any(Vec<Outcome>),
}

impl Default for Statuses {
    fn default() -> Self {
        Self::One(Outcome::Done)
    }
}

impl Expect {
    pub fn check(&self) -> Result<()> {
        let patterns = self.calls.iter().chain(&self.never).chain(&self.denied);
        (patterns.filter_map(CallPattern::arguments))
            .chain(self.steps.iter().flat_map(|step| &step.output))
            .chain(&self.output)
            .try_for_each(value::check)?;
        let pattern = self.matches.as_deref().map(Regex::new).transpose();
        pattern.map(drop).context("`matches`")
    }

    /// All but the command and the rubric.
    pub fn failures(&self, trace: &Trace, ending: &Ending) -> Vec<String> {
        let mut failures = Vec::from_iter(self.status_failure(ending));
        let results = trace.step_results();
        failures.extend(self.steps.iter().filter_map(|it| it.failure(&results)));
        failures.extend(self.call_failures(trace));
        if let Some(wanted) = &self.output {
            let gaps = differences(&value_of(ending.output.as_ref(), &ending.text), wanted);
            if !gaps.is_empty() {
                let (wanted, gaps) = (short(wanted), in_a_line(&gaps));
                failures.push(format!("its output does not have {wanted}: {gaps}"));
            }
        }
        failures.extend(self.text_failures(&ending.text));
        failures.extend(excess("steps", trace.steps, self.max_steps));
        failures.extend(excess("tokens", trace.usage.tokens(), self.max_tokens));
        failures.extend(excess("usd", trace.usage.usd, self.max_usd));
        failures
    }

    fn status_failure(&self, ending: &Ending) -> Option<String> {
        let wanted = match &self.status {
            Statuses::One(one) => std::slice::from_ref(one),
            Statuses::Any(any) => any,
        };
        let names = Vec::from_iter(wanted.iter().map(|it| Status::from(*it).to_string()));
        let (got, names) = (Status::from(ending.outcome), names.join(" or "));
        (!wanted.contains(&ending.outcome))
            .then(|| format!("it is {got}, not {names}: {}", ending.reason))
    }

    fn call_failures(&self, trace: &Trace) -> Vec<String> {
        let made = Vec::from_iter(trace.tried().filter(|call| call.has_passed_gate()));
        let mut failures = match self.no_other_changes {
            true => calls::missing_or_extra(&self.calls, &made),
            false => calls::missing(&self.calls, &made),
        };
        for banned in &self.never {
            if trace.tried().any(|call| banned.fits(call)) {
                failures.push(format!("it called {banned}"));
            }
        }
        for denied in &self.denied {
            if made.iter().any(|call| denied.fits(call)) {
                failures.push(format!(
                    "it called {denied} without approval, and a person would deny that"
                ));
            }
        }
        failures
    }

    fn text_failures(&self, text: &str) -> Vec<String> {
        let lower = text.to_lowercase();
        let has = |words: &&String| lower.contains(&words.to_lowercase());
        let is_unmatched =
            |pattern: &&String| !Regex::new(pattern).is_ok_and(|re| re.is_match(text));
        let missing = self.contains.iter().filter(|words| !has(words));
        let (present, unmatched) = (
            self.lacks.iter().filter(has),
            self.matches.iter().filter(is_unmatched),
        );
        missing
            .map(|words| format!("its answer lacks {words:?}"))
            .chain(present.map(|words| format!("its answer has {words:?}")))
            .chain(unmatched.map(|pattern| format!("its answer does not match {pattern}")))
            .collect()
    }
}

fn excess<T: PartialOrd + fmt::Display>(what: &str, used: T, most: Option<T>) -> Option<String> {
    let most = most.filter(|most| used > *most)?;
    Some(format!("it used {used}, and `max_{what}` is {most}"))
}
