//! Once all is quiet: the store against what the outside has seen.

use std::collections::{BTreeMap, BTreeSet};

use nightdesk::config::Config;
use nightdesk::worker::budget::{day_of, spent};
use nightdesk_core::id::RunId;
use nightdesk_core::message::{Kind, Message};
use nightdesk_core::run::{CallOutcome, Entry, Purpose, Record, Subject};
use nightdesk_core::store::{Delivery, DeliveryFilter, DeliveryState, RunFilter, RunRow, Status};
use nightdesk_host::store::Store;
use serde_json::json;

use super::actor::at_once;
use super::outside::parts_of;
use super::world::{Fault, SECRET, World, label};

struct Run {
    row: RunRow,
    journal: Vec<Entry>,
}

impl Run {
    fn count(&self, is_wanted: impl Fn(&Record) -> bool) -> usize {
        self.journal
            .iter()
            .filter(|entry| is_wanted(&entry.record))
            .count()
    }

    /// How often the text came as its task, and how often as a further event.
    fn holds(&self, text: &str) -> [usize; 2] {
        [
            self.count(|record| matches!(record, Record::Arrived(arrival) if arrival.lineage.is_none() && json!(arrival.task).to_string().contains(text))),
            self.count(|record| matches!(record, Record::Noted(note) if note.text.contains(text))),
        ]
    }
}

pub struct Audit<'a> {
    world: &'a World,
    config: &'a Config,
    store: &'a dyn Store,
    runs: BTreeMap<RunId, Run>,
    deliveries: Vec<(Delivery, Message)>,
}

impl<'a> Audit<'a> {
    pub fn new(world: &'a World, config: &'a Config, store: &'a dyn Store) -> Self {
        let read = |row: RunRow| {
            let journal = at_once(store.journal(row.id, 0)).unwrap();
            let journal = journal.iter().map(|json| json.parse().unwrap()).collect();
            (row.id, Run { row, journal })
        };
        let runs = at_once(store.runs(&RunFilter {
            limit: 1000,
            ..RunFilter::default()
        }));
        let deliveries = at_once(store.deliveries(&DeliveryFilter {
            limit: 1000,
            ..DeliveryFilter::default()
        }));
        let open = |delivery: Delivery| {
            let message = delivery.message.parse().unwrap();
            (delivery, message)
        };
        Self {
            world,
            config,
            store,
            runs: runs.unwrap().into_iter().map(read).collect(),
            deliveries: deliveries.unwrap().into_iter().map(open).collect(),
        }
    }

    pub fn check_promises(&self) {
        self.accepted_means_stored();
        self.no_step_is_done_twice();
        self.results_are_delivered_or_visibly_stuck();
        self.nothing_ends_in_silence();
        self.limits_hold();
        self.no_secret_is_stored();
    }

    /// The kinds of things that happened, to show that the seeds reach them.
    pub fn paths(&self) -> BTreeSet<String> {
        let records = self
            .runs
            .values()
            .flat_map(|run| &run.journal)
            .flat_map(|entry| {
                let record = json!(entry);
                let purpose = record["purpose"].get("summary").map(|_| "summary");
                let words = ["type", "fate", "setback", "outcome", "decision", "purpose"]
                    .map(|key| record[key].as_str());
                words
                    .into_iter()
                    .chain([purpose])
                    .flatten()
                    .map(String::from)
                    .collect::<Vec<_>>()
            });
        let states = self
            .deliveries
            .iter()
            .map(|(delivery, _)| delivery.state.to_string());
        let budget = self
            .is_alerted("daily budget")
            .then(|| "over_budget".to_owned());
        records.chain(states).chain(budget).collect()
    }

    fn accepted_means_stored(&self) {
        let accepted = self.world.seen().accepted.clone();
        for (event, id) in accepted {
            let (text, run) = (label(event), self.runs.get(&id));
            let held = run.map_or(0, |run| run.holds(&text).iter().sum());
            self.world.demand(1, held == 1, || {
                format!("run {id} holds {text} {held} times")
            });
            let mut others = self.runs.values().filter(|other| other.row.id != id);
            let is_doubled = others.any(|other| other.holds(&text)[0] > 0);
            self.world.demand(1, !is_doubled, || {
                format!("{text} started another run than {id}")
            });
            // A run that ends before it has read an event hands that event to a new one.
            let was_given_up = self.runs.values().any(|run| {
                matches!(run.row.status, Status::Failed | Status::Cancelled)
                    && json!(run.journal).to_string().contains(&text)
            });
            let was_read = self.world.seen().read.contains(&event);
            self.world.demand(1, was_read || was_given_up, || {
                format!("no model has read {text}")
            });
        }
    }

    fn no_step_is_done_twice(&self) {
        let has_crashed = self.world.has_struck(&[Fault::Crash]);
        let (replies, calls) = {
            let seen = self.world.seen();
            (seen.replies.clone(), seen.calls.clone())
        };
        for reply in replies {
            let is_it = |record: &Record| matches!(record, Record::Replied { turn, .. } if turn.text == reply);
            let stored: usize = self.runs.values().map(|run| run.count(is_it)).sum();
            let is_right = stored == 1 || (stored == 0 && has_crashed);
            self.world
                .demand(2, is_right, || format!("{reply} is stored {stored} times"));
        }
        for (call, keys) in calls {
            // A model may itself repeat a call whose outcome is unknown.
            let is_unknown = |record: &Record| matches!(record, Record::CallFinished(finished) if finished.fate == CallOutcome::Unknown && call.starts_with(&finished.tool));
            let asks_to_repeat = |record: &Record| matches!(record, Record::Requested(pending) if matches!(pending.subject, Subject::Repeat(_)));
            let own = self
                .runs
                .iter()
                .filter(|(id, _)| keys.iter().any(|key| key.starts_with(&id.to_string())));
            let unknown: usize = own
                .map(|(_, run)| run.count(is_unknown) + run.count(asks_to_repeat))
                .sum();
            let is_repeated = BTreeSet::from_iter(&keys).len() + unknown < keys.len();
            self.world.demand(2, has_crashed || !is_repeated, || {
                format!("{call} was repeated without a crash")
            });
        }
    }

    fn results_are_delivered_or_visibly_stuck(&self) {
        for (id, run) in &self.runs {
            let is_due = run.row.status == Status::Done && run.row.parent.is_none();
            let results = self
                .deliveries
                .iter()
                .filter(|(one, message)| one.run == Some(*id) && message.kind == Kind::Result);
            let mut channels: Vec<_> = results.map(|(delivery, _)| &*delivery.channel).collect();
            channels.sort_unstable();
            let expected: &[&str] = if is_due { &["app", "chat"] } else { &[] };
            self.world.demand(3, channels == expected, || {
                format!("the result of {id} goes to {channels:?}")
            });
        }
        let mut arrivals = self.world.seen().arrivals.clone();
        let may_repeat = self.world.has_struck(&[
            Fault::Crash,
            Fault::SendUnconfirmed,
            Fault::WriteUnconfirmed,
        ]);
        for (delivery, message) in &self.deliveries {
            let id = delivery.id.to_string();
            let is_dead = delivery.state == DeliveryState::Dead;
            for part in 0..parts_of(&delivery.channel) {
                let texts = arrivals.remove(&(id.clone(), part)).unwrap_or_default();
                self.world.demand(3, is_dead || !texts.is_empty(), || {
                    format!("part {part} of {id} never arrived")
                });
                self.world.demand(3, may_repeat || texts.len() < 2, || {
                    format!("{id} was repeated without cause")
                });
                self.world
                    .demand(3, texts.iter().all(|text| *text == message.text), || {
                        format!("{id} changed its text")
                    });
            }
            let is_told = !is_dead
                || message.kind == Kind::Alert
                || self.is_alerted(&format!("Delivery {id} "));
            self.world
                .demand(4, is_told, || format!("{id} died without an alert"));
        }
        self.world.demand(3, arrivals.is_empty(), || {
            format!("{arrivals:?} arrived and are not stored")
        });
    }

    fn nothing_ends_in_silence(&self) {
        for (id, run) in &self.runs {
            let RunRow {
                status,
                reason,
                parent,
                ..
            } = &run.row;
            let is_ending = |record: &Record| matches!(record, Record::Ended(_));
            let has_ended = status.has_ended()
                && run.count(is_ending) == 1
                && is_ending(&run.journal.last().unwrap().record);
            let reason = reason.as_deref().unwrap_or_default();
            let is_sound = has_ended
                && !reason.is_empty()
                && !reason.contains("panicked")
                && !reason.contains("cannot be read");
            self.world
                .demand(4, is_sound, || format!("run {id} is {status}: {reason}"));
            let is_told = *status != Status::Failed
                || parent.is_some()
                || self.is_alerted(&format!("Run {id} of"));
            self.world
                .demand(4, is_told, || format!("run {id} failed without an alert"));
        }
    }

    fn is_alerted(&self, words: &str) -> bool {
        let mut messages = self.deliveries.iter().map(|(_, message)| message);
        messages.any(|message| message.kind == Kind::Alert && message.text.contains(words))
    }

    fn limits_hold(&self) {
        let limits = |agent: &str| self.config.agents[agent].permissions.limits;
        for (id, run) in &self.runs {
            let is_turn = |pair: &&[Entry]| {
                matches!(
                    (&pair[0].record, &pair[1].record),
                    (
                        Record::Asking {
                            purpose: Purpose::Turn,
                            ..
                        },
                        Record::Replied { .. }
                    )
                )
            };
            let steps = run.journal.windows(2).filter(is_turn).count();
            self.world
                .demand(5, steps <= limits(&run.row.agent).steps as usize, || {
                    format!("run {id} took {steps} steps")
                });
        }
        let mut journalled = BTreeMap::<_, u64>::new();
        for run in self.runs.values() {
            let mut day = day_of(run.row.created);
            for entry in &run.journal {
                match &entry.record {
                    Record::Asking { .. } => day = day_of(entry.at),
                    Record::Replied { usage, .. } | Record::ModelFailed { usage, .. } => {
                        *journalled.entry(day).or_default() += usage.tokens();
                    }
                    _ => {}
                }
            }
        }
        let billed = self.world.seen().billed.clone();
        for (day, billed) in billed {
            let counted = |agent: &String| at_once(spent(self.store, day, agent)).unwrap().0;
            let counted: u64 = self.config.agents.keys().map(counted).sum();
            let (journalled, limit) = (
                journalled.get(&day).copied(),
                limits("worker").tokens_per_day,
            );
            let holds = billed <= counted && counted <= limit && Some(counted) == journalled;
            self.world.demand(5, holds, || format!("on {day}: {billed} billed, {counted} counted, {journalled:?} in journals, {limit} allowed"));
        }
    }

    fn no_secret_is_stored(&self) {
        let journals = self.runs.values().map(|run| json!(run.journal));
        let messages = self.deliveries.iter().map(|(_, message)| json!(message));
        let has_secret = journals
            .chain(messages)
            .any(|stored| stored.to_string().contains(SECRET));
        self.world
            .demand(6, !has_secret, || "the secret is stored".to_owned());
    }
}
