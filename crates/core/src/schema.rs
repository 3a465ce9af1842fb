//! Slips that JSON Schema lets pass, as it ignores a keyword or an argument that it does not know.

use jsonschema::{EmailOptions, ValidationError, Validator};
use serde_json::{Map, Value};

use crate::problems::{Problems, misspelt};

/// The keywords that limit a value, but for those as short as `not`, which any word is close to.
const KEYWORDS: &str = "type enum const required properties patternProperties additionalProperties \
    unevaluatedProperties propertyNames minProperties maxProperties dependentRequired \
    dependentSchemas dependencies items prefixItems additionalItems unevaluatedItems contains \
    minContains maxContains minItems maxItems uniqueItems minimum maximum exclusiveMinimum \
    exclusiveMaximum multipleOf minLength maxLength pattern format allOf anyOf oneOf $ref";

/// It checks `format` too, which the newer drafts of JSON Schema leave to choice.
pub fn validator(schema: &Value) -> Result<Validator, ValidationError<'static>> {
    jsonschema::options()
        .should_validate_formats(true)
        // By default the crate takes `Name <address>` for an address.
        .with_email_options(EmailOptions::default().without_display_text())
        .build(schema)
}

/// For a schema in the config.
pub fn check(schema: &Value, problems: &mut Problems) {
    match validator(schema) {
        Ok(_) => check_keywords(schema, problems),
        Err(error) => problems.error(format!("it is not a valid JSON Schema: {error}")),
    }
}

fn check_keywords(schema: &Value, problems: &mut Problems) {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let inner: Vec<&Value> = match (keyword.as_str(), value) {
            (
                "properties" | "patternProperties" | "$defs" | "definitions",
                Value::Object(named),
            ) => named.values().collect(),
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(all)) => {
                all.iter().collect()
            }
            ("items" | "additionalProperties" | "not" | "if" | "then" | "else", one) => vec![one],
            _ => Vec::new(),
        };
        inner.iter().for_each(|it| check_keywords(it, problems));
        if keyword == "nullable" && value == true {
            problems.warning(r#"JSON Schema ignores `nullable`; to allow a null, write `type = ["string", "null"]`"#);
        }
        let meant = match keyword.as_str() {
            "min" => Some("minimum"),
            "max" => Some("maximum"),
            other => misspelt(other, KEYWORDS.split(' ')),
        };
        if let Some(meant) = meant.filter(|meant| meant != keyword) {
            problems.error(format!(
                "JSON Schema ignores `{keyword}`, so it limits nothing; did you mean `{meant}`?"
            ));
        }
    }
}

/// Names an argument that looks like a slip for one that is left out. Without its optional filter,
/// a call would act on everything.
pub fn misspelt_argument(arguments: &Map<String, Value>, schema: &Value) -> Option<String> {
    let declared = schema["properties"].as_object()?;
    let takes_any = schema
        .get("additionalProperties")
        .is_some_and(|it| it != false);
    let left_out = || declared.keys().filter(|it| !arguments.contains_key(*it));
    arguments
        .iter()
        .find_map(|(name, value)| match declared.get(name) {
            Some(inner) => misspelt_argument(value.as_object()?, inner),
            None if takes_any => None,
            None => {
                let meant = misspelt(name, left_out().map(String::as_str))?;
                Some(format!(
                    "unknown argument `{name}`; did you mean `{meant}`?"
                ))
            }
        })
}

/// The first of the dotted `fields` that the schema rules out or spells otherwise, and those that it
/// has in that place.
pub fn lacked<'a>(fields: &'a str, mut schema: &'a Value) -> Option<(&'a str, Vec<&'a String>)> {
    for field in fields.split('.') {
        let properties = schema["properties"].as_object()?;
        let is_closed =
            schema["additionalProperties"] == false && schema["patternProperties"].is_null();
        match properties.get(field) {
            Some(inner) => schema = inner,
            None => {
                let is_slip = misspelt(field, properties.keys().map(String::as_str)).is_some();
                return (is_closed || is_slip).then(|| (field, properties.keys().collect()));
            }
        }
    }
    None
}

/// The schema of the variable `path`, if that is `root` or one of its fields. `schema` is that of `root`.
pub fn of_variable<'a>(path: &str, root: &str, schema: &'a Value) -> Option<&'a Value> {
    let mut fields = path.strip_prefix(root)?.split('.');
    fields.next().filter(|rest| rest.is_empty())?;
    Some(fields.fold(schema, |schema, name| &schema["properties"][name]))
}

/// Its `enum`, if that holds nothing but texts and null.
pub fn choices(schema: &Value) -> Option<Vec<&str>> {
    let choices = schema["enum"].as_array()?.iter().filter(|it| !it.is_null());
    choices.map(Value::as_str).collect()
}
