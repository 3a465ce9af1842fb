//! How values compare. A form gives its numbers as text, and MiniJinja would rank every text above
//! every number, and "10" below "9".

use minijinja::value::ValueKind;
use minijinja::{Environment, Error, ErrorKind, State, UndefinedBehavior, Value, filters, tests};

use super::charge::for_copying;
use super::missing::require_defined_here;
use super::refusal::refusal;
use super::wrap::add_after;

/// A filter that takes `a < b <= c` as `(a, '<', b, '<=', c)`.
pub(super) const COMPARED: &str = "compared";
/// A filter that is [`as_switch`].
pub(super) const SWITCH: &str = "as_switch";
/// No number needs more, and a longer text is not read at all.
const MAX_DIGITS: usize = 400;

/// Each operator, with its names as a test.
const TESTS: [&[&str]; 7] = [
    &["==", "eq", "equalto"],
    &["!=", "ne"],
    &["<", "lt", "lessthan"],
    &["<=", "le"],
    &[">", "gt", "greaterthan"],
    &[">=", "ge"],
    &["in"],
];

pub(super) fn add_to(environment: &mut Environment) {
    environment.add_filter(COMPARED, chain);
    environment.add_filter(SWITCH, as_switch);
    let bool = Value::from_function(filters::bool);
    add_after(environment, "bool", bool, |_, it| {
        Ok(if says_no(&it) {
            false.into()
        } else {
            as_switch(it)
        })
    });
    environment.add_test("startingwith", |state: &State, text, part| {
        has_part(state, text, part, |text, part| text.starts_with(part))
    });
    environment.add_test("endingwith", |state: &State, text, part| {
        has_part(state, text, part, |text, part| text.ends_with(part))
    });
    environment.add_test("true", |it: Value| truth(&it) == Some(true));
    environment.add_test("false", |it: Value| truth(&it) == Some(false));
    environment.add_test("odd", |it: &Value| tests::is_odd(as_number(it)));
    environment.add_test("even", |it: &Value| tests::is_even(as_number(it)));
    environment.add_test("divisibleby", |it: &Value, by: &Value| {
        tests::is_divisibleby(&as_number(it), &as_number(by))
    });
    for names in TESTS {
        let test = |state: &State, a: &Value, b: &Value| holds(state, a, names[0], b);
        names
            .iter()
            .for_each(|name| environment.add_test(*name, test));
    }
}

fn chain(state: &State, parts: Vec<Value>) -> Result<bool, Error> {
    for link in parts.windows(3).step_by(2) {
        let (left, operator, right) = (&link[0], link[1].as_str().unwrap_or_default(), &link[2]);
        require_defined_here(state, left)?;
        require_defined_here(state, right)?;
        if !holds(state, left, operator, right)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn holds(state: &State, left: &Value, operator: &str, right: &Value) -> Result<bool, Error> {
    match operator {
        "==" => are_equal(state, left, right),
        "!=" => Ok(!are_equal(state, left, right)?),
        "in" => is_in(state, left, right),
        "not in" => Ok(!is_in(state, left, right)?),
        _ => is_ordered(state, left, operator, right),
    }
}

/// Two texts are equal only as texts, because "007" and "7" may be different ids.
fn are_equal(state: &State, left: &Value, right: &Value) -> Result<bool, Error> {
    if [left, right].iter().any(|it| it.kind() == ValueKind::Bool)
        && let (Some(left), Some(right)) = (truth(left), truth(right))
    {
        return Ok(left == right);
    }
    if left.is_number() || right.is_number() {
        return Ok(as_number(left) == as_number(right));
    }
    charge(state, left, right)?;
    Ok(left == right)
}

fn is_in(state: &State, item: &Value, all: &Value) -> Result<bool, Error> {
    match all.kind() {
        ValueKind::Seq | ValueKind::Iterable => {
            for other in all.try_iter()? {
                state.consume_fuel(1)?;
                if are_equal(state, item, &other)? {
                    return Ok(true);
                }
            }
            Ok(false)
        }
        ValueKind::String | ValueKind::Map => tests::is_in(state, item, all),
        ValueKind::None | ValueKind::Undefined => missing(state),
        _ => Err(mismatch(item, all)),
    }
}

/// MiniJinja would search the printed form of a null or a list.
fn has_part(
    state: &State,
    text: Value,
    part: Value,
    has: fn(&str, &str) -> bool,
) -> Result<bool, Error> {
    match [&text, &part] {
        both if both.iter().any(|it| it.is_none() || it.is_undefined()) => missing(state),
        both if both.iter().any(|it| it.as_object().is_some()) => Err(mismatch(&text, &part)),
        _ => {
            state.consume_fuel(text.as_str().map_or(0, str::len) as u64 / 64)?;
            Ok(has(&text.to_string(), &part.to_string()))
        }
    }
}

fn is_ordered(state: &State, left: &Value, operator: &str, right: &Value) -> Result<bool, Error> {
    let is_missing = |it: &Value| it.is_none() || it.is_undefined();
    let order = match (number(left), number(right)) {
        (Some(left), Some(right)) => left.cmp(&right),
        _ if is_missing(left) || is_missing(right) => return missing(state),
        (None, None) if name_of(left) == name_of(right) => {
            charge(state, left, right)?;
            left.cmp(right)
        }
        _ => return Err(mismatch(left, right)),
    };
    Ok(match operator {
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        _ => order.is_ge(),
    })
}

/// A number, or the one that a text spells.
pub(super) fn number(value: &Value) -> Option<Value> {
    let Some(text) = value.as_str() else {
        return value.is_number().then(|| value.clone());
    };
    let text = Some(text).filter(|it| it.len() <= MAX_DIGITS)?.trim();
    let fraction = || text.parse().ok().filter(|it: &f64| it.is_finite());
    (text.parse::<i128>().ok().map(Value::from)).or_else(|| fraction().map(Value::from))
}

/// True or false, or the one that a form's text spells.
fn truth(value: &Value) -> Option<bool> {
    match value.as_str() {
        Some(text) if text == "1" || text.eq_ignore_ascii_case("true") => Some(true),
        Some(text) if text == "0" || text.eq_ignore_ascii_case("false") => Some(false),
        _ => (value.kind() == ValueKind::Bool).then(|| value.is_true()),
    }
}

/// Unlike "false", such a text may well be a value: "NO" is Norway's code.
pub(super) fn says_no(value: &Value) -> bool {
    let text = value.as_str().unwrap_or_default();
    ["no", "off"].iter().any(|it| text.eq_ignore_ascii_case(it))
}

/// For a value that only says yes or no. MiniJinja takes the text "false" for a yes.
pub(super) fn as_switch(value: Value) -> Value {
    truth(&value).map_or(value, Value::from)
}

pub(super) fn as_number(value: &Value) -> Value {
    number(value).unwrap_or_else(|| value.clone())
}

fn charge(state: &State, left: &Value, right: &Value) -> Result<(), Error> {
    if let (Some(left), Some(right)) = (left.as_str(), right.as_str()) {
        return state.consume_fuel(left.len().min(right.len()) as u64 / 64);
    }
    match (left.as_object(), right.as_object()) {
        (Some(_), Some(_)) if left.len() <= right.len() => for_copying(state, left),
        (Some(_), Some(_)) => for_copying(state, right),
        _ => Ok(()),
    }
}

fn is_lenient(state: &State) -> bool {
    state.undefined_behavior() == UndefinedBehavior::Chainable
}

fn missing(state: &State) -> Result<bool, Error> {
    match is_lenient(state) {
        true => Ok(false),
        false => Err(refusal(
            ErrorKind::UndefinedError,
            "a comparison has a null or nothing on one side",
        )),
    }
}

fn mismatch(left: &Value, right: &Value) -> Error {
    let why = format!("it compares {} with {}", name_of(left), name_of(right));
    refusal(ErrorKind::InvalidOperation, &why)
}

fn name_of(value: &Value) -> &'static str {
    match value.kind() {
        _ if number(value).is_some() => "a number",
        ValueKind::String => "a text",
        ValueKind::Bool => "true or false",
        ValueKind::Map => "a table",
        ValueKind::Seq | ValueKind::Iterable => "a list",
        _ => "nothing",
    }
}
