//! Reads a tag.

use html5ever::tokenizer::Tag;

pub fn attribute<'a>(tag: &'a Tag, name: &str) -> Option<&'a str> {
    let found = tag.attrs.iter().find(|found| &*found.name.local == name)?;
    Some(found.value.trim())
}
