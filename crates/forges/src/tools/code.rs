//! Reading diffs and files without a checkout.

use nightdesk_core::text::decode;
use nightdesk_core::tool::SideEffect;
use schemars::JsonSchema;
use serde::Deserialize;

use super::action::{Action, CallContext};
use crate::api::{Change, Content, FolderEntry, Patch};
use crate::diff::{self, Line};
use crate::error::{ForgeError, Result};

#[derive(Deserialize, JsonSchema)]
pub struct ReadDiff {
    /// By default, the pull request that this run is about.
    number: Option<u64>,
    /// Show only the files whose path starts so.
    #[serde(default)]
    path: String,
}

impl Action for ReadDiff {
    const NAME: &str = "diff";
    const DESCRIPTION: &str =
        "Read a pull request's diff. The numbers in the margin are lines of the new file.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let number = context.pull_to_read(self.number)?.number();
        let mut changes = context.items(context.api().changes(number).await?);
        changes.retain(|change| change.path.starts_with(&self.path));

        // The list comes first, so that it survives when a long diff is cut.
        let mut lines = vec![format!("Files changed: {}", changes.len())];
        lines.extend(changes.iter().map(summary));
        for change in &changes {
            lines.push(format!("\n=== {}", change.path));
            match &change.patch {
                Patch::Hunks(hunks) => lines.extend(diff::lines(hunks).map(numbered)),
                Patch::TooLarge => {
                    context.lacks("the forge gives no diff for a file with too many changes");
                    lines.push("(no diff: too large)".to_owned());
                }
                Patch::None => lines.push("(no diff: binary, too large, or only moved)".to_owned()),
            }
        }
        Ok(lines.join("\n"))
    }
}

fn summary(change: &Change) -> String {
    let from = change.old_path.as_ref();
    let from = from.map(|name| format!(" from {name}")).unwrap_or_default();
    let counts = match &change.patch {
        Patch::Hunks(hunks) => {
            let count = |sign| hunks.lines().filter(|line| line.starts_with(sign)).count();
            format!(", +{} -{}", count('+'), count('-'))
        }
        Patch::TooLarge | Patch::None => String::new(),
    };
    format!("{} ({}{from}{counts})", change.path, change.status)
}

/// Models count lines badly, and a review's comments are placed by line.
fn numbered(line: Line<'_>) -> String {
    match line.new {
        Some(number) => format!("{number:>5} {}", line.text),
        None if line.text.starts_with('@') => line.text.to_owned(),
        None => format!("      {}", line.text),
    }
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

impl Action for ReadFile {
    const NAME: &str = "file";
    const DESCRIPTION: &str = "Read a file of the repository, or list a folder.";
    const EFFECT: SideEffect = SideEffect::Read;

    async fn perform(&self, context: &CallContext<'_>) -> Result<String> {
        let reference = match &self.reference {
            Some(reference) => reference.clone(),
            None => context.revision().await?.commit,
        };
        let bytes = match context.api().content(&self.path, &reference).await? {
            Content::File(bytes) => bytes,
            Content::Folder(entries) => {
                let line = |entry: &FolderEntry| format!("{} ({})\n", entry.path, entry.kind);
                return Ok(context.items(entries).iter().map(line).collect());
            }
        };
        let text =
            decode(&bytes).ok_or_else(|| ForgeError::failed("the file is not text in UTF-8"))?;
        let skipped = self.from_line.unwrap_or(1).saturating_sub(1);
        Ok(text.split_inclusive('\n').skip(skipped).collect())
    }
}
