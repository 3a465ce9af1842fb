//! What a call takes from its event. A call that names nobody could act for everybody, so a value
//! that is missing, null or blank refuses it. So does an unverified writer, who could name anybody.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use nightdesk_core::event::Event;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::template::{Reference, Scope, Template, is_blank};
use serde_json::{Map, Value};

/// The variables of a tool's templates, by name.
#[derive(Default)]
pub struct Variables {
    values: Value,
    is_unverified: bool,
}

impl Variables {
    pub fn of(event: &Event) -> Self {
        Self {
            values: serde_json::json!({ "event": event }),
            is_unverified: event.is_unverified(),
        }
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.values[name] = value;
    }

    /// The blank values of the event that `template` prints are undefined here, so that it fails
    /// unless it has a `default` or an `{% if %}` for them.
    pub fn scope_for(&self, template: &Template) -> Result<Scope> {
        ensure!(
            !self.is_unverified || from_event(template).next().is_none(),
            "its writer's address is unverified, as it came from a web form or the like"
        );
        let printed: Vec<Reference> = from_event(template).filter(|it| it.is_printed).collect();
        for Reference { path, .. } in &printed {
            ensure!(
                !self.at(path).to_string().contains(Secrets::MASK),
                "`{}` held a secret, which was masked",
                path.join(".")
            );
        }
        Ok(self.scope_without_blanks(&printed))
    }

    pub fn scope_without_blanks(&self, references: &[Reference]) -> Scope {
        let mut variables = self.values.clone();
        for Reference { path, .. } in references {
            if let (true, Some((last, parents))) = (is_blank(self.at(path)), path.split_last()) {
                match (variables.pointer_mut(&pointer(parents)), last.parse()) {
                    (Some(Value::Object(fields)), _) => drop(fields.shift_remove(last)),
                    (Some(Value::Array(items)), Ok(index)) => items.truncate(index),
                    _ => {}
                }
            }
        }
        let named = variables.as_object().into_iter().flatten();
        named.fold(Scope::default(), |scope, (name, value)| {
            scope.with_json(name, value)
        })
    }

    /// The value of an entry of `bind`, in which every text is a template.
    pub fn bound(&self, entry: &Value) -> Result<Value> {
        Template::render_all(entry, &|template| self.render(template))
    }

    pub fn all_bound(&self, bind: &BTreeMap<String, Value>) -> Result<Map<String, Value>> {
        let mut all = Map::new();
        for (name, entry) in bind {
            let value = (self.bound(entry)).with_context(|| format!("`bind.{name}`"))?;
            all.insert(name.clone(), value);
        }
        Ok(all)
    }

    fn render(&self, template: &Template) -> Result<Value> {
        if from_event(template).next().is_none() {
            return Ok(template.render_value(&Scope::default())?);
        }
        let scope = self.scope_for(template)?;
        let mut printed = from_event(template).filter(|it| it.is_printed);
        if printed.all(|it| it.is_optional) {
            return Ok(template.render_value(&scope)?);
        }
        if let Some(gap) = template.first_gap(&scope) {
            return Err(anyhow!(gap.error));
        }
        let value = template.render_value(&scope)?;
        ensure!(!is_blank(&value), "it is blank");
        Ok(value)
    }

    /// Each value of the event that `template` uses, by its path.
    pub fn used_by(&self, template: &Template) -> Map<String, Value> {
        let entry = |used: Reference| (used.path.join("."), self.at(&used.path).clone());
        from_event(template).map(entry).collect()
    }

    fn at(&self, path: &[String]) -> &Value {
        self.values.pointer(&pointer(path)).unwrap_or(&Value::Null)
    }
}

pub fn from_event(template: &Template) -> impl Iterator<Item = Reference> + use<> {
    template.references(&["event"]).into_iter()
}

fn pointer(path: &[String]) -> String {
    let step = |step: &String| format!("/{}", step.replace('~', "~0").replace('/', "~1"));
    path.iter().map(step).collect()
}
