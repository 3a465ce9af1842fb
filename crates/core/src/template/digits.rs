//! A form gives its numbers as text, which `*` repeats and `+` joins. The result would pass for a
//! number, and be the wrong one.

use minijinja::machinery::Token;
use minijinja::{Environment, ErrorKind, Value};

use super::refusal::refusal;

/// A filter that gives a sum or a product back, unless it is a text of digits.
pub(super) const UNLESS_DIGITS: &str = "unless_digits";
const WHY: &str = "a text of digits cannot be calculated with; write `| int` or `| float` after it, \
    or join texts with `~`";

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
    environment.add_filter(UNLESS_DIGITS, |result: Value| {
        match result.as_str().is_some_and(is_digits) {
            true => Err(refusal(ErrorKind::InvalidOperation, WHY)),
            false => Ok(result),
        }
    });
}

fn is_digits(text: &str) -> bool {
    let is_digit = |c: char| c.is_ascii_digit();
    text.contains(is_digit) && text.chars().all(|c| is_digit(c) || "+-., ".contains(c))
}
