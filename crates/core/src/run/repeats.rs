//! Notices a model that goes round in circles.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Batch, Stage};

const LONGEST_CYCLE: usize = 8;

/// A fingerprint of each turn's calls and their results.
#[derive(Clone, Debug, Default)]
pub struct Repeats(Vec<u64>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Repetition {
    No,
    Begun,
    Persists,
}

impl Repeats {
    pub fn add(&mut self, batch: &Batch) {
        let mut hasher = DefaultHasher::new();
        for slot in &batch.slots {
            slot.target().hash(&mut hasher);
            if let Stage::Over { content, .. } = &slot.stage {
                content.text.hash(&mut hasher);
            }
        }
        self.0.push(hasher.finish());
    }

    /// `Begun` holds for one turn: the third A of A-A-A, or the second B of A-B-A-B.
    pub fn repetition(&self) -> Repetition {
        let latest = || self.0.iter().rev();
        for period in 1..=LONGEST_CYCLE {
            let enough = period.max(2);
            let pairs = latest().zip(latest().skip(period)).take(2 * enough);
            match pairs.take_while(|(now, before)| now == before).count() {
                echoes if echoes < enough => {}
                echoes if echoes == enough => return Repetition::Begun,
                echoes if echoes == 2 * enough => return Repetition::Persists,
                _ => return Repetition::No,
            }
        }
        Repetition::No
    }
}
