//! What a model is shown of an event's files: pictures, PDFs, and a line for each that cannot be read.

use super::context::Context;
use super::workspace;
use crate::event::Attachment;
use crate::facts::{Decided, output};
use crate::job::{FileTask, Job, Preview};
use crate::model::Media;
use crate::store::Op;

#[derive(Default)]
pub(super) struct Shown {
    pub media: Vec<Media>,
    /// One line for each file that cannot be read.
    pub unreadable: String,
    /// They store the pictures that had to be scaled.
    pub writes: Vec<Op>,
}

pub(super) fn show(run: &Context, files: &[Media]) -> Decided<Shown> {
    let (mut shown, mut lines) = (Shown::default(), Vec::new());
    let Some(model) = run.model() else {
        return Ok(shown);
    };
    for (file, content) in files
        .iter()
        .zip(workspace::contents(run, &Vec::from_iter(files))?)
    {
        let Some(content) = content else { continue };
        let original = Attachment {
            name: file.name.clone(),
            media_type: file.media_type.clone(),
            content: content.clone(),
        };
        let job = Job::Files(workspace::folder(run), FileTask::Preview(original));
        let preview = output!(run.facts, job, Preview).map_or_else(
            |error| Preview {
                media: None,
                unreadable: Some(error.to_string()),
            },
            Preview::clone,
        );
        let Some(taken) = preview.media.filter(|media| model.takes(&media.media_type)) else {
            let path = workspace::path_of(run, file);
            lines.extend(
                preview
                    .unreadable
                    .map(|why| format!("Cannot read `{path}`: {why}.")),
            );
            continue;
        };
        let mut media = Media {
            media_type: taken.media_type,
            ..file.clone()
        };
        if taken.content != content {
            (media.owner, media.blob) = (
                None,
                format!(
                    "scaled/{}-{}-{}",
                    run.row.id,
                    run.state.records,
                    shown.media.len()
                ),
            );
            shown.writes.push(Op::PutBlob {
                run: run.row.id,
                name: media.blob.clone(),
                content: taken.content,
            });
        }
        shown.media.push(media);
    }
    shown.unreadable = run.env.mask(&lines.join("\n"));
    Ok(shown)
}
