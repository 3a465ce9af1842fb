//! What is done to Markdown before it is stored. The channels put it into their dialects.

mod images;
mod literal;
pub mod source;

pub use images::without_images;
pub use literal::literal;
