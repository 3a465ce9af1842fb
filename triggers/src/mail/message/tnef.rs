//! Opens `winmail.dat`, in which Outlook may wrap a mail's text and files (MS-OXTNEF).

use super::charset::{self, Decoded};

const SIGNATURE: &[u8] = b"\x78\x9f\x3e\x22";
const MAX_FILES: usize = 1000;

// Attributes
const CODE_PAGE: u32 = 0x0006_9007;
const BODY: u32 = 0x0002_800c;
const MAIL_PROPERTIES: u32 = 0x0006_9003;
const FILE_START: u32 = 0x0006_9002;
const FILE_NAME: u32 = 0x0001_8010;
const FILE_CONTENT: u32 = 0x0006_800f;
const FILE_PROPERTIES: u32 = 0x0006_9005;

// Properties
const PLAIN_BODY: u32 = 0x1000;
const RTF_BODY: u32 = 0x1009;
const HTML_BODY: u32 = 0x1013;
const HTML_CODE_PAGE: u32 = 0x3fde;
const ATTACHED_BYTES: u32 = 0x3701;
const LONG_FILE_NAME: u32 = 0x3707;

// Types of properties
const OBJECT: u32 = 0x0d;
const TEXT: u32 = 0x1e;
const UTF16_TEXT: u32 = 0x1f;
const BINARY: u32 = 0x102;
const IS_LIST: u32 = 0x1000;

#[derive(Default)]
pub struct Winmail<'a> {
    pub plain: Option<Decoded>,
    pub html: Option<Decoded>,
    pub has_rtf: bool,
    pub files: Vec<File<'a>>,
}

#[derive(Default)]
pub struct File<'a> {
    pub name: String,
    /// Absent for an Outlook item, such as a contact or another mail.
    pub content: Option<&'a [u8]>,
}

pub fn is_winmail(bytes: &[u8]) -> bool {
    bytes.starts_with(SIGNATURE)
}

/// `None` if it is damaged.
pub fn open(bytes: &[u8]) -> Option<Winmail<'_>> {
    let mut input = Input(bytes.strip_prefix(SIGNATURE)?.get(2..)?);
    let (mut mail, mut code_page) = (Winmail::default(), 1252);
    // Some programs leave a line end after the last attribute.
    while !input.0.trim_ascii_start().is_empty() && mail.files.len() <= MAX_FILES {
        let (_level, id, length) = (input.take(1)?, input.number()?, input.number()?);
        let (value, _checksum) = (input.take(length)?, input.take(2)?);
        match (id, mail.files.last_mut()) {
            (CODE_PAGE, _) => code_page = Input(value).number()?,
            (BODY, _) => mail.plain = Some(text(TEXT, value, code_page)),
            (MAIL_PROPERTIES, _) => mail.take_body(&properties(value)?, code_page),
            (FILE_START, _) => mail.files.push(File::default()),
            (FILE_NAME, Some(file)) => file.name = text(TEXT, value, code_page).text,
            (FILE_CONTENT, Some(file)) => file.content = Some(value),
            (FILE_PROPERTIES, Some(file)) => {
                for Property { id, kind, value } in properties(value)? {
                    match (id, kind) {
                        (LONG_FILE_NAME, _) => file.name = text(kind, value, code_page).text,
                        (ATTACHED_BYTES, BINARY) => file.content = Some(value),
                        (ATTACHED_BYTES, OBJECT) => file.content = None,
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    (mail.files.len() <= MAX_FILES).then_some(mail)
}

impl Winmail<'_> {
    fn take_body(&mut self, properties: &[Property], code_page: u32) {
        let find = |id| properties.iter().find(|property| property.id == id);
        let html_page = find(HTML_CODE_PAGE).and_then(|page| Input(page.value).number());
        if let Some(body) = find(PLAIN_BODY) {
            self.plain = Some(text(body.kind, body.value, code_page));
        }
        if let Some(body) = find(HTML_BODY) {
            self.html = Some(text(body.kind, body.value, html_page.unwrap_or(code_page)));
        }
        self.has_rtf |= find(RTF_BODY).is_some();
    }
}

struct Property<'a> {
    id: u32,
    kind: u32,
    /// Of a list, the last.
    value: &'a [u8],
}

fn properties(bytes: &[u8]) -> Option<Vec<Property<'_>>> {
    let (mut input, mut properties) = (Input(bytes), Vec::new());
    for _ in 0..input.number()? {
        let tag = input.number()?;
        let (id, kind) = (tag >> 16, tag & 0xffff & !IS_LIST);
        // From this id on, a property has a namespace, and a number or a name in that.
        if id >= 0x8000 {
            let (_namespace, has_name) = (input.take(16)?, input.number()? != 0);
            let _name = if has_name {
                input.sized()?
            } else {
                input.take(4)?
            };
        }
        let size = match kind {
            OBJECT | TEXT | UTF16_TEXT | BINARY => None,
            0x05..=0x07 | 0x14 | 0x40 => Some(8),
            0x48 => Some(16),
            _ => Some(4),
        };
        let is_counted = size.is_none() || tag & IS_LIST != 0;
        let mut value = &[][..];
        for _ in 0..if is_counted { input.number()? } else { 1 } {
            value = match size {
                Some(size) => input.take(size)?,
                None => input.sized()?,
            };
        }
        properties.push(Property { id, kind, value });
    }
    Some(properties)
}

fn text(kind: u32, bytes: &[u8], code_page: u32) -> Decoded {
    let label = match kind {
        UTF16_TEXT => "utf-16le".to_owned(),
        _ => format!("cp{code_page}"),
    };
    let mut decoded = charset::decode(bytes, Some(&label));
    decoded.text.retain(|character| character != '\0');
    decoded
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, length: u32) -> Option<&'a [u8]> {
        self.0.split_off(..length as usize)
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    /// A length, so many bytes, and padding to a multiple of four.
    fn sized(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        let value = self.take(length)?;
        self.take(length.wrapping_neg() % 4).map(|_| value)
    }
}
