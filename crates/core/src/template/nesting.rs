//! How deep a template may be. MiniJinja parses, compiles and drops it by recursion, and its own
//! limit neither covers every construct nor fits a thread's stack in every build.

use minijinja::machinery::Token;
use minijinja::{Error, ErrorKind};

/// Of brackets and blocks together.
const MAX_LEVELS: usize = 32;
/// Each operator, filter, field or `elif` of a row is one more level of the syntax tree.
const MAX_CHAIN: usize = 300;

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

pub(super) fn check<'a>(tokens: impl Iterator<Item = Token<'a>>) -> Result<(), Error> {
    let (mut nesting, mut is_keyword) = (Nesting::default(), false);
    for token in tokens {
        match token {
            Token::Ident(keyword) if is_keyword => nesting.keyword(keyword),
            _ => nesting.token(&token),
        }
        is_keyword = matches!(token, Token::BlockStart);
        if let Some(why) = nesting.excess() {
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

    fn excess(&self) -> Option<String> {
        if self.blocks.len() + self.outer.len() > MAX_LEVELS {
            return Some(format!(
                "its brackets and blocks are nested more than {MAX_LEVELS} levels deep"
            ));
        }
        let chains = self.outer.iter().map(|group| group.chain);
        let around: usize = chains.chain(self.blocks.iter().copied()).sum();
        (around + self.current.height() > MAX_CHAIN).then(|| {
            format!("it has more than {MAX_CHAIN} operators, filters, fields or `elif`s in a row")
        })
    }
}
