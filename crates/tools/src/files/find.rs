//! `list_files` and `search`.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use ignore::overrides::{Override, OverrideBuilder};
use nightdesk_core::text::excerpt;
use nightdesk_core::tool::{Extent, Output, Reader, SideEffect, ToolError};
use nightdesk_host::workspace::Workspace;
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::walk::Walk;
use super::{Action, blocking, content_types, file_error, page_bytes, pieces};
use crate::documents::{self, Kind, Reading, Slot, Source, Text, Unreadable, plain_text};

/// Bytes shown on each side of the start of a match.
const AROUND_MATCH: usize = 160;

#[derive(Deserialize, JsonSchema)]
pub struct ListFiles {
    /// A folder; by default the whole workspace.
    path: Option<String>,
}

impl Action for ListFiles {
    const NAME: &str = "list_files";
    const DESCRIPTION: &str = "List the files in the workspace, or below one folder, with sizes.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(self, workspace: Workspace, reader: Reader) -> Result<Output, ToolError> {
        blocking(move || {
            let (mut walk, mut report) = (walk(workspace, self.path, reader)?, Report::new(reader));
            while let Some((path, metadata)) = walk.next().filter(|_| !report.is_full) {
                report.add(&match metadata.file_type() {
                    kind if kind.is_dir() => format!("{}/", path.display()),
                    kind if kind.is_symlink() => format!("{} (link)", path.display()),
                    _ => format!("{} ({} bytes)", path.display(), metadata.len()),
                });
            }
            report.note("These are left out, as .gitignore names them", &walk.hidden);
            Ok(report.finish(walk, "There are no files."))
        })
        .await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// A regular expression; start it with (?i) to ignore case.
    pattern: String,
    /// A file or folder; by default the whole workspace.
    path: Option<String>,
    /// Only files that match, such as "*.py" or "src/**/*.{ts,tsx}". With a leading "!", all others.
    glob: Option<String>,
    /// How many lines to show before and after each match.
    #[schemars(range(max = 20))]
    context: Option<usize>,
}

impl Action for Search {
    const NAME: &str = "search";
    const DESCRIPTION: &str = "Find the lines of the workspace's text files and documents \
        that match a pattern, as path:line:text.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(self, workspace: Workspace, reader: Reader) -> Result<Output, ToolError> {
        let pattern = Regex::new(&self.pattern).map_err(|error| {
            ToolError::failed(format!(
                "{error}\nEscape special characters with a backslash."
            ))
        })?;
        let mut glob = OverrideBuilder::new(".");
        let glob = glob.add(
            self.glob
                .as_deref()
                .unwrap_or_default()
                .trim_start_matches("./"),
        );
        let glob = (glob.and_then(|glob| glob.build()))
            .map_err(|error| ToolError::failed(format!("Bad `glob`: {error}.")))?;
        let start = move || {
            Ok(Searching {
                pattern,
                glob,
                context: self.context.unwrap_or(0),
                start: PathBuf::from(self.path.as_deref().unwrap_or_default()),
                walk: walk(workspace, self.path, reader)?,
                report: Report::new(reader),
                without_text: Vec::new(),
                has_met_a_file: false,
            })
        };
        let (mut searching, mut slot) = (blocking(start).await?, Slot::if_free());
        loop {
            let document;
            (searching, document) = blocking(move || {
                let document = searching.until_a_document();
                Ok((searching, document))
            })
            .await?;
            let Some((path, source)) = document else {
                return Ok(searching.finish());
            };
            let reading = documents::read_with(&source, &mut slot).await;
            if matches!(reading, Err(Unreadable::Busy)) {
                return Err(Slot::put_off());
            }
            searching = blocking(move || {
                searching.look_in_document(&path, reading);
                Ok(searching)
            })
            .await?;
        }
    }
}

struct Searching {
    pattern: Regex,
    glob: Override,
    context: usize,
    /// A glob can be meant from here, or from the top of the workspace.
    start: PathBuf,
    walk: Walk,
    report: Report,
    without_text: Vec<PathBuf>,
    has_met_a_file: bool,
}

struct Line<'a> {
    number: usize,
    /// As `read_file` counts, for which a very long line is several.
    offset: usize,
    byte: usize,
    text: &'a str,
}

impl Searching {
    /// Goes on until it meets a file that another process has to turn into text.
    fn until_a_document(&mut self) -> Option<(PathBuf, Source)> {
        while let Some((path, metadata)) = self.walk.next().filter(|_| !self.report.is_full) {
            if !metadata.is_file() || !self.is_wanted(&path) {
                continue;
            }
            self.has_met_a_file = true;
            let source = content_types::open(&self.walk.workspace, &path);
            match source.map(|source| (Kind::of(&source), source)) {
                Ok((Kind::Text, source)) => self.look_in(&path, &plain_text(&source)),
                Ok((Kind::Document(_), source)) => return Some((path, source)),
                Ok(_) => self.without_text.push(path),
                Err(error) => self.report.miss(&path, &error.to_string()),
            }
        }
        None
    }

    fn look_in_document(&mut self, path: &Path, reading: Result<Reading, Unreadable>) {
        match reading {
            Ok(Reading::Text(text)) => self.look_in(path, &text),
            Ok(_) => self.report.miss(path, "it has no text, and may be a scan"),
            Err(Unreadable::Unsupported(_)) => self.without_text.push(path.to_owned()),
            Err(why) => self.report.miss(path, &why.to_string()),
        }
    }

    fn is_wanted(&self, path: &Path) -> bool {
        let paths = [path, path.strip_prefix(&self.start).unwrap_or(path)];
        let mut fits = paths
            .iter()
            .map(|it| !self.glob.matched(it, false).is_ignore());
        match self.glob.num_whitelists() {
            0 => fits.all(|fits| fits),
            _ => fits.any(|fits| fits),
        }
    }

    fn look_in(&mut self, path: &Path, text: &Text) {
        if let Extent::Partial(missing) = text.extent() {
            self.report.miss(path, &missing);
        }
        let (mut offset, mut byte) = (1, 0);
        let (mut before, mut after) = (VecDeque::new(), 0);
        for (number, whole) in (1..).zip(text.body.split_inclusive('\n')) {
            let line = Line {
                number,
                offset,
                byte,
                text: whole.trim_end_matches(['\r', '\n']),
            };
            if let Some(found) = self.pattern.find(line.text) {
                for earlier in before.drain(..) {
                    self.show(path, text, &earlier, None);
                }
                self.show(path, text, &line, Some(found.start()));
                after = self.context;
            } else if after > 0 {
                self.show(path, text, &line, None);
                after -= 1;
            } else {
                before.push_back(line);
                before.drain(..before.len().saturating_sub(self.context));
            }
            if self.report.is_full {
                return;
            }
            offset += pieces(whole, self.report.page).count();
            byte += whole.len();
        }
    }

    /// As in grep, a line that only stands near a match has dashes for colons.
    fn show(&mut self, path: &Path, text: &Text, line: &Line, found_at: Option<usize>) {
        let (page, start, whole) = (self.report.page, found_at.unwrap_or(0), line.text);
        let (around, place) = match self.report.reader {
            Reader::Model { .. } => (AROUND_MATCH.min(page / 4), text.place_at(line.byte)),
            Reader::Workflow => (whole.len(), None),
        };
        let from = whole.floor_char_boundary(start.saturating_sub(around));
        let to = whole.ceil_char_boundary(start + around);
        let before = &whole[..whole.ceil_char_boundary(start + 1)];
        let (number, offset) = (
            line.number,
            line.offset + pieces(before, page).skip(1).count(),
        );
        let [head, tail] = [from > 0, to < whole.len()].map(|cut| if cut { "…" } else { "" });
        let mut place = place.map_or(String::new(), |place| format!(" [{place}]"));
        place.extend((offset != number).then(|| format!(" [offset={offset}]")));
        let (mark, shown) = (found_at.map_or('-', |_| ':'), &whole[from..to]);
        self.report.add(&format!(
            "{}{mark}{number}{mark}{head}{shown}{tail}{place}",
            path.display()
        ));
    }

    fn finish(mut self) -> Output {
        let hidden = self.walk.hidden.iter().filter(|path| self.is_wanted(path));
        let unnamed = Vec::from_iter(self.walk.unopened.iter().chain(hidden).cloned());
        let report = &mut self.report;
        report.note(
            "These were not searched, as they are not text",
            &self.without_text,
        );
        report.note(
            "These were not searched, as `path` does not name them",
            &unnamed,
        );
        let is_all = self.report.notes.is_empty() && self.report.missed.is_empty();
        let nothing = match is_all {
            _ if !self.has_met_a_file && !self.glob.is_empty() => {
                "No file fits `glob`. Write several endings like \"*.{ts,tsx}\"."
            }
            true => "Nothing matches.",
            false => "No match in the files that were searched.",
        };
        self.report.finish(self.walk, nothing)
    }
}

fn walk(workspace: Workspace, path: Option<String>, reader: Reader) -> Result<Walk, ToolError> {
    let path = path.unwrap_or_default();
    Walk::below(workspace, Path::new(&path), reader).map_err(|error| file_error(&path, &error))
}

/// One page of lines, and what they leave out.
struct Report {
    reader: Reader,
    page: usize,
    text: String,
    is_full: bool,
    /// What should have been looked at, and could not be.
    missed: Vec<String>,
    /// For a model alone.
    notes: Vec<String>,
}

impl Report {
    const MAX_BYTES: usize = 32 << 20;

    fn new(reader: Reader) -> Self {
        Self {
            reader,
            page: page_bytes(reader),
            text: String::new(),
            is_full: false,
            missed: Vec::new(),
            notes: Vec::new(),
        }
    }

    fn add(&mut self, line: &str) {
        self.is_full |= self.text.len() + line.len() >= self.page.min(Self::MAX_BYTES);
        if !self.is_full {
            self.text.extend([line, "\n"]);
        }
    }

    fn note(&mut self, why: &str, paths: &[PathBuf]) {
        let names = Vec::from_iter(paths.iter().map(|path| path.to_string_lossy())).join(", ");
        if !names.is_empty() {
            self.notes
                .push(format!("[{why}: {}]", excerpt(&names, 300)));
        }
    }

    fn miss(&mut self, path: &Path, why: &str) {
        self.missed
            .push(format!("{} was not searched whole: {why}", path.display()));
    }

    fn finish(mut self, walk: Walk, nothing: &str) -> Output {
        if self.is_full || walk.is_late() {
            self.missed
                .insert(0, "there is more; narrow the call to see it".to_owned());
        }
        self.missed.extend(walk.unreadable);
        if self.reader != Reader::Workflow {
            if self.text.is_empty() && !self.is_full {
                self.text = nothing.to_owned() + if self.notes.is_empty() { "" } else { "\n" };
            }
            self.text += &self.notes.join("\n");
        }
        Output {
            extent: match self.missed.is_empty() {
                true => Extent::Whole,
                false => Extent::Partial(excerpt(&self.missed.join("; "), 1_000)),
            },
            ..Output::trusted(self.text)
        }
    }
}
