//! Hands comparisons, sums, products, `~` and a loop's list to filters, because MiniJinja has no other
//! way to change what they do. `a + b > c` becomes `((a + b)|affordable, '>', c)|compared`.

use std::borrow::Cow;
use std::ops::Range;

use minijinja::machinery::Token;

use super::charge::{AFFORDABLE, CHARGED};
use super::comparison::COMPARED;
use super::lists::LISTED;
use super::nulls::JOINED;
use super::{digits, paths, slices};
use crate::markdown::source::edit;

type Edit = (Range<usize>, String);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Running,
    /// Each variable stays with its fields, so that MiniJinja can list them.
    Listing,
}

pub(super) struct Rewritten<'a> {
    text: Cow<'a, str>,
    /// In the order of the text.
    edits: Vec<Edit>,
}

impl<'a> Rewritten<'a> {
    /// `places` are those of the tokens in `text`, which MiniJinja must be able to parse.
    pub fn new(text: &'a str, tokens: &[Token], places: &[Range<usize>], purpose: Purpose) -> Self {
        let mut edits = paths::switches(text, tokens, places);
        edits.extend(self::edits(tokens, places));
        if purpose == Purpose::Running {
            edits.extend(paths::through_missing_tables(tokens, places));
        }
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        let text = match edits.is_empty() {
            true => text.into(),
            false => edit(text, edits.clone()).into(),
        };
        Self { text, edits }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The offset that stands for `offset` in the text as it was written.
    pub fn as_written(&self, mut offset: usize) -> usize {
        for (range, replacement) in &self.edits {
            if offset <= range.start {
                break;
            }
            offset = range.end + (offset - range.start).saturating_sub(replacement.len());
        }
        offset
    }
}

/// From the loosest binding to the tightest.
#[derive(Clone, Copy)]
enum Level {
    Comparison,
    Sum,
    Joining,
    Product,
}

const LEVELS: [Level; 4] = [
    Level::Comparison,
    Level::Sum,
    Level::Joining,
    Level::Product,
];

/// What a token does to the expression around it.
enum Role {
    Operand,
    Opener,
    Closer,
    /// It needs no filter, and binds at least as tightly as a product.
    Inner,
    /// It ends the expressions of this level and of tighter ones.
    Separator(Level),
    /// An operator whose result goes to a filter.
    Operator(Level),
    /// The `in` of a `for`.
    Loop,
}

/// The expression of one level that is being read.
#[derive(Clone, Copy, Default)]
struct Open {
    first_token: Option<usize>,
    needs_filter: bool,
    is_looped_over: bool,
}

struct Rewrite<'a> {
    tokens: &'a [Token<'a>],
    places: &'a [Range<usize>],
    /// For each open bracket, and for the tag around them.
    brackets: Vec<[Open; 4]>,
    edits: Vec<Edit>,
}

fn edits(tokens: &[Token], places: &[Range<usize>]) -> Vec<Edit> {
    let mut rewrite = Rewrite {
        tokens,
        places,
        brackets: vec![Default::default()],
        edits: Vec::new(),
    };
    let (mut follows_operand, mut is_loop_target) = (vec![false], false);
    for at in 0..tokens.len() {
        let role = role(
            &tokens[..at],
            &tokens[at..],
            follows_operand[at],
            is_loop_target,
        );
        follows_operand.push(matches!(role, Role::Operand | Role::Closer));
        match &tokens[..=at] {
            [.., Token::BlockStart, Token::Ident("for")] => is_loop_target = true,
            [.., Token::Ident("in")] => is_loop_target = false,
            _ => {}
        }
        rewrite.take(at, role);
    }
    rewrite.end(Level::Comparison, tokens.len());
    [
        rewrite.edits,
        slices::edits(tokens, places, &follows_operand),
    ]
    .concat()
}

/// The role of the first of `rest`.
fn role(before: &[Token], rest: &[Token], follows_operand: bool, is_loop_target: bool) -> Role {
    use Token::*;
    const SEPARATOR: Role = Role::Separator(Level::Comparison);
    let is_test = matches!(before, [.., Ident("is")] | [.., Ident("is"), Ident("not")]);
    let is_name = !follows_operand && (is_test || matches!(before, [.., Dot | Pipe]));
    match &rest[0] {
        Ident("not") if is_name && is_test => Role::Inner,
        Ident(_) if is_name => Role::Operand,
        _ if matches!(before, [.., BlockStart]) => SEPARATOR,
        Ident("recursive") if follows_operand => SEPARATOR,
        Ident("in") if is_loop_target => Role::Loop,
        Ident("not") if follows_operand => Role::Operator(Level::Comparison),
        Ident("in") | Eq | Ne | Lt | Lte | Gt | Gte => Role::Operator(Level::Comparison),
        Ident("and" | "or" | "not" | "if" | "else") => SEPARATOR,
        Plus if follows_operand => Role::Operator(Level::Sum),
        Minus if follows_operand => Role::Separator(Level::Joining),
        Tilde => Role::Operator(Level::Joining),
        Mul if follows_operand => Role::Operator(Level::Product),
        Pow if follows_operand => Role::Inner,
        Ident("is") | Plus | Minus | Div | FloorDiv | Mod | Dot | Pipe => Role::Inner,
        Ident(_) | Str(_) | String(_) | Int(_) | Int128(_) | Float(_) => Role::Operand,
        ParenOpen | BracketOpen | BraceOpen => Role::Opener,
        ParenClose | BracketClose | BraceClose => Role::Closer,
        _ => SEPARATOR,
    }
}

impl Rewrite<'_> {
    fn take(&mut self, at: usize, role: Role) {
        match role {
            Role::Operand | Role::Inner => self.include(at),
            Role::Opener => {
                self.include(at);
                self.brackets.push(Default::default());
            }
            Role::Closer => {
                self.end(Level::Comparison, at);
                self.brackets.pop();
            }
            Role::Separator(level) => self.end(level, at),
            Role::Operator(level) => self.operator(level, at),
            Role::Loop => {
                self.end(Level::Comparison, at);
                if let Some(levels) = self.brackets.last_mut() {
                    levels[Level::Comparison as usize].is_looped_over = true;
                }
            }
        }
    }

    fn include(&mut self, at: usize) {
        for open in self.brackets.last_mut().into_iter().flatten() {
            open.first_token.get_or_insert(at);
        }
    }

    fn operator(&mut self, level: Level, at: usize) {
        if let Some(tighter) = LEVELS.get(level as usize + 1) {
            self.end(*tighter, at);
        }
        if let Some(levels) = self.brackets.last_mut() {
            levels[level as usize].needs_filter = true;
        }
        let operator = match &self.tokens[..=at] {
            [.., Token::Plus | Token::Mul] => return,
            [.., Token::Tilde] => ", ",
            [.., Token::Ident("not")] => "",
            [.., Token::Dot, _, Token::Ident("in")] => ", 'in', ",
            [.., Token::Ident("not"), Token::Ident("in")] => ", 'not in', ",
            [.., Token::Eq] => ", '==', ",
            [.., Token::Ne] => ", '!=', ",
            [.., Token::Lt] => ", '<', ",
            [.., Token::Lte] => ", '<=', ",
            [.., Token::Gt] => ", '>', ",
            [.., Token::Gte] => ", '>=', ",
            _ => ", 'in', ",
        };
        (self.edits).push((self.places[at].clone(), operator.to_owned()));
    }

    /// Ends the expressions of `loosest` and of tighter levels, before the token `at`.
    fn end(&mut self, loosest: Level, at: usize) {
        let Some(levels) = self.brackets.last_mut() else {
            return;
        };
        for &level in LEVELS[loosest as usize..].iter().rev() {
            let open = std::mem::take(&mut levels[level as usize]);
            let Some(first) = open
                .first_token
                .filter(|_| open.needs_filter || open.is_looped_over)
            else {
                continue;
            };
            let check = match digits::is_about_text(&self.tokens[first..at]) {
                true => String::new(),
                false => format!("|{}", digits::UNLESS_DIGITS),
            };
            let closing = match level {
                Level::Comparison if !open.needs_filter => format!(")|{LISTED} "),
                Level::Comparison => format!(")|{COMPARED} "),
                Level::Sum => format!(")|{AFFORDABLE}{check} "),
                Level::Joining => format!(")|{JOINED} "),
                Level::Product => format!(")|{CHARGED}{check} "),
            };
            let (start, end) = (self.places[first].start, self.places[at - 1].end);
            (self.edits).extend([(start..start, "(".to_owned()), (end..end, closing)]);
        }
    }
}

/// Whether it is one of those that were added and that give their value back.
pub(super) fn is_check(filter: &str) -> bool {
    [AFFORDABLE, CHARGED, digits::UNLESS_DIGITS].contains(&filter)
}
