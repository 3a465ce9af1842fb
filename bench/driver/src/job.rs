//! What one run is given, and what it must answer.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use serde_json::{Value, json};

use crate::github;

pub const SLOW_MODEL: Duration = Duration::from_secs(2);
const LARGE_BYTES: usize = 20_000_000;
const WIDE_OBJECTS: usize = 90_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    /// A line of text, and three turns.
    Short,
    /// The same on a slow model.
    Slow,
    /// A GitHub event, and 20 streamed turns.
    Long,
    /// A text of 20 MB.
    Large,
    /// An event of 90,000 small objects.
    Wide,
}

/// Its name is its idempotency key, and the first word of its task and of its result.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Job {
    pub kind: Kind,
    pub number: usize,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.kind, self.number)
    }
}

impl Job {
    /// The first that the text names.
    pub fn named_in(text: &str) -> Option<Self> {
        text.split([' ', '/', '\n']).find_map(|word| {
            let (kind, number) = word.split_once('-')?;
            Some(Self {
                kind: kind.parse().ok()?,
                number: number.parse().ok()?,
            })
        })
    }

    pub fn trigger(self) -> &'static str {
        match self.kind {
            Kind::Long => "issues",
            _ => "runs",
        }
    }

    pub fn event(self) -> Value {
        let task = format!("{self} has not arrived. Where is it?");
        match self.kind {
            Kind::Short | Kind::Slow => json!({ "task": task }),
            Kind::Long => github::issue_opened(self.number, &task, &prose(self, 4000)),
            Kind::Large => json!({ "task": task + &" word".repeat(LARGE_BYTES / 5) }),
            Kind::Wide => {
                let item = |id| json!({ "id": id, "name": "parcel", "state": "on its way", "tags": ["a", "b"] });
                json!({ "task": task, "items": Value::from_iter((0..WIDE_OBJECTS).map(item)) })
            }
        }
    }

    pub fn look_ups(self) -> usize {
        match self.kind {
            Kind::Long => 19,
            _ => 2,
        }
    }

    /// With the model, the tool and the receiver.
    pub fn exchanges(self) -> usize {
        2 * self.look_ups() + 2
    }

    pub fn key(self, step: usize) -> String {
        format!("{self}/{step}")
    }

    pub fn is_answered_by(self, result: &str) -> bool {
        (0..self.look_ups()).all(|step| result.contains(&parcel(&self.key(step))))
    }
}

/// What the tool finds under a key.
pub fn parcel(key: &str) -> String {
    format!("{:016x}", hash(key))
}

/// About `bytes` of words, which differ from one seed to the next so that no store can share them.
pub fn prose(seed: impl Hash, bytes: usize) -> String {
    const WORDS: [&str; 24] = [
        "the", "order", "left", "depot", "before", "noon", "and", "was", "scanned", "again", "at",
        "border", "customs", "held", "it", "for", "two", "days", "carrier", "reports", "delay",
        "address", "label", "damaged",
    ];
    let mut dice = fastrand::Rng::with_seed(hash(seed));
    let mut text = String::new();
    while text.len() < bytes {
        text += WORDS[dice.usize(..WORDS.len())];
        text.push(' ');
    }
    text
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
