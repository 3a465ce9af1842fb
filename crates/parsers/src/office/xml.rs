//! Looks XML up by local names, since each format has several spellings of its namespaces.

use anyhow::Result;
use roxmltree::{Document, Node};

/// A part that is absent reads as one without content.
pub fn parse(text: &str) -> Result<Document<'_>> {
    Ok(Document::parse(if text.is_empty() {
        "<absent/>"
    } else {
        text
    })?)
}

/// Empty for a node that is no element.
pub fn name<'a>(node: Node<'a, '_>) -> &'a str {
    node.tag_name().name()
}

pub fn children<'a>(node: Node<'a, 'a>, wanted: &str) -> Vec<Node<'a, 'a>> {
    node.children()
        .filter(|child| name(*child) == wanted)
        .collect()
}

/// Follows a path of names, such as `pPr/numPr`.
pub fn child<'a>(mut node: Node<'a, 'a>, path: &str) -> Option<Node<'a, 'a>> {
    for wanted in path.split('/') {
        node = node.children().find(|child| name(*child) == wanted)?;
    }
    Some(node)
}

pub fn descendant<'a>(node: Node<'a, 'a>, wanted: &str) -> Option<Node<'a, 'a>> {
    node.descendants().find(|inner| name(*inner) == wanted)
}

/// The outermost elements of these names, whatever they are wrapped in.
pub fn outermost<'a>(node: Node<'a, 'a>, wanted: &[&str]) -> Vec<Node<'a, 'a>> {
    let mut found = Vec::new();
    for child in node.children() {
        match wanted.contains(&name(child)) {
            true => found.push(child),
            false => found.extend(outermost(child, wanted)),
        }
    }
    found
}

pub fn attribute<'a>(node: Node<'a, '_>, wanted: &str) -> Option<&'a str> {
    Some(
        node.attributes()
            .find(|found| found.name() == wanted)?
            .value(),
    )
}

pub fn number(node: Node, wanted: &str) -> Option<usize> {
    attribute(node, wanted)?.parse().ok()
}

/// The `val` of the element at `path`, which is how Word writes a property.
pub fn value<'a>(node: Node<'a, 'a>, path: &str) -> Option<&'a str> {
    attribute(child(node, path)?, "val")
}
