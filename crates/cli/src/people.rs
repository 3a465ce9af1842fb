//! Commands with which a person decides.

use anyhow::Result;
use nightdesk_control::admin::{Choice, PauseOrder, Replied, TargetKind, Words};
use nightdesk_control::api_error::ApiError;
use nightdesk_core::id::RunId;
use nightdesk_core::people::{AnswerError, Request, Target, with_changes};
use nightdesk_core::run::Decision;

use super::Invocation;
use super::args::TargetWords;
use super::client::segment;
use super::request::describe;

pub async fn list(cli: &Invocation) -> Result<()> {
    let requests: Vec<Request> = cli.client().await?.get("approvals", &()).await?;
    cli.out.either(&requests, || match requests.is_empty() {
        true => "Nothing waits for a person.".to_owned(),
        false => requests.iter().map(describe).collect(),
    });
    Ok(())
}

pub async fn approve(
    cli: &Invocation,
    id: &str,
    note: Option<String>,
    changes: &[String],
) -> Result<()> {
    let mut arguments = None;
    if !changes.is_empty() {
        let requests: Vec<Request> = cli.client().await?.get("approvals", &()).await?;
        let request = (requests.iter())
            .find(|it| Request::key(&it.id) == Request::key(id))
            .ok_or_else(|| ApiError::from(AnswerError::NotOpen(id.to_owned())))?;
        let changes = Vec::from_iter(changes.iter().map(String::as_str));
        arguments = Some(with_changes(request, &changes).map_err(ApiError::usage)?);
    }
    let choice = Choice {
        decision: Decision::Approved,
        text: note,
        arguments,
    };
    send(cli, id, &choice).await
}

pub async fn decide(
    cli: &Invocation,
    id: &str,
    decision: Decision,
    text: Option<String>,
) -> Result<()> {
    let choice = Choice {
        decision,
        text,
        arguments: None,
    };
    send(cli, id, &choice).await
}

async fn send(cli: &Invocation, id: &str, choice: &Choice) -> Result<()> {
    let path = format!("approvals/{}", segment(id));
    let request: Request = cli.client().await?.post(&path, choice).await?;
    cli.out.either(&request, || {
        format!("Recorded. Run {} goes on.", request.run)
    });
    Ok(())
}

pub async fn reply(cli: &Invocation, run: RunId, text: String) -> Result<()> {
    let path = format!("runs/{run}/reply");
    let replied: Replied = cli.client().await?.post(&path, &Words { text }).await?;
    cli.out
        .either(&replied, || match &*replied.channels.join(" and ") {
            "" => "The agent has the thread again.".to_owned(),
            channels => format!("It is in the outbox, for {channels}."),
        });
    Ok(())
}

pub async fn pause(cli: &Invocation, words: TargetWords) -> Result<()> {
    let target: Target = cli.client().await?.post("pause", &order(words)?).await?;
    cli.out.either(&target, || {
        format!("Paused {target}. Events are still stored.")
    });
    Ok(())
}

pub async fn resume(cli: &Invocation, words: TargetWords) -> Result<()> {
    let target: Target = cli.client().await?.post("resume", &order(words)?).await?;
    cli.out.either(&target, || format!("Resumed {target}."));
    Ok(())
}

fn order(TargetWords { mut words }: TargetWords) -> Result<PauseOrder, ApiError> {
    let name = words.pop().unwrap_or_default();
    let kind = match words.pop() {
        None => (name == "all").then_some(TargetKind::All),
        Some(word) => Some(word.parse().map_err(|_| {
            ApiError::usage(format!("`{word}` is not `trigger`, `agent` or `thread`"))
        })?),
    };
    Ok(PauseOrder { kind, name })
}

pub async fn trust_workspace(cli: &Invocation, agent: &str) -> Result<()> {
    let path = format!("agents/{}/trust-workspace", segment(agent));
    let () = cli.client().await?.post(&path, &()).await?;
    cli.out.either(&agent, || {
        format!("The workspace of {agent} counts as trusted again.")
    });
    Ok(())
}
