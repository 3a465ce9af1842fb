//! Ranks texts by the words that they share with a query, in any script.

use std::collections::HashMap;

use bm25::{Embedder, EmbedderBuilder, TokenEmbedding, Tokenizer};
use unicode_segmentation::UnicodeSegmentation;

/// A whole task can be the query, and scoring takes time for each term.
const MAX_QUERY_TERMS: usize = 200;

/// bm25's own scorer is not used: its index takes three times this memory.
pub struct Ranking {
    embedder: Embedder<u32, Words>,
    /// Each text's terms with their weights, sorted by term.
    texts: Vec<Box<[TokenEmbedding]>>,
}

impl Ranking {
    pub fn of(texts: &[impl AsRef<str>]) -> Self {
        let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
        let embedder = EmbedderBuilder::with_tokenizer_and_fit_to_corpus(Words, &texts).build();
        let weigh = |text| {
            let mut terms = embedder.embed(text);
            terms.sort_unstable_by_key(|term| term.index);
            terms.dedup_by_key(|term| term.index);
            Box::from(terms.as_slice())
        };
        Self {
            texts: texts.into_iter().map(weigh).collect(),
            embedder,
        }
    }

    /// The indexes of the texts that match, best first.
    pub fn search(&self, query: &str) -> Vec<usize> {
        let mut terms = self.terms_of(query);
        // The rarest say the most, wherever in a long query they stand.
        terms.sort_by_key(|(_, spread)| *spread);
        terms.truncate(MAX_QUERY_TERMS);
        let score = |text: &[TokenEmbedding]| {
            let scores = terms.iter().filter_map(|&(term, spread)| {
                let odds = ((self.texts.len() - spread) as f32 + 0.5) / (spread as f32 + 0.5);
                Some((1.0 + odds).ln() * weight(text, term)?)
            });
            scores.reduce(|sum, score| sum + score)
        };
        let scored = self.texts.iter().enumerate();
        let mut matches = Vec::from_iter(scored.filter_map(|(at, text)| Some((at, score(text)?))));
        matches.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        matches.into_iter().map(|(at, _)| at).collect()
    }

    /// Those that any text has, in the query's order, each with how many texts have it.
    fn terms_of(&self, query: &str) -> Vec<(u32, usize)> {
        let terms = self.embedder.embed(query);
        let mut spreads: HashMap<u32, usize> = terms.indices().map(|term| (*term, 0)).collect();
        for text in &self.texts {
            // Goes through the shorter of the two, and looks its terms up in the other.
            if spreads.len() < text.len() {
                for (term, spread) in &mut spreads {
                    *spread += usize::from(weight(text, *term).is_some());
                }
            } else {
                for term in text {
                    spreads.entry(term.index).and_modify(|spread| *spread += 1);
                }
            }
        }
        let once_each = terms.indices().filter_map(|it| spreads.remove_entry(it));
        once_each.filter(|(_, spread)| *spread > 0).collect()
    }
}

fn weight(text: &[TokenEmbedding], term: u32) -> Option<f32> {
    let at = text.binary_search_by_key(&term, |own| own.index).ok()?;
    Some(text[at].value)
}

/// Needs no dictionary and no choice of language.
struct Words;

impl Tokenizer for Words {
    fn tokenize(&self, text: &str) -> Vec<String> {
        let text = text
            .to_lowercase()
            .replace(|c: char| c.is_ascii_punctuation(), " ");
        let mut terms = Vec::new();
        let mut before = 0..0;
        for (start, word) in text.unicode_word_indices() {
            let end = start + word.len();
            // Scripts without spaces come apart into single signs, and pairs of them carry the meaning.
            if before.end == start && !before.is_empty() {
                terms.push(text[before.start..end].to_owned());
            }
            terms.extend(stem(word));
            terms.push(word.to_owned());
            before = start..end;
        }
        terms
    }
}

/// A word's start, which its inflected forms share.
fn stem(word: &str) -> Option<String> {
    let is_hangul = word.starts_with(|c| ('가'..='힣').contains(&c));
    let (at, last) = word.char_indices().nth(if is_hangul { 1 } else { 3 })?;
    Some(format!("{}{last}*", &word[..at]))
}
