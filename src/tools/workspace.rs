//! The folder that a run works in.

use std::io;
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::Dir;

/// It is made on first use, so a run that touches no file costs no folder.
#[derive(Clone, Debug, PartialEq)]
pub struct Workspace {
    root: PathBuf,
    pub tenure: Tenure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    PerRun,
    /// The agent's own `workspace`, which outlives its runs.
    Lasting,
}

impl Workspace {
    /// `root` is absolute.
    pub fn new(root: PathBuf, tenure: Tenure) -> Self {
        Self { root, tenure }
    }

    pub fn exists(&self) -> bool {
        self.root.is_dir()
    }

    /// For a child process. The daemon itself goes through [`Self::open`], as links may lead out.
    pub fn path(&self) -> io::Result<&Path> {
        std::fs::create_dir_all(&self.root)?;
        Ok(&self.root)
    }

    /// A handle through which no path leads outside.
    pub fn open(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(self.path()?, ambient_authority())
    }
}
