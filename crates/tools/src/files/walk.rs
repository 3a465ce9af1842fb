//! Goes through a workspace breadth first, so that a listing that is cut short still shows the top.

use std::collections::VecDeque;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use cap_std::fs::Metadata;
use nightdesk_core::tool::Reader;
use nightdesk_host::workspace::{Workspace, entries};

use super::ignored::Ignored;

/// Folders that are entered only when a call names them.
const SKIPPED_FOLDERS: [&str; 6] = [
    Workspace::OWN,
    ".git",
    "node_modules",
    "target",
    ".venv",
    "__pycache__",
];
/// A blocking task cannot be cancelled, so it watches the time itself.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Walk {
    pub workspace: Workspace,
    pending: VecDeque<(PathBuf, Metadata)>,
    began: Instant,
    ignored: Option<Ignored>,
    /// The folders that it has skipped.
    pub unopened: Vec<PathBuf>,
    /// The files that it has left out because of a `.gitignore`.
    pub hidden: Vec<PathBuf>,
    /// Why it could not enter a folder, for each.
    pub unreadable: Vec<String>,
}

impl Walk {
    pub fn below(workspace: Workspace, path: &Path, reader: Reader) -> io::Result<Self> {
        let parts = workspace.relative(path).components();
        let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
        let (start, mut ignored) = (metadata(&workspace, &path)?, Ignored::of(&workspace));
        // What a call names is wanted, and a workflow could not ask for what was left out.
        let takes_all = reader == Reader::Workflow
            || path.starts_with(Workspace::OWN)
            || ignored.covers(&path, start.is_dir());
        let pending = match start.is_dir() {
            true => children(&workspace, &path)?,
            false => vec![(path, start)],
        };
        Ok(Self {
            workspace,
            ignored: Some(ignored).filter(|_| !takes_all),
            hidden: Vec::new(),
            pending: pending.into(),
            began: Instant::now(),
            unopened: Vec::new(),
            unreadable: Vec::new(),
        })
    }

    /// Whether its time ran out before its end.
    pub fn is_late(&self) -> bool {
        !self.pending.is_empty() && self.began.elapsed() > TIMEOUT
    }
}

impl Iterator for Walk {
    type Item = (PathBuf, Metadata);

    fn next(&mut self) -> Option<Self::Item> {
        let (path, metadata, is_ignored) = loop {
            if self.is_late() {
                return None;
            }
            let (path, metadata) = self.pending.pop_front()?;
            let is_ignored =
                (self.ignored.as_mut()).is_some_and(|it| it.names(&path, metadata.is_dir()));
            if metadata.is_dir() || !is_ignored {
                break (path, metadata, is_ignored);
            }
            self.hidden.push(path);
        };
        let is_skipped = is_ignored || SKIPPED_FOLDERS.iter().any(|name| path.ends_with(name));
        if metadata.is_dir() && is_skipped {
            self.unopened.push(path.clone());
        } else if metadata.is_dir() {
            match children(&self.workspace, &path) {
                Ok(children) => self.pending.extend(children),
                Err(error) => self
                    .unreadable
                    .push(format!("{} cannot be opened: {error}", path.display())),
            }
        }
        Some((path, metadata))
    }
}

fn metadata(workspace: &Workspace, path: &Path) -> io::Result<Metadata> {
    workspace
        .holding(path)
        .open()?
        .metadata(Path::new(".").join(path))
}

/// A link to a run's own files counts as a folder if they may be seen, and otherwise is not there.
fn children(workspace: &Workspace, folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
    let found = entries(&workspace.holding(folder).open()?, folder)?;
    let follow = |(path, own): (PathBuf, Metadata)| {
        let is_run_link = own.is_symlink() && nightdesk_core::run::run_of_own_file(&path).is_some();
        let own = if is_run_link {
            metadata(workspace, &path).ok()?
        } else {
            own
        };
        Some((path, own))
    };
    Ok(found.into_iter().filter_map(follow).collect())
}
