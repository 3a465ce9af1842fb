//! Errors that nightdesk's own filters raise, where MiniJinja would give a wrong value.

use std::error::Error as _;

use minijinja::{Error, ErrorKind};

#[derive(Debug, thiserror::Error)]
#[error("it is refused")]
struct Refusal;

pub(super) fn refusal(kind: ErrorKind, why: &str) -> Error {
    Error::new(kind, why.to_owned()).with_source(Refusal)
}

pub(super) fn refusal_in(error: &Error) -> Option<&Error> {
    causes(error).find(|it| it.source().is_some_and(|it| it.is::<Refusal>()))
}

/// The error and those inside it: a macro wraps the errors of its body.
pub(super) fn causes(error: &Error) -> impl Iterator<Item = &Error> {
    std::iter::successors(Some(error), |it| (*it).source()?.downcast_ref())
}
