//! What reaches a run from those who do not hold its lease.

use serde::{Deserialize, Serialize};

use super::{Answer, Ending, Note, Record, Report};
use crate::event::Outcome;
use crate::id::RunId;
use crate::model::Media;
use crate::store::{Json, Op};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Post {
    Steer(Note),
    Cancel(String),
    Answer(Answer),
    Report(Report),
}

impl Post {
    pub fn files(&self) -> &[Media] {
        match self {
            Self::Steer(Note { files, .. }) | Self::Answer(Answer { files, .. }) => files,
            Self::Cancel(_) | Self::Report(_) => &[],
        }
    }

    pub fn to(self, run: RunId) -> Op {
        Op::Post {
            run,
            message: Json::of(&self),
        }
    }
}

impl From<Post> for Record {
    fn from(post: Post) -> Self {
        match post {
            Post::Steer(note) => Self::Noted(note),
            Post::Cancel(reason) => Self::Decided(Ending::new(Outcome::Cancelled, reason)),
            Post::Answer(answer) => Self::Answered(answer),
            Post::Report(report) => Self::Returned(report),
        }
    }
}
