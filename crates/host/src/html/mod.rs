//! HTML as light Markdown: its words unescaped, with headings, lists, quotes, links and tables.
//!
//! It takes html5ever's tokens and builds no tree, so no nesting can make it slow or deep.

mod flow;
mod hidden;
mod list;
mod page;
mod table;
mod tag;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{
    BufferQueue, Tag, TagKind, Token, TokenSink, TokenSinkResult, Tokenizer, TokenizerOpts,
};
use rustix::time::{ClockId, clock_gettime};

use page::Page;

const CHUNK_BYTES: usize = 4096;
const MAX_ATTRIBUTES: usize = 1000;
/// The tokenizer compares each of a tag's attributes with all before it, and shows none until the
/// tag ends. So only the processor time that a token takes can give a huge one away.
const LONGEST_TOKEN: Duration = Duration::from_secs(2);

/// No real page is like this, and reading it would cost far more than its size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TooComplex {
    #[error("its HTML has a tag with more than {MAX_ATTRIBUTES} attributes")]
    Attributes,
    #[error("its HTML has more than {} table cells", table::MAX_CELLS)]
    Cells,
}

pub fn to_markdown(html: &str) -> Result<String, TooComplex> {
    let tokenizer = Tokenizer::new(Reader::default(), TokenizerOpts::default());
    let (input, reader) = (BufferQueue::default(), &tokenizer.sink);
    let (mut rest, mut last_token) = (html, processor_time());
    while !rest.is_empty() && reader.refusal.get().is_none() {
        let (chunk, later) = rest.split_at(rest.floor_char_boundary(CHUNK_BYTES));
        input.push_back(chunk.into());
        let _ = tokenizer.feed(&input);
        if reader.has_new_token.take() {
            last_token = processor_time();
        } else if processor_time().saturating_sub(last_token) > LONGEST_TOKEN {
            return Err(TooComplex::Attributes);
        }
        rest = later;
    }
    tokenizer.end();
    match reader.refusal.get() {
        Some(refusal) => Err(refusal),
        None => Ok(reader.page.take().finish()),
    }
}

fn processor_time() -> Duration {
    Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default()
}

#[derive(Default)]
struct Reader {
    page: RefCell<Page>,
    has_new_token: Cell<bool>,
    refusal: Cell<Option<TooComplex>>,
}

impl TokenSink for Reader {
    type Handle = ();

    fn process_token(&self, token: Token, _line: u64) -> TokenSinkResult<()> {
        if self.refusal.get().is_some() || matches!(token, Token::ParseError(_)) {
            return TokenSinkResult::Continue;
        }
        self.has_new_token.set(true);
        let mut page = self.page.borrow_mut();
        match token {
            Token::CharacterTokens(text) => page.write(&text),
            Token::TagToken(tag) if tag.attrs.len() > MAX_ATTRIBUTES => {
                self.refusal.set(Some(TooComplex::Attributes));
            }
            Token::TagToken(tag) => {
                self.refusal.set(page.obey(&tag).err());
                if holds_raw_text(&tag) {
                    return TokenSinkResult::RawData(RawKind::Rawtext);
                }
            }
            _ => {}
        }
        TokenSinkResult::Continue
    }
}

/// Whether `<` starts no tag until this one is closed.
fn holds_raw_text(tag: &Tag) -> bool {
    tag.kind == TagKind::StartTag
        && !tag.self_closing
        && matches!(&*tag.name, "script" | "style" | "title")
}
