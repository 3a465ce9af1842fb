//! Filters that are made of MiniJinja's own.

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, State, Value};

/// Adds `filter`, with its input passed through `change` first.
pub(super) fn add_after(
    environment: &mut Environment,
    name: &'static str,
    filter: Value,
    change: impl Fn(&State, Value) -> Result<Value, Error> + Send + Sync + 'static,
) {
    let changed = move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
        let mut arguments = arguments.into_values();
        if let Some(input) = arguments.first_mut() {
            *input = change(state, input.clone())?;
        }
        filter.call(state, &arguments)
    };
    environment.add_filter(name, changed);
}
