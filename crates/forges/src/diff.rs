//! Unified diffs: their files, and the numbers of their lines.

use crate::api::{Change, Patch};

/// A line of a patch.
pub struct Line<'a> {
    pub text: &'a str,
    /// Counts the `@@` lines so far.
    pub hunk: usize,
    pub old: Option<u64>,
    pub new: Option<u64>,
}

pub fn lines(hunks: &str) -> impl Iterator<Item = Line<'_>> {
    let (mut hunk, mut next_old, mut next_new) = (0, 0_u64, 0_u64);
    let take = |next: &mut u64| Some(std::mem::replace(next, next.saturating_add(1)));
    hunks.lines().map(move |text| {
        let (old, new) = match text.bytes().next() {
            Some(b'@') => {
                (hunk, next_old, next_new) = (hunk + 1, start(text, '-'), start(text, '+'));
                (None, None)
            }
            Some(b'\\') => (None, None),
            Some(b'-') => (take(&mut next_old), None),
            Some(b'+') => (None, take(&mut next_new)),
            _ => (take(&mut next_old), take(&mut next_new)),
        };
        Line {
            text,
            hunk,
            old,
            new,
        }
    })
}

fn start(header: &str, sign: char) -> u64 {
    let range = header.split_once(sign).map(|(_, range)| range);
    let start = range.and_then(|range| range.split([',', ' ']).next()?.parse().ok());
    start.unwrap_or_default()
}

/// The files in what `git diff` printed.
pub fn changes(diff: &str) -> Vec<Change> {
    let files = format!("\n{diff}");
    files.split("\ndiff --git ").skip(1).map(change).collect()
}

fn change(file: &str) -> Change {
    let (head, hunks) = file.split_at(file.find("\n@@ ").unwrap_or(file.len()));
    let field = |name: &str| head.lines().find_map(|line| line.strip_prefix(name));
    let moved = |verb: &str| {
        let [from, to] = ["from", "to"].map(|side| field(&format!("{verb} {side} ")).map(unquoted));
        from.zip(to)
    };
    let (status, old_path, path) = if let Some((from, to)) = moved("rename") {
        ("renamed", Some(from), to)
    } else if let Some((from, to)) = moved("copy") {
        ("copied", Some(from), to)
    } else {
        // The first line names the file twice, and so in two halves of one length.
        let names = head.lines().next().unwrap_or_default();
        let path = unquoted(names.get(..names.len() / 2).unwrap_or(names));
        let status = match (field("new file mode"), field("deleted file mode")) {
            (Some(_), _) => "added",
            (_, Some(_)) => "removed",
            _ => "modified",
        };
        let path = path.strip_prefix("a/").unwrap_or(&path).to_owned();
        (status, None, path)
    };
    Change {
        path,
        old_path,
        status: status.to_owned(),
        patch: match hunks.trim_matches('\n') {
            "" => Patch::None,
            hunks => Patch::Hunks(hunks.to_owned()),
        },
    }
}

/// Git writes an unusual name as a C string.
fn unquoted(name: &str) -> String {
    let Some(inner) = name.strip_prefix('"').and_then(|it| it.strip_suffix('"')) else {
        return name.to_owned();
    };
    let (mut rest, mut bytes) = (inner.as_bytes(), Vec::new());
    loop {
        let (byte, length) = match *rest {
            [] => return String::from_utf8_lossy(&bytes).into_owned(),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                (((a - b'0') << 6) | ((b - b'0') << 3) | (c - b'0'), 4)
            }
            // These letters stand for the bytes from 7 on.
            [b'\\', letter, ..] => {
                let control = (7..).zip(*b"abtnvfr").find(|(_, it)| *it == letter);
                (control.map_or(letter, |(byte, _)| byte), 2)
            }
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
