//! The command line. It is a client of the control API, and knows nothing of the store's keys.

mod args;
mod backup;
mod client;
mod dashboard;
mod eval;
mod eval_report;
mod export;
mod feedback;
mod fire;
mod forget;
mod init;
mod keep;
mod login;
mod logs;
mod mail_trial;
mod memory;
mod offline;
mod outbox;
mod people;
mod print;
mod reference;
mod reference_config;
mod replay;
mod request;
mod runs;
mod same_config;
mod setup;
mod status;
mod timeline;
mod watch;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use axum::http::StatusCode;
use clap::Parser;
use futures_util::future::LocalBoxFuture;
use nightdesk_config::{Config, Findings};
use nightdesk_control::admin::config_files::ConfigFiles;
use nightdesk_control::api_error::ApiError;
use nightdesk_control::app::{Need, SetupError};
use nightdesk_core::run::Decision;
use nightdesk_core::secrets::Secrets;
use tokio::signal::unix::{SignalKind, signal};

use self::args::{ApprovalsCommand, Command};
use self::client::Client;
use self::print::Printer;

pub use self::args::Arguments;

const INSTALLED_CONFIG: &str = "/etc/nightdesk/agent.toml";
const WRONG_USAGE: u8 = 2;

/// Runs the daemon until it is told to stop.
pub type Serve = fn(Config, ConfigFiles, Secrets) -> LocalBoxFuture<'static, Result<()>>;

/// The command has said what went wrong, and only the exit status is left to set.
#[derive(Debug, thiserror::Error)]
#[error("it failed")]
struct Failed;

/// What every command starts from.
struct Invocation {
    file: PathBuf,
    secrets: Secrets,
    out: Printer,
}

impl Invocation {
    fn config(&self) -> Result<Config> {
        Ok(nightdesk_config::load(&self.file)?.config)
    }

    /// For a command that needs no secret. A typo in the config does not keep it from a running daemon.
    async fn client(&self) -> Result<Client> {
        match self.config() {
            Ok(config) => Client::open(config, Need::Nothing, self.secrets.clone()).await,
            Err(mistakes) => (Client::of_daemon_despite_mistakes(&self.file).await).ok_or(mistakes),
        }
    }
}

pub fn main(serve: Serve) -> ExitCode {
    let arguments = Arguments::parse();
    let _ = tokio_rustls::rustls::crypto::aws_lc_rs::default_provider().install_default();
    let is_init = matches!(arguments.command, Command::Init(_));
    let invocation = Invocation {
        file: arguments.config.unwrap_or_else(|| default_config(is_init)),
        secrets: Secrets::default(),
        out: Printer::new(arguments.json),
    };
    logs::start(
        &arguments.command,
        arguments.json,
        invocation.secrets.clone(),
    );
    let outcome = tokio::runtime::Runtime::new()
        .map_err(Into::into)
        .and_then(|runtime| {
            let outcome = runtime.block_on(dispatch(&invocation, arguments.command, serve));
            runtime.shutdown_timeout(std::time::Duration::from_secs(1));
            outcome
        });
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    if let Some(findings) = error.downcast_ref::<Findings>() {
        print::complain(&findings.to_string());
    } else if !error.is::<Failed>() {
        print::complain(&format!(
            "error: {}",
            invocation.secrets.mask(&format!("{error:#}"))
        ));
    }
    let is_usage = error
        .downcast_ref::<ApiError>()
        .is_some_and(|error| error.status == StatusCode::BAD_REQUEST);
    match is_usage || error.is::<Findings>() || error.is::<SetupError>() {
        true => ExitCode::from(WRONG_USAGE),
        false => ExitCode::FAILURE,
    }
}

fn default_config(is_init: bool) -> PathBuf {
    let local = Path::new("agent.toml");
    let is_installed = !is_init
        && !local.exists()
        && Path::new(INSTALLED_CONFIG)
            .parent()
            .is_some_and(Path::exists);
    if is_installed {
        INSTALLED_CONFIG.into()
    } else {
        local.into()
    }
}

async fn dispatch(cli: &Invocation, command: Command, serve: Serve) -> Result<()> {
    // A write past `ulimit -f` then fails, as on a full disk, where it would end the process
    // without a word. The handler stays, and no child inherits it.
    drop(signal(SignalKind::from_raw(libc::SIGXFSZ))?);
    match command {
        Command::Init(options) => init::run(cli, options).await,
        Command::Check { upgrade } => setup::check(cli, upgrade),
        Command::Doctor => setup::doctor(cli).await,
        Command::Login { part, port } => login::run(cli, &part, port).await,
        Command::Schedule(options) => setup::schedule(cli, &options),
        Command::Serve { .. } => {
            let (loaded, files) = ConfigFiles::load(&cli.file)?;
            loaded
                .warnings
                .to_string()
                .lines()
                .for_each(|warning| tracing::warn!("{warning}"));
            serve(loaded.config, files, cli.secrets.clone()).await
        }
        Command::Reload => setup::reload(cli).await,
        Command::Status => status::show(cli).await,
        Command::Dashboard(options) => dashboard::run(cli, options).await,
        Command::Run(options) => fire::run(cli, options).await,
        Command::Runs(command) => runs::run(cli, command).await,
        Command::Eval(options) => eval::run(cli, options).await,
        Command::Outbox(command) => outbox::run(cli, command).await,
        Command::Approvals(ApprovalsCommand::List) => people::list(cli).await,
        Command::Approve {
            id,
            note,
            text,
            set,
        } => people::approve(cli, &id, note.or(text), &set).await,
        Command::Deny { id, note, text } => {
            people::decide(cli, &id, Decision::Denied, note.or(text)).await
        }
        Command::Answer { id, text } => {
            people::decide(cli, &id, Decision::Answered, Some(text)).await
        }
        Command::Reply { run, text } => people::reply(cli, run, text).await,
        Command::Pause(target) => people::pause(cli, target).await,
        Command::Resume(target) => people::resume(cli, target).await,
        Command::TrustWorkspace { agent } => people::trust_workspace(cli, &agent).await,
        Command::Memory(command) => memory::run(cli, command).await,
        Command::Feedback(options) => feedback::run(cli, options).await,
        Command::Forget(order) => forget::run(cli, order).await,
        Command::Report(query) => status::report(cli, &query).await,
        Command::Reference(document) => reference::print(document),
        Command::Keep(command) => keep::run(cli, command).await,
    }
}
