//! What a model can be shown of an attachment, without a tool.

use nightdesk_core::event::Attachment;
use nightdesk_core::job::Preview;

use super::kind::{Format, Kind, PDF};
use super::read::{Reading, read};
use super::source::Source;
use super::unreadable::Unreadable;

/// A document's text is left to `read_file`, so that it passes the hooks that tools' results pass.
pub async fn preview(file: &Attachment) -> Preview {
    let source = Source::from(file);
    let shown = |media_type: &str, content| Attachment {
        name: file.name.clone(),
        media_type: media_type.to_owned(),
        content,
    };
    let is_pdf = match Kind::of(&source) {
        Kind::Text => return Preview::default(),
        kind => matches!(kind, Kind::Document(Format::Pdf)),
    };
    let pdf = is_pdf.then(|| shown(PDF, file.content.clone()));
    let (media, unreadable) = match read(&source).await {
        Ok(Reading::Text(_)) => (pdf, None),
        Ok(Reading::Scan) => (
            pdf,
            Some("it has no text, and this model is not shown PDFs".to_owned()),
        ),
        Ok(Reading::Picture(picture)) => (
            Some(shown(picture.media_type, picture.content)),
            Some("it is a picture, and this model is not shown pictures".to_owned()),
        ),
        // A provider may be able to read a PDF that our parser cannot.
        Err(why @ Unreadable::Damaged(_)) => (pdf, Some(why.to_string())),
        Err(why) => (None, Some(why.to_string())),
    };
    Preview { media, unreadable }
}
