//! From a file to a checked [`Config`], with every mistake that can be found at once.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use nightdesk_core::problems::{Problem, Problems, Severity};
use nightdesk_forges::ForgeTables;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::check::check;
use super::daemon::DaemonConfig;
use super::names::Names;
use super::shape::Walk;
use super::source::Places;
use super::{
    ChannelConfig, Config, Findings, TriggerKind, changes, extends, include, paths, placeholders,
    trust, unconfined,
};

pub struct Loaded {
    pub config: Config,
    pub warnings: Findings,
    /// All files as one, with inherited keys filled in.
    pub written: Value,
    places: Places,
}

impl Loaded {
    /// Adds a warning at each line that the last release read differently.
    pub fn warn_of_changes(&mut self) {
        let mut found = Vec::new();
        changes::note(&self.config, &self.written, &mut Problems::new(&mut found));
        self.warnings.add(found, &self.places);
    }

    pub fn warn(&mut self, path: &[String], message: String) {
        let problem = Problem {
            severity: Severity::Warning,
            path: path.to_vec(),
            message,
        };
        self.warnings.add([problem], &self.places);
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
    let schema = Config::schema();
    let mut merged = include::read(file, &schema).map_err(findings)?;
    let (mut value, mut places) = (Value::Object(merged.tables), merged.places);

    let mut found = Vec::new();
    let problems = &mut Problems::new(&mut found);
    extends::apply(&mut value, &mut places, problems);
    let names = Names::read(&value, problems);
    let mut walk = Walk::default();
    walk.check(&schema, &mut value, problems);
    paths::anchor(&mut value, &mut walk.references, &places);
    let mut config = Config {
        file: merged.files.remove(0),
        included: merged.files,
        include: merged.patterns,
        references: walk.references,
        ..assemble(&value, problems)
    };
    let private = config.private_paths();
    for trigger in config.triggers.values_mut() {
        trigger.share_surroundings(&private);
    }
    super::ports::take_default(&mut config, &value, problems);
    super::ports::separate(&mut config, &value, problems);
    check(&config, &names, problems);
    placeholders::check(&walk.texts, config.dir(), problems);
    unconfined::check(&config, &value, problems);
    trust::warn(&config, &value, problems);

    found.retain(|problem| !is_tolerated(problem));
    let is_error = |problem: &Problem| problem.severity == Severity::Error;
    let has_errors = found.iter().any(is_error);
    found.retain(|problem| is_error(problem) == has_errors);
    let mut findings = findings(Vec::new());
    findings.add(found, &places);
    if has_errors {
        return Err(findings);
    }
    Ok(Loaded {
        config,
        warnings: findings,
        written: value,
        places,
    })
}

/// The `data_dir` of a config that may have mistakes, in which its daemon may still be running.
pub fn likely_data_dir(file: &Path) -> Option<PathBuf> {
    let (merged, _) = include::read_despite_errors(file, &Config::schema()).ok()?;
    let mut value = Value::Object(merged.tables);
    paths::anchor(&mut value, &mut Vec::new(), &merged.places);
    let (file, parsed) = (merged.files.first()?, value["daemon"]["data_dir"].as_str());
    // A mistake of syntax can hide the lines after it.
    let in_line = |line: &str| {
        Some(
            line.parse::<toml::Table>()
                .ok()?
                .get("data_dir")?
                .as_str()?
                .into(),
        )
    };
    let by_line = || include::text_of(file).ok()?.lines().find_map(in_line);
    let written = parsed.map(PathBuf::from).or_else(by_line);
    Some(
        file.parent()?
            .join(written.unwrap_or(DaemonConfig::default().data_dir)),
    )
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
        forges: ForgeTables {
            github: table(file, "github", problems),
            gitea: table(file, "gitea", problems),
            gitlab: table(file, "gitlab", problems),
        },
        triggers: tables(file, "triggers", problems),
        channels: tables(file, "channels", problems),
        people: tables(file, "people", problems),
        ..Config::default()
    };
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
