//! Ranks texts by the words that they share with a query, in any script.

use std::collections::{HashMap, HashSet};

use bm25::{Embedder, EmbedderBuilder, Embedding, Scorer, Tokenizer};
use unicode_segmentation::UnicodeSegmentation;

/// A whole task can be the query, and scoring takes time for each term.
const MAX_QUERY_TERMS: usize = 200;

pub struct Ranking {
    embedder: Embedder<u32, Words>,
    scorer: Scorer<u32>,
    /// For each term, how many texts have it.
    spread: HashMap<u32, u32>,
}

impl Ranking {
    pub fn of(texts: &[impl AsRef<str>]) -> Self {
        let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
        let embedder = EmbedderBuilder::with_tokenizer_and_fit_to_corpus(Words, &texts).build();
        let (mut scorer, mut spread) = (Scorer::new(), HashMap::new());
        for (index, text) in (0..).zip(texts) {
            let terms = distinct(embedder.embed(text));
            for term in terms.iter() {
                *spread.entry(term.index).or_default() += 1;
            }
            scorer.upsert(&index, terms);
        }
        Self {
            embedder,
            scorer,
            spread,
        }
    }

    /// The indexes of the texts that match, best first.
    pub fn search(&self, query: &str) -> Vec<usize> {
        let mut terms = distinct(self.embedder.embed(query));
        // The rarest say the most, wherever in a long query they stand.
        terms.retain(|term| self.spread.contains_key(&term.index));
        terms.sort_by_key(|term| self.spread[&term.index]);
        terms.truncate(MAX_QUERY_TERMS);
        let mut matches = self.scorer.matches(&terms);
        matches.sort_by(|a, b| b.score.total_cmp(&a.score).then(a.id.cmp(&b.id)));
        matches.into_iter().map(|found| found.id as usize).collect()
    }
}

fn distinct(mut terms: Embedding) -> Embedding {
    let mut seen = HashSet::new();
    terms.retain(|term| seen.insert(term.index));
    terms.shrink_to_fit();
    terms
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
