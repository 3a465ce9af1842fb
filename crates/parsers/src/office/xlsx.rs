//! The fonts, links and comments of an Excel workbook. calamine reads its values.
//!
//! A sheet is read as a stream, since its tree would not fit in memory.

use std::collections::BTreeMap;

use anyhow::Result;
use nightdesk_tools::documents::Text;
use quick_xml::XmlVersion;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use roxmltree::Node;

use super::package::{Package, Relationships};
use super::xml::{self, attribute, child, children, name, number, outermost};
use crate::markdown::Looks;
use crate::sheets;
use crate::sheets::marks::{Marks, Place, Runs};

type Stream<'a> = quick_xml::Reader<&'a [u8]>;

pub fn read(package: &mut Package, main: &str, content: &[u8]) -> Result<Text> {
    let (book, relationships) = (package.part(main)?, package.relationships(main)?);
    let mut related = |kind| package.optional(relationships.of_kind(kind).first().unwrap_or(&""));
    let looks = styles(xml::parse(&related("styles")?)?.root_element());
    // A run with a font of its own may also be the only plain one in a struck cell.
    let has_looks = looks.iter().any(|it| *it != Looks::default());
    let shared = shared_runs(&related("sharedStrings")?, has_looks)?;
    let book = xml::parse(&book)?;
    let parts = BTreeMap::from_iter(
        (outermost(book.root_element(), &["sheet"]).into_iter())
            .filter_map(|sheet| Some((attribute(sheet, "name")?, relationships.target(sheet)?))),
    );
    sheets::xlsx(content, &looks, |sheet| {
        let part = parts.get(sheet).copied().unwrap_or_default();
        let (cells, related) = (package.optional(part)?, package.relationships(part)?);
        let is_worth_a_pass = has_looks
            || !shared.is_empty()
            || may_have_looks(&cells)
            || cells.contains("hyperlink")
            || cells.contains("HYPERLINK");
        let mut marks = match is_worth_a_pass {
            true => marks(&cells, &shared, &related)?,
            false => Marks::default(),
        };
        marks.comments = comments(package, &related)?;
        Ok(marks)
    })
}

fn may_have_looks(part: &str) -> bool {
    part.contains("strike") || part.contains("superscript")
}

fn styles(styles: Node) -> Vec<Looks> {
    let all = |group, item| child(styles, group).map_or(Vec::new(), |group| children(group, item));
    let fonts = all("fonts", "font");
    let looks = |style| {
        let font = fonts.get(number(style, "fontId").unwrap_or(0));
        let mut looks = Looks::default();
        for property in font.into_iter().flat_map(Node::children) {
            set(&mut looks, name(property), attribute(property, "val"));
        }
        looks
    };
    all("cellXfs", "xf").into_iter().map(looks).collect()
}

fn set(looks: &mut Looks, property: &str, value: Option<&str>) {
    match property {
        "strike" => looks.is_struck = !matches!(value, Some("0" | "false")),
        "vertAlign" => looks.is_raised = value == Some("superscript"),
        _ => {}
    }
}

fn shared_runs(part: &str, is_wanted: bool) -> Result<BTreeMap<usize, Runs>> {
    let (mut found, mut index, mut stream) = (BTreeMap::new(), 0, stream(part));
    if is_wanted || may_have_looks(part) {
        while let Some(element) = next(&mut stream, "sst")? {
            if element.local_name().as_ref() == "si" {
                found.extend(runs(&mut stream, "si")?.map(|runs| (index, runs)));
                index += 1;
            }
        }
    }
    Ok(found)
}

/// Reads a string to its end. Nothing if it has the cell's font throughout.
fn runs(stream: &mut Stream, end: &str) -> Result<Option<Runs>> {
    let (mut runs, mut length) = (Vec::<(usize, Option<Looks>)>::new(), 0);
    while let Some(element) = next(stream, end)? {
        match (element.local_name().as_ref(), runs.last_mut()) {
            ("r", _) => runs.push((length, None)),
            // A reading aid for Japanese, which is no part of the text.
            ("rPh", _) => _ = stream.read_to_end(element.name())?,
            ("t", _) => length += shown_length(stream, &element)?,
            ("rPr", Some((_, looks))) => *looks = Some(Looks::default()),
            (property, Some((_, Some(looks)))) => {
                set(looks, property, get(&element, "val").as_deref())
            }
            _ => {}
        }
    }
    Ok((!runs.is_empty()).then(|| runs.into()))
}

/// In UTF-16 units, as calamine gives the text: trimmed, and with each `_x000D_` as one character.
fn shown_length(stream: &mut Stream, element: &BytesStart) -> Result<usize> {
    let text = text(stream, element)?;
    let text = match get(element, "space").as_deref() {
        Some("preserve") => &text,
        _ => text.trim_ascii(),
    };
    let is_escape = |rest: &&str| {
        rest.get(4..5) == Some("_") && rest.bytes().take(4).all(|it| it.is_ascii_hexdigit())
    };
    let escapes = text.split("_x").skip(1).filter(is_escape).count();
    Ok(text.encode_utf16().count() - 6 * escapes)
}

fn marks(sheet: &str, shared: &BTreeMap<usize, Runs>, related: &Relationships) -> Result<Marks> {
    let (mut marks, mut stream) = (Marks::default(), stream(sheet));
    // Rows and cells need not say where they are.
    let (mut next_row, mut next_column, mut at, mut is_shared) = (0, 0, (0, 0), false);
    while let Some(element) = next(&mut stream, "worksheet")? {
        match element.local_name().as_ref() {
            "row" => {
                let own =
                    get(&element, "r").and_then(|it| it.parse::<usize>().ok()?.checked_sub(1));
                (next_row, next_column) = (own.unwrap_or(next_row) + 1, 0);
            }
            "c" => {
                let own = get(&element, "r").and_then(|it| place(&it));
                at = own.unwrap_or((next_row.saturating_sub(1), next_column));
                (next_column, is_shared) = (
                    at.1.saturating_add(1),
                    get(&element, "t").as_deref() == Some("s"),
                );
            }
            "v" if is_shared => {
                let index = text(&mut stream, &element)?.trim().parse().ok();
                let runs = index.and_then(|index| shared.get(&index));
                marks.runs.extend(runs.map(|runs| (at, runs.clone())));
            }
            "is" => marks
                .runs
                .extend(runs(&mut stream, "is")?.map(|runs| (at, runs))),
            "f" => marks.formula(at, &text(&mut stream, &element)?),
            "hyperlink" => marks.links.extend(link(&element, related)),
            _ => {}
        }
    }
    Ok(marks)
}

fn link(element: &BytesStart, related: &Relationships) -> Option<(Place, Place, String)> {
    let (cells, address) = (get(element, "ref")?, related.by_id(&get(element, "id")?)?);
    let (first, last) = cells.split_once(':').unwrap_or((&cells, &cells));
    let address = match get(element, "location") {
        Some(part) => format!("{address}#{part}"),
        None => address.to_owned(),
    };
    Some((place(first)?, place(last)?, address))
}

/// Excel stores a thread of comments a second time as a note, for older programs.
fn comments(package: &mut Package, related: &Relationships) -> Result<Vec<(Place, String)>> {
    let mut found: BTreeMap<Place, Vec<String>> = BTreeMap::new();
    for (kind, element) in [
        ("comments", "comment"),
        ("threadedComment", "threadedComment"),
    ] {
        let mut of_kind: BTreeMap<Place, Vec<String>> = BTreeMap::new();
        for part in related.of_kind(kind) {
            let part = package.optional(part)?;
            for comment in outermost(xml::parse(&part)?.root_element(), &[element]) {
                let texts = child(comment, "text")
                    .into_iter()
                    .flat_map(|it| it.descendants());
                let texts = texts.filter(|it| {
                    name(*it) == "t" || name(*it) == "text" && it.first_element_child().is_none()
                });
                let words = String::from_iter(texts.filter_map(|it| it.text()));
                if let Some(place) = attribute(comment, "ref").and_then(place) {
                    of_kind
                        .entry(place)
                        .or_default()
                        .push(words.replace("_x000D_", ""));
                }
            }
        }
        found.extend(of_kind);
    }
    let each =
        |(place, all): (Place, Vec<String>)| all.into_iter().map(move |words| (place, words));
    Ok(found.into_iter().flat_map(each).collect())
}

/// From a name such as `B7`.
fn place(name: &str) -> Option<Place> {
    let (letters, digits) = name.split_at(name.find(|c: char| !c.is_ascii_alphabetic())?);
    let column = letters.bytes().try_fold(0_usize, |before, letter| {
        before
            .checked_mul(26)?
            .checked_add(usize::from(letter.to_ascii_uppercase() - b'@'))
    })?;
    Some((
        digits.parse::<usize>().ok()?.checked_sub(1)?,
        column.checked_sub(1)?,
    ))
}

fn stream(part: &str) -> Stream<'_> {
    let mut stream = Stream::from_str(part);
    stream.config_mut().expand_empty_elements = true;
    stream
}

/// The next element that begins before `end` ends.
fn next<'a>(stream: &mut Stream<'a>, end: &str) -> Result<Option<BytesStart<'a>>> {
    loop {
        match stream.read_event()? {
            Event::Start(element) => return Ok(Some(element)),
            Event::End(element) if element.local_name().as_ref() == end => return Ok(None),
            Event::Eof => return Ok(None),
            _ => {}
        }
    }
}

fn text(stream: &mut Stream, element: &BytesStart) -> Result<String> {
    let written = stream.read_text(element.name())?.xml10_content();
    let literal = written
        .strip_prefix("<![CDATA[")
        .and_then(|it| it.strip_suffix("]]>"));
    Ok(match literal {
        Some(literal) => literal.to_owned(),
        None => unescape(&written)?.into_owned(),
    })
}

fn get(element: &BytesStart, wanted: &str) -> Option<String> {
    let mut attributes = element.attributes().flatten();
    let found = attributes.find(|it| it.key.local_name().as_ref() == wanted)?;
    Some(
        found
            .normalized_value(XmlVersion::Implicit1_0)
            .ok()?
            .into_owned(),
    )
}
