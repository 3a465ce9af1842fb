//! Finds what a person typed into their quote of our mail, as Outlook invites them to.

/// A request has far fewer lines than this, however it is wrapped.
const MAX_LINES: usize = 5000;
/// A line of fewer words may be anywhere in our mail by chance, as "yes" or an option's name is.
const DISTINCT_WORDS: usize = 3;

/// The `quoted` lines that say something other than `sent` does, whatever their wrapping and markup.
/// Links that hold `request` are ours, even if a mail filter has rewritten them, and are left out.
pub fn typed_lines(sent: &str, quoted: &[String], request: &str) -> Vec<String> {
    let sent_lines: Vec<_> = sent
        .lines()
        .map(|line| words(&without_links(line, request)))
        .collect();
    let (sent, mut next) = (sent_lines.concat(), 0);
    let mut typed = Vec::new();
    for line in quoted
        .iter()
        .take(MAX_LINES)
        .map(|line| without_links(line, request))
    {
        let words = words(&line);
        let is_distinct = words.len() >= DISTINCT_WORDS || sent_lines.contains(&words);
        let mut starts =
            (next..sent.len())
                .chain(0..next)
                .take(if is_distinct { sent.len() } else { 1 });
        match starts.find(|start| sent[*start..].starts_with(&words)) {
            Some(start) => next = start + words.len(),
            None if words.is_empty() => {}
            None => typed.push(line),
        }
    }
    typed
}

/// Also without those in angle brackets, which a mail program adds to a link's label.
fn without_links(line: &str, request: &str) -> String {
    let kept = line.split_whitespace().map(|word| match word.find("http") {
        Some(at) if word[..at].ends_with('<') => &word[..at - 1],
        Some(at) if word.contains(request) => &word[..at],
        _ => word,
    });
    kept.filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}

/// A tick or a cross is an answer too.
fn words(line: &str) -> Vec<String> {
    let is_mark = |c| matches!(c, '\u{2600}'..='\u{27bf}' | '\u{1f300}'..='\u{1faff}');
    let line = line.replace('\u{200b}', "").to_lowercase();
    let words = line.split(|c: char| !c.is_alphanumeric() && !is_mark(c));
    words
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}
