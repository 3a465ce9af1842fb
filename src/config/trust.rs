//! Points out calls that will wait for approval because a stranger's text came first.

use nightdesk_triggers::support::{Condition, Problems};

use super::Config;
use crate::tools::gate::{is_harmless, is_named};

pub fn warn(config: &Config, problems: &mut Problems) {
    for (name, agent) in &config.agents {
        let powers = &agent.powers;
        let offers = agent.offers(config);
        let is_held = |tool: &str| {
            let always_asks = powers
                .ask
                .iter()
                .any(|ask| ask.tool() == tool && ask.when().is_none());
            !always_asks && !is_named(&powers.allow_untrusted, tool)
        };
        let risky = offers
            .iter()
            .filter(|offer| !is_harmless(offer.effect, offer.reach, powers.workspace.is_none()));
        let held: Vec<&String> = risky
            .map(|offer| &offer.name)
            .filter(|tool| is_held(tool))
            .collect();
        if held.is_empty() {
            continue;
        }
        let triggers = config
            .triggers
            .iter()
            .filter(|(_, trigger)| config.team(trigger.agent()).contains(&**name));
        let mut strangers =
            triggers.filter(|(_, trigger)| trigger.trusted() != Condition::Always(true));
        let cause = match strangers.next() {
            Some((trigger, _)) => format!("events of the trigger `{trigger}` can be untrusted, so"),
            None => "once a run has read untrusted text, such as a tool's output,".to_owned(),
        };
        let allowed: Vec<&String> = powers
            .allow_untrusted
            .iter()
            .chain(held.iter().copied())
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
