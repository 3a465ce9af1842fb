//! Rewrites variables that stand with their fields, such as `event.payload.name`.

use std::collections::HashSet;
use std::ops::Range;

use minijinja::machinery::Token;

use super::comparison::SWITCH;
use super::nulls::OR_EMPTY;

type Edit = (Range<usize>, String);

/// Lets a `default` stand in for a field whose table is missing too, on either side of the filter:
/// `a.b | default(1)` becomes `(a|or_empty).b | default(1)`.
pub(super) fn through_missing_tables(tokens: &[Token], places: &[Range<usize>]) -> Vec<Edit> {
    use Token::{Ident, ParenClose, ParenOpen, Pipe};
    let mut edits = Vec::new();
    for path in paths(tokens) {
        if let (_, [Pipe, Ident("default" | "d"), ..])
        | ([.., Pipe, Ident("default" | "d"), ParenOpen], [ParenClose, ..]) =
            (&tokens[..path.start], &tokens[path.end..])
        {
            let start = places[path.start].start;
            for dot in path.skip(1).step_by(2).map(|at| places[at].start) {
                edits.extend([
                    (start..start, "(".into()),
                    (dot..dot, format!("|{OR_EMPTY})")),
                ]);
            }
        }
    }
    edits
}

/// Has an `if` take the text "false" or "0" for a no, unless the template has another use for the
/// value. `{% if word %}grep {{ word }}{% endif %}` asks only whether there is a word.
pub(super) fn switches(text: &str, tokens: &[Token], places: &[Range<usize>]) -> Vec<Edit> {
    let is_tested = terms(tokens);
    let (tested, others): (Vec<_>, Vec<_>) = (paths(tokens).into_iter())
        .map(|path| {
            (
                is_tested(&path),
                places[path.start].start..places[path.end - 1].end,
            )
        })
        .partition(|(is_tested, _)| *is_tested);
    let others = HashSet::<&str>::from_iter(others.into_iter().map(|(_, place)| &text[place]));
    (tested.into_iter())
        .filter(|(_, place)| !others.contains(&text[place.clone()]))
        .map(|(_, place)| (place.end..place.end, format!("|{SWITCH}")))
        .collect()
}

/// Tells whether the tokens in a range are a whole term of an `if`.
fn terms(tokens: &[Token]) -> impl Fn(&Range<usize>) -> bool {
    use Token::*;
    let is_in_condition = Vec::from_iter(tokens.iter().scan(false, |is_inside, token| {
        match token {
            Ident("if" | "elif") => *is_inside = true,
            Ident("else") | BlockEnd | VariableEnd => *is_inside = false,
            _ => {}
        }
        Some(*is_inside)
    }));
    move |range| {
        let mut before = tokens[..range.start].iter().rev();
        let mut after = tokens[range.end..].iter();
        is_in_condition[range.start]
            && matches!(
                before.find(|it| !matches!(it, ParenOpen)),
                Some(Ident("if" | "elif" | "not" | "and" | "or"))
            )
            && matches!(
                after.find(|it| !matches!(it, ParenClose)),
                None | Some(Ident("and" | "or" | "else") | BlockEnd | VariableEnd)
            )
    }
}

/// The tokens of each variable with its fields.
fn paths(tokens: &[Token]) -> Vec<Range<usize>> {
    use Token::{BlockStart, Dot, Ident, Int, Pipe};
    let is_variable = |start: &usize| match &tokens[..=*start] {
        [.., BlockStart | Dot | Pipe | Ident("is"), _] | [.., Ident("is"), Ident("not"), _] => {
            false
        }
        [.., Ident(name)] => !["and", "else", "if", "in", "is", "not", "or"].contains(name),
        _ => false,
    };
    let with_fields = |start: usize| {
        let pairs = tokens[start + 1..].chunks(2);
        let fields = pairs.take_while(|it| matches!(it, [Dot, Ident(_) | Int(_)]));
        start..start + 1 + 2 * fields.count()
    };
    (0..tokens.len())
        .filter(is_variable)
        .map(with_fields)
        .collect()
}
