//! `[daemon]`

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use nightdesk_core::problems::Problems;
use nightdesk_core::run::SharedLimits;
use nightdesk_core::units::{Period, Size};
use nightdesk_host::setting::Setting;
use schemars::JsonSchema;
use serde::Deserialize;

use super::names::Names;
use super::{Config, ReportConfig, TracesConfig};

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DaemonConfig {
    /// The public address, for `/hooks/*`, `/approvals/*` and `/healthz`. Default: the variable `NIGHTDESK_DEFAULT_LISTEN`, else "127.0.0.1:8080", or port 8081 if a model's server has that one.
    #[schemars(extend("format" = "address"))]
    pub listen: SocketAddr,
    /// The address of the dashboard, the API and `/metrics`. Default: off.
    #[schemars(extend("format" = "address"))]
    pub admin: Option<SocketAddr>,
    /// The URL under which people reach `admin`, if that is by a name or through a proxy. Default: none.
    pub admin_url: Option<Setting>,
    /// The token for `admin`, of 16 characters or more. Default: a random one, kept in the store.
    pub admin_token: Option<Setting>,
    /// The URL under which people reach `listen`. With it, requests for approval carry a link.
    pub public_url: Option<Setting>,
    /// The folder for the store, workspaces and the control socket. Default: "data".
    pub data_dir: PathBuf,
    /// A PostgreSQL URL, for several daemons that share their work. Default: a store in `data_dir`.
    pub database: Option<Setting>,
    /// How many runs work at once. Default: 32.
    #[schemars(range(min = 1, max = 100_000))]
    pub workers: usize,
    /// With this many unfinished runs, new events are turned away. Default: 100,000.
    #[schemars(range(min = 1))]
    pub backlog: u64,
    /// What all agents together may spend in a day, on all nodes.
    pub limits: SharedLimits,
    /// How long ended runs are kept. Default: "30d".
    pub retention: Period,
    /// The channels that hear of failures. Default: the log.
    pub alerts: Vec<String>,
    /// After an alert, others of its kind are gathered for this long into one. Default: "10m".
    pub alert_window: Period,
    /// How long a trigger may fail before it raises an alert. Default: "5m".
    pub alert_after: Period,
    /// How long a delivery is retried before it is dead. Default: "1d".
    pub retry_deliveries_for: Period,
    /// A URL that is fetched while the daemon is well, so that a monitor can miss it. Default: none.
    pub heartbeat: Option<Setting>,
    /// How often `heartbeat` is fetched. Default: "1m".
    pub heartbeat_every: Period,
    /// How long a call that must not be repeated may go on after SIGTERM. Default: "25s".
    pub shutdown_grace: Period,
    /// With `database`: the largest workspace that follows its run to another node. Default: "16MiB".
    pub max_workspace: Size,
    /// An OpenTelemetry collector that gets a trace of each run. Default: none.
    pub traces: Option<TracesConfig>,
    /// Sends what `nightdesk report` prints on a schedule. Default: never.
    pub report: Option<ReportConfig>,
}

impl Default for DaemonConfig {
    fn default() -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 8080).into(),
            admin: None,
            admin_url: None,
            admin_token: None,
            public_url: None,
            data_dir: "data".into(),
            database: None,
            workers: 32,
            backlog: 100_000,
            limits: SharedLimits::default(),
            retention: Period::seconds(30 * 24 * 60 * 60),
            alerts: Vec::new(),
            alert_window: Period::seconds(10 * 60),
            alert_after: Period::seconds(5 * 60),
            retry_deliveries_for: Period::seconds(24 * 60 * 60),
            heartbeat: None,
            heartbeat_every: Period::seconds(60),
            shutdown_grace: Period::seconds(25),
            max_workspace: Size(16 << 20),
            traces: None,
            report: None,
        }
    }
}

impl DaemonConfig {
    pub(super) fn check(&self, config: &Config, names: &Names, problems: &mut Problems) {
        names.require_fixed_channels(config, &self.alerts, &mut problems.at("alerts"));
        for (key, url) in [
            ("admin_url", self.admin_url.as_ref()),
            ("public_url", self.public_url.as_ref()),
            ("heartbeat", self.heartbeat.as_ref()),
            ("traces", self.traces.as_ref().map(|traces| &traces.url)),
        ] {
            if let Some(url) = url {
                url.check_url(&mut problems.at(key));
            }
        }
        if let Some(usd) = self.limits.usd_per_day {
            let mut problems = problems.at("limits");
            if usd.0 <= 0 {
                problems.at("usd_per_day").error("it must be above zero");
            }
            let agents = config.agents.keys().map(String::as_str);
            super::agent::require_prices(agents, config, &mut problems);
        }
        if let Some(report) = &self.report {
            let mut problems = problems.at("report");
            report.check(&mut problems);
            names.require_fixed_channels(config, &report.deliver, &mut problems.at("deliver"));
        }
        if self.admin == Some(self.listen) && self.listen.port() != 0 {
            problems.at("admin").error("it must differ from `listen`");
        }
    }
}
