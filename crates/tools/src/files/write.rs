//! `write_file` and `edit_file`.

use std::io::ErrorKind;
use std::sync::{Mutex, PoisonError};

use nightdesk_core::text::cut_middle;
use nightdesk_core::tool::{Output, Reader, SideEffect, ToolError};
use nightdesk_host::disk::Space;
use nightdesk_host::workspace::Workspace;
use regex::bytes::{NoExpand, Regex};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::diff::{self, MAX_DIFFED_FILE};
use super::nearest::{Passage, nearest};
use super::{Action, MAX_FILE, blocking, file_error};

const MAX_PASSAGE: usize = 4_000;
/// Runs that share a workspace must not undo each other's edits.
static EDITING: Mutex<()> = Mutex::new(());

#[derive(Deserialize, JsonSchema)]
pub struct WriteFile {
    /// Relative to the workspace. Missing folders are made.
    path: String,
    content: String,
}

impl Action for WriteFile {
    const NAME: &str = "write_file";
    const DESCRIPTION: &str = "Make a file in the workspace, or replace all of one.";
    const EFFECT: SideEffect = SideEffect::Idempotent;

    async fn perform(self, workspace: Workspace, _: Reader) -> Result<Output, ToolError> {
        blocking(move || {
            let old = workspace.read(&self.path, MAX_DIFFED_FILE).ok();
            save(
                &workspace,
                &self.path,
                old.as_deref(),
                self.content.as_bytes(),
            )
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct EditFile {
    /// Relative to the workspace.
    path: String,
    /// The exact text to replace. It must occur once, unless replace_all is set.
    old: String,
    /// What to put in its place.
    new: String,
    /// Replace it wherever it occurs.
    replace_all: Option<bool>,
}

impl Action for EditFile {
    const NAME: &str = "edit_file";
    const DESCRIPTION: &str = "Replace a passage of a file in the workspace. Read the file first.";
    const EFFECT: SideEffect = SideEffect::Once;

    async fn perform(self, workspace: Workspace, _: Reader) -> Result<Output, ToolError> {
        blocking(move || {
            let _turn = EDITING.lock().unwrap_or_else(PoisonError::into_inner);
            let before = workspace.read(&self.path, MAX_FILE);
            let before = before.map_err(|error| file_error(&self.path, &error))?;
            let after = self.apply(&before).map_err(ToolError::failed)?;
            save(&workspace, &self.path, Some(&before), &after)
        })
        .await
    }
}

impl EditFile {
    /// Works on bytes, so that the rest of the file stays as it is, and keeps its line endings.
    fn apply(&self, content: &[u8]) -> Result<Vec<u8>, String> {
        if self.old.is_empty() {
            return Err("`old` is empty. Quote the text to replace.".to_owned());
        }
        let unix = |text: &str| text.replace("\r\n", "\n");
        let pattern = Regex::new(&regex::escape(&unix(&self.old)).replace('\n', r"\r?\n"))
            .map_err(|_| "`old` is too long. Replace a shorter passage.")?;
        if let Some((wide, 2)) = encoding_rs::Encoding::for_bom(content) {
            return Err(format!(
                "`{}` is in {}, which this tool cannot edit. Convert it, or replace all of it.",
                self.path,
                wide.name()
            ));
        }
        let first = pattern.find(content).ok_or_else(|| self.miss(content))?;
        let overlaps = pattern.is_match_at(content, first.start() + 1);
        let places = (pattern.find_iter(content).count()).max(1 + usize::from(overlaps));
        if places > 1 && self.replace_all != Some(true) {
            return Err(format!(
                "`old` occurs {places} times in `{}`. Add the lines around it, so that it occurs once, or set `replace_all`.",
                self.path
            ));
        }
        if places.saturating_mul(self.new.len()) as u64 > MAX_FILE {
            return Err(format!("The file would grow past {MAX_FILE} bytes."));
        }
        let first_line = content.split_inclusive(|byte| *byte == b'\n').next();
        let new = match first_line {
            Some([.., b'\r', b'\n']) => unix(&self.new).replace('\n', "\r\n"),
            _ => self.new.clone(),
        };
        let edited = pattern.replace_all(content, NoExpand(new.as_bytes()));
        Ok(edited.into_owned())
    }

    fn miss(&self, content: &[u8]) -> String {
        let advice = match nearest(&String::from_utf8_lossy(content), &self.old) {
            Some(Passage { line, text }) => format!(
                "Copy the text exactly, with its white space. The nearest passage starts at line {line}:\n{}",
                cut_middle(&text, MAX_PASSAGE)
            ),
            None => {
                "Read the file again and copy the text exactly, with its white space.".to_owned()
            }
        };
        format!("`old` is not in `{}`. {advice}", self.path)
    }
}

/// What a call of either tool would change.
pub fn preview(workspace: &Workspace, tool: &str, arguments: &Value) -> anyhow::Result<String> {
    if tool == WriteFile::NAME {
        let WriteFile { path, content } = WriteFile::deserialize(arguments)?;
        let old = match workspace.read(&path, MAX_DIFFED_FILE) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            old => Some(old?),
        };
        return Ok(diff::unified(
            &path,
            old.as_deref(),
            Some(content.as_bytes()),
        ));
    }
    let edit = EditFile::deserialize(arguments)?;
    let old = workspace.read(&edit.path, MAX_DIFFED_FILE)?;
    let new = edit.apply(&old).map_err(anyhow::Error::msg)?;
    Ok(diff::unified(&edit.path, Some(&old), Some(&new)))
}

fn save(
    workspace: &Workspace,
    path: &str,
    old: Option<&[u8]>,
    new: &[u8],
) -> Result<Output, ToolError> {
    if new.len() as u64 > MAX_FILE {
        return Err(ToolError::failed(format!(
            "`{path}` was not saved: it would have {} bytes, and the limit is {MAX_FILE}.",
            new.len()
        )));
    }
    let space = workspace.path().and_then(Space::at);
    if space.is_ok_and(|space| !space.has_room_for(new.len() as u64)) {
        return Err(ToolError::failed(format!(
            "`{path}` was not saved, as the disk is nearly full. Report that."
        )));
    }
    workspace
        .write(path, new)
        .map_err(|error| file_error(path, &error))?;
    Ok(Output {
        diff: (old != Some(new)).then(|| diff::unified(path, old, Some(new))),
        ..Output::trusted(format!("Saved `{path}`, {} bytes.", new.len()))
    })
}
