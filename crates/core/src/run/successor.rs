//! What a run inherits from the one that starts it.
//!
//! Every field is spelt out, so a new one forces a choice for each kind of successor. Calls whose
//! outcome is unknown are not inherited: all runs of a task and of a thread share them in the store.

use jiff::Timestamp;
use serde_json::Value;

use super::HeldLock;
use super::{
    Allowance, Arrival, Fork, Item, Lineage, Mode, Note, Place, Record, Round, Screening, State,
    Voice,
};
use crate::id::RunId;
use crate::usage::Usage;

#[derive(Clone, Debug)]
pub enum Successor {
    /// A sub-agent, a reviewer or a workflow's model call.
    Child {
        task: String,
        output: Option<Value>,
        allowance: Allowance,
        /// The agent of the run that starts it.
        payer: String,
        /// A retry starts it in place of an earlier one, which may have made some of its calls.
        is_restarted: bool,
        item: Box<Item>,
        rounds: Vec<Round>,
    },
    /// Goes on with an unfinished plan, from these last words.
    Continuation(String),
    FollowUp {
        task: String,
        due: Timestamp,
    },
    /// An event that joined the run, and that its model was never shown.
    LateEvent(Box<Arrival>),
    Fork {
        fork: Fork,
        is_live: bool,
    },
}

/// The start of a successor's journal.
#[derive(Clone, Debug)]
pub struct Inheritance {
    pub arrival: Arrival,
    pub records: Vec<Record>,
}

/// `id` is the new run's, and `workspace` is where the run of `state` works.
pub fn successor(state: &State, workspace: Place, id: RunId, kind: Successor) -> Inheritance {
    use Successor::{Child, Continuation, FollowUp, LateEvent};

    let own = &state.arrival;
    let source = match &kind {
        LateEvent(late) => late,
        _ => own,
    };
    let own_task = || {
        own.task
            .clone()
            .or_else(|| Some(state.setup.as_ref()?.opening.text.clone()))
    };
    let files = source.files.iter().map(|file| file.shared_from(state.id));
    let mut audience = state.audience.clone();
    audience.runs.push(match workspace {
        Place::Run(owner) => owner,
        Place::Agent(_) => state.id,
    });
    let arrival = Arrival {
        event: source.event.clone(),
        event_at: source.event_at.clone(),
        task: match &kind {
            Child { task, .. } | FollowUp { task, .. } => Some(task.clone()),
            Continuation(_) | Successor::Fork { .. } => own_task(),
            LateEvent(late) => late.task.clone(),
        },
        untrusted: match &kind {
            // A run that never began has left nothing for it to find.
            LateEvent(late) => late.untrusted || (state.setup.is_some() && state.untrusted),
            _ => state.untrusted,
        },
        files: match &kind {
            Child { .. } if !state.is_workflow() => Vec::new(),
            Child { item, .. } => files
                .filter(|file| item.files.as_ref().is_none_or(|it| it.contains(&file.name)))
                .collect(),
            FollowUp { .. } => Vec::new(),
            Continuation(_) | LateEvent(_) | Successor::Fork { .. } => files.collect(),
        },
        mode: match &kind {
            Successor::Fork { is_live: true, .. } => Mode::Manual,
            Successor::Fork { is_live: false, .. } => Mode::Dry,
            _ => source.mode,
        },
        by: None,
        not_before: match &kind {
            FollowUp { due, .. } => Some(*due),
            _ => None,
        },
        output: match &kind {
            Child { output, .. } => output.clone(),
            Continuation(_) | Successor::Fork { .. } => own.output.clone(),
            FollowUp { .. } | LateEvent(_) => None,
        },
        input: match &kind {
            Child { item, .. } => item.input.clone(),
            Continuation(_) | Successor::Fork { .. } => own.input.clone(),
            FollowUp { .. } | LateEvent(_) => None,
        },
        screening: match &kind {
            LateEvent(late) => late.screening,
            _ => Screening::Hook,
        },
        is_rerun: match &kind {
            Child { is_restarted, .. } => own.is_rerun || *is_restarted,
            Continuation(_) | FollowUp { .. } => own.is_rerun,
            LateEvent(_) => false,
            Successor::Fork { is_live, .. } => *is_live,
        },
        is_for_item: match &kind {
            Child { item, .. } => own.is_for_item || item.value.is_some(),
            Continuation(_) => own.is_for_item,
            FollowUp { .. } | LateEvent(_) | Successor::Fork { .. } => false,
        },
        rounds: match &kind {
            Child { rounds, .. } => rounds.clone(),
            Continuation(_) => own.rounds.clone(),
            FollowUp { .. } | LateEvent(_) | Successor::Fork { .. } => Vec::new(),
        },
        fork: match &kind {
            Successor::Fork { fork, .. } => Some(fork.clone()),
            _ => None,
        },
        lineage: Some(lineage(state, workspace, id, &kind)),
        audience,
    };
    Inheritance {
        arrival,
        records: records(state, &kind),
    }
}

fn lineage(state: &State, workspace: Place, id: RunId, kind: &Successor) -> Lineage {
    use Successor::{Child, Continuation, FollowUp, Fork, LateEvent};

    let own = &state.lineage;
    let is_continuation = matches!(kind, Continuation(_));
    let head = own.first.unwrap_or(state.id);
    Lineage {
        root: match kind {
            Fork { .. } => id,
            _ => own.root,
        },
        workspace: match kind {
            Child { .. } | Continuation(_) | LateEvent(_) => workspace,
            FollowUp { .. } | Fork { .. } => Place::Run(id),
        },
        payers: match kind {
            Child { payer, .. } if !own.payers.contains(payer) => {
                [own.payers.clone(), vec![payer.clone()]].concat()
            }
            Child { .. } | Continuation(_) => own.payers.clone(),
            FollowUp { .. } | LateEvent(_) | Fork { .. } => Vec::new(),
        },
        ancestors: match kind {
            Child { .. } => [&own.ancestors[..], &[state.id]].concat(),
            Continuation(_) => own.ancestors.clone(),
            FollowUp { .. } | LateEvent(_) | Fork { .. } => Vec::new(),
        },
        is_under_lock: match kind {
            Child { .. } => own.is_under_lock || state.attempt.lock.is_some(),
            Continuation(_) => own.is_under_lock,
            FollowUp { .. } | LateEvent(_) | Fork { .. } => false,
        },
        allowance: match kind {
            Child { allowance, .. } => Some(*allowance),
            // Tokens start afresh unless a parent has counted them out. Dollars never do.
            Continuation(_) => Some(Allowance {
                tokens: (own.allowance)
                    .map_or(u64::MAX, |given| given.less(state.attempt.usage).tokens),
                usd: state.allowance().usd,
            }),
            FollowUp { .. } | LateEvent(_) | Fork { .. } => None,
        },
        follow_ups: match kind {
            FollowUp { .. } => own.follow_ups + 1,
            Continuation(_) => own.follow_ups,
            Child { .. } | LateEvent(_) | Fork { .. } => 0,
        },
        set_by: matches!(kind, FollowUp { .. }).then_some(state.id),
        history: (state.setup.iter().filter(|_| is_continuation))
            .flat_map(|setup| setup.history_at.clone())
            .collect(),
        first: is_continuation.then_some(head),
        continuations: if is_continuation {
            own.continuations + 1
        } else {
            0
        },
        used_before: if is_continuation {
            own.used_before + state.usage
        } else {
            Usage::default()
        },
        joined: if is_continuation {
            [&own.joined[..], &state.heard_from].concat()
        } else {
            Vec::new()
        },
    }
}

fn records(state: &State, kind: &Successor) -> Vec<Record> {
    let plan = (!state.plan.is_empty()).then(|| Record::Planned {
        plan: state.plan.clone(),
    });
    let last_words = match kind {
        Successor::Continuation(last_words) => last_words,
        Successor::Fork { .. } => return Vec::from_iter(plan),
        Successor::Child { .. } => {
            return Vec::from_iter(state.unheeded.iter().cloned().map(Record::PersonReplied));
        }
        Successor::FollowUp { .. } | Successor::LateEvent(_) => return Vec::new(),
    };
    // An event that the model has not been shown gets a run of its own.
    let is_unheard = |text: &String| {
        (state.unheard.iter())
            .any(|late| late.task.as_ref().is_some_and(|task| text.ends_with(task)))
    };
    let directions = state.directions.iter().filter(|text| !is_unheard(text));
    let attached = state.attached.iter().map(|file| file.shared_from(state.id));
    let follow_up = state.follow_up.zip(state.follow_up_due);
    let changes = (!state.changes.is_empty()).then(|| {
        format!(
            "An earlier run of this task has already made these calls:\n{}",
            state.changes.join("\n")
        )
    });
    let lock = state
        .attempt
        .lock
        .clone()
        .map(|HeldLock { name, under }| Record::Locked { name, under });
    let handover = format!(
        "An earlier run began this task and reached a limit. Go on from where it stopped.\n{last_words}\n{}",
        state.plan_text()
    );
    (plan.into_iter())
        .chain(lock)
        .chain(
            state
                .attempt
                .snapshot
                .map(|by| Record::Snapshotted { by: Some(by) }),
        )
        .chain(attached.map(Record::Attached))
        .chain(follow_up.map(|(run, due)| Record::FollowUpSet { run, due }))
        .chain(
            directions
                .chain(&changes)
                .map(|text| Record::Noted(Note::new(Voice::Inherited, text))),
        )
        .chain([Record::Noted(Note::new(Voice::Predecessor, handover))])
        .collect()
}
