//! Which calls and drafts the config has a person review.

use schemars::JsonSchema;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::id::RunId;
use crate::problems::Problems;
use crate::template::{Condition, Scope};

pub(crate) const SPOT_CHECK: &str = "this task was picked at random, for a spot check";

/// With neither key, everything is reviewed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Review {
    /// A person is asked if this holds, or cannot be worked out.
    pub when: Option<Condition>,
    /// A person is also asked in this share of all tasks, chosen at random: 0.1 is one in ten.
    pub share: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Rule,
    Chance,
}

impl Review {
    pub fn is_always(&self) -> bool {
        self.when.is_none() && self.share.is_none()
    }

    pub fn reason(&self, scope: impl Fn() -> Scope, draw: Draw) -> Option<Reason> {
        let holds = |when: &Condition| when.known(&scope()) != Some(false);
        if self.is_always() || self.when.as_ref().is_some_and(holds) {
            return Some(Reason::Rule);
        }
        (self.share.is_some_and(|share| draw.0 < share)).then_some(Reason::Chance)
    }

    pub fn check(&self, variables: &[&str], problems: &mut Problems) {
        if let Some(when) = &self.when {
            when.check(variables, &mut problems.at("when"));
        }
        if self.share.is_some_and(|it| !(0.0..=1.0).contains(&it)) {
            (problems.at("share")).error("it must be from 0 to 1; write 0.1 for one in ten");
        }
    }
}

/// A task's random number. There is one for the whole task, or a call that a person has denied
/// could be made again until it went unseen.
#[derive(Clone, Copy, Debug)]
pub struct Draw(f64);

impl Draw {
    /// It falls into no share.
    pub const NONE: Self = Self(1.0);

    pub fn of_task(root: RunId) -> Self {
        let hash = Sha256::digest(root.0.to_be_bytes());
        let number = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        Self(f64::from(number) / 2_f64.powi(32))
    }
}
