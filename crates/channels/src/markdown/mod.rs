//! A model's Markdown, made safe, put into a service's dialect and cut to its size.

mod attributes;
mod definitions;
mod dialect;
mod html;
mod layout;
mod mentions;
mod numbers;
mod simplify;
mod split;
mod tables;

pub(crate) use attributes::fence_words;
pub use definitions::with_definitions_shown;
pub use dialect::{Dialect, telegram_as_plain};
pub use html::to_html;
pub use layout::Limit;
pub use mentions::{Mentions, without_mentions, without_slack_mentions};
pub use simplify::{headings_as_bold, quotes_as_code, tables_as_code};
pub use split::split;
pub use tables::with_whole_tables;
