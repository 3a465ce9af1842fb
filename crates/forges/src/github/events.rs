//! Which commit an event of GitHub or Gitea is about, and whether it is the repository's own.

use serde::Deserialize;
use serde_json::Value;

use super::wire::Pull;
use crate::api::{BRANCH_PREFIX, Revision, Start};
use crate::repository_name::RepositoryName;

pub fn start_of(payload: &Value, name: &RepositoryName) -> Start {
    let issue = &payload["issue"];
    if let Some(number) = issue["number"].as_u64()
        && issue["pull_request"].is_object()
    {
        return Start::HeadOf(number);
    }
    if let Ok(pull) = Pull::deserialize(&payload["pull_request"]) {
        let pull = pull.of(name);
        let is_remark = payload["review"].is_object() || payload["comment"].is_object();
        // The run for an earlier remark may have pushed since.
        return match &pull.branch {
            Some(branch) if is_remark && branch.starts_with(BRANCH_PREFIX) => {
                Start::HeadOf(pull.item.number())
            }
            _ => Start::At(pull.head()),
        };
    }
    let named = pushed(payload).or_else(|| built(payload, name));
    named.map_or(Start::DefaultBranch, Start::At)
}

fn pushed(payload: &Value) -> Option<Revision> {
    let branch = payload["ref"].as_str()?.strip_prefix("refs/heads/");
    Some(Revision {
        commit: payload["head_commit"]["id"].as_str()?.to_owned(),
        branch: branch.map(str::to_owned),
        ..Revision::default()
    })
}

/// Of the events about builds, only `workflow_run` says whose commit was built.
fn built(payload: &Value, name: &RepositoryName) -> Option<Revision> {
    let build = ["workflow_run", "workflow_job", "check_suite", "check_run"]
        .into_iter()
        .find_map(|key| payload.get(key))?;
    // Gitea names no repository there. What was pushed is the repository's own in any case.
    let is_own = match build["head_repository"]["full_name"].as_str() {
        Some(home) => name.is(home),
        None => build["event"] == "push",
    };
    let branch = build["head_branch"].as_str();
    let branch = branch.filter(|branch| is_own && !branch.is_empty());
    Some(Revision {
        commit: build["head_sha"].as_str()?.to_owned(),
        branch: branch.map(str::to_owned),
        pull: None,
        build: payload["workflow_run"]["id"].as_u64(),
    })
}
