//! The parent of a command. It confines the command, brokers its calls, keeps its limits and ends
//! its processes. With namespaces it is their first process.

use std::fs::File;
use std::io::{self, BufRead, Seek, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use nightdesk_core::tool::Lifespan;
use nightdesk_core::units::{Period, Size};
use nightdesk_host::process;
use nightdesk_host::workspace::Workspace;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{
    DumpableBehavior, Pid, PidfdFlags, Signal, getpid, kill_process_group, pidfd_open,
    set_dumpable_behavior, setsid,
};

use super::broker::Broker;
use super::connections::Connections;
use super::disk::DiskWatch;
use super::notes::Notes;
use super::plan::{Confinement, Plan, Quota};
use super::{caller, confine, descendants, handover};

/// The exit status of a command that passed a limit, as `timeout` has it.
const STOPPED: i32 = 124;
/// How often the processes and their memory are counted.
const USAGE_INTERVAL: Duration = Duration::from_millis(50);

pub fn supervise() -> Result<i32> {
    let line = io::stdin().lock().lines().next().context("no plan")??;
    let plan: Plan = serde_json::from_str(&line)?;
    keep_descriptors_back()?;
    if plan.confinement == Confinement::Namespaces {
        settle_in_namespaces()?;
    }
    descendants::adopt_orphans()?;
    let _busy = Workspace::new(plan.workspace.clone(), Lifespan::Lasting).occupy();
    let connections = Arc::new(Connections {
        routes: handover::open_routes(&plan.network, io::stdin())?,
        notes: Notes::default(),
        plan,
    });
    let mut disk = DiskWatch::new(&connections.plan);
    let ending = run(&connections, &mut disk);
    descendants::end_all();
    let status = match ending? {
        Ending::Exited(status) => code(status),
        Ending::Abandoned => STOPPED,
        Ending::Stopped(why) => {
            eprintln!("[Stopped: it {why}.]");
            STOPPED
        }
    };
    if status != 0 {
        if let Some(why) = disk.full_from_the_start() {
            eprintln!("[No file can be written, as {why}. Delete some first.]");
        }
        eprint!("{}", connections.notes.lines());
    }
    Ok(status)
}

fn settle_in_namespaces() -> Result<()> {
    // The command may trace processes, and must not trace this one.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    caller::copy_descriptor(getpid(), 0).context("pidfd_getfd is not allowed")?;
    Ok(())
}

/// Keeps from the command what the daemon's own parent left open, and the descriptor that
/// bubblewrap ran this program from.
fn keep_descriptors_back() -> io::Result<()> {
    for entry in std::fs::read_dir("/proc/self/fd")? {
        if let Ok(descriptor @ 3..) = entry?.file_name().to_string_lossy().parse() {
            // SAFETY: the call only sets a flag, and fails if the descriptor is not open.
            unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

enum Ending {
    Exited(ExitStatus),
    Stopped(String),
    /// Nobody waits for it any more.
    Abandoned,
}

fn run(connections: &Arc<Connections>, disk: &mut DiskWatch) -> Result<Ending> {
    let plan = &connections.plan;
    let may_write = disk.full_from_the_start().is_none();
    let mut command = command(plan, connections.routes.variables(), may_write)?;
    let mut spawn = || {
        let program = plan.arguments.first().map_or("", String::as_str);
        command
            .spawn()
            .map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied if plan.confinement != Confinement::None => anyhow!(
                    "cannot start `{program}`: {error}; if it lies outside the workspace, list its folder in `sandbox.readable`"
                ),
                _ => anyhow!("cannot start `{program}`: {error}"),
            })
    };
    let (mut child, broker) = match plan.confinement {
        Confinement::None => (spawn()?, None),
        Confinement::Kernel | Confinement::Namespaces => {
            confine::drop_capabilities()?;
            // Restrictions bind one thread and its offspring, so the supervisor stays free.
            let confined = || {
                let broker = Broker::new(confine::confine(plan)?, connections.clone());
                anyhow::Ok((spawn()?, Some(broker)))
            };
            thread::scope(|scope| scope.spawn(confined).join())
                .map_err(|_| anyhow!("confining the command panicked"))??
        }
    };
    let early = watch(&child, broker, plan.quota, disk);
    // Its leader is not reaped yet, so the group that we made still has this id.
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let status = child.wait()?;
    Ok(early?.unwrap_or(Ending::Exited(status)))
}

fn command(plan: &Plan, proxy: Vec<(&str, String)>, may_write: bool) -> Result<Command> {
    let mut command = process::command(&plan.arguments, &plan.workspace).into_std();
    command
        .envs(proxy)
        .envs(plan.env.iter().cloned())
        .stdin(input(&plan.input)?);
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            setsid()?;
            confine::limit_files(may_write)
        });
    }
    Ok(command)
}

/// A file and not a pipe, so that nothing has to wait for the command to read it.
fn input(text: &str) -> io::Result<Stdio> {
    if text.is_empty() {
        return Ok(Stdio::null());
    }
    let mut file = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    file.rewind()?;
    Ok(file.into())
}

/// Answers the command's brokered calls until it exits, or until there is a reason to end it early.
fn watch(
    child: &Child,
    mut broker: Option<Broker>,
    quota: Quota,
    disk: &mut DiskWatch,
) -> Result<Option<Ending>> {
    let leader = Pid::from_child(child);
    let (exit, parent_pipe) = (pidfd_open(leader, PidfdFlags::empty())?, io::stdin());
    let (began, mut counted) = (Instant::now(), Instant::now());
    loop {
        let mut events = [
            Some(exit.as_fd()),
            Some(parent_pipe.as_fd()),
            broker.as_ref().map(|broker| broker.listener.as_fd()),
        ]
        .map(|source| libc::pollfd {
            fd: source.map_or(-1, |source| source.as_raw_fd()),
            events: libc::POLLIN,
            revents: 0,
        });
        // SAFETY: the pointer and the length describe `events`.
        unsafe {
            libc::poll(
                events.as_mut_ptr(),
                events.len() as _,
                USAGE_INTERVAL.as_millis() as _,
            )
        };
        match (events.map(|event| event.revents), &mut broker) {
            ([(1..), _, _], _) => return Ok(disk.limit_passed().map(Ending::Stopped)),
            ([_, (1..), _], _) => return Ok(Some(Ending::Abandoned)),
            ([_, _, libc::POLLIN], Some(broker)) => broker.answer(),
            _ => {}
        }
        if counted.elapsed() >= USAGE_INTERVAL {
            counted = Instant::now();
            descendants::reap_orphans(leader);
            let passed = limit_passed(quota, began.elapsed(), &descendants::usage());
            if let Some(why) = passed.or_else(|| disk.limit_passed()) {
                return Ok(Some(Ending::Stopped(why)));
            }
        }
    }
}

fn limit_passed(quota: Quota, elapsed: Duration, usage: &descendants::Usage) -> Option<String> {
    if elapsed > quota.time {
        let key = quota.is_time_configured.then_some(" (`sandbox.timeout`)");
        let (time, key) = (Period(quota.time), key.unwrap_or_default());
        Some(format!("timed out after {time}{key}"))
    } else if usage.tasks > quota.processes {
        Some(format!(
            "had more than {} processes and threads (`sandbox.processes`)",
            quota.processes
        ))
    } else if usage.memory > quota.memory {
        Some(format!(
            "used more than {} of memory (`sandbox.memory`)",
            Size(quota.memory as usize)
        ))
    } else {
        None
    }
}

/// The exit status as a shell reports it: 128 plus the signal, if one ended it.
pub(super) fn code(status: ExitStatus) -> i32 {
    status
        .code()
        .unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
