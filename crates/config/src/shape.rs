//! Holds a file against the config's schema. Unlike serde it goes on after a mistake, sees unknown
//! keys in flattened tables, and knows the nearest valid name.

use std::net::SocketAddr;

use nightdesk_core::json::type_of;
use nightdesk_core::problems::Problems;
use nightdesk_core::units::{Period, Size};
use nightdesk_host::setting::Setting;
use serde::Deserialize;
use serde_json::{Map, Value};

/// One of the forms that a schema allows: a list of schemas that all apply.
#[derive(Clone)]
struct Form<'a>(Vec<&'a Value>);

impl<'a> Form<'a> {
    fn all_of(schema: &'a Value) -> Vec<Self> {
        let list = |key: &str| schema[key].as_array().into_iter().flatten();
        let choices =
            ["oneOf", "anyOf"].map(|key| list(key).flat_map(Self::all_of).collect::<Vec<_>>());
        let demands = list("allOf")
            .map(Self::all_of)
            .chain(choices)
            .filter(|forms| !forms.is_empty());
        demands.fold(vec![Self(vec![schema])], |forms, options| {
            let pairs = forms
                .iter()
                .flat_map(|form| options.iter().map(move |option| (form, option)));
            pairs
                .map(|(form, option)| Self([&form.0[..], &option.0[..]].concat()))
                .collect()
        })
    }

    fn get(&self, keyword: &str) -> Option<&'a Value> {
        self.0.iter().find_map(|schema| schema.get(keyword))
    }

    /// A keyword's values, whether it has one or a list of them.
    fn words(&self, keyword: &'static str) -> impl Iterator<Item = &'a str> {
        let given = self.0.iter().filter_map(move |schema| schema.get(keyword));
        let values = given.flat_map(|value| {
            value
                .as_array()
                .map_or(std::slice::from_ref(value), |list| list)
        });
        values.filter_map(Value::as_str)
    }

    fn choices(&self) -> Vec<&'a str> {
        self.words("const").chain(self.words("enum")).collect()
    }

    fn properties(&self) -> impl Iterator<Item = (&'a String, &'a Value)> {
        self.0
            .iter()
            .filter_map(|schema| schema["properties"].as_object())
            .flatten()
    }

    /// The key and word that tell this form of a table from the others.
    fn tag(&self) -> Option<(&'a str, &'a str)> {
        self.properties()
            .find_map(|(key, schema)| Some((key.as_str(), schema["const"].as_str()?)))
    }

    fn takes(&self, value: &Value) -> bool {
        let fits = |kind: &str| kind == type_of(value) || (kind == "number" && value.is_number());
        self.get("type").is_none() || self.words("type").any(fits)
    }
}

#[derive(Default)]
pub struct Walk {
    path: Vec<String>,
    /// The `{ env }`, `{ file }` and `{ credential }` values that it met.
    pub references: Vec<(Vec<String>, Setting)>,
    /// The texts that stood where such a value could have, and the prompts.
    pub texts: Vec<(Vec<String>, String)>,
}

impl Walk {
    /// Reports each mistake and takes it out, so that the rest can be read. False if nothing is left.
    pub fn check(&mut self, schema: &Value, value: &mut Value, problems: &mut Problems) -> bool {
        let (forms, others): (Vec<_>, Vec<_>) = Form::all_of(schema)
            .into_iter()
            .partition(|form| form.takes(value));
        let Some(first) = forms.first() else {
            let kinds = others
                .iter()
                .flat_map(|form| form.words("type"))
                .filter(|kind| *kind != "null");
            let mut kinds: Vec<&str> = kinds.map(in_toml).collect();
            kinds.dedup();
            problems.error(format!(
                "expected {}, found {}",
                kinds.join(" or "),
                in_toml(type_of(value))
            ));
            return false;
        };
        match value {
            Value::Object(table) => self.table(&forms, table, problems),
            Value::Array(items) => {
                let schema = first.get("items").unwrap_or(&Value::Null);
                let mut is_whole = true;
                for (index, item) in items.iter_mut().enumerate() {
                    is_whole &= self.descend(&index.to_string(), schema, item, problems);
                }
                is_whole
            }
            Value::String(text) => {
                let is_setting = (others.iter()).any(|form| form.words("required").eq(["env"]));
                let is_prompt = matches!(&self.path[..], [section, _, key] if section == "triggers" && key == "prompt");
                if is_setting || is_prompt {
                    self.texts.push((self.path.clone(), text.clone()));
                }
                check_text(&forms, text, problems)
            }
            Value::Number(number) => {
                check_range(first, number.as_f64().unwrap_or_default(), problems)
            }
            _ => true,
        }
    }

    fn descend(
        &mut self,
        key: &str,
        schema: &Value,
        value: &mut Value,
        problems: &mut Problems,
    ) -> bool {
        self.path.push(key.to_owned());
        let is_usable = self.check(schema, value, &mut problems.at(key));
        self.path.pop();
        is_usable
    }

    fn table(
        &mut self,
        forms: &[Form],
        table: &mut Map<String, Value>,
        problems: &mut Problems,
    ) -> bool {
        let Some(forms) = by_tag(forms, table, problems) else {
            return false;
        };
        let matches = |form: &Form| {
            form.properties()
                .filter(|(key, _)| table.contains_key(*key))
                .count()
        };
        let Some(form) = forms.iter().rev().max_by_key(|form| matches(form)) else {
            return false;
        };
        let is_guess = forms.len() > 1 && matches(form) == 0;
        let candidates = forms
            .iter()
            .filter(|other| is_guess || std::ptr::eq(*other, form));
        let known: Vec<&String> = candidates
            .flat_map(|form| form.properties())
            .map(|(key, _)| key)
            .collect();
        let required: Vec<&str> = form.words("required").collect();
        let mut is_usable = true;
        for key in required.iter().filter(|key| !table.contains_key(**key)) {
            is_usable = false;
            if !is_guess || table.is_empty() {
                problems.error(format!("the key `{key}` is missing"));
            }
        }
        table.retain(|key, value| {
            let own = form
                .properties()
                .find(|(name, _)| *name == key)
                .map(|(_, schema)| schema);
            let free = form
                .get("additionalProperties")
                .filter(|schema| **schema != false);
            let is_kept = match own.or(free) {
                Some(schema) => self.descend(key, schema, value, problems),
                None if known.is_empty() => true,
                None => {
                    problems.at(key).require_known("key", key, &known);
                    false
                }
            };
            is_usable &= is_kept || !required.contains(&key.as_str());
            is_kept
        });
        if let ["env" | "file" | "credential" | "command"] = required[..]
            && table
                .keys()
                .all(|key| key == required[0] || key == "refresh" || key == "cwd")
            && let Ok(setting) = Setting::deserialize(Value::Object(table.clone()))
        {
            self.references.push((self.path.clone(), setting));
        }
        is_usable
    }
}

/// The forms that the table's `type`, or a key like it, leaves.
fn by_tag<'a>(
    forms: &[Form<'a>],
    table: &Map<String, Value>,
    problems: &mut Problems,
) -> Option<Vec<Form<'a>>> {
    let tags: Option<Vec<_>> = forms.iter().map(Form::tag).collect();
    let Some(tags @ [(key, _), ..]) = tags.as_deref() else {
        return Some(forms.to_vec());
    };
    let words: Vec<&str> = tags.iter().map(|(_, word)| *word).collect();
    let Some(given) = table.get(*key).and_then(Value::as_str) else {
        problems.error(format!(
            "the key `{key}` is missing; it is one of `{}`",
            words.join("`, `")
        ));
        return None;
    };
    problems.at(key).require_known(key, given, &words);
    let chosen = forms.iter().filter(|form| form.tag() == Some((key, given)));
    Some(chosen.cloned().collect())
}

fn check_text(forms: &[Form], text: &str, problems: &mut Problems) -> bool {
    let Some(free) = forms.iter().find(|form| form.choices().is_empty()) else {
        let choices: Vec<&str> = forms.iter().flat_map(Form::choices).collect();
        problems.require_known("value", text, &choices);
        return choices.contains(&text);
    };
    let error = match free.words("format").next() {
        Some("period") => text.parse::<Period>().err(),
        Some("size") => text.parse::<Size>().err(),
        Some("address") if text.parse::<SocketAddr>().is_err() => Some(format!(
            r#"`{text}` is not an IP address and port; write it like "127.0.0.1:8080""#
        )),
        _ => None,
    };
    error.map(|error| problems.error(error)).is_none()
}

fn check_range(form: &Form, number: f64, problems: &mut Problems) -> bool {
    let bound = |keyword| form.get(keyword).and_then(Value::as_f64);
    let low = bound("minimum")
        .filter(|least| number < *least)
        .map(|least| format!("it must be at least {least}"));
    let high = bound("maximum")
        .filter(|most| number > *most)
        .map(|most| format!("it must be at most {most}"));
    low.or(high).map(|error| problems.error(error)).is_none()
}

fn in_toml(kind: &str) -> &'static str {
    match kind {
        "boolean" => "true or false",
        "integer" => "a whole number",
        "number" => "a number",
        "string" => "a string",
        "array" => "a list",
        _ => "a table",
    }
}
