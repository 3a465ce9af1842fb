//! What a case expects of a run's calls.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::value::{differences, holds, in_a_line, short};
use crate::eval::trace::TracedCall;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected a tool's name, or `tool` with `arguments` or `approval`"
)]
pub enum CallPattern {
    Tool(String),
    With {
        tool: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<Value>,
        /// Whether the call needs a person's approval.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        approval: Option<bool>,
    },
}

impl CallPattern {
    pub fn tool(&self) -> &str {
        let (Self::Tool(tool) | Self::With { tool, .. }) = self;
        tool
    }

    pub fn arguments(&self) -> Option<&Value> {
        match self {
            Self::Tool(_) => None,
            Self::With { arguments, .. } => arguments.as_ref(),
        }
    }

    fn approval(&self) -> Option<bool> {
        match self {
            Self::Tool(_) => None,
            Self::With { approval, .. } => *approval,
        }
    }

    /// Whatever its approval.
    pub fn describes(&self, tool: &str, arguments: &Value) -> bool {
        self.tool() == tool && self.arguments().is_none_or(|it| holds(arguments, it))
    }

    pub(super) fn fits(&self, call: &TracedCall) -> bool {
        self.describes(&call.tool, &call.arguments)
            && self.approval().is_none_or(|it| it == call.needs_approval)
    }

    /// Says how the nearest of `calls` misses it.
    fn missed(&self, calls: &[&TracedCall]) -> String {
        let gaps = |call: &&TracedCall| {
            let wanted = self.arguments().into_iter();
            Vec::from_iter(wanted.flat_map(|wanted| differences(&call.arguments, wanted)))
        };
        let alike = calls.iter().filter(|call| call.tool == self.tool());
        match (alike.map(gaps).min_by_key(Vec::len), self.approval()) {
            (Some(gaps), _) if !gaps.is_empty() => {
                format!("it did not call {self}: {}", in_a_line(&gaps))
            }
            (Some(_), Some(true)) => format!("its call of {self} needed no approval"),
            (Some(_), Some(false)) => format!("its call of {self} needed approval"),
            _ => format!("it did not call {self}"),
        }
    }
}

impl fmt::Display for CallPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.arguments() {
            None => write!(f, "`{}`", self.tool()),
            Some(arguments) => write!(f, "`{}` with {}", self.tool(), short(arguments)),
        }
    }
}

/// For patterns that may share a call.
pub(super) fn missing<'a>(
    wanted: impl IntoIterator<Item = &'a CallPattern>,
    made: &[&TracedCall],
) -> Vec<String> {
    let unmet = (wanted.into_iter()).filter(|it| !made.iter().any(|call| it.fits(call)));
    unmet.map(|it| it.missed(made)).collect()
}

/// Here a pattern with arguments stands for one call, and one without for any number.
pub(super) fn missing_or_extra(wanted: &[CallPattern], made: &[&TracedCall]) -> Vec<String> {
    let (single, open): (Vec<_>, Vec<_>) = wanted.iter().partition(|it| it.arguments().is_some());
    // Those that took effect come first, so that a failed try does not use up their pattern.
    let mut made = made.to_vec();
    made.sort_by_key(|call| !call.is_change());
    let mut partners = vec![None; single.len()];
    let mut left_over = Vec::new();
    for (index, call) in made.iter().enumerate() {
        let tried = &mut vec![false; single.len()];
        if !pair(index, &made, &single, &mut partners, tried) {
            left_over.push(*call);
        }
    }
    let mut failures = missing(open.iter().copied(), &made);
    for (pattern, partner) in single.iter().zip(partners) {
        match partner {
            Some(index) => failures.extend(missing([*pattern], &made[index..=index])),
            None => failures.push(pattern.missed(&left_over)),
        }
    }
    for call in left_over.iter().filter(|call| call.is_change()) {
        if open.iter().all(|pattern| pattern.tool() != call.tool) {
            let (tool, arguments) = (&call.tool, &call.arguments);
            failures.push(format!(
                "it made a change that is not listed: `{tool}` with {arguments}"
            ));
        }
    }
    failures
}

/// Finds the call a pattern of its own, if need be by moving other calls to other patterns.
fn pair(
    call: usize,
    made: &[&TracedCall],
    patterns: &[&CallPattern],
    partners: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    for (index, pattern) in patterns.iter().enumerate() {
        if tried[index] || !pattern.describes(&made[call].tool, &made[call].arguments) {
            continue;
        }
        tried[index] = true;
        if partners[index].is_none_or(|other| pair(other, made, patterns, partners, tried)) {
            partners[index] = Some(call);
            return true;
        }
    }
    false
}
