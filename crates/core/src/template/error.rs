//! What a person is told when a template or a condition fails.

use std::fmt::Write;

use minijinja::{Error, ErrorKind};

use super::refusal::{causes, refusal_in};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct TemplateError(pub(super) String);

/// A failed run of a template, for callers to which some causes are no mistake.
pub(super) struct Failure {
    pub cause: Error,
    pub error: TemplateError,
}

impl Failure {
    /// `as_written` maps an offset in the text that ran to one in `source`.
    pub fn new(cause: Error, source: &str, as_written: impl Fn(usize) -> usize) -> Box<Self> {
        let named = refusal_in(&cause).unwrap_or(&cause);
        let end = named.range().map(|range| as_written(range.end));
        let error = TemplateError::ending_at(end, named, source);
        Box::new(Self { cause, error })
    }
}

impl From<Box<Failure>> for TemplateError {
    fn from(failure: Box<Failure>) -> Self {
        failure.error
    }
}

impl TemplateError {
    pub(super) fn new(error: &Error, source: &str) -> Self {
        Self::ending_at(error.range().map(|range| range.end), error, source)
    }

    fn ending_at(end: Option<usize>, error: &Error, source: &str) -> Self {
        let mut message = match is_out_of_fuel(error) {
            true => "it passes a template's limit on work and memory".to_owned(),
            false => error.kind().to_string(),
        };
        if let Some(detail) = error.detail() {
            let _ = write!(message, ": {detail}");
        }
        if let Some(before) = end.and_then(|end| source.get(..end)) {
            let line = before.lines().next_back().unwrap_or_default();
            let place = line.rsplit(['{', '%']).next().unwrap_or(line).trim();
            let _ = write!(message, " at `{place}`");
        }
        if let Some(line) = error.line().filter(|_| source.contains('\n')) {
            let _ = write!(message, " (line {line} of the template)");
        }
        Self(message)
    }
}

pub(super) fn is_out_of_fuel(error: &Error) -> bool {
    causes(error).any(|it| it.kind() == ErrorKind::OutOfFuel)
}
