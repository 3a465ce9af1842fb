//! What a case expects of a workflow's steps, in the run or in any below it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::value::{differences, in_a_line};
use crate::eval::trace::{StepResult, StepStatus};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepPattern {
    /// `STEP`, or `WORKFLOW.STEP`.
    pub step: String,
    /// The step's own item, or one that its workflow was started for. Default: any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    item: Option<String>,
    #[serde(default)]
    status: StepStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    contains: Vec<String>,
}

impl StepPattern {
    pub fn names(&self, workflow: &str, step: &str) -> bool {
        self.step == step || self.step == format!("{workflow}.{step}")
    }

    pub(super) fn failure(&self, results: &[StepResult]) -> Option<String> {
        let is_meant = |result: &&StepResult| {
            self.names(&result.workflow, &result.step)
                && (self.item.iter()).all(|item| result.items.contains(item))
        };
        let mut meant = results.iter().filter(is_meant);
        if self.status == StepStatus::LeftOut {
            let ran = meant.find(|result| result.status != StepStatus::LeftOut);
            return ran.map(|_| format!("{self} was not left out"));
        }
        let nearest = (meant.map(|result| (result.status != self.status, self.gaps(result))))
            .min_by_key(|(is_other, gaps)| (*is_other, gaps.len()));
        match nearest {
            None => Some(format!("{self} did not run")),
            Some((_, gaps)) if gaps.is_empty() => None,
            Some((_, gaps)) => Some(format!("at {self}: {}", in_a_line(&gaps))),
        }
    }

    fn gaps(&self, result: &StepResult) -> Vec<String> {
        if result.status != self.status {
            return vec![format!(
                "it is {}, not {}. {}",
                result.status, self.status, result.text
            )];
        }
        let (got, text) = (result.value(), result.text.to_lowercase());
        let lacking = (self.contains.iter()).filter(|words| !text.contains(&words.to_lowercase()));
        (self.output.iter().flat_map(|it| differences(&got, it)))
            .chain(lacking.map(|words| format!("its result lacks {words:?}")))
            .collect()
    }
}

impl fmt::Display for StepPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the step `{}`", self.step)?;
        self.item
            .iter()
            .try_for_each(|item| write!(f, " for `{item}`"))
    }
}
