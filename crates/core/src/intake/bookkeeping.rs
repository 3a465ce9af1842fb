//! What a trigger keeps besides its runs: its cursor, and why something started no run.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::env::Env;
use crate::keys;
use crate::outbox::alerts::Alert;
use crate::people::quote;
use crate::store::Op;
use crate::submission::Ended;
use crate::text::excerpt;

const REJECTIONS_LAST: Duration = Duration::from_hours(7 * 24);

/// Something that started no run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rejection {
    #[schemars(with = "String")]
    pub time: Timestamp,
    pub reason: String,
}

impl Rejection {
    pub fn new(reason: &str, env: &Env) -> Self {
        Self {
            time: env.now,
            reason: excerpt(&env.mask(reason), 500),
        }
    }

    pub fn store(&self, trigger: &str, env: &Env) -> Op {
        // Counted down, so that a scan finds the newest first.
        let key = keys::rejections(trigger).and(format_args!("{:032x}", !env.new_id().0));
        Op::put(key, self, Some(self.time + REJECTIONS_LAST))
    }

    /// For something that may have been wanted.
    pub fn alert(&self, trigger: &str, env: &Env) -> Op {
        let text = format!(
            "`{trigger}` started no run for this:\n\n{}",
            quote(&self.reason)
        );
        let alert = Alert::new(
            format!("turned away {trigger}"),
            format!("The trigger {trigger} turned something away"),
            text,
        );
        alert.daily().raise(env)
    }
}

pub fn move_cursor(trigger: &str, cursor: Option<&Value>) -> Vec<Op> {
    Vec::from_iter(cursor.map(|cursor| Op::put(keys::cursor(trigger), cursor, None)))
}

pub fn acknowledge(trigger: &str, ended: &Ended) -> Vec<Op> {
    vec![Op::Delete(keys::endings(trigger).and(&ended.run))]
}

pub fn alert(trigger: &str, text: &str, env: &Env) -> Vec<Op> {
    vec![
        Alert::new(
            format!("trigger {trigger} says"),
            format!("The trigger {trigger} needs a look"),
            text,
        )
        .raise(env),
    ]
}
