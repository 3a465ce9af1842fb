//! What is done to Markdown before it is stored or shown. The channels put it into their dialects.

mod blocks;
mod images;
mod literal;
pub mod source;

pub use blocks::{Block, blocks};
pub use images::without_images;
pub use literal::literal;
