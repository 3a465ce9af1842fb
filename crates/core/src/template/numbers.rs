//! Filters of numbers. MiniJinja's `int` and `float` would make 0 of a null, and let the text "NaN" pass any limit.

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};

use super::comparison::{as_number, number};
use super::refusal::refusal;
use super::wrap::add_after;

const NOT_A_NUMBER: &str = "the text is not a number";

pub(super) fn add_filters(environment: &mut Environment) {
    for (name, filter) in own_filters() {
        add_after(environment, name, filter, |_, given| Ok(given));
    }
    for (name, filter) in [
        ("round", Value::from_function(filters::round)),
        ("abs", Value::from_function(filters::abs)),
    ] {
        add_after(environment, name, filter, |_, given| Ok(as_number(&given)));
    }
}

/// For a guard, which must not decide on a default in place of an amount such as "1,500.00",
/// nor on the 100 that `int` leaves of 100.99.
pub(super) fn require_numbers(environment: &mut Environment) {
    for (name, filter) in own_filters() {
        add_after(environment, name, filter, move |_, given| {
            let has_fraction =
                |it: &Value| f64::try_from(it.clone()).is_ok_and(|it| it.fract() != 0.0);
            let exact = number(&given).filter(|it| name != "int" || !has_fraction(it));
            exact.ok_or_else(|| refusal(ErrorKind::InvalidOperation, NOT_A_NUMBER))
        });
    }
}

fn own_filters() -> [(&'static str, Value); 2] {
    let own = |filter: Value| {
        Value::from_function(move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
            convert(&filter, state, arguments.into_values())
        })
    };
    [
        ("int", own(Value::from_function(filters::int))),
        ("float", own(Value::from_function(filters::float))),
    ]
}

fn convert(filter: &Value, state: &mut State, mut arguments: Vec<Value>) -> Result<Value, Error> {
    let (has_default, has_base) = (has(&arguments, 1, "default"), has(&arguments, 2, "base"));
    let given = arguments.first().cloned().unwrap_or_default();
    if let Some(text) = given.as_str().map(str::trim) {
        let is_no_number = !has_base && text.parse().is_ok_and(|it: f64| !it.is_finite());
        arguments[0] = Value::from(if is_no_number { "" } else { text });
    } else if has_default && given.is_undefined() {
        arguments[0] = Value::from(());
    }
    match filter.call(state, &arguments) {
        Ok(_) if !has_default && (given.is_none() || given.is_undefined()) => Ok(given),
        Err(error) if given.as_str().is_some() && error.kind() == ErrorKind::InvalidOperation => {
            Err(refusal(error.kind(), NOT_A_NUMBER))
        }
        outcome => outcome,
    }
}

/// Whether an argument is given, by its position or by its name.
fn has(arguments: &[Value], position: usize, name: &str) -> bool {
    let is_named = |it: &Value| it.get_attr(name).is_ok_and(|it| !it.is_undefined());
    arguments.get(position).is_some_and(|it| !it.is_kwargs())
        || (arguments.last()).is_some_and(|it| it.is_kwargs() && is_named(it))
}
