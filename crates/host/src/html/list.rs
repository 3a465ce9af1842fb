//! What stands before each item of a list. People refer to "point b".

use super::style::property;
use super::tag::{Tag, attribute, style};
use crate::numerals::{Case, Numerals};

const MAX_INDENT: usize = 8;

#[derive(Default)]
pub struct Lists {
    /// Outermost first.
    open: Vec<List>,
    /// How many items each list has had, in the order in which the lists began.
    lengths: Vec<isize>,
    /// The `lengths` at the end of an earlier reading of the page.
    known_lengths: Vec<isize>,
    has_guessed: bool,
}

impl Lists {
    pub fn open(&mut self, tag: &Tag) {
        let (index, start) = (self.lengths.len(), number(tag, "start"));
        let counts_down = attribute(tag, "reversed").is_some();
        let length = self.known_lengths.get(index).filter(|_| counts_down);
        let first = start.or(length.copied());
        self.has_guessed |= counts_down && first.is_none();
        self.lengths.push(0);
        self.open.push(List {
            index,
            numerals: numerals(tag).or((&*tag.name == "ol").then_some(Numerals::Arabic)),
            next: first.unwrap_or(1),
            counts_down,
        });
    }

    pub fn close(&mut self) {
        self.open.pop();
    }

    /// The indent and the number or bullet of the item that begins here.
    pub fn marker(&mut self, item: &Tag) -> String {
        let indent = "  ".repeat(self.open.len().saturating_sub(1).min(MAX_INDENT));
        let Some(list) = self.open.last_mut() else {
            return "- ".to_owned();
        };
        // A browser neither numbers nor counts an item that is shown as something else.
        if property(&style(item), "display").is_some_and(|it| !it.contains("list-item")) {
            return format!("{indent}- ");
        }
        self.lengths[list.index] += 1;
        format!("{indent}{} ", list.label(item))
    }

    /// A reversed list begins at its length, which is only known at its end. If the page has one,
    /// these are the lists with which to read it again.
    pub fn for_second_reading(&mut self) -> Option<Self> {
        self.has_guessed.then(|| Self {
            known_lengths: std::mem::take(&mut self.lengths),
            ..Self::default()
        })
    }
}

struct List {
    index: usize,
    /// Absent for bullets.
    numerals: Option<Numerals>,
    next: isize,
    counts_down: bool,
}

impl List {
    fn label(&mut self, item: &Tag) -> String {
        let own = number(item, "value").unwrap_or(self.next);
        self.next = own.saturating_add(if self.counts_down { -1 } else { 1 });
        match (numerals(item).or(self.numerals), usize::try_from(own)) {
            (None | Some(Numerals::None), _) => "-".to_owned(),
            (Some(numerals), Ok(own)) => format!("{}.", numerals.spell(own)),
            (Some(_), Err(_)) => format!("{own}."),
        }
    }
}

/// As in a browser, what follows the digits is ignored, such as the dot of `3.`.
fn number(tag: &Tag, name: &str) -> Option<isize> {
    let is_part = |it: char| it.is_ascii_digit() || it == '-' || it == '+';
    let mut parts = attribute(tag, name)?.split(|it| !is_part(it));
    parts.next()?.parse().ok()
}

/// Its style overrules its `type`.
fn numerals(tag: &Tag) -> Option<Numerals> {
    let style = style(tag);
    let styled = (style.rsplit(';').filter_map(|it| it.split_once(':')))
        .filter(|(property, _)| matches!(property.trim(), "list-style" | "list-style-type"))
        .flat_map(|(_, value)| value.split([' ', '!']));
    styled
        .chain(attribute(tag, "type"))
        .find_map(|name| match name {
            "none" => Some(Numerals::None),
            "1" | "decimal" => Some(Numerals::Arabic),
            "a" | "lower-alpha" | "lower-latin" => Some(Numerals::Alphabetic(Case::Lower)),
            "A" | "upper-alpha" | "upper-latin" => Some(Numerals::Alphabetic(Case::Upper)),
            "i" | "lower-roman" => Some(Numerals::Roman(Case::Lower)),
            "I" | "upper-roman" => Some(Numerals::Roman(Case::Upper)),
            _ => None,
        })
}
