//! Mistakes and warnings, each at its line of the file.

use std::fmt;
use std::path::{Path, PathBuf};

use nightdesk_core::problems::{Problem, Severity};
use serde::Serialize;

use super::source::Places;

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub file: String,
    pub line: Option<usize>,
    pub key: String,
    pub message: String,
}

impl Finding {
    /// `main` is blamed for what is written nowhere.
    fn of(problem: Problem, places: &Places, main: &Path) -> Self {
        let place = places.of(&problem.path);
        Self {
            severity: problem.severity,
            file: (place.map_or(main, |it| &it.file.shown).display()).to_string(),
            line: place.map(|it| it.line),
            key: problem.path.join("."),
            message: problem.message,
        }
    }

    pub(super) fn error(file: &Path, line: Option<usize>, message: String) -> Self {
        Self {
            severity: Severity::Error,
            file: file.display().to_string(),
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

impl Findings {
    pub(super) fn add(&mut self, problems: impl IntoIterator<Item = Problem>, places: &Places) {
        let place = |problem| Finding::of(problem, places, &self.file);
        self.list.extend(problems.into_iter().map(place));
        self.list
            .sort_by(|a, b| (&a.file, a.line).cmp(&(&b.file, b.line)));
    }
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
                finding.file, finding.message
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
