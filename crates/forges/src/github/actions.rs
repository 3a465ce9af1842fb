//! The jobs of GitHub Actions. Gitea Actions has the same routes.

use reqwest::Response;
use serde::Deserialize;

use crate::api::{Job, JobEnd};
use crate::error::Result;
use crate::rest::Scope;

/// A workflow's run, or one of its jobs.
#[derive(Deserialize)]
struct Build {
    id: u64,
    name: Option<String>,
    conclusion: Option<String>,
    /// Older servers ignore the filter for it.
    head_sha: Option<String>,
}

#[derive(Deserialize)]
struct Page {
    #[serde(rename = "jobs", alias = "workflow_runs")]
    builds: Option<Vec<Build>>,
}

impl Build {
    fn end(&self) -> Option<JobEnd> {
        match self.conclusion.as_deref()? {
            "failure" | "timed_out" => Some(JobEnd::Failed),
            "cancelled" => Some(JobEnd::Cancelled),
            _ => None,
        }
    }
}

fn builds(page: Page) -> Vec<Build> {
    page.builds.unwrap_or_default()
}

pub async fn unsuccessful_jobs(scope: &Scope, commit: &str) -> Result<Vec<Job>> {
    let runs = scope.at("actions/runs").query("head_sha", commit);
    let mut jobs = Vec::new();
    for run in runs.pages(builds).await? {
        // A run that is still going may have a failed job already.
        let may_have_failed = run.end().is_some() || run.conclusion.is_none();
        if may_have_failed && run.head_sha.is_none_or(|built| built == commit) {
            jobs.extend(unsuccessful_jobs_of_run(scope, run.id).await?);
        }
    }
    Ok(jobs)
}

pub async fn unsuccessful_jobs_of_run(scope: &Scope, run: u64) -> Result<Vec<Job>> {
    let request = scope.at(&format!("actions/runs/{run}/jobs"));
    let jobs = request.pages(builds).await?;
    let unsuccessful = jobs.into_iter().filter_map(|job| {
        Some(Job {
            end: job.end()?,
            id: job.id,
            name: job.name.unwrap_or_default(),
        })
    });
    Ok(unsuccessful.collect())
}

pub async fn job_log(scope: &Scope, job: u64) -> Result<Response> {
    scope.at(&format!("actions/jobs/{job}/logs")).open().await
}
