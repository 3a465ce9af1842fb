//! What the daemon tells the supervisor of a command.

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Grants;

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub arguments: Vec<String>,
    /// Its standard input.
    pub input: String,
    pub workspace: PathBuf,
    pub confinement: Confinement,
    pub grants: Grants,
    pub hidden: Vec<PathBuf>,
    pub quota: Quota,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Confinement {
    Kernel,
    /// Only the quota applies.
    None,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Quota {
    pub time: Duration,
    pub memory: u64,
    pub processes: usize,
}
