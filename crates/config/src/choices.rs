//! Finds comparisons with a text that a field's `enum` lacks.

use nightdesk_core::problems::{Problems, suggestion};
use nightdesk_core::schema::{choices, of_variable};
use nightdesk_core::template::Template;
use serde_json::Value;

/// `variable` holds a value of `schema`. A misspelt choice would turn a condition off in silence.
pub(super) fn check_choices(
    template: &Template,
    variable: &str,
    schema: Option<&Value>,
    problems: &mut Problems,
) {
    let Some(schema) = schema else { return };
    for (path, text) in template.tested_texts() {
        let known = of_variable(&path, variable, schema).and_then(choices);
        if let Some(known) = known.filter(|known| !known.contains(&&*text)) {
            problems.error(format!(
                "`{path}` is never `{text}`, as its `enum` lacks that; {}",
                suggestion(&text, &known)
            ));
        }
    }
}
