//! Keeps a task from storing its event's text a second time.

use std::borrow::Cow;
use std::cmp::Reverse;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::Event;
use crate::layout::Noise;

/// Anything shorter costs less to copy than to look for.
const SHORTEST: usize = 512;
const MOST_STRINGS: usize = 8;

#[derive(Serialize, Deserialize)]
pub(super) struct Quote {
    /// The byte at which it goes back in. Quotes go back in the reverse of their order.
    at: usize,
    /// A JSON pointer to a string in the payload. Without one, the whole payload as text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pointer: Option<String>,
    /// The string is spelt as JSON.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_json: bool,
}

impl Quote {
    fn text<'a>(&self, event: &'a Event, noise: &Noise) -> Option<Cow<'a, str>> {
        let Some(pointer) = &self.pointer else {
            return noise.strip(&event.payload).map(Cow::from);
        };
        let string = event.payload.pointer(pointer)?;
        if self.is_json {
            Some(string.to_string().into())
        } else {
            string.as_str().map(Cow::from)
        }
    }
}

/// What is left of the text, and what was taken out of it.
pub(super) fn take_out(text: &str, event: &Event, noise: &Noise) -> (String, Vec<Quote>) {
    if text.len() < SHORTEST {
        return (text.to_owned(), Vec::new());
    }
    let mut strings = Vec::new();
    long_strings(&event.payload, &mut Vec::new(), &mut strings);
    strings.sort_by_key(|(length, _)| Reverse(*length));
    let strings = strings.into_iter().take(MOST_STRINGS);
    let spellings = strings
        .flat_map(|(_, pointer)| [false, true].map(|is_json| (Some(pointer.clone()), is_json)));
    let (mut text, mut quotes) = (Cow::from(text), Vec::new());
    for (pointer, is_json) in [(None, false)].into_iter().chain(spellings) {
        if text.len() < SHORTEST {
            break;
        }
        let quote = Quote {
            at: 0,
            pointer,
            is_json,
        };
        let passage = quote.text(event, noise).filter(|it| it.len() >= SHORTEST);
        if let Some((at, passage)) = passage.and_then(|it| Some((text.find(&*it)?, it))) {
            text = [&text[..at], &text[at + passage.len()..]].concat().into();
            quotes.push(Quote { at, ..quote });
        }
    }
    (text.into_owned(), quotes)
}

/// `None` if a quote does not fit the text or the event.
pub(super) fn put_back(
    text: &mut String,
    quotes: &[Quote],
    event: &Event,
    noise: &Noise,
) -> Option<()> {
    for quote in quotes.iter().rev() {
        let passage = quote
            .text(event, noise)
            .filter(|_| text.is_char_boundary(quote.at))?;
        text.insert_str(quote.at, &passage);
    }
    Some(())
}

enum Segment<'a> {
    Key(&'a str),
    Index(usize),
}

/// Each with its length and its pointer.
fn long_strings<'a>(
    value: &'a Value,
    path: &mut Vec<Segment<'a>>,
    found: &mut Vec<(usize, String)>,
) {
    let mut descend = |segment, inner| {
        path.push(segment);
        long_strings(inner, path, found);
        path.pop();
    };
    match value {
        Value::Array(items) => (0..)
            .zip(items)
            .for_each(|(index, item)| descend(Segment::Index(index), item)),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, item)| descend(Segment::Key(key), item)),
        Value::String(text) if text.len() >= SHORTEST => {
            let spell = |segment: &Segment| match segment {
                Segment::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
                Segment::Index(index) => format!("/{index}"),
            };
            found.push((text.len(), path.iter().map(spell).collect()));
        }
        _ => {}
    }
}
