//! The one reader of documents and pictures, for attachments, the file tools, `fetch` and knowledge.
//!
//! The daemon only tells a file's `kind` and decodes its `charset`. The parsers run in
//! a confined process, so a parser that crashes, hangs or eats memory costs one file and no more.

mod cache;
mod charset;
pub(crate) mod confined;
mod convert;
mod kind;
pub mod limits;
mod preview;
mod read;
mod reply;
mod slot;
mod source;
mod text;
mod unreadable;

pub use charset::plain_text;
pub use kind::{Format, Kind, PDF};
pub use preview::preview;
pub use read::{Picture, Reading, read, read_with};
pub use reply::Reply;
pub use slot::Slot;
pub use source::Source;
pub use text::Text;
pub use unreadable::Unreadable;
