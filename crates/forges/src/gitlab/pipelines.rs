//! The jobs of a commit or a merge request.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::wire::{self, MergeRequest, Pipeline};
use crate::api::{Item, Job, JobEnd, Listing};
use crate::error::Result;
use crate::rest::Scope;

#[derive(Deserialize)]
struct Build {
    id: u64,
    name: String,
    status: String,
}

/// A job that starts another pipeline.
#[derive(Deserialize)]
struct Bridge {
    downstream_pipeline: Option<Pipeline>,
}

pub async fn unsuccessful_jobs(
    scope: &Scope,
    commit: &str,
    pull: Option<u64>,
) -> Result<Listing<Job>> {
    // A merge request's pipeline may be of a merge, and so of another commit than its head.
    let (mut open, project): (Vec<Pipeline>, _) = match pull {
        Some(number) => {
            let request = wire::on(scope, Item::MergeRequest(number), "");
            let request: MergeRequest = request.get().await?;
            let pipelines = request.head_pipeline.into_iter().collect();
            (pipelines, Some(request.target_project_id))
        }
        None => {
            let pipelines: Vec<Pipeline> =
                scope.at("pipelines").query("sha", commit).list().await?;
            let project = pipelines.first().map(|pipeline| pipeline.project_id);
            (pipelines, project)
        }
    };
    let (mut jobs, mut seen) = (Listing::from(Vec::new()), BTreeSet::new());
    while let Some(pipeline) = open.pop() {
        if Some(pipeline.project_id) != project {
            let clause = "a pipeline ran in another project, such as a fork, and was not read";
            jobs.lacks = Some(clause.to_owned());
        } else if seen.insert(pipeline.id) {
            let list = |what: &str| scope.at(&format!("pipelines/{}/{what}", pipeline.id));
            let builds: Vec<Build> = list("jobs").list().await?;
            jobs.items
                .extend(builds.into_iter().filter_map(unsuccessful));
            let bridges: Vec<Bridge> = list("bridges").list().await?;
            open.extend(bridges.into_iter().filter_map(|it| it.downstream_pipeline));
        }
    }
    jobs.items.sort_by_key(|job| job.id);
    Ok(jobs)
}

fn unsuccessful(build: Build) -> Option<Job> {
    Some(Job {
        end: match &*build.status {
            "failed" => JobEnd::Failed,
            "canceled" => JobEnd::Cancelled,
            _ => return None,
        },
        id: build.id,
        name: build.name,
    })
}
