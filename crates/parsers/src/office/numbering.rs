//! The numbers of lists and headings. Files do not store them, yet people refer to "clause 4.2".

use nightdesk_host::numerals::Numerals;

/// As deep as either Word or LibreOffice goes.
pub const DEPTH: usize = 10;

#[derive(Clone)]
pub struct Level {
    pub numerals: Numerals,
    pub start: usize,
    /// `%1` stands for the number of the outermost level, as in `%1.%2)`.
    pub pattern: String,
}

impl Level {
    pub fn bullet() -> Self {
        Self {
            numerals: Numerals::None,
            start: 1,
            pattern: "-".to_owned(),
        }
    }
}

/// How far a list has got at each level.
#[derive(Clone, Copy, Default)]
pub struct Counter([Option<usize>; DEPTH]);

impl Counter {
    /// Makes `number` the next one at this depth.
    pub fn restart(&mut self, depth: usize, number: usize) {
        self.0[depth.min(DEPTH - 1)] = number.checked_sub(1);
    }

    /// What stands before the next item, with its indent.
    pub fn next(&mut self, levels: &[Level], depth: usize) -> String {
        let (depth, bullet) = (depth.min(DEPTH - 1), Level::bullet());
        let level = levels.get(depth).unwrap_or(&bullet);
        self.0[depth] = Some(self.0[depth].map_or(level.start, |last| last.saturating_add(1)));
        self.0[depth + 1..].fill(None);
        let mut label = level.pattern.clone();
        for (index, outer) in levels.iter().enumerate().take(depth + 1).rev() {
            let number = outer.numerals.spell(self.0[index].unwrap_or(outer.start));
            label = label.replace(&format!("%{}", index + 1), &number);
        }
        match label.is_empty() {
            true => label,
            false => format!("{}{label} ", "  ".repeat(depth)),
        }
    }
}
