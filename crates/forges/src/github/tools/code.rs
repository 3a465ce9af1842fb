//! Reading diffs and files without a checkout.

use nightdesk_core::text::decode;
use nightdesk_core::tool::SideEffect;
use nightdesk_core::units::Size;
use nightdesk_host::http;
use reqwest::header::CONTENT_TYPE;
use schemars::JsonSchema;
use serde::Deserialize;

use super::action::{Action, CallContext};
use crate::github::GitHubError;
use crate::github::api::Result;

const MAX_FILE: Size = Size(4 << 20);
/// GitHub lists no more than these, and does not say when there are more.
const MAX_CHANGES: usize = 3000;
const MAX_ENTRIES: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct ReadDiff {
    /// By default, the pull request that this run is about.
    number: Option<u64>,
    /// Show only the files whose path starts so.
    #[serde(default)]
    path: String,
}

#[derive(Deserialize)]
struct Change {
    filename: String,
    previous_filename: Option<String>,
    status: String,
    additions: u64,
    deletions: u64,
    patch: Option<String>,
}

impl Action for ReadDiff {
    const NAME: &str = "github_diff";
    const DESCRIPTION: &str =
        "Read a pull request's diff. The numbers in the margin are lines of the new file.";
    const EFFECT: SideEffect = SideEffect::Read;

    /// File by file, because GitHub refuses a large diff as a whole.
    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let number = context.number_to_read(self.number)?;
        let request = context.repository.at(&format!("pulls/{number}/files"));
        let mut changes: Vec<Change> = request.list().await?;
        if changes.len() >= MAX_CHANGES {
            context.lacks(format!("GitHub lists only the first {MAX_CHANGES} files"));
        }
        changes.retain(|change| change.filename.starts_with(&self.path));

        // The list comes first, so that it survives when a long diff is cut.
        let mut lines = vec![format!("Files changed: {}", changes.len())];
        lines.extend(changes.iter().map(Change::summary));
        for change in &changes {
            lines.push(format!("\n=== {}", change.filename));
            match &change.patch {
                Some(patch) => lines.extend(numbered(patch)),
                None if change.additions + change.deletions > 0 => {
                    context.lacks("GitHub gives no diff for a file with too many changes");
                    lines.push("(no diff: too large)".to_owned());
                }
                None => lines.push("(no diff: binary, too large, or only moved)".to_owned()),
            }
        }
        Ok(lines.join("\n"))
    }
}

impl Change {
    fn summary(&self) -> String {
        let from = self.previous_filename.as_ref();
        let from = from.map(|name| format!(" from {name}")).unwrap_or_default();
        format!(
            "{} ({}{from}, +{} -{})",
            self.filename, self.status, self.additions, self.deletions
        )
    }
}

/// Models count lines badly, and a review's comments are placed by line.
fn numbered(patch: &str) -> impl Iterator<Item = String> {
    let mut next = 0_u64;
    patch.lines().map(move |line| {
        if line.starts_with("@@") {
            let start = line.split_once('+').map(|(_, range)| range);
            let start = start.and_then(|range| range.split([',', ' ']).next()?.parse().ok());
            next = start.unwrap_or_default();
            line.to_owned()
        } else if line.starts_with(['-', '\\']) {
            format!("      {line}")
        } else {
            let number = next;
            next = next.saturating_add(1);
            format!("{number:>5} {line}")
        }
    })
}

#[derive(Deserialize, JsonSchema)]
pub struct ReadFile {
    /// From the repository's root; empty for the root itself.
    path: String,
    /// A branch, tag or commit; by default, the commit that this run is about.
    #[serde(rename = "ref")]
    reference: Option<String>,
    /// Skip the lines before this one.
    from_line: Option<usize>,
}

#[derive(Deserialize)]
struct FolderEntry {
    path: String,
    #[serde(rename = "type")]
    kind: String,
}

impl Action for ReadFile {
    const NAME: &str = "github_file";
    const DESCRIPTION: &str = "Read a file of the repository, or list a folder.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let reference = match &self.reference {
            Some(reference) => reference.clone(),
            None => context.revision().await?.commit,
        };
        let request = context.repository.at(&format!("contents/{}", self.path));
        let request = request
            .query("ref", reference)
            .accept("application/vnd.github.raw+json");
        let response = request.open().await?;
        let content_type = response.headers().get(CONTENT_TYPE);
        let is_json = content_type.is_some_and(|it| it.as_bytes().starts_with(b"application/json"));

        let body = http::read_body(response, MAX_FILE.0).await?;
        if !body.is_whole {
            return Err(GitHubError::Failed(format!(
                "the file is larger than {MAX_FILE}"
            )));
        }
        if is_json && let Ok(entries) = serde_json::from_slice::<Vec<FolderEntry>>(&body.bytes) {
            if entries.len() >= MAX_ENTRIES {
                context.lacks(format!("GitHub lists only the first {MAX_ENTRIES} entries"));
            }
            let line = |entry: &FolderEntry| format!("{} ({})\n", entry.path, entry.kind);
            return Ok(entries.iter().map(line).collect());
        }
        let text = decode(&body.bytes)
            .ok_or_else(|| GitHubError::failed("the file is not text in UTF-8"))?;
        let skipped = self.from_line.unwrap_or(1).saturating_sub(1);
        Ok(text.split_inclusive('\n').skip(skipped).collect())
    }
}
