//! PowerPoint files: each slide in the order of the show, with the speaker's notes.

use anyhow::{Context, Result};
use nightdesk_tools::documents::{Text, Unreadable, limits};
use roxmltree::Node;

use super::package::Package;
use super::xml::{self, attribute, child, children, descendant, name, outermost};
use crate::markdown::{self, Looks, aside};

pub fn read(package: &mut Package, main: &str) -> Result<Text> {
    let (show, relationships) = (package.part(main)?, package.relationships(main)?);
    let show = xml::parse(&show)?;
    let list = child(show.root_element(), "sldIdLst");
    let slides = list.map_or(Vec::new(), |list| children(list, "sldId"));
    Unreadable::past(limits::PAGES, "slides", slides.len())?;
    let mut text = Text::default();
    for (number, slide) in (1..).zip(slides) {
        let part = relationships.target(slide).context("a slide is missing")?;
        let mut words = words_of(package, part)?;
        for notes in package.relationships(part)?.of_kind("notesSlide") {
            words += &markdown::speaker_notes(&words_of(package, notes)?);
        }
        text.add("Slide", &number.to_string(), &markdown::tidy(&words));
    }
    Ok(text)
}

fn words_of(package: &mut Package, part: &str) -> Result<String> {
    Ok(content(xml::parse(&package.part(part)?)?.root_element()))
}

fn content(node: Node) -> String {
    let mut text = String::new();
    for child in node.children() {
        text += &element(child);
    }
    text
}

fn element(node: Node) -> String {
    match name(node) {
        "t" => node.text().unwrap_or_default().to_owned(),
        "r" => looks(node).apply(content(node)),
        "p" => markdown::paragraph(None, "", &content(node)),
        "br" => "\n".to_owned(),
        "fld" if attribute(node, "type") == Some("slidenum") => String::new(),
        "tbl" => {
            let cells = |row| children(row, "tc").into_iter().map(content).collect();
            markdown::table(&Vec::from_iter(
                outermost(node, &["tr"]).into_iter().map(cells),
            ))
        }
        // The same content follows again, for older programs.
        "AlternateContent" => node.first_element_child().map_or(String::new(), content),
        "pic" => {
            let description = descendant(node, "cNvPr").and_then(|about| attribute(about, "descr"));
            aside("Picture", description.unwrap_or_default()) + "\n"
        }
        "chart" => aside("Chart", "") + "\n",
        "relIds" => aside("Diagram", "") + "\n",
        _ => content(node),
    }
}

fn looks(run: Node) -> Looks {
    let get = |wanted| attribute(child(run, "rPr")?, wanted);
    Looks {
        is_hidden: false,
        is_struck: get("strike").is_some_and(|strike| strike != "noStrike"),
        is_raised: get("baseline").is_some_and(|offset| !offset.starts_with(['0', '-'])),
    }
}
