//! The corrections that a person has marked for other runs to read, and which of them a run gets.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Correction, CorrectionKind};
use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::keys;
use crate::policy::Policy;
use crate::ranking::Ranking;
use crate::run::{Example, wanted_output};
use crate::store::Op;
use crate::text::cut_middle;

/// Each run ranks all of its agent's.
pub const MAX_PER_AGENT: usize = 1_000;
const TASK_BYTES: usize = 2_000;
const MAX_BYTES: usize = 8_000;
/// Of a refused answer or call that a note quotes.
const QUOTED_BYTES: usize = 1_000;
const SEARCHED_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Marked {
    #[serde(flatten)]
    pub example: Example,
    /// It makes its readers untrusted, however it was edited.
    pub untrusted: bool,
    pub by: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
}

impl Marked {
    pub fn store(&self, correction: &Correction) -> Op {
        Op::put(correction.example_key(), self, None)
    }
}

/// An example's texts. One that is absent stays as it is, and one that is blank is left out.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wording {
    pub task: Option<String>,
    pub answer: Option<String>,
    pub note: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum MarkError {
    #[error("an example needs a task")]
    NoTask,
    #[error("nothing says what was wanted, so there is nothing to learn; give an answer or a note")]
    NothingWanted,
    #[error("the `before_run` hook has not seen this task; give the example's task yourself")]
    Unscreened,
    #[error("an example may have {MAX_BYTES} bytes, and this one has {0}; give shorter texts")]
    TooLong(usize),
    #[error("the example's answer does not fit the agent's `output` schema: {0}")]
    Unfit(String),
    #[error("`{0}` has {MAX_PER_AGENT} examples, which is the most; unmark some first")]
    TooMany(String),
}

/// The example that a correction makes if nobody edits it.
pub fn proposal(correction: &Correction) -> Example {
    let quoted = |text: &str| cut_middle(text, QUOTED_BYTES).into_owned();
    let did = quoted(&correction.did);
    let lesson = match (
        correction.kind,
        correction.call.as_ref().and_then(|it| it.changed.as_ref()),
    ) {
        _ if correction.wanted.is_some() => None,
        (_, Some(changed)) => Some(format!(
            "A person changed this call: {did}\nThe right arguments were: {}",
            quoted(&changed.to_string())
        )),
        (CorrectionKind::Denial, _) => Some(format!("A person refused this call: {did}")),
        (CorrectionKind::Drop, _) => Some(format!("A person refused to send this answer: {did}")),
        (CorrectionKind::Good, _) => Some(format!("This was right. {did}")),
        // "Wrong" alone does not say what is right.
        _ => (correction.note.as_ref()).map(|_| format!("This was wrong: {did}")),
    };
    let notes = Vec::from_iter(lesson.into_iter().chain(correction.note.clone()));
    Example {
        id: correction.id.to_string(),
        sender: correction.sender.clone(),
        task: cut_middle(&correction.task, TASK_BYTES).into_owned(),
        answer: correction.wanted.clone(),
        note: (!notes.is_empty()).then(|| notes.join("\n")),
    }
}

pub fn mark(
    correction: &Correction,
    wording: &Wording,
    by: &str,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Result<Marked, MarkError>> {
    let all = facts.scan(keys::examples(&correction.agent), MAX_PER_AGENT)?;
    let key = correction.example_key();
    let earlier = all.iter().find(|(other, _)| *other == key);
    if all.len() == MAX_PER_AGENT && earlier.is_none() {
        return Ok(Err(MarkError::TooMany(correction.agent.clone())));
    }
    // What a person has taken out of it must not come back with the next edit.
    let earlier = earlier
        .map(|(_, json)| json.parse::<Marked>())
        .transpose()?;
    let start = match earlier.filter(|it| it.at >= correction.at) {
        Some(marked) => marked.example,
        None if correction.is_unscreened && wording.task.is_none() => {
            return Ok(Err(MarkError::Unscreened));
        }
        None => proposal(correction),
    };
    Ok(
        worded(start, &correction.agent, wording, policy, env).map(|example| Marked {
            example,
            untrusted: correction.untrusted,
            by: by.to_owned(),
            at: env.now,
        }),
    )
}

fn worded(
    proposed: Example,
    agent: &str,
    wording: &Wording,
    policy: &Policy,
    env: &Env,
) -> Result<Example, MarkError> {
    let edit = |own: Option<String>, edited: &Option<String>| {
        let text = edited.clone().or(own)?;
        Some(env.mask(text.trim())).filter(|text| !text.is_empty())
    };
    let mut example = Example {
        task: edit(Some(proposed.task), &wording.task).ok_or(MarkError::NoTask)?,
        answer: edit(proposed.answer, &wording.answer),
        note: edit(proposed.note, &wording.note),
        ..proposed
    };
    let agent = policy.agents.get(agent);
    if let (Some(answer), Some(schema)) =
        (&mut example.answer, agent.and_then(|it| it.output.as_ref()))
    {
        *answer = (wanted_output(answer, schema).map_err(MarkError::Unfit)?).to_string();
    }
    match example.bytes() {
        _ if example.answer.is_none() && example.note.is_none() => Err(MarkError::NothingWanted),
        bytes if bytes > MAX_BYTES => Err(MarkError::TooLong(bytes)),
        _ => Ok(example),
    }
}

pub fn of_agent(agent: &str, facts: &Facts) -> Decided<Vec<Marked>> {
    let stored = facts.scan(keys::examples(agent), MAX_PER_AGENT)?.iter();
    Ok(stored
        .map(|(_, json)| json.parse())
        .collect::<Result<_, _>>()?)
}

/// At most `count`, with at most `bytes` in all, the nearest first. One that shares no word with
/// the task is not near. Of two that are equally near, the newer run's goes first.
pub fn nearest(all: &[Marked], task: &str, count: usize, mut bytes: usize) -> Vec<Marked> {
    let ranking = Ranking::of(&Vec::from_iter(all.iter().map(|it| &it.example.task)));
    let ranked = ranking
        .search(&cut_middle(task, SEARCHED_BYTES))
        .into_iter();
    let fits = |marked: &&Marked| {
        let left = bytes.checked_sub(marked.example.bytes());
        bytes = left.unwrap_or(bytes);
        left.is_some()
    };
    ranked
        .map(|index| &all[index])
        .filter(fits)
        .take(count)
        .cloned()
        .collect()
}
