//! Makes the connections of a command that has a network namespace.
//!
//! The namespace keeps it from every address but a Unix socket's path, and before Linux 7.1
//! Landlock does not guard those either.

use std::ffi::OsStr;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;
use std::{io, thread};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::sockopt::socket_type;
use rustix::net::{SocketAddrUnix, SocketType, connect};

use super::caller::{Caller, ip_address, name_of, split_family};
use super::network::Routes;
use super::notes::{self, Notes};
use super::plan::Plan;

/// How many calls may wait for a server at once.
const MAX_WAITING: usize = 512;

pub struct Connections {
    pub plan: Plan,
    pub routes: Routes,
    pub notes: Notes,
}

impl Connections {
    pub fn connect(self: &Arc<Self>, caller: Caller) {
        let socket = match caller.socket() {
            Ok(socket) => socket,
            Err(error) => return caller.answer(Err(error)),
        };
        if Arc::strong_count(self) > MAX_WAITING {
            return caller.answer(Err(Errno::AGAIN.into()));
        }
        // The call may block, and the supervisor must go on keeping the limits.
        let caller = Arc::new(caller);
        let (this, waiting) = (self.clone(), caller.clone());
        let work = move || waiting.answer(this.make(&waiting, socket));
        if let Err(error) = thread::Builder::new().spawn(work) {
            caller.answer(Err(error));
        }
    }

    /// Closes `socket` before the caller goes on, so that the caller's own closing counts.
    fn make(&self, caller: &Caller, socket: OwnedFd) -> io::Result<()> {
        let address = caller.socket_address()?;
        if let Some((libc::AF_UNIX, name @ [1..=255, ..])) = split_family(&address) {
            let path = name.split(|byte| *byte == 0).next().unwrap_or_default();
            return self.to_path(caller, &socket, Path::new(OsStr::from_bytes(path)));
        }
        let is_stream = socket_type(&socket)? == SocketType::STREAM;
        let Some(wanted) = ip_address(&address).filter(|_| is_stream) else {
            return as_given(&socket, &address);
        };
        if let Some(route) = self.routes.to(wanted) {
            return Ok(connect(&socket, &route)?);
        }
        let outcome = as_given(&socket, &address);
        let has_failed = match outcome.as_ref().err().and_then(Errno::from_io_error) {
            Some(Errno::INPROGRESS) => has_error(&socket),
            error => matches!(
                error,
                Some(Errno::CONNREFUSED | Errno::NETUNREACH | Errno::ADDRNOTAVAIL)
            ),
        };
        if has_failed {
            self.notes.add(notes::no_route(wanted, &self.plan));
        }
        outcome
    }

    fn to_path(&self, caller: &Caller, socket: &OwnedFd, path: &Path) -> io::Result<()> {
        let path = caller.path(libc::AT_FDCWD as u64, path);
        let file = rustix::fs::open(path, OFlags::PATH, Mode::empty())?;
        let (real, paths) = (name_of(&file).read_link()?, &self.plan.paths);
        if paths.is_private(&real) {
            return Ok(connect(socket, &SocketAddrUnix::new(name_of(&file))?)?);
        }
        // The C library tries the machine's own sockets, and does well without them.
        if paths.can_read(&real) {
            let real = real.display();
            (self.notes).add(format!(
                "a Unix socket must be in $TMPDIR, and {real} is not"
            ));
        }
        Err(Errno::ACCESS.into())
    }
}

fn as_given(socket: &OwnedFd, address: &[u8]) -> io::Result<()> {
    let (start, length) = (address.as_ptr().cast(), address.len() as _);
    // SAFETY: the pointer and the length describe `address`, which the kernel copies.
    match unsafe { libc::connect(socket.as_raw_fd(), start, length) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}

/// Leaves the error for the caller to read. On loopback a refusal is there at once.
fn has_error(socket: &OwnedFd) -> bool {
    let mut event = libc::pollfd {
        fd: socket.as_raw_fd(),
        events: 0,
        revents: 0,
    };
    // SAFETY: the pointer and the length describe `event`.
    unsafe { libc::poll(&raw mut event, 1, 0) > 0 }
}
