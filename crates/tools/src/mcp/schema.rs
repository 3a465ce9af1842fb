//! Rewrites a tool's schema from an older draft into 2020-12, which the gate and providers read.

use serde_json::{Map, Value, json};

/// Their value is a schema, or a list of them.
const SUBSCHEMAS: [&str; 15] = [
    "additionalItems",
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Their value has a schema for each name.
const NAMED_SUBSCHEMAS: [&str; 6] = [
    "$defs",
    "definitions",
    "dependencies",
    "dependentSchemas",
    "patternProperties",
    "properties",
];
/// Before 2019, nothing beside a `$ref` counts. These say nothing about what is valid.
const HARMLESS: [&str; 7] = [
    "$ref",
    "$defs",
    "definitions",
    "title",
    "description",
    "default",
    "examples",
];

pub fn current(schema: &Map<String, Value>) -> Value {
    let original = Value::Object(schema.clone());
    let is_draft = (original["$schema"].as_str()).is_some_and(|name| name.contains("/draft-0"));
    let mut schema = original.clone();
    rewrite(&mut schema, &original, is_draft);
    if let Value::Object(root) = &mut schema {
        root.entry("type").or_insert("object".into());
        root.entry("properties").or_insert(json!({}));
    }
    schema
}

fn rewrite(schema: &mut Value, root: &Value, is_draft: bool) {
    let keywords = match schema {
        Value::Object(keywords) => keywords,
        Value::Array(list) => return list.iter_mut().for_each(|it| rewrite(it, root, is_draft)),
        _ => return,
    };
    keywords.shift_remove("$schema");
    if let Some(Value::String(reference)) = keywords.get_mut("$ref") {
        *reference = moved(reference, root);
        keywords.retain(|keyword, _| !is_draft || HARMLESS.contains(&keyword.as_str()));
    }
    for (keyword, value) in keywords.iter_mut() {
        match value {
            Value::Object(named) if NAMED_SUBSCHEMAS.contains(&keyword.as_str()) => {
                named
                    .values_mut()
                    .for_each(|it| rewrite(it, root, is_draft));
            }
            _ if SUBSCHEMAS.contains(&keyword.as_str()) => rewrite(value, root, is_draft),
            _ => {}
        }
    }
    rename_keywords(keywords);
}

fn rename_keywords(keywords: &mut Map<String, Value>) {
    let rest = keywords.shift_remove("additionalItems");
    if let Some(tuple) = take_if(keywords, "items", Value::is_array) {
        keywords.extend((tuple != json!([])).then(|| ("prefixItems".to_owned(), tuple)));
        keywords.extend(rest.map(|rest| ("items".to_owned(), rest)));
    }
    if let Some(Value::Object(dependencies)) = take_if(keywords, "dependencies", Value::is_object) {
        for (name, needed) in dependencies {
            let keyword = if needed.is_array() {
                "dependentRequired"
            } else {
                "dependentSchemas"
            };
            if let Value::Object(named) = keywords.entry(keyword).or_insert(json!({})) {
                named.insert(name, needed);
            }
        }
    }
    for (bound, exclusive) in [
        ("minimum", "exclusiveMinimum"),
        ("maximum", "exclusiveMaximum"),
    ] {
        if take_if(keywords, exclusive, Value::is_boolean) == Some(true.into())
            && let Some(limit) = keywords.shift_remove(bound)
        {
            keywords.insert(exclusive.to_owned(), limit);
        }
    }
    take_if(keywords, "required", Value::is_boolean);
    let is_fragment = |id: &Value| id.as_str().is_some_and(|id| id.starts_with('#'));
    if let Some(Value::String(id)) = take_if(keywords, "$id", is_fragment)
        && id[1..].starts_with(char::is_alphabetic)
    {
        keywords.insert("$anchor".to_owned(), id[1..].into());
    }
}

fn take_if(
    keywords: &mut Map<String, Value>,
    keyword: &str,
    holds: impl Fn(&Value) -> bool,
) -> Option<Value> {
    keywords.get(keyword).filter(|value| holds(value))?;
    keywords.shift_remove(keyword)
}

/// Where a pointer into `root` leads, once its tuples are rewritten.
fn moved(reference: &str, root: &Value) -> String {
    let Some(pointer) = reference.strip_prefix("#/") else {
        return reference.to_owned();
    };
    let (mut at, mut moved) = (root, "#".to_owned());
    for step in pointer.split('/') {
        moved += "/";
        moved += match step {
            "items" if at["items"].is_array() => "prefixItems",
            "additionalItems" if at["items"].is_array() => "items",
            _ => step,
        };
        at = at.pointer(&format!("/{step}")).unwrap_or(&Value::Null);
    }
    moved
}
