//! GitHub, Gitea and GitLab.

use nightdesk_core::event::Origin;
use nightdesk_host::forge::GITHUB_MARKER;
use serde_json::Value;

use super::NoEvent;
use crate::facts::Facts;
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
    if is_own_writing(payload) {
        return Err(NoEvent::Unwanted("nightdesk wrote this itself".to_owned()));
    }
    if payload["sender"]["type"] == "Bot" && !config.allow_bots && !name.is_some_and(is_report) {
        let login = login.unwrap_or("the sender");
        return Err(NoEvent::Unwanted(format!(
            "{login} is a bot, and `allow_bots` is off"
        )));
    }
    let repository = payload["repository"]["full_name"].as_str();
    let number =
        (payload["issue"]["number"].as_u64()).or(payload["pull_request"]["number"].as_u64());
    Ok(Facts {
        kind: with_action(name, &payload["action"]),
        sender: login.map(|login| format!("github:{login}")),
        conversation: (repository.zip(number))
            .map(|(repository, number)| format!("github:{repository}#{number}")),
        origin: repository.map(|repository| Origin::GitHub {
            repository: repository.to_owned(),
            number,
            installation: payload["installation"]["id"].as_u64(),
        }),
        ..Facts::default()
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

fn is_own_writing(payload: &Value) -> bool {
    let is_marked = |object: &str| {
        let body = payload[object]["body"].as_str();
        body.is_some_and(|body| body.contains(GITHUB_MARKER))
    };
    // Later events on the daemon's own pull request are other people's doing.
    is_marked("comment")
        || is_marked("review")
        || (payload["action"] == "opened" && is_marked("pull_request"))
}

pub fn gitea(name: Option<&str>, payload: &Value) -> Facts {
    let login = payload["sender"]["login"].as_str();
    Facts {
        kind: with_action(name, &payload["action"]),
        sender: login.map(|login| format!("gitea:{login}")),
        ..Facts::default()
    }
}

pub fn gitlab(payload: &Value) -> Facts {
    let name = (payload["object_kind"].as_str()).or(payload["event_name"].as_str());
    let user = (payload["user"]["username"].as_str()).or(payload["user_username"].as_str());
    Facts {
        kind: with_action(name, &payload["object_attributes"]["action"]),
        sender: user.map(|user| format!("gitlab:{user}")),
        ..Facts::default()
    }
}

fn with_action(name: Option<&str>, action: &Value) -> Option<String> {
    Some(match action.as_str() {
        Some(action) if !action.is_empty() => format!("{}.{action}", name?),
        _ => name?.to_owned(),
    })
}
