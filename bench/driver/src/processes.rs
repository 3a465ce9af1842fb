//! The processes of one system: starting them, what they use, and stopping them by their ids.

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process, set_parent_process_death_signal};
use tokio::process::{Child, Command};

/// The unit of CPU time in `/proc`, on every Linux.
const TICK: Duration = Duration::from_millis(10);
const TIME_TO_STOP: Duration = Duration::from_secs(30);

/// Dropping it kills them.
#[derive(Default)]
pub struct Processes(Vec<Child>);

struct Stat {
    pid: u32,
    parent: u32,
    /// With those of its children that have ended.
    ticks: u32,
}

impl Processes {
    pub fn spawn(&mut self, mut command: Command, log: &Path) -> Result<()> {
        let log = File::options().create(true).append(true).open(log)?;
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .kill_on_drop(true);
        // SAFETY: the closure makes one system call and allocates nothing.
        unsafe {
            command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?));
        }
        let child = command.spawn();
        let program = command.as_std().get_program().display();
        self.0
            .push(child.with_context(|| format!("cannot start {program}"))?);
        Ok(())
    }

    pub fn require_running(&mut self) -> Result<()> {
        for child in &mut self.0 {
            if let Some(status) = child.try_wait()? {
                bail!("one of its processes ended with {status}");
            }
        }
        Ok(())
    }

    /// Last started, first stopped.
    pub async fn stop(mut self) -> Result<()> {
        while let Some(mut child) = self.0.pop() {
            let pid = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
            if let Some(pid) = pid.filter(|pid| !pid.is_init()) {
                kill_process(pid, Signal::INT)?;
            }
            if tokio::time::timeout(TIME_TO_STOP, child.wait())
                .await
                .is_err()
            {
                eprintln!("  a process would not stop, and was killed");
                child.kill().await?;
            }
        }
        Ok(())
    }

    /// User and system time so far.
    pub fn cpu(&self) -> Duration {
        self.family().iter().map(|stat| TICK * stat.ticks).sum()
    }

    /// Proportional set size, in bytes, so that pages which the processes share count once.
    pub fn memory(&self) -> u64 {
        self.sum("smaps_rollup", "Pss:")
    }

    /// The kernel's record of the highest resident set size, in bytes, which misses no short peak.
    pub fn high_water_mark(&self) -> u64 {
        self.sum("status", "VmHWM:")
    }

    fn sum(&self, file: &str, field: &str) -> u64 {
        let kibibytes = |stat: &Stat| -> Option<u64> {
            let text = fs::read_to_string(format!("/proc/{}/{file}", stat.pid)).ok()?;
            let line = text.lines().find_map(|line| line.strip_prefix(field))?;
            line.split_whitespace().next()?.parse().ok()
        };
        self.family().iter().filter_map(kibibytes).sum::<u64>() * 1024
    }

    /// The children and all their descendants.
    fn family(&self) -> Vec<Stat> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut others: Vec<Stat> = entries
            .filter_map(|entry| stat(entry.file_name().to_str()?.parse().ok()?))
            .collect();
        let mut family: Vec<Stat> = self
            .0
            .iter()
            .filter_map(|child| stat(child.id()?))
            .collect();
        let mut next = 0;
        while let Some(&Stat { pid, .. }) = family.get(next) {
            family.extend(others.extract_if(.., |other| other.parent == pid));
            next += 1;
        }
        family
    }
}

/// See proc_pid_stat(5); fields are counted here from the one after the command's name.
fn stat(pid: u32) -> Option<Stat> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<&str> = text.rsplit_once(") ")?.1.split(' ').collect();
    let number = |index: usize| fields.get(index)?.parse::<u32>().ok();
    Some(Stat {
        pid,
        parent: number(1)?,
        ticks: (11..=14).map(number).sum::<Option<u32>>()?,
    })
}
