//! The people whom the config lists, and what each of them may do.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each role may do all that those before it may.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Viewer,
    Approver,
    Operator,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rights {
    pub role: Role,
    /// `None` for all agents, and for what belongs to none of them.
    pub agents: Option<BTreeSet<String>>,
}

impl Rights {
    /// Of the daemon's own token, and of the control socket.
    pub const ALL: Self = Self {
        role: Role::Operator,
        agents: None,
    };

    pub fn is_limited(&self) -> bool {
        self.agents.is_some()
    }

    /// A workflow's model calls, whose agents are named `WORKFLOW.STEP`, count as the workflow.
    pub fn covers(&self, agent: &str) -> bool {
        let listed = agent.split_once('.').map_or(agent, |(head, _)| head);
        self.agents.as_ref().is_none_or(|own| own.contains(listed))
    }

    pub fn may(&self, role: Role, agent: &str) -> bool {
        self.role >= role && self.covers(agent)
    }

    /// Whether there is a request that these rights can decide, and `other` cannot.
    pub fn decide_more_than(&self, other: Option<&Self>) -> bool {
        let kept = other.filter(|it| it.role >= Role::Approver);
        self.role >= Role::Approver
            && kept.is_none_or(|kept| match &self.agents {
                Some(agents) => !agents.iter().all(|agent| kept.covers(agent)),
                None => kept.is_limited(),
            })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Person {
    /// What the journal calls them.
    pub name: String,
    pub rights: Rights,
    pub mail: Option<String>,
    pub slack: Option<String>,
    pub telegram: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct People(pub Vec<Person>);

impl People {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn named(&self, name: &str) -> Option<&Person> {
        self.0.iter().find(|person| person.name == name)
    }

    /// `sender` is written like an event's. An unverified writer is nobody.
    pub fn by_sender(&self, sender: &str) -> Option<&Person> {
        match sender.split_once(':')? {
            ("mail", address) => self.by_mail(address),
            ("slack", user) => self.by_slack(user),
            ("telegram", user) => self.by_telegram(user.parse().ok()?),
            _ => None,
        }
    }

    pub fn by_mail(&self, address: &str) -> Option<&Person> {
        let is_same = |own: &String| own.eq_ignore_ascii_case(address);
        (self.0.iter()).find(|person| person.mail.as_ref().is_some_and(is_same))
    }

    pub fn by_slack(&self, user: &str) -> Option<&Person> {
        (self.0.iter()).find(|person| person.slack.as_deref() == Some(user))
    }

    pub fn by_telegram(&self, user: i64) -> Option<&Person> {
        self.0.iter().find(|person| person.telegram == Some(user))
    }
}
