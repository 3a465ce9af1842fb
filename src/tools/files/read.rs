//! `read_file`.

use std::path::Path;

use async_trait::async_trait;
use nightdesk_triggers::Attachment;
use schemars::JsonSchema;
use serde::Deserialize;

use super::convert::{self, Format};
use super::{Action, MAX_FILE, PAGE, blocking, decode, pieces, trouble};
use crate::tools::{Effect, Output, ToolError, Workspace};

/// Providers refuse larger images.
const MAX_MEDIA: usize = 3_750_000;
const PDF: &str = "application/pdf";
const SPREADSHEETS: [&str; 5] = ["xlsx", "xlsm", "xlsb", "xls", "ods"];

#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    /// Relative to the workspace.
    path: String,
    /// The first line to give, counted from 1.
    offset: Option<usize>,
    /// How many lines to give.
    limit: Option<usize>,
}

#[async_trait]
impl Action for ReadFile {
    const NAME: &str = "read_file";
    const DESCRIPTION: &str = "Read a file in the workspace: text, a PDF, a spreadsheet or an \
        image. A long file comes a page at a time.";
    const EFFECT: Effect = Effect::Read;

    async fn perform(self, workspace: Workspace) -> Result<Output, ToolError> {
        let path = self.path.clone();
        let read = move || {
            workspace
                .read(&path, MAX_FILE)
                .map_err(|error| trouble(&path, &error))
        };
        let content = blocking(read).await?;
        let text = match (media_type(&content), decode(&content)) {
            (Some(PDF), _) => match self.convert(Format::Pdf, &content).await? {
                scanned if scanned.is_empty() => return self.attach(PDF, content),
                text => text,
            },
            (Some(image), _) => return self.attach(image, content),
            (None, Some(text)) => text,
            (None, None) if self.is_spreadsheet() => {
                self.convert(Format::Spreadsheet, &content).await?
            }
            (None, None) => {
                return Err(ToolError::failed(format!(
                    "`{}` is a binary file of {} bytes, which this tool cannot show.",
                    self.path,
                    content.len()
                )));
            }
        };
        blocking(move || self.page(&text).map(Output::trusted)).await
    }
}

impl ReadFile {
    fn is_spreadsheet(&self) -> bool {
        let extension = Path::new(&self.path).extension().unwrap_or_default();
        SPREADSHEETS
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    }

    async fn convert(&self, format: Format, content: &[u8]) -> Result<String, ToolError> {
        let text = convert::to_text(format, content).await;
        text.map_err(|error| ToolError::failed(format!("Cannot read `{}`: {error:#}.", self.path)))
    }

    fn attach(self, media_type: &str, content: Vec<u8>) -> Result<Output, ToolError> {
        let about = format!(
            "`{}` is {media_type} without text, {} bytes",
            self.path,
            content.len()
        );
        if content.len() > MAX_MEDIA {
            return Err(ToolError::failed(format!(
                "{about}. At most {MAX_MEDIA} can be shown; make a smaller copy if you can."
            )));
        }
        let name = Path::new(&self.path).file_name().unwrap_or_default();
        Ok(Output {
            media: vec![Attachment {
                name: name.to_string_lossy().into_owned(),
                media_type: media_type.to_owned(),
                content: content.into(),
            }],
            ..Output::trusted(format!("{about}."))
        })
    }

    fn page(&self, text: &str) -> Result<String, ToolError> {
        if text.is_empty() {
            return Ok("[The file is empty.]".to_owned());
        }
        let lines = || text.split_inclusive('\n').flat_map(pieces);
        let (first, total) = (self.offset.unwrap_or(1).max(1), lines().count());
        if first > total {
            return Err(ToolError::failed(format!(
                "`{}` has only {total} lines. Use a smaller offset.",
                self.path
            )));
        }
        let limit = self.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let (mut page, mut next) = (String::new(), first);
        for line in lines().skip(first - 1).take(limit) {
            if page.len() + line.len() > PAGE {
                break;
            }
            page += line;
            next += 1;
        }
        if next <= total {
            let last = next - 1;
            page += &format!("\n[Lines {first}-{last} of {total}. Go on with offset={next}.]");
        }
        Ok(page)
    }
}

/// By content, because a provider refuses an image that is not what it is said to be.
fn media_type(content: &[u8]) -> Option<&'static str> {
    match content {
        [b'%', b'P', b'D', b'F', b'-', ..] => Some(PDF),
        [0x89, b'P', b'N', b'G', ..] => Some("image/png"),
        [0xff, 0xd8, 0xff, ..] => Some("image/jpeg"),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some("image/gif"),
        [
            b'R',
            b'I',
            b'F',
            b'F',
            _,
            _,
            _,
            _,
            b'W',
            b'E',
            b'B',
            b'P',
            ..,
        ] => Some("image/webp"),
        _ => None,
    }
}
