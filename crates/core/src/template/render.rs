//! MiniJinja templates and conditions. What they are given is data, and is never itself rendered.

use std::collections::HashSet;
use std::sync::LazyLock;

use minijinja::value::ValueKind;
use minijinja::{Environment, State, UndefinedBehavior, Value};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check::check;
use super::error::Failure;
use super::limits::{Printed, QUICK_FUEL, RECURSION};
use super::missing::require_defined;
use super::nulls::{self, Null};
use super::source::Source;
use super::{Scope, TemplateError, charge, comparison, digits, lists, numbers};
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
    numbers::add_filters(&mut environment);
    comparison::add_to(&mut environment);
    digits::add_filter(&mut environment);
    environment.set_formatter(move |out, state, value| {
        Ok(out.write_str(&escape(printed(state, value)?))?)
    });
    environment
}

fn printed(state: &State, value: &Value) -> Result<String, minijinja::Error> {
    charge::for_copying(state, value)?;
    require_defined(state, value)?;
    Ok(match value.kind() {
        ValueKind::None | ValueKind::Undefined => String::new(),
        ValueKind::Bool | ValueKind::Map | ValueKind::Seq => Printed::json(value)?,
        _ => value.to_string(),
    })
}

/// A MiniJinja template, such as "Triage: {{ event.payload.issue.title }}".
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Template(pub String);

impl Template {
    /// Each text in `value`, however deep.
    pub fn all_in(value: &serde_json::Value) -> Vec<Self> {
        use serde_json::Value::{Array, Object, String};
        match value {
            String(text) => vec![Self(text.clone())],
            Array(items) => items.iter().flat_map(Self::all_in).collect(),
            Object(fields) => fields.values().flat_map(Self::all_in).collect(),
            _ => Vec::new(),
        }
    }

    /// `value`, with each text in it replaced by what `render` makes of that template.
    pub fn render_all<E>(
        value: &serde_json::Value,
        render: &impl Fn(&Self) -> Result<serde_json::Value, E>,
    ) -> Result<serde_json::Value, E> {
        use serde_json::Value::{Array, Object, String};
        let inner = |value| Self::render_all(value, render);
        match value {
            String(text) => render(&Self(text.clone())),
            Array(items) => items.iter().map(inner).collect(),
            Object(fields) => (fields.iter())
                .map(|(name, value)| Ok((name.clone(), inner(value)?)))
                .collect::<Result<_, E>>()
                .map(Object),
            fixed => Ok(fixed.clone()),
        }
    }

    pub fn render(&self, scope: &Scope) -> Result<String, TemplateError> {
        Ok(self.run(&TEXT, scope)?)
    }

    /// For the name of a thread, a sender or a repeat. `None` if it or a value in it is blank or
    /// null: events that lack that part would all share the name.
    pub fn render_name(&self, scope: &Scope) -> Result<Option<String>, TemplateError> {
        match self.run(&NAME, scope) {
            Ok(name) => Ok(Some(name).filter(|name| !name.trim().is_empty())),
            Err(failure) if nulls::is_refusal(&failure.cause) => Ok(None),
            Err(failure) => Err(failure.error),
        }
    }

    /// Percent-encodes every value that it inserts.
    pub fn render_url(&self, scope: &Scope) -> Result<String, TemplateError> {
        Ok(self.run(&URL, scope)?)
    }

    /// Its own words are Markdown, and every value that it inserts stays text.
    pub fn render_markdown(&self, scope: &Scope) -> Result<String, TemplateError> {
        Ok(self.run(&MARKDOWN, scope)?)
    }

    /// Keeps the value's type if the template is a single `{{ expression }}`; otherwise gives text.
    pub fn render_value(&self, scope: &Scope) -> Result<serde_json::Value, TemplateError> {
        let Some(expression) = self.sole_expression() else {
            return self.render(scope).map(Into::into);
        };
        let value = evaluate(expression, scope)?;
        Printed::json(&value).map_err(|error| TemplateError::new(&error, expression))?;
        require_defined(&TEXT.empty_state(), &value).map_err(|_| undefined(expression))?;
        serde_json::to_value(value).map_err(|error| TemplateError(error.to_string()))
    }

    /// The variables that it reads, each with its fields, such as `run.output.summary`.
    pub fn paths(&self) -> HashSet<String> {
        self.source().variables(&TEXT).unwrap_or_default()
    }

    /// Reports bad syntax, and any variable that is not among `variables`.
    pub fn check(&self, variables: &[impl AsRef<str>], problems: &mut Problems) {
        check(self.source(), &TEXT, variables, problems);
    }

    pub(super) fn source(&self) -> Source<'_> {
        Source::Template(&self.0)
    }

    /// What stands between the braces, if it is a single `{{ expression }}`.
    pub fn sole_expression(&self) -> Option<&str> {
        let inner = self.0.strip_prefix("{{")?.strip_suffix("}}")?;
        // A sign that touches the braces is about white space, and no part of the expression.
        let inner = inner.strip_prefix(['-', '+']).unwrap_or(inner);
        let inner = inner.strip_suffix(['-', '+']).unwrap_or(inner);
        Some(inner).filter(|inner| !inner.contains("{{"))
    }

    fn run(
        &self,
        environment: &Environment<'static>,
        scope: &Scope,
    ) -> Result<String, Box<Failure>> {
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
    Ok((scope.input).run(&TEXT, Source::Expression(source), evaluate)?)
}

fn undefined(expression: &str) -> TemplateError {
    TemplateError(format!("undefined value at `{}`", expression.trim()))
}
