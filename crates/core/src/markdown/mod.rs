//! What is done to Markdown before it is stored. The channels put it into their dialects.

mod images;
pub mod source;

pub use images::without_images;
