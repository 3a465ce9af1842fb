//! Which runs, and which parts of the config, are those of a person who is limited to some agents.

use super::pause::Target;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::person::{Rights, Role};
use crate::policy::{Policy, team};

/// The run's own agent, and then those of the runs above it.
pub fn agents_of(run: RunId, facts: &Facts) -> Decided<Vec<&str>> {
    let (mut agents, mut next) = (Vec::new(), facts.run(run)?);
    while let Some(row) = next {
        agents.push(row.agent.as_str());
        next = row.parent.map_or(Ok(None), |parent| facts.run(parent))?;
    }
    Ok(agents)
}

impl Rights {
    /// A sub-agent's run also belongs to the agents of the runs above it.
    pub fn covers_run(&self, run: RunId, facts: &Facts) -> Decided<bool> {
        Ok(!self.is_limited() || agents_of(run, facts)?.iter().any(|it| self.covers(it)))
    }

    /// The conversation with the sender belongs to the topmost run alone, and not to its sub-agents.
    pub fn covers_conversation(&self, run: RunId, facts: &Facts) -> Decided<bool> {
        Ok(!self.is_limited()
            || agents_of(run, facts)?
                .pop()
                .is_some_and(|it| self.covers(it)))
    }

    pub fn may_for_run(&self, role: Role, run: RunId, facts: &Facts) -> Decided<bool> {
        Ok(self.role >= role && self.covers_run(run, facts)?)
    }

    pub fn covers_trigger(&self, name: &str, policy: &Policy) -> bool {
        let trigger = policy.triggers.get(name);
        !self.is_limited() || trigger.is_some_and(|it| self.covers(&it.agent))
    }

    /// The triggers whose runs, or the runs below those, can be of these agents.
    pub fn reached_by(&self, policy: &Policy) -> Vec<String> {
        let helpers = |name: &str| Some(policy.agents.get(name)?.helpers());
        let reaches = |head| team(head, helpers).iter().any(|it| self.covers(it));
        let reaching = policy.triggers.iter().filter(|(_, it)| reaches(&it.agent));
        reaching.map(|(name, _)| name.clone()).collect()
    }

    pub fn covers_model(&self, model: &str, policy: &Policy) -> bool {
        let heads = policy.agents.keys().filter(|name| self.covers(name));
        let firsts = (heads.flat_map(|head| policy.team(head))).filter_map(|it| it.model.as_ref());
        !self.is_limited() || (firsts.flat_map(|it| policy.model_chain(it))).any(|it| it == model)
    }

    /// Vouching for an agent's lasting workspace also vouches for it to all who share or read it.
    pub fn covers_workspace_of(&self, agent: &str, policy: &Policy) -> bool {
        let taint = |name: &str| Some(&policy.agents.get(name)?.workspace.as_ref()?.taint);
        let mut sharing = policy.agents.iter().filter(|(name, other)| {
            taint(agent).is_some_and(|it| taint(name) == Some(it) || other.reads_from.contains(it))
        });
        self.covers(agent) && sharing.all(|(name, _)| self.covers(name))
    }

    pub fn covers_target(&self, target: &Target, policy: &Policy) -> bool {
        match target {
            _ if !self.is_limited() => true,
            Target::All => false,
            Target::Trigger(name) => self.covers_trigger(name, policy),
            Target::Agent(name) => self.covers(name),
            Target::Thread(key) => keys::agent_of_thread(key).is_some_and(|it| self.covers(it)),
        }
    }
}

impl Target {
    /// Who may pause and resume it. Taking a conversation over, and handing it back, is an approver's work.
    pub fn least_role(&self) -> Role {
        match self {
            Self::Thread(_) => Role::Approver,
            Self::All | Self::Trigger(_) | Self::Agent(_) => Role::Operator,
        }
    }
}
