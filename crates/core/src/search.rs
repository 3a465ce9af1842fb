//! Finds runs by their sender, and by the words of their events and answers.
//!
//! An ended run's row lists its distinct words, so a search seldom has to read a journal.

use std::borrow::Cow;
use std::collections::HashSet;

use serde_json::Value;

use crate::facts::{Decided, Facts};
use crate::journal;
use crate::layout::Noise;
use crate::run::Arrival;
use crate::sender::SenderName;
use crate::store::{Keywords, RunRow};

/// Of the words in one row.
const ROW_BYTES: usize = 16 << 10;

/// `texts` are the run's answer, and what further events and operators added to its task.
pub fn keywords<'a>(arrival: &'a Arrival, texts: impl IntoIterator<Item = &'a String>) -> Keywords {
    let (mut keywords, mut seen) = (Keywords::default(), HashSet::new());
    let texts = all_texts(arrival, texts);
    for word in texts.iter().flat_map(|text| text.split_whitespace()) {
        if keywords.words.len() + word.len() > ROW_BYTES {
            keywords.is_partial = true;
            break;
        }
        if seen.insert(word) {
            keywords.words += &(word.to_lowercase() + " ");
        }
    }
    keywords.sender.clone_from(&arrival.event.sender);
    keywords
}

fn all_texts<'a>(
    arrival: &'a Arrival,
    texts: impl IntoIterator<Item = &'a String>,
) -> Vec<Cow<'a, str>> {
    let names = arrival.files.iter().map(|file| &file.name);
    let mut all = Vec::from_iter(texts.into_iter().chain(names).map(Into::into));
    values(&arrival.event.payload, &arrival.event_at.noise, &mut all);
    all
}

fn values<'a>(value: &'a Value, noise: &Noise, found: &mut Vec<Cow<'a, str>>) {
    match value {
        Value::String(text) => found.push(text.into()),
        Value::Number(number) => found.push(number.to_string().into()),
        Value::Array(items) => items.iter().for_each(|item| values(item, noise, found)),
        Value::Object(fields) => (fields.iter().filter(|(key, _)| !noise.covers(key)))
            .for_each(|(_, field)| values(field, noise, found)),
        Value::Null | Value::Bool(_) => {}
    }
}

#[derive(Clone, Debug)]
pub struct Search {
    /// A run must have each, as a word or a part of one.
    words: Vec<String>,
    sender: Option<String>,
}

impl Search {
    /// `None` if it would find every run.
    pub fn new(text: Option<&str>, sender: Option<&str>) -> Option<Self> {
        let text = text.unwrap_or_default().to_lowercase();
        let words = Vec::from_iter(text.split_whitespace().map(str::to_owned));
        let sender = sender.filter(|it| !it.trim().is_empty()).map(str::to_owned);
        (!words.is_empty() || sender.is_some()).then_some(Self { words, sender })
    }

    /// `None` if only the run's journal can tell.
    pub fn finds_row(&self, row: &RunRow) -> Option<bool> {
        let known = row.keywords.as_ref()?;
        let sender = known.sender.as_deref();
        if !self.is_from(sender) {
            return Some(false);
        }
        let is_found = self.is_in(row, sender, &known.words);
        (is_found || (row.status.has_ended() && !known.is_partial)).then_some(is_found)
    }

    pub fn finds(&self, row: &RunRow, facts: &Facts) -> Decided<bool> {
        // It has been pruned meanwhile.
        if facts.journal(row.id)?.is_empty() {
            return Ok(false);
        }
        let state = journal::state(row.id, facts)?;
        let sender = state.arrival.event.sender.as_deref();
        let answer = state.attempt.ending.iter().map(|ending| &ending.text);
        let text = || all_texts(&state.arrival, answer.chain(&state.directions)).join(" ");
        Ok(self.is_from(sender) && self.is_in(row, sender, &text().to_lowercase()))
    }

    fn is_from(&self, sender: Option<&str>) -> bool {
        (self.sender.as_deref())
            .is_none_or(|wanted| sender.is_some_and(|it| SenderName(wanted).names(it)))
    }

    /// `text` is in lower case.
    fn is_in(&self, row: &RunRow, sender: Option<&str>, text: &str) -> bool {
        let labels = [Some(&*row.title), row.reason.as_deref(), sender];
        let labels = labels
            .map(Option::unwrap_or_default)
            .join(" ")
            .to_lowercase();
        (self.words.iter()).all(|word| text.contains(word) || labels.contains(word))
    }
}
