//! `read_file`.

use std::path::Path;

use nightdesk_core::event::Attachment;
use nightdesk_core::tool::{Extent, Output, Reader, SideEffect, ToolError};
use nightdesk_host::workspace::Workspace;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Action, READ_FILE, blocking, content_types, file_error, page_bytes, pieces};
use crate::documents::{self, Format, Kind, PDF, Reading, Slot, Source, Text, Unreadable, limits};
use bytes::Bytes;
use nightdesk_core::text::excerpt;

#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    /// Relative to the workspace.
    pub path: String,
    /// The first line to give, counted from 1.
    pub offset: Option<usize>,
    /// How many lines to give.
    pub limit: Option<usize>,
    /// Start each line with its number and a tab, which are not in the file.
    pub line_numbers: Option<bool>,
}

impl Action for ReadFile {
    const NAME: &str = READ_FILE;
    const DESCRIPTION: &str = "Read a file in the workspace: text, a PDF, an Office document, a \
        spreadsheet or an image. A long file comes a page at a time.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(self, workspace: Workspace, reader: Reader) -> Result<Output, ToolError> {
        self.read(workspace, reader, Slot::if_free()).await
    }
}

impl ReadFile {
    pub async fn read(
        self,
        workspace: Workspace,
        reader: Reader,
        mut slot: Slot,
    ) -> Result<Output, ToolError> {
        let path = self.path.clone();
        let open = move || {
            content_types::open(&workspace, Path::new(&path))
                .map_err(|error| file_error(&path, &error))
        };
        let source = blocking(open).await?;
        let reading = documents::read_with(&source, &mut slot).await;
        drop(slot);
        match reading.map_err(|why| match why {
            Unreadable::Busy => Slot::put_off(),
            why => ToolError::failed(format!("Cannot read `{}`: {why}.", self.path)),
        })? {
            Reading::Picture(picture) => {
                self.without_text(attachment(&source, picture.media_type, picture.content))
            }
            Reading::Scan => self.without_text(attachment(&source, PDF, source.content.clone())),
            Reading::Text(text) => {
                let extent = text.extent();
                // A model that takes PDFs can look at the pages that have no text.
                let is_worth_a_look = extent != Extent::Whole
                    && source.content.len() <= limits::SHOWN_BYTES
                    && matches!(Kind::of(&source), Kind::Document(Format::Pdf));
                let media = Vec::from_iter(
                    is_worth_a_look.then(|| attachment(&source, PDF, source.content.clone())),
                );
                let page = blocking(move || self.page(&text, reader)).await?;
                Ok(Output {
                    extent,
                    media,
                    ..Output::trusted(page)
                })
            }
        }
    }

    fn without_text(&self, file: Attachment) -> Result<Output, ToolError> {
        let about = format!(
            "`{}` is {} without text, {} bytes",
            self.path,
            file.media_type,
            file.content.len()
        );
        if file.content.len() > limits::SHOWN_BYTES {
            return Err(ToolError::failed(format!(
                "{about}. At most {} can be shown; make a smaller copy if you can.",
                limits::SHOWN_BYTES
            )));
        }
        Ok(Output {
            extent: Extent::Partial(format!(
                "`{}` has no text, and the model cannot look at it",
                self.path
            )),
            media: vec![file],
            ..Output::trusted(format!("{about}."))
        })
    }

    fn page(&self, text: &Text, reader: Reader) -> Result<String, ToolError> {
        let (most, is_for_model) = (page_bytes(reader), reader != Reader::Workflow);
        if text.body.is_empty() {
            return Ok(if is_for_model {
                "[The file is empty.]"
            } else {
                ""
            }
            .to_owned());
        }
        let lines = || {
            text.body
                .split_inclusive('\n')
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
        let start: usize = lines().take(first - 1).map(str::len).sum();
        if let Some(place) = text
            .place_at(start)
            .filter(|_| is_for_model && !text.body[start..].starts_with("## "))
        {
            page = format!("[In {}:]\n", excerpt(place, 50));
        }
        let before = lines().take(first - 1);
        let mut ends = before.filter(|line| line.ends_with('\n')).count();
        for line in lines().skip(first - 1).take(limit) {
            // The pieces of a very long line share its number.
            let is_numbered =
                self.line_numbers == Some(true) && (next == first || page.ends_with('\n'));
            let number = if is_numbered {
                format!("{}\t", ends + 1)
            } else {
                String::new()
            };
            if page.len() + number.len() + line.len() > most && next > first {
                break;
            }
            page.extend([&number, line]);
            ends += usize::from(line.ends_with('\n'));
            next += 1;
        }
        if next <= total && is_for_model {
            let last = next - 1;
            page += &format!("\n[Lines {first}-{last} of {total}. Go on with offset={next}.]");
        }
        Ok(page)
    }
}

fn attachment(source: &Source, media_type: &str, content: Bytes) -> Attachment {
    Attachment {
        name: source.name.clone(),
        media_type: media_type.to_owned(),
        content,
    }
}
