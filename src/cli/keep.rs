//! Commands that keep the store's data.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nightdesk_triggers::support::{Site, SystemClock};
use tokio::sync::mpsc;

use super::Invocation;
use super::client::{Client, act_as_owner};
use crate::config::Config;
use crate::desk;
use crate::people::{Pause, Target};
use crate::store::backup::{self, Summary};
use crate::store::{self, Location};

#[derive(Debug, clap::Subcommand)]
pub enum KeepCommand {
    /// Write a consistent copy of the store to a file, even while the daemon runs
    Backup {
        /// Where the copy goes
        file: PathBuf,
    },
    /// Fill an empty store from a backup
    Restore {
        /// A file that `backup` wrote
        file: PathBuf,
        /// Hold every run until `nightdesk resume all`
        #[arg(long)]
        paused: bool,
    },
    /// Copy the store in `data_dir` to an empty PostgreSQL database, and verify the copy
    Migrate {
        /// Such as postgres://USER:PASSWORD@HOST/NAME
        #[arg(
            long,
            value_name = "URL",
            env = "NIGHTDESK_MIGRATE_TO",
            hide_env_values = true
        )]
        to: String,
    },
}

pub async fn run(cli: &Invocation, command: KeepCommand) -> Result<()> {
    let (summary, report) = match command {
        KeepCommand::Backup { file } => write_backup(cli, &file).await?,
        KeepCommand::Restore { file, paused } => restore(cli, &file, paused).await?,
        KeepCommand::Migrate { to } => migrate(cli, to).await?,
    };
    cli.out.either(&summary, || report);
    Ok(())
}

async fn write_backup(cli: &Invocation, file: &Path) -> Result<(Summary, String)> {
    let config = cli.config()?;
    // With a wrong config, an empty copy would otherwise replace the last good one.
    if config.daemon.database.is_none() {
        existing_folder(&config)?;
    }
    let client = cli.client().await?;
    let summary = match client.desk() {
        Some(desk) => backup::write(&*desk.store, file).await?,
        None => download(&client, file).await?,
    };
    let report = format!("Wrote {} ({summary}).", file.display());
    Ok((summary, report))
}

async fn download(client: &Client, file: &Path) -> Result<Summary> {
    let mut response = client.download("backup").await?;
    let (sender, chunks) = mpsc::channel(1);
    // Whatever ends this early, `save` finds the copy incomplete.
    let forward = async move {
        while let Ok(Some(chunk)) = response.chunk().await
            && sender.send(chunk).await.is_ok()
        {}
    };
    tokio::join!(forward, backup::save(chunks, file)).1
}

async fn restore(cli: &Invocation, file: &Path, paused: bool) -> Result<(Summary, String)> {
    let (config, site) = without_daemon(cli).await?;
    let pause = Pause {
        target: Target::All,
        by: "restore".to_owned(),
        since: Timestamp::now(),
    };
    let store = store::open(&desk::location(&config, &site)?, site.clock).await?;
    let restored =
        backup::restore(&*store, file, Vec::from_iter(paused.then(|| pause.begin()))).await;
    store.close().await;
    let summary = restored?;
    let next = match paused {
        true => {
            "Every run is held: look at them with `nightdesk runs list`, cancel any that must not go on, then `nightdesk resume all`."
        }
        false => {
            "To look at the runs before they go on, run `nightdesk pause all` before you start the daemon."
        }
    };
    let report = format!(
        "Restored {} ({summary}).\n\
         What was done after the backup can be done again: tool calls, even `once` ones, and deliveries.\n{next}",
        file.display()
    );
    Ok((summary, report))
}

async fn migrate(cli: &Invocation, url: String) -> Result<(Summary, String)> {
    let (config, site) = without_daemon(cli).await?;
    let folder = existing_folder(&config)?;
    let from = store::open(&Location::Folder(folder.clone()), site.clock.clone()).await?;
    let to = store::open(&Location::Database(url), site.clock).await?;
    let (began, shown_in) = (Instant::now(), AtomicU64::new(u64::MAX));
    let each_second = |copied| {
        let second = began.elapsed().as_secs();
        if shown_in.swap(second, Ordering::Relaxed) != second {
            cli.out.progress(&format!("Copied {copied} items."));
        }
    };
    let migrated = backup::migrate(&*from, &*to, &each_second).await;
    tokio::join!(from.close(), to.close());
    let summary = migrated?;
    let report = format!(
        "Copied and verified the store ({summary}).\n\
         Now set `database` under [daemon], and start the daemon. {} is no longer needed: \
         a daemon that ran on it would do the same work again.",
        folder.display()
    );
    Ok((summary, report))
}

async fn without_daemon(cli: &Invocation) -> Result<(Config, Site)> {
    let config = cli.config()?;
    let daemon = Client::of_daemon(&config.data_dir()).await?;
    ensure!(daemon.is_none(), "the daemon is running; stop it first");
    act_as_owner(&config)?;
    let site = desk::site(&config, cli.secrets.clone(), Arc::new(SystemClock))?;
    Ok((config, site))
}

fn existing_folder(config: &Config) -> Result<PathBuf> {
    let folder = desk::store_folder(&config.data_dir());
    let found = folder.metadata();
    found.with_context(|| format!("there is no store to copy in {}", folder.display()))?;
    Ok(folder)
}
