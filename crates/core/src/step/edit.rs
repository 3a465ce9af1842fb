//! What a person's edit of a draft makes of the run's result.

use serde_json::Value;

use crate::json;
use crate::run::Ending;

/// The result with `edit` in place of `draft`. Its `output` is `None` if it cannot be made to match.
pub(super) fn apply(result: &Ending, draft: &str, edit: &str) -> Ending {
    let output = result.output.clone().and_then(|mut output| {
        if draft == result.text {
            return json::parse(edit).ok().filter(|it| !json::is_too_deep(it));
        }
        // The draft came from a template, which may have been one field and nothing else.
        replace(&mut output, draft, edit).then_some(output)
    });
    Ending {
        text: edit.to_owned(),
        output,
        ..result.clone()
    }
}

fn replace(value: &mut Value, old: &str, new: &str) -> bool {
    let mut has_replaced = false;
    let mut visit = |inner| has_replaced |= replace(inner, old, new);
    match value {
        Value::String(text) if text.trim() == old.trim() => {
            new.clone_into(text);
            return true;
        }
        Value::Array(items) => items.iter_mut().for_each(&mut visit),
        Value::Object(fields) => fields.values_mut().for_each(&mut visit),
        _ => {}
    }
    has_replaced
}
