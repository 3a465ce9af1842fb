//! Finds a field of `input` that a workflow and its caller spell differently.

use nightdesk_core::problems::{Problems, misspelt};
use nightdesk_core::template::Template;
use serde_json::Value;

/// `templates` are the workflow's, and `inputs` are what steps give it. A field that is not given
/// may be optional, so only one that is close to a given name counts as a slip.
pub(super) fn check_input_fields(
    templates: impl Iterator<Item = Template>,
    inputs: &[&Value],
    problems: &mut Problems,
) {
    let uses = Vec::from_iter(templates.flat_map(|it| it.references(&["input"])));
    let is_read = |name: &str| (uses.iter()).any(|it| it.path.get(1).is_none_or(|it| it == name));
    let may_be_given = |name| (inputs.iter()).any(|it| !it.is_object() || it.get(name).is_some());
    for given in inputs.iter().filter_map(|it| it.as_object()) {
        for used in &uses {
            if let Some(field) = used.path.get(1).filter(|it| !given.contains_key(*it))
                && let Some(near) = misspelt(field, given.keys().map(String::as_str))
                && (!is_read(near) || !(used.is_optional || may_be_given(field)))
            {
                return problems.error(format!(
                    "it reads `input.{field}`, but a step gives it `{near}`; spell them alike"
                ));
            }
        }
    }
}
