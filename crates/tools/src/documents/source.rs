//! A file to be read.

use std::path::Path;

use bytes::Bytes;
use mime_guess::Mime;
use nightdesk_core::event::Attachment;

/// Its bytes, and what the place that it came from says about them.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    /// Its `Content-Type`, which is believed only about text: its charset, and whether it is HTML.
    pub declared: Option<Mime>,
    pub content: Bytes,
}

impl From<&Attachment> for Source {
    fn from(file: &Attachment) -> Self {
        Self {
            name: file.name.clone(),
            declared: file.media_type.parse().ok(),
            content: file.content.clone(),
        }
    }
}

impl Source {
    pub(super) fn has_extension(&self, among: &[&str]) -> bool {
        let extension = Path::new(&self.name).extension().unwrap_or_default();
        among
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    }

    /// `us-ascii` counts as none: it is what mail programs write when they do not know.
    pub fn declared_charset(&self) -> Option<&str> {
        let charset = self.declared.as_ref()?.get_param("charset")?.as_str();
        Some(charset).filter(|charset| !charset.eq_ignore_ascii_case("us-ascii"))
    }

    /// Where a file says what it is.
    pub(super) fn head(&self) -> &[u8] {
        &self.content[..self.content.len().min(4096)]
    }
}
