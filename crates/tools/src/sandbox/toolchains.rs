//! What the programs on the daemon's `PATH` need in order to run.
//!
//! Credentials lie beside toolchains, as `credentials.toml` does beside Cargo's `bin`. So no
//! installation is granted whole, but only those of its entries that are known to hold code.

use std::collections::BTreeSet;
use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use super::paths::children;

const PROGRAMS: [&str; 4] = ["bin", "sbin", "condabin", "shims"];
const LIBRARIES: [&str; 6] = ["lib", "lib32", "lib64", "libexec", "include", "share"];
/// An entry that marks a kind of installation, and the further entries that this kind needs.
const KINDS: [(&str, &[&str]); 6] = [
    ("pyvenv.cfg", &["pyvenv.cfg"]),
    (
        "conda-meta",
        &[
            "ssl",
            "compiler_compat",
            "x86_64-conda-linux-gnu",
            "aarch64-conda-linux-gnu",
        ],
    ),
    // pyenv, rbenv and nodenv.
    ("shims", &["version", "plugins", "pyenv.d", "rbenv.d"]),
    ("go.env", &["go.env", "VERSION", "pkg", "src", "api"]),
    // A JDK.
    ("release", &["release", "conf", "jmods"]),
    // Homebrew.
    ("Cellar", &["Cellar"]),
];

#[derive(Default)]
pub struct Toolchains {
    pub readable: BTreeSet<PathBuf>,
    pub listable: Vec<PathBuf>,
    /// The folders of `PATH` whose programs can be run.
    pub search: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
}

impl Toolchains {
    /// Nothing that lies in a folder of `shunned` is believed or granted.
    pub fn on_path(shunned: &[PathBuf]) -> Self {
        let real = |path: &Path| {
            let real = path.canonicalize().ok()?;
            let is_shunned = |root| path.starts_with(root) || real.starts_with(root);
            (path.is_absolute() && !shunned.iter().any(is_shunned)).then_some(real)
        };
        let home = env::home_dir().and_then(|home| home.canonicalize().ok());
        let (mut found, mut folders) = (Self::default(), BTreeSet::new());
        for entry in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
            if let Some(folder) = real(&entry) {
                found.search.push(entry);
                folders.insert(folder);
            }
        }
        // A link leads to the installation that really holds its program.
        let links = folders.iter().flat_map(|folder| links_in(folder));
        let targets: Vec<_> = links.filter_map(|link| real(&link)).collect();
        let holders = targets.iter().filter_map(|target| target.parent());
        folders.extend(holders.filter(|it| holds_programs(it)).map(Path::to_owned));

        for folder in &folders {
            match folder.parent().filter(|_| holds_programs(folder)) {
                Some(prefix) => {
                    found.readable.insert(folder.clone());
                    found.add_installation(prefix, home.as_deref());
                }
                None => {
                    found
                        .readable
                        .extend(children(folder).filter(|path| is_program(path)));
                    found.add_installation(folder, home.as_deref());
                }
            }
            if folder.ends_with("shims") {
                let versions = folder.with_file_name("versions");
                for version in children(&versions).filter_map(|version| real(&version)) {
                    found.add_installation(&version, home.as_deref());
                }
                found.listable.extend(real(&versions));
            }
        }
        if folders.iter().any(|folder| folder.join("rustup").exists()) {
            let named = env::var_os("RUSTUP_HOME").map(PathBuf::from);
            let rustup = named.or_else(|| Some(home?.join(".rustup")));
            if let Some(rustup) = rustup.and_then(|rustup| real(&rustup)) {
                found.add_entries(&rustup, &["toolchains", "settings.toml"]);
                (found.env).push(("RUSTUP_HOME".into(), rustup.display().to_string()));
            }
        }
        found
    }

    fn add_installation(&mut self, prefix: &Path, home: Option<&Path>) {
        if Some(prefix) == home || prefix.parent().is_none() || prefix.starts_with("/usr") {
            return;
        }
        // Its `share` holds keyrings and the like.
        if prefix.ends_with(".local") {
            return self.add_entries(prefix, &["lib"]);
        }
        self.add_entries(prefix, &PROGRAMS);
        self.add_entries(prefix, &LIBRARIES);
        for (_, entries) in KINDS.iter().filter(|(mark, _)| prefix.join(mark).exists()) {
            self.add_entries(prefix, entries);
        }
    }

    /// A link is left out, as it could lead anywhere.
    fn add_entries(&mut self, folder: &Path, names: &[&str]) {
        let paths = names.iter().map(|name| folder.join(name));
        self.readable
            .extend(paths.filter(|path| path.symlink_metadata().is_ok_and(|it| !it.is_symlink())));
    }
}

fn holds_programs(folder: &Path) -> bool {
    PROGRAMS.iter().any(|name| folder.ends_with(name))
}

fn links_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
    links.map(|entry| entry.path())
}

fn is_program(path: &Path) -> bool {
    let metadata = path.symlink_metadata();
    metadata.is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o100 != 0)
}
