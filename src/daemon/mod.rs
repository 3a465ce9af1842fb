//! `nightdesk serve`: starts the parts, reloads them, and stops them in order.

mod chores;
mod leader;
mod renewal;
mod triggers;
mod vitals;

use std::ffi::CStr;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use futures_util::FutureExt;
use futures_util::future::{OptionFuture, join};
use nightdesk_config::{Config, DaemonConfig, Difference};
use nightdesk_control::admin::config_files::{self, ConfigFiles};
use nightdesk_control::admin::socket::ControlSocket;
use nightdesk_control::admin::{self, access};
use nightdesk_control::app::{Addresses, App, Need, SetupError, Wiring};
use nightdesk_core::outbox::alerts::Alert;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::{claims, people};
use nightdesk_engine::outbox;
use nightdesk_host::clock::SystemClock;
use nightdesk_host::task;
use nightdesk_store::OpenError;
use sd_notify::NotifyState;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::triggers::Triggers;
use crate::{listener, telemetry};

/// On top of `shutdown_grace`, for the last commits.
const LAST_CALL: Duration = Duration::from_secs(5);
const SLOW_CLIENT: Duration = Duration::from_secs(30);

pub async fn serve(config: Config, files: ConfigFiles, secrets: Secrets) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    raise_file_limit();

    let app = open(config, secrets).await?;
    let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
    let connected = triggers::connect_all(&app, &app.wiring().config)?;
    let daemon = app.wiring().config.daemon.clone();
    check_settings(&app, &daemon).map_err(SetupError)?;
    access::enrol(&app, &app.wiring().components.policy.people).await?;
    let public = bind(daemon.listen).await?;
    let private = OptionFuture::from(daemon.admin.map(bind))
        .await
        .transpose()?;
    let socket = ControlSocket::in_folder(&app.environment.data_dir)?;
    let control = socket
        .bind()
        .await
        .context("cannot make the control socket")?;
    let addresses = Addresses {
        listen: public.local_addr()?,
        admin: private.as_ref().map(TcpListener::local_addr).transpose()?,
    };
    let _ = app.addresses.set(addresses);
    // It stops after the workers, whose last endings it still sends.
    let stop_tracing = CancellationToken::new();
    let traces = task::spawn(telemetry::export_traces(app.clone(), stop_tracing.clone()));

    let mut triggers = Triggers::start(&app, connected);
    let workers = app.workers(stop.clone());
    tasks.spawn(listener::serve(public, public_routes(&app, &triggers), stop.clone()).boxed());
    if let Some(private) = private {
        let routes = nightdesk_dashboard::router(app.clone()).await?;
        tasks.spawn(listener::serve(private, routes, stop.clone()).boxed());
    }
    tasks.spawn(workers.clone().work().boxed());
    tasks.spawn(deliver(app.clone(), stop.clone()).boxed());
    let store_alerts = outbox::watch_store(app.sender(), node_name(addresses.listen));
    tasks.spawn(stop.clone().run_until_cancelled_owned(store_alerts).boxed());
    tasks.spawn(chores::run(app.clone(), stop.clone()).boxed());
    tasks.spawn(vitals::run(app.clone(), workers, stop.clone()).boxed());
    let files = watch::Sender::new(files);
    let (orders, mut reloads) = mpsc::channel(1);
    let routes = admin::router(app.clone()).merge(config_files::routes(files.subscribe(), orders));
    let api = task::spawn(axum::serve(control, routes).into_future().map(drop));
    announce_config(&app).await;
    if app.is_held().await == Ok(true) {
        tracing::warn!("{}", people::HELD);
    }
    let admin = addresses.admin.map(tracing::field::display);
    tracing::info!(listen = %addresses.listen, admin, version = env!("CARGO_PKG_VERSION"), "nightdesk is ready");
    tell_systemd(&[NotifyState::Ready]);

    loop {
        let renewal = renewal::Renewal::of(&app);
        tokio::select! {
            () = renewal.change(&app) => renewal::report(&app, reconnect(&app, &mut triggers).await).await,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            Some(order) = reloads.recv() => drop(order.send(reload(&app, &mut triggers, &files).await)),
            _ = hang_up.recv() => if let Err(error) = reload(&app, &mut triggers, &files).await {
                report_refusal(&app, &error).await;
            },
        }
    }

    tracing::info!("stopping");
    tell_systemd(&[NotifyState::Stopping]);
    stop.cancel();
    tasks.spawn(triggers.stop().boxed());
    tasks.close();
    if tokio::time::timeout(
        app.wiring().config.daemon.shutdown_grace.0 + LAST_CALL,
        tasks.wait(),
    )
    .await
    .is_err()
    {
        tracing::warn!("some work did not reach a checkpoint in time; the next start takes it up");
    }
    stop_tracing.cancel();
    let _ = tokio::time::timeout(LAST_CALL, join(chores::sign_off(&app), traces)).await;
    api.abort();
    socket.remove();
    let _ = tokio::time::timeout(LAST_CALL, app.store.close()).await;
    Ok(())
}

async fn deliver(app: Arc<App>, stop: CancellationToken) {
    stop.run_until_cancelled(leader::until_released(&app)).await;
    outbox::dispatch(app.sender(), stop).await;
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound.with_context(|| format!("cannot listen on {address}"))
}

/// These are read anew at each use, so a mistake in them would otherwise show only then.
fn check_settings(app: &App, daemon: &DaemonConfig) -> Result<()> {
    if daemon.admin.is_some() {
        access::configured_token(&app.environment, daemon)?;
        access::configured_url(&app.environment, daemon)?;
    }
    if let Some(traces) = &daemon.traces {
        drop(traces.request(&app.environment).context("daemon.traces")?);
    }
    Ok(())
}

/// A command without a daemon has the store for a moment, so a refusal is not final at once.
async fn open(config: Config, secrets: Secrets) -> Result<Arc<App>> {
    let mut tries = 30;
    loop {
        match App::open(
            config.clone(),
            Need::Everything,
            secrets.clone(),
            Arc::new(SystemClock),
        )
        .await
        {
            Err(error) if tries > 0 && matches!(error.downcast_ref(), Some(OpenError::InUse)) => {
                tries -= 1
            }
            opened => return opened,
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn public_routes(app: &Arc<App>, triggers: &Triggers) -> Router {
    let health = app.decider.trouble.subscribe();
    let healthz = async move || match *health.borrow() {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "the store is failing\n"),
    };
    let in_time = async |request, next: middleware::Next| {
        tokio::time::timeout(SLOW_CLIENT, next.run(request))
            .await
            .map_err(|_| StatusCode::REQUEST_TIMEOUT)
    };
    let links = nightdesk_dashboard::links::router(app.clone()).layer(middleware::from_fn(in_time));
    triggers
        .hooks
        .router()
        .merge(links)
        .route("/healthz", get(healthz))
}

/// Makes the parts anew from the config in use, with secrets that have been renewed.
async fn reconnect(app: &Arc<App>, triggers: &mut Triggers) -> Result<()> {
    let config = app.wiring().config.clone();
    let connected = triggers::connect_all(app, &config)?;
    let wiring = Wiring::connect(config, Need::Everything, &app.environment, &app.store)?;
    app.rewire(wiring);
    triggers.replace(app, connected).await;
    tracing::info!("a renewed secret is in use");
    Ok(())
}

/// Nothing changes unless all of the new config works.
async fn reload(
    app: &Arc<App>,
    triggers: &mut Triggers,
    files: &watch::Sender<ConfigFiles>,
) -> Result<Vec<Difference>> {
    let now = NotifyState::monotonic_usec_now();
    tell_systemd(
        &[NotifyState::Reloading]
            .into_iter()
            .chain(now)
            .collect::<Vec<_>>(),
    );
    let prepare = async || -> Result<_> {
        let old = app.wiring();
        let (new, read) = ConfigFiles::load(&old.config.file)?;
        let fixed = |config: &Config| {
            let daemon = &config.daemon;
            (
                daemon.listen,
                daemon.admin,
                daemon.data_dir.clone(),
                daemon.database.clone(),
            )
        };
        ensure!(
            fixed(&old.config) == fixed(&new.config),
            "`listen`, `admin`, `data_dir` and `database` change only with a restart"
        );
        app.environment.commands.forget();
        check_settings(app, &new.config.daemon)?;
        let connected = triggers::connect_all(app, &new.config)?;
        let wiring = Wiring::connect(new.config, Need::Everything, &app.environment, &app.store)?;
        let people = &wiring.components.policy.people;
        if *people != old.components.policy.people {
            access::enrol(app, people).await?;
        }
        Ok((wiring, connected, read))
    };
    let outcome = match prepare().await {
        Ok((wiring, connected, read)) => {
            let differences = files.borrow().differences_to(&read);
            app.rewire(wiring);
            files.send_replace(read);
            triggers.replace(app, connected).await;
            app.workplace.models.health().forget_outages();
            announce_config(app).await;
            let changes = Vec::from_iter(differences.iter().map(Difference::to_string)).join("; ");
            tracing::info!(changes, "the config is reloaded");
            Ok(differences)
        }
        Err(error) => Err(error),
    };
    tell_systemd(&[NotifyState::Ready]);
    outcome
}

/// Whoever sends a signal gets no answer.
async fn report_refusal(app: &App, error: &anyhow::Error) {
    let text = format!("The config was not reloaded, and the old one stays in use:\n{error:#}");
    tracing::error!("{text}");
    // The same mistake is one trouble, however often it is reloaded.
    let topic = format!("reload {error:#}");
    let _ = (app.raise(Alert::new(topic, "The config was not reloaded", text))).await;
}

/// Wakes the runs that wait for something that a new config may have changed.
async fn announce_config(app: &App) {
    let _ = app
        .decider
        .write(claims::wake_after_reload(&app.wiring().components.policy))
        .await;
    app.store.wakeups().runs.notify_one();
    app.store.wakeups().outbox.notify_waiters();
    let _ = chores::report_orphans(app).await;
}

/// One machine may have several nodes.
fn node_name(listen: SocketAddr) -> String {
    let mut name = [0_u8; 256];
    // SAFETY: it writes no more than the length that it is given, which leaves a final zero.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    let host = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    format!("{}:{}", host.to_string_lossy(), listen.port())
}

/// A flood of connections must not leave the store without file descriptors.
fn raise_file_limit() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit
        .current
        .max(Some(limit.maximum.unwrap_or(u64::MAX).min(65_536)));
    let _ = setrlimit(Resource::Nofile, limit);
}

fn tell_systemd(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!(%error, "cannot reach systemd");
    }
}
