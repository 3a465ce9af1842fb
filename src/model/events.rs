//! Splits a stream of server-sent events into their data.

use std::mem;

#[derive(Default)]
pub struct Events {
    line: Vec<u8>,
    data: Vec<u8>,
}

impl Events {
    /// The data of each event that `chunk` completes.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<Vec<u8>> {
        let mut complete = Vec::new();
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if !piece.ends_with(b"\n") {
                break;
            }
            let line = self.line.trim_ascii_end();
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            if let Some(data) = line.strip_prefix(b"data:") {
                // Data is JSON here, which needs no line breaks between its lines.
                self.data.extend_from_slice(data.trim_ascii_start());
            } else if line.is_empty() && !self.data.is_empty() {
                complete.push(mem::take(&mut self.data));
            }
            self.line.clear();
        }
        complete
    }
}
