//! Commands that keep the store's data.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::Value;

use super::Invocation;

#[derive(Debug, clap::Subcommand)]
pub enum KeepCommand {
    /// Write a consistent copy of the store to a file
    Backup {
        /// Where the copy goes
        file: PathBuf,
    },
}

pub async fn run(cli: &Invocation, command: KeepCommand) -> Result<()> {
    let KeepCommand::Backup { file } = command;
    let summary: Value = cli
        .client()
        .await?
        .post("backup", &std::path::absolute(&file)?)
        .await?;
    cli.out
        .either(&summary, || format!("Wrote {}.", file.display()));
    Ok(())
}
