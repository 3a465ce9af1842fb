//! The passage of a file that a mistaken quote most likely means.

use std::collections::HashMap;

const MOST_LINES: usize = 40;

pub struct Passage {
    /// Counted from 1.
    pub line: usize,
    pub text: String,
}

/// It has as many lines as the quote, and shares the most words with it. One that shares fewer
/// than half of them is no help. The time is linear in both texts.
pub fn nearest(file: &str, quote: &str) -> Option<Passage> {
    let height = quote.lines().count().clamp(1, MOST_LINES);
    let mut overlap = Overlap::default();
    for word in quote.lines().take(height).flat_map(words) {
        *overlap.missing.entry(word).or_default() += 1;
    }
    let wanted: isize = overlap.missing.values().sum();
    let (mut leaving, mut best) = (file.lines(), (0, 0, 0));
    for (index, line) in file.lines().enumerate() {
        overlap.enter(line);
        if index >= height {
            overlap.leave(leaving.next().unwrap_or_default());
        }
        if (overlap.shared, -overlap.others) > (best.0, best.1) {
            best = (
                overlap.shared,
                -overlap.others,
                (index + 1).saturating_sub(height),
            );
        }
    }
    let (shared, _, first) = best;
    (shared > 0 && shared * 2 >= wanted).then(|| Passage {
        line: first + 1,
        text: Vec::from_iter(file.lines().skip(first).take(height)).join("\n"),
    })
}

/// How the lines in a sliding window compare with the quote.
#[derive(Default)]
struct Overlap<'a> {
    /// For each word of the quote, how many more of it the quote has than the window.
    missing: HashMap<&'a str, isize>,
    shared: isize,
    others: isize,
}

impl Overlap<'_> {
    fn enter(&mut self, line: &str) {
        for word in words(line) {
            match self.count(word, -1) {
                Some(0..) => self.shared += 1,
                _ => self.others += 1,
            }
        }
    }

    fn leave(&mut self, line: &str) {
        for word in words(line) {
            match self.count(word, 1) {
                Some(1..) => self.shared -= 1,
                _ => self.others -= 1,
            }
        }
    }

    fn count(&mut self, word: &str, change: isize) -> Option<isize> {
        let missing = self.missing.get_mut(word)?;
        *missing += change;
        Some(*missing)
    }
}

fn words(line: &str) -> impl Iterator<Item = &str> {
    line.split(|it: char| !it.is_alphanumeric())
        .filter(|word| !word.is_empty())
}
