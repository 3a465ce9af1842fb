//! Charges fuel for a list or table before it is turned into text. MiniJinja does so afterwards,
//! when a list that repeats one long text has already taken its memory.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};

/// A filter that charges for its value, and gives it back.
pub(super) const CHARGED: &str = "charged";
/// A filter that gives its value back, unless that has more items than the fuel left could visit.
/// It charges nothing, so that a loop can add to a list item by item.
pub(super) const AFFORDABLE: &str = "affordable";
/// Twice what an event may have. A namespace that holds itself has no end.
const MAX_DEPTH: usize = 128;

/// What one unit of fuel pays for, at MiniJinja's own rates.
#[derive(Clone, Copy)]
struct Rate {
    bytes: usize,
    /// The spaces before a value, for each level that it is in.
    indent: usize,
}

const COPYING: Rate = Rate {
    bytes: 64,
    indent: 0,
};

fn serialising(indent: usize) -> Rate {
    Rate { bytes: 4, indent }
}

pub(super) fn add_filters(environment: &mut Environment) {
    environment.add_filter(CHARGED, |state: &State, value: Value| {
        for_copying(state, &value).map(|()| value)
    });
    environment.add_filter(AFFORDABLE, |state: &State, value: Value| {
        let items = value.as_object().and_then(|_| value.len()).unwrap_or(0);
        afford(state, items).map(|()| value)
    });
    environment.add_filter("pprint", |state: &State, value: &Value| {
        charge(state, value, serialising(4), 0).map(|()| filters::pprint(value))
    });
}

/// Fails if less fuel is left, and takes none.
pub(super) fn afford(state: &State, fuel: usize) -> Result<(), Error> {
    match state.fuel_levels() {
        Some((_, left)) if fuel as u64 > left => Err(ErrorKind::OutOfFuel.into()),
        _ => Ok(()),
    }
}

/// MiniJinja has already charged for a value that holds no others.
pub(super) fn for_copying(state: &State, value: &Value) -> Result<(), Error> {
    match value.as_object() {
        Some(_) => charge(state, value, COPYING, 0),
        None => Ok(()),
    }
}

pub(super) fn tojson(
    state: &State,
    value: &Value,
    indent: Option<Value>,
    named: Kwargs,
) -> Result<Value, Error> {
    let width = indent.clone().or(named.peek("indent")?);
    let spaces = width.map_or(0, |it| it.as_usize().unwrap_or(2));
    charge(state, value, serialising(spaces), 0)?;
    filters::tojson(value, indent, named)
}

fn charge(state: &State, value: &Value, rate: Rate, depth: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH {
        let why = format!("a value is nested more than {MAX_DEPTH} levels deep");
        return Err(Error::new(ErrorKind::InvalidOperation, why));
    }
    let text = value.as_str().map_or(0, str::len);
    let bytes = rate.indent.saturating_mul(depth).saturating_add(text);
    state.consume_fuel(1 + (bytes / rate.bytes) as u64)?;
    let Some(object) = value.as_object() else {
        return Ok(());
    };
    let inner = |value: Value| charge(state, &value, rate, depth + 1);
    match value.kind() {
        ValueKind::Map => (object.try_iter_pairs().into_iter().flatten())
            .try_for_each(|(name, value)| inner(name).and_then(|()| inner(value))),
        _ => object.try_iter().into_iter().flatten().try_for_each(inner),
    }
}
