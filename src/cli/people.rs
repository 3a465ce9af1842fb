//! Commands with which a person decides.

use anyhow::Result;
use nightdesk_core::people::{Request, Target};
use nightdesk_core::run::Decision;

use super::args::TargetWords;
use super::client::segment;
use super::{Invocation, print};
use crate::admin::{Choice, PauseOrder, TargetKind};
use crate::api_error::ApiError;

pub async fn list(cli: &Invocation) -> Result<()> {
    let requests: Vec<Request> = cli.client().await?.get("approvals", &()).await?;
    cli.out.either(&requests, || match requests.is_empty() {
        true => "Nothing waits for a person.".to_owned(),
        false => requests.iter().map(describe).collect(),
    });
    Ok(())
}

/// Nothing is cut: this is what the person decides on.
fn describe(request: &Request) -> String {
    let Request {
        id,
        kind,
        agent,
        title,
        ..
    } = request;
    let what = match &request.tool {
        Some(tool) => format!("{tool} {}", request.exact_arguments()),
        None => print::quoted(request.text.as_deref().unwrap_or_default()),
    };
    let restored = match request.is_restored {
        true => "It comes from a backup, and may have been approved since.\n",
        false => "",
    };
    let why = request
        .why
        .as_ref()
        .map(|why| format!("Asked because {}. ", print::inline(why)))
        .unwrap_or_default();
    let files: String = request
        .file_names()
        .iter()
        .map(|name| format!("With the file {name}\n"))
        .collect();
    let body = format!(
        "{what}\n{files}{restored}{why}It expires {}.",
        print::time(request.expires)
    )
    .replace('\n', "\n    ");
    let title = print::inline(title);
    format!("{id}  {kind} for {agent}: {title}\n    {body}\n\n")
}

pub async fn decide(
    cli: &Invocation,
    id: &str,
    decision: Decision,
    text: Option<String>,
) -> Result<()> {
    let path = format!("approvals/{}", segment(id));
    let request: Request = cli
        .client()
        .await?
        .post(&path, &Choice { decision, text })
        .await?;
    cli.out.either(&request, || {
        format!("Recorded. Run {} goes on.", request.run)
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
