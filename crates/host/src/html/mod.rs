//! HTML as light Markdown: its words unescaped, with headings, lists, quotes, links and tables.
//!
//! It takes html5gum's tokens and builds no tree, so no nesting can make it slow or deep.

mod elements;
mod flow;
mod list;
mod page;
mod style;
mod table;
mod tag;

use std::mem::take;

use html5gum::emitters::callback::{CallbackEmitter, CallbackEvent};
use html5gum::{Span, State, Tokenizer};

use list::Lists;
use page::Page;
use tag::{Tag, TagKind};

const MAX_ATTRIBUTES: usize = 1000;

/// No real page is like this, and reading it would cost far more than its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooComplex {
    #[error("its HTML has a tag with more than {MAX_ATTRIBUTES} attributes")]
    Attributes,
    #[error("its HTML has more than {} table cells", table::MAX_CELLS)]
    Cells,
}

enum Token {
    Text(String),
    Tag(Tag),
}

pub fn to_markdown(html: &str) -> Result<String, TooComplex> {
    let mut page = read(html, Lists::default())?;
    if let Some(lists) = page.lists.for_second_reading() {
        page = read(html, lists)?;
    }
    Ok(page.finish())
}

fn read(html: &str, lists: Lists) -> Result<Page, TooComplex> {
    let (mut page, mut unfinished) = (Page::default(), Tag::default());
    page.lists = lists;
    let emitter = CallbackEmitter::new(|event: CallbackEvent<'_>, _: Span<()>| {
        token(event, &mut unfinished).transpose()
    });
    let mut tokens = Tokenizer::new_with_emitter(html.trim_start_matches('\u{feff}'), emitter);
    while let Some(Ok(token)) = tokens.next() {
        match token? {
            Token::Text(text) => page.write(&text),
            Token::Tag(tag) => {
                page.obey(&tag)?;
                if let Some(state) = raw_text_state(&tag) {
                    tokens.set_state(state);
                }
            }
        }
    }
    Ok(page)
}

/// A start tag comes as several events, which `tag` gathers.
fn token(event: CallbackEvent<'_>, tag: &mut Tag) -> Result<Option<Token>, TooComplex> {
    let text = |bytes| String::from_utf8_lossy(bytes).replace('\0', "");
    let named = |name, kind| Tag {
        name: text(name),
        kind,
        ..Tag::default()
    };
    match event {
        CallbackEvent::String { value } => return Ok(Some(Token::Text(text(value)))),
        CallbackEvent::EndTag { name } => {
            *tag = named(name, TagKind::End);
            return Ok(Some(Token::Tag(take(tag))));
        }
        CallbackEvent::CloseStartTag { self_closing } => {
            tag.self_closing = self_closing;
            return Ok(Some(Token::Tag(take(tag))));
        }
        CallbackEvent::OpenStartTag { name } => *tag = named(name, TagKind::Start),
        CallbackEvent::AttributeName { .. } if tag.attributes.len() == MAX_ATTRIBUTES => {
            return Err(TooComplex::Attributes);
        }
        CallbackEvent::AttributeName { name } => tag.attributes.push((text(name), String::new())),
        CallbackEvent::AttributeValue { value } => {
            if let Some((_, latest)) = tag.attributes.last_mut() {
                *latest += &text(value);
            }
        }
        _ => {}
    }
    Ok(None)
}

/// For an element in which `<` starts no tag.
fn raw_text_state(tag: &Tag) -> Option<State> {
    match &*tag.name {
        _ if tag.kind == TagKind::End || tag.self_closing => None,
        "script" => Some(State::ScriptData),
        "textarea" | "title" => Some(State::RcData),
        "style" | "xmp" | "iframe" | "noembed" | "noframes" => Some(State::RawText),
        _ => None,
    }
}
