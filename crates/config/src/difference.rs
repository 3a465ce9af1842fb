//! What a reload changes, by name. Values are left out, as some are secrets.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Config;

#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "lowercase")]
pub enum Difference {
    Added { table: String },
    Removed { table: String },
    Changed { table: String, keys: Vec<String> },
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Added { table } => write!(f, "added {table}"),
            Self::Removed { table } => write!(f, "removed {table}"),
            Self::Changed { table, keys } => write!(f, "changed {table}: {}", keys.join(", ")),
        }
    }
}

pub fn differences(old: &Value, new: &Value) -> Vec<Difference> {
    let (schema, mut all) = (Config::schema(), Vec::new());
    for section in unequal(old, new) {
        let (old, new) = (&old[section], &new[section]);
        if schema["properties"][section]["additionalProperties"].is_object() {
            let named = |name| of_table(format!("{section}.{name}"), &old[name], &new[name]);
            all.extend(unequal(old, new).map(named));
        } else {
            all.push(of_table(section.clone(), old, new));
        }
    }
    all
}

fn of_table(table: String, old: &Value, new: &Value) -> Difference {
    match (old, new) {
        (Value::Null, _) => Difference::Added { table },
        (_, Value::Null) => Difference::Removed { table },
        _ => Difference::Changed {
            table,
            keys: unequal(old, new).cloned().collect(),
        },
    }
}

fn unequal<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = &'a String> {
    let keys = [old, new].into_iter().filter_map(Value::as_object);
    let keys = BTreeSet::from_iter(keys.flat_map(|table| table.keys()));
    keys.into_iter().filter(move |key| old[*key] != new[*key])
}
