//! What a run that ends leaves for the next in its thread.

use super::children::history_thread;
use super::context::Context;
use super::own::LONGEST_FOLLOW_UP;
use super::workspace;
use crate::facts::{Decided, output};
use crate::job::{FileTask, Folder, Job};
use crate::model::{Media, Message};
use crate::run::{Contribution, Draft, History, HistoryPart, Log, PersonReply, Setup, State};
use crate::store::Op;
use crate::text::cut_middle;
use crate::text::excerpt;
use crate::tool::own::Own;
use crate::{keys, thread};

/// A thread's other senders are told of so many of the first one's private exchanges.
const MAX_WITHHELD: u32 = 200;
const WITHHELD: &str =
    "(The answer to that is left out, as it drew on what only its sender may see.)";

pub(super) fn hand_on(run: &Context) -> Decided<Vec<Op>> {
    let (state, env) = (run.state, run.env);
    let is_wanted = run.row.thread.is_some() || state.follow_up_due.is_some();
    let replies = Vec::from_iter(state.replies.iter().map(PersonReply::message));
    let (key, sender) = (history_thread(run), state.audience.owner.sender.clone());
    let setup = match &state.setup {
        _ if !is_wanted || state.is_workflow() => return Ok(Vec::new()),
        None if replies.is_empty() => return Ok(Vec::new()),
        None => {
            let part = HistoryPart {
                sender,
                messages: replies,
            };
            return thread::extend(&key, part, run.policy.daemon.retention, run.facts, env);
        }
        Some(setup) => setup,
    };
    let mut history = thread::history(&key, sender.as_ref(), run.facts)?;
    let home = workspace::home(run);
    let has_files = output!(
        run.facts,
        Job::Files(Folder::of_run(home), FileTask::Exists),
        Answer
    ) == Ok(&true);
    let part = |messages| HistoryPart {
        sender: sender.clone(),
        messages,
    };
    let mut ops = vec![run.facts.unchanged(&keys::history(&key))?];
    if state.audience.has_private && history.shareable.is_none() {
        history.sender.clone_from(&sender);
        // It gets a log of its own at the end, as the others go on growing.
        history.shareable = Some(
            [
                &history.logs[..],
                &[Log {
                    id: env.new_id(),
                    parts: 0,
                }],
            ]
            .concat(),
        );
    }
    if let Some(logs) = history
        .shareable
        .as_mut()
        .filter(|logs| logs.last().is_some_and(|log| log.parts < MAX_WITHHELD))
    {
        // A follow-up's task is the model's own note, which may be as private as its answer.
        let task = match state.lineage.follow_ups {
            0 => state.arrival.task.as_deref().unwrap_or_default(),
            _ => "It is time for a follow-up.",
        };
        let task = cut_middle(task, setup.window.result_bytes());
        ops.push(thread::append(
            logs,
            &part(vec![Message::user(format!("{task}\n\n{WITHHELD}"))]),
            env,
        ));
    }
    let addition = addition(state, setup, &history);
    let start = match addition {
        Addition::Replaces => {
            history.logs.clear();
            0
        }
        Addition::Extends(start) | Addition::Follows(start) => start,
    };
    let is_resumed =
        matches!(addition, Addition::Follows(_)) && state.conversation.handed_on().is_some();
    let resumption = is_resumed.then(|| {
        Message::user(format!(
            "This earlier task was taken up again: {}",
            excerpt(&setup.opening.text, 200)
        ))
    });
    ops.push(thread::append(
        &mut history.logs,
        &part(
            [
                Vec::from_iter(resumption),
                state.history_from(start),
                draft_notes(state),
                replies,
            ]
            .concat(),
        ),
        env,
    ));
    let needed = match state.has_handed_off {
        true => env.now + LONGEST_FOLLOW_UP,
        false => state.follow_up_due.unwrap_or(env.now).max(env.now),
    };
    let files = state
        .received_files
        .iter()
        .map(|file: &Media| file.shared_from(run.row.id));
    history.add(Contribution {
        whole_in: (!matches!(addition, Addition::Follows(_)) && state.replies.is_empty())
            .then_some(run.row.id),
        sender,
        untrusted: state.untrusted,
        has_cut: setup.tools.contains(Own::ReadCutText.spec()),
        files_in: has_files.then_some(home),
        files: files.collect(),
        needed_until: needed + run.policy.daemon.retention,
    });
    Ok([ops, thread::save(keys::history(&key), &history)].concat())
}

/// How a run's conversation goes into its thread's history.
#[derive(Clone, Copy)]
enum Addition {
    /// It holds all of the history, perhaps shortened.
    Replaces,
    /// It began with the history, and its own messages start at this index.
    Extends(usize),
    /// The history has something that the run never saw, so only its messages from this index on are added.
    Follows(usize),
}

fn addition(state: &State, setup: &Setup, history: &History) -> Addition {
    if history.logs.is_empty() || history.latest == Some(state.id) {
        Addition::Replaces
    } else if history.logs == setup.history_at {
        state
            .conversation
            .inherited()
            .map_or(Addition::Replaces, Addition::Extends)
    } else {
        Addition::Follows(
            state
                .conversation
                .handed_on()
                .unwrap_or(state.conversation.opening()),
        )
    }
}

/// What became of the answer, if that is not what the model would think.
fn draft_notes(state: &State) -> Vec<Message> {
    let answer = state.answer_text().unwrap_or_default().trim();
    let note = |draft: &Draft| match draft {
        Draft::Dropped => Some(Message::user(
            "That answer was not approved, and it was not sent.",
        )),
        Draft::Approved(text) | Draft::Edited { edit: text, .. } => (text.trim() != answer)
            .then(|| Message::user(format!("What was sent in the end:\n{text}"))),
    };
    state.attempt.drafts.values().filter_map(note).collect()
}
