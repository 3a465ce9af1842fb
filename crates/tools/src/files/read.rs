//! `read_file`.

use std::path::Path;

use async_trait::async_trait;
use nightdesk_core::event::Attachment;
use nightdesk_core::tool::{Extent, Output, Reader, SideEffect, ToolError};
use nightdesk_host::workspace::Workspace;
use schemars::JsonSchema;
use serde::Deserialize;

use super::convert::{self, Format};
use super::document::{Kind, PDF, plain_text};
use super::{Action, READ_FILE, blocking, page_bytes, pieces, size_limit, trouble};

/// Providers refuse larger images.
const MAX_MEDIA: usize = 3_750_000;

#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    /// Relative to the workspace.
    pub path: String,
    /// The first line to give, counted from 1.
    pub offset: Option<usize>,
    /// How many lines to give.
    pub limit: Option<usize>,
}

#[async_trait]
impl Action for ReadFile {
    const NAME: &str = READ_FILE;
    const DESCRIPTION: &str = "Read a file in the workspace: text, a PDF, a spreadsheet or an \
        image. A long file comes a page at a time.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(self, workspace: Workspace, reader: Reader) -> Result<Output, ToolError> {
        self.read(workspace, reader).await
    }
}

impl ReadFile {
    pub async fn read(self, workspace: Workspace, reader: Reader) -> Result<Output, ToolError> {
        let path = self.path.clone();
        let read = move || {
            let limit = size_limit(Path::new(&path));
            workspace
                .read(&path, limit)
                .map_err(|error| trouble(&path, &error))
        };
        let content = blocking(read).await?;
        let kind = Kind::of(Path::new(&self.path), &content);
        let (text, extent) = match kind {
            Kind::Text => plain_text(&content),
            Kind::Image(image) => return self.without_text(image, content),
            Kind::Document(format) => {
                convert::to_text(format, &content).await.map_err(|error| {
                    ToolError::failed(format!("Cannot read `{}`: {error:#}.", self.path))
                })?
            }
            Kind::Binary => {
                return Err(ToolError::failed(format!(
                    "`{}` is a binary file of {} bytes, which this tool cannot show.",
                    self.path,
                    content.len()
                )));
            }
        };
        let is_pdf = kind == Kind::Document(Format::Pdf);
        if is_pdf && text.is_empty() {
            return self.without_text(PDF, content);
        }
        // A model that takes PDFs can look at the pages that have no text.
        let is_worth_a_look = is_pdf && extent != Extent::Whole && content.len() <= MAX_MEDIA;
        let media = Vec::from_iter(is_worth_a_look.then(|| self.attachment(PDF, content)));
        let page = blocking(move || self.page(&text, reader)).await?;
        Ok(Output {
            extent,
            media,
            ..Output::trusted(page)
        })
    }

    fn without_text(&self, media_type: &str, content: Vec<u8>) -> Result<Output, ToolError> {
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
        Ok(Output {
            extent: Extent::Partial(format!(
                "`{}` has no text, and the model cannot look at it",
                self.path
            )),
            media: vec![self.attachment(media_type, content)],
            ..Output::trusted(format!("{about}."))
        })
    }

    fn attachment(&self, media_type: &str, content: Vec<u8>) -> Attachment {
        let name = Path::new(&self.path).file_name().unwrap_or_default();
        Attachment {
            name: name.to_string_lossy().into_owned(),
            media_type: media_type.to_owned(),
            content: content.into(),
        }
    }

    fn page(&self, text: &str, reader: Reader) -> Result<String, ToolError> {
        let (most, is_for_model) = (page_bytes(reader), reader != Reader::Workflow);
        if text.is_empty() {
            return Ok(if is_for_model {
                "[The file is empty.]"
            } else {
                ""
            }
            .to_owned());
        }
        let lines = || {
            text.split_inclusive('\n')
                .flat_map(|line| pieces(line, most))
        };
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
            if page.len() + line.len() > most {
                break;
            }
            page += line;
            next += 1;
        }
        if next <= total && is_for_model {
            let last = next - 1;
            page += &format!("\n[Lines {first}-{last} of {total}. Go on with offset={next}.]");
        }
        Ok(page)
    }
}
