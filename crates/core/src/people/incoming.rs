//! What people must learn of a new event.

use std::time::Duration;

use super::conversation::{self, Said};
use super::{HandOver, Target, later};
use crate::env::Env;
use crate::facts::{Decided, Facts, Query};
use crate::id::RunId;
use crate::keys;
use crate::policy::Policy;
use crate::run::Arrival;
use crate::store::Op;

/// Larger files are only named to whoever has taken a thread over, as mail servers refuse them.
const FORWARDED_BYTES: usize = 10 << 20;

/// An event that is being stored.
pub struct NewEvent<'a> {
    /// The run that it starts, joins or answers.
    pub run: RunId,
    pub agent: &'a str,
    pub arrival: &'a Arrival,
    pub file_bytes: usize,
    pub starts_run: bool,
}

impl NewEvent<'_> {
    /// Puts it into its conversation, into the requests that wait there, and before the people who
    /// have taken its thread over.
    pub fn announce(&self, policy: &Policy, facts: &Facts, env: &Env) -> Decided<Vec<Op>> {
        let (run, arrival) = (self.run, self.arrival);
        let lists = conversation::lists(self.agent, arrival, policy);
        // A thread that is named after a new run holds nothing yet. A look there would never end,
        // as each try at this decision makes another run id.
        let own = (self.starts_run).then(|| keys::own_thread(self.agent, run));
        let thread = arrival.audience.owner.thread.as_ref();
        let thread = thread.filter(|thread| Some(*thread) != own.as_ref());
        let mut watched = lists.clone();
        watched.retain(|list| Some(list) != own.as_ref().map(keys::said_in).as_ref());
        let pause = thread.map(|thread| Target::Thread(thread.clone()).key());
        facts.require(later::watchers(&watched).chain(pause.clone().map(Query::Document)))?;
        let said = || Said::of(arrival, policy);
        let mut ops = later::announce(said, &watched, |_| true, facts, env)?;
        let add = |list| conversation::add_event(list, run, arrival, policy, env);
        ops.extend(lists.iter().map(add));
        let Some((thread, pause)) = thread.zip(pause) else {
            return Ok(ops);
        };
        // If a hand-over is stored at the same moment, one of the two is decided again.
        let until = env.now + Duration::from_hours(1);
        ops.extend([
            facts.unchanged(&pause)?,
            Op::put(
                keys::latest_event(thread),
                &arrival.event_at.id(),
                Some(until),
            ),
        ]);
        if facts.raw(&pause)?.is_some() {
            let files = arrival.files.iter().map(|file| file.shared_from(run));
            let forward = HandOver {
                run,
                agent: self.agent,
                channels: policy.approvers(self.agent),
                preface: "A message has come in a conversation that a person has taken over."
                    .to_owned(),
                messages: vec![said()],
                files: files
                    .filter(|_| self.file_bytes <= FORWARDED_BYTES)
                    .collect(),
                is_paused: true,
            };
            ops.extend(forward.send(env));
        }
        Ok(ops)
    }
}
