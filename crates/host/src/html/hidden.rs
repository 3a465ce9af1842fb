//! Tells the elements that a reader never sees, and where each one ends.

use std::collections::HashMap;

use super::tag::{Tag, TagKind, attribute};

#[derive(Default)]
pub struct Hiding {
    /// The elements that are open and shown.
    shown: Open,
    /// The outermost hidden element, and those that are open inside it.
    hidden: Option<(String, Open)>,
}

/// How many elements of each name are open.
#[derive(Default)]
struct Open(HashMap<String, usize>);

impl Hiding {
    pub fn is_on(&self) -> bool {
        self.hidden.is_some()
    }

    /// Takes each tag in turn, and says whether it is one of a hidden element.
    pub fn hides(&mut self, tag: &Tag) -> bool {
        let (name, opens) = (&*tag.name, tag.kind == TagKind::Start);
        if let Some((hidden, inner)) = &mut self.hidden {
            let ends_it = match opens {
                true => ends_unclosed(hidden, name, inner),
                false if inner.close(name) => false,
                false if hidden == name => {
                    self.hidden = None;
                    return true;
                }
                // An element that is left open ends with its parent.
                false => self.shown.has(name) && hidden != "template" && !is_void(name),
            };
            if !ends_it {
                if opens {
                    inner.open(name);
                }
                return true;
            }
            self.hidden = None;
        }
        if !opens {
            self.shown.close(name);
        } else if !is_hidden(tag) {
            self.shown.open(name);
        } else {
            let has_content = !is_void(name) && !tag.self_closing;
            self.hidden = has_content.then(|| (name.to_owned(), Open::default()));
            return true;
        }
        false
    }
}

impl Open {
    fn open(&mut self, name: &str) {
        *self.0.entry(name.to_owned()).or_default() += 1;
    }

    /// Whether one was open.
    fn close(&mut self, name: &str) -> bool {
        let count = self.0.get_mut(name).filter(|count| **count > 0);
        count.map(|count| *count -= 1).is_some()
    }

    fn has(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|count| *count > 0)
    }
}

fn is_hidden(tag: &Tag) -> bool {
    match &*tag.name {
        "script" | "style" | "title" | "template" => true,
        // A page that is hidden as a whole is shown by a script as soon as it has loaded.
        "html" | "body" => false,
        _ => {
            attribute(tag, "hidden").is_some_and(|until| until != "until-found")
                || attribute(tag, "style").is_some_and(hides_by_style)
        }
    }
}

/// Of several values for `display`, the last counts.
fn hides_by_style(style: &str) -> bool {
    let style = style.to_ascii_lowercase();
    let mut declarations = style
        .rsplit(';')
        .filter_map(|declaration| declaration.split_once(':'));
    let display = declarations.find(|(property, _)| property.trim() == "display");
    display.is_some_and(|(_, value)| value.split('!').next().map(str::trim) == Some("none"))
}

/// HTML lets some end tags be left out: the next cell, row, item or paragraph implies them.
fn ends_unclosed(hidden: &str, next: &str, inner: &Open) -> bool {
    let is_section = matches!(next, "thead" | "tbody" | "tfoot");
    match hidden {
        _ if inner.has("table") => false,
        "table" | "template" => false,
        "thead" | "tbody" | "tfoot" => is_section,
        "tr" => is_section || next == "tr",
        _ if is_section || matches!(next, "tr" | "td" | "th") => true,
        "li" => next == "li" && !inner.has("ul") && !inner.has("ol"),
        "dd" | "dt" => matches!(next, "dd" | "dt") && !inner.has("dl"),
        "option" => next == "option",
        "p" => matches!(
            next,
            "p" | "div"
                | "table"
                | "ul"
                | "ol"
                | "pre"
                | "hr"
                | "blockquote"
                | "h1"
                | "h2"
                | "h3"
                | "h4"
                | "h5"
                | "h6"
        ),
        _ => false,
    }
}

fn is_void(name: &str) -> bool {
    matches!(
        name,
        "area"
            | "base"
            | "br"
            | "col"
            | "embed"
            | "hr"
            | "img"
            | "input"
            | "link"
            | "meta"
            | "source"
            | "track"
            | "wbr"
    )
}
