//! `nightdesk serve`: starts the parts, reloads them, and stops them in order.

mod chores;
mod leader;
mod renewal;
pub mod triggers;
mod vitals;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Router, middleware};
use futures_util::future::{OptionFuture, join};
use nightdesk_core::keys;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::Op;
use nightdesk_host::clock::SystemClock;
use nightdesk_store::OpenError;
use sd_notify::NotifyState;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::triggers::Triggers;
use crate::admin::config_files::{self, ConfigFiles};
use crate::admin::socket::ControlSocket;
use crate::admin::{self, access};
use crate::config::{Config, DaemonConfig};
use crate::desk::{Addresses, Desk, Need, Parts, SetupError};
use crate::outbox;
use crate::outbox::alerts::{self, Alert};
use crate::worker::Crew;
use crate::{dashboard, listener, people, telemetry};

/// On top of `shutdown_grace`, for the last commits.
const LAST_CALL: Duration = Duration::from_secs(5);
const SLOW_CLIENT: Duration = Duration::from_secs(30);

pub async fn serve(config: Config, files: ConfigFiles, secrets: Secrets) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    raise_file_limit();

    let desk = open(config, secrets).await?;
    let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
    let connected = triggers::connect_all(&desk, &desk.parts().config)?;
    let daemon = desk.parts().config.daemon.clone();
    check_settings(&desk, &daemon).map_err(SetupError)?;
    let public = bind(daemon.listen).await?;
    let private = OptionFuture::from(daemon.admin.map(bind))
        .await
        .transpose()?;
    let socket = ControlSocket::in_folder(&desk.environment.data_dir)?;
    let control = socket
        .bind()
        .await
        .context("cannot make the control socket")?;
    let addresses = Addresses {
        listen: public.local_addr()?,
        admin: private.as_ref().map(TcpListener::local_addr).transpose()?,
    };
    let _ = desk.addresses.set(addresses);
    // It stops after the workers, whose last endings it still sends.
    let stop_tracing = CancellationToken::new();
    let traces = tokio::spawn(telemetry::export_traces(desk.clone(), stop_tracing.clone()));

    let mut triggers = Triggers::start(&desk, connected);
    let crew = Crew::new(desk.clone(), stop.clone());
    tasks.spawn(listener::serve(
        public,
        public_routes(&desk, &triggers),
        stop.clone(),
    ));
    if let Some(private) = private {
        let routes = dashboard::router(desk.clone()).await?;
        tasks.spawn(listener::serve(private, routes, stop.clone()));
    }
    tasks.spawn(crew.clone().work());
    tasks.spawn(deliver(desk.clone(), stop.clone()));
    tasks.spawn(alerts::watch_store(desk.clone(), stop.clone()));
    tasks.spawn(chores::run(desk.clone(), stop.clone()));
    tasks.spawn(vitals::run(desk.clone(), crew, stop.clone()));
    let files = watch::Sender::new(files);
    let routes = admin::router(desk.clone()).merge(config_files::routes(files.subscribe()));
    let api = tokio::spawn(axum::serve(control, routes).into_future());
    announce_config(&desk).await;
    if people::is_held(&*desk.store).await == Ok(true) {
        tracing::warn!("{}", people::HELD);
    }
    let admin = addresses.admin.map(tracing::field::display);
    tracing::info!(listen = %addresses.listen, admin, version = env!("CARGO_PKG_VERSION"), "nightdesk is ready");
    tell_systemd(&[NotifyState::Ready]);

    loop {
        let renewal = renewal::Renewal::of(&desk);
        tokio::select! {
            () = renewal.change(&desk) => renewal::report(&desk, reconnect(&desk, &mut triggers).await).await,
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
            _ = hang_up.recv() => reload(&desk, &mut triggers, &files).await,
        }
    }

    tracing::info!("stopping");
    tell_systemd(&[NotifyState::Stopping]);
    stop.cancel();
    tasks.spawn(triggers.stop());
    tasks.close();
    if tokio::time::timeout(
        desk.parts().config.daemon.shutdown_grace.0 + LAST_CALL,
        tasks.wait(),
    )
    .await
    .is_err()
    {
        tracing::warn!("some work did not reach a checkpoint in time; the next start takes it up");
    }
    stop_tracing.cancel();
    let _ = tokio::time::timeout(LAST_CALL, join(chores::sign_off(&desk), traces)).await;
    api.abort();
    socket.remove();
    let _ = tokio::time::timeout(LAST_CALL, desk.store.close()).await;
    Ok(())
}

async fn deliver(desk: Arc<Desk>, stop: CancellationToken) {
    stop.run_until_cancelled(people::until_released(&*desk.store))
        .await;
    outbox::dispatch(desk, stop).await;
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    let bound = TcpListener::bind(address).await;
    bound.with_context(|| format!("cannot listen on {address}"))
}

/// These are read anew at each use, so a mistake in them would otherwise show only then.
fn check_settings(desk: &Desk, daemon: &DaemonConfig) -> Result<()> {
    if daemon.admin.is_some() {
        access::configured_token(&desk.environment, daemon)?;
        access::configured_url(&desk.environment, daemon)?;
    }
    if let Some(traces) = &daemon.traces {
        drop(traces.request(&desk.environment).context("daemon.traces")?);
    }
    Ok(())
}

/// A command without a daemon has the store for a moment, so a refusal is not final at once.
async fn open(config: Config, secrets: Secrets) -> Result<Arc<Desk>> {
    let mut tries = 30;
    loop {
        match Desk::open(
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

fn public_routes(desk: &Arc<Desk>, triggers: &Triggers) -> Router {
    let health = desk.store_trouble.subscribe();
    let healthz = async move || match *health.borrow() {
        None => (StatusCode::OK, "ok\n"),
        Some(_) => (StatusCode::SERVICE_UNAVAILABLE, "the store is failing\n"),
    };
    let in_time = async |request, next: middleware::Next| {
        tokio::time::timeout(SLOW_CLIENT, next.run(request))
            .await
            .map_err(|_| StatusCode::REQUEST_TIMEOUT)
    };
    let links = people::link::router(desk.clone()).layer(middleware::from_fn(in_time));
    triggers
        .hooks
        .router()
        .merge(links)
        .route("/healthz", get(healthz))
}

/// Makes the parts anew from the config in use, with secrets that have been renewed.
async fn reconnect(desk: &Arc<Desk>, triggers: &mut Triggers) -> Result<()> {
    let config = desk.parts().config.clone();
    let connected = triggers::connect_all(desk, &config)?;
    let parts = Parts::connect(config, Need::Everything, &desk.environment, &desk.store)?;
    desk.replace_parts(Arc::new(parts));
    triggers.replace(desk, connected).await;
    tracing::info!("a renewed secret is in use");
    Ok(())
}

/// Nothing changes unless all of the new config works.
async fn reload(desk: &Arc<Desk>, triggers: &mut Triggers, files: &watch::Sender<ConfigFiles>) {
    let now = NotifyState::monotonic_usec_now();
    tell_systemd(
        &[NotifyState::Reloading]
            .into_iter()
            .chain(now)
            .collect::<Vec<_>>(),
    );
    let prepare = || -> Result<_> {
        let old = desk.parts();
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
        desk.environment.commands.forget();
        check_settings(desk, &new.config.daemon)?;
        let connected = triggers::connect_all(desk, &new.config)?;
        Ok((
            Parts::connect(new.config, Need::Everything, &desk.environment, &desk.store)?,
            connected,
            read,
        ))
    };
    match prepare() {
        Ok((parts, connected, read)) => {
            desk.replace_parts(Arc::new(parts));
            files.send_replace(read);
            triggers.replace(desk, connected).await;
            desk.outages.forget();
            announce_config(desk).await;
            tracing::info!("the config is reloaded");
        }
        Err(error) => {
            let text =
                format!("The config was not reloaded, and the old one stays in use:\n{error:#}");
            tracing::error!("{text}");
            let _ = desk
                .commit([Alert::new(
                    format!("reload {}", desk.new_id()),
                    "The config was not reloaded",
                    text,
                )
                .raise(desk)])
                .await;
        }
    }
    tell_systemd(&[NotifyState::Ready]);
}

/// Wakes the runs that wait for something that a new config may have changed.
async fn announce_config(desk: &Desk) {
    let parts = desk.parts();
    let signals = parts
        .config
        .models
        .keys()
        .map(|name| keys::model_is_back(name))
        .chain([keys::config_changed()]);
    let _ = desk
        .commit(signals.map(Op::Signal).collect::<Vec<_>>())
        .await;
    desk.store.wakeups().runs.notify_one();
    desk.store.wakeups().outbox.notify_waiters();
    let _ = chores::report_orphans(desk).await;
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
