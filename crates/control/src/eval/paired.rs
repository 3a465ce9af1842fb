//! Whether two configs differ by more than chance, on the same cases.

use std::f64::consts::LN_2;

use serde::Serialize;

/// The usual bar.
const SIGNIFICANT: f64 = 0.05;

/// Counts of cases. The repeats of a case tend to agree, so a case counts once.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Comparison {
    pub worse: usize,
    pub better: usize,
    /// Of [`sign_test`].
    pub p: f64,
}

impl Comparison {
    /// Each pair is how many of a case's trials passed, before and after.
    pub fn of(pairs: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let (mut worse, mut better) = (0, 0);
        for (before, after) in pairs {
            worse += usize::from(after < before);
            better += usize::from(after > before);
        }
        let p = sign_test(worse, better);
        Self { worse, better, p }
    }

    pub fn is_significant(&self) -> bool {
        self.p < SIGNIFICANT
    }
}

/// How likely a split at least this uneven is, either way, if each changed case were a coin toss.
/// With one trial a case, this is McNemar's exact test.
pub fn sign_test(worse: usize, better: usize) -> f64 {
    let tosses = (worse + better) as f64;
    // In logarithms, as the first term is too small for a float from 1,075 tosses on.
    let (mut term, mut tail) = (-tosses * LN_2, 0.0);
    for heads in (0..=worse.min(better)).map(|heads| heads as f64) {
        tail += term.exp();
        term += ((tosses - heads) / (heads + 1.0)).ln();
    }
    (2.0 * tail).min(1.0)
}
