//! What calamine does not do for an `.xls` file: give its number formats, and pass over empty rows.
//! The records are those of [MS-XLS].

use std::collections::BTreeMap;

use super::cell::NumberFormat;

const FORMULA: usize = 0x0006;
const EOF: usize = 0x000a;
const BOUND_SHEET: usize = 0x0085;
const MUL_RK: usize = 0x00bd;
pub const XF: usize = 0x00e0;
const NUMBER: usize = 0x0203;
const RK: usize = 0x027e;
const FORMAT: usize = 0x041e;
pub const BOF: usize = 0x0809;
pub const LABEL_SST: usize = 0x00fd;
const LABEL: usize = 0x0204;
const BOOL_ERR: usize = 0x0205;
const RICH_STRING: usize = 0x00d6;
pub const NOTE: usize = 0x001c;
pub const HLINK: usize = 0x01b8;
const DIMENSIONS: usize = 0x0200;
/// The version of Excel 97 and later. Earlier ones write a format's code in another way.
pub const BIFF8: usize = 0x0600;

pub struct Formats<'a> {
    /// By the index that cells name.
    formats: Vec<NumberFormat>,
    /// The records from each sheet's first one on.
    sheets: Vec<&'a [u8]>,
}

impl<'a> Formats<'a> {
    pub fn of(stream: &'a [u8], is_1904: bool) -> Self {
        let (mut codes, mut formats, mut sheets) = (BTreeMap::new(), Vec::new(), Vec::new());
        let mut version = 0;
        for (kind, body) in records(stream) {
            match kind {
                BOF => version = word(body, 0),
                FORMAT => _ = codes.insert(word(body, 0), code(body, version).unwrap_or_default()),
                XF => {
                    let id = word(body, 2);
                    let code = codes
                        .get(&id)
                        .map(String::as_str)
                        .or(ssfmt::format_code_from_id(id as u32));
                    formats.push(NumberFormat::new(
                        Some(id as u32),
                        code.unwrap_or_default(),
                        is_1904,
                    ));
                }
                BOUND_SHEET => sheets.push(stream.get(sheet_start(body)..).unwrap_or_default()),
                _ => {}
            }
        }
        Self { formats, sheets }
    }

    pub fn records_of(&self, sheet: usize) -> Vec<(usize, &'a [u8])> {
        records(self.sheets.get(sheet).copied().unwrap_or_default())
    }

    /// By row and column, for each cell.
    pub fn of_sheet(&self, index: usize) -> BTreeMap<(usize, usize), &NumberFormat> {
        let mut found = BTreeMap::new();
        for (kind, body) in self.records_of(index) {
            for (place, style) in cells(kind, body) {
                if let Some(format) = self.formats.get(style) {
                    found.entry(place).or_insert(format);
                }
            }
        }
        found
    }
}

/// The cells that a record holds, each with the index of its style.
pub fn cells(kind: usize, body: &[u8]) -> impl Iterator<Item = ((usize, usize), usize)> {
    let count = match kind {
        NUMBER | RK | FORMULA | LABEL_SST | LABEL | BOOL_ERR | RICH_STRING => 1,
        MUL_RK => body.len().saturating_sub(6) / 6,
        _ => 0,
    };
    (0..count).map(|cell| {
        (
            (word(body, 0), word(body, 2) + cell),
            word(body, 4 + 6 * cell),
        )
    })
}

/// The same workbook with at most one empty row in a row. calamine keeps every cell between the
/// first and the last, so one stray cell would cost half a gigabyte.
pub fn without_gaps(stream: &[u8]) -> Vec<u8> {
    let mut closed = stream.to_vec();
    for (_, sheet) in records(stream)
        .into_iter()
        .filter(|(kind, _)| *kind == BOUND_SHEET)
    {
        let (mut at, mut cells) = (sheet_start(sheet), BTreeMap::<usize, Vec<usize>>::new());
        for (kind, body) in records(stream.get(at..).unwrap_or_default()) {
            at += 4;
            match kind {
                NUMBER | RK | MUL_RK | FORMULA | LABEL_SST | LABEL | BOOL_ERR | RICH_STRING
                | NOTE
                    if body.len() >= 2 =>
                {
                    cells.entry(word(body, 0)).or_default().push(at);
                }
                HLINK if body.len() >= 4 => {
                    for end in [0, 2] {
                        cells.entry(word(body, end)).or_default().push(at + end);
                    }
                }
                // calamine reserves room for as many cells as this says.
                DIMENSIONS => closed[at..at + body.len()].fill(0),
                _ => {}
            }
            at += body.len();
        }
        let (mut old, mut new) = (0, 0);
        for (row, places) in cells {
            (old, new) = (row, new + (row - old).min(2) as u16);
            for at in places {
                closed[at..at + 2].copy_from_slice(&new.to_le_bytes());
            }
        }
    }
    closed
}

fn sheet_start(bound_sheet: &[u8]) -> usize {
    long(bound_sheet, 0)
}

/// Each record's kind and body, up to the end of the workbook's own records or of a sheet's. A chart
/// within a sheet has an end of its own.
pub fn records(mut stream: &[u8]) -> Vec<(usize, &[u8])> {
    let (mut found, mut depth) = (Vec::new(), 0);
    while let Some((record, rest)) = stream.split_at_checked(4 + word(stream, 2)) {
        match word(record, 0) {
            BOF => depth += 1,
            EOF if depth <= 1 => break,
            EOF => depth -= 1,
            _ => {}
        }
        found.push((word(record, 0), &record[4..]));
        stream = rest;
    }
    found
}

fn code(body: &[u8], version: usize) -> Option<String> {
    Some(match (version, body.get(4)? & 1) {
        (BIFF8, 1) => encoding_rs::UTF_16LE
            .decode_without_bom_handling(&body[5..])
            .0
            .into_owned(),
        (BIFF8, _) => encoding_rs::mem::decode_latin1(&body[5..]).into_owned(),
        _ => encoding_rs::WINDOWS_1252
            .decode_without_bom_handling(&body[3..])
            .0
            .into_owned(),
    })
}

/// Zero past the end.
pub fn word(bytes: &[u8], at: usize) -> usize {
    match bytes.get(at..) {
        Some([low, high, ..]) => u16::from_le_bytes([*low, *high]).into(),
        _ => 0,
    }
}

pub fn long(bytes: &[u8], at: usize) -> usize {
    word(bytes, at) | word(bytes, at + 2) << 16
}
