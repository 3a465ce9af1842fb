//! What a workspace's `.gitignore` files leave out.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use nightdesk_host::workspace::Workspace;

pub const FILE: &str = ".gitignore";
pub const MAX_RULES_BYTES: u64 = 256 << 10;

pub struct Ignored {
    /// `None` if `rules` has all that there are.
    workspace: Option<Workspace>,
    /// By folder, read when first needed.
    rules: HashMap<PathBuf, Gitignore>,
}

impl Ignored {
    pub fn of(workspace: &Workspace) -> Self {
        Self {
            workspace: Some(workspace.clone()),
            rules: HashMap::new(),
        }
    }

    /// From the path and the content of each `.gitignore`.
    pub fn of_files(files: impl Iterator<Item = (PathBuf, Vec<u8>)>) -> Self {
        let rules = files.filter_map(|(file, bytes)| Some((file.parent()?.into(), parse(&bytes))));
        Self {
            workspace: None,
            rules: rules.collect(),
        }
    }

    /// Whether a rule names `path` or a folder that it is in.
    pub fn covers(&mut self, path: &Path, is_folder: bool) -> bool {
        let mut folders = path.ancestors().skip(1);
        folders.any(|folder| self.names(folder, true)) || self.names(path, is_folder)
    }

    /// As in git, the nearest file that has a rule for `path` decides.
    pub fn names(&mut self, path: &Path, is_folder: bool) -> bool {
        let verdict = |folder: &Path| {
            let rules = self.rules.entry(folder.to_owned());
            let rules = rules.or_insert_with(|| {
                let read = |it: &Workspace| it.read(folder.join(FILE), MAX_RULES_BYTES).ok();
                parse(&self.workspace.as_ref().and_then(read).unwrap_or_default())
            });
            let found = rules.matched(path.strip_prefix(folder).ok()?, is_folder);
            (!found.is_none()).then(|| found.is_ignore())
        };
        path.ancestors().skip(1).find_map(verdict) == Some(true)
    }
}

/// A file or a line that cannot be read hides nothing.
fn parse(bytes: &[u8]) -> Gitignore {
    let mut rules = GitignoreBuilder::new(".");
    for line in encoding_rs::UTF_8.decode(bytes).0.lines() {
        let _ = rules.add_line(None, line);
    }
    rules.build().unwrap_or_else(|_| Gitignore::empty())
}
