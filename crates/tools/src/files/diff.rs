//! Unified diffs of bounded size.

use std::time::Duration;

use nightdesk_core::text::cut_middle;
use similar::TextDiff;

pub const MAX_DIFF: usize = 64 * 1024;
pub const MAX_DIFFED_FILE: u64 = 4 << 20;

/// `None` stands for a file that does not exist.
pub fn unified(name: &str, old: Option<&[u8]>, new: Option<&[u8]>) -> String {
    let side = |content: Option<_>, prefix| match content {
        Some(_) => format!("{prefix}/{name}"),
        None => "/dev/null".to_owned(),
    };
    let (from, to) = (side(old, "a"), side(new, "b"));
    let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
    if [old, new]
        .into_iter()
        .any(|side| content_inspector::inspect(side).is_binary())
    {
        return format!("Binary files {from} and {to} differ\n");
    }
    let (old, new) = (String::from_utf8_lossy(old), String::from_utf8_lossy(new));
    let diff = TextDiff::configure()
        .timeout(Duration::from_secs(1))
        .diff_lines(&*old, &*new);
    let hunks = diff.unified_diff().to_string();
    format!("--- {from}\n+++ {to}\n{}", cut_middle(&hunks, MAX_DIFF))
}
