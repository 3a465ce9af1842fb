//! What stands before each item of a list. People refer to "point b".

use super::tag::{Tag, attribute};
use crate::numerals::{Case, Numerals};

pub struct List {
    /// Absent for bullets.
    numerals: Option<Numerals>,
    next: usize,
    /// Where a reversed list has no `start`, its length would have to be known.
    counts_down: bool,
}

impl List {
    pub fn of(tag: &Tag) -> Self {
        let start = number(tag, "start");
        Self {
            numerals: numerals(tag).or((&*tag.name == "ol").then_some(Numerals::Arabic)),
            next: start.unwrap_or(1),
            counts_down: start.is_some() && attribute(tag, "reversed").is_some(),
        }
    }

    pub fn label(&mut self, item: &Tag) -> String {
        let own = number(item, "value").unwrap_or(self.next);
        self.next = own.saturating_add_signed(if self.counts_down { -1 } else { 1 });
        match numerals(item).or(self.numerals) {
            Some(numerals) => format!("{}.", numerals.spell(own)),
            None => "-".to_owned(),
        }
    }
}

fn number(tag: &Tag, name: &str) -> Option<usize> {
    attribute(tag, name)?.parse().ok()
}

/// Its style overrules its `type`.
fn numerals(tag: &Tag) -> Option<Numerals> {
    let style = attribute(tag, "style").unwrap_or_default().to_lowercase();
    let styled = (style.rsplit(';').filter_map(|it| it.split_once(':')))
        .filter(|(property, _)| matches!(property.trim(), "list-style" | "list-style-type"))
        .flat_map(|(_, value)| value.split([' ', '!']));
    styled
        .chain(attribute(tag, "type"))
        .find_map(|name| match name {
            "1" | "decimal" => Some(Numerals::Arabic),
            "a" | "lower-alpha" | "lower-latin" => Some(Numerals::Alphabetic(Case::Lower)),
            "A" | "upper-alpha" | "upper-latin" => Some(Numerals::Alphabetic(Case::Upper)),
            "i" | "lower-roman" => Some(Numerals::Roman(Case::Lower)),
            "I" | "upper-roman" => Some(Numerals::Roman(Case::Upper)),
            _ => None,
        })
}
