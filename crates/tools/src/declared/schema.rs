//! What a tool's schema says about its arguments.

use nightdesk_core::json::is_long_number;
use serde_json::{Number, Value};

/// Ends the search in a `$ref` that leads back to itself.
const MAX_DEPTH: usize = 8;

/// A part of a schema.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    root: &'a Value,
    here: &'a Value,
}

impl<'a> Schema<'a> {
    pub fn new(root: &'a Value) -> Self {
        Self { root, here: root }
    }

    /// Whether it allows only listed values, numbers and booleans, or lists of them.
    pub fn is_closed(self) -> bool {
        self.is_closed_within(MAX_DEPTH)
    }

    pub fn field(self, name: &str) -> Self {
        let mut forms = self.forms().into_iter();
        let declared = forms.find_map(|form| form["properties"].get(name));
        self.to(declared.unwrap_or(&self.here["additionalProperties"]))
    }

    pub fn declares(self, name: &str) -> bool {
        (self.forms().iter()).any(|form| form["properties"].get(name).is_some())
    }

    /// Whether its `enum`, or that of its items, has this text.
    pub fn lists(self, text: &str) -> bool {
        let forms = [self.forms(), self.items().forms()].concat();
        (forms.iter().flat_map(|form| list(&form["enum"]))).any(|it| it == text)
    }

    pub fn requires(self, name: &str) -> bool {
        list(&self.here["required"]).iter().any(|it| it == name)
    }

    /// `value` as JSON. A text is the number or boolean that it spells, where only that is allowed:
    /// a form has only texts, and a number that is too long is kept as one.
    pub fn json(self, value: &Value) -> String {
        match value {
            Value::String(text) if self.wants_unquoted(text) => text.clone(),
            Value::Array(items) => {
                let items: Vec<String> = items.iter().map(|it| self.items().json(it)).collect();
                format!("[{}]", items.join(","))
            }
            Value::Object(fields) => {
                let field = |(name, value): (&String, _)| {
                    format!("{}:{}", Value::from(&**name), self.field(name).json(value))
                };
                let fields: Vec<String> = fields.iter().map(field).collect();
                format!("{{{}}}", fields.join(","))
            }
            other => other.to_string(),
        }
    }

    fn is_closed_within(self, depth: usize) -> bool {
        let is_closed = |inner| depth > 0 && self.to(inner).is_closed_within(depth - 1);
        let is_closed_type = |kind: &Value| match kind.as_str() {
            Some("integer" | "number" | "boolean" | "null") => true,
            Some("array") => {
                self.here.get("prefixItems").is_none() && is_closed(&self.here["items"])
            }
            _ => false,
        };
        let has = |keyword| self.here.get(keyword).is_some();
        let all_closed = |keyword| has(keyword) && list(&self.here[keyword]).iter().all(is_closed);
        has("enum")
            || has("const")
            || (has("type") && list(&self.here["type"]).iter().all(is_closed_type))
            || all_closed("anyOf")
            || all_closed("oneOf")
            || self.target(self.here).is_some_and(is_closed)
    }

    fn wants_unquoted(self, text: &str) -> bool {
        let forms = self.forms();
        let allows =
            |kind| (forms.iter()).any(|form| list(&form["type"]).iter().any(|it| it == kind));
        let is_number = || is_long_number(text) || text.parse::<Number>().is_ok();
        !allows("string")
            && match text {
                "true" | "false" => allows("boolean"),
                _ => (allows("integer") || allows("number")) && is_number(),
            }
    }

    fn items(self) -> Self {
        let items = self.forms().into_iter().find_map(|form| form.get("items"));
        self.to(items.unwrap_or(&Value::Null))
    }

    /// This schema, and those that it refers to or combines.
    fn forms(self) -> Vec<&'a Value> {
        let (mut forms, mut level) = (Vec::new(), vec![self.here]);
        for _ in 0..MAX_DEPTH {
            let inner = level.iter().flat_map(|form| {
                let parts = ["anyOf", "oneOf", "allOf"].map(|keyword| form[keyword].as_array());
                parts
                    .into_iter()
                    .flatten()
                    .flatten()
                    .chain(self.target(form))
            });
            let inner = inner.collect();
            forms.extend(std::mem::replace(&mut level, inner));
        }
        forms
    }

    fn target(self, form: &Value) -> Option<&'a Value> {
        self.root.pointer(form["$ref"].as_str()?.strip_prefix('#')?)
    }

    fn to(self, here: &'a Value) -> Self {
        Self { here, ..self }
    }
}

/// A keyword's values, whether it has one or a list of them.
fn list(value: &Value) -> &[Value] {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}
