//! A start tag or an end tag.

#[derive(Default)]
pub struct Tag {
    /// In lower case, as the names of its attributes are.
    pub name: String,
    pub kind: TagKind,
    pub self_closing: bool,
    pub attributes: Vec<(String, String)>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum TagKind {
    #[default]
    Start,
    End,
}

/// As in a browser, the first of that name counts.
pub fn attribute<'a>(tag: &'a Tag, name: &str) -> Option<&'a str> {
    let (_, value) = tag.attributes.iter().find(|(found, _)| found == name)?;
    Some(value.trim())
}

/// Its own `style`, in lower case.
pub fn style(tag: &Tag) -> String {
    (attribute(tag, "style").unwrap_or_default()).to_ascii_lowercase()
}
