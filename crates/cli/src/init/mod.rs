//! `init`

mod model;
mod starter;

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use nightdesk_core::problems::suggestion;
use nightdesk_models::Provider;
use serde_json::json;
use strum::VariantArray;

use self::model::Choice;
use self::starter::{Starter, Use};
use super::Invocation;

const HEAD: &str =
    "# `nightdesk check` validates this file, and `nightdesk doctor` tries what it names.";

#[derive(Debug, Args)]
pub struct InitOptions {
    /// What the agent is for; asked on a terminal, and otherwise webhook
    #[arg(long = "use", value_name = "USE")]
    purpose: Option<Use>,
    /// The model's provider; by default one whose key is set, or a server on this machine
    #[arg(long, value_parser = |name: &str| pick(name, Provider::VARIANTS))]
    provider: Option<Provider>,
    /// The model's name; by default a current one of the provider's
    #[arg(long)]
    model: Option<String>,
    /// The server's address, if it is not the provider's usual one
    #[arg(long, value_name = "URL", value_parser = web_address)]
    base_url: Option<String>,
}

pub async fn run(cli: &Invocation, options: InitOptions) -> Result<()> {
    let name = cli.file.display();
    ensure!(
        cli.file.symlink_metadata().is_err(),
        "{name} exists already; name another file with --config"
    );
    let may_ask = io::stdin().is_terminal() && !cli.out.is_json();
    let purpose = match options.purpose {
        None if may_ask => ask_among("What is it for", Use::value_variants(), Use::Webhook)?,
        given => given.unwrap_or(Use::Webhook),
    };
    let (starter, choice) = (purpose.starter(), choose(cli, options, may_ask).await?);
    let (table, limits) = (choice.table()?, purpose.spending_limits(choice.has_price()));
    let config = format!("{HEAD}\n\n{table}\n{}{limits}", starter.tables);
    File::create_new(&cli.file)
        .and_then(|mut file| file.write_all(config.as_bytes()))
        .with_context(|| format!("cannot write {name}"))?;
    let secrets = cli.file.with_file_name("secrets");
    write_secrets(&secrets, &starter)
        .with_context(|| format!("cannot write in {}", secrets.display()))?;
    for (name, content) in starter.samples {
        let file = cli.file.with_file_name(name);
        write_new(&file, content, 0o666)
            .with_context(|| format!("cannot write {}", file.display()))?;
    }

    let key = choice
        .missing_key()
        .map(|variable| format!("Set {variable} to your key."));
    let chores: Vec<&str> = key
        .as_deref()
        .into_iter()
        .chain(starter.chores.iter().copied())
        .collect();
    let commands = ["doctor", starter.command].map(|command| command_line(&cli.file, command));
    let model = choice.model.unwrap_or_default();
    let report = json!({"file": cli.file, "model": model, "to_do": chores, "next": commands});
    cli.out.either(&report, || {
        let chores: String = chores.iter().map(|chore| format!("- {chore}\n")).collect();
        let commands = commands.join("\n  ");
        format!("Wrote {name}, with the model {model}.\n{chores}\nNext, type:\n  {commands}")
    });
    Ok(())
}

async fn choose(cli: &Invocation, options: InitOptions, may_ask: bool) -> Result<Choice> {
    let mut choice = Choice {
        provider: options.provider,
        base_url: options.base_url,
        model: None,
    };
    let is_open = choice.provider.is_none() && choice.base_url.is_none();
    if is_open {
        choice = match Choice::notice().await {
            Some((noticed, how)) => {
                cli.out.progress(&format!("Found a model: {how}."));
                noticed
            }
            None => Choice::of(Provider::OpenAi),
        };
    }
    if let Some(noticed) = choice.provider.filter(|_| is_open && may_ask) {
        let provider = ask_among("Which provider", Provider::VARIANTS, noticed)?;
        if provider != noticed {
            choice = Choice::of(provider);
        }
    }
    let is_named = options.model.is_some();
    choice.model = match options.model.or(choice.model.take()) {
        None => choice.usual_model().await,
        known => known,
    };
    if may_ask && is_open && !is_named {
        choice.model = Some(ask("Which model", &choice.model.unwrap_or_default())?);
    }
    Ok(choice)
}

fn ask(question: &str, default: &str) -> Result<String> {
    write!(io::stderr(), "{question}? [{default}] ")?;
    let mut line = String::new();
    ensure!(io::stdin().read_line(&mut line)? > 0, "no answer was given");
    let answer = Some(line.trim()).filter(|answer| !answer.is_empty());
    Ok(answer.unwrap_or(default).to_owned())
}

fn ask_among<T: Copy + ToString>(question: &str, choices: &[T], default: T) -> Result<T> {
    let names: Vec<String> = choices.iter().map(T::to_string).collect();
    let question = format!("{question}: {}", names.join(", "));
    loop {
        match pick(&ask(&question, &default.to_string())?, choices) {
            Ok(choice) => return Ok(choice),
            Err(advice) => writeln!(io::stderr(), "That is not a choice; {advice}")?,
        }
    }
}

fn pick<T: Copy + ToString>(name: &str, choices: &[T]) -> Result<T, String> {
    let names: Vec<String> = choices.iter().map(T::to_string).collect();
    let index = names
        .iter()
        .position(|known| known.eq_ignore_ascii_case(name));
    index
        .map(|index| choices[index])
        .ok_or_else(|| suggestion(name, &names))
}

fn web_address(text: &str) -> Result<String, &'static str> {
    let is_web = url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    is_web
        .then(|| text.to_owned())
        .ok_or("it must start with http:// or https://")
}

/// Only their owner can read them.
fn write_secrets(folder: &Path, starter: &Starter) -> Result<()> {
    let mut files: Vec<_> = starter
        .to_fill
        .iter()
        .map(|name| (*name, String::new()))
        .collect();
    for name in starter.made_up {
        let mut bytes = [0; 32];
        aws_lc_rs::rand::fill(&mut bytes)
            .map_err(|_| anyhow!("there is no source of randomness"))?;
        files.push((name, hex::encode(bytes)));
    }
    if !files.is_empty() && !folder.exists() {
        DirBuilder::new().mode(0o700).create(folder)?;
        files.push((".gitignore", "*\n".to_owned()));
    }
    for (name, content) in files {
        write_new(&folder.join(name), &content, 0o600)?;
    }
    Ok(())
}

/// A file that is there already is kept.
fn write_new(path: &Path, content: &str, mode: u32) -> io::Result<()> {
    match File::options()
        .write(true)
        .create_new(true)
        .mode(mode)
        .open(path)
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created?.write_all(content.as_bytes()),
    }
}

fn command_line(file: &Path, command: &str) -> String {
    let file = file.to_string_lossy();
    let is_plain = file
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-".contains(c));
    match &*file {
        "agent.toml" => format!("nightdesk {command}"),
        _ if is_plain => format!("nightdesk --config {file} {command}"),
        _ => format!(
            "nightdesk --config '{}' {command}",
            file.replace('\'', r"'\''")
        ),
    }
}
