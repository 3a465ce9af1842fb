//! Runs steps of a test under `strace`, and lists what a power cut could have left at each moment.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{env, fs, process};

use tempfile::TempDir;

use super::disk::Disk;
use super::trace::{Call, STRACE, calls};
use crate::store::kit::{Files, files_in};

/// Beside the disk's folder. The trace of the writes to it says when each promise was made.
const PROMISES: &str = "promises";

/// One traced process. It runs the test that started it again, which hands it to [`Rig::new`].
pub struct Step {
    pub number: usize,
    /// The folder that stands for the disk.
    pub root: PathBuf,
}

impl Step {
    /// Says that something is done, and must now outlast a power cut.
    pub fn promise(&self, what: &str) {
        let mut options = fs::File::options();
        let file = options
            .create(true)
            .append(true)
            .open(self.root.with_file_name(PROMISES));
        file.unwrap().write_all(what.as_bytes()).unwrap();
    }

    /// As if by SIGKILL, just before any sync that was the last thing done.
    pub fn die(&self) -> ! {
        process::exit(0)
    }
}

/// What a power cut left, and what had been promised by then.
pub struct Outcome {
    pub files: Files,
    pub promises: Vec<String>,
}

pub struct Rig {
    dir: TempDir,
}

impl Rig {
    /// In a process that [`Self::outcomes`] started, this does the step's `work` and exits.
    pub async fn new(work: impl AsyncFnOnce(&Step)) -> Self {
        if let Some(root) = env::var_os("POWER_CUT_ROOT") {
            let number = env::var("POWER_CUT_STEP").unwrap().parse().unwrap();
            let step = Step {
                number,
                root: root.into(),
            };
            work(&step).await;
            step.promise("the step has ended");
            step.die();
        }
        let rig = Self {
            dir: TempDir::new().unwrap(),
        };
        fs::create_dir(rig.root()).unwrap();
        rig
    }

    pub fn root(&self) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join("disk")
    }

    pub fn outcomes(&self, steps: usize) -> Vec<Outcome> {
        let (root, mut promises) = (self.root(), Vec::new());
        let (mut disk, mut outcomes) = (Disk::of(&root), BTreeMap::new());
        let mut cut = |disk: &Disk, promises: &Vec<String>| {
            for mut files in disk.after_a_power_cut() {
                // A store never reads these, and they would multiply the outcomes.
                files.retain(|path, _| !is_draft(path));
                outcomes.insert(files, promises.clone());
            }
        };
        for step in 0..steps {
            for (path, call) in self.trace(step) {
                match call {
                    Call::Append(what) if path.ends_with(PROMISES) => {
                        promises.push(String::from_utf8(what).unwrap());
                    }
                    _ if !path.starts_with(&root) => {}
                    // The most is at stake just before a sync.
                    Call::Sync | Call::SyncEverything => {
                        cut(&disk, &promises);
                        disk.apply(&path, &call);
                    }
                    _ => disk.apply(&path, &call),
                }
            }
            cut(&disk, &promises);
            assert!(
                disk.files() == files_in(&root),
                "the model has missed a call of step {step}"
            );
        }
        let outcomes = outcomes.into_iter();
        outcomes
            .map(|(files, promises)| Outcome { files, promises })
            .collect()
    }

    fn trace(&self, step: usize) -> Vec<(PathBuf, Call)> {
        let (root, file) = (self.root(), self.dir.path().join("trace"));
        let first_header = fs::read(root.join(super::STORE).join("log")).ok();
        let first_header = first_header.and_then(|log| Some(log.get(..16)?.to_vec()));
        let mut words = STRACE.split_whitespace();
        let output = process::Command::new(words.next().unwrap())
            .args(words)
            .arg("-o")
            .args([&file, &env::current_exe().unwrap()])
            // The test runner names each thread after its test.
            .args(["--exact", std::thread::current().name().unwrap()])
            .env("POWER_CUT_ROOT", &root)
            .env("POWER_CUT_STEP", step.to_string())
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        let mut calls = calls(&fs::read_to_string(file).unwrap(), root.parent().unwrap());
        assert!(!calls.is_empty(), "step {step} did nothing: {output:?}");
        // The log's header is written after a sync, and so not by a process that dies before it.
        let is_header = |(path, call): &mut (PathBuf, Call)| {
            path.ends_with("log") && matches!(call, Call::WriteAt(0, _))
        };
        if let Some((log, _)) = calls.pop_if(is_header) {
            let earlier = calls.iter().rev().find_map(|(path, call)| match call {
                Call::WriteAt(0, header) if *path == log => Some(header),
                _ => None,
            });
            let file = fs::File::options().write(true).open(&log).unwrap();
            let header = earlier.or(first_header.as_ref()).unwrap();
            file.write_all_at(header, 0).unwrap();
        }
        while calls
            .pop_if(|(_, call)| matches!(call, Call::Sync))
            .is_some()
        {}
        calls
    }
}

fn is_draft(path: &Path) -> bool {
    let mut names = path.iter().map(|name| name.to_string_lossy());
    names.any(|name| name == "nightdesk.new" || name.starts_with(".nightdesk-backup-"))
}
