//! Filters of lists. MiniJinja's would order digits as text, pass over an item that lacks a field,
//! and take a text for a list of its letters.

use minijinja::value::{Kwargs, Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State, Value, filters};

use super::comparison::{as_number, number};
use super::refusal::refusal;
use super::wrap::add_after;

/// A filter that is [`listed`].
pub(super) const LISTED: &str = "listed";

pub(super) fn add_filters(environment: &mut Environment) {
    environment.add_filter(LISTED, listed);
    for (name, filter) in [
        ("sort", Value::from_function(sort)),
        ("min", Value::from_function(min)),
        ("max", Value::from_function(max)),
        ("sum", Value::from_function(sum)),
        ("list", Value::from_function(filters::list)),
        ("map", Value::from_function(filters::map)),
        ("select", Value::from_function(filters::select)),
        ("reject", Value::from_function(filters::reject)),
        ("unique", Value::from_function(filters::unique)),
    ] {
        add_after(environment, name, filter, |_, items| Ok(listed(items)));
    }
}

/// A form gives a list for a repeated field, but a text if only one box was ticked.
pub(super) fn listed(items: Value) -> Value {
    match items.as_str() {
        Some("") => Value::from(Vec::<Value>::new()),
        Some(_) => Value::from(vec![items]),
        None => items,
    }
}

/// For a guard, which must not decide on only those items that have the field.
pub(super) fn require_fields(environment: &mut Environment) {
    for (name, filter) in [
        ("selectattr", Value::from_function(filters::selectattr)),
        ("rejectattr", Value::from_function(filters::rejectattr)),
        ("map", Value::from_function(filters::map)),
    ] {
        let checked = move |state: &mut State, arguments: Rest<ValueOrKwargs>| {
            let arguments = arguments.into_values();
            let result = filter.call(state, &arguments)?;
            match (name, &arguments[..]) {
                ("map", _) => require_all(&result, None)?,
                (_, [_, _, test])
                    if matches!(test.as_str(), Some("defined" | "undefined" | "none")) => {}
                (_, [items, field, ..]) => require_all(items, field.as_str())?,
                _ => {}
            }
            Ok::<_, Error>(result)
        };
        let checked = Value::from_function(checked);
        add_after(environment, name, checked, |_, items| Ok(listed(items)));
    }
}

fn sum(
    state: &State,
    items: Value,
    field: Option<&str>,
    start: Option<Value>,
    named: Kwargs,
) -> Result<Value, Error> {
    let (field, start) = (
        field.or(named.get("attribute")?),
        start.or(named.get("start")?),
    );
    require_all(&items, field)?;
    let terms = items.try_iter()?.map(|it| as_number(&field_of(&it, field)));
    named.assert_all_used()?;
    let none = Kwargs::from_iter::<[(&str, Value); 0]>([]);
    filters::sum(state, terms.collect(), None, start, none)
}

fn sort(state: &State, items: Value, named: Kwargs) -> Result<Value, Error> {
    let usual = filters::sort(state, items.clone(), named.clone())?;
    let Some(mut numbered) = numbered(&items, named.peek("attribute")?) else {
        return Ok(usual);
    };
    let is_reversed = named.peek::<Option<bool>>("reverse")? == Some(true);
    numbered.sort_by(|(a, _), (b, _)| if is_reversed { b.cmp(a) } else { a.cmp(b) });
    Ok(numbered.into_iter().map(|(_, item)| item).collect())
}

fn min(state: &State, items: Value, named: Kwargs) -> Result<Value, Error> {
    let usual = filters::min(state, items.clone(), named.clone())?;
    Ok(first_by(&items, &named, Value::cmp)?.unwrap_or(usual))
}

fn max(state: &State, items: Value, named: Kwargs) -> Result<Value, Error> {
    let usual = filters::max(state, items.clone(), named.clone())?;
    Ok(first_by(&items, &named, |a, b| b.cmp(a))?.unwrap_or(usual))
}

/// `None` unless all stand for numbers.
fn first_by(
    items: &Value,
    named: &Kwargs,
    order: fn(&Value, &Value) -> std::cmp::Ordering,
) -> Result<Option<Value>, Error> {
    let field = named.peek("attribute")?;
    require_all(items, field)?;
    let numbered = numbered(items, field).into_iter().flatten();
    Ok((numbered.min_by(|(a, _), (b, _)| order(a, b))).map(|(_, item)| item))
}

/// Each item with the number that it, or its `field`, stands for. `None` if one has none.
fn numbered(items: &Value, field: Option<&str>) -> Option<Vec<(Value, Value)>> {
    let with_number = |item: Value| Some((number(&value_of(&item, field)?)?, item));
    items.try_iter().ok()?.map(with_number).collect()
}

fn require_all(items: &Value, field: Option<&str>) -> Result<(), Error> {
    if items
        .try_iter()?
        .all(|item| value_of(&item, field).is_some())
    {
        return Ok(());
    }
    let why = format!("an item of the list has no `{}`", field.unwrap_or("value"));
    Err(refusal(ErrorKind::UndefinedError, &why))
}

/// `None` if the value is null or missing.
fn value_of(item: &Value, field: Option<&str>) -> Option<Value> {
    Some(field_of(item, field)).filter(|it| !it.is_none() && !it.is_undefined())
}

/// `field` may be a path, such as `lines.0.price`.
pub(super) fn field_of(item: &Value, field: Option<&str>) -> Value {
    let mut steps = field.into_iter().flat_map(|path| path.split('.'));
    let found = steps.try_fold(item.clone(), |it, step| match step.parse() {
        Ok(index) => it.get_item_by_index(index).ok(),
        Err(_) => it.get_attr(step).ok(),
    });
    found.unwrap_or_default()
}
