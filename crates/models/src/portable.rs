//! A schema in a form that every provider takes. Values are still checked against the original.

use nightdesk_core::json::type_of;
use nightdesk_core::model::ToolSpec;
use serde_json::{Map, Value, json};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// How many references are followed for one schema, as they may form a circle.
const MAX_REFERENCES: usize = 64;

pub fn tool(spec: &ToolSpec) -> ToolSpec {
    let mut spec = spec.clone();
    let is_compound = |keyword| spec.parameters.get(keyword).is_some();
    if COMBINATORS.into_iter().chain(["$ref"]).any(is_compound) {
        spec.parameters = flattened(&spec.parameters);
    }
    if let Some(root) = spec.parameters.as_object_mut() {
        // OpenAI refuses these at the root.
        root.retain(|keyword, _| !matches!(keyword.as_str(), "not" | "enum"));
        root.insert("type".to_owned(), "object".into());
    }
    add_types(&mut spec.parameters);
    spec
}

pub fn output(schema: &Value) -> Value {
    let mut schema = schema.clone();
    add_types(&mut schema);
    schema
}

/// Kimi and Gemini want a `type` even where the other keywords imply it.
fn add_types(schema: &mut Value) {
    let implied = implied_type(schema);
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    if let Some(implied) = implied {
        keywords.entry("type").or_insert(implied);
    }
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(add_types);
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems", Value::Array(listed)) => {
                listed.iter_mut().for_each(add_types);
            }
            ("items" | "additionalProperties", inner) => add_types(inner),
            _ => {}
        }
    }
}

fn implied_type(schema: &Value) -> Option<Value> {
    let mut types = Vec::new();
    for choice in list(&schema["enum"]).iter().chain(schema.get("const")) {
        if !types.contains(&type_of(choice)) {
            types.push(type_of(choice));
        }
    }
    if types.contains(&"number") {
        types.retain(|kind| *kind != "integer");
    }
    match types[..] {
        [] if schema.get("properties").is_some() => Some("object".into()),
        [] => schema.get("items").map(|_| "array".into()),
        [only] => Some(only.into()),
        _ => Some(types.into()),
    }
}

/// One object with the properties of all its alternatives. Anthropic and OpenAI take no other root.
fn flattened(root: &Value) -> Value {
    let mut flattener = Flattener {
        root,
        references: 0,
        forms: Map::new(),
        notes: Vec::new(),
    };
    let required = flattener.add(root);
    let mut flat = root.clone();
    if let Some(keywords) = flat.as_object_mut() {
        keywords.retain(|keyword, _| keyword != "$ref" && !COMBINATORS.contains(&keyword.as_str()));
    }
    let one_or_any = |(name, forms): (String, Value)| match list(&forms) {
        [only] => (name, only.clone()),
        _ => (name, json!({"anyOf": forms})),
    };
    flat["properties"] = flattener.forms.into_iter().map(one_or_any).collect();
    flat["required"] = required.into_iter().cloned().collect();
    if !flattener.notes.is_empty() {
        let description = root["description"].as_str().unwrap_or_default();
        flat["description"] = format!("{description} {}", flattener.notes.join(" "))
            .trim()
            .into();
    }
    flat
}

struct Flattener<'a> {
    root: &'a Value,
    references: usize,
    /// For each property, a list of the schemas that it has been given.
    forms: Map<String, Value>,
    notes: Vec<String>,
}

impl<'a> Flattener<'a> {
    /// Takes the schema's properties, and gives the names of those that it always requires.
    fn add(&mut self, schema: &'a Value) -> Vec<&'a Value> {
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            if let Value::Array(forms) = self.forms.entry(name).or_insert(json!([]))
                && !forms.contains(property)
            {
                forms.push(property.clone());
            }
        }
        let mut required: Vec<&Value> = list(&schema["required"]).iter().collect();
        for part in list(&schema["allOf"]).iter().chain(self.target(schema)) {
            required.extend(self.add(part));
        }
        for choices in [&schema["anyOf"], &schema["oneOf"]].map(list) {
            let sets: Vec<_> = choices.iter().map(|choice| self.add(choice)).collect();
            let is_in_all = |name: &&&Value| sets.iter().all(|set| set.contains(name));
            required.extend(sets.iter().take(1).flatten().filter(is_in_all));
            if sets.windows(2).any(|pair| pair[0] != pair[1]) {
                let sets = json!(sets);
                self.notes
                    .push(format!("Give one of these sets of properties: {sets}."));
            }
        }
        required.sort_by_key(|name| name.as_str());
        required.dedup();
        required
    }

    fn target(&mut self, schema: &Value) -> Option<&'a Value> {
        let pointer = schema["$ref"].as_str()?.strip_prefix('#')?;
        self.references += 1;
        self.root
            .pointer(pointer)
            .filter(|_| self.references <= MAX_REFERENCES)
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
