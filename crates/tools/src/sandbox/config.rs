use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use nightdesk_core::problems::Problems;
use nightdesk_core::tool::{Offer, Reach, SideEffect};
use nightdesk_core::units::{Period, Size};
use nightdesk_host::environment::Environment;
use nightdesk_host::headers::check_variable_names;
use schemars::JsonSchema;
use serde::Deserialize;

use super::plan::{Confinement, Quota};
use super::{Grants, Sandbox, shell};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct SandboxConfig {
    /// What `shell` and `check` may do beyond working in the workspace, or "none" to run them
    /// unconfined; by default they read system folders and have no network.
    #[serde(default)]
    sandbox: Mode,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"`sandbox` is a table, or "none""#)]
enum Mode {
    Off(Off),
    On(Allowance),
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Off {
    None,
}

impl Default for Mode {
    fn default() -> Self {
        Self::On(Allowance::default())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
struct Allowance {
    /// Whether commands may use the network, this machine's ports included; default false.
    network: bool,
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
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            network: false,
            readable: Vec::new(),
            writable: Vec::new(),
            env: BTreeMap::new(),
            timeout: Period::seconds(300),
            memory: Size(2 << 30),
            processes: 512,
        }
    }
}

impl SandboxConfig {
    pub fn offers(&self) -> Vec<Offer> {
        vec![Offer::new(shell::NAME, SideEffect::Once, self.reach())]
    }

    pub fn reach(&self) -> Reach {
        match &self.sandbox {
            Mode::On(allowed) if !allowed.network && allowed.writable.is_empty() => {
                Reach::Workspace
            }
            _ => Reach::Outside,
        }
    }

    pub fn check(&self, problems: &mut Problems) {
        let mut problems = problems.at("sandbox");
        let Mode::On(allowed) = &self.sandbox else {
            return problems.warning(
                "commands run unconfined: they can read the daemon's secrets and approve their own calls",
            );
        };
        if allowed.timeout.0.is_zero() {
            problems.at("timeout").error("must be longer than zero");
        }
        if allowed.memory.0 < 16 << 20 {
            problems.at("memory").error(r#"must be at least "16MiB""#);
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
        let (confinement, allowed) = match &self.sandbox {
            Mode::Off(Off::None) => (Confinement::None, Allowance::default()),
            Mode::On(allowed) => (Confinement::Kernel, allowed.clone()),
        };
        let absolute = |paths: &[PathBuf]| -> Vec<_> {
            paths.iter().map(|path| environment.path(path)).collect()
        };
        let mut hidden = absolute(hidden);
        hidden.push(environment.data_dir.clone());
        hidden.extend(std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from));
        Ok(Sandbox {
            confinement,
            hidden,
            quota: Quota {
                time: allowed.timeout.0,
                memory: allowed.memory.0 as u64,
                processes: allowed.processes,
            },
            reach: self.offers()[0].reach,
            grants: Grants {
                network: allowed.network,
                readable: absolute(&allowed.readable),
                writable: absolute(&allowed.writable),
                env: allowed.env.into_iter().collect(),
                time: None,
            },
        })
    }
}
