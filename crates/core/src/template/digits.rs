//! A form gives its numbers as text, which `*` repeats and `+` joins. The result would pass for a
//! number, and be the wrong one.

use std::error::Error as _;

use minijinja::{Environment, Error, ErrorKind, Value};

/// To follow a product. It gives the product back, unless that is a text of digits.
pub(super) const CHECK: &str = "|unless_digits";
const WHY: &str = "a text of digits cannot be calculated with; write `| int` or `| float` after it";

pub(super) fn refusal() -> Error {
    Error::new(ErrorKind::InvalidOperation, WHY)
}

/// A macro wraps the errors of its body.
pub(super) fn is_refusal(error: &Error) -> bool {
    let mut causes = std::iter::successors(Some(error), |it| (*it).source()?.downcast_ref());
    causes.any(|it| it.detail() == Some(WHY))
}

pub(super) fn add_filter(environment: &mut Environment) {
    environment.add_filter(&CHECK[1..], |product: Value| {
        match product.as_str().is_some_and(is_digits) {
            true => Err(refusal()),
            false => Ok(product),
        }
    });
}

fn is_digits(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    text.contains(is_digit) && text.chars().all(|c| is_digit(c) || "+-., ".contains(c))
}
