//! Points out calls that will wait for approval because a stranger's text came first.

use std::collections::BTreeSet;

use nightdesk_core::gate::{is_harmless, is_named};
use nightdesk_core::problems::Problems;
use nightdesk_core::template::Condition;
use nightdesk_core::tool::{Offer, Reach};
use nightdesk_tools::mcp;
use serde_json::Value;

use super::{AgentConfig, Config, TriggerConfig};

/// `file` is the config as it is written.
pub fn warn(config: &Config, file: &Value, problems: &mut Problems) {
    for (name, agent) in &config.agents {
        let held = held_tools(agent, config);
        if held.is_empty() {
            continue;
        }
        let Some(cause) = cause(name, config, file) else {
            continue;
        };
        let allowed: Vec<&String> = agent
            .permissions
            .allow_untrusted
            .iter()
            .chain(&held)
            .collect();
        let section = if agent.steps.is_empty() {
            "agents"
        } else {
            "workflows"
        };
        problems.at(section).at(name).at("tools").warning(format!(
            "{cause} each call of {held:?} will wait for approval; `allow_untrusted = {allowed:?}` would change that"
        ));
    }
}

/// Those that only an untrusted run has to ask for.
fn held_tools(agent: &AgentConfig, config: &Config) -> Vec<String> {
    let permissions = &agent.permissions;
    let mut held: Vec<String> = Vec::new();
    for offer in agent.offers(config) {
        let always_asked = permissions
            .ask
            .iter()
            .filter(|ask| ask.review().is_always());
        let is_held = !is_harmless(offer.effect, offer.reach, permissions.workspace.is_none())
            && !is_named(always_asked.map(|ask| ask.tool()), &offer.name)
            && !is_named(&permissions.allow_untrusted, &offer.name);
        if is_held && !held.contains(&offer.name) {
            held.push(offer.name);
        }
    }
    held
}

/// How a run of the agent can become untrusted, if it can.
fn cause(agent: &str, config: &Config, file: &Value) -> Option<String> {
    let mut triggers = config.triggers.iter();
    let stranger = triggers.find(|(_, trigger)| {
        trigger.trusted() != Condition::Always(true) && config.team(trigger.agent()).contains(agent)
    });
    if let Some((trigger, _)) = stranger {
        return Some(format!(
            "events of the trigger `{trigger}` can be untrusted, so"
        ));
    }
    let circle = circle(agent, config);
    let brings_strangers = |trigger: &TriggerConfig| {
        // A precheck's output is trusted only if the file says so.
        let is_trusted = match trigger.precheck.is_empty() {
            true => trigger.trusted() == Condition::Always(true),
            false => trigger.trusted == Some(Condition::Always(true)),
        };
        !is_trusted && circle.contains(trigger.agent())
    };
    let mut members = circle.iter().filter_map(|name| config.agents.get(*name));
    let is_exposed = config.triggers.values().any(brings_strangers)
        || members.any(|member| reads_strangers(member, config, file));
    is_exposed.then(|| "once a run has read untrusted text, such as a tool's output,".to_owned())
}

/// The agent, and all whose distrust may pass to it: up and down a team, or through a workspace.
fn circle<'a>(agent: &'a str, config: &'a Config) -> BTreeSet<&'a str> {
    let (mut circle, mut unseen) = (BTreeSet::new(), vec![agent]);
    while let Some(name) = unseen.pop() {
        let Some(own) = config.agents.get(name).filter(|_| circle.insert(name)) else {
            continue;
        };
        unseen.extend(config.team(name));
        for (head, other) in &config.agents {
            let folder = &other.permissions.workspace;
            let shares_folder = folder.is_some() && *folder == own.permissions.workspace;
            if shares_folder || config.team(head).contains(name) {
                unseen.push(head.as_str());
            }
        }
    }
    circle
}

/// In doubt, it does.
fn reads_strangers(agent: &AgentConfig, config: &Config, file: &Value) -> bool {
    let permissions = &agent.permissions;
    let own_words = permissions.recall.offers();
    let is_trusted = |offer: &Offer| {
        let server = mcp::server_of(&offer.name).and_then(|server| file["mcp"].get(server));
        match file["tools"].get(offer.name.as_str()).or(server) {
            Some(table) => table["trusted"] == true,
            None => offer.reach == Reach::Workspace || own_words.contains(offer),
        }
    };
    let models = agent.model().map(|model| config.model_chain(model));
    let has_hosted_tools = |model: &str| file["models"][model]["hosted_tools"].get(0).is_some();
    permissions.repository.checks_out()
        || permissions.recall.sees_past_runs()
        || models.unwrap_or_default().into_iter().any(has_hosted_tools)
        || !agent.offers(config).iter().all(is_trusted)
}
