//! Reaches the control API: through a running daemon's socket, or else in this process.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use axum::http::{Method, StatusCode, header};
use bytes::Bytes;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use nightdesk_config::Config;
use nightdesk_control::admin::config_files::ConfigInUse;
use nightdesk_control::admin::socket::ControlSocket;
use nightdesk_control::admin::{self, Caller};
use nightdesk_control::api_error::ApiError;
use nightdesk_control::app::{App, Need};
use nightdesk_core::secrets::Secrets;
use nightdesk_host::clock::SystemClock;
use nightdesk_store::OpenError;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{INSTALLED_CONFIG, print, same_config};

/// For a daemon that is starting, or another command that has the store.
const PATIENCE: Duration = Duration::from_secs(10);
/// The host is never looked up.
const API: &str = "http://nightdesk/api";
const NO_ANSWER: &str = "the daemon did not answer";

pub struct Client {
    http: reqwest::Client,
    way: Way,
    /// Says which file has changed since the daemon read it.
    staleness: Option<String>,
    warning: Once,
}

enum Way {
    Daemon { _socket: ControlSocket },
    Local(Arc<App>),
}

impl Client {
    fn new(http: reqwest::Client, way: Way) -> Self {
        Self {
            http,
            way,
            staleness: None,
            warning: Once::new(),
        }
    }

    pub async fn open(config: Config, need: Need<'_>, secrets: Secrets) -> Result<Self> {
        let began = Instant::now();
        loop {
            if let Some(client) = Self::of_daemon(&config).await? {
                return Ok(client);
            }
            act_as_owner(&config)?;
            match App::open(config.clone(), need, secrets.clone(), Arc::new(SystemClock)).await {
                Err(error)
                    if began.elapsed() < PATIENCE
                        && matches!(error.downcast_ref(), Some(OpenError::InUse)) =>
                {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                opened => {
                    let app = opened?;
                    return Ok(Self::new(app.environment.http.clone(), Way::Local(app)));
                }
            }
        }
    }

    /// `None` if no daemon is running. One that runs on another file is an error.
    pub async fn of_daemon(config: &Config) -> Result<Option<Self>> {
        Self::of_daemon_in(&config.data_dir(), &config.file).await
    }

    /// For a config file that has been edited since its daemon read it, and no longer loads.
    pub async fn of_daemon_despite_mistakes(file: &Path) -> Option<Self> {
        let data_dir = nightdesk_config::likely_data_dir(file)?;
        Self::of_daemon_in(&data_dir, file).await.ok()?
    }

    async fn of_daemon_in(data_dir: &Path, file: &Path) -> Result<Option<Self>> {
        let denied = || {
            format!(
                "cannot reach the daemon in {}; run this as its user, or with sudo",
                data_dir.display()
            )
        };
        let socket = match ControlSocket::in_folder(data_dir) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened.with_context(denied)?,
        };
        if !socket.is_served().await.with_context(denied)? {
            return Ok(None);
        }
        // No certificates are loaded, as nothing on the socket uses TLS.
        let http = reqwest::Client::builder()
            .unix_socket(socket.path())
            .tls_certs_only([])
            .build()?;
        let mut client = Self::new(http, Way::Daemon { _socket: socket });
        if let Some(in_use) = client.config_in_use().await? {
            same_config::require_same_file(file, &in_use)?;
            client.staleness = same_config::staleness(&in_use);
        }
        Ok(Some(client))
    }

    /// `None` from an older daemon, which runs on between an upgrade and its restart.
    async fn config_in_use(&self) -> Result<Option<ConfigInUse>> {
        let response = self.http.get(format!("{API}/config")).send().await;
        let response = response.context(NO_ANSWER)?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        Ok(response.error_for_status()?.json().await?)
    }

    fn mind_staleness(&self, path: &str) -> Result<(), ApiError> {
        match self.staleness.as_ref().filter(|_| path != "reload") {
            Some(why) if same_config::depends_on_config(path) => return Err(ApiError::usage(why)),
            Some(why) => self
                .warning
                .call_once(|| print::complain(&format!("warning: {why}"))),
            None => {}
        }
        Ok(())
    }

    /// The store's desk, if no daemon is running.
    pub fn app(&self) -> Option<&Arc<App>> {
        match &self.way {
            Way::Local(app) => Some(app),
            Way::Daemon { .. } => None,
        }
    }

    /// Closes the store, if this process opened it.
    pub async fn close(&self) {
        if let Some(app) = self.app() {
            app.store.close().await;
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.call(Method::GET, path, query, Bytes::new()).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(Method::POST, path, &(), serde_json::to_vec(body)?.into())
            .await
    }

    /// A running daemon's answer, to be read a piece at a time.
    pub async fn download(&self, path: &str) -> Result<reqwest::Response> {
        ensure!(self.app().is_none(), "no daemon is running");
        self.mind_staleness(path)?;
        let response = self.http.get(format!("{API}/{path}")).send().await;
        Ok(response.context(NO_ANSWER)?.error_for_status()?)
    }

    /// `path` is what follows `/api/`.
    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        query: &impl Serialize,
        body: Bytes,
    ) -> Result<T> {
        let url = format!("{API}/{path}");
        let request = self.http.request(method, url).query(query).body(body);
        self.mind_staleness(path)?;
        Ok(serde_json::from_slice(&self.send(request).await?)?)
    }

    async fn send(&self, request: reqwest::RequestBuilder) -> Result<Bytes> {
        let user = ["SUDO_USER", "USER"]
            .iter()
            .find_map(|name| std::env::var(name).ok());
        let user = user.unwrap_or_else(|| format!("uid-{}", rustix::process::getuid().as_raw()));
        let request = request
            .header(header::CONTENT_TYPE, "application/json")
            .header(Caller::HEADER, format!("cli:{}", user.escape_default()))
            .build()?;
        let (status, body) = match &self.way {
            Way::Daemon { .. } => {
                let response = self.http.execute(request).await.context(NO_ANSWER)?;
                (response.status(), response.bytes().await?)
            }
            Way::Local(app) => {
                let request = axum::http::Request::<reqwest::Body>::try_from(request)?;
                let response = TowerToHyperService::new(admin::router(app.clone()))
                    .call(request)
                    .await?;
                (
                    response.status(),
                    axum::body::to_bytes(response.into_body(), usize::MAX).await?,
                )
            }
        };
        if !status.is_success() {
            let said = serde_json::from_slice::<Value>(&body)
                .ok()
                .and_then(|json| Some(json["error"].as_str()?.to_owned()));
            bail!(ApiError::new(
                status,
                said.unwrap_or_else(|| format!("{status} {}", String::from_utf8_lossy(&body)))
            ));
        }
        Ok(body)
    }
}

/// A name or id as one segment of a path.
pub fn segment(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// The user and group that own `data_dir`, if this is root and they are not.
pub fn other_owner(config: &Config) -> Result<Option<(libc::uid_t, libc::gid_t)>> {
    if !rustix::process::geteuid().is_root() {
        return Ok(None);
    }
    let data_dir = config.data_dir();
    match data_dir.metadata() {
        Err(_) if config.file == Path::new(INSTALLED_CONFIG) => {
            bail!(
                "{} does not exist yet; start the service once, with `systemctl start nightdesk`",
                data_dir.display()
            )
        }
        Ok(folder) if folder.uid() != 0 => Ok(Some((folder.uid(), folder.gid()))),
        _ => Ok(None),
    }
}

/// Root becomes the store's owner first, so that it leaves no file that the service cannot open.
pub fn act_as_owner(config: &Config) -> Result<()> {
    let Some((user, group)) = other_owner(config)? else {
        return Ok(());
    };
    // SAFETY: these calls take no pointer but a null one, and the C library applies them to every thread.
    let has_changed = unsafe {
        libc::setgroups(0, std::ptr::null()) == 0
            && libc::setgid(group) == 0
            && libc::setuid(user) == 0
    };
    match has_changed {
        true => Ok(()),
        false => Err(io::Error::last_os_error()).context("cannot become the owner of the store"),
    }
}
