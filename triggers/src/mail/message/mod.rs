//! Reading one mail. Nothing here does any I/O.

pub mod authentication;
pub mod automatic;
mod body;
mod budget;
mod charset;
mod content;
mod file_name;
mod head;
pub mod history;
mod part;
pub mod quotes;
pub mod route;
mod smime;
mod tnef;

use regex::Regex;

pub use content::Content;
pub use head::{Head, Person};

pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}
