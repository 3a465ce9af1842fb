//! A run's first message: its task, its files, what was looked up for it, and the time.

use anyhow::Result;
use jiff::tz::TimeZone;
use nightdesk_core::model::Content;
use nightdesk_core::run::{cut_to_file, own_file};

use super::session::Session;
use crate::config::TriggerKind;

/// Each text with the most of it that the model is shown.
pub(super) struct Opening {
    pub task: String,
    pub task_bytes: usize,
    pub notes: String,
    pub notes_bytes: usize,
}

impl Opening {
    pub fn is_cut(&self) -> bool {
        self.task.len() > self.task_bytes || self.notes.len() > self.notes_bytes
    }

    /// Puts the files in place. What changes from run to run comes last, so that caches hit.
    pub async fn compose(self, run: &Session) -> Result<Content> {
        let mut text = fit(run, self.task, self.task_bytes, "task.txt").await?;
        let files = &run.state.arrival.files;
        if !files.is_empty() {
            if run.state.lineage.root == run.row.id
                || files.iter().any(|file| run.path_of(file) != file.name)
            {
                run.place_files(files).await?;
            }
            let paths = Vec::from_iter(files.iter().map(|file| run.path_of(file))).join(", ");
            let paths = run.mask(&paths);
            add_paragraph(
                &mut text,
                &format!("Files that came with it, in your workspace: {paths}"),
            );
        }
        add_paragraph(
            &mut text,
            &fit(run, self.notes, self.notes_bytes, "notes.txt").await?,
        );
        let now = run.desk.now().to_zoned_datetime(time_zone(run));
        add_paragraph(
            &mut text,
            &now.strftime("(It is %A, %Y-%m-%d %H:%M %Z.)").to_string(),
        );
        let shown = files.iter().filter(|file| run.is_shown(&file.media_type));
        Ok(Content {
            text,
            media: shown.cloned().collect(),
        })
    }
}

async fn fit(run: &Session, text: String, most: usize, name: &str) -> Result<String> {
    if text.len() <= most {
        return Ok(text);
    }
    let file = own_file(run.row.id, name);
    let shown = cut_to_file("text", &text, most, &file);
    run.write_file(file, text.into()).await?;
    Ok(shown)
}

/// The schedule's, or else the machine's.
fn time_zone(run: &Session) -> TimeZone {
    let next_slot = match run.trigger_config().map(|trigger| &trigger.kind) {
        Some(TriggerKind::Schedule(schedule)) => schedule.fire_times(run.desk.now(), 1).ok(),
        _ => None,
    };
    let zone = next_slot.and_then(|slots| Some(slots.first()?.time_zone().clone()));
    zone.unwrap_or_else(TimeZone::system)
}

pub(super) fn add_paragraph(text: &mut String, paragraph: &str) {
    if !paragraph.is_empty() {
        text.push_str(if text.is_empty() { "" } else { "\n\n" });
        text.push_str(paragraph);
    }
}
