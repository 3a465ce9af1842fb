//! Moves what others have posted to a run into its journal.

use serde_json::json;

use super::context::Context;
use super::hooks::{self, Hook};
use super::steps::Mark;
use super::{Step, requests, workspace};
use crate::facts::{Decided, Facts};
use crate::journal;
use crate::run::{Answer, Cause, Decision, Ending, Post, Record};
use crate::store::{Json, Op};

pub(super) fn read(run: &Context) -> Decided<Step> {
    let inbox = run.facts.inbox(run.row.id)?;
    let posts = inbox
        .iter()
        .map(Json::parse)
        .collect::<Result<Vec<Post>, _>>()?;
    let mut step = Step::default();
    for record in records(run.facts, posts)? {
        let record = match record {
            Record::Answered(answer) => Record::Answered(screen(run, answer)?),
            other => other,
        };
        let files = match &record {
            Record::Noted(note) => &note.files[..],
            Record::Answered(answer) => &answer.files,
            _ => &[],
        };
        if let Err(error) = workspace::place_files(run, files)? {
            step = step.and(run.fail(Cause::Workspace, error));
        }
        let consequences = match &record {
            Record::Answered(answer) => requests::consequences(run, answer),
            _ => Step::default(),
        };
        step = step.record(record).and(consequences);
    }
    Ok(step
        .write((!inbox.is_empty()).then_some(Op::Consume(inbox.len())))
        .mark(Mark::InboxRead))
}

pub(super) fn records(facts: &Facts, posts: Vec<Post>) -> Decided<Vec<Record>> {
    let joins = posts.iter().filter_map(|post| match post {
        Post::Join(json) => Some(json.clone()),
        _ => None,
    });
    let mut joined = journal::decode(&Vec::from_iter(joins), facts)?.into_iter();
    let record = |post| match post {
        Post::Join(_) => joined.next().map(|entry| entry.record),
        Post::Steer(note) => Some(Record::Noted(note)),
        Post::Cancel(reason) => Some(Record::Decided(Ending::new(Cause::Cancelled, reason))),
        Post::Answer(answer) => Some(Record::Answered(answer)),
        Post::Reply(reply) => Some(Record::PersonReplied(reply)),
        Post::Rest(rest) => Some(Record::ChildRests(rest)),
        Post::Report(report) => Some(Record::Returned(report)),
    };
    Ok(posts.into_iter().filter_map(record).collect())
}

/// An event that is taken as an answer passes the `before_run` hook, as any other does.
fn screen(run: &Context, mut answer: Answer) -> Decided<Answer> {
    let Some(at) = answer
        .event
        .take()
        .filter(|_| hooks::exists(run, Hook::BeforeRun))
    else {
        return Ok(answer);
    };
    let (event, words) = (
        journal::event(&at, run.facts)?,
        answer.text.clone().unwrap_or_default(),
    );
    let untrusted = answer.untrusted || run.state.untrusted;
    Ok(
        match hooks::pass_about(run, &event, untrusted, Hook::BeforeRun, words, || json!({}))? {
            Ok(words) => Answer {
                text: Some(words),
                ..answer
            },
            Err(blocked) => {
                let why = format!("The sender's reply is withheld, as {blocked}");
                Answer::new(answer.request, Decision::Denied, Some(why), &answer.by)
            }
        },
    )
}
