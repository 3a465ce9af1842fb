//! Conditions, and what a missing field means in them.
//!
//! MiniJinja can only fail a whole expression on a missing field, or let it compare like a very
//! small number. So `and`, `or` and `not` are worked out here, and MiniJinja does the terms.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use minijinja::machinery::parse_expr;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior, Value};
use regex::{Match, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::check;
use super::comparison::{as_switch, says_no};
use super::error::is_out_of_fuel;
use super::limits::Input;
use super::nulls::OR_EMPTY;
use super::refusal::refusal_in;
use super::render::environment;
use super::source::Source;
use super::{Scope, Template, TemplateError, lists, numbers};
use crate::event::Event;
use crate::problems::Problems;

static STRICT: LazyLock<Environment> =
    LazyLock::new(|| environment(UndefinedBehavior::Strict, |text| text));
static GUARDING: LazyLock<Environment> = LazyLock::new(|| {
    let mut guarding = STRICT.clone();
    lists::require_fields(&mut guarding);
    numbers::require_numbers(&mut guarding);
    // A default is for one field. Without its whole table, the event is not of the kind foreseen.
    guarding.add_filter(OR_EMPTY, |table: Value| table);
    guarding
});
static LENIENT: LazyLock<Environment> =
    LazyLock::new(|| environment(UndefinedBehavior::Chainable, |text| text));
/// A field's name keeps its dot, so that `a.or` holds no operator.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?s)'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|\.?\w+|[<>=!]=|\S"#).expect("it is valid")
});

/// A MiniJinja expression such as "event.type == 'push'", or plain true or false.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Condition {
    Always(bool),
    Expression(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Joint {
    And,
    Or,
}

impl Condition {
    /// For a filter. A term about a missing field is false, and the rest of the expression counts.
    pub fn holds(&self, scope: &Scope) -> Result<bool, TemplateError> {
        Ok(self.truth(scope, Some(false))? == Some(true))
    }

    /// For a guard, which has a safe side. `None` if the answer hangs on a missing field, or
    /// cannot be worked out.
    pub fn known(&self, scope: &Scope) -> Option<bool> {
        self.truth(scope, None).ok().flatten()
    }

    /// Whether [`Self::holds`] can be true although a field that it reads is missing.
    pub fn can_hold_on_a_missing_field(&self) -> bool {
        let Self::Expression(source) = self else {
            return false;
        };
        let mut tokens = TOKEN.find_iter(source);
        tokens.any(|token| ["not", "!=", "or"].contains(&token.as_str()))
    }

    /// What the event decides of it: its truth or, if that hangs on other variables too, the fields
    /// that it reads. Events that agree in this are alike to it.
    pub fn bearing_of(&self, event: &Event) -> Vec<serde_json::Value> {
        let scope = event.scope();
        let paths = self.paths().into_iter();
        let paths =
            BTreeSet::from_iter(paths.filter(|path| path.split('.').next() == Some("event")));
        let value = |path| {
            Template(format!("{{{{ {path} }}}}"))
                .render_value(&scope)
                .unwrap_or_default()
        };
        match self.known(&scope) {
            Some(truth) if !paths.is_empty() => vec![truth.into()],
            _ => paths.into_iter().map(value).collect(),
        }
    }

    /// The variables that it reads, each with its fields, such as `run.output.urgent`.
    pub fn paths(&self) -> HashSet<String> {
        match self {
            Self::Always(_) => HashSet::new(),
            Self::Expression(source) => paths(source),
        }
    }

    /// The two sides of its outermost `or` or `and`, if it has one.
    pub fn split(&self) -> Option<(Joint, [Self; 2])> {
        let Self::Expression(source) = self else {
            return None;
        };
        let all = Vec::from_iter(TOKEN.find_iter(source));
        let mut tokens = &all[..];
        while let [first, inner @ .., _] = tokens
            && first.as_str() == "("
            && is_one_group(tokens)
        {
            tokens = inner;
        }
        let find = |(word, joint)| Some((joint, outermost(tokens, &[word])?));
        let joints = [("or", Joint::Or), ("and", Joint::And)];
        let (joint, at) = joints.into_iter().find_map(find)?;
        let side = |tokens| Self::Expression(text(source, tokens).to_owned());
        (outermost(tokens, &["if"]).is_none())
            .then(|| (joint, [&tokens[..at], &tokens[at + 1..]].map(side)))
    }

    /// A template that reads what it reads.
    pub fn as_template(&self) -> Template {
        match self {
            Self::Always(answer) => Template(answer.to_string()),
            Self::Expression(source) => Template(format!("{{{{ {source} }}}}")),
        }
    }

    /// Reports bad syntax, and any variable that is not among `variables`.
    pub fn check(&self, variables: &[impl AsRef<str>], problems: &mut Problems) {
        let Self::Expression(source) = self else {
            return;
        };
        if source.trim_start().starts_with("{{") {
            return problems.error("a condition is a bare expression; leave out the `{{ }}`");
        }
        check(Source::Expression(source), &STRICT, variables, problems);
    }

    fn truth(&self, scope: &Scope, missing: Truth) -> Result<Truth, TemplateError> {
        let source = match self {
            Self::Always(answer) => return Ok(Some(*answer)),
            Self::Expression(source) => source,
        };
        // The logic is recursive too, so it takes only what MiniJinja takes.
        let compiled = (Source::Expression(source).admit()).and_then(|_| parse_expr(source));
        compiled.map_err(|error| TemplateError::new(&error, source))?;
        let evaluation = Evaluation {
            source,
            variables: scope.value(),
            input: scope.input,
            missing,
        };
        evaluation.logic(&Vec::from_iter(TOKEN.find_iter(source)))
    }
}

/// `None` is "not known".
type Truth = Option<bool>;

struct Evaluation<'a> {
    source: &'a str,
    variables: Value,
    input: Input,
    /// What a term about a missing field counts as.
    missing: Truth,
}

impl Evaluation<'_> {
    fn logic(&self, tokens: &[Match]) -> Result<Truth, TemplateError> {
        if outermost(tokens, &["if"]).is_some() {
            return self.term(tokens);
        }
        for (operator, deciding) in [("or", true), ("and", false)] {
            let Some(at) = outermost(tokens, &[operator]) else {
                continue;
            };
            let left = self.logic(&tokens[..at])?;
            if left == Some(deciding) {
                return Ok(left);
            }
            let right = self.logic(&tokens[at + 1..])?;
            return Ok(right.filter(|right| *right == deciding || left.is_some()));
        }
        match tokens {
            [first, rest @ ..] if first.as_str() == "not" => Ok(self.logic(rest)?.map(|t| !t)),
            [first, inner @ .., _] if first.as_str() == "(" && is_one_group(tokens) => {
                self.logic(inner)
            }
            _ => match outermost(tokens, &["==", "!=", "<", "<=", ">", ">=", "in"]) {
                Some(at) if outermost(&tokens[..at], &["is"]).is_none() => {
                    self.comparison(tokens, at)
                }
                _ => self.term(tokens),
            },
        }
    }

    /// The operator is `tokens[at]`.
    fn comparison(&self, tokens: &[Match], at: usize) -> Result<Truth, TemplateError> {
        let (operator, (left, right)) = (tokens[at].as_str(), (&tokens[..at], &tokens[at + 1..]));
        let (left, is_negated) = match left {
            [left @ .., last] if last.as_str() == "not" => (left, true),
            _ => (left, operator == "!="),
        };
        let missing = self.missing.map(|truth| truth != is_negated);
        if self.hangs_on_null(tokens) || self.value(left)?.is_none() || self.value(right)?.is_none()
        {
            return Ok(missing);
        }
        Ok(self.value(tokens)?.map(|it| it.is_true()).or(missing))
    }

    fn term(&self, tokens: &[Match]) -> Result<Truth, TemplateError> {
        if self.hangs_on_null(tokens) {
            return Ok(self.missing);
        }
        Ok(self
            .value(tokens)?
            .filter(|value| self.missing.is_some() || !says_no(value))
            .map(|value| as_switch(value).is_true())
            .or(self.missing))
    }

    /// `None` if it hangs on a field that is missing, or is null where a value is needed.
    fn value(&self, tokens: &[Match]) -> Result<Option<Value>, TemplateError> {
        let source = text(self.source, tokens);
        // A term may bring its own fallback for a missing field, as `(a or 0) > 1` does.
        let has_fallback =
            (tokens.iter()).any(|token| ["or", "default", "d"].contains(&token.as_str()));
        let environment = match self.missing {
            None => &GUARDING,
            Some(_) if has_fallback => &LENIENT,
            Some(_) => &STRICT,
        };
        let evaluate = |it: &Environment, source: &str| {
            it.compile_expression(source)?.eval(self.variables.clone())
        };
        match self
            .input
            .run(environment, Source::Expression(source), evaluate)
        {
            Ok(value) => Ok(Some(value).filter(|value| !value.is_undefined())),
            Err(failure) if self.hangs_on_missing(&failure.cause, source) => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }

    fn hangs_on_missing(&self, error: &Error, source: &str) -> bool {
        error.kind() == ErrorKind::UndefinedError
            || !is_out_of_fuel(error)
                && refusal_in(error).is_none()
                && paths(source).iter().any(|path| self.lacks(path))
    }

    /// For a guard, any null counts as missing, unless the term has a word with which to handle it.
    fn hangs_on_null(&self, tokens: &[Match]) -> bool {
        let handlers = ["none", "None", "is", "or", "if", "default", "d"];
        let is_null = |path: &String| self.look_up(path).is_some_and(|it| it.is_none());
        self.missing.is_none()
            && !tokens
                .iter()
                .any(|token| handlers.contains(&token.as_str()))
            && paths(text(self.source, tokens)).iter().any(is_null)
    }

    fn lacks(&self, path: &str) -> bool {
        (self.look_up(path)).is_none_or(|value| value.is_undefined() || value.is_none())
    }

    fn look_up(&self, path: &str) -> Option<Value> {
        (path.split('.')).try_fold(self.variables.clone(), |it, field| it.get_attr(field).ok())
    }
}

fn text<'a>(source: &'a str, tokens: &[Match]) -> &'a str {
    let ends = tokens.first().zip(tokens.last());
    ends.map_or("", |(first, last)| &source[first.start()..last.end()])
}

fn paths(source: &str) -> HashSet<String> {
    (Source::Expression(source).variables(&STRICT)).unwrap_or_default()
}

/// How many brackets are open after each token.
fn depths(tokens: &[Match]) -> impl Iterator<Item = i32> {
    tokens.iter().scan(0, |depth, token| {
        *depth += match token.as_str() {
            "(" | "[" | "{" => 1,
            ")" | "]" | "}" => -1,
            _ => 0,
        };
        Some(*depth)
    })
}

/// The place of the first of these words that is in no brackets.
fn outermost(tokens: &[Match], words: &[&str]) -> Option<usize> {
    let mut tokens = tokens.iter().zip(depths(tokens));
    tokens.position(|(token, depth)| depth == 0 && words.contains(&token.as_str()))
}

/// Whether the first bracket closes at the very end.
fn is_one_group(tokens: &[Match]) -> bool {
    depths(tokens).position(|depth| depth == 0) == Some(tokens.len() - 1)
}
