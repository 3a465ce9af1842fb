//! What a sheet shows beside its cells' values: struck text, links and comments.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use regex::Regex;

use super::sheet::Sheet;
use crate::markdown::{self, Looks, aside};

static LINK_FORMULA: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)^(?:of:)?=?\s*HYPERLINK\(\s*"([^"]*)"\s*[,;)]"#).expect("a valid pattern")
});

/// A row and a column, counted from zero.
pub type Place = (usize, usize);

/// The stretches of a cell's text. Each has where it starts, in UTF-16 units, and its looks unless
/// they are the cell's.
pub type Runs = Arc<[(usize, Option<Looks>)]>;

#[derive(Default)]
pub struct Marks {
    pub runs: BTreeMap<Place, Runs>,
    /// Each with its first cell and its last.
    pub links: Vec<(Place, Place, String)>,
    pub comments: Vec<(Place, String)>,
}

impl Marks {
    /// `looks` are those of the cell's own font.
    pub fn style(&self, place: Place, shown: String, looks: Looks) -> String {
        let Some(runs) = self.runs.get(&place) else {
            return looks.apply(shown);
        };
        let units = Vec::from_iter(shown.encode_utf16());
        let (mut styled, mut from, mut own) = (String::new(), 0, None);
        for (start, next) in runs.iter().copied().chain([(units.len(), None)]) {
            let to = start.clamp(from, units.len());
            styled += &own
                .unwrap_or(looks)
                .apply(String::from_utf16_lossy(&units[from..to]));
            (from, own) = (to, next);
        }
        styled.replace("~~~~", "")
    }

    /// Notes the link that a formula makes, if its address is written out.
    pub fn formula(&mut self, place: Place, formula: &str) {
        let address = LINK_FORMULA
            .captures(formula)
            .map(|found| found[1].to_owned());
        self.links
            .extend(address.map(|address| (place, place, address)));
    }

    /// Once the cells are in the sheet.
    pub fn add_to(self, sheet: &mut Sheet) -> Result<()> {
        for (first, last, address) in self.links {
            for (row, column) in sheet.filled(first, last) {
                sheet.change(row, column, |shown| markdown::link(shown, Some(&address)))?;
            }
        }
        for ((row, column), words) in self.comments {
            let commented = |shown| {
                format!("{shown} {}", aside("Comment", &words))
                    .trim_start()
                    .to_owned()
            };
            sheet.change(row, column, commented)?;
        }
        Ok(())
    }
}
