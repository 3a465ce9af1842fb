//! What a failed command is told of the sandbox's part in its failure.

use std::net::SocketAddr;
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use nightdesk_core::text::excerpt;

use super::network::{Network, is_local};
use super::plan::{Confinement, Plan};

/// Starts each note's line.
pub const MARK: &str = "[Sandbox: ";
const MAX_NOTES: usize = 4;

/// How programs report `EPERM`, in lower case. Without a path, it is seccomp's answer.
const REFUSED_CALL: &str = "operation not permitted";
const DENIALS: [&str; 3] = ["permission denied", REFUSED_CALL, "read-only file system"];
/// How they report that a name cannot be looked up.
const LOOKUPS: [&str; 5] = [
    "could not resolve host",
    "couldn't resolve host",
    "failure in name resolution",
    "eai_again",
    "network is unreachable",
];
/// Found in the errors of what needs `/dev/shm`, `/proc`, a terminal or a Unix socket.
const NAMESPACE_NEEDS: [&str; 4] = ["semlock", "out of pty devices", "af_unix", "sanitizer: can"];
const NAMESPACE_PATHS: [&str; 5] = ["/tmp", "/proc", "/dev/shm", "/dev/ptmx", "/dev/pts"];
const LACKS_NAMESPACES: &str = "without namespaces a command has no /tmp, /dev/shm, /proc, \
    terminals, UDP or Unix sockets, so use $TMPDIR where you can; see `sandbox.namespaces` and \
    `nightdesk doctor`";

/// The first few refusals, each once.
#[derive(Default)]
pub struct Notes(Mutex<Vec<String>>);

impl Notes {
    pub fn add(&self, note: String) {
        let mut notes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if notes.len() < MAX_NOTES && !notes.contains(&note) {
            notes.push(note);
        }
    }

    pub fn lines(&self) -> String {
        let notes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let line = |note: &String| format!("{MARK}{}.]\n", excerpt(note, 500));
        notes.iter().map(line).collect()
    }
}

/// For a connection that a command tried to make without the proxy.
pub fn no_route(address: SocketAddr, plan: &Plan) -> String {
    let key = &plan.network_key;
    match is_local(address.ip()) {
        true => format!(
            "nothing of this command's own listens on {address}, and the machine's ports are \
             closed unless `{key}` names them"
        ),
        false => format!("{address} is out of reach unless `{key}` names it"),
    }
}

/// Landlock and seccomp refuse in silence, so their part is told from the command's `output`.
pub fn explain(output: &str, plan: &Plan) -> Notes {
    let (notes, key) = (Notes::default(), &plan.network_key);
    let lacks_namespaces = plan.confinement == Confinement::Kernel;
    for line in output.lines() {
        let lower = line.to_lowercase();
        let says = |words: &[&str]| words.iter().any(|word| lower.contains(word));
        if says(&LOOKUPS) && plan.network.is_closed() {
            notes.add(format!("commands have no network; `{key}` grants it"));
        } else if says(&LOOKUPS) && plan.network != Network::Unrestricted {
            notes.add(format!(
                "only programs that use $HTTPS_PROXY reach the hosts of `{key}` by name"
            ));
        } else if lacks_namespaces && says(&NAMESPACE_NEEDS) {
            notes.add(LACKS_NAMESPACES.to_owned());
        } else if let Some(path) = last_path(line).filter(|_| says(&DENIALS)) {
            (about_path(path, plan).into_iter()).for_each(|note| notes.add(note));
        } else if lacks_namespaces && says(&[REFUSED_CALL]) {
            notes.add(LACKS_NAMESPACES.to_owned());
        }
    }
    notes
}

fn about_path(written: &str, plan: &Plan) -> Option<String> {
    let (path, paths) = (without_dots(&plan.workspace.join(written)), &plan.paths);
    if paths.can_write(&path) {
        None
    } else if paths.can_read(&path) {
        Some(format!(
            "{written} cannot be changed unless `sandbox.writable` lists it"
        ))
    } else if paths.hidden.iter().any(|secret| path.starts_with(secret)) {
        Some(format!(
            "{written} is the daemon's, and no setting opens it"
        ))
    } else if plan.confinement == Confinement::Kernel
        && NAMESPACE_PATHS.iter().any(|root| path.starts_with(root))
    {
        Some(LACKS_NAMESPACES.to_owned())
    } else {
        Some(format!(
            "{written} is closed unless `sandbox.readable` or `sandbox.writable` lists it"
        ))
    }
}

/// The first word does not count, as it is the name of the program that complains.
fn last_path(line: &str) -> Option<&str> {
    let words = line.split_whitespace().skip(1);
    let words = words.map(|word| word.trim_matches(|c| "'\"`‘’():,;".contains(c)));
    words.filter(|word| word.contains('/')).last()
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}
