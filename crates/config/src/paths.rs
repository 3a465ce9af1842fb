//! Makes the paths and commands of an included file start at that file.

use std::path::{Component, Path, PathBuf};

use nightdesk_host::setting::Setting;
use serde::Deserialize;
use serde_json::Value;

use super::source::Places;

/// The keys that hold a path, or a list of paths. `*` is any name.
const PATHS: &[&str] = &[
    "daemon.data_dir",
    "agents.*.workspace",
    "agents.*.knowledge",
    "agents.*.skills",
    "agents.*.sandbox.readable",
    "agents.*.sandbox.writable",
    "workflows.*.workspace",
    "workflows.*.knowledge",
    "workflows.*.skills",
    "workflows.*.sandbox.readable",
    "workflows.*.sandbox.writable",
    "triggers.*.imap.ca_file",
    "channels.*.smtp.ca_file",
];

/// The keys whose table takes a `cwd`, with the key that makes it run a command there.
const COMMANDS: &[&str] = &[
    "tools.*.command",
    "mcp.*.command",
    "triggers.*.precheck",
    "triggers.*.discover",
    "agents.*.hooks.*",
    "workflows.*.hooks.*",
];

pub fn anchor(file: &mut Value, references: &mut [(Vec<String>, Setting)], places: &Places) {
    let folder = |path: &[String]| {
        let place = places.of(path).filter(|place| place.file.is_included)?;
        Some(place.file.folder())
    };
    for path in Vec::from_iter(PATHS.iter().flat_map(|keys| matches(file, keys))) {
        if let Some((folder, value)) = folder(&path).zip(at(file, &path)) {
            start_at(folder, value);
        }
    }
    for path in Vec::from_iter(COMMANDS.iter().flat_map(|keys| matches(file, keys))) {
        if let Some((folder, table)) = folder(&path).zip(at(file, &path[..path.len() - 1])) {
            run_in(folder, table);
        }
    }
    for (path, setting) in references {
        if let Some((folder, table)) = folder(path).zip(at(file, path)) {
            match setting {
                Setting::File { .. } => start_at(folder, &mut table["file"]),
                Setting::Command { .. } => run_in(folder, table),
                _ => continue,
            }
            if let Ok(anchored) = Setting::deserialize(&*table) {
                *setting = anchored;
            }
        }
    }
}

fn run_in(folder: &Path, table: &mut Value) {
    if let Some(table) = table.as_object_mut() {
        start_at(folder, table.entry("cwd").or_insert("".into()));
    }
}

fn start_at(folder: &Path, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| start_at(folder, item)),
        Value::String(path) => *path = join(folder, Path::new(path)).display().to_string(),
        _ => {}
    }
}

/// Without a leading `..`, so that two files name one workspace alike.
fn join(folder: &Path, path: &Path) -> PathBuf {
    let mut steps = path
        .components()
        .filter(|it| *it != Component::CurDir)
        .peekable();
    let mut joined = folder.to_owned();
    while steps.next_if_eq(&Component::ParentDir).is_some() {
        joined.pop();
    }
    joined.extend(steps);
    joined
}

fn matches(file: &Value, keys: &str) -> Vec<Vec<String>> {
    let mut found = vec![(Vec::new(), file)];
    for wanted in keys.split('.') {
        let mut deeper = Vec::new();
        for (path, table) in found {
            let fields = table.as_object().into_iter().flatten();
            for (key, value) in fields.filter(|(key, _)| wanted == "*" || *key == wanted) {
                deeper.push(([&path[..], std::slice::from_ref(key)].concat(), value));
            }
        }
        found = deeper;
    }
    found.into_iter().map(|(path, _)| path).collect()
}

fn at<'a>(file: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    path.iter().try_fold(file, |value, key| match value {
        Value::Array(items) => items.get_mut(key.parse::<usize>().ok()?),
        table => table.get_mut(key),
    })
}
