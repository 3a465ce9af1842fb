use base64::Engine;
use base64::alphabet::IMAP_MUTF7;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::NO_PAD;

const BASE64: GeneralPurpose = GeneralPurpose::new(&IMAP_MUTF7, NO_PAD);

/// A mailbox's name in the modified UTF-7 of RFC 3501, which has no line breaks.
pub fn encoded(name: &str) -> String {
    let is_plain = |unit: &u16| (0x20..0x7f).contains(unit);
    let units: Vec<u16> = name.encode_utf16().collect();
    let runs = units.chunk_by(|a, b| is_plain(a) == is_plain(b));
    runs.map(|run| {
        if is_plain(&run[0]) {
            return String::from_utf16_lossy(run).replace('&', "&-");
        }
        let bytes: Vec<u8> = run.iter().flat_map(|unit| unit.to_be_bytes()).collect();
        format!("&{}-", BASE64.encode(bytes))
    })
    .collect()
}

/// A mailbox's name as a command's argument.
pub fn quoted(name: &str) -> String {
    let escaped = encoded(name).replace('\\', r"\\").replace('"', "\\\"");
    format!("\"{escaped}\"")
}
