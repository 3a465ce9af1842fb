//! What a person's edit of a draft makes of the run's result.

use serde_json::Value;

use crate::json;
use crate::run::Ending;
use crate::template::{Reference, Template};

/// The result with `edit` in place of `draft`, if the edit can be traced to the result's text or to
/// one field of its output. Its `output` is `None` if it cannot be made to match.
pub(super) fn apply(result: &Ending, draft: &str, edit: &str) -> Option<Ending> {
    if draft.contains(&result.text) {
        let text = within(&result.text, draft, edit)?;
        let parsed = json::parse(text).ok().filter(|it| !json::is_too_deep(it));
        return Some(with_text(result, text, result.output.as_ref().and(parsed)));
    }
    let field = longest_text_in(draft, result.output.as_ref()?)?;
    let mut output = result.output.clone()?;
    replace(&mut output, field, within(field, draft, edit)?);
    // A template's own words are for the readers of that draft alone.
    let text = match draft.trim() == field {
        true => edit.to_owned(),
        false => output.to_string(),
    };
    Some(with_text(result, &text, Some(output)))
}

pub(super) fn with_text(result: &Ending, text: &str, output: Option<Value>) -> Ending {
    Ending {
        text: text.to_owned(),
        output,
        ..result.clone()
    }
}

/// What stands in the place of the draft's `part`, if the edit has kept all that is around it.
fn within<'a>(part: &str, draft: &str, edit: &'a str) -> Option<&'a str> {
    let (before, after) = draft.split_once(part).filter(|_| !part.is_empty())?;
    edit.strip_prefix(before.trim_start())?
        .strip_suffix(after.trim_end())
}

fn longest_text_in<'a>(draft: &str, value: &'a Value) -> Option<&'a str> {
    let inner: Vec<&Value> = match value {
        Value::String(text) => return Some(text.trim()).filter(|it| draft.contains(it)),
        Value::Array(items) => items.iter().collect(),
        Value::Object(fields) => fields.values().collect(),
        _ => return None,
    };
    let found = inner
        .into_iter()
        .filter_map(|it| longest_text_in(draft, it));
    found.max_by_key(|it| it.len())
}

/// The paths of what the draft's `template` printed of the output, and the edit has not kept.
pub(super) fn outdated(
    result: &Ending,
    template: Option<&Template>,
    draft: &str,
    edit: &str,
) -> Vec<Vec<String>> {
    let Some(output) = &result.output else {
        return Vec::new();
    };
    let is_kept = |path: &Vec<String>| {
        let value = path.iter().try_fold(output, |it, field| it.get(field));
        match value {
            Some(Value::String(text)) => edit.contains(text.trim()),
            _ => false,
        }
    };
    let mut paths = match template.filter(|_| !draft.contains(&result.text)) {
        Some(template) => printed(template),
        None => vec![Vec::new()],
    };
    paths.retain(|path| !is_kept(path));
    paths
}

/// Whether it prints a part of the output that is in, at or around one of these paths.
pub(super) fn prints_any(template: &Template, paths: &[Vec<String>]) -> bool {
    let overlaps =
        |own: &Vec<String>| (paths.iter()).any(|it| it.starts_with(own) || own.starts_with(it));
    !paths.is_empty() && printed(template).iter().any(overlaps)
}

/// The paths below `run.output`.
fn printed(template: &Template) -> Vec<Vec<String>> {
    let references = template.references(&["run"]).into_iter();
    let below = |used: Reference| match &used.path[..] {
        [_, field, below @ ..] if used.is_printed && field == "output" => Some(below.to_vec()),
        _ => None,
    };
    references.filter_map(below).collect()
}

pub(super) fn prints_text(template: &Template) -> bool {
    let references = template.references(&["run"]);
    (references.iter()).any(|it| it.is_printed && it.path.get(1).is_some_and(|it| it == "text"))
}

fn replace(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) if text.trim() == old => new.clone_into(text),
        Value::Array(items) => items.iter_mut().for_each(|it| replace(it, old, new)),
        Value::Object(fields) => fields.values_mut().for_each(|it| replace(it, old, new)),
        _ => {}
    }
}
