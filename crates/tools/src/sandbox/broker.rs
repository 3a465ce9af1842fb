//! Decides the system calls that depend on which file or process they name.
//!
//! A path lies in the caller's memory, where it could change after a check. So the broker opens
//! the file itself, checks what it opened, and makes the change on the caller's behalf.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::descendants;
use super::paths::Paths;
use super::syscalls::ON_PROCESSES;

/// Answers one call that waits on `listener`.
pub fn answer(listener: &OwnedFd, paths: &Paths) {
    // SAFETY: the structure is plain numbers, and the kernel wants it zeroed.
    let mut request: libc::seccomp_notif = unsafe { std::mem::zeroed() };
    // SAFETY: this request fills in exactly that structure.
    if unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_RECV,
            &raw mut request,
        )
    } != 0
    {
        return;
    }
    let (call, arguments) = (request.data.nr.into(), request.data.args);
    let on_process = ON_PROCESSES.contains(&call);
    let outcome = if on_process {
        descendants::require_member(arguments[0] as i32)
    } else {
        let folder = format!("/proc/{}", request.pid).into();
        Caller { folder, paths }.change_file(call, arguments)
    };
    let mut response = libc::seccomp_notif_resp {
        id: request.id,
        val: 0,
        error: 0,
        flags: 0,
    };
    match outcome {
        Ok(()) if on_process => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
        Ok(()) => {}
        Err(error) => response.error = -error.raw_os_error().unwrap_or(libc::EPERM),
    }
    // SAFETY: this request reads exactly that structure. It fails only if the caller has gone.
    unsafe {
        libc::ioctl(
            listener.as_raw_fd(),
            libc::SECCOMP_IOCTL_NOTIF_SEND,
            &raw mut response,
        )
    };
}

struct Caller<'a> {
    /// Its folder in /proc.
    folder: PathBuf,
    paths: &'a Paths,
}

impl Caller<'_> {
    fn change_file(&self, call: libc::c_long, [a, b, c, d, ..]: [u64; 6]) -> io::Result<()> {
        const HERE: u64 = libc::AT_FDCWD as u64;
        let chmod = |file: OwnedFd, mode: u64| {
            fs::set_permissions(name_of(&file), Permissions::from_mode(mode as u32 & 0o1777))
        };
        match call {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_chmod => chmod(self.open(HERE, a, 0)?, b),
            libc::SYS_fchmod => chmod(self.open(a, 0, 0)?, b),
            libc::SYS_fchmodat => chmod(self.open(a, b, 0)?, c),
            libc::SYS_truncate => {
                let file = self.open(HERE, a, 0)?;
                let flags = OFlags::WRONLY | OFlags::NONBLOCK;
                File::from(rustix::fs::open(name_of(&file), flags, Mode::empty())?).set_len(b)
            }
            libc::SYS_utimensat => {
                let (file, times) = (self.open(a, b, d)?, self.times(c)?);
                Ok(rustix::fs::utimensat(
                    CWD,
                    name_of(&file),
                    &times,
                    AtFlags::empty(),
                )?)
            }
            _ => Err(Errno::NOSYS.into()),
        }
    }

    /// The file that the caller means, if it may change it. Without a path, that is `descriptor`.
    fn open(&self, descriptor: u64, path_address: u64, flags: u64) -> io::Result<OwnedFd> {
        let mut target = match descriptor as i32 {
            libc::AT_FDCWD => self.folder.join("cwd"),
            descriptor => self.folder.join(format!("fd/{descriptor}")),
        };
        let mut how = OFlags::PATH;
        if path_address != 0 {
            let mut bytes = [0; libc::PATH_MAX as usize];
            self.read(path_address, &mut bytes)?;
            let path = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::NAMETOOLONG)?;
            match Path::new(OsStr::from_bytes(path.to_bytes())) {
                path if path.starts_with("/proc/self") => {
                    target = self.folder.iter().chain(path.iter().skip(3)).collect();
                }
                path if path.as_os_str().is_empty() => return Err(Errno::NOENT.into()),
                path => target.push(path),
            }
            how.set(
                OFlags::NOFOLLOW,
                flags & libc::AT_SYMLINK_NOFOLLOW as u64 != 0,
            );
        }
        let file = rustix::fs::open(target, how, Mode::empty())?;
        match self.paths.can_write(&name_of(&file).read_link()?) {
            true => Ok(file),
            false => Err(Errno::PERM.into()),
        }
    }

    fn times(&self, address: u64) -> io::Result<Timestamps> {
        let now = rustix::fs::UTIME_NOW;
        let mut words = [0, now, 0, now].map(i64::to_ne_bytes);
        if address != 0 {
            self.read(address, words.as_flattened_mut())?;
        }
        let [a, b, c, d] = words.map(i64::from_ne_bytes);
        Ok(Timestamps {
            last_access: Timespec {
                tv_sec: a,
                tv_nsec: b,
            },
            last_modification: Timespec {
                tv_sec: c,
                tv_nsec: d,
            },
        })
    }

    fn read(&self, address: u64, into: &mut [u8]) -> io::Result<usize> {
        File::open(self.folder.join("mem"))?.read_at(into, address)
    }
}

/// A path that leads to exactly this open file.
fn name_of(file: &OwnedFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
