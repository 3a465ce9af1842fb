//! A run's first message: its task, its files, what was looked up for it, and the time.

use super::attachments::Shown;
use super::context::Context;
use super::screening::or_return;
use super::workspace;
use crate::facts::Decided;
use crate::job::JobError;
use crate::model::{Content, Media};
use crate::policy::Source;
use crate::run::{cut_to_file, own_file};

/// Each text with the most of it that the model is shown.
pub(super) struct Opening<'a> {
    pub task: String,
    pub task_bytes: usize,
    pub notes: String,
    pub notes_bytes: usize,
    /// Those that came with the thread's earlier events.
    pub earlier_files: &'a [Media],
    pub shown: &'a Shown,
}

impl Opening<'_> {
    pub fn is_cut(&self) -> bool {
        self.task.len() > self.task_bytes || self.notes.len() > self.notes_bytes
    }

    /// Puts the files in place. What changes from run to run comes last, so that caches hit.
    pub fn compose(self, run: &Context) -> Decided<Result<Content, JobError>> {
        let mut text = or_return!(fit(run, self.task, self.task_bytes, "task.txt")?);
        let (files, lineage) = (&run.state.arrival.files, &run.state.lineage);
        // A child or a continuation may find them there, and changed.
        let is_first = lineage.ancestors.is_empty() && lineage.continuations == 0;
        if is_first
            || files
                .iter()
                .any(|file| workspace::path_of(run, file) != file.name)
        {
            or_return!(workspace::place_files(run, files)?);
        }
        let earlier = renamed_apart(self.earlier_files, files);
        or_return!(workspace::place_files(run, &earlier)?);
        for (heading, files) in [
            ("Files that came with it", files),
            ("Files from earlier in this thread", &earlier),
        ] {
            let paths =
                Vec::from_iter(files.iter().map(|file| workspace::path_of(run, file))).join(", ");
            if !paths.is_empty() {
                add_paragraph(
                    &mut text,
                    &format!("{heading}, in your workspace: {}", run.env.mask(&paths)),
                );
            }
        }
        add_paragraph(&mut text, &self.shown.unreadable);
        add_paragraph(
            &mut text,
            &or_return!(fit(run, self.notes, self.notes_bytes, "notes.txt")?),
        );
        let zone = match run.trigger().map(|trigger| &trigger.source) {
            Some(Source::Schedule {
                time_zone: Some(zone),
                ..
            }) => zone,
            _ => &run.policy.daemon.time_zone,
        };
        let now = run.env.now.to_zoned_datetime(zone.clone());
        add_paragraph(
            &mut text,
            &now.strftime("(It is %A, %Y-%m-%d %H:%M %Z.)").to_string(),
        );
        Ok(Ok(Content {
            text,
            media: self.shown.media.clone(),
        }))
    }
}

/// Of files with the same name, the newest keeps it.
fn renamed_apart(earlier: &[Media], own: &[Media]) -> Vec<Media> {
    let mut apart: Vec<Media> = Vec::new();
    for file in earlier.iter().rev() {
        let mut file = file.clone();
        while own
            .iter()
            .chain(&apart)
            .any(|other| other.name == file.name)
        {
            file.name.insert_str(0, "earlier-");
        }
        apart.insert(0, file);
    }
    apart
}

fn fit(run: &Context, text: String, most: usize, name: &str) -> Decided<Result<String, JobError>> {
    if text.len() <= most {
        return Ok(Ok(text));
    }
    let file = own_file(run.row.id, name);
    let shown = cut_to_file("text", &text, most, &file);
    Ok(workspace::write(run, vec![(file, text.into())])?.map(|()| shown))
}

pub(super) fn add_paragraph(text: &mut String, paragraph: &str) {
    if !paragraph.is_empty() {
        text.push_str(if text.is_empty() { "" } else { "\n\n" });
        text.push_str(paragraph);
    }
}
