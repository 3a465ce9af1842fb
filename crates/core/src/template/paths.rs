//! Rewrites variables that stand with their fields, such as `event.payload.name`.

use std::ops::Range;

use minijinja::machinery::Token;

use super::comparison::SWITCH;
use super::nulls::OR_EMPTY;

type Edit = (Range<usize>, String);

/// Lets a `default` or an `if` allow for a field whose table is missing too:
/// `a.b | default(1)` becomes `(a|or_empty).b | default(1)`.
pub(super) fn through_missing_tables(tokens: &[Token], places: &[Range<usize>]) -> Vec<Edit> {
    use Token::{Ident, ParenClose, ParenOpen, Pipe};
    let (mut edits, conditions) = (Vec::new(), Conditions::of(tokens));
    for path in paths(tokens) {
        let has_default = matches!(
            (&tokens[..path.start], &tokens[path.end..]),
            (_, [Pipe, Ident("default" | "d"), ..])
                | (
                    [.., Pipe, Ident("default" | "d"), ParenOpen],
                    [ParenClose, ..]
                )
        );
        if has_default || conditions.has_term(&path) {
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

/// Has an `if` take the text "false" or "0" for a no, unless its branch uses the value.
/// `{% if word %}grep {{ word }}{% endif %}` asks only whether there is a word.
pub(super) fn switches(text: &str, tokens: &[Token], places: &[Range<usize>]) -> Vec<Edit> {
    let (paths, conditions) = (paths(tokens), Conditions::of(tokens));
    let written = |path: &Range<usize>| &text[places[path.start].start..places[path.end - 1].end];
    let with_filters = |path: &Range<usize>| path.start..after_filters(tokens, path.end);
    let (tested, others): (Vec<_>, Vec<_>) =
        (paths.iter()).partition(|path| conditions.has_term(&with_filters(path)));
    let is_used = |path: &Range<usize>| {
        let branch = branch(tokens, path.start);
        (others.iter()).any(|it| branch.contains(&it.start) && written(it) == written(path))
    };
    let switches = tested.into_iter().filter(|path| !is_used(path));
    let ends = switches.map(|path| places[with_filters(path).end - 1].end);
    ends.map(|end| (end..end, format!("|{SWITCH}"))).collect()
}

/// Where a template's `if`s are.
pub(super) struct Conditions<'a> {
    tokens: &'a [Token<'a>],
    is_inside: Vec<bool>,
}

impl<'a> Conditions<'a> {
    pub fn of(tokens: &'a [Token<'a>]) -> Self {
        let is_inside = tokens.iter().scan(false, |is_inside, token| {
            match token {
                Token::Ident("if" | "elif") => *is_inside = true,
                Token::Ident("else") | Token::BlockEnd | Token::VariableEnd => *is_inside = false,
                _ => {}
            }
            Some(*is_inside)
        });
        Self {
            tokens,
            is_inside: is_inside.collect(),
        }
    }

    pub fn contains(&self, token: usize) -> bool {
        self.is_inside[token]
    }

    /// Whether these tokens are a whole term of one.
    fn has_term(&self, term: &Range<usize>) -> bool {
        use Token::*;
        let mut before = self.tokens[..term.start].iter().rev();
        let mut after = self.tokens[term.end..].iter();
        self.is_inside[term.start]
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

/// The tokens that the condition at `at` decides on: its block, or the value before an inline `if`.
fn branch(tokens: &[Token], at: usize) -> Range<usize> {
    use Token::{BlockStart, Ident, VariableStart};
    let is_tag = |it: &Token| matches!(it, BlockStart | VariableStart);
    let tag = tokens[..at].iter().rposition(is_tag).unwrap_or(0);
    if !matches!(tokens[tag..], [BlockStart, Ident("if" | "elif"), ..]) {
        return tag..at;
    }
    let mut depth = 0;
    let is_end = |pair: &[Token]| {
        match pair {
            [BlockStart, Ident("if")] => depth += 1,
            [BlockStart, Ident("endif")] => depth -= 1,
            _ => {}
        }
        depth < 0
    };
    at..tokens[at..]
        .windows(2)
        .position(is_end)
        .map_or(at, |it| at + it)
}

/// The index of the first token from `at` on that is no part of a filter.
fn after_filters(tokens: &[Token], mut at: usize) -> usize {
    let mut depth = 0;
    loop {
        match &tokens[at..] {
            [Token::Pipe, Token::Ident(_), Token::ParenOpen, ..] if depth == 0 => {
                (at, depth) = (at + 3, 1)
            }
            [Token::Pipe, Token::Ident(_), ..] if depth == 0 => at += 2,
            [token, ..] if depth > 0 => {
                depth += i32::from(matches!(token, Token::ParenOpen));
                depth -= i32::from(matches!(token, Token::ParenClose));
                at += 1;
            }
            _ => return at,
        }
    }
}

/// The tokens of each variable with its fields.
pub(super) fn paths(tokens: &[Token]) -> Vec<Range<usize>> {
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
