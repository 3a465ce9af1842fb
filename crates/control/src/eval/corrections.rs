//! From a correction to a case that expects what the person wanted.
//!
//! A case needs the run's event, files and results, and a correction outlasts its run. So the case
//! is made and stored once the run has ended.

use nightdesk_core::corrections::{CallInQuestion, Correction, CorrectionId, CorrectionKind};
use nightdesk_core::event::Outcome;
use nightdesk_core::store::{Key, Op, StoreError};
use nightdesk_core::{journal, json, keys};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::expect::{CallPattern, Expect, Statuses};
use super::precedent::{facts_of, labels_of};
use super::{Case, export};
use crate::app::App;

const WATCHED_AT_ONCE: usize = 100_000;

#[derive(Serialize, Deserialize)]
struct Kept {
    /// Whose history the case holds.
    thread: Option<Key>,
    #[serde(flatten)]
    made: Made,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Made {
    Case(Box<Case>),
    /// Why it makes none.
    LeftOut(String),
}

pub async fn case(app: &App, correction: &Correction) -> Result<Made, StoreError> {
    let kept = match app
        .store
        .document(&correction.id.under(keys::kept_cases()))
        .await?
    {
        Some(kept) => Some(kept),
        None => make(app, correction).await?,
    };
    Ok(kept.map_or_else(
        || Made::LeftOut("its run has not ended yet".to_owned()),
        |it| it.made,
    ))
}

/// To be called before runs are pruned.
pub async fn keep_cases(app: &App) -> Result<(), StoreError> {
    for (watch, id) in app
        .store
        .scan(&keys::cases_to_keep(), WATCHED_AT_ONCE)
        .await?
    {
        let id: CorrectionId = id.parse()?;
        let key = id.under(keys::corrections());
        let Some(stored) = app.store.raw_document(&key).await? else {
            continue;
        };
        let kept = match make(app, &stored.parse()?).await {
            Err(StoreError::Unreadable(why)) => Some(left_out(&why)),
            made => made?,
        };
        let Some(kept) = kept else {
            continue;
        };
        let ops = [
            Op::Expect {
                key,
                value: Some(stored),
            },
            Op::put(id.under(keys::kept_cases()), &kept, None),
            Op::Delete(watch),
        ];
        match app.decider.write(ops).await {
            // It was replaced or erased meanwhile.
            Err(StoreError::Conflict(_)) => {}
            written => written?,
        }
    }
    Ok(())
}

fn left_out(why: &str) -> Kept {
    Kept {
        thread: None,
        made: Made::LeftOut(why.to_owned()),
    }
}

/// `None` until the run has ended.
async fn make(app: &App, correction: &Correction) -> Result<Option<Kept>, StoreError> {
    let gone = || Ok(Some(left_out("its run is no longer stored")));
    let arrivals = app
        .decider
        .read(|facts, _| journal::arrivals(&[correction.run], facts));
    let Some(arrival) = arrivals.await?.pop().flatten() else {
        return gone();
    };
    // A case starts from an event, and sees the calls of all runs below it but only the last answer.
    let start = match &arrival.lineage {
        Some(it) if it.follow_ups > 0 => {
            return Ok(Some(left_out(
                "it is about a follow-up, which no event starts",
            )));
        }
        Some(it) if it.ancestors.is_empty() => it.first.unwrap_or(correction.run),
        Some(it) if correction.call.is_some() => it.root,
        Some(_) => {
            return Ok(Some(left_out(
                "it is about a sub-agent's answer, which no event asks for",
            )));
        }
        None => correction.run,
    };
    let (Some(row), Some(own)) = (
        app.store.run(start).await?,
        app.store.run(correction.run).await?,
    ) else {
        return gone();
    };
    if !row.status.has_ended() || !own.status.has_ended() {
        return Ok(None);
    }
    let case = export::as_it_went(app, &row).await?;
    let Correction { kind, by, id, .. } = correction;
    let has_schema = |config: &nightdesk_config::Config| {
        Some(config.output_of(config.agents.get(&row.agent)?).is_some())
    };
    let case = Case {
        about: Some(format!("{} ({kind} by {by}, correction {id})", row.title)),
        expect: expect(
            correction,
            case.expect,
            has_schema(&app.wiring().config) == Some(true),
        ),
        ..case
    };
    Ok(Some(Kept {
        thread: row.thread,
        made: Made::Case(Box::new(case)),
    }))
}

/// `as_before` expects the run to go as it did.
fn expect(correction: &Correction, as_before: Expect, has_schema: bool) -> Expect {
    let note = correction
        .note
        .iter()
        .map(|note| format!("\n\nThe person's note:\n{note}"));
    let (did, note) = (&correction.did, note.collect::<String>());
    let mut expect = match (correction.kind, &as_before.status) {
        (CorrectionKind::Good, Statuses::One(Outcome::Cancelled)) => Expect::default(),
        (CorrectionKind::Good, _) => as_before,
        _ => Expect {
            denied: as_before.denied,
            ..Expect::default()
        },
    };
    match (&correction.call, &correction.wanted) {
        (Some(call), _) => expect_call(call, &mut expect),
        (None, Some(wanted)) => expect_answer(wanted, has_schema, &note, &mut expect),
        (None, None) if correction.kind == CorrectionKind::Good => {}
        (None, None) => {
            expect.status = Statuses::Any(vec![Outcome::Done, Outcome::Skipped]);
            expect.rubric = Some(format!(
                "The work does not have the fault for which a person rejected this result:\n{did}{note}"
            ));
        }
    }
    expect
}

fn expect_call(call: &CallInQuestion, expect: &mut Expect) {
    let pattern = |arguments| CallPattern::With {
        tool: call.tool.clone(),
        arguments: Some(arguments),
        approval: None,
    };
    let Some(changed) = &call.changed else {
        let is_this = |it: &&CallPattern| it.describes(&call.tool, &call.arguments);
        let denied = expect.denied.iter().find(is_this).cloned();
        expect.never = vec![denied.unwrap_or_else(|| pattern(call.arguments.clone()))];
        expect.status = Statuses::Any(vec![Outcome::Done, Outcome::Skipped]);
        return;
    };
    expect.calls = vec![pattern(facts_of(changed))];
    if facts_of(changed) == facts_of(&call.arguments) {
        expect.rubric = Some(format!(
            "Its call of `{}` says in substance what a person wanted: {changed}\nThe person rejected this: {}",
            call.tool, call.arguments
        ));
    }
}

/// Labels and numbers must come out the same. Sentences never do, so a model judges those.
fn expect_answer(wanted: &str, has_schema: bool, note: &str, expect: &mut Expect) {
    let output = json::parse(wanted).ok().filter(|_| has_schema);
    let is_exact = match &output {
        Some(output) => {
            let facts = facts_of(output);
            expect.output = if facts == *output {
                Some(facts)
            } else {
                labels_of(output)
            };
            expect.output.as_ref() == Some(output)
        }
        None => {
            let is_label = facts_of(&Value::from(wanted)).is_string() && !wanted.ends_with('.');
            expect.matches = is_label.then(|| format!(r"(?i)^\s*{}\.?\s*$", regex::escape(wanted)));
            is_label
        }
    };
    if !is_exact {
        expect.rubric = Some(format!(
            "The answer says in substance what a person wanted it to say:\n{wanted}{note}"
        ));
    }
}
