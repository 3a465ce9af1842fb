//! The elements that are open, and where each one ends. HTML lets many end tags be left out.

use std::collections::HashMap;

use super::style::{Gap, Style};
use super::tag::{Tag, TagKind};

const HEADINGS: &[&str] = &["h1", "h2", "h3", "h4", "h5", "h6"];
/// A tag inside one of these ends nothing outside it.
const WALLS: &[&str] = &["table", "template"];
/// A browser carries these on after their parent has ended.
const FORMATTING: &[&str] = &[
    "a", "b", "big", "code", "em", "font", "i", "s", "small", "strike", "strong", "tt", "u",
];

#[derive(Default)]
pub struct Elements {
    /// Outermost first.
    open: Vec<(String, Style)>,
    /// For each name, its places in `open`.
    places: HashMap<String, Vec<usize>>,
}

/// What a tag comes to.
pub struct Effect {
    pub is_hidden: bool,
    pub is_inline: bool,
    /// What the styles of the elements that it opens or ends put between two words.
    pub gap: Gap,
}

impl Elements {
    /// Of the text at this point.
    pub fn style(&self) -> Style {
        self.open.last().map_or_else(Style::default, |it| it.1)
    }

    pub fn take(&mut self, tag: &Tag) -> Effect {
        match tag.kind {
            TagKind::Start => self.start(tag),
            TagKind::End => self.end(&tag.name),
        }
    }

    fn start(&mut self, tag: &Tag) -> Effect {
        let mut gap = Gap::None;
        if let Some(place) = self.ended_by(&tag.name) {
            let ended = self.close(place);
            // The tag may be hidden, and still end a paragraph that is not.
            let ends_block = !is_table_part(&tag.name) && tag.name != "a";
            gap = match ends_block && !ended[0].1.is_hidden {
                true => Gap::Line,
                false => widest_gap(&ended),
            };
        }
        let style = Style::of(tag, self.style());
        if !is_void(&tag.name) && !tag.self_closing {
            self.push(tag.name.clone(), style);
        }
        Effect {
            is_hidden: style.is_hidden,
            is_inline: style.is_inline,
            gap: gap.max(style.gap),
        }
    }

    fn end(&mut self, name: &str) -> Effect {
        let place = match name {
            "template" => self.innermost(&[name]),
            "table" => self.within(&[name], &["template"]),
            _ if HEADINGS.contains(&name) => self.within(HEADINGS, WALLS),
            _ => self.within(&[name], WALLS),
        };
        let ended = place.map_or_else(Vec::new, |place| self.close(place));
        Effect {
            is_hidden: ended.first().map_or(self.style(), |it| it.1).is_hidden,
            is_inline: matches!(&ended[..], [(_, only)] if only.is_inline),
            gap: widest_gap(&ended),
        }
    }

    /// The outermost element that a start tag ends, as the next cell ends the last one.
    fn ended_by(&self, name: &str) -> Option<usize> {
        let (ended, walls): (&[&str], &[&str]) = match name {
            "td" | "th" => (&["td", "th", "caption"], WALLS),
            "tr" => (&["tr", "td", "th", "caption"], WALLS),
            "thead" | "tbody" | "tfoot" => (
                &["thead", "tbody", "tfoot", "tr", "td", "th", "caption"],
                WALLS,
            ),
            "li" => (&["li", "p"], &["ul", "ol", "menu", "table", "template"]),
            "dd" | "dt" => (&["dd", "dt", "p"], &["dl", "table", "template"]),
            "option" => (&["option"], WALLS),
            "a" => (&["a"], &["p", "div", "li", "table", "template"]),
            "p" | "div" | "table" | "ul" | "ol" | "dl" | "pre" | "hr" | "blockquote" => {
                (&["p"], WALLS)
            }
            _ if HEADINGS.contains(&name) => (&["p"], WALLS),
            _ => return None,
        };
        let places = ended.iter().filter_map(|name| self.within(&[name], walls));
        places.min()
    }

    /// The innermost of `names`, unless one of `walls` is inside it.
    fn within(&self, names: &[&str], walls: &[&str]) -> Option<usize> {
        (self.innermost(names)).filter(|place| Some(*place) > self.innermost(walls))
    }

    fn innermost(&self, names: &[&str]) -> Option<usize> {
        let last = |name: &&str| self.places.get(*name)?.last().copied();
        names.iter().filter_map(last).max()
    }

    fn push(&mut self, name: String, style: Style) {
        (self.places.entry(name.clone()).or_default()).push(self.open.len());
        self.open.push((name, style));
    }

    /// Ends the element at `place` and all inside it, but for formatting that a browser carries on.
    fn close(&mut self, place: usize) -> Vec<(String, Style)> {
        let ended = self.open.split_off(place);
        for (name, _) in &ended {
            self.places.get_mut(name).and_then(Vec::pop);
        }
        let is_sealed = |name: &str| is_table_part(name) || WALLS.contains(&name);
        for [(parent, around), (name, style)] in ended.array_windows() {
            if is_sealed(parent) {
                break;
            }
            if FORMATTING.contains(&&**name) && style.adds_to(*around) {
                self.push(name.clone(), *style);
            }
        }
        ended
    }
}

fn widest_gap(elements: &[(String, Style)]) -> Gap {
    let gaps = elements.iter().map(|(_, style)| style.gap);
    gaps.max().unwrap_or_default()
}

pub fn is_table_part(name: &str) -> bool {
    matches!(name, "td" | "th" | "tr" | "thead" | "tbody" | "tfoot")
}

fn is_void(name: &str) -> bool {
    const VOID: &str = "area base br col embed hr img input link meta source track wbr";
    VOID.split(' ').any(|void| void == name)
}
