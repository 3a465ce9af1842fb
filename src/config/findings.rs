//! Mistakes and warnings, each at its line of the file.

use std::fmt;
use std::path::PathBuf;

use nightdesk_core::problems::{Problem, Severity};
use serde::Serialize;

use super::source::Lines;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub line: Option<usize>,
    pub key: String,
    pub message: String,
}

impl Finding {
    pub(super) fn of(problem: Problem, lines: &Lines) -> Self {
        Self {
            severity: problem.severity,
            line: lines.of(&problem.path),
            key: problem.path.join("."),
            message: problem.message,
        }
    }

    pub(super) fn error(line: Option<usize>, message: String) -> Self {
        Self {
            severity: Severity::Error,
            line,
            key: String::new(),
            message,
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub struct Findings {
    pub file: PathBuf,
    pub list: Vec<Finding>,
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |finding: &Finding| {
            let line = finding
                .line
                .map(|line| format!(":{line}"))
                .unwrap_or_default();
            let severity = match finding.severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
            };
            let key = if finding.key.is_empty() {
                String::new()
            } else {
                format!("{}: ", finding.key)
            };
            format!(
                "{}{line}: {severity}: {key}{}",
                self.file.display(),
                finding.message
            )
        };
        f.write_str(
            &self
                .list
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}
