//! A row of a table as a case. Its columns name places in a case file, as `expect.output.total` does.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Map, Value, json};

use crate::eval::Case;

/// The keys of `expect` that take a list, and may be given one entry alone.
pub const LISTS: [&str; 6] = ["calls", "never", "denied", "contains", "lacks", "command"];

pub struct Row {
    pub line: usize,
    /// Each value with its place.
    pub cells: Vec<(Vec<String>, Value)>,
}

/// A column that names no part of a case is a field of the payload.
pub fn place_of(column: &str) -> Result<Vec<String>> {
    let mut place = Vec::from_iter(column.split('.').map(|part| part.trim().to_owned()));
    place
        .iter_mut()
        .take(2)
        .for_each(|it| it.make_ascii_lowercase());
    match (&*place[0], place.len()) {
        ("expect" | "event", _)
        | ("case" | "trigger" | "about" | "reserved" | "recorded" | "files", 1) => Ok(place),
        // As a field, it would check nothing, and show the model the answer.
        (first, _) if first.starts_with("expect") => bail!(
            "`{column}` is no expectation; write one such as `expect.output.label`, or `event.payload.{column}` for a field of the event"
        ),
        _ => Ok(["event", "payload", column].map(str::to_owned).into()),
    }
}

impl Row {
    /// An object with an `event` is written like a case file. Any other is flat, like a row of CSV.
    pub fn of_object(line: usize, fields: Map<String, Value>) -> Result<Self> {
        let (is_flat, mut cells) = (!fields.contains_key("event"), Vec::new());
        for (key, value) in fields {
            let place = match is_flat || key.contains('.') {
                true => place_of(&key)?,
                false => vec![key],
            };
            // A script writes null for an empty cell.
            if !value.is_null() || place[0] == "event" {
                cells.push((place, value));
            }
        }
        Ok(Self { line, cells })
    }

    /// Its `case`, or else its line.
    pub fn name(&self) -> String {
        match self.cells.iter().find(|(place, _)| *place == ["case"]) {
            Some((_, Value::String(name))) => name.clone(),
            Some((_, other)) => other.to_string(),
            None => self.line.to_string(),
        }
    }

    pub fn into_case(self, trigger: Option<&str>) -> Result<Case> {
        let mut case = json!({});
        for (place, value) in self.cells.into_iter().filter(|(it, _)| *it != ["case"]) {
            put(&mut case, &place, value)?;
        }
        let expect = case.get_mut("expect").context(
            "it expects nothing; give it a value for a column such as `expect.output.label` or `expect.contains`",
        )?;
        wrap_lists(expect);
        // The columns `expect.steps.NAME.output` and their like.
        if let Some(Value::Object(steps)) = expect.get_mut("steps") {
            let entry = |(name, mut step): (String, Value)| {
                wrap_lists(&mut step);
                put(&mut step, &["step".to_owned()], name.into()).map(|()| step)
            };
            let entries = std::mem::take(steps).into_iter().map(entry);
            expect["steps"] = entries.collect::<Result<_>>()?;
        }
        if case.get("trigger").is_none() {
            let trigger =
                trigger.context("it names no `trigger`; add that, or `--trigger NAME`")?;
            case["trigger"] = trigger.into();
        }
        serde_json::from_value::<Case>(case)?.checked()
    }
}

fn wrap_lists(expect: &mut Value) {
    for key in LISTS {
        if let Some(entry) = expect.get_mut(key).filter(|it| !it.is_array()) {
            *entry = json!([entry.take()]);
        }
    }
}

fn put(case: &mut Value, place: &[String], value: Value) -> Result<()> {
    let clash = || format!("two columns give `{}`", place.join("."));
    let mut at = case;
    for key in place {
        if at.is_null() {
            *at = json!({});
        }
        let fields = at.as_object_mut().with_context(clash)?;
        at = fields.entry(key).or_insert(Value::Null);
    }
    ensure!(at.is_null(), clash());
    *at = value;
    Ok(())
}
