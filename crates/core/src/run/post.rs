//! What reaches a run from those who do not hold its lease.

use serde::{Deserialize, Serialize};

use super::{Answer, Note, PersonReply, Report, Rest};
use crate::id::RunId;
use crate::store::{Json, Op};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Post {
    Steer(Note),
    /// A `Joined` record, as a journal stores it.
    Join(Json),
    Cancel(String),
    Answer(Answer),
    Reply(PersonReply),
    Rest(Rest),
    Report(Report),
}

impl Post {
    pub fn to(self, run: RunId) -> Op {
        Op::Post {
            run,
            message: Json::of(&self),
        }
    }
}
