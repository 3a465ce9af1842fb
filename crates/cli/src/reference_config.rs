//! The config's JSON Schema as a page of the manual.

use std::fmt::Write;

use serde_json::Value;

const PREFACE: &str = r#"# Configuration

<!-- Made by `nightdesk reference config` from the doc comments of the config types. -->

Every key of `agent.toml`. A key in **bold** is required in its table. Relative paths start at the folder of the file that they are written in. For completion in an editor, make `#:schema PATH/agent.schema.json` the file's first line, with the path of [the schema](agent.schema.json).

| Type | Is written |
|---|---|
| setting | `"text"`, `{ env = "NAME" }`, `{ file = "path" }`, `{ credential = "name" }` for a systemd credential, or `{ command = ["./token"], refresh = "30m" }` |
| period | `"500ms"`, `"30s"`, `"1h 30m"`, `"30d"` |
| size | `"64KiB"`, `"16MiB"` |
| condition | a MiniJinja expression such as `"event.type == 'push'"`, or `true` or `false` |
"#;

#[derive(Clone, PartialEq)]
struct Row {
    /// With the keys of the tables around it.
    key: String,
    is_required: bool,
    kind: String,
    meaning: String,
}

/// The inner tables that the page has shown, each with its own rows.
type Listed = Vec<(String, Vec<Row>)>;

pub fn page(schema: &Value) -> String {
    let (mut page, listed) = (PREFACE.to_owned(), &mut Listed::new());
    let of_both = |name| rows(&schema["properties"][name]["additionalProperties"], "");
    let permissions = shared(&[of_both("agents"), of_both("workflows")]);
    for (name, section) in properties(schema) {
        if section["type"] == "array" {
            let _ = write!(page, "\n## `{name}`\n\n{}\n", meaning(section));
            continue;
        }
        let (title, table) = match &section["additionalProperties"] {
            each @ Value::Object(_) => (format!("[{name}.NAME]"), each),
            _ => (format!("[{name}]"), section),
        };
        let _ = write!(page, "\n## `{title}`\n\n{}\n", meaning(section));
        if name == "agents" || name == "workflows" {
            page += "It also takes [the keys that agents and workflows share](#agents-and-workflows).\n";
            page += &markdown(&rows(table, ""), &permissions, listed);
        } else {
            page += &with_variants(table, listed);
        }
        if name == "workflows" {
            page += "\n## Agents and workflows\n";
            page += &markdown(&permissions, &[], listed);
        }
    }
    page
}

/// What holds for every `type`, and then each type's own keys.
fn with_variants(table: &Value, listed: &mut Listed) -> String {
    let (tagged, plain): (Vec<_>, Vec<_>) = forms(table)
        .into_iter()
        .partition(|form| tag(form).is_some());
    let variants: Vec<_> = tagged.iter().map(|form| own_rows(form, "")).collect();
    let mut common: Vec<Row> = plain.iter().flat_map(|form| own_rows(form, "")).collect();
    common.extend(shared(&variants));
    let mut text = markdown(&common, &[], listed);
    for (form, own) in tagged.iter().zip(&variants) {
        let kind = tag(form).unwrap_or_default();
        let _ = write!(text, "\n### `type = \"{kind}\"`\n\n{}\n", meaning(form));
        text += &markdown(own, &common, listed);
    }
    text
}

fn tag(form: &Value) -> Option<&str> {
    form["properties"]["type"]["const"].as_str()
}

fn shared(tables: &[Vec<Row>]) -> Vec<Row> {
    let mut rows = tables.first().cloned().unwrap_or_default();
    rows.retain(|row| tables.iter().all(|table| table.contains(row)));
    rows
}

fn markdown(all: &[Row], known: &[Row], listed: &mut Listed) -> String {
    let (mut text, mut rows) = (String::new(), all.iter().filter(|row| !known.contains(row)));
    while let Some(mut row) = rows.next().cloned() {
        let within = |other: &Row| {
            let key = other.key.strip_prefix(&row.key)?.strip_prefix('.')?;
            Some(Row {
                key: key.to_owned(),
                ..other.clone()
            })
        };
        let inner: Vec<Row> = all.iter().filter_map(within).collect();
        match listed.iter().find(|(_, own)| *own == inner) {
            _ if inner.is_empty() => {}
            Some((first, _)) => {
                row.meaning += &format!(" Its keys are those of `{first}`.");
                rows.nth(inner.len() - 1);
            }
            None => listed.push((row.key.clone(), inner)),
        }
        let bold = if row.is_required { "**" } else { "" };
        let (key, kind, meaning) = (&row.key, &row.kind, row.meaning.replace('|', "\\|"));
        let _ = writeln!(text, "| {bold}`{key}`{bold} | {kind} | {meaning} |");
    }
    match text.is_empty() {
        true => text,
        false => format!("\n| Key | Type | Meaning |\n|---|---|---|\n{text}"),
    }
}

/// A schema, and all of its alternatives and parts.
fn forms(schema: &Value) -> Vec<&Value> {
    let wiring = ["allOf", "anyOf", "oneOf"].into_iter();
    let wiring = wiring.filter_map(|word| schema[word].as_array()).flatten();
    [schema].into_iter().chain(wiring.flat_map(forms)).collect()
}

fn properties(form: &Value) -> impl Iterator<Item = (&String, &Value)> {
    form["properties"].as_object().into_iter().flatten()
}

fn rows(schema: &Value, prefix: &str) -> Vec<Row> {
    let forms = forms(schema).into_iter();
    forms
        .filter(|form| !is_reference(form))
        .flat_map(|form| {
            let mut rows = own_rows(form, prefix);
            rows.extend(
                form.get("items")
                    .into_iter()
                    .flat_map(|item| rows_of_items(item, prefix)),
            );
            rows
        })
        .collect()
}

fn rows_of_items(item: &Value, prefix: &str) -> Vec<Row> {
    rows(item, &format!("{}[].", prefix.trim_end_matches('.')))
}

fn own_rows(form: &Value, prefix: &str) -> Vec<Row> {
    let required = form["required"].as_array();
    let keys = properties(form).filter(|(_, schema)| schema.get("const").is_none());
    keys.flat_map(|(name, schema)| {
        let row = Row {
            key: format!("{prefix}{name}"),
            is_required: required.is_some_and(|keys| keys.iter().any(|key| key == name)),
            kind: kind(schema),
            meaning: meaning(schema),
        };
        let inner = rows(schema, &format!("{}.", row.key));
        [row].into_iter().chain(inner)
    })
    .collect()
}

/// Whether it is `{ env }`, `{ file }` or `{ credential }`.
fn is_reference(form: &Value) -> bool {
    let mut keys = properties(form).map(|(key, _)| key.as_str());
    matches!(
        (keys.next(), keys.next()),
        (Some("env" | "file" | "credential"), None) | (Some("command"), Some("refresh"))
    )
}

fn meaning(schema: &Value) -> String {
    let text = schema["description"].as_str().unwrap_or_default();
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn kind(schema: &Value) -> String {
    let forms = forms(schema);
    if forms.iter().any(|form| is_reference(form)) {
        return "setting".to_owned();
    }
    let mut kinds: Vec<String> = forms.into_iter().flat_map(own_kinds).collect();
    kinds.dedup();
    match kinds.join(", ") {
        kinds if kinds == "boolean, text" => "condition".to_owned(),
        kinds if kinds.is_empty() => "any".to_owned(),
        kinds => kinds,
    }
}

fn own_kinds(form: &Value) -> Vec<String> {
    let words = |keyword| match &form[keyword] {
        Value::Array(list) => list.iter().filter_map(Value::as_str).collect(),
        one => Vec::from_iter(one.as_str()),
    };
    let choices: Vec<&str> = [words("const"), words("enum")].concat();
    if !choices.is_empty() {
        return choices.iter().map(|word| format!("`\"{word}\"`")).collect();
    }
    let name = |word| match (word, form["format"].as_str()) {
        ("null", _) => None,
        ("string", Some(format @ ("period" | "size"))) => Some(format.to_owned()),
        ("string", _) => Some("text".to_owned()),
        ("array", _) => Some(format!("list of {}", kind(&form["items"]))),
        ("object", _) if form["additionalProperties"].is_object() => {
            Some(format!("table of {}", kind(&form["additionalProperties"])))
        }
        ("object", _) => Some("table".to_owned()),
        (other, _) => Some(str::to_owned(other)),
    };
    words("type").into_iter().filter_map(name).collect()
}
