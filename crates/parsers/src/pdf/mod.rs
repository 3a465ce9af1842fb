//! PDFs: each page under a heading.

mod annotations;
mod glyphs;
mod layout;
mod strikes;

use std::panic::{self, AssertUnwindSafe};

use anyhow::{Result, bail};
use nightdesk_core::text::excerpt;
use nightdesk_tools::documents::{Reply, Text, Unreadable, limits};
use pdf_extract::{Dictionary, Document, Object, ObjectId, output_doc};

use glyphs::Glyphs;

pub fn read(content: &[u8]) -> Result<Reply> {
    // A file that opens without a password is decrypted as it is loaded.
    let mut document = Document::load_mem(content)?;
    if document.is_encrypted() {
        bail!(Unreadable::Password);
    }
    let pages = document.get_pages();
    anyhow::ensure!(!pages.is_empty(), "it has no pages");
    Unreadable::past(limits::PAGES, "pages", pages.len())?;
    empty_pictures(&mut document);

    let (mut text, mut unread, mut has_text) = (Text::default(), Vec::new(), false);
    for (number, id) in pages {
        let printed = printed_text(&mut document, id);
        let is_read = printed
            .as_ref()
            .is_some_and(|printed| !printed.is_empty() || !is_drawn_on(&document, id));
        let mut lines = Vec::from_iter(printed.filter(|printed| !printed.is_empty()));
        lines.extend(annotations::of(&document, id));
        has_text |= !lines.is_empty();
        if !is_read {
            unread.push(number.to_string());
            lines.insert(
                0,
                "[This page has no text that can be read. It may be a scan.]".to_owned(),
            );
        } else if lines.is_empty() {
            lines.push("[This page has no text: it is blank.]".to_owned());
        }
        text.add("Page", &number.to_string(), &lines.join("\n"));
    }
    if !unread.is_empty() {
        text.lacks(format!(
            "no text could be read on page {}",
            excerpt(&unread.join(", "), 200)
        ));
    }
    Ok(if has_text {
        Reply::Text(text)
    } else {
        Reply::Scan
    })
}

/// pdf-extract would unpack each picture and look for text in its bytes.
fn empty_pictures(document: &mut Document) {
    for object in document.objects.values_mut() {
        if let Object::Stream(stream) = object
            && stream
                .dict
                .get(b"Subtype")
                .and_then(Object::as_name)
                .is_ok_and(|kind| kind == b"Image")
        {
            stream.set_plain_content(Vec::new());
        }
    }
}

/// Nothing if the page cannot be read. pdf-extract panics on much, and that costs only the page.
fn printed_text(document: &mut Document, page: ObjectId) -> Option<String> {
    // pdf-extract walks all pages to find one, so this one is made the only one.
    let only = Dictionary::from_iter([("Kids", Object::Array(vec![page.into()]))]);
    let only = document.add_object(only);
    document.catalog_mut().ok()?.set("Pages", only);
    let mut glyphs = Glyphs::default();
    panic::catch_unwind(AssertUnwindSafe(|| output_doc(document, &mut glyphs)))
        .ok()?
        .ok()?;
    Some(layout::text(
        glyphs.into_phrases(&strikes::lines(document, page))?,
    ))
}

/// Whether a page has a picture or a drawing.
fn is_drawn_on(document: &Document, page: ObjectId) -> bool {
    const PAINTING: [&str; 11] = ["Do", "BI", "sh", "f", "f*", "F", "S", "s", "B", "Tj", "TJ"];
    let content = document.get_and_decode_page_content(page);
    content.map_or(true, |content| {
        let mut operations = content.operations.iter();
        operations.any(|operation| PAINTING.contains(&&*operation.operator))
    })
}
