//! From a file to a checked [`Config`], with every mistake that can be found at once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nightdesk_core::problems::{Problem, Problems, Severity};
use nightdesk_core::text::decode;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::check::check;
use super::names::Names;
use super::shape::Walk;
use super::source::{Lines, Source};
use super::{
    ChannelConfig, Config, Finding, Findings, TriggerKind, changes, placeholders, trust, unconfined,
};

pub struct Loaded {
    pub config: Config,
    pub warnings: Findings,
    lines: Lines,
    written: Value,
}

impl Loaded {
    /// Adds a warning at each line that the last release read differently.
    pub fn warn_of_changes(&mut self) {
        let mut found = Vec::new();
        changes::note(&self.config, &self.written, &mut Problems::new(&mut found));
        let list = &mut self.warnings.list;
        list.extend(found.into_iter().map(|it| Finding::of(it, &self.lines)));
        list.sort_by_key(|finding| finding.line);
    }

    pub fn warn(&mut self, path: &[String], message: String) {
        let problem = Problem {
            severity: Severity::Warning,
            path: path.to_vec(),
            message,
        };
        self.warnings.list.push(Finding::of(problem, &self.lines));
    }
}

pub fn load(file: &Path) -> Result<Loaded, Findings> {
    load_despite(file, |_| false)
}

/// Leaves out the mistakes that the caller will deal with itself.
pub fn load_despite(
    file: &Path,
    is_tolerated: impl Fn(&Problem) -> bool,
) -> Result<Loaded, Findings> {
    let findings = |list| Findings {
        file: file.to_owned(),
        list,
    };
    let (text, absolute) =
        read(file).map_err(|message| findings(vec![Finding::error(None, message)]))?;
    let Source {
        mut value,
        lines,
        errors,
    } = Source::parse(&text);
    if !errors.is_empty() {
        let errors = errors
            .into_iter()
            .map(|(line, message)| Finding::error(Some(line), message));
        return Err(findings(errors.collect()));
    }

    let mut found = Vec::new();
    let problems = &mut Problems::new(&mut found);
    let names = Names::read(&value, problems);
    let mut walk = Walk::default();
    walk.check(&Config::schema(), &mut value, problems);
    let mut config = Config {
        file: absolute,
        references: walk.references,
        ..assemble(&value, problems)
    };
    super::ports::separate(&mut config, &value, problems);
    check(&config, &names, problems);
    placeholders::check(&walk.texts, config.dir(), problems);
    unconfined::check(&config, &value, problems);
    trust::warn(&config, &value, problems);

    let mut list: Vec<Finding> = found
        .into_iter()
        .filter(|problem| !is_tolerated(problem))
        .map(|problem| Finding::of(problem, &lines))
        .collect();
    list.sort_by_key(|finding| finding.line);
    if list
        .iter()
        .any(|finding| finding.severity == Severity::Error)
    {
        list.retain(|finding| finding.severity == Severity::Error);
        return Err(findings(list));
    }
    Ok(Loaded {
        config,
        warnings: findings(list),
        lines,
        written: value,
    })
}

fn read(file: &Path) -> Result<(String, PathBuf), String> {
    let bytes = std::fs::read(file).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => {
            "there is no such file; `nightdesk init` writes one".to_owned()
        }
        _ => format!("cannot read it: {error}"),
    })?;
    let text = decode(&bytes).ok_or("it is not UTF-8; save it in that encoding")?;
    let folder = file
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let folder = folder.canonicalize().map_err(|error| error.to_string())?;
    Ok((
        text.into_owned(),
        folder.join(file.file_name().unwrap_or_default()),
    ))
}

fn assemble(file: &Value, problems: &mut Problems) -> Config {
    let mut config = Config {
        daemon: table(file, "daemon", problems).unwrap_or_default(),
        models: tables(file, "models", problems),
        agents: tables(file, "agents", problems),
        workflows: tables(file, "workflows", problems),
        tools: tables(file, "tools", problems),
        mcp: tables(file, "mcp", problems),
        search: table(file, "search", problems),
        github: table(file, "github", problems),
        triggers: tables(file, "triggers", problems),
        channels: tables(file, "channels", problems),
        people: tables(file, "people", problems),
        ..Config::default()
    };
    for trigger in config.triggers.values_mut() {
        trigger.share_env();
    }
    let workflows = config.workflows.iter();
    config
        .agents
        .extend(workflows.flat_map(|(name, workflow)| workflow.agents(name)));
    let reply_addresses = config
        .channels
        .values()
        .filter_map(|channel| match channel {
            ChannelConfig::Mail(mail) => mail.reply_address(),
            _ => None,
        });
    for trigger in config.triggers.values_mut() {
        if let TriggerKind::Mail(mail) = &mut trigger.kind {
            mail.reply_addresses = reply_addresses.clone().collect();
        }
    }
    config
}

fn table<T: DeserializeOwned>(parent: &Value, key: &str, problems: &mut Problems) -> Option<T> {
    T::deserialize(parent.get(key)?)
        .map_err(|error| problems.at(key).error(error))
        .ok()
}

fn tables<T: DeserializeOwned>(
    file: &Value,
    key: &str,
    problems: &mut Problems,
) -> BTreeMap<String, T> {
    let names = file[key]
        .as_object()
        .into_iter()
        .flat_map(|section| section.keys());
    names
        .filter_map(|name| {
            Some((
                name.clone(),
                table(&file[key], name, &mut problems.at(key))?,
            ))
        })
        .collect()
}
