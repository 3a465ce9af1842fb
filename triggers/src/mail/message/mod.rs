//! Reading one mail. Nothing here does any I/O.

mod authentication;
pub mod automatic;
mod budget;
mod content;
mod file_name;
mod head;
pub mod history;
pub mod quotes;

use regex::Regex;

pub use content::Content;
pub use head::Head;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}
