//! What a null or a missing field is as text. MiniJinja's filters and `~` would spell it "None" or
//! "null", and then every event without an address would have the same one.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, context, filters};

use super::missing::{require_defined, require_defined_here};
use super::refusal::refusal;
use super::wrap::add_after;
use super::{charge, lists, slices};

/// A filter that takes `a ~ b ~ c` as `(a, b, c)`.
pub(super) const JOINED: &str = "joined";
/// A filter that gives an empty table for one that is null or missing.
pub(super) const OR_EMPTY: &str = "or_empty";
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
        let refused = || Err(refusal(ErrorKind::UndefinedError, WHY));
        match self {
            Self::RefusedWithBlanks if is_blank_text(&value) || value.len() == Some(0) => refused(),
            _ if !value.is_none() => Ok(value),
            Self::Blank => Ok("".into()),
            Self::Refused | Self::RefusedWithBlanks => refused(),
        }
    }

    pub fn add_filters(self, environment: &mut Environment) {
        environment.add_filter(JOINED, move |state: &State, parts| {
            self.joined(state, parts)
        });
        for (name, filter) in [
            ("lower", Value::from_function(filters::lower)),
            ("upper", Value::from_function(filters::upper)),
            ("title", Value::from_function(filters::title)),
            ("capitalize", Value::from_function(filters::capitalize)),
            ("trim", Value::from_function(filters::trim)),
            ("replace", Value::from_function(filters::replace)),
            ("indent", Value::from_function(filters::indent)),
            ("string", Value::from_function(filters::string)),
            ("safe", Value::from_function(filters::safe)),
            ("escape", Value::from_function(filters::escape)),
            ("e", Value::from_function(filters::escape)),
        ] {
            add_after(environment, name, filter, move |state, text| {
                self.whole(state, text)
            });
        }
        let tojson = Value::from_function(charge::tojson);
        add_after(environment, "tojson", tojson, move |state, value| {
            self.whole(state, value.clone()).map(|_| value)
        });
        for (name, filter) in [
            (slices::SLICED, Value::from_function(slices::slice)),
            ("length", Value::from_function(filters::length)),
            ("count", Value::from_function(filters::length)),
        ] {
            add_after(environment, name, filter, move |state, value| {
                require_defined_here(state, &value)?;
                match value.is_none() || value.is_undefined() {
                    true => self.as_text(Value::from(())),
                    false => Ok(value),
                }
            });
        }
        environment.add_filter(OR_EMPTY, |table: Value| {
            let is_absent = table.is_none() || table.is_undefined();
            if is_absent {
                context! {}
            } else {
                table
            }
        });
        for name in ["default", "d"] {
            let default = Value::from_function(filters::default);
            add_after(environment, name, default, |_, value| {
                let is_absent = value.is_none() || is_blank_text(&value);
                Ok(if is_absent { Value::UNDEFINED } else { value })
            });
        }
        environment.add_filter(
            "join",
            move |state: &mut State, items, joiner, field: Option<&str>, named| {
                self.join(state, items, joiner, field, named)
            },
        );
        environment.add_filter("format", move |state: &mut State, pattern, values| {
            self.format(state, pattern, values)
        });
    }

    /// For a value that becomes text with all that it holds.
    pub fn whole(self, state: &State, value: Value) -> Result<Value, Error> {
        charge::for_copying(state, &value)?;
        require_defined(state, &value)?;
        self.as_text(value)
    }

    fn join(
        self,
        state: &mut State,
        items: Value,
        joiner: Option<Value>,
        field: Option<&str>,
        named: Kwargs,
    ) -> Result<Value, Error> {
        let joiner = joiner.or(named.get("d")?).unwrap_or_else(|| "".into());
        let field = field.or(named.get("attribute")?);
        named.assert_all_used()?;
        require_defined_here(state, &items)?;
        charge::for_copying(state, &joiner)?;
        let text_of = |item| {
            state.consume_fuel(1)?;
            self.whole(state, lists::field_of(&item, field))
        };
        let texts: Result<Value, _> = lists::listed(items).try_iter()?.map(text_of).collect();
        Value::from_function(filters::join).call(state, &[texts?, joiner])
    }

    fn format(
        self,
        state: &mut State,
        pattern: Value,
        values: Rest<ValueOrKwargs>,
    ) -> Result<Value, Error> {
        let values = values.into_values();
        let places = (pattern.as_str()).map(|it| it.replace("%%", "").matches('%').count());
        if places.is_some_and(|places| places < values.len()) {
            let why = "`format` has no place for a value; mark each with `%s`, `%d` or `%.2f`";
            return Err(refusal(ErrorKind::InvalidOperation, why));
        }
        let has_null = values.iter().any(Value::is_none);
        let texts = values.into_iter().map(|it| self.whole(state, it));
        let arguments: Result<Vec<_>, _> = [Ok(pattern)].into_iter().chain(texts).collect();
        match Value::from_function(filters::format).call(state, &arguments?) {
            Err(error) if has_null && error.kind() == ErrorKind::InvalidOperation => {
                Err(refusal(ErrorKind::UndefinedError, "a null is not a number"))
            }
            outcome => outcome,
        }
    }

    fn joined(self, state: &State, parts: Vec<Value>) -> Result<String, Error> {
        let mut text = String::new();
        let last = parts.len().saturating_sub(1);
        for (index, part) in parts.into_iter().enumerate() {
            // White space between two parts is a separator, as in `a ~ ' ' ~ b`.
            let is_inner = 0 < index && index < last;
            let is_separator = is_inner && part.as_str().is_some_and(|it| !it.is_empty());
            let part = if is_separator {
                part
            } else {
                self.whole(state, part)?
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

fn is_blank_text(value: &Value) -> bool {
    value.as_str().is_some_and(|it| it.trim().is_empty())
}
