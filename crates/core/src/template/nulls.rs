//! What a null is as text. MiniJinja's filters and `~` would spell it "None", and then every event
//! without an address would have the same one.

use minijinja::value::{Rest, ValueKind, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};

use super::charge;
use super::refusal::refusal;

/// A filter that takes `a ~ b ~ c` as `(a, b, c)`.
pub(super) const JOINED: &str = "joined";
const WHY: &str = "a null cannot be a part of a name";

#[derive(Clone, Copy)]
pub(super) enum Null {
    Blank,
    Refused,
    /// So is a blank text, which is what a form sends for a field that was left empty.
    RefusedWithBlanks,
}

impl Null {
    pub fn as_text(self, value: Value) -> Result<Value, Error> {
        let is_blank = || value.as_str().is_some_and(|it| it.trim().is_empty());
        let refused = || Err(refusal(ErrorKind::UndefinedError, WHY));
        match self {
            Self::RefusedWithBlanks if is_blank() => refused(),
            _ if !value.is_none() => Ok(value),
            Self::Blank => Ok("".into()),
            Self::Refused | Self::RefusedWithBlanks => refused(),
        }
    }

    pub fn add_filters(self, environment: &mut Environment) {
        environment.add_filter(JOINED, move |state: &State, parts| {
            self.joined(state, parts)
        });
        let of_text = |filter: Value| before(filter, move |text| self.as_text(text));
        for (name, filter) in [
            ("lower", Value::from_function(filters::lower)),
            ("upper", Value::from_function(filters::upper)),
            ("title", Value::from_function(filters::title)),
            ("capitalize", Value::from_function(filters::capitalize)),
            ("trim", Value::from_function(filters::trim)),
            ("replace", Value::from_function(filters::replace)),
            ("indent", Value::from_function(filters::indent)),
            ("safe", Value::from_function(filters::safe)),
            ("escape", Value::from_function(filters::escape)),
            ("e", Value::from_function(filters::escape)),
        ] {
            charge::add_filter(environment, name, of_text(filter));
        }
        let string = of_text(Value::from_function(filters::string));
        charge::add_filter(environment, "string", charge::for_arguments(string));
        let join = before(
            Value::from_function(filters::join),
            move |items| match items.kind() {
                ValueKind::Seq | ValueKind::Iterable => {
                    items.try_iter()?.map(|it| self.as_text(it)).collect()
                }
                _ => Ok(items),
            },
        );
        charge::add_filter(environment, "join", charge::for_arguments(join));
        let format = Value::from_function(filters::format);
        environment.add_filter(
            "format",
            move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
                let texts = (arguments.into_values().into_iter()).map(|it| self.as_text(it));
                format.call(state, &texts.collect::<Result<Vec<_>, _>>()?)
            },
        );
    }

    fn joined(self, state: &State, parts: Vec<Value>) -> Result<String, Error> {
        let mut text = String::new();
        let last = parts.len().saturating_sub(1);
        for (index, part) in parts.into_iter().enumerate() {
            // White space between two parts is a separator, as in `a ~ ' ' ~ b`.
            let is_inner = 0 < index && index < last;
            let is_separator = is_inner && part.as_str().is_some_and(|it| !it.is_empty());
            charge::for_copying(state, &part)?;
            let part = if is_separator {
                part
            } else {
                self.as_text(part)?
            };
            let part = filters::string(state, &part)?;
            text += part.as_str().unwrap_or_default();
            charge::afford(state, text.len() / 64)?;
        }
        Ok(text)
    }
}

pub(super) fn is_refusal(error: &Error) -> bool {
    super::refusal::causes(error).any(|it| it.detail() == Some(WHY))
}

/// `filter`, with its input passed through `change` first.
fn before(
    filter: Value,
    change: impl Fn(Value) -> Result<Value, Error> + Send + Sync + 'static,
) -> Value {
    Value::from_function(move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
        let mut arguments = arguments.into_values();
        if let Some(input) = arguments.first_mut() {
            *input = change(input.clone())?;
        }
        filter.call(state, &arguments)
    })
}
