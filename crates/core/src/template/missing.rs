//! Finds a missing field in a value, where MiniJinja would let it pass for a null.

use minijinja::value::ValueKind;
use minijinja::{Error, State, Value, filters};

/// Fails on a missing field anywhere in `value`, whose size must have been checked.
pub(super) fn require_defined(state: &State, value: &Value) -> Result<(), Error> {
    let inner = |value: Value| require_defined(state, &value);
    match (value.kind(), value.as_object()) {
        (ValueKind::Map, Some(table)) => {
            (table.try_iter_pairs().into_iter().flatten()).try_for_each(|(_, value)| inner(value))
        }
        (_, Some(list)) => list.try_iter().into_iter().flatten().try_for_each(inner),
        _ => require_defined_here(state, value),
    }
}

/// Only MiniJinja can tell a missing field from an `if` without an `else`.
pub(super) fn require_defined_here(state: &State, value: &Value) -> Result<(), Error> {
    match value.is_undefined() {
        true => filters::string(state, value).map(drop),
        false => Ok(()),
    }
}
