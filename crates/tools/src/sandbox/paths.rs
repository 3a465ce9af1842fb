//! Which files a command may use.

use std::path::{Path, PathBuf};

use super::plan::Plan;

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/dev/random",
    "/dev/urandom",
    // The rest of /proc would show other runs' command lines.
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/loadavg",
    "/proc/uptime",
    "/proc/filesystems",
    "/sys/devices/system/cpu",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/etc/pki/tls/certs",
    "/etc/pki/ca-trust",
];

/// /etc holds secrets too, so only entries that start like these are readable.
const IN_ETC: &[&str] = &[
    "alternatives",
    "crypto-policies",
    "debian_version",
    "fonts",
    "gai.conf",
    "group",
    "host",
    "ImageMagick",
    "java",
    "ld.so",
    "locale",
    "localtime",
    "magic",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "perl",
    "protocols",
    "python",
    "resolv.conf",
    "services",
    "terminfo",
    "timezone",
];

const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full"];

/// Real paths, each with all that is below it.
#[derive(Default)]
pub struct Paths {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Folders whose names can be listed, although a file in them is hidden.
    pub listable: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
}

impl Paths {
    pub fn of(plan: &Plan, scratch: &Path) -> Self {
        let in_etc = children(Path::new("/etc")).filter(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            IN_ETC.iter().any(|start| name.starts_with(start))
        });
        let open = || plan.grants.writable.iter().chain([&plan.workspace]);
        // A command could turn such a path into a link to anywhere, and needs no grant for it.
        let is_fixed = |path: &PathBuf| !open().any(|root| path != root && path.starts_with(root));
        let readable = SYSTEM.iter().map(PathBuf::from).chain(in_etc);
        let readable = readable
            .chain(plan.grants.readable.iter().cloned())
            .filter(is_fixed);
        let writable = plan
            .grants
            .writable
            .iter()
            .filter(|path| is_fixed(path))
            .cloned();
        let writable = writable.chain([plan.workspace.clone(), scratch.to_owned()]);

        let (hidden, mut listable) = (real(plan.hidden.iter().cloned()), Vec::new());
        Self {
            readable: around(real(readable), &hidden, &mut listable),
            writable: around(real(writable), &hidden, &mut listable),
            listable,
            devices: DEVICES.iter().map(PathBuf::from).collect(),
        }
    }

    pub fn can_write(&self, real_path: &Path) -> bool {
        self.writable.iter().any(|root| real_path.starts_with(root))
    }

    pub fn can_list(&self, path: &Path) -> bool {
        let mut roots = self
            .readable
            .iter()
            .chain(&self.writable)
            .chain(&self.listable);
        path.canonicalize()
            .is_ok_and(|path| roots.any(|root| path.starts_with(root)))
    }
}

/// Landlock only grants, so a folder with something hidden inside is replaced by its other entries.
fn around(
    mut pending: Vec<PathBuf>,
    hidden: &[PathBuf],
    listable: &mut Vec<PathBuf>,
) -> Vec<PathBuf> {
    let mut granted = Vec::new();
    while let Some(path) = pending.pop() {
        let inside: Vec<_> = hidden
            .iter()
            .filter(|secret| secret.starts_with(&path))
            .collect();
        if inside.is_empty() {
            granted.push(path);
        } else if !hidden.contains(&path) {
            pending.extend(children(&path).filter(|child| !child.is_symlink()));
            if inside.iter().all(|secret| secret.is_file()) {
                listable.push(path);
            }
        }
    }
    granted
}

fn real(paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    paths.filter_map(|path| path.canonicalize().ok()).collect()
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}
