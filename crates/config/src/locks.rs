//! Finds agents that could wait for each other's locks for ever.

use std::collections::{BTreeMap, BTreeSet};

use nightdesk_core::policy::team;
use nightdesk_core::problems::Problems;

use super::Config;

/// For each lock, those that a sub-agent may wait for while it is held, each with the agent that holds it.
type Waits<'a> = BTreeMap<String, BTreeMap<String, &'a str>>;

pub fn check(config: &Config, problems: &mut Problems) {
    let (mut waits, mut seen) = (Waits::new(), BTreeSet::new());
    let mut unseen = Vec::from_iter(
        config
            .triggers
            .values()
            .map(|trigger| (trigger.agent(), BTreeMap::new())),
    );
    while let Some((name, mut held)) = unseen.pop() {
        let Some(agent) = config
            .agents
            .get(name)
            .filter(|_| seen.insert((name, held.clone())))
        else {
            continue;
        };
        // A sub-agent does not wait for a lock that a run above it has.
        if let Some(lock) = config
            .lock_of(agent)
            .filter(|lock| !held.contains_key(lock))
        {
            for (outer, holder) in &held {
                waits
                    .entry(String::clone(outer))
                    .or_default()
                    .insert(lock.clone(), *holder);
            }
            held.insert(lock, name);
        }
        unseen.extend(
            agent
                .delegates
                .iter()
                .chain(&agent.reviewer)
                .map(|helper| (helper.as_str(), held.clone())),
        );
    }
    for (outer, inner) in &waits {
        for (wanted, holder) in inner {
            if team(wanted, |lock| Some(waits.get(lock)?.keys())).contains(outer.as_str()) {
                let section = if config.workflows.contains_key(*holder) {
                    "workflows"
                } else {
                    "agents"
                };
                problems.at(section).at(holder).at("lock").error(format!(
                    "its runs hold the lock `{outer}` while a sub-agent waits for `{wanted}`, and other runs do the reverse, \
                     so they could wait for each other for ever; give these agents one lock"
                ));
            }
        }
    }
}
