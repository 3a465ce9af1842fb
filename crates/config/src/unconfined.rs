//! Programs that run outside the sandbox must lie where no agent can rewrite them.

use std::path::{Path, PathBuf};

use nightdesk_core::problems::Problems;
use nightdesk_tools::declared::code_in;
use serde_json::Value;

use super::{Config, Pattern};

/// A folder in which an agent can write, and the key that says so.
struct Writable {
    folder: PathBuf,
    key: String,
}

/// `file` is the config as it is written.
pub fn check(config: &Config, file: &Value, problems: &mut Problems) {
    let writable = writable(config.dir(), file);
    let secrets = config.references.iter().map(|(path, _)| {
        let table = path.iter().fold(file, |table, key| &table[key]);
        (path.clone(), &table["command"], &table["cwd"])
    });
    for pattern in config.include.iter().map(Pattern::as_path) {
        if let Some(Writable { key, .. }) = writable.iter().find(|it| lies_in(pattern, &it.folder))
        {
            let why = format!(
                "an agent could add a file to `{}`, as that lies in `{key}`",
                pattern.display()
            );
            problems.at("include").error(why);
        }
    }
    for (path, command, cwd) in commands(file).into_iter().chain(secrets) {
        let words: Vec<&str> = items(command).filter_map(Value::as_str).collect();
        let cwd = config.dir().join(cwd.as_str().unwrap_or_default());
        let danger = code_in(&words).into_iter().find_map(|program| {
            let place = cwd.join(program);
            let is_first = Some(&program) == words.first();
            let holder = writable.iter().find(|Writable { folder, .. }| {
                // A bare name is looked up in PATH, and `s/a/b/` is no path at all.
                let is_file = match program.contains('/') {
                    true => is_first || place.is_file() || !lies_in(&cwd, folder),
                    false => !is_first && place.is_file(),
                };
                is_file && lies_in(&place, folder)
            });
            Some((program, &holder?.key))
        });
        if let Some((program, key)) = danger {
            problems.at_path(&path).error(format!(
                "`{program}` runs outside the sandbox, and an agent could rewrite it, as it lies in `{key}`; move it out of that folder"
            ));
        }
    }
}

fn writable(dir: &Path, file: &Value) -> Vec<Writable> {
    let mut all = Vec::new();
    for (section, name, table) in tables(file, &["agents", "workflows"]) {
        let granted = items(&table["sandbox"]["writable"]).map(|path| ("sandbox.writable", path));
        for (key, path) in granted.chain([("workspace", &table["workspace"])]) {
            all.extend(path.as_str().map(|path| Writable {
                folder: resolved(&dir.join(path)),
                key: format!("{section}.{name}.{key}"),
            }));
        }
    }
    all
}

/// Each with its path of keys and its `cwd`.
fn commands(file: &Value) -> Vec<(Vec<String>, &Value, &Value)> {
    let sections = ["agents", "workflows", "triggers", "tools", "mcp"];
    let mut all = Vec::new();
    for (section, name, table) in tables(file, &sections) {
        let hooks = table["hooks"].as_object().into_iter().flatten();
        let hooks = hooks.map(|(hook, command)| (vec!["hooks", hook], command, &table["hooks"]));
        let own = ["precheck", "discover", "command"].map(|key| (vec![key], &table[key], table));
        for (keys, command, table) in hooks.chain(own) {
            let path = [section, name].into_iter().chain(keys).map(str::to_owned);
            all.push((path.collect(), command, &table["cwd"]));
        }
    }
    all
}

/// Every folder on the way counts, because a link in one can be bent elsewhere.
fn lies_in(file: &Path, folder: &Path) -> bool {
    file.ancestors()
        .any(|step| resolved(step).starts_with(folder))
}

fn resolved(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn tables<'a>(file: &'a Value, sections: &[&'static str]) -> Vec<(&'a str, &'a str, &'a Value)> {
    let of = |section: &&'static str| {
        let (section, tables) = (*section, file[section].as_object().into_iter().flatten());
        tables.map(move |(name, table)| (section, name.as_str(), table))
    };
    sections.iter().flat_map(of).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
