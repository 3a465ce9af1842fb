//! `[people.NAME]`

use nightdesk_core::people::{People, Person, Rights, Role};
use nightdesk_core::problems::Problems;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Config;
use super::names::Names;

/// What the journal calls those who act without being listed.
const RESERVED: [&str; 5] = ["api", "dashboard", "link", "nightdesk", "restore"];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct PersonConfig {
    /// A viewer reads, an approver also decides and replies, and an operator does everything.
    role: Role,
    /// The agents and workflows that the role is for. Default: all.
    agents: Option<Vec<String>>,
    /// The address from which they answer requests. Default: none.
    mail: Option<String>,
    /// Their Slack member id, such as "U012AB3CD". Default: none.
    slack: Option<String>,
    /// Their Telegram user id. Default: none.
    #[schemars(range(min = 1))]
    telegram: Option<i64>,
}

pub(super) fn people(config: &Config) -> People {
    let person = |(name, table): (&String, &PersonConfig)| Person {
        name: name.clone(),
        rights: Rights {
            role: table.role,
            agents: table.agents.clone().map(FromIterator::from_iter),
        },
        mail: table.mail.clone(),
        slack: table.slack.clone(),
        telegram: table.telegram,
    };
    People(config.people.iter().map(person).collect())
}

pub(super) fn check(config: &Config, names: &Names, problems: &mut Problems) {
    let people = people(config);
    for (name, table) in &config.people {
        let mut problems = problems.at("people");
        table.check(name, &people, names, &mut problems.at(name));
    }
    if !people.is_empty() {
        for (section, names) in [("agents", &names.agents), ("workflows", &names.workflows)] {
            for name in names {
                let path = [section, name, "approvers"].map(str::to_owned);
                check_approvers(name, config, &people, &mut problems.at_path(&path));
            }
        }
    }
}

impl PersonConfig {
    fn check(&self, name: &str, people: &People, names: &Names, problems: &mut Problems) {
        if RESERVED.contains(&name) {
            problems.error(format!(
                "the journal already uses the name `{name}`; choose another"
            ));
        }
        if self.agents.as_ref().is_some_and(Vec::is_empty) {
            let mut at = problems.at("agents");
            at.error("name an agent, or leave `agents` out for all of them");
        }
        let known = [&names.agents[..], &names.workflows[..]].concat();
        for (index, agent) in self.agents.iter().flatten().enumerate() {
            (problems.at("agents").at(index)).require_known("agent", agent, &known);
        }
        if let Some(mail) = self.mail.as_ref().filter(|it| !is_address(it)) {
            problems.at("mail").error(format!(
                "`{mail}` is not one bare address; write it like \"ann@example.com\""
            ));
        }
        if let Some(slack) = self.slack.as_ref().filter(|it| !is_slack_member(it)) {
            problems.at("slack").error(format!(
                "`{slack}` is not a member id such as \"U012AB3CD\"; a Slack profile has it under \"Copy member ID\""
            ));
        }
        let firsts = [
            ("mail", self.mail.as_ref().and_then(|it| people.by_mail(it))),
            (
                "slack",
                self.slack.as_ref().and_then(|it| people.by_slack(it)),
            ),
            (
                "telegram",
                self.telegram.and_then(|it| people.by_telegram(it)),
            ),
        ];
        for (key, first) in firsts {
            if let Some(other) = first.filter(|first| first.name != name) {
                problems.at(key).error(format!(
                    "`{}` has the same one, so the two could not be told apart",
                    other.name
                ));
            }
        }
    }
}

/// Warns of requests by mail that go to the wrong person, or that no reply could decide.
fn check_approvers(agent: &str, config: &Config, people: &People, problems: &mut Problems) {
    let channels = config.agents.get(agent).into_iter();
    let channels = channels.flat_map(|it| &it.permissions.approvers);
    let asked = channels.filter_map(|name| config.channel(name));
    let asked = Vec::from_iter(asked.flat_map(|channel| channel.responders()));
    // It may also be asked about as another's sub-agent.
    let heads = (config.agents.keys()).filter(|head| config.team(head).contains(agent));
    let heads = Vec::from_iter(heads);
    let decides = |it: &Person| heads.iter().any(|head| it.rights.may(Role::Approver, head));
    let listed = asked.iter().filter_map(|sender| people.by_sender(sender));
    for person in listed.filter(|person| !decides(person)) {
        problems.warning(format!(
            "`{}` may not decide for this agent, but is sent its requests and their links",
            person.name
        ));
    }
    if !asked.is_empty() && !people.0.iter().any(|it| it.mail.is_some() && decides(it)) {
        problems.warning(
            "no reply by mail can decide, since none of this agent's approvers under `people` has a `mail`",
        );
    }
}

fn is_address(text: &str) -> bool {
    let is_odd = |c: char| c.is_whitespace() || "*@<>,".contains(c);
    let is_plain = |part: &str| !part.is_empty() && !part.contains(is_odd);
    (text.split_once('@')).is_some_and(|(local, domain)| is_plain(local) && is_plain(domain))
}

fn is_slack_member(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_uppercase() || c.is_ascii_digit();
    text.len() > 1 && text.starts_with(['U', 'W']) && text.chars().all(is_plain)
}
