//! What one file may cost. `docs/limits.md` states each of these.

use std::time::Duration;

/// Of a file, in bytes.
pub const FILE: usize = 128 << 20;
/// Of all that an Office file unpacks to, apart from its pictures and other media.
pub const UNPACKED: usize = 256 << 20;
/// Of the text that a document gives, in bytes.
pub const TEXT: usize = 64 << 20;
/// Pages of a PDF, or slides.
pub const PAGES: usize = 2_000;
/// Filled cells of one sheet.
pub const CELLS: usize = 5_000_000;
/// A JPEG is scaled as it is decoded, so it can be larger than other pictures.
pub const JPEG_MEGAPIXELS: usize = 210;
pub const MEGAPIXELS: usize = 50;

/// Below the minute that a tool call gets, so that the model is told the cause.
pub const TIME: Duration = Duration::from_secs(50);
pub const MEMORY: u64 = 1 << 30;
/// How many files are parsed at once.
pub const PROCESSES: usize = 4;

/// The largest picture that every provider takes, in bytes and in pixels a side.
pub const SHOWN_BYTES: usize = 3_750_000;
pub const SHOWN_SIDE: usize = 2_000;
/// The longer side of a picture that had to be scaled. Many models look at no more than this.
pub const SCALED_SIDE: usize = 1_568;
