//! All that a decision about a run may read.

use super::Step;
use crate::env::Env;
use crate::facts::Facts;
use crate::policy::{AgentPolicy, ModelPolicy, Policy, TriggerPolicy};
use crate::run::{CallOutcome, Cause, Ending, Finished, Mode, Omission, Record, Slot, State};
use crate::store::RunRow;

#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub row: &'a RunRow,
    pub state: &'a State,
    pub policy: &'a Policy,
    pub facts: &'a Facts,
    pub env: &'a Env<'a>,
}

impl<'a> Context<'a> {
    pub fn agent(&self) -> Option<&'a AgentPolicy> {
        self.policy.agents.get(&self.row.agent)
    }

    /// What its agent sets, or else the nearest agent above it that does.
    pub fn nearest_setting<T>(&self, of: impl Fn(&'a AgentPolicy) -> Option<T>) -> Option<T> {
        let names = self.state.lineage.payers.iter().chain([&self.row.agent]);
        names.rev().find_map(|it| of(self.policy.agents.get(it)?))
    }

    pub fn trigger(&self) -> Option<&'a TriggerPolicy> {
        self.policy.triggers.get(&self.row.trigger)
    }

    /// The agent's model, unless the run is a fork with another.
    pub fn model_name(&self) -> Option<&'a str> {
        let fork = self.state.arrival.fork.as_ref();
        fork.and_then(|fork| fork.model.as_deref())
            .or_else(|| self.agent()?.model.as_deref())
    }

    pub fn model(&self) -> Option<&'a ModelPolicy> {
        self.policy.models.get(self.model_name()?)
    }

    pub fn is_dry(&self) -> bool {
        self.state.arrival.mode == Mode::Dry
    }

    pub fn slot(&self, call: usize) -> Option<&'a Slot> {
        self.state.batch.as_ref()?.slots.get(call)
    }

    pub fn batch_number(&self) -> u32 {
        self.state.batch.as_ref().map_or(0, |batch| batch.number)
    }

    /// Settles how the run will end.
    pub fn decide(&self, mut ending: Ending) -> Step {
        self.env.secrets.mask_in_place(&mut ending.reason);
        Step::of(Record::Decided(ending))
    }

    pub fn fail(&self, cause: Cause, reason: impl ToString) -> Step {
        self.decide(Ending::new(cause, reason.to_string()))
    }

    /// A call's result in the harness's own words.
    pub fn finished(&self, call: usize, outcome: CallOutcome, text: &str) -> Finished {
        Finished::new(
            call,
            self.slot(call).map_or("", |slot| slot.target().0),
            outcome,
            self.env.mask(text),
        )
    }

    pub fn finish_call(&self, call: usize, outcome: CallOutcome, text: &str) -> Step {
        Step::of(Record::CallFinished(self.finished(call, outcome, text)))
    }

    /// Notes each omission, unless an earlier try at the same step has.
    pub fn leave_out(&self, omissions: impl IntoIterator<Item = Omission>) -> Step {
        let new = omissions
            .into_iter()
            .filter(|it| !self.state.left_out.contains(it));
        new.map(Record::LeftOut).fold(Step::default(), Step::record)
    }
}
