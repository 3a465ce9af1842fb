//! What the daemon tells the launcher and the supervisor of a command.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::network::Network;
use super::paths::Paths;
use super::scratch::Scratch;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub arguments: Vec<String>,
    /// Its standard input.
    pub input: String,
    /// A real path.
    pub workspace: PathBuf,
    pub scratch: Scratch,
    pub env: Vec<(String, String)>,
    pub confinement: Confinement,
    pub paths: Paths,
    pub network: Network,
    /// The setting that would widen `network`.
    pub network_key: String,
    pub quota: Quota,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Confinement {
    /// Landlock and seccomp, inside namespaces.
    Namespaces,
    /// Landlock and seccomp alone.
    Kernel,
    /// Only the quota applies.
    None,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Quota {
    pub time: Duration,
    /// Whether `time` is that of `sandbox.timeout`.
    pub is_time_configured: bool,
    pub memory: u64,
    pub processes: usize,
    pub disk: u64,
}

/// Which sockets a command has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sockets {
    None,
    /// IP, on the machine's network.
    Machine,
    /// IP and Unix, in a network namespace. The broker makes each connection.
    Namespaced,
    /// TCP, on a loopback that the broker emulates.
    Emulated,
}

impl Plan {
    pub fn sockets(&self) -> Sockets {
        match (self.confinement, &self.network) {
            (Confinement::None, _) | (_, Network::Unrestricted) => Sockets::Machine,
            (Confinement::Namespaces, _) => Sockets::Namespaced,
            (Confinement::Kernel, _) => Sockets::Emulated,
        }
    }
}
