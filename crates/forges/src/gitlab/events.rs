//! Which commit an event of GitLab is about, and whether it is the project's own.

use serde_json::Value;

use crate::api::{Revision, Start};

pub fn start_of(payload: &Value) -> Start {
    let object = &payload["object_attributes"];
    let at = |commit: &Value, branch: Option<&str>, pull: Option<u64>| {
        Some(Start::At(Revision {
            commit: commit.as_str()?.to_owned(),
            branch: branch.map(str::to_owned),
            pull,
            build: None,
        }))
    };
    let merge_request = &payload["merge_request"];
    let target = &merge_request["target_project_id"];
    let start = match payload["object_kind"].as_str() {
        Some("merge_request") => {
            let source = &object["source_project_id"];
            let is_own = source.is_u64() && *source == object["target_project_id"];
            let branch = object["source_branch"].as_str().filter(|_| is_own);
            at(&object["last_commit"]["id"], branch, object["iid"].as_u64())
        }
        // A merge request's pipeline may be of a merge that no branch holds.
        _ if *target == payload["project"]["id"] && target.is_u64() => {
            merge_request["iid"].as_u64().map(Start::HeadOf)
        }
        Some("push" | "tag_push") => {
            let branch = payload["ref"]
                .as_str()
                .and_then(|it| it.strip_prefix("refs/heads/"));
            at(&payload["checkout_sha"], branch, None)
        }
        Some("pipeline") => {
            let is_on_branch =
                object["tag"] == false && object["source"] != "external_pull_request_event";
            let branch = object["ref"].as_str().filter(|_| is_on_branch);
            at(&object["sha"], branch, None)
        }
        Some("build") => at(&payload["sha"], None, None),
        _ => None,
    };
    start.unwrap_or(Start::DefaultBranch)
}
