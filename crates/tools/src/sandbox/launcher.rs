//! The first of the two processes between the daemon and a command. It stays outside the
//! namespaces, and is the command's proxy.
//!
//! It is killed outright when its call is cancelled or the daemon dies. The supervisor then sees
//! its input close, and lives just long enough to clean up.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use anyhow::{Context, Result};
use rustix::io::{FdFlags, fcntl_setfd};

use super::plan::{Confinement, Plan};
use super::proxy::Proxy;
use super::{handover, namespaces, supervisor};
use crate::job::{Job, THIS_BINARY};

pub fn launch() -> Result<i32> {
    let mut line = String::new();
    io::stdin().read_to_string(&mut line)?;
    let plan: Plan = serde_json::from_str(&line)?;
    let (mut ours, theirs) = UnixStream::pair()?;
    let mut child = start_supervisor(&plan, theirs).context("cannot start the supervisor")?;
    // If these fail the supervisor has ended, and it or bubblewrap has said why.
    let listeners = writeln!(ours, "{line}").and_then(|()| handover::receive(&ours));
    let Ok(listeners) = listeners else {
        drop(ours);
        child.wait()?;
        return Ok(crate::job::FAILED);
    };
    let proxy = Proxy::start(&plan, listeners)?;
    let status = child.wait()?;
    if !status.success() {
        eprint!("{}", proxy.notes.lines());
    }
    Ok(supervisor::code(status))
}

fn start_supervisor(plan: &Plan, input: UnixStream) -> io::Result<Child> {
    let start = |command: &mut Command| {
        let command = command.arg(<&str>::from(Job::Supervise)).process_group(0);
        command.stdin(OwnedFd::from(input)).spawn()
    };
    if plan.confinement != Confinement::Namespaces {
        return start(Command::new(THIS_BINARY).arg0("nightdesk"));
    }
    // Inside, `THIS_BINARY` would be bubblewrap.
    let binary = File::open(THIS_BINARY)?;
    fcntl_setfd(&binary, FdFlags::empty())?;
    start(namespaces::command(plan)?.arg(format!("/proc/self/fd/{}", binary.as_raw_fd())))
}
