//! A person's word on a run that has ended.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::examples::{self, MarkError, Marked, Wording};
use super::{Correction, CorrectionId, CorrectionKind};
use crate::env::{Change, Env};
use crate::event::Outcome;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::journal;
use crate::policy::Policy;
use crate::run::wanted_output;

const MAX_BYTES: usize = 100_000;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Good,
    Bad,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rating {
    pub verdict: Verdict,
    pub note: Option<String>,
    /// What the agent should have said.
    pub answer: Option<String>,
    /// Whether the runs of all senders may be shown it, as an example.
    #[serde(default)]
    pub example: bool,
    /// The example's task, in place of the run's.
    pub task: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum RatingError {
    #[error("there is no run {0}")]
    NoSuchRun(RunId),
    #[error("run {0} has not ended yet")]
    Unfinished(RunId),
    #[error("run {0} went on with this task and gave its answer; rate that one")]
    Continued(RunId),
    #[error("the answer and the note may each have {MAX_BYTES} bytes at most")]
    TooLong,
    #[error("the answer does not fit the agent's `output` schema: {0}")]
    Unfit(String),
    #[error("`good` says that the agent's answer was right; to give another, rate it `bad`")]
    Contradiction,
    #[error("this rating has been made an example by {0}, so it stays until that is unmarked")]
    Marked(String),
    #[error(transparent)]
    Mark(#[from] MarkError),
}

/// What the link with which a run is rated has a signature of. No request has such an id.
pub fn link_subject(run: RunId) -> String {
    format!("feedback {run}")
}

/// It replaces the same person's earlier rating of the run.
pub fn rate(
    run: RunId,
    rating: &Rating,
    by: &str,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Result<Correction, RatingError>>> {
    let refuse = |why| Ok(Change::none(Err(why)));
    let Some(row) = facts.run(run)? else {
        return refuse(RatingError::NoSuchRun(run));
    };
    let state = journal::state(run, facts)?;
    let Some(ending) = &state.attempt.ending else {
        return refuse(RatingError::Unfinished(run));
    };
    if let Some(next) = ending.continued_in {
        return refuse(RatingError::Continued(next));
    }
    let [answer, note] = [&rating.answer, &rating.note].map(|text| {
        (text.as_deref().map(str::trim))
            .filter(|text| !text.is_empty())
            .map(|text| env.mask(text))
    });
    if answer.iter().chain(&note).any(|it| it.len() > MAX_BYTES) {
        return refuse(RatingError::TooLong);
    }
    // Today's schema, as the answer that was wanted may be one that the run could not give.
    let today = policy
        .agents
        .get(&row.agent)
        .and_then(|it| it.output.as_ref());
    let answer = match (answer, state.arrival.output.as_ref().or(today)) {
        (Some(text), Some(schema)) => match wanted_output(&text, schema) {
            Ok(output) => Some(output.to_string()),
            Err(why) => return refuse(RatingError::Unfit(why)),
        },
        (answer, _) => answer,
    };
    let given = (ending.outcome == Outcome::Done).then(|| match &ending.output {
        Some(output) => output.to_string(),
        None => ending.text.clone(),
    });
    let (kind, wanted) = match rating.verdict {
        Verdict::Good if answer.is_some() && answer != given => {
            return refuse(RatingError::Contradiction);
        }
        Verdict::Good => (CorrectionKind::Good, given.clone()),
        Verdict::Bad => (CorrectionKind::Bad, answer),
    };
    let id = CorrectionId::new(run, &format!("rating by {by}"));
    let correction = Correction {
        did: given.unwrap_or_else(|| format!("No answer ({}): {}", row.status, ending.reason)),
        wanted,
        note,
        ..Correction::new(id, kind, (row, &state), (by, env.now), policy)
    };
    let marked: Option<Marked> = facts.document(&correction.example_key())?;
    if let Some(marked) = marked.filter(|it| it.by != by) {
        return refuse(RatingError::Marked(marked.by));
    }
    let mut ops = correction.store();
    if rating.example {
        let wording = Wording {
            task: rating.task.clone(),
            ..Wording::default()
        };
        match examples::mark(&correction, &wording, by, policy, facts, env)? {
            Ok(marked) => ops.push(marked.store(&correction)),
            Err(why) => return refuse(why.into()),
        }
    }
    Ok(Change::new(ops, Ok(correction)))
}
