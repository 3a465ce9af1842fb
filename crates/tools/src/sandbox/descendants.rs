//! The supervisor's descendants. It adopts orphans, so no process of a command can leave them.

use std::path::Path;
use std::{fs, io};

use anyhow::{Result, ensure};
use rustix::io::Errno;
use rustix::process::{
    Pid, Signal, WaitOptions, getpgid, getpid, kill_process, set_child_subreaper, wait, waitpid,
};

#[derive(Default)]
pub struct Usage {
    /// Processes and threads.
    pub tasks: usize,
    pub memory: u64,
}

pub fn adopt_orphans() -> Result<()> {
    ensure!(
        Path::new("/proc/thread-self/children").exists(),
        "cannot keep track of a command's processes: the kernel lacks CONFIG_PROC_CHILDREN"
    );
    Ok(set_child_subreaper(Some(getpid()))?)
}

pub fn usage() -> Usage {
    let mut usage = Usage::default();
    visit(|member| {
        // A process picks its own name, and its first thread may end before the others.
        let threads = fs::read_dir(format!("/proc/{member}/task")).into_iter();
        let status = (threads.flatten().flatten())
            .filter_map(|thread| fs::read(thread.path().join("status")).ok())
            .map(|status| String::from_utf8_lossy(&status).into_owned())
            .find(|status| status.contains("\nRssAnon:"))
            .unwrap_or_default();
        let number = |key: &str| -> u64 {
            let value = status.lines().find_map(|line| line.strip_prefix(key));
            let digits = value.and_then(|value| value.split_whitespace().next());
            digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
        };
        usage.tasks += number("Threads:").max(1) as usize;
        usage.memory += (number("RssAnon:") + number("RssShmem:") + number("VmSwap:")) * 1024;
    });
    usage
}

/// `target` is as `kill` takes it: a process or thread, or a process group if negative.
pub fn require_member(target: i32) -> io::Result<()> {
    let mut is_member = false;
    visit(|member| {
        is_member |= match target {
            // The command has a session of its own, so its groups hold no outside process.
            ..-1 => getpgid(Some(member)).is_ok_and(|group| -group.as_raw_pid() == target),
            _ => Path::new(&format!("/proc/{member}/task/{target}")).exists(),
        };
    });
    match is_member {
        true => Ok(()),
        false => Err(Errno::SRCH.into()),
    }
}

/// `file` is as /proc shows it among a process's descriptors.
pub fn have_open(file: &Path) -> bool {
    let mut is_open = false;
    visit(|member| {
        let descriptors = fs::read_dir(format!("/proc/{member}/fd")).into_iter();
        let mut links = descriptors.flatten().flatten().map(|entry| entry.path());
        is_open = is_open || links.any(|link| link.read_link().is_ok_and(|it| it == file));
    });
    is_open
}

/// Collects the adopted processes that have ended.
pub fn reap_orphans(except: Pid) {
    for orphan in children(getpid())
        .into_iter()
        .filter(|child| *child != except)
    {
        let _ = waitpid(Some(orphan), WaitOptions::NOHANG);
    }
}

/// Returns when none is left.
pub fn end_all() {
    loop {
        visit(|member| _ = kill_process(member, Signal::KILL));
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some(_)) => {}
                Err(Errno::CHILD) => return,
                _ => break,
            }
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
}

fn visit(mut each: impl FnMut(Pid)) {
    let mut pending = children(getpid());
    while let Some(member) = pending.pop() {
        pending.extend(children(member));
        each(member);
    }
}

fn children(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{parent}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let lists: String = threads
        .filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok())
        .collect();
    let ids = lists
        .split_whitespace()
        .filter_map(|id| Pid::from_raw(id.parse().ok()?));
    ids.filter(|id| !id.is_init()).collect()
}
