//! What a template's or an expression's text must pass before MiniJinja is given it.

use std::collections::{BTreeMap, HashSet};

use minijinja::machinery::{CodeGenerator, Instruction, Token, parse, parse_expr, tokenize};
use minijinja::{Environment, Error};

use super::charge::CHARGED;
use super::{digits, nesting};
use crate::markdown::source::edit;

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
        let is_expression = matches!(self, Self::Expression(_));
        tokenize(self.text(), is_expression, Default::default())
            .map_while(|token| Some(token.ok()?.0))
    }

    pub fn has_named_block(self) -> bool {
        let is_start = |pair: &[Token]| matches!(pair, [Token::BlockStart, Token::Ident("block")]);
        self.text().contains("block") && Vec::from_iter(self.tokens()).windows(2).any(is_start)
    }

    /// The variables that it reads, each with its fields if `with_fields` is set.
    pub fn variables(
        self,
        environment: &Environment,
        with_fields: bool,
    ) -> Result<HashSet<String>, Error> {
        self.admit()?;
        Ok(match self {
            Self::Template(text) => {
                (environment.template_from_str(text)?).undeclared_variables(with_fields)
            }
            Self::Expression(text) => {
                (environment.compile_expression(text)?).undeclared_variables(with_fields)
            }
        })
    }

    /// Refuses one that is too deep. For one that multiplies, it gives a text that also pays for
    /// each product: MiniJinja repeats a list for free, and an event can put a list where a number
    /// was meant. That text also fails where an event has put digits there.
    pub fn admit(self) -> Result<Option<String>, Error> {
        let mut multiplies = false;
        nesting::check((self.tokens()).inspect(|it| multiplies |= matches!(it, Token::Mul)))?;
        if !multiplies {
            return Ok(None);
        }
        let brackets = self.products()?.into_iter().flat_map(|(start, end)| {
            let is_meant = self.text()[start..].starts_with(['\'', '"']);
            let check = if is_meant { "" } else { digits::CHECK };
            [
                (start..start, "(".to_owned()),
                (end..end, format!(")|{CHARGED}{check} ")),
            ]
        });
        let charged = edit(self.text(), brackets.collect());
        let source = match self {
            Self::Template(_) => Source::Template(&charged),
            Self::Expression(_) => Source::Expression(&charged),
        };
        nesting::check(source.tokens())?;
        Ok(Some(charged))
    }

    /// Where each starts and ends. `a * b * c` is one.
    fn products(self) -> Result<BTreeMap<usize, usize>, Error> {
        let mut generator = CodeGenerator::new("", self.text());
        match self {
            Self::Template(text) => generator.compile_stmt(&parse(text, "", Default::default())?),
            Self::Expression(text) => generator.compile_expr(&parse_expr(text)?),
        }
        let (main, blocks) = generator.finish();
        let mut products = BTreeMap::new();
        for code in blocks.values().chain([&main]) {
            let instructions = (0..).map_while(|index| Some((index, code.get(index)?)));
            let spans = instructions
                .filter(|(_, instruction)| matches!(instruction, Instruction::Mul))
                .filter_map(|(index, _)| code.get_span(index));
            products.extend(spans.map(|it| (it.start_offset as usize, it.end_offset as usize)));
        }
        Ok(products)
    }
}
