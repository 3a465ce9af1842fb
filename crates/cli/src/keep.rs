//! Commands that keep the store's data.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nightdesk_config::Config;
use nightdesk_control::admin::Verified;
use nightdesk_control::app;
use nightdesk_core::keys;
use nightdesk_core::people::{HELD, Pause, Target};
use nightdesk_core::store::{Commit, Op};
use nightdesk_host::clock::SystemClock;
use nightdesk_host::environment::Environment;
use nightdesk_host::store::Store;
use nightdesk_store::Location;
use nightdesk_store::backup::{self, Checked, Summary};

use super::Invocation;
use super::client::{Client, act_as_owner};

#[derive(Debug, clap::Subcommand)]
pub enum KeepCommand {
    /// Write a consistent copy of the store to a file, even while the daemon runs
    Backup {
        /// Where the copy goes
        file: PathBuf,
    },
    /// The half of `backup` that root leaves to the store's owner
    #[command(hide = true)]
    PrintBackup,
    /// Fill an empty store from a backup
    Restore {
        /// A file that `backup` wrote
        file: PathBuf,
        /// Hold runs, deliveries, mailboxes and schedules until `nightdesk resume all`
        #[arg(
            long,
            value_name = "BOOL",
            action = clap::ArgAction::Set,
            num_args = 0..=1,
            require_equals = true,
            default_value_t = true,
            default_missing_value = "true"
        )]
        paused: bool,
    },
    /// Read all of the store and report any damage, even while the daemon runs
    Verify,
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
        KeepCommand::Backup { file } => {
            cli.config().iter().try_for_each(require_store)?;
            let summary = super::backup::write(cli, &file).await?;
            let report = format!("Wrote {} ({summary}).", file.display());
            (summary, report)
        }
        KeepCommand::PrintBackup => return super::backup::print(cli).await,
        KeepCommand::Restore { file, paused } => restore(cli, &file, paused).await?,
        KeepCommand::Verify => return verify(cli).await,
        KeepCommand::Migrate { to } => migrate(cli, to).await?,
    };
    cli.out.either(&summary, || report);
    Ok(())
}

async fn verify(cli: &Invocation) -> Result<()> {
    cli.config().iter().try_for_each(require_store)?;
    let verified: Verified = cli.client().await?.post("verify", &()).await?;
    let Verified {
        summary, faults, ..
    } = &verified;
    cli.out.either(&verified, || match faults {
        0 => format!("The store is whole ({summary})."),
        _ => verified.first_faults.join("\n"),
    });
    ensure!(
        *faults == 0,
        "the store is damaged (faults: {faults}); `nightdesk restore FILE` fills an empty one from a backup"
    );
    ensure!(!verified.is_mended, Verified::MENDED);
    Ok(())
}

async fn restore(cli: &Invocation, file: &Path, paused: bool) -> Result<(Summary, String)> {
    let config = without_daemon(cli).await?;
    // Root is about to become the store's owner, who may not be able to open the file.
    let source = Checked::open(file).await?;
    let environment = as_owner(cli, &config)?;
    let store = nightdesk_store::open(
        &app::location(&config, &environment)?,
        environment.clock.clone(),
    )
    .await?;
    let restored = fill(&*store, source, paused, environment.clock.now()).await;
    store.close().await;
    let summary = restored?;
    let next = match paused {
        true => format!(
            "{HELD}\nWhat was done after the backup can be done again. Look at the runs with \
             `nightdesk runs list`, and cancel any that must not go on."
        ),
        false => "Nothing is held: what was done after the backup can be done again as soon as \
                  the daemon starts."
            .to_owned(),
    };
    let report = format!(
        "Restored {} ({summary}).\n{next}\nA restored run's `once` calls need approval.",
        file.display()
    );
    Ok((summary, report))
}

async fn fill(
    store: &(dyn Store + 'static),
    source: Checked,
    paused: bool,
    now: Timestamp,
) -> Result<Summary> {
    let mut marks = vec![Op::put(keys::restored(), &now, None)];
    marks.extend(paused.then(|| Pause::after_restore(now).begin()));
    let summary = backup::restore(store, source, marks).await?;
    // The backup may be of a store that an earlier restore still held.
    if !paused
        && store
            .document::<Pause>(&Target::All.key())
            .await?
            .is_some_and(|pause| pause.is_after_restore())
    {
        store.commit(Commit::of(Target::All.resume())).await?;
    }
    Ok(summary)
}

async fn migrate(cli: &Invocation, url: String) -> Result<(Summary, String)> {
    let config = without_daemon(cli).await?;
    let environment = as_owner(cli, &config)?;
    let folder = existing_folder(&config)?;
    let to =
        nightdesk_store::open(&Location::Database(url.clone()), environment.clock.clone()).await?;
    backup::require_empty(&*to).await?;
    let from = nightdesk_store::open(&Location::Folder(folder.clone()), environment.clock).await?;
    let (began, shown_in) = (Instant::now(), AtomicU64::new(u64::MAX));
    let each_second = |copied| {
        let second = began.elapsed().as_secs();
        if shown_in.swap(second, Ordering::Relaxed) != second {
            cli.out.progress(&format!("Copied {copied} items."));
        }
    };
    let retire = || nightdesk_store::moved::mark(&folder, &url);
    let migrated = backup::migrate(&*from, &*to, &each_second, retire).await;
    tokio::join!(from.close(), to.close());
    let summary = migrated?;
    let report = format!(
        "Copied and verified the store ({summary}).\n\
         Now set `database` under [daemon], and start the daemon. {} is marked as moved, \
         and can be deleted.",
        folder.display()
    );
    Ok((summary, report))
}

async fn without_daemon(cli: &Invocation) -> Result<Config> {
    let config = cli.config()?;
    let daemon = Client::of_daemon(&config).await?;
    ensure!(daemon.is_none(), "the daemon is running; stop it first");
    Ok(config)
}

fn as_owner(cli: &Invocation, config: &Config) -> Result<Environment> {
    act_as_owner(config)?;
    app::data_dir::prepare(config)?;
    app::environment(config, cli.secrets.clone(), Arc::new(SystemClock))
}

/// With a wrong config, an empty store would otherwise be made, and taken for the real one.
fn require_store(config: &Config) -> Result<()> {
    match config.daemon.database {
        Some(_) => Ok(()),
        None => existing_folder(config).map(drop),
    }
}

fn existing_folder(config: &Config) -> Result<PathBuf> {
    let folder = app::data_dir::store_folder(&config.data_dir());
    let found = folder.metadata();
    found.with_context(|| format!("there is no store in {}", folder.display()))?;
    Ok(folder)
}
