//! The folders that runs work in, and what the daemon itself does to them.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use async_trait::async_trait;
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use nightdesk_core::event::Attachment;
use nightdesk_core::id::RunId;
use nightdesk_core::job::{
    FileTask, Folder, JobError, JobOutput, JobResult, Packed, Restored, Root, Version,
};
use nightdesk_core::tool::{Lifespan, ToolError};
use nightdesk_host::files::Files;
use nightdesk_host::task;
use nightdesk_host::workspace::Workspace;

use crate::documents::{self, Slot, Source};
use crate::files::{self, ReadFile, content_types};
use crate::snapshot;

#[derive(Clone)]
pub struct RunFiles {
    pub data_dir: PathBuf,
}

#[async_trait]
impl Files for RunFiles {
    fn workspace(&self, folder: &Folder) -> Workspace {
        let lifespan = match folder.root {
            Root::Run(_) => Lifespan::PerRun,
            Root::Lasting(_) => Lifespan::Lasting,
        };
        Workspace::new(self.path(&folder.root), lifespan)
            .reaching(&self.run_folders(), folder.reach.iter().copied())
    }

    async fn perform(&self, folder: &Folder, task: &FileTask) -> JobResult {
        let workspace = self.workspace(folder);
        match task.clone() {
            FileTask::Exists => Ok(JobOutput::Answer(workspace.exists())),
            FileTask::Preview(file) => Ok(JobOutput::Preview(documents::preview(&file).await)),
            FileTask::ReadPage(path, offset, reader) => match (ReadFile {
                path,
                offset,
                limit: None,
                line_numbers: None,
            })
            .read(workspace, reader, Slot::in_turn())
            .await
            {
                Ok(output) => Ok(JobOutput::Text(output.text)),
                Err(ToolError::Failed(output) | ToolError::Unknown(output)) => {
                    Err(JobError::of(output.text))
                }
                Err(ToolError::Shortage(why) | ToolError::Busy { why, .. }) => {
                    Err(JobError::of(why))
                }
                Err(ToolError::Login(_) | ToolError::Input(_)) => {
                    Err(JobError::of("the file cannot be read without a person"))
                }
            },
            task => {
                let (files, root) = (self.clone(), folder.root.clone());
                let done =
                    task::spawn_blocking(move || files.perform_blocking(&workspace, &root, task))
                        .await;
                done.map_err(JobError::of)?.map_err(JobError::of)
            }
        }
    }
}

impl RunFiles {
    /// Holds one folder for each run that has files, named by its id.
    pub fn run_folders(&self) -> PathBuf {
        self.data_dir.join("workspaces")
    }

    fn path(&self, root: &Root) -> PathBuf {
        match root {
            Root::Run(owner) => self.run_folders().join(owner.to_string()),
            Root::Lasting(path) => self.run_folders().join(path),
        }
    }

    fn snapshot(&self, run: RunId) -> PathBuf {
        self.data_dir.join("snapshots").join(format!("{run}.tar"))
    }

    fn perform_blocking(
        &self,
        workspace: &Workspace,
        root: &Root,
        task: FileTask,
    ) -> Result<JobOutput> {
        let marker = self.path(root).with_extension("version");
        match task {
            FileTask::Read(path, limit) => {
                return Ok(JobOutput::Bytes(workspace.read(path, limit)?.into()));
            }
            FileTask::Diff(run) => {
                return Ok(JobOutput::Text(snapshot::diff(
                    workspace,
                    &self.snapshot(run),
                )?));
            }
            FileTask::DiffOfCall(tool, arguments) => {
                return files::write::preview(workspace, &tool, &arguments).map(JobOutput::Text);
            }
            FileTask::Restore(run) => return Ok(JobOutput::Restored(self.restore(workspace, run))),
            FileTask::Pack(limit) => {
                return Ok(JobOutput::Packed(pack(workspace, &marker, limit)?));
            }
            FileTask::HasVersion(wanted) => {
                return Ok(JobOutput::Answer(version(&marker) == Some(wanted)));
            }
            FileTask::Write(files) => write(workspace, files)?,
            FileTask::Place(files) => place(workspace, files)?,
            FileTask::Remove => {
                let _ = fs::remove_file(marker);
                if let Root::Run(_) = root {
                    Workspace::new(workspace.scratch()?, Lifespan::PerRun).remove()?;
                }
                workspace.remove()?;
            }
            FileTask::Tidy => workspace
                .tidy_own_files(&self.run_folders())
                .context("cannot clear other runs' files out of the workspace")?,
            FileTask::TakeSnapshot(run) => {
                fs::create_dir_all(self.data_dir.join("snapshots"))?;
                snapshot::take(workspace, &self.snapshot(run))
                    .context("cannot copy the workspace for a rollback")?;
            }
            FileTask::DropSnapshot(run) => fs::remove_file(self.snapshot(run))?,
            FileTask::Unpack(version, archive) => {
                snapshot::unpack(workspace, &archive).context("cannot unpack the workspace")?;
                fs::write(marker, version.to_string())?;
            }
            FileTask::Exists | FileTask::Preview(_) | FileTask::ReadPage(..) => {
                anyhow::bail!("it needs no thread of its own")
            }
        }
        Ok(JobOutput::Nothing)
    }

    fn restore(&self, workspace: &Workspace, run: RunId) -> Restored {
        // Nothing empties it but a person, as it may hold the only copy of their work.
        let aside = self.data_dir.join("rolled-back").join(run.to_string());
        let error = snapshot::restore(workspace, &self.snapshot(run), &aside).err();
        Restored {
            error: error.map(|error| format!("{error:#}")),
            aside: Some(aside).filter(|aside| aside.exists()),
        }
    }
}

fn write(workspace: &Workspace, files: Vec<(String, Bytes)>) -> Result<()> {
    for (path, content) in files {
        if path.starts_with(Workspace::OWN) {
            workspace.hide_from_git()?;
        }
        let written = workspace
            .write(&path, &content)
            .and_then(|()| workspace.link_own_files());
        written.with_context(|| format!("cannot write {path} to the workspace"))?;
    }
    Ok(())
}

fn place(workspace: &Workspace, files: Vec<Attachment>) -> Result<()> {
    for file in files {
        let source = Source::from(&file);
        write(workspace, vec![(file.name, file.content)])?;
        content_types::remember(workspace, &source).context("cannot keep a file's type")?;
    }
    Ok(())
}

fn version(marker: &Path) -> Option<Version> {
    Some(Version::from(&*fs::read_to_string(marker).ok()?))
}

fn pack(workspace: &Workspace, marker: &Path, limit: usize) -> Result<Option<Packed>> {
    if !workspace.exists() {
        return Ok(None);
    }
    let archive = snapshot::pack(workspace, limit).ok().flatten();
    let version = match (&archive, version(marker)) {
        (Some(archive), _) => Version::Packed(hex::encode(digest(&SHA256, archive))),
        (None, Some(local @ Version::Local(_))) => local,
        (None, _) => Version::Local(format!("{:032x}", fastrand::u128(..))),
    };
    fs::write(marker, version.to_string())?;
    Ok(Some(Packed { version, archive }))
}
