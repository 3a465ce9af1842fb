//! A tool's bytes as its result.

use encoding_rs::Encoding;
use nightdesk_core::tool::{Extent, Output};

/// The text, which is partial if some bytes mean nothing in `charset`.
pub fn decode(bytes: &[u8], charset: &'static Encoding) -> Output {
    let (text, charset, is_malformed) = charset.decode(bytes);
    let mut output = Output::untrusted(text);
    if is_malformed {
        output.extent = Extent::Partial(format!(
            "bytes that are not valid {} were replaced by \u{fffd}",
            charset.name()
        ));
    }
    output
}

/// The extent of a result that was cut after `limit` bytes.
pub fn cut_at(limit: usize) -> Extent {
    Extent::Partial(format!("only the first {} MiB were read", limit >> 20))
}
