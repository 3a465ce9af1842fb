//! A system call that waits for the broker's answer, and the process that made it.

use std::fs::{self, File};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

pub struct Caller {
    pub call: libc::c_long,
    pub arguments: [u64; 6],
    id: u64,
    /// Its folder in /proc.
    folder: PathBuf,
    listener: Arc<OwnedFd>,
}

impl Caller {
    pub fn receive(listener: &Arc<OwnedFd>) -> io::Result<Self> {
        // SAFETY: the structure is plain numbers, and the kernel wants it zeroed.
        let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: this request fills in exactly that structure.
        unsafe { control(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut request) }?;
        Ok(Self {
            call: request.data.nr.into(),
            arguments: request.data.args,
            id: request.id,
            folder: format!("/proc/{}", request.pid).into(),
            listener: listener.clone(),
        })
    }

    /// Ends the call, which the broker has made or refused.
    pub fn answer(&self, outcome: io::Result<()>) {
        let error = outcome.map_err(|error| error.raw_os_error().unwrap_or(libc::EPERM));
        self.respond(-error.err().unwrap_or(0), 0);
    }

    /// Has the kernel make the call. Safe only if the decision rests on no memory of the caller's.
    pub fn let_through(&self) {
        self.respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32);
    }

    fn respond(&self, error: i32, flags: u32) {
        let mut response = libc::seccomp_notif_resp {
            id: self.id,
            val: 0,
            error,
            flags,
        };
        // SAFETY: this request reads exactly that structure. It fails only if the caller has gone.
        let _ = unsafe {
            control(
                &self.listener,
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &mut response,
            )
        };
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> io::Result<usize> {
        File::open(self.folder.join("mem"))?.read_at(into, address)
    }

    /// A path that leads to one of the caller's open files, or to its current folder.
    pub fn descriptor(&self, descriptor: u64) -> PathBuf {
        match descriptor as i32 {
            libc::AT_FDCWD => self.folder.join("cwd"),
            descriptor => self.folder.join(format!("fd/{descriptor}")),
        }
    }

    /// What the caller means by `path`, which starts at `descriptor` if it is relative.
    pub fn path(&self, descriptor: u64, path: &Path) -> PathBuf {
        match path.strip_prefix("/proc/self") {
            Ok(rest) => self.folder.join(rest),
            Err(_) => self.descriptor(descriptor).join(path),
        }
    }

    /// The address given to `bind` or `connect`.
    pub fn socket_address(&self) -> io::Result<Vec<u8>> {
        let length = self.arguments[2] as u32 as usize;
        if length > size_of::<libc::sockaddr_storage>() {
            return Err(Errno::INVAL.into());
        }
        let mut bytes = vec![0; length];
        match self.read(self.arguments[1], &mut bytes)? == length {
            true => Ok(bytes),
            false => Err(Errno::FAULT.into()),
        }
    }

    /// The socket that is the call's first argument.
    pub fn socket(&self) -> io::Result<OwnedFd> {
        let process = self.field("status", "Tgid:", 10)?;
        let process = Pid::from_raw(process as i32).ok_or(Errno::SRCH)?;
        copy_descriptor(process, self.arguments[0] as i32)
    }

    /// Puts `socket` in the place of the call's first argument.
    pub fn replace_socket(&self, socket: impl AsFd) -> io::Result<()> {
        let old = self.arguments[0] as u32;
        let flags = OFlags::from_bits_retain(self.field(&format!("fdinfo/{old}"), "flags:", 8)?);
        fcntl_setfl(&socket, flags & OFlags::NONBLOCK)?;
        let mut request = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: socket.as_fd().as_raw_fd() as u32,
            newfd: old,
            newfd_flags: (flags & OFlags::CLOEXEC).bits(),
        };
        // SAFETY: this request reads exactly that structure.
        unsafe {
            control(
                &self.listener,
                libc::SECCOMP_IOCTL_NOTIF_ADDFD,
                &mut request,
            )
        }
    }

    fn field(&self, file: &str, key: &str, radix: u32) -> io::Result<u32> {
        let text = fs::read(self.folder.join(file))?;
        let text = String::from_utf8_lossy(&text);
        let value = text.lines().find_map(|line| line.strip_prefix(key));
        let number = value.and_then(|value| u32::from_str_radix(value.trim(), radix).ok());
        Ok(number.ok_or(Errno::BADF)?)
    }
}

pub fn copy_descriptor(process: Pid, descriptor: i32) -> io::Result<OwnedFd> {
    let process = pidfd_open(process, PidfdFlags::empty())?;
    Ok(pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())?)
}

/// A path that leads to exactly this open file.
pub fn name_of(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// The family of a `sockaddr`, and the bytes after it.
pub fn split_family(address: &[u8]) -> Option<(i32, &[u8])> {
    let (family, rest) = address.split_first_chunk()?;
    Some((u16::from_ne_bytes(*family).into(), rest))
}

/// A `sockaddr_in` or `sockaddr_in6`.
pub fn ip_address(address: &[u8]) -> Option<SocketAddr> {
    let (family, rest) = split_family(address)?;
    let (port, rest) = rest.split_first_chunk()?;
    let ip = match family {
        libc::AF_INET => IpAddr::from(*rest.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*rest.get(4..)?.first_chunk::<16>()?),
        _ => return None,
    };
    Some((ip, u16::from_be_bytes(*port)).into())
}

/// # Safety
///
/// `T` must be the structure that `request` takes.
unsafe fn control<T>(listener: &OwnedFd, request: libc::Ioctl, data: &mut T) -> io::Result<()> {
    // SAFETY: the caller vouches for the structure.
    match unsafe { libc::ioctl(listener.as_raw_fd(), request, &raw mut *data) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
