//! Opens the envelope of S/MIME (RFC 5652). The signature is not checked, and proves nothing here.

const SEQUENCE: u8 = 0x30;
const FIRST_FIELD: u8 = 0xa0;
const BYTES: u8 = 0x04;
const BYTES_IN_PIECES: u8 = 0x24;

const SIGNED: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02";
const ENCRYPTED: [&[u8]; 2] = [
    b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x03",
    b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x10\x01\x17",
];

pub enum Envelope {
    /// With the MIME part that was signed.
    Signed(Vec<u8>),
    Encrypted,
}

/// `None` if it is damaged, or of another kind.
pub fn open(envelope: &[u8]) -> Option<Envelope> {
    let mut ber = Ber(envelope);
    ber.enter(SEQUENCE)?;
    let kind = ber.value()?;
    if kind != SIGNED {
        return ENCRYPTED.contains(&kind).then_some(Envelope::Encrypted);
    }
    ber.enter(FIRST_FIELD)?;
    ber.enter(SEQUENCE)?;
    let (_version, _digest_algorithms) = (ber.value()?, ber.value()?);
    ber.enter(SEQUENCE)?;
    let _content_type = ber.value()?;
    ber.enter(FIRST_FIELD)?;
    let mut content = Vec::new();
    loop {
        match *ber.0.first()? {
            BYTES_IN_PIECES => ber.enter(BYTES_IN_PIECES)?,
            BYTES => content.extend_from_slice(ber.value()?),
            _ => return Some(Envelope::Signed(content)),
        }
    }
}

/// The rest of a text in ASN.1's Basic Encoding Rules.
struct Ber<'a>(&'a [u8]);

impl<'a> Ber<'a> {
    /// Moves to the first member of a compound value.
    fn enter(&mut self, tag: u8) -> Option<()> {
        self.tag_and_length()
            .filter(|(found, _)| *found == tag)
            .map(drop)
    }

    /// Moves past a value, and gives its content.
    fn value(&mut self) -> Option<&'a [u8]> {
        let (_, length) = self.tag_and_length()?;
        self.0.split_off(..length)
    }

    /// A length that is left open reads as zero.
    fn tag_and_length(&mut self) -> Option<(u8, usize)> {
        let (tag, first) = (*self.0.split_off_first()?, *self.0.split_off_first()?);
        let length = match first {
            ..0x80 => first.into(),
            0x80..=0x84 => (self.0.split_off(..usize::from(first - 0x80))?.iter())
                .fold(0, |length, byte| length << 8 | usize::from(*byte)),
            _ => return None,
        };
        Some((tag, length))
    }
}
