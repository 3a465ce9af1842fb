//! The outer layer: namespaces, which bubblewrap makes.
//!
//! The command sees the machine's file tree, so that Landlock's rules mean the same with and without
//! this layer. Only `/proc`, `/dev`, `/tmp` and git's settings are replaced.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use super::paths::{SHM, TMP};
use super::plan::{Plan, Sockets};

pub fn bubblewrap() -> Option<PathBuf> {
    let search = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&search).chain(["/usr/bin".into()]);
    let mut programs = folders.map(|folder| folder.join("bwrap"));
    programs.find(|program| program.is_absolute() && program.is_file())
}

/// Runs what is added to it as the first process of new namespaces.
pub fn command(plan: &Plan) -> io::Result<Command> {
    let mut command = Command::new(bubblewrap().ok_or(io::ErrorKind::NotFound)?);
    command.args(["--unshare-user", "--unshare-pid", "--unshare-ipc"]);
    if plan.sockets() == Sockets::Namespaced {
        command.arg("--unshare-net");
    }
    command.args(["--as-pid-1", "--cap-drop", "ALL", "--bind", "/", "/"]);
    command.args(["--proc", "/proc", "--dev", "/dev"]);
    for device in plan.paths.granted().filter(|path| is_further_device(path)) {
        bind(&mut command, "--dev-bind-try", device, device);
    }
    // libgit2, and so Cargo, insists on reading this file if it exists.
    if let Ok(system) = Path::new("/etc/gitconfig").canonicalize()
        && !plan.paths.can_read(&system)
    {
        bind(&mut command, "--ro-bind", &plan.scratch.git_config, &system);
    }
    // As mounts of their own, these take no hard link to a socket of the machine's.
    for folder in [&plan.scratch.shm, &plan.scratch.tmp] {
        bind(&mut command, "--bind", folder, folder);
    }
    for (place, folder) in [(SHM, &plan.scratch.shm), (TMP, &plan.scratch.tmp)] {
        if plan.paths.private.iter().any(|path| path == place) {
            replace(&mut command, Path::new(place), folder, plan)?;
        }
    }
    command.arg("--");
    Ok(command)
}

fn is_further_device(path: &Path) -> bool {
    let is_replaced = [SHM, "/dev/pts"].iter().any(|own| path.starts_with(own));
    path.starts_with("/dev") && path != "/dev" && !is_replaced
}

/// Mounts `folder` on `place`, and mounts again what is granted below `place`. Landlock lets the
/// command write to all that is there, so these mounts say what is read-only.
fn replace(command: &mut Command, place: &Path, folder: &Path, plan: &Plan) -> io::Result<()> {
    bind(command, "--bind", folder, place);
    let below = |path: &&PathBuf| path.starts_with(place) && *path != place;
    let mut granted: Vec<_> = plan.paths.granted().filter(below).collect();
    granted.sort();
    let first_name = |path: &&PathBuf| Some(path.strip_prefix(place).ok()?.iter().next()?.into());
    let names: BTreeSet<PathBuf> = granted.iter().filter_map(first_name).collect();
    let mut frames = Vec::new();
    for name in names {
        // An earlier command with other grants may have left a link where the mount goes.
        if folder.join(&name).is_symlink() {
            fs::remove_file(folder.join(&name))?;
        }
        frames.extend(Some(place.join(name)).filter(|frame| !granted.contains(&frame)));
    }
    for frame in &frames {
        command.arg("--tmpfs").arg(frame);
    }
    for path in granted {
        let is_writable = plan.paths.writable.iter().any(|it| path.starts_with(it));
        let how = if is_writable { "--bind" } else { "--ro-bind" };
        bind(command, &format!("{how}-try"), path, path);
    }
    if plan.workspace.starts_with(place) {
        command.arg("--dir").arg(&plan.workspace);
    }
    for frame in &frames {
        command.arg("--remount-ro").arg(frame);
    }
    Ok(())
}

fn bind(command: &mut Command, how: &str, from: &Path, to: &Path) {
    command.args([OsStr::new(how), from.as_os_str(), to.as_os_str()]);
}

/// The facts that tell why a machine allows no namespaces.
#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    pub lacks_bubblewrap: bool,
    pub is_container: bool,
    pub is_restricted_by_apparmor: bool,
    pub has_user_namespaces_off: bool,
    pub is_systemd_unit: bool,
}

impl Machine {
    pub fn this() -> Self {
        let is = |key: &str, value: &str| {
            fs::read_to_string(format!("/proc/sys/{key}")).is_ok_and(|text| text.trim() == value)
        };
        let marks = ["/.dockerenv", "/run/.containerenv"];
        Self {
            lacks_bubblewrap: bubblewrap().is_none(),
            is_container: marks.iter().any(|mark| Path::new(mark).exists())
                || env::var_os("KUBERNETES_SERVICE_HOST").is_some(),
            is_restricted_by_apparmor: is("kernel/apparmor_restrict_unprivileged_userns", "1"),
            has_user_namespaces_off: is("user/max_user_namespaces", "0")
                || is("kernel/unprivileged_userns_clone", "0"),
            is_systemd_unit: env::var_os("INVOCATION_ID").is_some(),
        }
    }

    /// How to allow them.
    pub fn advice(self) -> Vec<&'static str> {
        let steps = [
            (self.lacks_bubblewrap, "install the package `bubblewrap`"),
            (
                self.is_container,
                "start the container with `--security-opt seccomp=unconfined --security-opt \
                 apparmor=unconfined --security-opt systempaths=unconfined`, which loosens the \
                 container itself",
            ),
            (
                self.is_restricted_by_apparmor,
                "AppArmor restricts user namespaces: write `abi <abi/4.0>, profile bwrap \
                 /usr/bin/bwrap flags=(unconfined) { userns, }` to /etc/apparmor.d/bwrap, and run \
                 `systemctl reload apparmor`",
            ),
            (
                self.has_user_namespaces_off,
                "user namespaces are off: raise the sysctl `user.max_user_namespaces`, and set \
                 `kernel.unprivileged_userns_clone` to 1 if it exists",
            ),
            (
                self.is_systemd_unit && !self.lacks_bubblewrap,
                "compare the unit with the shipped one: `RestrictNamespaces`, `RestrictSUIDSGID`, `SystemCallFilter`, \
                 `ProtectKernelTunables`, `ProtectKernelLogs` and `ProtectHostname` can each forbid them",
            ),
        ];
        let needed = steps.into_iter().filter(|(is_needed, _)| *is_needed);
        needed.map(|(_, step)| step).collect()
    }
}
