//! Which way up a camera was held. It stores the pixels as they came, and says so in Exif.

const TAG: usize = 0x0112;
const ENTRY_BYTES: usize = 12;

/// How to find an upright picture's pixel among the stored ones.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Orientation {
    pub swaps_axes: bool,
    /// The stored columns count from the right.
    pub mirrors_columns: bool,
    /// The stored rows count from the bottom.
    pub mirrors_rows: bool,
}

impl Orientation {
    pub fn of(exif: Option<&[u8]>) -> Self {
        let number = exif.and_then(tag_value).unwrap_or(1);
        Self {
            swaps_axes: matches!(number, 5..=8),
            mirrors_columns: matches!(number, 2 | 3 | 7 | 8),
            mirrors_rows: matches!(number, 3 | 4 | 6 | 7),
        }
    }
}

/// Exif is a TIFF header and a list of entries, in either byte order.
fn tag_value(exif: &[u8]) -> Option<usize> {
    let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif);
    let number = |at: usize, length: usize| {
        let mut bytes = tiff.get(at..at + length)?.to_vec();
        if tiff.starts_with(b"II") {
            bytes.reverse();
        }
        Some(
            bytes
                .iter()
                .fold(0, |number, byte| number << 8 | usize::from(*byte)),
        )
    };
    let list = number(4, 4)?;
    let mut entries = (0..number(list, 2)?).map(|index| list + 2 + index * ENTRY_BYTES);
    number(entries.find(|entry| number(*entry, 2) == Some(TAG))? + 8, 2)
}
