//! A form gives its numbers as text, which `*` repeats and `+` joins. The result would pass for a
//! number, and be the wrong one.

use minijinja::machinery::Token;
use minijinja::{Environment, Error, ErrorKind, Value};

use super::causes::causes;

/// To follow a sum or a product. It gives that back, unless it is a text of digits.
pub(super) const CHECK: &str = "|unless_digits";
const WHY: &str = "a text of digits cannot be calculated with; write `| int` or `| float` after it, \
    or join texts with `~`";

pub(super) fn refusal() -> Error {
    Error::new(ErrorKind::InvalidOperation, WHY)
}

pub(super) fn is_refusal(error: &Error) -> bool {
    causes(error).any(|it| it.detail() == Some(WHY))
}

/// Whether a sum or product is meant to give a text, as `year + '-' + month` and `'0' * 3` are.
pub(super) fn is_about_text(tokens: &[Token]) -> bool {
    use Token::{Ident, Mul, Pipe, Plus, Str, String};
    tokens.windows(2).any(|pair| {
        matches!(
            pair,
            [Str(_) | String(_), Plus | Mul]
                | [Plus | Mul, Str(_) | String(_)]
                | [Pipe, Ident("string")]
        )
    })
}

pub(super) fn add_filter(environment: &mut Environment) {
    environment.add_filter(&CHECK[1..], |result: Value| {
        match result.as_str().is_some_and(is_digits) {
            true => Err(refusal()),
            false => Ok(result),
        }
    });
}

fn is_digits(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    text.contains(is_digit) && text.chars().all(|c| is_digit(c) || "+-., ".contains(c))
}
