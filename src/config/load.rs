//! From a file to a checked [`Config`], with every mistake that can be found at once.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use nightdesk_triggers::support::text::without_bom;
use nightdesk_triggers::support::{Problem, Problems, Severity};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::names::Names;
use super::shape::Walk;
use super::source::{Lines, Source};
use super::{Config, Powers, trust};
use crate::outbox::RunView;
use crate::outbox::channel::ChannelSettings;

pub struct Loaded {
    pub config: Config,
    pub warnings: Findings,
    lines: Lines,
}

impl Loaded {
    pub fn warn(&mut self, path: &[String], message: String) {
        let problem = Problem {
            severity: Severity::Warning,
            path: path.to_vec(),
            message,
        };
        self.warnings.list.push(Finding::of(problem, &self.lines));
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub severity: Severity,
    pub line: Option<usize>,
    pub key: String,
    pub message: String,
}

impl Finding {
    fn of(problem: Problem, lines: &Lines) -> Self {
        Self {
            severity: problem.severity,
            line: lines.of(&problem.path),
            key: problem.path.join("."),
            message: problem.message,
        }
    }

    fn error(line: Option<usize>, message: String) -> Self {
        Self {
            severity: Severity::Error,
            line,
            key: String::new(),
            message,
        }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub struct Findings {
    pub file: PathBuf,
    pub list: Vec<Finding>,
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |finding: &Finding| {
            let line = finding
                .line
                .map(|line| format!(":{line}"))
                .unwrap_or_default();
            let severity = match finding.severity {
                Severity::Error => "error",
                Severity::Warning => "warning",
            };
            let key = if finding.key.is_empty() {
                String::new()
            } else {
                format!("{}: ", finding.key)
            };
            format!(
                "{}{line}: {severity}: {key}{}",
                self.file.display(),
                finding.message
            )
        };
        f.write_str(
            &self
                .list
                .iter()
                .map(describe)
                .collect::<Vec<_>>()
                .join("\n"),
        )
    }
}

pub fn load(file: &Path) -> Result<Loaded, Findings> {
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
    } = Source::parse(without_bom(&text));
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
    let config = Config {
        file: absolute,
        references: walk.references,
        ..assemble(&value, problems)
    };
    check(&config, &names, problems);

    let mut list: Vec<Finding> = found
        .into_iter()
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
    })
}

fn read(file: &Path) -> Result<(String, PathBuf), String> {
    let text = std::fs::read_to_string(file).map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => {
            "there is no such file; `nightdesk init` writes one".to_owned()
        }
        std::io::ErrorKind::InvalidData => "it is not UTF-8; save it in that encoding".to_owned(),
        _ => format!("cannot read it: {error}"),
    })?;
    let folder = file
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    let folder = folder.canonicalize().map_err(|error| error.to_string())?;
    Ok((text, folder.join(file.file_name().unwrap_or_default())))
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
        ..Config::default()
    };
    let workflows = config.workflows.iter();
    config
        .agents
        .extend(workflows.flat_map(|(name, workflow)| workflow.agents(name)));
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

fn check(config: &Config, names: &Names, problems: &mut Problems) {
    config
        .daemon
        .check(config, names, &mut problems.at("daemon"));
    each(
        &config.models,
        &mut problems.at("models"),
        |name, model, problems| {
            model.check(problems);
            match &model.fallback {
                Some(other) if other == name => problems
                    .at("fallback")
                    .error("a model cannot be its own fallback"),
                Some(other) => problems
                    .at("fallback")
                    .require_known("model", other, &names.models),
                None => {}
            }
        },
    );
    each(
        &config.agents,
        &mut problems.at("agents"),
        |name, agent, problems| {
            if agent.steps.is_empty() && names.agents.iter().any(|written| written == name) {
                agent.check(name, config, names, problems);
            }
        },
    );
    each(
        &config.workflows,
        &mut problems.at("workflows"),
        |name, workflow, problems| {
            workflow.check(name, config, names, problems);
        },
    );
    let built_in = Powers::default().built_in();
    each(
        &config.tools,
        &mut problems.at("tools"),
        |name, tool, problems| {
            tool.check(problems);
            if built_in.iter().any(|offer| offer.name == name) {
                problems.error("a built-in tool has the same name");
            }
        },
    );
    each(
        &config.mcp,
        &mut problems.at("mcp"),
        |_, server, problems| server.check(problems),
    );
    each(
        &config.triggers,
        &mut problems.at("triggers"),
        |_, trigger, problems| trigger.check(names, problems),
    );
    each(
        &config.channels,
        &mut problems.at("channels"),
        |_, channel, problems| match channel.settings(None) {
            Some(settings) => {
                settings.check(problems);
                settings.subject().iter().for_each(|subject| {
                    subject.check(RunView::VARIABLES, &mut problems.at("subject"))
                });
            }
            None if names.has_github => {}
            None => problems.error("it needs a [github] table"),
        },
    );
    config
        .search
        .iter()
        .for_each(|search| search.check(&mut problems.at("search")));
    config
        .github
        .iter()
        .for_each(|github| github.check(&mut problems.at("github")));
    trust::warn(config, problems);
    if names.triggers.is_empty() {
        problems
            .at("triggers")
            .warning("there are none, so nothing will start a run");
    }
}

fn each<T>(
    section: &BTreeMap<String, T>,
    problems: &mut Problems,
    check: impl Fn(&str, &T, &mut Problems),
) {
    for (name, entry) in section {
        check(name, entry, &mut problems.at(name));
    }
}
