//! Tells what a template itself writes from what its values put in, for templates that make a URL
//! or a command.

use std::cell::RefCell;
use std::sync::LazyLock;

use minijinja::machinery::ast::{BinOpKind, CallArg, Expr};
use minijinja::machinery::{Token, parse_expr};
use minijinja::{Environment, ErrorKind, OutputSpanKind, UndefinedBehavior};
use serde_json::Value;

use super::nulls::{JOINED, Null};
use super::paths::Conditions;
use super::render::{TEXT, environment, escape_for_url};
use super::{Scope, Template, TemplateError, charge, rewrite};

/// Refuses to print a blank value.
static FILLED: LazyLock<Environment> = LazyLock::new(|| {
    let mut filled = environment(UndefinedBehavior::SemiStrict, |text| text);
    Null::Refused.add_filters(&mut filled);
    filled.set_formatter(|out, state, value| {
        charge::for_copying(state, value)?;
        if !value.is_undefined() && serde_json::to_value(value).is_ok_and(|it| is_blank(&it)) {
            return Err(ErrorKind::UndefinedError.into());
        }
        Ok(out.write_str(&escape_for_url(value.to_string()))?)
    });
    filled
});

/// Null, white space, or a list or table of nothing else.
pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        Value::Object(fields) => fields.values().all(is_blank),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

/// A use of a variable, such as `event.payload['user-id']`.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    /// The variable's name, and the fields and indices that follow it.
    pub path: Vec<String>,
    /// False if it only decides an `{% if %}`.
    pub is_printed: bool,
    /// An `if` tests it, or it has a fixed `default`, so the template allows for a blank.
    pub is_optional: bool,
    pub role: Role,
}

/// What a template does with a variable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It is a part of an `if`'s condition.
    Test,
    /// It has a fixed `default`.
    Defaulted,
    /// It is one side of `a | default(b)` or of `a or b`.
    Alternative,
    Value,
}

/// One word of a command line.
#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    pub text: String,
    pub starts_with_value: bool,
}

/// The place where a template has no value to print.
#[derive(Clone, Debug)]
pub struct Gap {
    /// What it has printed until then, with values escaped as in a URL.
    pub before: String,
    pub error: TemplateError,
}

impl Template {
    /// Stands for a value in [`Self::outline`].
    pub const HOLE: char = '\u{fffc}';

    /// Each use of these variables. It goes by their names alone, because MiniJinja's own list
    /// lacks some, such as the second `a` in `{% set a = a | lower %}`.
    pub fn references(&self, variables: &[impl AsRef<str>]) -> Vec<Reference> {
        let tokens = Vec::from_iter(self.source().tokens());
        let (mut references, mut tested, mut is_printed) = (Vec::new(), Vec::new(), true);
        let conditions = Conditions::of(&tokens);
        for (index, pair) in tokens.windows(2).enumerate() {
            match pair {
                [Token::BlockStart, keyword] => {
                    is_printed = !matches!(keyword, Token::Ident("if" | "elif"));
                }
                [_, Token::VariableStart] => is_printed = true,
                [Token::Dot | Token::Pipe, _] => {}
                [_, Token::Ident(name)] if variables.iter().any(|it| it.as_ref() == *name) => {
                    let (path, rest) = path(name, &tokens[index + 2..]);
                    let is_tested = !is_printed || matches!(pair[0], Token::Ident("if"));
                    tested.extend(is_tested.then(|| path.clone()));
                    let is_optional = starts_with_fixed_default(rest);
                    let role = match (&tokens[..=index], rest) {
                        _ if is_optional => Role::Defaulted,
                        _ if conditions.contains(index + 1) => Role::Test,
                        (_, after) if leads_to_fixed_default(after) => Role::Defaulted,
                        (before, after) if is_alternative(before, after) => Role::Alternative,
                        _ => Role::Value,
                    };
                    references.push(Reference {
                        role,
                        path,
                        is_printed,
                        is_optional,
                    });
                }
                _ => {}
            }
        }
        for reference in &mut references {
            reference.is_optional |= tested.iter().any(|it| reference.path.starts_with(it));
        }
        references
    }

    /// The text outside its tags, with a [`Self::HOLE`] for each `{{ }}`.
    pub fn outline(&self) -> String {
        let part = |token: Token| match token {
            Token::TemplateData(text) => Some(text.to_owned()),
            Token::VariableStart => Some(Self::HOLE.to_string()),
            _ => None,
        };
        self.source().tokens().filter_map(part).collect()
    }

    /// A single `{{ expression }}` gives no word if it is none, and several if it is a list.
    pub fn render_words(&self, scope: &Scope) -> Result<Vec<Word>, TemplateError> {
        let Some(expression) = self.sole_expression() else {
            return self.render_word(scope).map(|word| vec![word]);
        };
        let values = match self.render_value(scope)? {
            Value::Null => Vec::new(),
            Value::Array(items) => items,
            single => vec![single],
        };
        let word = |value| {
            let text = match value {
                Value::String(text) => text,
                other => other.to_string(),
            };
            Word {
                starts_with_value: !writes_start(expression, &text),
                text,
            }
        };
        Ok(values.into_iter().map(word).collect())
    }

    /// Where it first meets a value that is undefined, or prints one that is blank.
    pub fn first_gap(&self, scope: &Scope) -> Option<Gap> {
        let before = RefCell::new(Vec::new());
        let render = |environment: &Environment, source: &str| {
            let (compiled, mut before) =
                (environment.template_from_str(source)?, before.borrow_mut());
            before.clear();
            compiled
                .render_captured_to(scope.value(), &mut *before)
                .map(drop)
        };
        let failure = scope.input.run(&FILLED, self.source(), render).err()?;
        Some(Gap {
            before: String::from_utf8_lossy(&before.take()).into_owned(),
            error: failure.error,
        })
    }

    fn render_word(&self, scope: &Scope) -> Result<Word, TemplateError> {
        if !self.0.contains('{') {
            return Ok(Word {
                text: self.0.clone(),
                starts_with_value: false,
            });
        }
        let render = |it: &Environment, source: &str| {
            let compiled = it.template_from_str(source)?;
            let (text, spans) = compiled.render_with_spans(scope.value())?;
            let starts_with_value = spans.first().is_some_and(|span| {
                let source = source.get(span.source_range()).unwrap_or_default();
                span.kind() != OutputSpanKind::Raw
                    && !writes_start(source, &text[span.output_range()])
            });
            Ok(Word {
                text,
                starts_with_value,
            })
        };
        Ok(scope.input.run(&TEXT, self.source(), render)?)
    }
}

fn is_alternative(before: &[Token], after: &[Token]) -> bool {
    use Token::{Ident, ParenOpen, Pipe};
    matches!(
        after,
        [Ident("or"), ..] | [Pipe, Ident("default" | "d"), ..]
    ) || matches!(
        before,
        [.., Ident("or")] | [.., Pipe, Ident("default" | "d"), ParenOpen]
    )
}

/// As in `a | trim | default('none')`.
fn leads_to_fixed_default(tokens: &[Token]) -> bool {
    use Token::{BlockEnd, Ident, Tilde, VariableEnd};
    let is_end = |it: &Token| {
        matches!(
            it,
            VariableEnd | BlockEnd | Tilde | Ident("if" | "else" | "or")
        )
    };
    let end = tokens.iter().position(is_end).unwrap_or(0);
    (0..end).any(|at| starts_with_fixed_default(&tokens[at..]))
}

fn starts_with_fixed_default(tokens: &[Token]) -> bool {
    use Token::{Ident, ParenOpen, Pipe};
    match tokens {
        [Pipe, Ident("default" | "d"), ParenOpen, Ident(word), ..] => {
            ["none", "true", "false"].contains(&&*word.to_lowercase())
        }
        other => matches!(other, [Pipe, Ident("default" | "d"), ..]),
    }
}

/// With the tokens that follow it.
fn path<'a>(variable: &str, mut rest: &'a [Token<'a>]) -> (Vec<String>, &'a [Token<'a>]) {
    let mut path = vec![variable.to_owned()];
    loop {
        let (step, after) = match rest {
            [Token::Dot, Token::Ident(field), after @ ..] => (field.to_string(), after),
            [Token::Dot, Token::Int(index), after @ ..] => (index.to_string(), after),
            [Token::BracketOpen, key, Token::BracketClose, after @ ..] => match key {
                Token::Str(field) => (field.to_string(), after),
                Token::String(field) => (field.to_string(), after),
                Token::Int(index) => (index.to_string(), after),
                _ => return (path, rest),
            },
            _ => return (path, rest),
        };
        path.push(step);
        rest = after;
    }
}

/// Whether a constant of the expression, as in `'-v' if verbose else none`, starts `text`.
fn writes_start(expression: &str, text: &str) -> bool {
    fn starts(expression: &Expr, text: &str, is_followed: bool) -> bool {
        let by = |inner: &Expr| starts(inner, text, is_followed);
        match expression {
            Expr::Const(constant) => match constant.value.to_string() {
                own if is_followed => !own.is_empty() && text.starts_with(&own),
                own => own == text,
            },
            Expr::IfExpr(choice) => by(&choice.true_expr) || choice.false_expr.iter().any(by),
            Expr::List(list) => list.items.iter().any(by),
            Expr::BinOp(pair) => match pair.op {
                BinOpKind::Concat | BinOpKind::Add => starts(&pair.left, text, true),
                BinOpKind::ScOr | BinOpKind::ScAnd => by(&pair.left) || by(&pair.right),
                _ => false,
            },
            Expr::Filter(filter) if filter.name == JOINED => match &filter.expr {
                Some(Expr::Tuple(parts)) => {
                    parts.items.first().is_some_and(|it| starts(it, text, true))
                }
                _ => false,
            },
            Expr::Filter(filter) if rewrite::is_check(filter.name) => filter.expr.iter().any(by),
            Expr::Filter(filter) if matches!(filter.name, "default" | "d") => {
                matches!(filter.args.first(), Some(CallArg::Pos(fallback)) if by(fallback))
            }
            _ => false,
        }
    }
    parse_expr(expression).is_ok_and(|parsed| starts(&parsed, text, false))
}
