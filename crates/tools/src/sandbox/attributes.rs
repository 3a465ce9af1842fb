//! Changes a file's mode, times or length for a command, which Landlock does not guard.

use std::ffi::{CStr, OsStr};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

use super::caller::{Caller, name_of};
use super::paths::Paths;

pub fn change(caller: &Caller, paths: &Paths) -> io::Result<()> {
    const HERE: u64 = libc::AT_FDCWD as u64;
    let [a, b, c, d, ..] = caller.arguments;
    let open = |descriptor, path_address, flags| {
        let file = open(caller, descriptor, path_address, flags)?;
        match paths.can_write(&name_of(&file).read_link()?) {
            true => Ok(file),
            false => Err(io::Error::from(Errno::PERM)),
        }
    };
    let chmod = |file: OwnedFd, mode: u64| {
        fs::set_permissions(name_of(&file), Permissions::from_mode(mode as u32 & 0o1777))
    };
    match caller.call {
        #[cfg(target_arch = "x86_64")]
        libc::SYS_chmod => chmod(open(HERE, a, 0)?, b),
        libc::SYS_fchmod => chmod(open(a, 0, 0)?, b),
        libc::SYS_fchmodat => chmod(open(a, b, 0)?, c),
        libc::SYS_truncate => {
            let file = open(HERE, a, 0)?;
            let flags = OFlags::WRONLY | OFlags::NONBLOCK;
            File::from(rustix::fs::open(name_of(&file), flags, Mode::empty())?).set_len(b)
        }
        libc::SYS_utimensat => {
            let (file, times) = (open(a, b, d)?, times(caller, c)?);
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

/// The file that the caller means. Without a path, that is `descriptor`.
fn open(caller: &Caller, descriptor: u64, path_address: u64, flags: u64) -> io::Result<OwnedFd> {
    let (mut target, mut how) = (caller.descriptor(descriptor), OFlags::PATH);
    if path_address != 0 {
        let mut bytes = [0; libc::PATH_MAX as usize];
        caller.read(path_address, &mut bytes)?;
        let path = CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::NAMETOOLONG)?;
        if path.is_empty() {
            return Err(Errno::NOENT.into());
        }
        target = caller.path(descriptor, Path::new(OsStr::from_bytes(path.to_bytes())));
        how.set(
            OFlags::NOFOLLOW,
            flags & libc::AT_SYMLINK_NOFOLLOW as u64 != 0,
        );
    }
    Ok(rustix::fs::open(target, how, Mode::empty())?)
}

fn times(caller: &Caller, address: u64) -> io::Result<Timestamps> {
    let now = rustix::fs::UTIME_NOW;
    let mut words = [0, now, 0, now].map(i64::to_ne_bytes);
    if address != 0 {
        caller.read(address, words.as_flattened_mut())?;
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
