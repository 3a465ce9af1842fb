//! What people typed onto a page: the answers in a form, and comments.

use pdf_extract::{Dictionary, Document, Object, ObjectId, decode_text_string};

use crate::markdown::aside;

pub fn of(document: &Document, page: ObjectId) -> Vec<String> {
    let mut lines = Vec::new();
    for annotation in document.get_page_annotations(page).unwrap_or_default() {
        let get = |key: &[u8]| property(document, annotation, key);
        let line = match get(b"Subtype").as_deref() {
            Some("Widget") => get(b"V")
                .map(|answer| aside(&format!("Field {}", get(b"T").unwrap_or_default()), &answer)),
            Some("Link" | "Popup") => None,
            _ => get(b"Contents").map(|words| aside("Comment", &words)),
        };
        // The buttons of a choice all have the one answer.
        if line.as_ref() != lines.last() {
            lines.extend(line);
        }
    }
    lines
}

/// A field that is shown in several places keeps its name and its answer in their parent.
fn property(document: &Document, annotation: &Dictionary, key: &[u8]) -> Option<String> {
    let of_parent = || {
        document
            .get_dict_in_dict(annotation, b"Parent")?
            .get_deref(key, document)
    };
    let found = annotation
        .get_deref(key, document)
        .or_else(|_| of_parent())
        .ok()?;
    Some(words(found)?).filter(|words| !words.is_empty())
}

fn words(object: &Object) -> Option<String> {
    match object {
        Object::Name(name) => Some(String::from_utf8_lossy(name).into_owned()),
        Object::Array(chosen) => Some(Vec::from_iter(chosen.iter().filter_map(words)).join(", ")),
        other => decode_text_string(other).ok(),
    }
}
