//! A macro wraps the errors of its body, so an error's reason may be further in.

use std::error::Error as _;

use minijinja::Error;

/// The error and those inside it.
pub(super) fn causes(error: &Error) -> impl Iterator<Item = &Error> {
    std::iter::successors(Some(error), |it| (*it).source()?.downcast_ref())
}
