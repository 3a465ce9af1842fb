//! `list_files` and `search`.

use std::collections::VecDeque;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use cap_std::fs::{Dir, Metadata};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Action, MAX_FILE, PAGE, blocking, decode, pieces, trouble};
use crate::tools::workspace::{entries, read_file};
use crate::tools::{Effect, Output, ToolError, Workspace};

/// Folders that are entered only when a call names them.
const BULKY: [&str; 6] = [
    Workspace::OWN,
    ".git",
    "node_modules",
    "target",
    ".venv",
    "__pycache__",
];
/// A blocking task cannot be cancelled, so it watches the time itself.
const PATIENCE: Duration = Duration::from_secs(30);
/// Bytes shown on each side of the start of a match.
const AROUND_MATCH: usize = 160;

#[derive(Deserialize, JsonSchema)]
pub struct ListFiles {
    /// A folder; by default the whole workspace.
    path: Option<String>,
}

#[async_trait]
impl Action for ListFiles {
    const NAME: &str = "list_files";
    const DESCRIPTION: &str = "List the files in the workspace, or below one folder, with sizes.";
    const EFFECT: Effect = Effect::Read;

    async fn perform(self, workspace: Workspace) -> Result<Output, ToolError> {
        let describe = |_: &Dir, path: &Path, metadata: &Metadata| {
            vec![match metadata.file_type() {
                kind if kind.is_dir() => format!("{}/", path.display()),
                kind if kind.is_symlink() => format!("{} (link)", path.display()),
                _ => format!("{} ({} bytes)", path.display(), metadata.len()),
            }]
        };
        blocking(move || report(&workspace, self.path, "There are no files.", describe)).await
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct Search {
    /// A regular expression; start it with (?i) to ignore case.
    pattern: String,
    /// A file or folder; by default the whole workspace.
    path: Option<String>,
}

#[async_trait]
impl Action for Search {
    const NAME: &str = "search";
    const DESCRIPTION: &str =
        "Find the lines of the workspace's text files that match a pattern, as path:line:text.";
    const EFFECT: Effect = Effect::Read;

    async fn perform(self, workspace: Workspace) -> Result<Output, ToolError> {
        blocking(move || {
            let pattern = Regex::new(&self.pattern).map_err(|error| {
                ToolError::failed(format!(
                    "{error}\nEscape special characters with a backslash."
                ))
            })?;
            report(
                &workspace,
                self.path,
                "Nothing matches.",
                |root, path, metadata| {
                    let content = metadata.is_file().then(|| read_file(root, path, MAX_FILE));
                    match content {
                        Some(Ok(content)) => {
                            matches(&pattern, path, &decode(&content).unwrap_or_default())
                        }
                        Some(Err(error)) => {
                            vec![format!("[{} was not searched: {error}]", path.display())]
                        }
                        None => Vec::new(),
                    }
                },
            )
        })
        .await
    }
}

/// Line numbers are those that `read_file` takes as its offset.
fn matches(pattern: &Regex, path: &Path, text: &str) -> Vec<String> {
    let (mut found, mut size, mut number) = (Vec::new(), 0, 1);
    for whole in text.split_inclusive('\n') {
        let line = whole.trim_end_matches(['\r', '\n']);
        if let Some(start) = pattern.find(line).map(|found| found.start()) {
            let from = line.floor_char_boundary(start.saturating_sub(AROUND_MATCH));
            let shown = &line[from..line.ceil_char_boundary(start + AROUND_MATCH)];
            let skipped = pieces(&line[..line.ceil_char_boundary(start + 1)])
                .skip(1)
                .count();
            found.push(format!("{}:{}:{shown}", path.display(), number + skipped));
            size += shown.len() + 1;
            if size > PAGE {
                break;
            }
        }
        number += pieces(whole).count();
    }
    found
}

/// One page of what `describe` says of each thing below `path`. The walk is breadth first, so that
/// a page that is cut short still shows the top.
fn report(
    workspace: &Workspace,
    path: Option<String>,
    nothing: &str,
    describe: impl Fn(&Dir, &Path, &Metadata) -> Vec<String>,
) -> Result<Output, ToolError> {
    let path = path.unwrap_or_default();
    let (root, mut pending) = start(workspace, &path).map_err(|error| trouble(&path, &error))?;
    let (mut page, began) = (String::new(), Instant::now());
    while let Some((path, metadata)) = pending.pop_front() {
        let mut lines = describe(&root, &path, &metadata).into_iter().peekable();
        while let Some(line) = lines.next_if(|line| page.len() + line.len() < PAGE) {
            page = page + &line + "\n";
        }
        if lines.peek().is_some() || began.elapsed() > PATIENCE {
            return Ok(Output::trusted(
                page + "[There is more. Narrow the call to see it.]",
            ));
        }
        if metadata.is_dir() && !BULKY.iter().any(|name| path.ends_with(name)) {
            pending.extend(entries(&root, &path).unwrap_or_default());
        }
    }
    Ok(Output::trusted(if page.is_empty() {
        nothing
    } else {
        &page
    }))
}

fn start(workspace: &Workspace, path: &str) -> io::Result<(Dir, VecDeque<(PathBuf, Metadata)>)> {
    let root = workspace.open()?;
    let parts = workspace.relative(Path::new(path)).components();
    let path: PathBuf = parts.filter(|part| *part != Component::CurDir).collect();
    let first = match root.metadata(Path::new(".").join(&path))? {
        metadata if metadata.is_dir() => entries(&root, &path)?,
        metadata => vec![(path, metadata)],
    };
    Ok((root, first.into()))
}
