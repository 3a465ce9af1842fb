//! Commits the workspace's files and pushes them, from a temporary git folder.

use nightdesk_host::workspace::Workspace;

use super::git::Git;
use super::{Checkouts, exclude_our_files};
use crate::api::Identity;
use crate::error::{ForgeError, Result};
use crate::forge::Repository;

/// How `git ls-files --stage` starts a submodule's entry.
const SUBMODULE: &[u8] = b"160000 ";

impl Checkouts {
    /// Makes `branch` hold the workspace's files. Doing so twice adds no second commit. Gives the
    /// files and folders that were left out.
    pub async fn publish(
        &self,
        repository: &Repository,
        workspace: &Workspace,
        branch: &str,
        message: &str,
    ) -> Result<Vec<String>> {
        let git_dir = self.scratch.folder()?;
        let mut checkout = self.find(workspace).await?;
        let git = Git::init(repository.scope(), git_dir.path(), workspace.path()?).await?;
        exclude_our_files(git_dir.path())?;

        let start = checkout.revision.commit.clone();
        let parent = git.remote_tip(branch).await?.unwrap_or(start.clone());
        if parent != start && !checkout.commits.contains(&parent) {
            return Err(ForgeError::Failed(format!(
                "someone else has pushed to {branch} since the checkout, and this would undo it"
            )));
        }
        git.fetch(&parent).await?;
        let tree = stage(&git, &parent).await?;
        let unstaged = git.text(&["ls-files", "--others", "--directory"]).await?;
        let unstaged = unstaged
            .lines()
            .filter(|path| !path.starts_with(Workspace::OWN));
        let left_out = Vec::from_iter(unstaged.map(str::to_owned));

        let changes = ["diff-tree", "-r", "--name-only", &parent, &tree, "--"];
        if git.text(&changes).await?.is_empty() {
            if parent == start {
                return Err(ForgeError::failed("no file has changed; edit some first"));
            }
            return Ok(left_out);
        }
        // The forge runs what is pushed there at once, with the repository's secrets.
        let guarded = repository.api.ci_paths().await?;
        let guarded: Vec<String> = guarded.iter().map(|it| format!(":(literal){it}")).collect();
        let among = changes
            .into_iter()
            .chain(guarded.iter().map(String::as_str));
        let changed = git.text(&among.collect::<Vec<_>>()).await?;
        if !changed.is_empty() {
            return Err(ForgeError::Failed(format!(
                "changes to the CI's own definition are never pushed; undo those to:\n{changed}"
            )));
        }

        let author = repository.forge.identity().await?;
        let commit = commit(&git, author, &tree, &parent, message).await?;
        checkout.commits.push(commit.clone());
        self.save(workspace, Some(&checkout)).await?;
        git.push(&commit, branch).await?;
        Ok(left_out)
    }
}

/// The id of the work tree's content.
///
/// Submodules and repositories inside the work tree are left out: git would run in them, under a
/// configuration that the agent could have written.
async fn stage(git: &Git<'_>, parent: &str) -> Result<String> {
    git.text(&["read-tree", parent]).await?;
    let tracked = git.run(&["ls-files", "-z", "--stage"], &[]).await?;
    let untracked = ["ls-files", "-z", "--others", "--exclude-standard"];
    let untracked = git.run(&untracked, &[]).await?;

    let submodules = tracked
        .split(|byte| *byte == 0)
        .filter(|entry| entry.starts_with(SUBMODULE))
        .filter_map(|entry| entry.splitn(2, |byte| *byte == b'\t').nth(1));
    let repositories = untracked
        .split(|byte| *byte == 0)
        .filter_map(|path| path.strip_suffix(b"/"));
    let mut paths = b".\0".to_vec();
    for path in submodules.chain(repositories) {
        paths.extend([b":(exclude,literal)", path, b"\0"].concat());
    }
    let add = [
        "add",
        "--all",
        "--pathspec-from-file=-",
        "--pathspec-file-nul",
    ];
    git.run(&add, &paths).await?;
    git.text(&["write-tree"]).await
}

async fn commit(
    git: &Git<'_>,
    author: &Identity,
    tree: &str,
    parent: &str,
    message: &str,
) -> Result<String> {
    git.text(&["config", "user.name", &author.login]).await?;
    git.text(&["config", "user.email", &author.email]).await?;
    let message = format!("{}\n", message.trim());
    let id = git
        .run(&["commit-tree", tree, "-p", parent], message.as_bytes())
        .await?;
    Ok(String::from_utf8_lossy(&id).trim().to_owned())
}
