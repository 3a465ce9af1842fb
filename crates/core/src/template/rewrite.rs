//! Hands a template's comparisons, sums and products to filters, because MiniJinja has no other way
//! to change what an operator does. `a + b > c` becomes `((a + b)|affordable, '>', c)|compared`.

use std::ops::Range;

use minijinja::machinery::Token;

use super::charge::{AFFORDABLE, CHARGED};
use super::comparison::COMPARED;
use super::digits;

pub(super) type Edit = (Range<usize>, String);

/// From the loosest binding to the tightest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Level {
    Comparison,
    Sum,
    Product,
}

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
}

/// The expression of one level that is being read.
#[derive(Clone, Copy, Default)]
struct Open {
    first_token: Option<usize>,
    needs_filter: bool,
}

struct Rewrite<'a> {
    tokens: &'a [Token<'a>],
    places: &'a [Range<usize>],
    /// For each open bracket, and for the tag around them.
    brackets: Vec<[Open; 3]>,
    edits: Vec<Edit>,
}

/// `places` are those of the tokens in their text, which MiniJinja must be able to parse.
pub(super) fn edits(tokens: &[Token], places: &[Range<usize>]) -> Vec<Edit> {
    let mut rewrite = Rewrite {
        tokens,
        places,
        brackets: vec![Default::default()],
        edits: Vec::new(),
    };
    let (mut follows_operand, mut is_loop_target) = (false, false);
    for at in 0..tokens.len() {
        let role = role(
            &tokens[..at],
            &tokens[at..],
            follows_operand,
            is_loop_target,
        );
        follows_operand = matches!(role, Role::Operand | Role::Closer);
        match &tokens[..=at] {
            [.., Token::BlockStart, Token::Ident("for")] => is_loop_target = true,
            [.., Token::Ident("in")] => is_loop_target = false,
            _ => {}
        }
        rewrite.take(at, role);
    }
    rewrite.end(Level::Comparison, tokens.len());
    rewrite.edits
}

/// The role of the first of `rest`.
fn role(before: &[Token], rest: &[Token], follows_operand: bool, is_loop_target: bool) -> Role {
    use Token::*;
    let separator = Role::Separator(Level::Comparison);
    match (before, rest) {
        ([.., Ident("is")], [Ident("not"), ..]) if !follows_operand => Role::Inner,
        ([.., Dot | Pipe | Ident("is")] | [.., Ident("is"), Ident("not")], [Ident(_), ..])
            if !follows_operand =>
        {
            Role::Operand
        }
        ([.., BlockStart], _) | (_, [Ident("recursive"), BlockEnd, ..]) => separator,
        (_, [Ident("in"), ..]) if is_loop_target => separator,
        (
            _,
            [Ident("not"), Ident("in"), ..] | [Ident("in") | Eq | Ne | Lt | Lte | Gt | Gte, ..],
        ) => Role::Operator(Level::Comparison),
        (_, [Ident("and" | "or" | "not" | "if" | "else"), ..]) => separator,
        (_, [Plus, ..]) if follows_operand => Role::Operator(Level::Sum),
        (_, [Mul, ..]) if follows_operand => Role::Operator(Level::Product),
        (_, [Minus | Tilde, ..]) if follows_operand => Role::Separator(Level::Product),
        (
            _,
            [
                Ident("is") | Plus | Minus | Div | FloorDiv | Mod | Dot | Pipe,
                ..,
            ],
        ) => Role::Inner,
        (_, [Pow, ..]) if follows_operand => Role::Inner,
        (
            _,
            [
                Ident(_) | Str(_) | String(_) | Int(_) | Int128(_) | Float(_),
                ..,
            ],
        ) => Role::Operand,
        (_, [ParenOpen | BracketOpen | BraceOpen, ..]) => Role::Opener,
        (_, [ParenClose | BracketClose | BraceClose, ..]) => Role::Closer,
        _ => separator,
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
            Role::Operator(Level::Comparison) => self.comparison(at),
            Role::Operator(level) => {
                if level == Level::Sum {
                    self.end(Level::Product, at);
                }
                self.need_filter(level);
            }
        }
    }

    fn include(&mut self, at: usize) {
        for open in self.brackets.last_mut().into_iter().flatten() {
            open.first_token.get_or_insert(at);
        }
    }

    fn need_filter(&mut self, level: Level) {
        if let Some(levels) = self.brackets.last_mut() {
            levels[level as usize].needs_filter = true;
        }
    }

    fn comparison(&mut self, at: usize) {
        self.end(Level::Sum, at);
        self.need_filter(Level::Comparison);
        let operator = match &self.tokens[..=at] {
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
        let all = [Level::Product, Level::Sum, Level::Comparison];
        for level in all.into_iter().filter(|level| *level >= loosest) {
            let open = std::mem::take(&mut levels[level as usize]);
            let Some(first) = open.first_token.filter(|_| open.needs_filter) else {
                continue;
            };
            let filter = match level {
                Level::Comparison => COMPARED,
                Level::Sum => AFFORDABLE,
                Level::Product => CHARGED,
            };
            let is_exempt =
                level == Level::Comparison || digits::is_about_text(&self.tokens[first..at]);
            let closing = match is_exempt {
                true => format!(")|{filter} "),
                false => format!(")|{filter}|{} ", digits::UNLESS_DIGITS),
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
