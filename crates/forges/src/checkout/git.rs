//! Runs git with no configuration but ours. The token is in its environment, never in a file.

use std::path::Path;
use std::time::Duration;

use nightdesk_host::process::{self, Limits};
use tokio::process::Command;

use crate::error::{ForgeError, Result};
use crate::rest::Scope;

const LIMITS: Limits = Limits {
    time: Duration::from_mins(10),
    output: 64 << 20,
};
/// The daemon's proxy and certificate settings, which git needs too.
const NETWORK_VARIABLES: [&str; 6] = [
    "http_proxy",
    "https_proxy",
    "HTTPS_PROXY",
    "no_proxy",
    "NO_PROXY",
    "GIT_SSL_CAINFO",
];

pub struct Git<'a> {
    repository: &'a Scope,
    git_dir: &'a Path,
    work_tree: &'a Path,
}

impl<'a> Git<'a> {
    /// `git_dir` is new or empty, so that it holds no hook or setting of anyone else's.
    pub async fn init(
        repository: &'a Scope,
        git_dir: &'a Path,
        work_tree: &'a Path,
    ) -> Result<Self> {
        let git = Self {
            repository,
            git_dir,
            work_tree,
        };
        git.text(&["init", "--quiet", "--template="]).await?;
        Ok(git)
    }

    pub async fn fetch(&self, commit: &str) -> Result<()> {
        let options = ["--quiet", "--depth=1", "--no-tags"];
        self.remote("fetch", &options, commit).await.map(drop)
    }

    /// Never by force.
    pub async fn push(&self, commit: &str, branch: &str) -> Result<()> {
        let refspec = format!("{commit}:refs/heads/{branch}");
        let pushed = self.remote("push", &["--quiet"], &refspec).await;
        if !matches!(&pushed, Err(ForgeError::Failed(why)) if is_refusal(why)) {
            self.repository.note_write();
        }
        pushed.map(drop)
    }

    /// The commit at the tip of the remote's branch, if it has that branch.
    pub async fn remote_tip(&self, branch: &str) -> Result<Option<String>> {
        let wanted = format!("refs/heads/{branch}");
        let listing = self.remote("ls-remote", &[], &wanted).await?;
        Ok(String::from_utf8_lossy(&listing)
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .find(|(_, name)| *name == wanted)
            .map(|(commit, _)| commit.to_owned()))
    }

    pub async fn text(&self, arguments: &[&str]) -> Result<String> {
        let output = self.run(arguments, &[]).await?;
        Ok(String::from_utf8_lossy(&output).trim().to_owned())
    }

    pub async fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let output = finish(self.command(arguments), input).await;
        output.map_err(|why| ForgeError::Failed(format!("git {} failed: {why}", arguments[0])))
    }

    async fn remote(&self, verb: &str, options: &[&str], reference: &str) -> Result<Vec<u8>> {
        let url = self.repository.git_url();
        let arguments = [&[verb], options, &["--", url.as_str(), reference]].concat();
        let login = self.repository.git_login().await?;
        let network = NETWORK_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)));
        let mut command = self.command(&arguments);
        command.envs(network).envs([
            ("GIT_CONFIG_COUNT", "2"),
            ("GIT_CONFIG_KEY_0", "http.extraHeader"),
            (
                "GIT_CONFIG_VALUE_0",
                &format!("Authorization: Basic {login}"),
            ),
            // A redirect would send the token to another host.
            ("GIT_CONFIG_KEY_1", "http.followRedirects"),
            ("GIT_CONFIG_VALUE_1", "false"),
        ]);
        finish(command, &[]).await.map_err(|why| {
            let reason = format!("git {verb} failed: {why}");
            if is_outage(&why) {
                ForgeError::Unavailable(reason)
            } else {
                ForgeError::Failed(reason)
            }
        })
    }

    fn command(&self, arguments: &[&str]) -> Command {
        // Maintenance would go on in the background, after the agent has the folder.
        let git = ["git", "-c", "maintenance.auto=false", "-c", "gc.auto=0"];
        let mut command = process::command(&[&git, arguments].concat(), self.work_tree);
        command
            .env_remove("HOME")
            .env("LC_ALL", "C")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GIT_DIR", self.git_dir)
            .env("GIT_WORK_TREE", self.work_tree);
        command
    }
}

async fn finish(command: Command, input: &[u8]) -> std::result::Result<Vec<u8>, String> {
    match process::run(command, input, LIMITS).await {
        Ok(finished) if !finished.status.success() => Err(finished.complaint()),
        Ok(finished) if finished.stdout.dropped > 0 => Err("its output is too long".to_owned()),
        Ok(finished) => Ok(finished.stdout.bytes),
        Err(error) => Err(error.to_string()),
    }
}

/// Whether a failed push is known to have changed nothing.
fn is_refusal(complaint: &str) -> bool {
    let signs = [
        "rejected]",
        "returned error: 40",
        "Authentication failed",
        "could not read Username",
    ];
    signs.iter().any(|sign| complaint.contains(sign))
}

/// Git exits with the same status for a refusal and an outage.
fn is_outage(complaint: &str) -> bool {
    let signs = [
        "returned error: 5",
        "HTTP 5",
        "Could not resolve",
        "Failed to connect",
        "Connection reset",
        "early EOF",
    ];
    signs.iter().any(|sign| complaint.contains(sign))
}

pub async fn probe(dir: &Path) -> anyhow::Result<()> {
    let found = finish(process::command(&["git", "--version"], dir), &[]).await;
    found
        .map(drop)
        .map_err(|why| anyhow::anyhow!("`checkout` needs git: {why}"))
}
