//! A model of a file system that keeps only what POSIX promises: a file's content once the file is
//! synced, and its name once its folder is.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::trace::Call;
use crate::store::kit::{Files, files_in};

#[derive(Clone, PartialEq)]
enum Content {
    File(Bytes),
    /// Names and their inodes.
    Folder(BTreeMap<PathBuf, usize>),
}

struct Inode {
    cached: Content,
    synced: Content,
}

pub struct Disk {
    root: PathBuf,
    /// The first is the root.
    inodes: Vec<Inode>,
}

impl Disk {
    /// With what is in the folder now, all of it synced.
    pub fn of(root: &Path) -> Self {
        let mut disk = Self {
            root: root.to_owned(),
            inodes: Vec::new(),
        };
        disk.add_inode(Content::Folder(BTreeMap::new()));
        for (name, content) in files_in(root) {
            let inode =
                disk.add_inode(content.map_or(Content::Folder(BTreeMap::new()), Content::File));
            disk.link(&root.join(name), Some(inode));
        }
        disk.apply(root, &Call::SyncEverything);
        disk
    }

    pub fn apply(&mut self, path: &Path, call: &Call) {
        match call {
            Call::MakeFolder => {
                let inode = self.add_inode(Content::Folder(BTreeMap::new()));
                self.link(path, Some(inode));
            }
            Call::Create { .. } if self.find(path).is_none() => {
                let inode = self.add_inode(Content::File(Bytes::new()));
                self.link(path, Some(inode));
            }
            Call::Create { truncate: false } => {}
            Call::Create { truncate: true } => self.edit(path, Vec::clear),
            Call::Append(data) => self.edit(path, |file| file.extend(data)),
            Call::WriteAt(offset, data) => self.edit(path, |file| {
                file.resize(file.len().max(offset + data.len()), 0);
                file[*offset..][..data.len()].copy_from_slice(data);
            }),
            Call::AppendFrom(source, length) => {
                let source = self.read(source);
                self.edit(path, |file| file.extend(&source[file.len()..][..*length]));
            }
            Call::SetLength(length) => self.edit(path, |file| file.resize(*length, 0)),
            Call::RenameTo(target) => {
                self.link(target, self.find(path));
                self.link(path, None);
            }
            Call::Remove => self.link(path, None),
            Call::Sync => {
                let inode = self.find(path).unwrap();
                self.inodes[inode].synced = self.inodes[inode].cached.clone();
            }
            Call::SyncEverything => {
                for inode in &mut self.inodes {
                    inode.synced = inode.cached.clone();
                }
            }
        }
    }

    /// What a running process sees.
    pub fn files(&self) -> Files {
        self.files_if(&|_| true)
    }

    /// What a power cut may leave now. The kernel writes back in any order, so of the unsynced files
    /// and folders it may have written none, all, any one, or all but any one.
    pub fn after_a_power_cut(&self) -> BTreeSet<Files> {
        let mut outcomes = BTreeSet::from([self.files(), self.files_if(&|_| false)]);
        for (odd, inode) in self.inodes.iter().enumerate() {
            if inode.cached != inode.synced {
                outcomes.insert(self.files_if(&|inode| inode == odd));
                outcomes.insert(self.files_if(&|inode| inode != odd));
            }
        }
        outcomes
    }

    fn files_if(&self, is_written_back: &dyn Fn(usize) -> bool) -> Files {
        let (mut files, mut open) = (Files::new(), vec![(PathBuf::new(), 0)]);
        while let Some((path, inode)) = open.pop() {
            let Inode { cached, synced } = &self.inodes[inode];
            match if is_written_back(inode) {
                cached
            } else {
                synced
            } {
                Content::File(content) => drop(files.insert(path, Some(content.clone()))),
                Content::Folder(names) => {
                    open.extend(names.iter().map(|(name, inode)| (path.join(name), *inode)));
                    files.extend((inode > 0).then_some((path, None)));
                }
            }
        }
        files
    }

    fn add_inode(&mut self, content: Content) -> usize {
        self.inodes.push(Inode {
            cached: content.clone(),
            synced: content,
        });
        self.inodes.len() - 1
    }

    fn find(&self, path: &Path) -> Option<usize> {
        let mut names = path.strip_prefix(&self.root).unwrap().iter();
        names.try_fold(0, |folder, name| match &self.inodes[folder].cached {
            Content::Folder(names) => names.get(Path::new(name)).copied(),
            Content::File(_) => None,
        })
    }

    fn link(&mut self, path: &Path, inode: Option<usize>) {
        let folder = self.find(path.parent().unwrap()).unwrap();
        let Content::Folder(names) = &mut self.inodes[folder].cached else {
            panic!("{} is not in a folder", path.display());
        };
        let name = PathBuf::from(path.file_name().unwrap());
        names.remove(&name);
        names.extend(inode.map(|inode| (name, inode)));
    }

    fn read(&self, path: &Path) -> Bytes {
        match &self.inodes[self.find(path).unwrap()].cached {
            Content::File(content) => content.clone(),
            Content::Folder(_) => panic!("{} is not a file", path.display()),
        }
    }

    fn edit(&mut self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let (inode, mut content) = (self.find(path).unwrap(), self.read(path).to_vec());
        change(&mut content);
        self.inodes[inode].cached = Content::File(content.into());
    }
}
