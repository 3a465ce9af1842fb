//! How an element is shown, by its name and its own `style`. Style sheets are not read.

use super::tag::{Tag, attribute, style};

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub is_hidden: bool,
    pub is_struck: bool,
    pub is_preformatted: bool,
    /// Its `display` keeps it in the line.
    pub is_inline: bool,
    /// What stands before and after the element.
    pub gap: Gap,
    /// The same for each of its children.
    inner_gap: Gap,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gap {
    #[default]
    None,
    Space,
    Line,
}

impl Style {
    pub fn of(tag: &Tag, parent: Self) -> Self {
        let style = style(tag);
        let (name, display) = (&*tag.name, property(&style, "display"));
        let is_hidden = parent.is_hidden || is_hidden(tag, display);
        let (gap, inner_gap) = match display {
            _ if is_hidden => (Gap::None, Gap::None),
            Some("block" | "list-item" | "table" | "table-row") => (Gap::Line, Gap::None),
            Some("flex" | "grid") => (Gap::Line, Gap::Space),
            Some("inline-flex" | "inline-grid") => (Gap::None, Gap::Space),
            _ if name == "button" || stands_apart(&style, display) => (Gap::Space, Gap::None),
            _ => (Gap::None, Gap::None),
        };
        Self {
            is_hidden,
            is_struck: parent.is_struck
                || matches!(name, "del" | "s" | "strike")
                || ["text-decoration", "text-decoration-line"]
                    .iter()
                    .any(|name| {
                        property(&style, name).is_some_and(|it| it.contains("line-through"))
                    }),
            is_preformatted: match property(&style, "white-space") {
                Some(value) => value.starts_with("pre") || value == "break-spaces",
                None => parent.is_preformatted || matches!(name, "pre" | "textarea" | "xmp"),
            },
            is_inline: display == Some("inline"),
            gap: gap.max(parent.inner_gap),
            inner_gap,
        }
    }

    /// Whether it hides or strikes what `parent` does not.
    pub fn adds_to(self, parent: Self) -> bool {
        (self.is_hidden && !parent.is_hidden) || (self.is_struck && !parent.is_struck)
    }
}

fn is_hidden(tag: &Tag, display: Option<&str>) -> bool {
    match &*tag.name {
        "script" | "style" | "title" | "template" | "iframe" | "noembed" | "noframes" => true,
        "dialog" if attribute(tag, "open").is_none() => true,
        // A page that is hidden as a whole is shown by a script as soon as it has loaded.
        "html" | "body" => false,
        _ => {
            attribute(tag, "hidden").is_some_and(|until| until != "until-found")
                || display == Some("none")
        }
    }
}

/// Whether a browser leaves room beside it, so that two numbers do not read as one.
fn stands_apart(style: &str, display: Option<&str>) -> bool {
    const SIDES: [&str; 4] = [
        "margin-left",
        "margin-right",
        "padding-left",
        "padding-right",
    ];
    const NARROWEST_SPACE_PX: f32 = 4.0;
    let is_wide = |length: &str| {
        let (number, unit) = length.split_at(length.find(char::is_alphabetic).unwrap_or(0));
        let scale = if unit.ends_with("em") { 16.0 } else { 1.0 };
        (number.parse::<f32>()).is_ok_and(|it| it * scale >= NARROWEST_SPACE_PX)
    };
    display == Some("table-cell")
        || (display == Some("inline-block") && property(style, "width").is_some())
        || matches!(property(style, "float"), Some("left" | "right"))
        || (SIDES.iter()).any(|side| property(style, side).is_some_and(is_wide))
}

/// Of several values, the last counts.
pub fn property<'a>(style: &'a str, name: &str) -> Option<&'a str> {
    let mut declarations = style.rsplit(';').filter_map(|it| it.split_once(':'));
    let (_, value) = declarations.find(|(written, _)| after_comments(written) == name)?;
    value.split('!').next().map(str::trim)
}

fn after_comments(text: &str) -> &str {
    text.rsplit_once("*/").map_or(text, |(_, rest)| rest).trim()
}
