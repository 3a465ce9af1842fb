//! Reading why a CI job failed.

use std::sync::LazyLock;

use encoding_rs::UTF_8;
use nightdesk_core::tool::{Extent, SideEffect};
use nightdesk_tools::decode::decode;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::action::{Action, CallContext};
use crate::api::{Job, JobEnd};
use crate::error::Result;

const MAX_TAIL: usize = 1 << 20;
const LINES: usize = 150;

/// Each line's time stamp, colours, and the marks around GitLab's sections.
static NOISE: LazyLock<Regex> = LazyLock::new(|| {
    let stamp = r"^[0-9-]{10}T[0-9:.]+Z (?:[0-9a-f]{2}[OE][ +])?";
    let section = r"section_(?:start|end):[0-9]+:\S+\r";
    Regex::new(&format!(r"(?m){stamp}|\x1b\[[0-9;]*[mK]|{section}")).expect("it is valid")
});

#[derive(Deserialize, JsonSchema)]
pub struct ReadJobLog {
    /// A job's id; by default, the first failed job of the commit or pull request.
    job: Option<u64>,
    /// A pull request; by default, the commit that this run is about.
    number: Option<u64>,
}

impl Action for ReadJobLog {
    const NAME: &str = "job_log";
    const DESCRIPTION: &str = "List the failed CI jobs, and read one's log up to its last error.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        if let Some(job) = self.job {
            return log(context, job).await;
        }
        let revision = match self.number {
            Some(number) => context.api().pull(number).await?.head(),
            None => context.revision().await?,
        };
        let commit = &revision.commit;
        let jobs = context.api().unsuccessful_jobs(&revision);
        let mut jobs = context.items(jobs.await?);
        jobs.sort_by_key(|job| job.end);
        let Some(first) = jobs.first() else {
            return Ok(format!("No job has failed at commit {commit}."));
        };
        let line = |Job { id, name, end }: &Job| match end {
            JobEnd::Failed => format!("Job {id} failed: {name}\n"),
            JobEnd::Cancelled => format!("Job {id} was cancelled or ran out of time: {name}\n"),
        };
        let list: String = jobs.iter().map(line).collect();
        let log = match log(context, first.id).await {
            // It may never have started.
            Err(error) if first.end == JobEnd::Cancelled && !error.is_temporary() => {
                format!("(no log: {error})")
            }
            outcome => outcome?,
        };
        Ok(format!("{list}\nThe log of job {}:\n{log}", first.id))
    }
}

/// The lines that lead up to the last error, where the log marks one. After it, the runner cleans up.
async fn log(context: &CallContext<'_>, job: u64) -> Result<String> {
    let mut response = context.api().job_log(job).await?;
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
