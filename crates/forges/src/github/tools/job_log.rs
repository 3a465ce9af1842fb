//! Reading why a GitHub Actions job failed.

use std::sync::LazyLock;

use encoding_rs::UTF_8;
use nightdesk_core::tool::{Extent, SideEffect};
use nightdesk_tools::decode::decode;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::action::{Action, CallContext};
use crate::github::api::{Repository, Result};

const MAX_TAIL: usize = 1 << 20;
const LINES: usize = 150;

/// Each line's time stamp, and colours.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^[0-9-]{10}T[0-9:.]+Z |\x1b\[[0-9;]*m").expect("it is valid")
});

#[derive(Deserialize, JsonSchema)]
pub struct ReadJobLog {
    /// A job's id; by default, the first failed job of the commit or pull request.
    job: Option<u64>,
    /// A pull request; by default, the commit that this run is about.
    number: Option<u64>,
}

/// A workflow's run, or one of its jobs.
#[derive(Deserialize)]
struct Build {
    id: u64,
    name: Option<String>,
    conclusion: Option<String>,
}

#[derive(Deserialize)]
struct Page {
    #[serde(rename = "jobs", alias = "workflow_runs")]
    builds: Vec<Build>,
}

impl Build {
    fn has_failed(&self) -> bool {
        matches!(self.conclusion.as_deref(), Some("failure" | "timed_out"))
    }
}

impl Action for ReadJobLog {
    const NAME: &str = "github_job_log";
    const DESCRIPTION: &str =
        "List the failed GitHub Actions jobs, and read one's log up to its last error.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let repository = &context.repository;
        if let Some(job) = self.job {
            return log(context, job).await;
        }
        let commit = match self.number {
            Some(number) => repository.pull(number).await?.head.sha,
            None => context.revision().await?.commit,
        };
        let jobs = failed_jobs(repository, &commit).await?;
        let Some(first) = jobs.first() else {
            return Ok(format!("No job has failed at commit {commit}."));
        };
        let line = |job: &Build| {
            let name = job.name.as_deref().unwrap_or_default();
            format!("Job {} failed: {name}\n", job.id)
        };
        let list: String = jobs.iter().map(line).collect();
        let log = log(context, first.id).await?;
        Ok(format!("{list}\nThe log of job {}:\n{log}", first.id))
    }
}

async fn failed_jobs(repository: &Repository, commit: &str) -> Result<Vec<Build>> {
    let builds = |page: Page| page.builds;
    let runs = repository.at("actions/runs").query("head_sha", commit);
    let mut jobs = Vec::new();
    for run in runs.pages(builds).await? {
        // A run that is still going may have a failed job already.
        if run.has_failed() || run.conclusion.is_none() {
            let request = repository.at(&format!("actions/runs/{}/jobs", run.id));
            jobs.extend(request.pages(builds).await?);
        }
    }
    jobs.retain(Build::has_failed);
    Ok(jobs)
}

/// The lines that lead up to the last error. What follows it is the runner cleaning up.
async fn log(context: &CallContext<'_>, job: u64) -> Result<String> {
    let request = context.repository.at(&format!("actions/jobs/{job}/logs"));
    let mut response = request.open().await?;
    let (mut tail, mut is_cut) = (Vec::new(), false);
    while let Some(chunk) = response.chunk().await? {
        tail.extend_from_slice(&chunk);
        if tail.len() > 2 * MAX_TAIL {
            tail.drain(..tail.len() - MAX_TAIL);
            is_cut = true;
        }
    }
    let decoded = decode(&tail, UTF_8);
    let lines: Vec<&str> = decoded.text.lines().collect();
    let error = lines.iter().rposition(|line| line.contains("##[error]"));
    let end = error.map_or(lines.len(), |index| index + 1);
    let start = end.saturating_sub(LINES);
    let cut = if start > 0 {
        "[... earlier lines cut ...]\n"
    } else {
        ""
    };
    let shown = lines[start..end].join("\n");
    match decoded.extent {
        _ if is_cut && (error.is_none() || start == 0) => {
            context.lacks("only the end of the log was read, and its error may come earlier");
        }
        Extent::Partial(clause) if shown.contains(char::REPLACEMENT_CHARACTER) => {
            context.lacks(clause)
        }
        _ => {}
    }
    Ok(format!("{cut}{}", NOISE.replace_all(&shown, "")))
}
