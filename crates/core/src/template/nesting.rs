//! How deep a template may be. MiniJinja parses, compiles and drops it by recursion, and its own
//! limit neither covers every construct nor fits a thread's stack in every build.

use minijinja::machinery::Token;
use minijinja::{Error, ErrorKind};

use super::comparison::SWITCH;

#[derive(Clone, Copy)]
pub(super) struct Limit {
    /// Of brackets and blocks together.
    levels: usize,
    /// Each operator, filter, field or `elif` of a row is one more level of the syntax tree.
    chain: usize,
    is_rewritten: bool,
}

pub(super) const AS_WRITTEN: Limit = Limit {
    levels: 32,
    chain: 300,
    is_rewritten: false,
};
/// With room for the brackets and filters of one operator of each kind at the deepest place.
pub(super) const REWRITTEN: Limit = Limit {
    levels: AS_WRITTEN.levels + 4,
    chain: AS_WRITTEN.chain + 10,
    is_rewritten: true,
};

/// What is in one pair of brackets, or in one tag.
#[derive(Default)]
struct Group {
    /// The operators of the current item.
    chain: usize,
    /// The longest chain in the brackets that this item has closed.
    inner: usize,
    /// The longest of the earlier items.
    longest: usize,
}

impl Group {
    fn height(&self) -> usize {
        self.longest.max(self.chain + self.inner)
    }
}

#[derive(Default)]
struct Nesting {
    /// The `elif`s of each open block.
    blocks: Vec<usize>,
    outer: Vec<Group>,
    current: Group,
    /// A `set` opens a block only if it has no `=`.
    is_in_set: bool,
}

pub(super) fn check<'a>(
    tokens: impl Iterator<Item = Token<'a>>,
    limit: Limit,
) -> Result<(), Error> {
    let (mut nesting, mut is_keyword) = (Nesting::default(), false);
    for token in tokens {
        match token {
            Token::Ident(keyword) if is_keyword => nesting.keyword(keyword),
            // It follows single terms, so however many there are, they add one level together.
            Token::Ident(SWITCH) if limit.is_rewritten => {
                nesting.current.chain = nesting.current.chain.saturating_sub(1)
            }
            _ => nesting.token(&token),
        }
        is_keyword = matches!(token, Token::BlockStart);
        if let Some(why) = nesting.excess(limit) {
            return Err(Error::new(ErrorKind::SyntaxError, why));
        }
    }
    Ok(())
}

impl Nesting {
    fn keyword(&mut self, keyword: &str) {
        match (keyword, self.blocks.last_mut()) {
            ("if" | "for" | "with" | "block" | "autoescape" | "filter" | "macro" | "call", _) => {
                self.blocks.push(0);
            }
            ("set", _) => self.is_in_set = true,
            ("elif", Some(branches)) => *branches += 1,
            _ if keyword.starts_with("end") => _ = self.blocks.pop(),
            _ => {}
        }
    }

    fn token(&mut self, token: &Token) {
        match token {
            Token::BlockEnd if self.is_in_set => {
                self.is_in_set = false;
                self.blocks.push(0);
            }
            Token::BlockStart | Token::VariableStart => self.current = Group::default(),
            Token::Assign => self.is_in_set &= !self.outer.is_empty(),
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => {
                self.current.chain += 1;
                self.outer.push(std::mem::take(&mut self.current));
            }
            Token::ParenClose | Token::BracketClose | Token::BraceClose => {
                if let Some(mut outer) = self.outer.pop() {
                    outer.inner = outer.inner.max(self.current.height());
                    self.current = outer;
                }
            }
            Token::Comma => {
                self.current = Group {
                    longest: self.current.height(),
                    ..Group::default()
                };
            }
            Token::Ident("not" | "and" | "or" | "if" | "is" | "in")
            | Token::Dot
            | Token::Pipe
            | Token::Tilde
            | Token::Plus
            | Token::Minus
            | Token::Mul
            | Token::Div
            | Token::FloorDiv
            | Token::Mod
            | Token::Pow => self.current.chain += 1,
            _ => {}
        }
    }

    fn excess(&self, limit: Limit) -> Option<String> {
        let Limit { levels, chain, .. } = AS_WRITTEN;
        if self.blocks.len() + self.outer.len() > limit.levels {
            return Some(format!(
                "its brackets and blocks are nested more than {levels} levels deep"
            ));
        }
        let chains = self.outer.iter().map(|group| group.chain);
        let around: usize = chains.chain(self.blocks.iter().copied()).sum();
        (around + self.current.height() > limit.chain).then(|| {
            format!("it has more than {chain} operators, filters, fields or `elif`s in a row")
        })
    }
}
