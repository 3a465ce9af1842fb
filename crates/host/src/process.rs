//! Runs a program so that it cannot hang the caller, flood it or leave children behind.

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nightdesk_core::job::Exit;
use nightdesk_core::text::excerpt;
use nightdesk_core::units::Period;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process_group, pidfd_open};
use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

/// The variables that a child inherits. The rest may hold secrets.
const INHERITED: [&str; 5] = ["PATH", "HOME", "LANG", "LC_ALL", "TZ"];
/// How long to go on reading from a process that left the group and kept the pipes.
const DRAIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    /// Bytes kept of each of stdout and stderr; the rest is read and dropped.
    pub output: usize,
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Captured,
    pub stderr: Captured,
}

impl Finished {
    /// One line about an unwelcome exit.
    pub fn complaint(&self) -> String {
        match excerpt(&self.stderr.text(), 500) {
            said if said.is_empty() => self.status.to_string(),
            said => format!("{}: {said}", self.status),
        }
    }
}

impl From<Finished> for Exit {
    fn from(
        Finished {
            status,
            stdout,
            stderr,
        }: Finished,
    ) -> Self {
        Self {
            code: status.code(),
            status: status.to_string(),
            stdout: stdout.text(),
            stderr: stderr.text(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Captured {
    pub bytes: Vec<u8>,
    pub dropped: usize,
}

impl Captured {
    pub fn text(&self) -> String {
        let text = String::from_utf8_lossy(&self.bytes);
        match self.dropped {
            0 => text.into_owned(),
            dropped => format!("{text}\n[... truncated: {dropped} more bytes ...]"),
        }
    }

    async fn fill(&mut self, pipe: Option<impl AsyncRead + Unpin>, limit: usize) {
        let Some(mut pipe) = pipe else { return };
        let mut chunk = vec![0; 16 * 1024];
        while let Ok(read @ 1..) = pipe.read(&mut chunk).await {
            let kept = read.min(limit - self.bytes.len());
            self.bytes.extend_from_slice(&chunk[..kept]);
            self.dropped += read - kept;
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    #[error("cannot start `{program}`: {cause}")]
    NotStarted { program: String, cause: io::Error },
    #[error("it timed out after {} and was stopped", Period(*.limit))]
    TimedOut { limit: Duration, stdout: Captured },
    #[error("lost track of the process: {0}")]
    Lost(#[from] io::Error),
}

/// An argument list as a command with a clean environment, to be run in `dir`.
pub fn command(arguments: &[impl AsRef<str>], dir: &Path) -> Command {
    let mut arguments = arguments.iter().map(AsRef::as_ref);
    let mut command = match arguments.next().unwrap_or_default() {
        path if path.contains('/') => Command::new(dir.join(path)),
        name => Command::new(name),
    };
    let inherited = INHERITED
        .into_iter()
        .filter_map(|name| Some((name, std::env::var_os(name)?)));
    command
        .args(arguments)
        .current_dir(dir)
        .env_clear()
        .envs(inherited);
    command
}

/// Runs `command` in a new process group, which ends with it, at the time limit, or when this
/// future is dropped.
pub async fn run(
    mut command: Command,
    input: &[u8],
    limits: Limits,
) -> Result<Finished, ProcessError> {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0);
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe {
        command.pre_exec(|| {
            Ok(rustix::process::set_parent_process_death_signal(Some(
                Signal::KILL,
            ))?)
        });
    }
    let mut child = command.spawn().map_err(|cause| ProcessError::NotStarted {
        program: command.as_std().get_program().display().to_string(),
        cause,
    })?;
    let group = Group::led_by(child.id())?;

    let (stdin, out_pipe, err_pipe) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut stdout, mut stderr) = (Captured::default(), Captured::default());
    let in_time = {
        let feed = async {
            if let Some(mut stdin) = stdin {
                // A program may exit without reading its input.
                let _ = stdin.write_all(input).await;
            }
        };
        let mut pipes = std::pin::pin!(futures_util::future::maybe_done(async {
            tokio::join!(
                feed,
                stdout.fill(out_pipe, limits.output),
                stderr.fill(err_pipe, limits.output)
            )
        }));
        let mut exit = std::pin::pin!(tokio::time::timeout(limits.time, group.end_with_leader()));
        let exited = tokio::select! {
            exited = &mut exit => exited,
            () = &mut pipes => exit.await,
        };
        let in_time = exited.ok().transpose()?.is_some();
        if in_time {
            let _ = tokio::time::timeout(DRAIN, pipes).await;
        }
        in_time
    };
    if !in_time {
        return Err(ProcessError::TimedOut {
            limit: limits.time,
            stdout,
        });
    }
    Ok(Finished {
        status: child.wait().await?,
        stdout,
        stderr,
    })
}

/// A process group that we made. It is killed on drop, which comes before its leader is reaped, so
/// its id cannot have passed to anyone else.
struct Group(Pid);

impl Group {
    fn led_by(child: Option<u32>) -> io::Result<Self> {
        child
            .and_then(|id| Pid::from_raw(id.try_into().ok()?))
            .filter(|pid| !pid.is_init())
            .map(Self)
            .ok_or_else(|| io::Error::other("the child has no process id"))
    }

    async fn end_with_leader(self) -> io::Result<()> {
        let handle = pidfd_open(self.0, PidfdFlags::empty())?;
        // SAFETY: the descriptor is owned, so it stays open and the same while it is registered.
        let leader = unsafe { AsyncFd::register(handle) }?;
        leader.readable().await.map(drop)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let _ = kill_process_group(self.0, Signal::KILL);
    }
}
