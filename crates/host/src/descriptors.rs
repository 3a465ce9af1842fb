//! Whether the process can open more files and sockets.

use std::error::Error;
use std::io;
use std::os::fd::AsFd;

use rustix::process::{Resource, getrlimit};

/// What starting a program takes: three pipes, and one for its failure to start.
const FOR_ONE_CALL: usize = 8;
pub const MAX_CONNECTIONS: usize = 1024;

/// A quarter of the descriptors at most, as there are two listeners and runs need the rest.
pub fn connections_per_listener() -> usize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    (limit / 4).clamp(1, MAX_CONNECTIONS as u64) as usize
}

/// Fails if too few are free for a tool's call.
pub fn check_room() -> io::Result<()> {
    let copies = (0..FOR_ONE_CALL).map(|_| io::stderr().as_fd().try_clone_to_owned());
    match copies.collect::<io::Result<Vec<_>>>() {
        Err(error) if is_shortage(&error) => Err(error),
        _ => Ok(()),
    }
}

/// Whether the error, or a cause of it, is a lack of descriptors, kernel memory or processes.
pub fn is_shortage(error: &(dyn Error + 'static)) -> bool {
    let mut causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.any(|cause| {
        matches!(
            cause.downcast_ref().and_then(io::Error::raw_os_error),
            Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::ENOBUFS | libc::EAGAIN)
        )
    })
}
