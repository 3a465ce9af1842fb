use std::ops::Range;

use fastrand::Rng;

const EDGES: &[&[u8]] = &[
    b"\0",
    b"\n",
    b"\r\n",
    b"\xff",
    b"\xff\xff\xff\xff",
    b"\xff\xff\xff\x7f",
    b"\0\0\0\0",
    b"\\",
    b"\"",
    "é".as_bytes(),
    "İ".as_bytes(),
    "😀".as_bytes(),
    "\u{a0}".as_bytes(),
];
const NUMBERS: &[&str] = &[
    "0",
    "-1",
    "255",
    "65536",
    "2147483647",
    "4294967295",
    "9223372036854775807",
    "18446744073709551615",
    "1e308",
];

/// A sample with a few changes.
pub fn mutant(samples: &[Vec<u8>], words: &[&str], random: &mut Rng) -> Vec<u8> {
    let mut bytes = random.choice(samples).unwrap().clone();
    for _ in 0..1 << random.u8(..4) {
        let Range { start, end } = stretch(&bytes, random);
        let (place, new) = match random.u8(..9) {
            0 => (start..end.min(start + 1), vec![random.u8(..)]),
            1 => (start..end, Vec::new()),
            2 => (start..start, bytes[start..end].repeat(1 << random.u8(..8))),
            3 => {
                let other = random.choice(samples).unwrap();
                (start..end, other[stretch(other, random)].to_vec())
            }
            // In place, so that a binary format's offsets still hold.
            4 => {
                let edge = random.choice(EDGES).unwrap();
                (start..bytes.len().min(start + edge.len()), edge.to_vec())
            }
            5 => (
                number_from(&bytes, start),
                random.choice(NUMBERS).unwrap().as_bytes().to_vec(),
            ),
            6 if random.u8(..8) == 0 => (start..bytes.len(), Vec::new()),
            _ => match random.choice(words) {
                Some(word) => (start..start, word.as_bytes().to_vec()),
                None => (start..end.min(start + 1), vec![random.u8(..)]),
            },
        };
        bytes.splice(place, new);
    }
    bytes
}

fn stretch(bytes: &[u8], random: &mut Rng) -> Range<usize> {
    let (start, most) = (random.usize(..=bytes.len()), 1 << random.u8(..7));
    start..bytes.len().min(start + random.usize(1..=most))
}

/// The next digits, or else the end.
fn number_from(bytes: &[u8], from: usize) -> Range<usize> {
    let start = from
        + bytes[from..]
            .iter()
            .take_while(|it| !it.is_ascii_digit())
            .count();
    start
        ..start
            + bytes[start..]
                .iter()
                .take_while(|it| it.is_ascii_digit())
                .count()
}
