//! `int` and `float`. MiniJinja's would make 0 of a null, and let the text "NaN" pass any limit.

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};

use super::refusal::refusal;

pub(super) fn add_filters(environment: &mut Environment) {
    for (name, filter) in [
        ("int", Value::from_function(filters::int)),
        ("float", Value::from_function(filters::float)),
    ] {
        environment.add_filter(
            name,
            move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
                convert(&filter, state, arguments.into_values())
            },
        );
    }
}

fn convert(filter: &Value, state: &mut State, mut arguments: Vec<Value>) -> Result<Value, Error> {
    let (has_default, has_base) = (has(&arguments, 1, "default"), has(&arguments, 2, "base"));
    let given = arguments.first().cloned().unwrap_or_default();
    if let Some(text) = given.as_str().map(str::trim) {
        let is_no_number = !has_base && text.parse().is_ok_and(|it: f64| !it.is_finite());
        arguments[0] = Value::from(if is_no_number { "" } else { text });
    }
    match filter.call(state, &arguments) {
        Ok(_) if !has_default && (given.is_none() || given.is_undefined()) => Ok(given),
        Err(error) if given.as_str().is_some() && error.kind() == ErrorKind::InvalidOperation => {
            Err(refusal(error.kind(), "the text is not a number"))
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
