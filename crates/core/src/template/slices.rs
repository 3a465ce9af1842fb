//! Hands slices to a filter: `a[:3]` becomes `(a|sliced(none, 3))`. MiniJinja would make an empty
//! list of a null, and does not count what is sliced among a template's variables.

use std::ops::Range;

use minijinja::machinery::Token;
use minijinja::{Error, State, Value, context};

pub(super) const SLICED: &str = "sliced";
/// For compiling the expression in [`slice`].
const FUEL: u64 = 50;

/// An open bracket, or the tag around all of them. The numbers are those of tokens.
#[derive(Default)]
struct Bracket {
    /// Where the latest value in it starts, with its fields, indices and calls.
    value: usize,
    /// For the `[` after a value: where that value starts, and the `[` itself.
    index_of: Option<(usize, usize)>,
    is_slice: bool,
}

/// `follows_operand` tells for each token whether a value ends right before it.
pub(super) fn edits(
    tokens: &[Token],
    places: &[Range<usize>],
    follows_operand: &[bool],
) -> Vec<(Range<usize>, String)> {
    use Token::*;
    let (mut edits, mut outer, mut open) = (Vec::new(), Vec::new(), Bracket::default());
    for (at, token) in tokens.iter().enumerate() {
        let bound = match &tokens[..at] {
            [.., BracketOpen | Colon] => "none",
            _ => "",
        };
        match token {
            ParenOpen | BracketOpen | BraceOpen => {
                if !follows_operand[at] {
                    open.value = at;
                }
                let is_index = follows_operand[at] && matches!(token, BracketOpen);
                let inner = Bracket {
                    index_of: is_index.then_some((open.value, at)),
                    ..Bracket::default()
                };
                outer.push(std::mem::replace(&mut open, inner));
            }
            Colon if open.index_of.is_some() => {
                open.is_slice = true;
                edits.push((places[at].clone(), format!("{bound}, ")));
            }
            ParenClose | BracketClose | BraceClose => {
                let closed = std::mem::replace(&mut open, outer.pop().unwrap_or_default());
                if let Some((value, opener)) = closed.index_of.filter(|_| closed.is_slice) {
                    let start = places[value].start;
                    edits.extend([
                        (start..start, "(".to_owned()),
                        (places[opener].clone(), format!("|{SLICED}(")),
                        (places[at].clone(), format!("{bound}))")),
                    ]);
                }
            }
            Dot => {}
            _ if matches!(&tokens[..at], [.., Dot]) => {}
            _ => open.value = at,
        }
    }
    edits
}

pub(super) fn slice(
    state: &State,
    whole: Value,
    start: Value,
    stop: Value,
    step: Option<Value>,
) -> Result<Value, Error> {
    state.consume_fuel(FUEL + whole.as_str().map_or(0, str::len) as u64 / 64)?;
    let step = step.unwrap_or(Value::from(()));
    let slice = state.env().compile_expression("whole[start:stop:step]")?;
    // Its place in that expression would be taken for one in the template.
    (slice.eval(context! { whole, start, stop, step })).map_err(|it| {
        Error::new(
            it.kind(),
            it.detail().unwrap_or("it cannot be sliced").to_owned(),
        )
    })
}
