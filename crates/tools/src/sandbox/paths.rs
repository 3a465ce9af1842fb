//! Which files a command may use.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub const TMP: &str = "/tmp";
pub const SHM: &str = "/dev/shm";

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
    "/sys/kernel/mm/transparent_hugepage",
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

const TERMINALS: &[&str] = &["/dev/tty", "/dev/pts"];

/// Real paths, each with all that is below it.
#[derive(Default, Serialize, Deserialize)]
pub struct Paths {
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    /// Folders whose names can be listed, although not all their files can be read.
    pub listable: Vec<PathBuf>,
    pub devices: Vec<PathBuf>,
    /// Writable folders that are the run's alone, as they are named inside its namespaces.
    pub private: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
}

impl Paths {
    /// The system's folders and these. What is `hidden` is left out of each.
    pub fn granting(readable: &[PathBuf], writable: &[PathBuf], hidden: &[PathBuf]) -> Self {
        let in_etc = children(Path::new("/etc")).filter(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            IN_ETC.iter().any(|start| name.starts_with(start))
        });
        // A command could turn such a path into a link to anywhere, and needs no grant for it.
        let is_fixed =
            |path: &PathBuf| !(writable.iter()).any(|root| path != root && path.starts_with(root));
        let system = SYSTEM.iter().map(PathBuf::from).chain(in_etc);
        let readable = system.chain(readable.iter().cloned()).filter(is_fixed);
        let writable = writable.iter().filter(|path| is_fixed(path)).cloned();

        let (hidden, mut listable) = (real(hidden.iter().cloned()), Vec::new());
        Self {
            readable: around(real(readable), &hidden, &mut listable),
            writable: around(real(writable), &hidden, &mut listable),
            listable,
            devices: DEVICES.iter().map(PathBuf::from).collect(),
            private: Vec::new(),
            hidden,
        }
    }

    /// Adds a folder that the daemon has made, and that no command can have replaced.
    pub fn add_own(&mut self, folder: PathBuf) {
        let granted = around(vec![folder], &self.hidden, &mut self.listable);
        self.writable.extend(granted);
    }

    /// Adds what namespaces give a command of its own. One that is granted the machine's `/tmp`
    /// keeps that.
    pub fn add_namespaced(&mut self) {
        self.readable.push("/proc".into());
        self.devices.extend(TERMINALS.iter().map(PathBuf::from));
        self.private.push(SHM.into());
        if !self.can_read(Path::new(TMP)) {
            self.private.push(TMP.into());
        }
    }

    pub fn granted(&self) -> impl Iterator<Item = &PathBuf> {
        self.readable.iter().chain(&self.writable)
    }

    /// What is granted of the machine's files is not private, even if it is mounted in `/tmp`.
    pub fn is_private(&self, real_path: &Path) -> bool {
        let holds = |root: &&PathBuf| real_path.starts_with(root);
        self.private.iter().filter(holds).any(|private| {
            let mut granted = self.granted().filter(holds);
            !granted.any(|root| root != private && root.starts_with(private))
        })
    }

    pub fn can_write(&self, real_path: &Path) -> bool {
        self.writable.iter().any(|root| real_path.starts_with(root)) || self.is_private(real_path)
    }

    pub fn can_read(&self, real_path: &Path) -> bool {
        self.granted().any(|root| real_path.starts_with(root))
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
    let real = paths.filter_map(|path| path.canonicalize().ok());
    real.filter(|path| path.to_str().is_some()).collect()
}

/// A name that is not UTF-8 is left out, as a plan could not carry it.
pub fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.to_str().is_some())
}
