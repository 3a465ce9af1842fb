//! The seccomp filters: what a command may not ask of the kernel, and what the broker decides.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use anyhow::Result;
use libc::c_long;
use seccompiler::SeccompCmpOp::{self, Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    apply_filter, sock_filter,
};

use super::plan::Sockets;

/// Ways into other processes, other namespaces, or state that runs would share.
const REFUSED: &[c_long] = &[
    libc::SYS_process_vm_readv,
    libc::SYS_process_vm_writev,
    libc::SYS_pidfd_getfd,
    libc::SYS_process_madvise,
    libc::SYS_unshare,
    libc::SYS_setns,
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    libc::SYS_syslog,
    libc::SYS_keyctl,
    libc::SYS_add_key,
    libc::SYS_request_key,
];

/// More of that kind, which namespaces keep among the command's own processes.
const NEED_NAMESPACES: &[c_long] = &[
    libc::SYS_ptrace,
    libc::SYS_shmget,
    libc::SYS_shmat,
    libc::SYS_shmctl,
    libc::SYS_semget,
    libc::SYS_semop,
    libc::SYS_semtimedop,
    libc::SYS_semctl,
    libc::SYS_msgget,
    libc::SYS_msgsnd,
    libc::SYS_msgrcv,
    libc::SYS_msgctl,
    libc::SYS_mq_open,
    libc::SYS_mq_unlink,
];

/// A filter cannot see these calls' arguments. Told that they do not exist, programs use older ones.
const ABSENT: &[c_long] = &[
    libc::SYS_io_uring_setup,
    libc::SYS_clone3,
    libc::SYS_openat2,
    libc::SYS_pidfd_send_signal,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utime,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_utimes,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_futimesat,
];

/// This call, `fchmodat2`, and all that were added after it are absent too, as is the x32 range.
const FIRST_UNREVIEWED: u32 = 452;

/// Landlock does not guard extended attributes, and an ACL is one. `fallocate` could take the
/// whole disk between two looks at it, and programs write instead where a file system lacks it.
const UNSUPPORTED: &[c_long] = &[
    libc::SYS_fallocate,
    libc::SYS_setxattr,
    libc::SYS_lsetxattr,
    libc::SYS_fsetxattr,
    libc::SYS_removexattr,
    libc::SYS_lremovexattr,
    libc::SYS_fremovexattr,
];

/// These succeed and do nothing: owners never change, and archivers need not complain.
const IGNORED: &[c_long] = &[
    libc::SYS_fchown,
    libc::SYS_fchownat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chown,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_lchown,
];

/// Changes to a file that Landlock does not guard.
const ON_FILES: &[c_long] = &[
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_utimensat,
    libc::SYS_truncate,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_chmod,
];

/// Calls whose first argument is a process to act on, or zero for the caller.
pub const ON_PROCESSES: &[c_long] = &[
    libc::SYS_kill,
    libc::SYS_tkill,
    libc::SYS_tgkill,
    libc::SYS_rt_sigqueueinfo,
    libc::SYS_rt_tgsigqueueinfo,
    libc::SYS_prlimit64,
    libc::SYS_sched_setaffinity,
    libc::SYS_sched_setscheduler,
    libc::SYS_sched_setparam,
    libc::SYS_sched_setattr,
];

/// Calls that give a socket an address.
pub const ON_SOCKETS: &[c_long] = &[libc::SYS_connect, libc::SYS_bind, libc::SYS_listen];

const F_SETOWN_EX: u64 = 15;
const FIOSETOWN: u64 = 0x8901;
const SIOCSPGRP: u64 = 0x8902;
const FS_IOC_FSSETXATTR: u64 = 0x401c_5820;
const IOPRIO_WHO_PROCESS: u64 = 1;

/// A call matches if all the tests of any one of its cases hold, or if it has no cases.
type Rules = BTreeMap<c_long, Vec<Vec<Test>>>;
/// An argument's index, a comparison and a value.
type Test = (u8, SeccompCmpOp, u64);

/// Returns the descriptor on which the calls for the broker arrive.
pub fn restrict(sockets: Sockets, has_namespaces: bool) -> Result<OwnedFd> {
    let fail = |errno: i32| SeccompAction::Errno(errno.unsigned_abs());
    let mut refused = refused();
    refused.extend(refused_sockets(sockets));
    refused.extend(always(if has_namespaces { &[] } else { NEED_NAMESPACES }));
    apply_filter(&compile(refused, fail(libc::EPERM))?)?;
    apply_filter(&compile(always(UNSUPPORTED), fail(libc::EOPNOTSUPP))?)?;
    apply_filter(&compile(always(IGNORED), fail(0))?)?;
    apply_filter(&[unreviewed(), compile(always(ABSENT), fail(libc::ENOSYS))?].concat())?;

    let mut brokered = always(ON_FILES);
    brokered.extend(
        ON_PROCESSES
            .iter()
            .map(|call| (*call, vec![vec![(0, Ne, 0)]])),
    );
    brokered.extend(always(match sockets {
        Sockets::None | Sockets::Machine => &[],
        Sockets::Namespaced => &[libc::SYS_connect],
        Sockets::Emulated => ON_SOCKETS,
    }));
    listen(compile(brokered, SeccompAction::Trace(0))?)
}

fn always(calls: &[c_long]) -> Rules {
    calls.iter().map(|call| (*call, Vec::new())).collect()
}

fn refused_sockets(sockets: Sockets) -> Rules {
    let family = |family: i32| (0, Eq, family as u64);
    let family_not = |families: &[i32]| families.iter().map(|it| (0, Ne, *it as u64)).collect();
    let kind = |kind: i32| (1, MaskedEq(0xf), kind as u64);
    // A datagram is sent to any address without `connect`, even by one of a pair of sockets.
    let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(kind);
    let (ip, unix, netlink) = (
        [libc::AF_INET, libc::AF_INET6],
        libc::AF_UNIX,
        libc::AF_NETLINK,
    );
    let mut rules = Rules::new();
    let cases = match sockets {
        Sockets::None => Vec::new(),
        // Never a Unix socket: that is how the daemon is controlled.
        Sockets::Machine => vec![family_not(&ip)],
        Sockets::Namespaced => {
            let mut cases = vec![
                family_not(&[ip[0], ip[1], unix, netlink]),
                vec![family(netlink), (2, Ne, libc::NETLINK_ROUTE as u64)],
            ];
            cases.extend(datagrams.clone().map(|kind| vec![family(unix), kind]));
            cases
        }
        Sockets::Emulated => {
            // With this flag, sending connects.
            let flag = libc::MSG_FASTOPEN as u64;
            let senders = [
                (libc::SYS_sendto, 3),
                (libc::SYS_sendmsg, 2),
                (libc::SYS_sendmmsg, 3),
            ];
            rules.extend(senders.map(|(call, at)| (call, vec![vec![(at, MaskedEq(flag), flag)]])));
            let not_tcp = vec![(2, Ne, 0), (2, Ne, libc::IPPROTO_TCP as u64)];
            let mut cases = vec![family_not(&ip), not_tcp];
            let others = (0..=0xf).filter(|other| *other != libc::SOCK_STREAM);
            cases.extend(others.map(|other| vec![kind(other)]));
            cases
        }
    };
    rules.insert(libc::SYS_socket, cases);
    rules.insert(libc::SYS_socketpair, datagrams.map(|it| vec![it]).into());
    rules
}

fn refused() -> Rules {
    let any_of = |index, values: &[u64]| {
        values
            .iter()
            .map(|value| vec![(index, Eq, *value)])
            .collect()
    };
    let not_self = |process| vec![vec![(0, Ne, process)], vec![(1, Ne, 0)]];
    // Before Linux 6.2, Landlock lets a file be emptied by opening it without the right to write.
    let truncating = |index| {
        let mask = (libc::O_ACCMODE | libc::O_TRUNC) as u64;
        [libc::O_TRUNC as u64, mask]
            .map(|flags| vec![(index, MaskedEq(mask), flags)])
            .into()
    };
    // The broker drops these bits from a new mode, and this keeps a file from being made with them.
    let set_id =
        |index| [libc::S_ISUID, libc::S_ISGID].map(|bit| (index, MaskedEq(bit.into()), bit.into()));
    let making = |index| set_id(index).map(|test| vec![test]).into();
    let opening = |index| {
        let mut cases: Vec<_> = truncating(index);
        for flag in [libc::O_CREAT as u64, libc::O_TMPFILE as u64] {
            cases.extend(set_id(index + 1).map(|test| vec![(index, MaskedEq(flag), flag), test]));
        }
        cases
    };
    let new_user = libc::CLONE_NEWUSER as u64;
    #[allow(
        clippy::unnecessary_cast,
        reason = "its type differs between C libraries"
    )]
    let requests = [
        libc::TIOCSTI as u64,
        libc::FS_IOC_SETFLAGS as u64,
        FS_IOC_FSSETXATTR,
        FIOSETOWN,
        SIOCSPGRP,
    ];

    let mut rules = always(REFUSED);
    rules.extend([
        (
            libc::SYS_clone,
            vec![vec![(0, MaskedEq(new_user), new_user)]],
        ),
        (libc::SYS_ioctl, any_of(1, &requests)),
        // A descriptor's owner is sent signals.
        (
            libc::SYS_fcntl,
            any_of(1, &[libc::F_SETOWN as u64, F_SETOWN_EX]),
        ),
        (libc::SYS_setpriority, not_self(libc::PRIO_PROCESS as u64)),
        (libc::SYS_ioprio_set, not_self(IOPRIO_WHO_PROCESS)),
        (libc::SYS_openat, opening(2)),
        (libc::SYS_mknodat, making(2)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, opening(1)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_creat, making(1)),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mknod, making(1)),
    ]);
    rules
}

fn compile(rules: Rules, action: SeccompAction) -> Result<BpfProgram> {
    let test = |(index, comparison, value)| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value)
    };
    let case =
        |tests: Vec<Test>| SeccompRule::new(tests.into_iter().map(test).collect::<Result<_, _>>()?);
    let mut compiled = BTreeMap::new();
    for (call, cases) in rules {
        compiled.insert(call, cases.into_iter().map(case).collect::<Result<_, _>>()?);
    }
    let architecture = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(compiled, SeccompAction::Allow, action, architecture)?.try_into()?)
}

/// seccompiler has no rule for a range of calls.
fn unreviewed() -> BpfProgram {
    let step = |code: u32, k, jf| sock_filter {
        code: code as u16,
        jt: 0,
        jf,
        k,
    };
    vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(
            libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K,
            FIRST_UNREVIEWED,
            1,
        ),
        step(
            libc::BPF_RET,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            0,
        ),
    ]
}

/// seccompiler cannot notify a listener either, so `program` says "trace" where it means that.
fn listen(mut program: BpfProgram) -> Result<OwnedFd> {
    for step in &mut program {
        if (u32::from(step.code), step.k) == (libc::BPF_RET, libc::SECCOMP_RET_TRACE) {
            step.k = libc::SECCOMP_RET_USER_NOTIF;
        }
    }
    let filter = libc::sock_fprog {
        len: program.len().try_into()?,
        filter: program.as_mut_ptr().cast(),
    };
    // A signal must not restart a call that the broker has begun to make.
    let (mode, flags) = (
        libc::SECCOMP_SET_MODE_FILTER,
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV,
    );
    // SAFETY: `filter` points at `program`, which has the kernel's layout and outlives the call.
    match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const filter) } {
        -1 => Err(io::Error::last_os_error().into()),
        // SAFETY: the kernel has just made this descriptor, and nothing else owns it.
        listener => Ok(unsafe { OwnedFd::from_raw_fd(listener.try_into()?) }),
    }
}
