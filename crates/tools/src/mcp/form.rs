//! Puts a server's question into words, and reads a person's answer into its form.

use nightdesk_core::json;
use nightdesk_core::run::schema_errors;
use nightdesk_core::text::{cut_middle, excerpt};
use serde_json::{Map, Value, json};

const MAX_MESSAGE_BYTES: usize = 4000;

/// The parameters of `elicitation/create`.
pub struct Form<'a>(pub &'a Value);

impl Form<'_> {
    pub fn describe(&self) -> String {
        let message = cut_middle(
            self.0["message"].as_str().unwrap_or_default(),
            MAX_MESSAGE_BYTES,
        );
        let fields = self
            .fields()
            .map(|(name, field)| self.describe_field(name, field));
        let fields = Vec::from_iter(fields).join("\n");
        let how = match (self.0["url"].as_str(), self.fields().count()) {
            (Some(url), _) => format!(
                "It wants you to open this address:\n{url}\n\nAnswer `ok` once you are done there."
            ),
            (None, 0) => "Answer `ok` or `no`.".to_owned(),
            (None, 1) => format!("{fields}\n\nAnswer with the value."),
            (None, _) => format!(
                "{fields}\n\nAnswer with `NAME = VALUE` for each, on lines of their own or with `;` between them."
            ),
        };
        let has_defaults = self
            .fields()
            .any(|(_, field)| field.get("default").is_some());
        let rest = match has_defaults {
            true => " What you leave out gets its default, and `defaults` alone takes them all.",
            false => "",
        };
        format!("{message}\n\n{how}{rest}")
    }

    /// The response for the server, or why the answer does not fit.
    pub fn read(&self, answer: &str) -> Result<Value, String> {
        let answer = answer.trim();
        let only = self.only_field();
        let takes_word = only.is_some_and(|(_, field)| {
            field["type"] == "boolean" || choice(field, answer).is_some()
        });
        let mut content = match (self.named_values(answer)?, only, yes_or_no(answer)) {
            (Some(values), ..) => values,
            _ if answer.eq_ignore_ascii_case("defaults") => Map::new(),
            (_, _, Some(false)) if !takes_word => return Ok(json!({ "action": "decline" })),
            (_, _, Some(true)) if !takes_word => Map::new(),
            (_, Some((name, field)), _) => Map::from_iter([(name.clone(), typed(field, answer))]),
            (_, None, _) => return Err("it is not in the form that is asked for".to_owned()),
        };
        if self.0["url"].is_string() {
            return Ok(json!({ "action": "accept" }));
        }
        for (name, field) in self.fields() {
            if let Some(default) = field.get("default") {
                content.entry(name).or_insert_with(|| default.clone());
            }
        }
        let content = Value::Object(content);
        let validator = jsonschema::validator_for(&self.0["requestedSchema"]).ok();
        match validator.and_then(|validator| schema_errors(&validator, &content)) {
            Some(errors) => Err(errors),
            None => Ok(json!({ "action": "accept", "content": content })),
        }
    }

    /// `None` unless the answer is a JSON object, or starts with the name of a field.
    fn named_values(&self, answer: &str) -> Result<Option<Map<String, Value>>, String> {
        let unknown = |what: &str| format!("`{}` names none of its fields", excerpt(what, 80));
        if let Ok(Value::Object(values)) = json::parse(answer) {
            return match values
                .keys()
                .find(|name| self.fields().all(|(own, _)| own != *name))
            {
                Some(name) => Err(unknown(name)),
                None => Ok(Some(values)),
            };
        }
        let mut values = Map::new();
        for line in answer.lines().filter(|line| !line.trim().is_empty()) {
            // A value may hold a semicolon too.
            let parts =
                Option::<Vec<_>>::from_iter(line.split(';').map(|part| self.named_value(part)));
            match parts.or_else(|| Some(vec![self.named_value(line)?])) {
                Some(parts) => values.extend(parts),
                None if values.is_empty() && !line.contains(" = ") => return Ok(None),
                None => return Err(unknown(line)),
            }
        }
        Ok(Some(values).filter(|values| !values.is_empty()))
    }

    fn named_value(&self, text: &str) -> Option<(String, Value)> {
        let (name, value) = text.split_once(['=', ':'])?;
        let (name, field) = self
            .fields()
            .find(|(own, _)| own.eq_ignore_ascii_case(name.trim()))?;
        Some((name.clone(), typed(field, value.trim())))
    }

    /// The field that a bare value is for.
    fn only_field(&self) -> Option<(&String, &Value)> {
        let is_alone = self.fields().count() == 1;
        let mut open = self
            .fields()
            .filter(|(name, field)| is_alone || self.must_be_given(name, field));
        open.next().filter(|_| open.next().is_none())
    }

    fn must_be_given(&self, name: &str, field: &Value) -> bool {
        let required = list(&self.0["requestedSchema"]["required"]);
        field.get("default").is_none() && required.iter().any(|it| it == name)
    }

    fn fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0["requestedSchema"]["properties"]
            .as_object()
            .into_iter()
            .flatten()
    }

    fn describe_field(&self, name: &str, field: &Value) -> String {
        let named = |field| {
            Vec::from_iter(choices(field).map(|(value, title)| match title {
                Some(title) => format!("{value} for {title}"),
                None => value.to_owned(),
            }))
            .join(", ")
        };
        let kind = match field["type"].as_str() {
            Some("boolean") => "yes or no".to_owned(),
            Some("integer") => "a whole number".to_owned(),
            Some("number") => "a number".to_owned(),
            Some("array") => format!("any of {}", named(&field["items"])),
            _ if choices(field).next().is_some() => format!("one of {}", named(field)),
            _ => field["format"].as_str().unwrap_or("text").to_owned(),
        };
        let need = match field.get("default") {
            Some(default) => format!("default {default}"),
            None if self.must_be_given(name, field) => "required".to_owned(),
            None => "optional".to_owned(),
        };
        let about = field["description"].as_str().or(field["title"].as_str());
        let about = about.filter(|it| !it.eq_ignore_ascii_case(name));
        let about = about.map(|about| format!(": {}", excerpt(about, 300)));
        format!("- {name} ({kind}; {need}){}", about.unwrap_or_default())
    }
}

pub fn yes_or_no(answer: &str) -> Option<bool> {
    match answer
        .trim()
        .trim_end_matches(['.', '!'])
        .to_lowercase()
        .as_str()
    {
        "ok" | "yes" | "y" | "true" | "approve" | "accept" => Some(true),
        "no" | "n" | "false" | "deny" | "decline" => Some(false),
        _ => None,
    }
}

/// Text that is not of the field's type stays text, for the schema to refuse.
fn typed(field: &Value, text: &str) -> Value {
    let parsed = json::parse(text).ok();
    let value = match field["type"].as_str() {
        Some("boolean") => yes_or_no(text).map(Value::from),
        Some("integer" | "number") => parsed.filter(Value::is_number),
        Some("array") => parsed.filter(Value::is_array).or_else(|| {
            let items = text.split(',').map(str::trim).filter(|it| !it.is_empty());
            Some(items.map(|item| typed(&field["items"], item)).collect())
        }),
        _ => (choice(field, text).map(Value::from)).or(parsed.filter(Value::is_string)),
    };
    value.unwrap_or_else(|| text.into())
}

/// The one that `text` names, by its value or else by its title.
fn choice<'a>(field: &'a Value, text: &str) -> Option<&'a str> {
    let exact = choices(field).find(|(value, _)| *value == text);
    let is_like = |name: &str| name.to_lowercase() == text.to_lowercase();
    let like =
        || choices(field).find(|(value, title)| is_like(value) || title.is_some_and(is_like));
    exact.or_else(like).map(|(value, _)| value)
}

/// Each value with its title.
fn choices(field: &Value) -> impl Iterator<Item = (&str, Option<&str>)> {
    let bare = list(&field["enum"]).iter().enumerate();
    let bare = bare.map(|(index, value)| (value, &field["enumNames"][index]));
    let titled = list(&field["oneOf"]).iter().chain(list(&field["anyOf"]));
    let all = bare.chain(titled.map(|it| (&it["const"], &it["title"])));
    all.filter_map(|(value, title)| Some((value.as_str()?, title.as_str())))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
