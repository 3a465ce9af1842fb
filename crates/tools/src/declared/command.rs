//! The `command` tool.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use encoding_rs::UTF_8;
use nightdesk_core::problems::Problems;
use nightdesk_core::template::Template;
use nightdesk_core::tool::{Extent, Output, Reader};
use nightdesk_host::environment::Environment;
use nightdesk_host::headers::{self, Settings};
use nightdesk_host::process::{self, Captured, Limits, ProcessError};
use schemars::JsonSchema;
use serde::Deserialize;

use super::line::{Analysis, Content, Word};
use super::{Action, CallError, MAX_OUTPUT, Request, Terms};
use crate::decode::{cut_at, decode};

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
    pub(super) fn check(&self, terms: &Terms, problems: &mut Problems) {
        headers::check_variable_names(self.env.keys(), &mut problems.at("env"));
        terms.check_no_templates(&self.env, &mut problems.at("env"));
        let mut problems = problems.at("command");
        let Some(program) = self.command.first() else {
            return problems.error("name the program to run");
        };
        if program.outline() != program.0 {
            problems.at(0).error("the program cannot be a template");
        }
        for (index, word) in self.command.iter().enumerate() {
            word.check(&terms.variables(), &mut problems.at(index));
        }
        let words: Vec<Word> = self.command.iter().map(|it| word(it, terms)).collect();
        let reading = Analysis::of(&words);
        for (index, advice) in &reading.dangers {
            problems.at(index).error(format!(
                "the model's or the event's text could run as code here; limit it with an `enum`, or else {advice}"
            ));
        }
        for index in reading.meant_for_a_shell(&words) {
            problems.at(index).warning(
                r#"no shell reads the command, so the program gets this word as it stands; write ["sh", "-c", "SCRIPT"] for pipes and variables"#,
            );
        }
        let numbered = reading.numbered(&words);
        for (before, around) in words.windows(3).enumerate() {
            let (index, is_option) = (before + 1, |at: usize| around[at].text.starts_with('-'));
            // An option that follows stays one, unless the option before takes it for its value.
            let is_harmless = numbered.contains(&index) || (is_option(2) && !is_option(0));
            if let Some(name) = optional_value(&self.command[index], terms).filter(|_| !is_harmless)
            {
                problems.at(index).error(format!(
                    "without `{name}`, the next word takes this one's place; make it `required`, move it to the end, write `{{{{ {name} | default('') }}}}` for an empty word, or `{{{{ {name} if {name} }}}}` for none"
                ));
            }
        }
        let has_free_input =
            || (terms.argument_names().iter()).any(|it| terms.is_free(std::slice::from_ref(it)));
        if let Some(index) = reading.runs_input
            && reading.dangers.is_empty()
            && has_free_input()
        {
            problems.at(index).error(
                "it has no script, so it would run its input, which is the call's arguments; give it a fixed script",
            );
        }
        if terms.effect.is_none() {
            problems.warning(
                r#"it has no `effect`, so it counts as "once": after most failures the same call needs approval; add `effect = "read"`, "idempotent" or "once""#,
            );
        }
    }

    pub(super) fn templates(&self) -> &[Template] {
        &self.command
    }

    pub(super) fn connect(
        &self,
        terms: &Terms,
        time: Duration,
        environment: &Environment,
    ) -> Result<Program> {
        let words: Vec<Word> = self.command.iter().map(|it| word(it, terms)).collect();
        let reading = Analysis::of(&words);
        Ok(Program {
            words: self.command.clone(),
            last_program: reading.program,
            numbered: reading.numbered(&words),
            env: headers::variables(&self.env, environment)?,
            dir: environment.path(self.cwd.clone().unwrap_or_default()),
            limits: Limits {
                time,
                output: MAX_OUTPUT,
            },
        })
    }
}

/// The argument that is all of the word, if it is declared to be no list and may be absent.
fn optional_value<'a>(word: &'a Template, terms: &Terms) -> Option<&'a str> {
    let name = word.sole_expression()?.trim();
    let schema = &terms.visible_parameters()["properties"][name];
    let is_single = schema["enum"].is_array() || schema["type"].as_str()? != "array";
    (is_single && !terms.is_always_given(name)).then_some(name)
}

fn word(template: &Template, terms: &Terms) -> Word {
    let (text, references) = (template.outline(), template.references(&terms.variables()));
    let is_free = (references.iter()).any(|used| used.is_printed && terms.is_free(&used.path));
    let is_json = text.starts_with(['{', '['])
        && template.0.matches("tojson").count() == text.matches(Template::HOLE).count();
    let is_certain = !text.starts_with(Template::HOLE)
        || (!template.0.contains(['\'', '"'])
            && references
                .iter()
                .all(|used| terms.is_always_given(&used.path[0])));
    let content = match is_free {
        true if is_json => Content::Json,
        true => Content::Free,
        false if is_certain => Content::Fixed,
        false => Content::Uncertain,
    };
    Word { text, content }
}

/// The statuses of `sysexits.h` with which a program declines: its usage, data, input, user or host
/// is wrong, it should be tried later, or it lacks a permission or a setting. After any other
/// failure it may have done part of its work.
fn is_refusal(status: Option<i32>) -> bool {
    matches!(status, Some(64..=68 | TEMPORARY_FAILURE | 77 | 78))
}

/// `EX_TEMPFAIL`, with which a program asks to be tried again later.
const TEMPORARY_FAILURE: i32 = 75;

pub struct Program {
    words: Vec<Template>,
    /// The index of the innermost program, such as `rm` in `sudo rm`. A `--` before it belongs to a wrapper.
    last_program: usize,
    /// The words that a shell's script reads by their number.
    numbered: Range<usize>,
    env: Vec<(String, String)>,
    dir: PathBuf,
    limits: Limits,
}

impl Program {
    /// Whether the script would take the next word for this one, if this were left out.
    fn fixes_place(&self, index: usize) -> bool {
        self.numbered.contains(&index) && index + 1 < self.words.len()
    }

    fn line(&self, request: &Request) -> Result<Vec<String>, CallError> {
        let (mut line, mut takes_options) = (Vec::new(), true);
        for (index, template) in self.words.iter().enumerate() {
            let words = request.fill(template, Template::render_words)?;
            match words.len() {
                0 if self.fixes_place(index) => line.push(String::new()),
                2.. if self.fixes_place(index) && self.numbered.contains(&(index + 1)) => {
                    return Err(CallError::NotTried(format!(
                        "Bad arguments: `{}` is a list, and the command takes one value there. Call it once for each.",
                        template.0
                    )));
                }
                _ => {}
            }
            for word in words {
                let is_option = word.starts_with_value && word.text.starts_with('-');
                if takes_options && is_option && !request.lists(template, &word.text) {
                    return Err(CallError::NotTried(format!(
                        "Bad arguments: `{}` starts with `-`, so the program would take it for an option. Mend them and call again.",
                        word.text
                    )));
                }
                takes_options &= word.text != "--" || index < self.last_program;
                line.push(word.text);
            }
        }
        Ok(line)
    }
}

#[async_trait]
impl Action for Program {
    async fn perform(&self, request: Request<'_>) -> Result<Output, CallError> {
        let mut command = process::command(&self.line(&request)?, &self.dir);
        let workspace = &request.call.run.workspace;
        let folder = (workspace.link_own_files()).and_then(|_| workspace.path());
        let folder = folder.map_err(|error| {
            CallError::NotTried(format!(
                "Nothing was done, as the workspace is unusable: {error}."
            ))
        })?;
        command
            .envs(self.env.iter().cloned())
            .env("NIGHTDESK_WORKSPACE", folder)
            .env("NIGHTDESK_IDEMPOTENCY_KEY", request.call.idempotency_key);
        let finished = match process::run(command, request.json().as_bytes(), self.limits).await {
            Ok(finished) => finished,
            Err(error) if error.is_shortage() => {
                return Err(CallError::Shortage(error.to_string()));
            }
            Err(error @ ProcessError::NotStarted { .. }) => {
                return Err(CallError::NotTried(format!("Nothing was done: {error}.")));
            }
            Err(error) => return Err(CallError::Lost(error.to_string())),
        };
        // A workflow parses the result, which a warning beside it would spoil.
        if finished.status.success() && request.call.run.reader == Reader::Workflow {
            return Ok(without_sole_newline(stream(&finished.stdout)));
        }
        let mut output = both(stream(&finished.stdout), stream(&finished.stderr));
        if finished.status.success() {
            return Ok(output);
        }
        output.text += &format!("\n[{}]", finished.status);
        if finished.status.code() == Some(TEMPORARY_FAILURE) {
            output = output.passing();
        }
        Err(match is_refusal(finished.status.code()) {
            true => CallError::Refused(output),
            false => CallError::Failed(output),
        })
    }
}

fn stream(captured: &Captured) -> Output {
    let mut output = decode(&captured.bytes, UTF_8);
    if captured.dropped > 0 {
        output.extent = cut_at(MAX_OUTPUT);
    }
    output
}

/// A single line is a value, such as `ok` or an id. Several may be a file, which stays as it is.
fn without_sole_newline(mut output: Output) -> Output {
    let line = output
        .text
        .strip_suffix('\n')
        .filter(|it| !it.contains('\n'));
    if let Some(line) = line {
        output.text.truncate(line.trim_end_matches('\r').len());
    }
    output
}

fn both(stdout: Output, stderr: Output) -> Output {
    let text = match (stdout.text.trim_end(), stderr.text.trim_end()) {
        ("", "") => "[No output.]".to_owned(),
        (only, "") | ("", only) => only.to_owned(),
        (stdout, stderr) => format!("{stdout}\n[stderr]\n{stderr}"),
    };
    let extent = match stdout.extent {
        Extent::Whole => stderr.extent,
        partial => partial,
    };
    Output {
        extent,
        ..Output::untrusted(text)
    }
}
