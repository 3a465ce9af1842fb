//! Runs a program so that it cannot hang the caller, flood it or leave children behind.

use std::collections::VecDeque;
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
/// Bytes kept of the end of a long output, where the failures are.
const END: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    /// Bytes kept of the start of each of stdout and stderr.
    pub output: usize,
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub stdout: Captured,
    pub stderr: Captured,
}

impl Finished {
    /// Stdout, and then stderr on a line of its own.
    pub fn output(&self) -> String {
        let (out, err) = (self.stdout.text(), self.stderr.text());
        let is_open = !out.is_empty() && !out.ends_with('\n') && !err.is_empty();
        format!("{out}{}{err}", if is_open { "\n" } else { "" })
    }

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
    /// The start of the output.
    pub bytes: Vec<u8>,
    /// How many bytes came after it.
    pub dropped: usize,
    /// The last of those.
    end: VecDeque<u8>,
}

impl Captured {
    /// The start and the end, with a mark for what is left out between them.
    pub fn text(&self) -> String {
        let mut bytes = self.bytes.clone();
        if let cut @ 1.. = self.left_out() {
            bytes.extend(format!("\n[... truncated: {cut} bytes cut ...]\n").bytes());
        }
        bytes.extend(&self.end);
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// How many bytes [`Self::text`] lacks.
    pub fn left_out(&self) -> usize {
        self.dropped - self.end.len()
    }

    /// Adds lines of the caller's own.
    pub fn append(&mut self, lines: &[u8]) {
        let last = self.end.back().or(self.bytes.last());
        let is_open = !lines.is_empty() && last.is_some_and(|last| *last != b'\n');
        let lines = [if is_open { &b"\n"[..] } else { b"" }, lines].concat();
        match self.dropped {
            0 => self.bytes.extend(lines),
            _ => self.add_to_end(&lines),
        }
    }

    fn add_to_end(&mut self, bytes: &[u8]) {
        self.dropped += bytes.len();
        self.end.extend(bytes);
        self.end.drain(..self.end.len().saturating_sub(END));
    }

    async fn fill(&mut self, pipe: Option<impl AsyncRead + Unpin>, limit: usize) {
        let Some(mut pipe) = pipe else { return };
        let mut chunk = vec![0; 16 * 1024];
        while let Ok(read @ 1..) = pipe.read(&mut chunk).await {
            let kept = read.min(limit - self.bytes.len());
            self.bytes.extend_from_slice(&chunk[..kept]);
            self.add_to_end(&chunk[kept..read]);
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

impl ProcessError {
    /// It did not start for want of something that the machine may soon have again.
    pub fn is_shortage(&self) -> bool {
        matches!(self, Self::NotStarted { cause, .. } if crate::descriptors::is_shortage(cause))
    }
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
