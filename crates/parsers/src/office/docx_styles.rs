//! What a Word file's styles and list definitions mean for its text.

use std::collections::BTreeMap;

use nightdesk_host::numerals::{Case, Numerals};
use roxmltree::Node;

use super::numbering::{Counter, DEPTH, Level};
use super::xml::{attribute, child, children, number, value};
use crate::markdown::Looks;

/// Styles can be based on each other in a circle.
const MAX_ANCESTORS: usize = 16;

pub struct Styles<'a>(BTreeMap<&'a str, Node<'a, 'a>>);

impl<'a> Styles<'a> {
    pub fn of(part: Node<'a, 'a>) -> Self {
        Self(by_id(part, "style", "styleId"))
    }

    pub fn heading_level(&self, paragraph: Node<'a, 'a>) -> Option<usize> {
        let style = value(paragraph, "pPr/pStyle");
        let by_name = || {
            let name = value(*self.0.get(style?)?, "name")?.to_lowercase();
            name.strip_prefix("heading ")?.parse().ok()
        };
        match self.of_paragraph(paragraph, "pPr/outlineLvl") {
            // Level 9 is body text.
            Some(level) => level
                .parse()
                .ok()
                .filter(|level| *level < 9)
                .map(|level: usize| level + 1),
            None => by_name(),
        }
    }

    /// The id of its list, and its depth in it.
    pub fn list_item(&self, paragraph: Node<'a, 'a>) -> Option<(&'a str, usize)> {
        let list = self.of_paragraph(paragraph, "pPr/numPr/numId")?;
        let depth = self.of_paragraph(paragraph, "pPr/numPr/ilvl");
        Some((
            list,
            depth.and_then(|depth| depth.parse().ok()).unwrap_or(0),
        ))
    }

    pub fn looks(&self, run: Node<'a, 'a>, paragraph_style: Option<&'a str>) -> Looks {
        let style = value(run, "rPr/rStyle");
        let get = |path| {
            self.property(run, style, path)
                .or_else(|| self.inherited(paragraph_style, path))
        };
        let is_on = |path| {
            get(path).is_some_and(|found| {
                !matches!(attribute(found, "val"), Some("0" | "false" | "off"))
            })
        };
        Looks {
            is_hidden: is_on("rPr/vanish"),
            is_struck: is_on("rPr/strike") || is_on("rPr/dstrike"),
            is_raised: get("rPr/vertAlign").and_then(|found| attribute(found, "val"))
                == Some("superscript"),
        }
    }

    fn of_paragraph(&self, paragraph: Node<'a, 'a>, path: &str) -> Option<&'a str> {
        attribute(
            self.property(paragraph, value(paragraph, "pPr/pStyle"), path)?,
            "val",
        )
    }

    fn property(
        &self,
        node: Node<'a, 'a>,
        style: Option<&'a str>,
        path: &str,
    ) -> Option<Node<'a, 'a>> {
        child(node, path).or_else(|| self.inherited(style, path))
    }

    fn inherited(&self, mut id: Option<&'a str>, path: &str) -> Option<Node<'a, 'a>> {
        for _ in 0..MAX_ANCESTORS {
            let style = *self.0.get(id?)?;
            if let Some(found) = child(style, path) {
                return Some(found);
            }
            id = value(style, "basedOn");
        }
        None
    }
}

pub struct Lists<'a> {
    lists: BTreeMap<&'a str, List<'a>>,
    /// Lists of one definition share their numbers.
    counters: BTreeMap<&'a str, Counter>,
}

struct List<'a> {
    definition: &'a str,
    levels: Vec<Level>,
    /// The depths that start again at the list's first item, and their numbers.
    restarts: Vec<(usize, usize)>,
}

impl<'a> Lists<'a> {
    pub fn of(part: Node<'a, 'a>) -> Self {
        let definitions = by_id(part, "abstractNum", "abstractNumId");
        let mut lists = BTreeMap::new();
        for (id, list) in by_id(part, "num", "numId") {
            let definition = value(list, "abstractNumId").unwrap_or_default();
            let mut nodes = definitions
                .get(definition)
                .map_or(Vec::new(), |found| children(*found, "lvl"));
            let mut restarts = Vec::new();
            for change in children(list, "lvlOverride") {
                nodes.extend(child(change, "lvl"));
                let start = child(change, "startOverride").and_then(|start| number(start, "val"));
                restarts.extend(number(change, "ilvl").zip(start));
            }
            let mut levels = vec![Level::bullet(); DEPTH];
            for node in nodes {
                levels[number(node, "ilvl").unwrap_or(0).min(DEPTH - 1)] = level(node);
            }
            lists.insert(
                id,
                List {
                    definition,
                    levels,
                    restarts,
                },
            );
        }
        Self {
            lists,
            counters: BTreeMap::new(),
        }
    }

    pub fn next_label(&mut self, id: &str, depth: usize) -> Option<String> {
        let list = self.lists.get_mut(id)?;
        let counter = self.counters.entry(list.definition).or_default();
        for (_, number) in list
            .restarts
            .extract_if(.., |(restarted, _)| *restarted == depth)
        {
            counter.restart(depth, number);
        }
        Some(counter.next(&list.levels, depth))
    }
}

fn level(node: Node) -> Level {
    let numerals = match value(node, "numFmt") {
        Some("bullet") => return Level::bullet(),
        Some("none") => Numerals::None,
        Some("lowerLetter") => Numerals::Letters(Case::Lower),
        Some("upperLetter") => Numerals::Letters(Case::Upper),
        Some("lowerRoman") => Numerals::Roman(Case::Lower),
        Some("upperRoman") => Numerals::Roman(Case::Upper),
        _ => Numerals::Arabic,
    };
    Level {
        numerals,
        start: value(node, "start")
            .and_then(|start| start.parse().ok())
            .unwrap_or(1),
        pattern: value(node, "lvlText").unwrap_or_default().to_owned(),
    }
}

pub fn by_id<'a>(part: Node<'a, 'a>, name: &str, id: &str) -> BTreeMap<&'a str, Node<'a, 'a>> {
    let mut found = BTreeMap::new();
    for node in children(part, name) {
        found.insert(attribute(node, id).unwrap_or_default(), node);
    }
    found
}
