//! The `once` calls whose outcome the daemon has not stored, and those that people have approved.

use nightdesk_core::id::RunId;
use nightdesk_core::run::CallOutcome;
use serde_json::Value;

#[derive(Default)]
pub struct Payments {
    open: Vec<Payment>,
    approved: Vec<(RunId, Value)>,
}

/// Within which an identical payment is a repeat.
#[derive(Clone, PartialEq)]
pub enum Scope {
    /// By the number of its event.
    Task(usize),
    /// By its agent and its name.
    Thread(String, &'static str),
}

struct Payment {
    run: RunId,
    what: (Scope, Value),
    is_awaited: bool,
}

impl Payments {
    pub fn approve(&mut self, run: RunId, arguments: Value) {
        self.approved.push((run, arguments));
    }

    /// Each approval is good for one call.
    pub fn use_approval(&mut self, run: RunId, arguments: &Value) -> bool {
        let found = self
            .approved
            .iter()
            .position(|it| it.0 == run && it.1 == *arguments);
        found.map(|index| self.approved.remove(index)).is_some()
    }

    /// Gives the run whose open payment this one repeats, if there is one.
    pub fn start(&mut self, run: RunId, scope: Scope, arguments: &Value) -> Option<RunId> {
        let what = (scope, arguments.clone());
        let earlier = self.open.iter().find(|it| it.what == what).map(|it| it.run);
        self.open.push(Payment {
            run,
            what,
            is_awaited: true,
        });
        earlier
    }

    /// A payment that worked makes good the identical ones before it. A refusal speaks for itself alone.
    pub fn finish(&mut self, run: RunId, outcome: CallOutcome) {
        let is_own = |it: &Payment| it.run == run && it.is_awaited;
        let own = Vec::from_iter(
            self.open
                .iter()
                .filter(|it| is_own(it))
                .map(|it| it.what.clone()),
        );
        match outcome {
            CallOutcome::Worked => self.open.retain(|it| !own.contains(&it.what)),
            CallOutcome::Failed => self.open.retain(|it| !is_own(it)),
            CallOutcome::Unknown => self
                .open
                .iter_mut()
                .for_each(|it| it.is_awaited &= it.run != run),
        }
    }
}
