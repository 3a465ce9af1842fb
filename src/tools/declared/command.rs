//! The `command` tool.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use nightdesk_triggers::support::process::{self, Limits, ProcessError};
use nightdesk_triggers::support::{Problems, Site, Template};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Action, Fault, MAX_OUTPUT, Request};
use crate::settings::{self, Settings};

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct CommandConfig {
    /// The program and its arguments, each a template; the call's arguments are also on stdin as JSON.
    command: Vec<Template>,
    /// Environment variables, whose values may be secrets; by default only PATH, HOME, TZ and the locale.
    #[serde(default)]
    env: Settings,
    /// The folder to run in; default the config file's.
    cwd: Option<PathBuf>,
}

impl CommandConfig {
    pub(super) fn check(&self, variables: &[String], problems: &mut Problems) {
        settings::check_variable_names(self.env.keys(), &mut problems.at("env"));
        let mut problems = problems.at("command");
        let Some(program) = self.command.first() else {
            return problems.error("name the program to run");
        };
        if is_variable(program) {
            problems.at(0).error("the program cannot be a template");
        }
        for (index, word) in self.command.iter().enumerate() {
            word.check(variables, &mut problems.at(index));
        }
        if let [_, option, script, ..] = self.command.as_slice()
            && program
                .0
                .rsplit('/')
                .next()
                .is_some_and(|name| SHELLS.contains(&name))
            && option.0.starts_with('-')
            && option.0.ends_with('c')
            && is_variable(script)
        {
            problems.at(2).error(
                r#"the shell would run the model's text as code; pass it as an argument: ["sh", "-c", "echo \"$1\"", "--", "{{ text }}"]"#,
            );
        }
    }

    pub(super) fn connect(&self, time: Duration, site: &Site) -> Result<Program> {
        Ok(Program {
            words: self.command.clone(),
            env: settings::variables(&self.env, site)?,
            dir: site.path(self.cwd.clone().unwrap_or_default()),
            limits: Limits {
                time,
                output: MAX_OUTPUT,
            },
        })
    }
}

fn is_variable(word: &Template) -> bool {
    word.0.contains("{{") || word.0.contains("{%")
}

pub struct Program {
    words: Vec<Template>,
    env: Vec<(String, String)>,
    dir: PathBuf,
    limits: Limits,
}

impl Program {
    /// A word that is one `{{ argument }}` is left out if that is absent, and repeated if it is a list.
    fn line(&self, request: &Request) -> Result<Vec<String>> {
        let (scope, mut line, mut takes_options) = (request.scope(), Vec::new(), true);
        for word in &self.words {
            let values = match word.render_value(&scope)? {
                Value::Null => Vec::new(),
                Value::Array(items) => items,
                single => vec![single],
            };
            for value in values {
                let Value::String(text) = value else {
                    line.push(value.to_string());
                    continue;
                };
                let looks_like_option = text.starts_with('-') && word.0.starts_with("{{");
                ensure!(
                    !(takes_options && looks_like_option),
                    "`{text}` starts with `-`, so the program would take it for an option"
                );
                line.push(text);
            }
            takes_options &= word.0 != "--";
        }
        Ok(line)
    }
}

#[async_trait]
impl Action for Program {
    async fn perform(&self, request: Request<'_>) -> Result<String, Fault> {
        let line = self.line(&request).map_err(|error| {
            Fault::NotTried(format!("Bad arguments: {error}. Mend them and call again."))
        })?;
        let mut command = process::command(&line, &self.dir);
        command
            .envs(self.env.iter().cloned())
            .env("NIGHTDESK_IDEMPOTENCY_KEY", request.call.idempotency_key);
        let input = Value::Object(request.arguments).to_string();
        let finished = match process::run(command, input.as_bytes(), self.limits).await {
            Ok(finished) => finished,
            Err(error @ ProcessError::NotStarted { .. }) => {
                return Err(Fault::NotTried(format!("Nothing was done: {error}.")));
            }
            Err(error) => return Err(Fault::Unknown(error.to_string())),
        };
        let (stdout, stderr) = (finished.stdout.text(), finished.stderr.text());
        let text = match (stdout.trim_end(), stderr.trim_end()) {
            ("", "") => "[No output.]".to_owned(),
            (only, "") | ("", only) => only.to_owned(),
            (stdout, stderr) => format!("{stdout}\n[stderr]\n{stderr}"),
        };
        match finished.status.code() {
            Some(0) => Ok(text),
            Some(_) => Err(Fault::Refused(format!("{text}\n[{}]", finished.status))),
            None => Err(Fault::Unknown(format!(
                "it was ended by {}",
                finished.status
            ))),
        }
    }
}
