//! Finds out whether a quote says anything that its thread has not seen.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::{pattern, quotes};

/// So many words in a row must be found in that order, so that a word that was typed into the quote
/// or changed there is noticed even if the history has it elsewhere.
const PHRASE: usize = 8;
/// From here on come symbols, emoji and scripts without spaces, in which each character is a word.
const FIRST_SYMBOL: char = '\u{2190}';

/// A history may hold a mail as JSON.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\+(?:[nrt]|u([0-9A-Fa-f]{4}))"));

/// Whether these texts hold all of the quote's words, whatever their wrapping, case and markup.
pub fn holds(history: &[String], quote: &str) -> bool {
    let hasher = RandomState::new();
    let known: Vec<u64> = (history.iter().flat_map(|text| words(text, &hasher))).collect();
    let passages = quotes::passages(quote);
    let passages: Vec<_> = passages.iter().map(|text| words(text, &hasher)).collect();
    if known.is_empty() || passages.iter().map(Vec::len).sum::<usize>() > known.len() {
        return false;
    }
    let mut missing: HashSet<&[u64]> = (passages.iter())
        .flat_map(|words| words.windows(words.len().clamp(1, PHRASE)))
        .collect();
    let lengths: BTreeSet<usize> = missing.iter().map(|phrase| phrase.len()).collect();
    for phrase in lengths.into_iter().flat_map(|length| known.windows(length)) {
        missing.remove(phrase);
    }
    missing.is_empty()
}

/// The hash of each.
fn words(text: &str, hasher: &RandomState) -> Vec<u64> {
    let text = ESCAPE.replace_all(text, |escape: &Captures| {
        let code = (escape.get(1)).and_then(|code| u32::from_str_radix(code.as_str(), 16).ok());
        code.and_then(char::from_u32).unwrap_or(' ').to_string()
    });
    let (mut words, mut word) = (Vec::new(), String::new());
    for character in text.chars().chain([' ']) {
        if character.is_alphanumeric() && character < FIRST_SYMBOL {
            word.extend(character.to_lowercase());
            continue;
        }
        if !word.is_empty() {
            words.push(hasher.hash_one(&word));
            word.clear();
        }
        let is_blank = character.is_whitespace() || matches!(character, '\u{fe00}'..='\u{feff}');
        if character >= FIRST_SYMBOL && (character.is_alphanumeric() || !is_blank) {
            words.push(hasher.hash_one(character));
        }
    }
    words
}
