//! `runs export`

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, value_parser};
use nightdesk_control::admin::choices::one_of;
use nightdesk_control::api_error::ApiError;
use nightdesk_control::eval::{Case, Cases, Recent, cases};
use nightdesk_core::id::RunId;
use nightdesk_core::store::Status;
use serde_json::json;

use super::client::Client;
use super::{Invocation, print};

const FILTERS: [&str; 4] = ["last", "trigger", "status", "search"];
const ADVICE: &str = "Edit `expect` to say what matters.";

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("runs").required(true).multiple(true).arg("id").args(FILTERS))]
pub struct ExportOptions {
    /// The run's id
    #[arg(conflicts_with_all = FILTERS)]
    id: Option<RunId>,
    /// At most this many, newest first; 50 if not given
    #[arg(long, alias = "limit", value_name = "N", value_parser = value_parser!(u16).range(1..=10_000))]
    last: Option<u16>,
    /// Only runs of this trigger
    #[arg(long, value_name = "NAME")]
    trigger: Option<String>,
    /// Only runs with this status
    #[arg(long, value_parser = one_of::<Status>())]
    status: Option<Status>,
    /// Only runs with all these words in their event, answer, sender or reason
    #[arg(long, value_name = "WORDS")]
    search: Option<String>,
    /// A new .yaml or .jsonl file, or with a filter a folder; standard output if not given
    #[arg(long, value_name = "PATH")]
    to: Option<PathBuf>,
}

pub async fn run(cli: &Invocation, client: &Client, options: ExportOptions) -> Result<()> {
    let to = options.to.as_deref();
    let cases = match options.id {
        Some(id) => {
            let case: Case = client.get(&format!("runs/{id}/case"), &()).await?;
            match to {
                None => return case.to_yaml().map(|yaml| cli.out.either(&case, || yaml)),
                Some(file) if !takes_lines(file) => return write(cli, file, &case.to_yaml()?),
                Some(_) => Cases::from([(id.to_string(), case)]),
            }
        }
        None => {
            let wanted = Recent {
                last: options.last.unwrap_or(50),
                trigger: options.trigger,
                status: options.status,
                search: options.search,
            };
            client.get("cases", &wanted).await?
        }
    };
    ensure!(!cases.is_empty(), ApiError::usage("no ended run fits"));
    save(cli, &cases, to)
}

/// To standard output, a file of lines or a folder.
pub fn save(cli: &Invocation, cases: &Cases, to: Option<&Path>) -> Result<()> {
    match to {
        None => {
            cli.out
                .either(cases, || print::harmless_json(&cases::lines(cases)));
            Ok(())
        }
        Some(file) if takes_lines(file) => write(cli, file, &cases::lines(cases)),
        Some(file) if has_ending(file, ["yaml", "yml"]) => Err(ApiError::usage(
            "a YAML file holds one case; name a folder or a .jsonl file",
        )
        .into()),
        Some(folder) => fill(cli, folder, cases),
    }
}

fn takes_lines(file: &Path) -> bool {
    has_ending(file, ["jsonl", "ndjson"])
}

fn has_ending(file: &Path, endings: [&str; 2]) -> bool {
    (file.extension())
        .is_some_and(|it| endings.iter().any(|wanted| it.eq_ignore_ascii_case(wanted)))
}

fn write(cli: &Invocation, file: &Path, text: &str) -> Result<()> {
    create(file, text)?;
    let news = || format!("Wrote {}. {ADVICE}", file.display());
    cli.out.either(&json!({ "file": file }), news);
    Ok(())
}

/// With a file for each run that has none yet.
fn fill(cli: &Invocation, folder: &Path, cases: &Cases) -> Result<()> {
    let mut written = Vec::new();
    for (name, case) in cases {
        let file = folder.join(format!("{name}.yaml"));
        if !file.exists() {
            create(&file, &case.to_yaml()?)?;
            written.push(file);
        }
    }
    let (new, kept) = (written.len(), cases.len() - written.len());
    cli.out
        .either(&json!({ "files": written, "kept": kept }), || {
            let folder = folder.display();
            format!("Wrote {new} case(s) to {folder}, and kept {kept} that were there. {ADVICE}")
        });
    Ok(())
}

/// A case that exists may have been edited by hand, so none is replaced.
fn create(file: &Path, text: &str) -> Result<()> {
    file.parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .and_then(|()| File::create_new(file)?.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", file.display()))
}
