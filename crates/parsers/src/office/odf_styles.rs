//! What an OpenDocument file's styles mean for its text.

use std::collections::BTreeMap;

use nightdesk_host::numerals::{Case, Numerals};
use roxmltree::Node;

use super::numbering::Level;
use super::xml::{attribute, child, name, number};
use crate::markdown::Looks;

/// Styles can be based on each other in a circle.
const MAX_ANCESTORS: usize = 16;
/// The name under which the numbering of headings is kept among the lists.
pub const OUTLINE: &str = "";

#[derive(Default)]
pub struct Styles<'a> {
    styles: BTreeMap<&'a str, Node<'a, 'a>>,
    lists: BTreeMap<&'a str, Vec<Level>>,
}

impl<'a> Styles<'a> {
    /// Of two styles with one name, that of the later part counts.
    pub fn of(parts: [Node<'a, 'a>; 2]) -> Self {
        let mut found = Self::default();
        let groups = parts.map(|part| [child(part, "styles"), child(part, "automatic-styles")]);
        for group in groups.as_flattened().iter().flatten() {
            for style in group.children() {
                let id = attribute(style, "name").unwrap_or_default();
                match name(style) {
                    "style" => _ = found.styles.insert(id, style),
                    "list-style" => _ = found.lists.insert(id, levels(style)),
                    "outline-style" => _ = found.lists.insert(OUTLINE, levels(style)),
                    _ => {}
                }
            }
        }
        found
    }

    pub fn levels(&self, list: &str) -> &[Level] {
        self.lists.get(list).map_or(&[], Vec::as_slice)
    }

    /// Nothing if the style leaves that to what is around the text.
    pub fn is_struck(&self, style: Option<&'a str>) -> Option<bool> {
        // LibreOffice may write either alone.
        let names = ["text-line-through-style", "text-line-through-type"];
        let line = self.property_of(style, "text-properties", &names);
        line.map(|line| line != "none")
    }

    /// Without striking, which an inner style can undo.
    pub fn looks(&self, node: Node<'a, 'a>) -> Looks {
        let get = |wanted| self.property(node, "text-properties", wanted);
        Looks {
            is_hidden: get("display") == Some("none"),
            is_struck: false,
            is_raised: get("text-position")
                .is_some_and(|at| !at.starts_with(['0', '-']) && !at.starts_with("sub")),
        }
    }

    pub fn property(&self, node: Node<'a, 'a>, group: &str, wanted: &str) -> Option<&'a str> {
        self.property_of(attribute(node, "style-name"), group, &[wanted])
    }

    fn property_of(&self, mut id: Option<&'a str>, group: &str, names: &[&str]) -> Option<&'a str> {
        for _ in 0..MAX_ANCESTORS {
            let style = *self.styles.get(id?)?;
            if let Some(found) = names
                .iter()
                .find_map(|it| attribute(child(style, group)?, it))
            {
                return Some(found);
            }
            id = attribute(style, "parent-style-name");
        }
        None
    }
}

fn levels(list: Node) -> Vec<Level> {
    list.children()
        .filter(Node::is_element)
        .zip(1..)
        .map(|(node, depth)| level(node, depth))
        .collect()
}

fn level(node: Node, depth: usize) -> Level {
    let numerals = match attribute(node, "num-format") {
        None => return Level::bullet(),
        Some("") => Numerals::None,
        Some("a") => Numerals::Letters(Case::Lower),
        Some("A") => Numerals::Letters(Case::Upper),
        Some("i") => Numerals::Roman(Case::Lower),
        Some("I") => Numerals::Roman(Case::Upper),
        Some(_) => Numerals::Arabic,
    };
    let shown = number(node, "display-levels").unwrap_or(1).clamp(1, depth);
    let numbers = Vec::from_iter((depth + 1 - shown..=depth).map(|outer| format!("%{outer}")));
    let get = |wanted| attribute(node, wanted).unwrap_or_default();
    Level {
        numerals,
        start: number(node, "start-value").unwrap_or(1),
        pattern: [get("num-prefix"), &numbers.join("."), get("num-suffix")].concat(),
    }
}
