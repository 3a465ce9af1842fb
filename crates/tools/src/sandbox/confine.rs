//! Takes rights away from the calling thread, and from all that it starts.

use std::io;
use std::os::fd::OwnedFd;

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, Scope, path_beneath_rules,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::paths::Paths;
use super::plan::{Confinement, Plan, Sockets};
use super::syscalls;

/// Linux 5.19. What later versions add, the system call filter covers too.
const REQUIRED: ABI = ABI::V2;
const WANTED: ABI = ABI::V9;
const MAX_FILE_SIZE: u64 = 4 << 30;

/// Returns the descriptor on which the calls for the broker arrive.
pub(super) fn confine(plan: &Plan) -> Result<OwnedFd> {
    let has_namespaces = plan.confinement == Confinement::Namespaces;
    let confined = restrict_files(&plan.paths, CompatLevel::HardRequirement)
        .context("Landlock is not available")
        .and_then(|()| {
            syscalls::restrict(plan.sockets(), has_namespaces).context("seccomp is not available")
        });
    confined.context(
        "the kernel cannot confine commands; that takes Linux 5.19 or later with Landlock and \
         seccomp allowed, or else `sandbox = \"none\"`",
    )
}

/// For our own code that parses a stranger's file: no files, network or other processes, as far as
/// this kernel can enforce that.
pub fn confine_parser(memory: u64) -> Result<()> {
    limit_files(true)?;
    limit(Resource::Data, memory)?;
    drop_capabilities()?;
    let _ = restrict_files(&Paths::default(), CompatLevel::BestEffort);
    let _ = syscalls::restrict(Sockets::None, false);
    Ok(())
}

fn restrict_files(paths: &Paths, level: CompatLevel) -> Result<(), RulesetError> {
    let all = AccessFs::from_all(WANTED);
    let write = all & !(AccessFs::MakeBlock | AccessFs::MakeChar | AccessFs::IoctlDev);
    Ruleset::default()
        .set_compatibility(level)
        .handle_access(AccessFs::from_all(REQUIRED))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(all)?
        .scope(Scope::from_all(WANTED))?
        .create()?
        .add_rules(path_beneath_rules(
            &paths.readable,
            AccessFs::from_read(WANTED),
        ))?
        .add_rules(path_beneath_rules(&paths.listable, AccessFs::ReadDir))?
        .add_rules(path_beneath_rules(&paths.writable, write))?
        .add_rules(path_beneath_rules(&paths.private, write))?
        .add_rules(path_beneath_rules(&paths.devices, all))?
        .restrict_self()
        .map(drop)
}

/// A daemon that runs as root must not pass root's powers on.
pub(super) fn drop_capabilities() -> io::Result<()> {
    if capabilities(None)?.permitted.is_empty() {
        // A hardened unit may forbid the next call.
        return Ok(());
    }
    let none = CapabilitySets {
        effective: CapabilitySet::empty(),
        permitted: CapabilitySet::empty(),
        inheritable: CapabilitySet::empty(),
    };
    Ok(set_capabilities(None, none)?)
}

/// Allocates nothing, so it may run between fork and exec.
pub(super) fn limit_files(may_write: bool) -> io::Result<()> {
    limit(Resource::Fsize, if may_write { MAX_FILE_SIZE } else { 0 })?;
    limit(Resource::Core, 0)
}

fn limit(resource: Resource, wanted: u64) -> io::Result<()> {
    let most = getrlimit(resource).maximum;
    let maximum = Some(most.map_or(wanted, |most| most.min(wanted)));
    let current = maximum;
    Ok(setrlimit(resource, Rlimit { current, maximum })?)
}
