//! Which runs a node's free workers take, and which runs no node would take.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::model_health::ModelHealth;
use crate::outbox::alerts::Alert;
use crate::policy::Policy;
use crate::store::Op;

/// A node that has not said for this long which agents it serves is taken to be gone.
const NODE_LASTS: Duration = Duration::from_mins(3);
const MAX_NODES: usize = 1_000;

/// Agents, and the most of their runs to claim.
#[derive(Debug, PartialEq)]
pub struct Share {
    pub agents: Vec<String>,
    pub most: usize,
}

/// Runs stay in the queue while their model is at its `concurrency`, so they hold no worker.
/// The agents whose model has no room for `free` more calls come first, each model on its own.
pub fn shares(free: usize, policy: &Policy, models: &ModelHealth, now: Timestamp) -> Vec<Share> {
    let (mut scarce, mut ample) = (BTreeMap::<String, Share>::new(), Vec::new());
    for (name, agent) in policy.agents.iter().filter(|(_, agent)| agent.is_connected) {
        let chain = agent
            .model
            .as_ref()
            .map(|first| policy.model_chain(first))
            .unwrap_or_default();
        let room = |model: &String| {
            models.room(
                model,
                policy.models.get(model).and_then(|it| it.concurrency),
            )
        };
        match models
            .first_open(&chain, now)
            .filter(|model| room(model) < free)
        {
            Some(model) => {
                let empty = Share {
                    agents: Vec::new(),
                    most: room(model),
                };
                scarce
                    .entry(model.clone())
                    .or_insert(empty)
                    .agents
                    .push(name.clone());
            }
            None => ample.push(name.clone()),
        }
    }
    let scarce = scarce.into_values().filter(|share| share.most > 0);
    scarce
        .chain([Share {
            agents: ample,
            most: free,
        }])
        .collect()
}

/// Tells the other nodes which agents this one serves.
pub fn announce(node: RunId, policy: &Policy, env: &Env) -> Vec<Op> {
    let agents = Vec::from_iter(policy.agents.keys());
    vec![Op::put(
        keys::nodes().and(node),
        &agents,
        Some(env.now + NODE_LASTS),
    )]
}

pub fn withdraw(node: RunId) -> Vec<Op> {
    vec![Op::Delete(keys::nodes().and(node))]
}

/// One alert a day for each agent that has runs and that no node serves.
pub fn report_orphans(policy: &Policy, facts: &Facts, env: &Env) -> Decided<Vec<Op>> {
    let mut orphaned = BTreeSet::from_iter(facts.unfinished_agents()?);
    orphaned.retain(|agent| !policy.agents.contains_key(*agent));
    for (_, served) in facts.scan(keys::nodes(), MAX_NODES)? {
        let served: Vec<String> = served.parse()?;
        orphaned.retain(|agent| !served.contains(agent));
    }
    let mut ops = Vec::new();
    for agent in orphaned {
        let text = format!(
            "Runs wait for the agent `{agent}`, which is no longer in the config. Put it back, or cancel them."
        );
        let alert = Alert::new(
            format!("orphans {agent}"),
            format!("Runs wait for {agent}"),
            text,
        );
        ops.extend(alert.raise_once(Some(env.now + Duration::from_hours(24)), facts, env)?);
    }
    Ok(ops)
}

/// Wakes the runs that wait for something that a new config may have changed.
pub fn wake_after_reload(policy: &Policy) -> Vec<Op> {
    let models = policy.models.keys().map(|name| keys::model_is_back(name));
    models
        .chain([keys::config_changed()])
        .map(Op::Signal)
        .collect()
}
