//! What a case expects, and where a run fell short of it.

use std::fmt;

use anyhow::{Context, Result};
use jsonschema::json::cmp::equal;
use nightdesk_core::event::Outcome;
use nightdesk_core::run::Ending;
use nightdesk_core::store::Status;
use nightdesk_core::text::excerpt;
use nightdesk_core::usage::Usd;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::trace::{Trace, TracedCall};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    pub status: Outcome,
    /// Each must get through the gate at least once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<CallPattern>,
    /// None may even be tried.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub never: Vec<CallPattern>,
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
    /// For a model to judge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rubric: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a tool's name, or `tool` and `arguments`"
)]
pub enum CallPattern {
    Tool(String),
    With { tool: String, arguments: Value },
}

impl Default for Expect {
    fn default() -> Self {
        Self {
            status: Outcome::Done,
            calls: Vec::new(),
            never: Vec::new(),
            output: None,
            contains: Vec::new(),
            lacks: Vec::new(),
            matches: None,
            max_steps: None,
            max_tokens: None,
            max_usd: None,
            rubric: None,
        }
    }
}

impl Expect {
    pub fn check(&self) -> Result<()> {
        let pattern = self.matches.as_deref().map(Regex::new).transpose();
        pattern.map(drop).context("`matches`")
    }

    /// All but the rubric.
    pub fn failures(&self, trace: &Trace, ending: &Ending) -> Vec<String> {
        let mut failures = Vec::new();
        if ending.outcome != self.status {
            let [got, wanted] = [ending.outcome, self.status].map(Status::from);
            failures.push(format!("it is {got}, not {wanted}: {}", ending.reason));
        }
        for wanted in &self.calls {
            let mut made = trace.calls.iter().filter(|call| !call.is_refused);
            if !made.any(|call| wanted.fits(call)) {
                failures.push(format!("it did not call {wanted}"));
            }
        }
        for banned in &self.never {
            if trace.calls.iter().any(|call| banned.fits(call)) {
                failures.push(format!("it called {banned}"));
            }
        }
        if let Some(wanted) = &self.output
            && !ending.output.as_ref().is_some_and(|got| holds(got, wanted))
        {
            let got = excerpt(&json!(ending.output).to_string(), 300);
            failures.push(format!("its output does not have {wanted}: {got}"));
        }
        failures.extend(self.text_failures(&ending.text));
        failures.extend(excess("steps", trace.steps, self.max_steps));
        failures.extend(excess("tokens", trace.usage.tokens(), self.max_tokens));
        failures.extend(excess("usd", trace.usage.usd, self.max_usd));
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

/// Like equality, but an object may have more fields than are wanted.
fn holds(got: &Value, wanted: &Value) -> bool {
    match (got, wanted) {
        (Value::Object(got), Value::Object(wanted)) => wanted
            .iter()
            .all(|(key, wanted)| got.get(key).is_some_and(|got| holds(got, wanted))),
        (Value::Array(got), Value::Array(wanted)) => {
            got.len() == wanted.len() && got.iter().zip(wanted).all(|(got, one)| holds(got, one))
        }
        _ => equal(got, wanted),
    }
}

impl CallPattern {
    pub fn tool(&self) -> &str {
        let (Self::Tool(tool) | Self::With { tool, .. }) = self;
        tool
    }

    fn fits(&self, call: &TracedCall) -> bool {
        self.tool() == call.tool
            && match self {
                Self::Tool(_) => true,
                Self::With { arguments, .. } => holds(&call.arguments, arguments),
            }
    }
}

impl fmt::Display for CallPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool(tool) => write!(f, "`{tool}`"),
            Self::With { tool, arguments } => write!(f, "`{tool}` with {arguments}"),
        }
    }
}
