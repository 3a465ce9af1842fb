//! What a document says.

use nightdesk_core::tool::Extent;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Text {
    /// It is sent from the parser as plain bytes, since JSON would be slow.
    #[serde(skip)]
    pub body: String,
    /// Where in the body each page, slide or sheet begins, and what it is called.
    places: Vec<(usize, String)>,
    /// Clauses that say what the document shows and the body does not.
    missing: Vec<String>,
}

impl From<String> for Text {
    fn from(body: String) -> Self {
        Self {
            body,
            ..Self::default()
        }
    }
}

impl Text {
    /// Adds a page, slide or sheet, under a heading such as "Page 2".
    pub fn add(&mut self, kind: &str, name: &str, content: &str) {
        self.places
            .push((self.body.len(), format!("{} {name}", kind.to_lowercase())));
        self.body.extend([
            "## ",
            kind,
            " ",
            name,
            "\n",
            content.trim_end_matches('\n'),
            "\n",
        ]);
    }

    pub fn lacks(&mut self, what: String) {
        self.missing.push(what);
    }

    pub(super) fn also_lacks(&mut self, other: Self) {
        self.missing.extend(other.missing);
    }

    pub fn extent(&self) -> Extent {
        match self.missing.is_empty() {
            true => Extent::Whole,
            false => Extent::Partial(self.missing.join("; ")),
        }
    }

    /// The page, slide or sheet that a byte of the body is in, such as "page 2".
    pub fn place_at(&self, byte: usize) -> Option<&str> {
        let after = self.places.partition_point(|(start, _)| *start <= byte);
        Some(&self.places[after.checked_sub(1)?].1)
    }

    /// Each page, slide or sheet without its heading, or else the whole body.
    pub fn parts(&self) -> Vec<(Option<&str>, &str)> {
        if self.places.is_empty() {
            return vec![(None, &self.body)];
        }
        let ends = self
            .places
            .iter()
            .skip(1)
            .map(|(start, _)| *start)
            .chain([self.body.len()]);
        let mut parts = Vec::new();
        for ((start, place), end) in self.places.iter().zip(ends) {
            let part = self
                .body
                .get(*start..end)
                .and_then(|part| part.split_once('\n'));
            parts.push((Some(place.as_str()), part.unwrap_or_default().1));
        }
        parts
    }
}
