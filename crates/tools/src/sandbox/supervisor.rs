//! The two processes between the daemon and a command.
//!
//! The launcher is killed outright when its call is cancelled or the daemon dies. The supervisor,
//! its child, then sees its input close, and lives just long enough to clean up.

use std::fs::File;
use std::io::{self, BufRead, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, anyhow};
use nightdesk_core::tool::Lifespan;
use nightdesk_core::units::{Period, Size};
use nightdesk_host::private::private_temp_dir;
use nightdesk_host::process;
use nightdesk_host::workspace::Workspace;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open, setsid};

use super::paths::Paths;
use super::plan::{Confinement, Plan, Quota};
use super::{broker, confine, descendants};
use crate::job::{Job, THIS_BINARY};

/// The exit status of a command that passed a limit, as `timeout` has it.
const STOPPED: i32 = 124;
/// How often the processes and their memory are counted.
const USAGE_INTERVAL: Duration = Duration::from_millis(50);

pub fn launch() -> Result<i32> {
    let mut supervisor = Command::new(THIS_BINARY)
        .arg0("nightdesk")
        .arg(<&str>::from(Job::Supervise))
        .process_group(0)
        .stdin(Stdio::piped())
        .spawn()?;
    let mut parent_pipe = supervisor
        .stdin
        .take()
        .context("no pipe to the supervisor")?;
    io::copy(&mut io::stdin(), &mut parent_pipe)?;
    parent_pipe.write_all(b"\n")?;
    Ok(code(supervisor.wait()?))
}

pub fn supervise() -> Result<i32> {
    let line = io::stdin().lock().lines().next().context("no plan")??;
    let plan: Plan = serde_json::from_str(&line)?;
    descendants::adopt_orphans()?;
    let _busy = Workspace::new(plan.workspace.clone(), Lifespan::Lasting).occupy();
    let scratch = private_temp_dir("nightdesk-")?.keep();
    let ending = run(&plan, &scratch);
    descendants::end_all();
    let _ = Workspace::new(scratch, Lifespan::PerRun).remove();
    match ending? {
        Ending::Exited(status) => Ok(code(status)),
        Ending::Abandoned => Ok(STOPPED),
        Ending::Stopped(why) => {
            eprintln!("[Stopped: it {why}.]");
            Ok(STOPPED)
        }
    }
}

enum Ending {
    Exited(ExitStatus),
    Stopped(String),
    /// Nobody waits for it any more.
    Abandoned,
}

fn run(plan: &Plan, scratch: &Path) -> Result<Ending> {
    let paths = Paths::of(plan, scratch);
    let mut command = command(plan, &paths, scratch)?;
    let mut spawn = || {
        let program = plan.arguments.first().map_or("", String::as_str);
        command
            .spawn()
            .with_context(|| format!("cannot start `{program}`"))
    };
    let (mut child, listener) = match plan.confinement {
        Confinement::None => (spawn()?, None),
        Confinement::Kernel => {
            confine::drop_capabilities()?;
            // Restrictions bind one thread and its offspring, so the supervisor stays free.
            let confined = || {
                let listener = confine::confine(&paths, plan.grants.network)?;
                anyhow::Ok((spawn()?, Some(listener)))
            };
            thread::scope(|scope| scope.spawn(confined).join())
                .map_err(|_| anyhow!("confining the command panicked"))??
        }
    };
    let early = watch(&child, listener.as_ref(), &paths, plan.quota);
    // Its leader is not reaped yet, so the group that we made still has this id.
    let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
    let status = child.wait()?;
    Ok(early?.unwrap_or(Ending::Exited(status)))
}

fn command(plan: &Plan, paths: &Paths, scratch: &Path) -> Result<Command> {
    let mut command = process::command(&plan.arguments, &plan.workspace).into_std();
    if plan.confinement == Confinement::Kernel {
        // A shell would pick a program that it cannot run over a later one that it can.
        let search = env::var_os("PATH").unwrap_or_default();
        let usable = env::split_paths(&search).filter(|folder| paths.can_list(folder));
        let usable = usable.chain(["/usr/bin".into(), "/bin".into()]);
        let home = plan.workspace.join(Workspace::HOME);
        command
            .env("PATH", env::join_paths(usable)?)
            .env("HOME", if home.is_dir() { &home } else { scratch })
            .env("GIT_CONFIG_NOSYSTEM", "1");
    }
    command
        .env("TMPDIR", scratch)
        .envs(plan.grants.env.iter().cloned())
        .stdin(input(&plan.input)?);
    let memory = plan.quota.memory;
    // SAFETY: the closure makes system calls only, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            setsid()?;
            confine::limit_resources(memory)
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
    listener: Option<&OwnedFd>,
    paths: &Paths,
    quota: Quota,
) -> Result<Option<Ending>> {
    let leader = Pid::from_child(child);
    let (exit, parent_pipe) = (pidfd_open(leader, PidfdFlags::empty())?, io::stdin());
    let (began, mut counted) = (Instant::now(), Instant::now());
    loop {
        let mut events = [
            Some(exit.as_fd()),
            Some(parent_pipe.as_fd()),
            listener.map(AsFd::as_fd),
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
        match (events.map(|event| event.revents), listener) {
            ([(1..), _, _], _) => return Ok(None),
            ([_, (1..), _], _) => return Ok(Some(Ending::Abandoned)),
            ([_, _, libc::POLLIN], Some(listener)) => broker::answer(listener, paths),
            _ => {}
        }
        if counted.elapsed() >= USAGE_INTERVAL {
            counted = Instant::now();
            descendants::reap_orphans(leader);
            if let Some(why) = limit_passed(quota, began.elapsed(), &descendants::usage()) {
                return Ok(Some(Ending::Stopped(why)));
            }
        }
    }
}

fn limit_passed(quota: Quota, elapsed: Duration, usage: &descendants::Usage) -> Option<String> {
    if elapsed > quota.time {
        Some(format!("timed out after {}", Period(quota.time)))
    } else if usage.tasks > quota.processes {
        Some(format!(
            "had more than {} processes and threads",
            quota.processes
        ))
    } else if usage.memory > quota.memory {
        Some(format!(
            "used more than {} of memory",
            Size(quota.memory as usize)
        ))
    } else {
        None
    }
}

/// The exit status as a shell reports it: 128 plus the signal, if one ended it.
fn code(status: ExitStatus) -> i32 {
    status
        .code()
        .unwrap_or_else(|| 128 + status.signal().unwrap_or(0))
}
