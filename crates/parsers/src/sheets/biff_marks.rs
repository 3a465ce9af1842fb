//! The fonts, links and comments of an `.xls` file, which calamine passes over.

use std::collections::BTreeMap;

use encoding_rs::{UTF_16LE, WINDOWS_1252};

use super::biff::{self, BIFF8, BOF, HLINK, LABEL_SST, NOTE, XF, long, word};
use super::marks::{Marks, Place, Runs};
use crate::markdown::Looks;

const FONT: usize = 0x0031;
const CONTINUE: usize = 0x003c;
const OBJECT: usize = 0x005d;
const SHARED_STRINGS: usize = 0x00fc;
const TEXT_OBJECT: usize = 0x01b6;
/// How the id of the class begins that holds a web or mail address.
const URL_MONIKER: usize = 0x79ea_c9e0;

type Record<'a> = (usize, &'a [u8]);

#[derive(Default)]
pub struct Fonts {
    is_biff8: bool,
    fonts: Vec<Looks>,
    /// By the index that cells name.
    styles: Vec<Looks>,
    /// Of the shared strings that have several fonts, by their index.
    runs: BTreeMap<usize, Runs>,
}

impl Fonts {
    pub fn of(stream: &[u8]) -> Self {
        let (mut found, records) = (Self::default(), biff::records(stream));
        for (at, (kind, body)) in records.iter().enumerate() {
            match *kind {
                BOF => found.is_biff8 = word(body, 0) == BIFF8,
                FONT => found.fonts.push(Looks {
                    is_hidden: false,
                    is_struck: word(body, 2) & 0x08 != 0,
                    is_raised: word(body, 8) == 1,
                }),
                XF => found.styles.push(found.font(word(body, 0))),
                SHARED_STRINGS => _ = found.read_runs(Continued::new(body, &records[at + 1..])),
                _ => {}
            }
        }
        found
    }

    /// No font has the number 4.
    fn font(&self, number: usize) -> Looks {
        let index = number - usize::from(number > 4);
        self.fonts.get(index).copied().unwrap_or_default()
    }

    /// Gives `None` at the end of the strings.
    fn read_runs(&mut self, mut strings: Continued) -> Option<()> {
        for index in 0..long(&strings.take(8)?, 4) {
            let head = strings.take(3)?;
            let (length, flags) = (word(&head, 0), head[2]);
            let runs = word(&strings.take(if flags & 0x08 == 0 { 0 } else { 2 })?, 0);
            let phonetics = long(&strings.take(if flags & 0x04 == 0 { 0 } else { 4 })?, 0);
            strings.text(length, flags)?;
            if runs > 0 {
                let runs = strings.take(4 * runs)?;
                let run = |it: &[u8]| (word(it, 0), Some(self.font(word(it, 2))));
                self.runs.insert(index, runs.chunks(4).map(run).collect());
            }
            strings.take(phonetics)?;
        }
        Some(())
    }

    /// With the looks of each cell that has any.
    pub fn of_sheet(&self, records: &[Record]) -> (Marks, BTreeMap<Place, Looks>) {
        let (mut marks, mut looks) = (Marks::default(), BTreeMap::new());
        // A comment's text follows its box, and its cell names the box later.
        let (mut object, mut texts) = (0, BTreeMap::new());
        for (at, &(kind, body)) in records.iter().enumerate() {
            let styled = biff::cells(kind, body)
                .filter_map(|(place, style)| Some((place, *self.styles.get(style)?)));
            looks.extend(styled.filter(|(_, it)| *it != Looks::default()));
            let place = (word(body, 0), word(body, 2));
            match kind {
                LABEL_SST => marks.runs.extend(
                    self.runs
                        .get(&long(body, 6))
                        .map(|runs| (place, runs.clone())),
                ),
                OBJECT => object = word(body, 6),
                TEXT_OBJECT => {
                    let text = Continued::new(&[], &records[at + 1..]).text(word(body, 10), 0);
                    texts.insert(object, text.unwrap_or_default());
                }
                NOTE if self.is_biff8 => marks
                    .comments
                    .extend(texts.remove(&word(body, 6)).map(|text| (place, text))),
                NOTE => {
                    let text =
                        WINDOWS_1252.decode_without_bom_handling(body.get(6..).unwrap_or_default());
                    marks.comments.push((place, text.0.into_owned()));
                }
                HLINK => {
                    let (first, last) = (
                        (word(body, 0), word(body, 4)),
                        (word(body, 2), word(body, 6)),
                    );
                    marks
                        .links
                        .extend(address(body).map(|address| (first, last, address)));
                }
                _ => {}
            }
        }
        (marks, looks)
    }
}

/// Nothing for a link to a file, or to a place in the workbook. The layout is that of [MS-OSHARED].
fn address(link: &[u8]) -> Option<String> {
    let (flags, mut rest) = (long(link, 28), link.get(32..)?);
    // Its label and its frame.
    for flag in [0x10, 0x80] {
        if flags & flag != 0 {
            counted(&mut rest, 2)?;
        }
    }
    let address = match (flags & 0x01, flags & 0x100) {
        (0, _) => return None,
        (_, 0) if long(rest.split_off(..16)?, 0) != URL_MONIKER => return None,
        (_, 0) => counted(&mut rest, 1)?,
        _ => counted(&mut rest, 2)?,
    };
    Some(match flags & 0x08 {
        0 => address,
        _ => format!("{address}#{}", counted(&mut rest, 2)?),
    })
}

/// UTF-16 that ends with a zero, after its length in units of so many bytes.
fn counted(rest: &mut &[u8], unit: usize) -> Option<String> {
    let length = long(rest.split_off(..4)?, 0).checked_mul(unit)?;
    let text = UTF_16LE
        .decode_without_bom_handling(rest.split_off(..length)?)
        .0;
    Some(text.split('\0').next()?.to_owned())
}

/// A record that goes on in those after it.
struct Continued<'a> {
    body: &'a [u8],
    later: &'a [Record<'a>],
}

impl<'a> Continued<'a> {
    fn new(body: &'a [u8], later: &'a [Record<'a>]) -> Self {
        Self { body, later }
    }

    fn go_on(&mut self) -> Option<()> {
        self.body = self
            .later
            .split_off_first()
            .filter(|it| it.0 == CONTINUE)?
            .1;
        Some(())
    }

    fn take(&mut self, count: usize) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < count {
            if self.body.is_empty() {
                self.go_on()?;
            }
            bytes.extend(
                self.body
                    .split_off(..self.body.len().min(count - bytes.len()))?,
            );
        }
        Some(bytes)
    }

    /// Each further record says anew whether a character takes one byte or two.
    fn text(&mut self, length: usize, mut flags: u8) -> Option<String> {
        let mut units = Vec::new();
        while units.len() < length {
            if self.body.is_empty() {
                self.go_on()?;
                flags = *self.body.split_off_first()?;
                continue;
            }
            units.push(match *self.body.split_off(..=usize::from(flags & 1))? {
                [low, high] => u16::from_le_bytes([low, high]),
                [low, ..] => low.into(),
                [] => return None,
            });
        }
        Some(String::from_utf16_lossy(&units))
    }
}
