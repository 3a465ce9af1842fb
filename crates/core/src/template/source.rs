//! What a template's or an expression's text must pass before MiniJinja is given it.

use std::collections::HashSet;
use std::ops::Range;

use minijinja::machinery::{Token, parse, parse_expr, tokenize};
use minijinja::{Environment, Error};

use super::nesting;
use super::rewrite::{Purpose, Rewritten};

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Template(&'a str),
    Expression(&'a str),
}

impl<'a> Source<'a> {
    pub fn text(self) -> &'a str {
        let (Self::Template(text) | Self::Expression(text)) = self;
        text
    }

    /// Up to the first mistake, where the parser stops too.
    pub fn tokens(self) -> impl Iterator<Item = Token<'a>> {
        self.tokens_with_places().map(|(token, _)| token)
    }

    fn tokens_with_places(self) -> impl Iterator<Item = (Token<'a>, Range<usize>)> {
        let is_expression = matches!(self, Self::Expression(_));
        tokenize(self.text(), is_expression, Default::default())
            .map_while(Result::ok)
            .map(|(token, span)| (token, span.start_offset as usize..span.end_offset as usize))
    }

    pub fn has_named_block(self) -> bool {
        let is_start = |pair: &[Token]| matches!(pair, [Token::BlockStart, Token::Ident("block")]);
        self.text().contains("block") && Vec::from_iter(self.tokens()).windows(2).any(is_start)
    }

    /// The variables that it reads, each with its fields.
    pub fn variables(self, environment: &Environment) -> Result<HashSet<String>, Error> {
        let rewritten = self.rewrite(Purpose::Listing)?;
        let text = rewritten.text();
        Ok(match self {
            Self::Template(_) => (environment.template_from_str(text)?).undeclared_variables(true),
            Self::Expression(_) => {
                (environment.compile_expression(text)?).undeclared_variables(true)
            }
        })
    }

    /// Refuses one that is too deep, and gives the text to run in its place.
    pub fn admit(self) -> Result<Rewritten<'a>, Error> {
        self.rewrite(Purpose::Running)
    }

    fn rewrite(self, purpose: Purpose) -> Result<Rewritten<'a>, Error> {
        nesting::check(self.tokens(), nesting::AS_WRITTEN)?;
        let (tokens, places): (Vec<_>, Vec<_>) = self.tokens_with_places().unzip();
        let rewritten = Rewritten::new(self.text(), &tokens, &places, purpose);
        let changed = rewritten.text();
        if changed != self.text() {
            // The rewrite could hide a mistake of syntax.
            let source = match self {
                Self::Template(text) => {
                    parse(text, "", Default::default()).map(|_| Source::Template(changed))
                }
                Self::Expression(text) => parse_expr(text).map(|_| Source::Expression(changed)),
            };
            nesting::check(source?.tokens(), nesting::REWRITTEN)?;
        }
        Ok(rewritten)
    }
}
