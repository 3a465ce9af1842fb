//! GitHub, Gitea and GitLab.

use aws_lc_rs::digest::{SHA256, digest};
use nightdesk_core::event::Origin;
use nightdesk_core::forge::{ForgeKind, ForgeOrigin};
use nightdesk_core::submission::Twin;
use nightdesk_host::forge::MARKER;
use serde_json::Value;

use super::NoEvent;
use crate::facts::{Facts, owned};
use crate::webhook::WebhookConfig;

pub fn github(
    config: &WebhookConfig,
    name: Option<&str>,
    payload: &Value,
) -> Result<Facts, NoEvent> {
    let login = payload["sender"]["login"].as_str();
    if name == Some("ping") {
        return Err(NoEvent::Unwanted(
            "GitHub's ping arrived, and starts no run".to_owned(),
        ));
    }
    refuse_own(&new_texts(payload))?;
    if payload["sender"]["type"] == "Bot" && !config.allow_bots && !name.is_some_and(is_report) {
        let login = login.unwrap_or("the sender");
        return Err(NoEvent::Unwanted(format!(
            "{login} is a bot, and `allow_bots` is off"
        )));
    }
    Ok(Facts {
        kind: with_action(name, &payload["action"]),
        ..facts(ForgeKind::GitHub, login, place(payload))
    })
}

/// Gitea's payloads follow GitHub's.
pub fn gitea(name: Option<&str>, payload: &Value) -> Result<Facts, NoEvent> {
    refuse_own(&new_texts(payload))?;
    let (kind, place) = (with_action(name, &payload["action"]), place(payload));
    // A replayed delivery has a new id. Its body, which is full of times, is the old one.
    let twin = place.is_some().then(|| {
        let content = format!("{} {payload}", name.unwrap_or_default());
        let key = hex::encode(digest(&SHA256, content.as_bytes()));
        Twin {
            own: key.clone(),
            other: key,
        }
    });
    Ok(Facts {
        kind,
        twin,
        ..facts(ForgeKind::Gitea, payload["sender"]["login"].as_str(), place)
    })
}

pub fn gitlab(payload: &Value) -> Result<Facts, NoEvent> {
    let name = (payload["object_kind"].as_str()).or(payload["event_name"].as_str());
    let user = (payload["user"]["username"].as_str()).or(payload["user_username"].as_str());
    let object = &payload["object_attributes"];
    refuse_own(&[&object["note"]])?;
    if object["action"] == "open" && name == Some("merge_request") {
        refuse_own(&[&object["description"]])?;
    }
    let (issue, merge_request) = match name {
        Some("issue" | "work_item") => (object, &Value::Null),
        Some("merge_request") => (&Value::Null, object),
        _ => (&payload["issue"], &payload["merge_request"]),
    };
    // A fork's pipeline names a merge request whose number belongs to another project.
    let target = &merge_request["target_project_id"];
    let merge_request = (merge_request["iid"].as_u64())
        .filter(|_| target.is_null() || *target == payload["project"]["id"]);
    let number = merge_request.or(issue["iid"].as_u64());
    let built = match name {
        Some("pipeline") => owned(&object["sha"]),
        Some("build") => owned(&payload["sha"]),
        _ => None,
    };
    let place = owned(&payload["project"]["path_with_namespace"]).map(|repository| ForgeOrigin {
        repository,
        number,
        merge_request: merge_request.is_some(),
        internal: object["internal"] == true,
        commit: built.filter(|_| number.is_none()),
        installation: None,
    });
    Ok(Facts {
        kind: with_action(name, &object["action"]),
        ..facts(ForgeKind::GitLab, user, place)
    })
}

fn facts(kind: ForgeKind, login: Option<&str>, place: Option<ForgeOrigin>) -> Facts {
    let forge = kind.key();
    let conversation = place.as_ref().and_then(|place| {
        let sign = if place.merge_request { '!' } else { '#' };
        // What was said internally must not reach the history of a public answer.
        let circle = if place.internal { "/internal" } else { "" };
        let (repository, number) = (&place.repository, place.number?);
        Some(format!("{forge}:{repository}{sign}{number}{circle}"))
    });
    Facts {
        sender: login.map(|login| format!("{forge}:{login}")),
        conversation,
        origin: place.map(|place| Origin::on_forge(kind, place)),
        ..Facts::default()
    }
}

/// Where an event of GitHub or Gitea took place.
fn place(payload: &Value) -> Option<ForgeOrigin> {
    let repository = &payload["repository"];
    let build = ["workflow_run", "workflow_job", "check_suite", "check_run"]
        .into_iter()
        .find_map(|key| payload.get(key))
        .unwrap_or(&Value::Null);
    // The list also has the pull requests that other repositories have made of this branch.
    let mut built = build["pull_requests"].as_array().into_iter().flatten();
    let built = built.find(|pull| {
        let base = &pull["base"]["repo"]["id"];
        base.is_null() || *base == repository["id"]
    });
    let number = [&payload["issue"], &payload["pull_request"]]
        .into_iter()
        .chain(built)
        .find_map(|item| item["number"].as_u64());
    Some(ForgeOrigin {
        repository: owned(&repository["full_name"])?,
        number,
        commit: owned(&build["head_sha"]).filter(|_| number.is_none()),
        installation: payload["installation"]["id"].as_u64(),
        ..ForgeOrigin::default()
    })
}

/// Builds, deployments and scans are reported by bots as a matter of course.
fn is_report(name: &str) -> bool {
    let name = name.split('.').next().unwrap_or(name);
    let (starts, ends) = (
        ["check_", "workflow_run", "workflow_job", "deployment"],
        ["status", "package", "_alert"],
    );
    starts.iter().any(|start| name.starts_with(start)) || ends.iter().any(|end| name.ends_with(end))
}

/// What the sender of an event of GitHub or Gitea has just written.
fn new_texts(payload: &Value) -> Vec<&Value> {
    let review = &payload["review"];
    let mut texts = vec![
        &payload["comment"]["body"],
        &review["body"],
        &review["content"],
    ];
    // Later events on the daemon's own pull request are other people's doing.
    if payload["action"] == "opened" {
        texts.push(&payload["pull_request"]["body"]);
    }
    texts
}

fn refuse_own(texts: &[&Value]) -> Result<(), NoEvent> {
    let mut texts = texts.iter().filter_map(|text| text.as_str());
    // A person who quotes the bot copies its marker too.
    let is_marked = |line: &str| line.contains(MARKER) && !line.trim_start().starts_with('>');
    if texts.any(|text| text.lines().any(is_marked)) {
        return Err(NoEvent::Unwanted("nightdesk wrote this itself".to_owned()));
    }
    Ok(())
}

fn with_action(name: Option<&str>, action: &Value) -> Option<String> {
    Some(match action.as_str() {
        Some(action) if !action.is_empty() => format!("{}.{action}", name?),
        _ => name?.to_owned(),
    })
}
