//! MiniJinja templates and conditions. What they are given is data, and is never itself rendered.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::sync::LazyLock;

use minijinja::machinery::Token;
use minijinja::value::ValueKind;
use minijinja::{Environment, State, UndefinedBehavior, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::{Printed, QUICK_FUEL, RECURSION, is_out_of_fuel};
use super::nulls::{self, Null};
use super::source::Source;
use super::{Scope, charge, comparison, digits, lists};
use crate::event::Event;
use crate::markdown::literal;
use crate::problems::Problems;

const RESERVED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub(super) static TEXT: LazyLock<Environment> =
    LazyLock::new(|| environment(UndefinedBehavior::SemiStrict, |text| text));
static URL: LazyLock<Environment> =
    LazyLock::new(|| environment(UndefinedBehavior::SemiStrict, escape_for_url));
static MARKDOWN: LazyLock<Environment> =
    LazyLock::new(|| environment(UndefinedBehavior::SemiStrict, |text| literal(&text)));

static NAME: LazyLock<Environment> = LazyLock::new(|| {
    let mut name = TEXT.clone();
    Null::RefusedWithBlanks.add_filters(&mut name);
    name.set_formatter(|out, state, value| {
        let value = Null::RefusedWithBlanks.as_text(value.clone())?;
        Ok(out.write_str(&printed(state, &value)?)?)
    });
    name
});

pub(super) fn escape_for_url(text: String) -> String {
    utf8_percent_encode(&text, RESERVED_IN_URLS).to_string()
}

pub(super) fn environment(
    undefined: UndefinedBehavior,
    escape: fn(String) -> String,
) -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(undefined);
    environment.set_fuel(Some(QUICK_FUEL));
    // Errors then know their place, in release builds too.
    environment.set_debug(true);
    environment.set_recursion_limit(RECURSION);
    charge::add_filters(&mut environment);
    Null::Blank.add_filters(&mut environment);
    lists::add_filters(&mut environment);
    comparison::add_to(&mut environment);
    digits::add_filter(&mut environment);
    environment.set_formatter(move |out, state, value| {
        Ok(out.write_str(&escape(printed(state, value)?))?)
    });
    environment
}

fn printed(state: &State, value: &Value) -> Result<String, minijinja::Error> {
    charge::for_copying(state, value)?;
    Ok(match value.kind() {
        ValueKind::None | ValueKind::Undefined => String::new(),
        ValueKind::Bool | ValueKind::Map | ValueKind::Seq => Printed::json(value)?,
        _ => value.to_string(),
    })
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct TemplateError(String);

impl TemplateError {
    pub(super) fn new(error: &minijinja::Error, source: &str) -> Self {
        let mut message = match is_out_of_fuel(error) {
            true => "it passes a template's limit on work and memory".to_owned(),
            false => error.kind().to_string(),
        };
        if let Some(detail) = error.detail() {
            let _ = write!(message, ": {detail}");
        }
        if let Some(range) = error.range()
            && let Some(before) = source.get(..range.end)
        {
            let line = before.lines().next_back().unwrap_or_default();
            let place = line.rsplit(['{', '%']).next().unwrap_or(line).trim();
            let _ = write!(message, " at `{place}`");
        }
        if let Some(line) = error.line().filter(|_| source.contains('\n')) {
            let _ = write!(message, " (line {line} of the template)");
        }
        Self(message)
    }
}

/// A MiniJinja template, such as "Triage: {{ event.payload.issue.title }}".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Template(pub String);

impl Template {
    pub fn render(&self, scope: &Scope) -> Result<String, TemplateError> {
        self.render_in(&TEXT, scope)
    }

    /// For the name of a thread, a sender or a repeat. `None` if it or a value in it is blank or
    /// null: events that lack that part would all share the name.
    pub fn render_name(&self, scope: &Scope) -> Result<Option<String>, TemplateError> {
        match self.run(&NAME, scope) {
            Ok(name) => Ok(Some(name).filter(|name| !name.trim().is_empty())),
            Err(error) if nulls::is_refusal(&error) => Ok(None),
            Err(error) => Err(TemplateError::new(&error, &self.0)),
        }
    }

    /// Percent-encodes every value that it inserts.
    pub fn render_url(&self, scope: &Scope) -> Result<String, TemplateError> {
        self.render_in(&URL, scope)
    }

    /// Its own words are Markdown, and every value that it inserts stays text.
    pub fn render_markdown(&self, scope: &Scope) -> Result<String, TemplateError> {
        self.render_in(&MARKDOWN, scope)
    }

    /// Keeps the value's type if the template is a single `{{ expression }}`; otherwise gives text.
    pub fn render_value(&self, scope: &Scope) -> Result<serde_json::Value, TemplateError> {
        let Some(expression) = self.sole_expression() else {
            return self.render(scope).map(Into::into);
        };
        let value = evaluate(expression, scope)?;
        Printed::json(&value).map_err(|error| TemplateError::new(&error, expression))?;
        serde_json::to_value(value).map_err(|error| TemplateError(error.to_string()))
    }

    /// The variables that it reads, each with its fields, such as `run.output.summary`.
    pub fn paths(&self) -> HashSet<String> {
        self.source().variables(&TEXT, true).unwrap_or_default()
    }

    /// Reports bad syntax, and any variable that is not among `variables`.
    pub fn check(&self, variables: &[impl AsRef<str>], problems: &mut Problems) {
        match self.source().variables(&TEXT, true) {
            Ok(used) => {
                check_names(used, variables, problems);
                check_filters(self.source(), problems);
            }
            Err(error) => problems.error(TemplateError::new(&error, &self.0)),
        }
    }

    pub(super) fn source(&self) -> Source<'_> {
        Source::Template(&self.0)
    }

    pub(super) fn sole_expression(&self) -> Option<&str> {
        let inner = self.0.strip_prefix("{{")?.strip_suffix("}}")?;
        // A sign that touches the braces is about white space, and no part of the expression.
        let inner = inner.strip_prefix(['-', '+']).unwrap_or(inner);
        let inner = inner.strip_suffix(['-', '+']).unwrap_or(inner);
        Some(inner).filter(|inner| !inner.contains("{{"))
    }

    fn render_in(
        &self,
        environment: &Environment<'static>,
        scope: &Scope,
    ) -> Result<String, TemplateError> {
        (self.run(environment, scope)).map_err(|error| TemplateError::new(&error, &self.0))
    }

    fn run(
        &self,
        environment: &Environment<'static>,
        scope: &Scope,
    ) -> Result<String, minijinja::Error> {
        if !self.0.contains('{') {
            return Ok(self.0.clone());
        }
        let render = |environment: &Environment, source: &str| {
            let compiled = environment.template_from_str(source)?;
            Printed::by(|out| compiled.render_captured_to(scope.value(), out).map(drop))
        };
        scope.input.run(environment, self.source(), render)
    }
}

fn evaluate(source: &str, scope: &Scope) -> Result<Value, TemplateError> {
    let evaluate =
        |it: &Environment, source: &str| it.compile_expression(source)?.eval(scope.value());
    let value = (scope.input.run(&TEXT, Source::Expression(source), evaluate))
        .map_err(|error| TemplateError::new(&error, source))?;
    if value.is_undefined() {
        return Err(TemplateError(format!(
            "undefined value at `{}`",
            source.trim()
        )));
    }
    Ok(value)
}

/// MiniJinja finds an unknown filter only when it comes to use it.
pub(super) fn check_filters(source: Source, problems: &mut Problems) {
    for pair in Vec::from_iter(source.tokens()).windows(2) {
        if let [Token::Pipe, Token::Ident(name)] = pair
            && !minijinja::tests::is_filter(&TEXT.empty_state(), name)
        {
            problems.error(format!("MiniJinja has no filter `{name}`"));
        }
    }
}

/// A variable written `run.text` allows `run`, with the fields that are listed so and no others.
pub(super) fn check_names(
    used: HashSet<String>,
    variables: &[impl AsRef<str>],
    problems: &mut Problems,
) {
    let variables = || variables.iter().map(AsRef::as_ref);
    let mut roots: Vec<&str> = variables().filter_map(|v| v.split('.').next()).collect();
    roots.dedup();
    for path in used.iter().collect::<BTreeSet<_>>() {
        let mut parts = path.split('.');
        let root = parts.next().unwrap_or_default();
        if TEXT.globals().any(|(global, _)| global == root) {
            continue;
        }
        problems.require_known("variable", root, &roots);
        let fields: Vec<&str> = match root {
            "event" => Event::FIELDS.to_vec(),
            _ => variables()
                .filter_map(|variable| variable.strip_prefix(root)?.strip_prefix('.'))
                .collect(),
        };
        if let Some(field) = parts.next().filter(|_| !fields.is_empty()) {
            problems.require_known(&format!("field of {root}"), field, &fields);
        }
    }
}
