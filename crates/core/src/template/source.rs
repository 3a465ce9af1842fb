//! What a template's or an expression's text must pass before MiniJinja is given it.

use std::collections::{BTreeMap, HashSet};

use minijinja::machinery::{CodeGenerator, Instruction, Token, parse, parse_expr, tokenize};
use minijinja::{Environment, Error};

use super::charge::{AFFORDABLE, CHARGED};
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

    /// Refuses one that is too deep. For one that adds or multiplies, it gives a text that also
    /// checks each result. MiniJinja joins and repeats lists for free, and an event can put a list
    /// or a text of digits where a number was meant.
    pub fn admit(self) -> Result<Option<String>, Error> {
        let mut calculates = false;
        let note = |it: &Token| calculates |= matches!(it, Token::Plus | Token::Mul);
        nesting::check(self.tokens().inspect(note), nesting::AS_WRITTEN)?;
        if !calculates {
            return Ok(None);
        }
        let brackets = (self.calculations()?.into_iter()).flat_map(|((kind, start), end)| {
            let tokens = Vec::from_iter(Source::Expression(&self.text()[start..end]).tokens());
            let size = match kind {
                Calculation::Product => CHARGED,
                Calculation::Sum => AFFORDABLE,
            };
            let digits = match digits::is_about_text(&tokens) {
                true => "",
                false => digits::CHECK,
            };
            [
                (start..start, "(".to_owned()),
                (end..end, format!(")|{size}{digits} ")),
            ]
        });
        let checked = edit(self.text(), brackets.collect());
        let source = match self {
            Self::Template(_) => Source::Template(&checked),
            Self::Expression(_) => Source::Expression(&checked),
        };
        nesting::check(source.tokens(), nesting::WITH_CHECKS)?;
        Ok(Some(checked))
    }

    /// Where each starts and ends. `a * b * c` is one.
    fn calculations(self) -> Result<BTreeMap<(Calculation, usize), usize>, Error> {
        let mut generator = CodeGenerator::new("", self.text());
        match self {
            Self::Template(text) => generator.compile_stmt(&parse(text, "", Default::default())?),
            Self::Expression(text) => generator.compile_expr(&parse_expr(text)?),
        }
        let (main, blocks) = generator.finish();
        let mut calculations = BTreeMap::new();
        for code in blocks.values().chain([&main]) {
            for (index, instruction) in (0..).map_while(|index| Some((index, code.get(index)?))) {
                let kind = match instruction {
                    Instruction::Mul => Calculation::Product,
                    Instruction::Add => Calculation::Sum,
                    _ => continue,
                };
                if let Some(span) = code.get_span(index) {
                    let (start, end) = (span.start_offset as usize, span.end_offset as usize);
                    calculations.insert((kind, start), end);
                }
            }
        }
        Ok(calculations)
    }
}

/// In the order in which their brackets close, where both end at one place as in `a + b * c`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Calculation {
    Product,
    Sum,
}
