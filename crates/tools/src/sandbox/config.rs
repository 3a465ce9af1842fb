use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use nightdesk_core::problems::Problems;
use nightdesk_core::tool::{Offer, Reach, SideEffect};
use nightdesk_core::units::{Period, Size};
use nightdesk_host::environment::Environment;
use nightdesk_host::headers::check_variable_names;
use schemars::JsonSchema;
use serde::Deserialize;

use super::network::Network;
use super::plan::{Confinement, Quota};
use super::{Grants, Sandbox, shell};
use crate::hosts::HostPattern;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct SandboxConfig {
    /// What `shell` and `check` may do beyond working in the workspace, or "none" to run them
    /// unconfined; by default they read system folders and toolchains, and have no network.
    #[serde(default)]
    sandbox: Mode,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"`sandbox` is a table, or "none""#)]
enum Mode {
    Off(Off),
    On(Box<Allowance>),
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Off {
    None,
}

impl Default for Mode {
    fn default() -> Self {
        Self::On(Box::default())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
struct Allowance {
    /// The hosts that commands may reach through a proxy, such as "pypi.org", "*.example.com" or
    /// "localhost:5432"; true for every public one, or "unrestricted" for the machine's own network;
    /// default false.
    network: Hosts,
    /// What a checkout's `setup` may reach beyond `network`, in the same form; default true.
    setup_network: Hosts,
    /// Whether commands get namespaces of their own where the machine allows it; default true.
    namespaces: bool,
    /// Further files and folders that commands may read and run; default none.
    readable: Vec<PathBuf>,
    /// Further files and folders that commands may change; default none.
    writable: Vec<PathBuf>,
    /// Environment variables for commands, which the model can read; default none.
    env: BTreeMap<String, String>,
    /// How long one command may take; default "5m".
    timeout: Period,
    /// How much memory one command's processes may use together; default "2GiB".
    memory: Size,
    /// How many processes and threads one command may have at once; default 512.
    processes: usize,
    /// How much the workspace and a run's temporary files may hold together; default "20GiB".
    disk: Size,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            network: Hosts::Public(false),
            setup_network: Hosts::Public(true),
            namespaces: true,
            readable: Vec::new(),
            writable: Vec::new(),
            env: BTreeMap::new(),
            timeout: Period::seconds(300),
            memory: Size(2 << 30),
            processes: 512,
            disk: Size(20 << 30),
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = r#"true, false, a list of hosts or "unrestricted""#
)]
enum Hosts {
    Public(bool),
    Listed(Vec<String>),
    All(Unrestricted),
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unrestricted {
    Unrestricted,
}

impl Hosts {
    fn network(&self) -> Network {
        match self {
            Self::Public(false) => Network::CLOSED,
            Self::Public(true) => Network::Hosts(vec!["*".to_owned()]),
            Self::Listed(hosts) => Network::Hosts(hosts.clone()),
            Self::All(Unrestricted::Unrestricted) => Network::Unrestricted,
        }
    }

    fn check(&self, problems: &mut Problems) {
        for (index, host) in self.network().hosts().iter().enumerate() {
            if let Err(mistake) = host.parse::<HostPattern>() {
                problems.at(index).error(mistake);
            } else if ["localhost", "127.0.0.1", "[::1]"].contains(&host.as_str()) {
                problems.at(index).error(format!(
                    r#"a command has a loopback of its own; name the machine's port, as in "{host}:5432""#
                ));
            }
        }
    }
}

impl SandboxConfig {
    pub fn offers(&self) -> Vec<Offer> {
        vec![Offer::new(shell::NAME, SideEffect::Once, self.reach())]
    }

    pub fn reach(&self) -> Reach {
        match &self.sandbox {
            Mode::On(allowed)
                if allowed.network.network().is_closed() && allowed.writable.is_empty() =>
            {
                Reach::Workspace
            }
            _ => Reach::Outside,
        }
    }

    /// Whether it would use namespaces, on a machine that allows them.
    pub fn wants_namespaces(&self) -> bool {
        matches!(&self.sandbox, Mode::On(allowed) if allowed.namespaces)
    }

    pub fn check(&self, problems: &mut Problems) {
        let mut problems = problems.at("sandbox");
        let Mode::On(allowed) = &self.sandbox else {
            return problems.warning(
                "commands run unconfined: they can read the daemon's secrets and approve their own calls",
            );
        };
        allowed.network.check(&mut problems.at("network"));
        (allowed.setup_network).check(&mut problems.at("setup_network"));
        if allowed.timeout.0.is_zero() {
            problems.at("timeout").error("must be longer than zero");
        }
        if allowed.memory.0 < 16 << 20 {
            problems.at("memory").error(r#"must be at least "16MiB""#);
        }
        if allowed.disk.0 < 1 << 20 {
            problems.at("disk").error(r#"must be at least "1MiB""#);
        }
        if allowed.processes == 0 {
            problems.at("processes").error("must be at least 1");
        }
        for (key, paths) in [
            ("readable", &allowed.readable),
            ("writable", &allowed.writable),
        ] {
            for (index, _) in paths
                .iter()
                .enumerate()
                .filter(|(_, path)| path.starts_with("~"))
            {
                problems
                    .at(key)
                    .at(index)
                    .error("`~` is not expanded; write the whole path");
            }
        }
        check_variable_names(allowed.env.keys(), &mut problems.at("env"));
    }

    /// What is `hidden` stays out of reach even if it lies in a folder that commands may use.
    pub fn connect(&self, environment: &Environment, hidden: &[PathBuf]) -> Result<Sandbox> {
        let mut hidden: Vec<_> = hidden.iter().map(|path| environment.path(path)).collect();
        hidden.push(environment.data_dir.clone());
        hidden.extend(std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from));
        Ok(self.hiding(hidden, &environment.dir))
    }

    /// Relative grants start at `dir`.
    pub(super) fn hiding(&self, hidden: Vec<PathBuf>, dir: &Path) -> Sandbox {
        let (confinement, allowed) = match &self.sandbox {
            Mode::Off(Off::None) => {
                let allowed = Allowance {
                    network: Hosts::All(Unrestricted::Unrestricted),
                    ..Allowance::default()
                };
                (Confinement::None, allowed)
            }
            Mode::On(allowed) if allowed.namespaces => (Confinement::Namespaces, *allowed.clone()),
            Mode::On(allowed) => (Confinement::Kernel, *allowed.clone()),
        };
        let absolute =
            |paths: &[PathBuf]| -> Vec<_> { paths.iter().map(|path| dir.join(path)).collect() };
        Sandbox {
            confinement,
            network: allowed.network.network(),
            setup_network: allowed.setup_network.network(),
            hidden,
            quota: Quota {
                time: allowed.timeout.0,
                is_time_configured: true,
                memory: allowed.memory.0 as u64,
                processes: allowed.processes,
                disk: allowed.disk.0 as u64,
            },
            reach: self.offers()[0].reach,
            grants: Grants {
                network: false,
                readable: absolute(&allowed.readable),
                writable: absolute(&allowed.writable),
                env: allowed.env.into_iter().collect(),
                time: None,
            },
        }
    }
}
