//! Tells what a sender wrote from the earlier mail that their program quoted. In doubt, text stays.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::pattern;

/// Over this many lines a program may wrap "On Monday, Ann wrote:".
const MAX_ATTRIBUTION_LINES: usize = 4;
const MAX_ATTRIBUTION_BYTES: usize = 500;

const WROTE: &str = "wrote|schrieb|écrit|escribió|escreveu|scritto|schreef|geschreven|skrev|napisał|napsal|kirjoitti|написал|пише|写道|寫道|작성";

static ATTRIBUTION: LazyLock<Regex> = LazyLock::new(|| {
    let dated = format!(
        r"(-* ?(On|At|Le|Am|El|Il|Op|Em|Den|Dnia|W dniu|Dne|在) |\d+[ ./-]|\S+, \d).*({WROTE}).*(:|：|--)"
    );
    let named = format!(r"[^<@]+<.*@.*>.* ({WROTE}).*:");
    let bare = r"\d{4}[-/年]\d.*<.*@.*>:?";
    pattern(&format!("^({dated}|{named}|{bare})$"))
});
static ORIGINAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^\*?-{2,} ?(original message|ursprüngliche nachricht|mensaje original|message d'origine|messaggio originale|mensagem original|oorspronkelijk bericht|原始邮件) ?-{2,}\*?$",
    )
});
static FORWARD: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^[> ]*(-{2,} ?(forwarded message|weitergeleitete nachricht|message transféré|mensaje reenviado|messaggio inoltrato|mensagem encaminhada|doorgestuurd bericht)|begin forwarded message|anfang der weitergeleiteten nachricht|début du message (transféré|réexpédié))",
    )
});
static FROM_HEADER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\*?(From|Von|De|Da|Van|Från|Fra|Od|От|发件人|差出人) ?[:：]"));
static SUBJECT_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\*?(Subject|Betreff|Objet|Asunto|Assunto|Oggetto|Onderwerp|Ämne|Emne|Temat|Тема|主题|件名)\s?[:：]",
    )
});
/// A program's attribution has one; "On 4 May the landlord wrote:" is a person's.
static ADDRESS_OR_TIME: LazyLock<Regex> = LazyLock::new(|| pattern(r"@|\d:\d\d"));

/// A body in two parts.
pub struct Split {
    pub own: String,
    /// With its attribution. Its sender may have typed into it.
    pub quoted: String,
}

/// Takes off the quote at the end. Answers between quoted lines, forwarded mail and signatures are
/// the sender's own, and so is everything if nothing else would be.
pub fn split(text: &str, is_reply: bool) -> Option<Split> {
    let lines: Vec<&str> = text.lines().collect();
    let history = unmarked_history(&lines).filter(|_| is_reply);
    let first_forward = lines.iter().position(|line| FORWARD.is_match(line));
    let forwards = first_forward.is_some_and(|at| {
        !lines[..at].iter().any(|line| is_quoted(line)) && history.is_none_or(|start| at < start)
    });
    let (body, unmarked) = lines.split_at(history.unwrap_or(lines.len()));
    let marked = marked_tail(body, is_reply).unwrap_or(0..0);
    let own = joined(&[&body[..marked.start], &body[marked.end..]].concat());
    let quoted = joined(&[&body[marked], unmarked].concat());
    (!forwards && !own.is_empty() && !quoted.is_empty()).then_some(Split { own, quoted })
}

/// What each of the quoted mails says, without the lines that only say who wrote it and when.
/// A signature is a passage of its own.
pub(super) fn passages(quoted: &str) -> Vec<String> {
    let (depths, lines): (Vec<usize>, Vec<&str>) = quoted.lines().map(unquoted).unzip();
    let goes_on = |a: &usize, b: &usize| depths[*a] == depths[*b] && lines[*b].trim() != "--";
    let mut texts = Vec::new();
    for mail in mails(&lines) {
        let mail: Vec<usize> = mail.filter(|at| !is_blank(lines[*at])).collect();
        for level in mail.chunk_by(goes_on) {
            texts.push(level.iter().flat_map(|at| [lines[*at], "\n"]).collect());
        }
    }
    texts
}

/// The lines of the mail that `text` answers, as it quotes them. [`own_words`] has none of them.
pub fn answered_lines(text: &str) -> Vec<String> {
    let lines: Vec<&str> = text.lines().collect();
    let (body, history) = lines.split_at(unmarked_history(&lines).unwrap_or(lines.len()));
    let quoted = body.iter().filter(|line| is_quoted(line)).chain(history);
    let lines: Vec<&str> = quoted.map(|line| unquoted(line).1).collect();
    let says_something =
        |mail: &&[&str]| mail.iter().any(|line| line.contains(char::is_alphanumeric));
    let latest = mails(&lines)
        .into_iter()
        .map(|mail| &lines[mail])
        .find(says_something);
    latest
        .unwrap_or_default()
        .iter()
        .map(|line| (*line).to_owned())
        .collect()
}

/// How deep a line is quoted, and the line without its marks.
fn unquoted(line: &str) -> (usize, &str) {
    let bare = line.trim_start_matches(['>', ' ', '\t', '\u{feff}']);
    (line[..line.len() - bare.len()].matches('>').count(), bare)
}

/// The stretches of a quote between its attributions.
fn mails(lines: &[&str]) -> Vec<Range<usize>> {
    let (mut mails, mut start, mut at) = (Vec::new(), 0, 0);
    while at < lines.len() {
        let attribution = match headers_length(&lines[at..]) {
            Some(length) => Some(at..at + length),
            None if ORIGINAL.is_match(lines[at].trim()) => Some(at..at + 1),
            None => attribution_start(&lines[start..=at]).map(|from| start + from..at + 1),
        };
        at = attribution.as_ref().map_or(at + 1, |lines| lines.end);
        if let Some(attribution) = attribution {
            mails.push(start..attribution.start);
            start = at;
        }
    }
    mails.push(start..lines.len());
    mails
}

/// Without anything quoted, wherever it stands: a decision must not be read from our own question.
pub fn own_words(text: &str) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let lines = &lines[..unmarked_history(&lines).unwrap_or(lines.len())];
    let mut kept = Vec::new();
    for line in lines {
        if is_quoted(line) {
            kept.truncate(without_blank_end(&kept).len());
            kept.truncate(attribution_start(&kept).unwrap_or(kept.len()));
        } else {
            kept.push(*line);
        }
    }
    joined(&kept)
}

/// Where an earlier mail starts that is not marked with `>`, as Outlook writes it.
fn unmarked_history(lines: &[&str]) -> Option<usize> {
    for (at, line) in lines.iter().map(|line| line.trim()).enumerate() {
        let start = if ORIGINAL.is_match(line) || headers_length(&lines[at..]).is_some() {
            Some(at)
        } else {
            let is_specific = |line: &&str| ADDRESS_OR_TIME.is_match(line);
            attribution_start(&lines[..=at])
                .filter(|_| !(is_quoted(line) && starts_with_attribution(&[line])))
                .filter(|&from| lines[from..=at].iter().any(is_specific))
        };
        let Some(start) = start else { continue };
        let mut body = lines[at + 1..].iter().filter(|line| !is_blank(line));
        let is_header = |line: &&&str| !is_quoted(line) && line.contains(": ");
        if body
            .find(|line| !is_header(line))
            .is_some_and(|line| is_quoted(line))
        {
            return None;
        }
        let is_rule = |line: &str| line.trim().chars().all(|c| c == '_' || c == '-');
        return Some(
            lines[..start]
                .iter()
                .rposition(|line| !is_rule(line))
                .map_or(0, |own| own + 1),
        );
    }
    None
}

/// How many of these lines are a block of headers, from "From:" to "Subject:".
fn headers_length(lines: &[&str]) -> Option<usize> {
    if !FROM_HEADER.is_match(lines[0].trim()) {
        return None;
    }
    let block = lines.iter().take(8).take_while(|line| !is_blank(line));
    let subject = (block.skip(2)).position(|line| SUBJECT_HEADER.is_match(line.trim()))?;
    Some(subject + 3)
}

/// The last block of `>` lines with its attribution, if only a signature follows it.
fn marked_tail(lines: &[&str], is_reply: bool) -> Option<Range<usize>> {
    let (body, signature) = lines.split_at(lines.iter().rposition(|line| is_quoted(line))? + 1);
    let next = signature.iter().find(|line| !is_blank(line));
    if next.is_some_and(|line| line.trim_end() != "--") {
        return None;
    }
    let last_own = (body.iter()).rposition(|line| !is_quoted(line) && !is_blank(line));
    let (own, quote) = body.split_at(last_own.map_or(0, |last| last + 1));
    let attributes_itself = starts_with_attribution(quote);
    // A wrapped attribution can end on the ">" of its address, which then looks like a quote.
    let wrapped = || attribution_start(&body[..=own.len()]).filter(|_| !attributes_itself);
    let start = attribution_start(own).or_else(wrapped);
    // After "I get this error:", the quote is the sender's own.
    let is_introduced = own
        .last()
        .is_some_and(|line| line.trim_end().ends_with([':', '：']));
    match start {
        Some(start) => Some(without_blank_end(&own[..start.min(own.len())]).len()..body.len()),
        None if attributes_itself || is_reply && !is_introduced => Some(own.len()..body.len()),
        None => None,
    }
}

/// Whether the attribution stands inside the quote, as Apple Mail writes it.
fn starts_with_attribution(quote: &[&str]) -> bool {
    let bare = quote.iter().map(|line| unquoted(line).1);
    let first: Vec<&str> = bare
        .skip_while(|line| is_blank(line))
        .take(MAX_ATTRIBUTION_LINES)
        .collect();
    (0..first.len()).any(|end| attribution_start(&first[..=end]) == Some(0))
}

/// Where the attribution starts that these lines end with.
fn attribution_start(lines: &[&str]) -> Option<usize> {
    if !lines.last()?.trim_end().ends_with([':', '：', '-', '>']) {
        return None;
    }
    let mut sentence = String::new();
    for (at, line) in lines.iter().enumerate().rev().take(MAX_ATTRIBUTION_LINES) {
        if is_blank(line) || sentence.len() + line.len() > MAX_ATTRIBUTION_BYTES {
            break;
        }
        sentence = format!("{} {sentence}", line.trim());
        if !is_quoted(line) && ATTRIBUTION.is_match(sentence.trim_end()) {
            return Some(at);
        }
    }
    None
}

fn without_blank_end<'a, 'b>(lines: &'a [&'b str]) -> &'a [&'b str] {
    let last = lines.iter().rposition(|line| !is_blank(line));
    &lines[..last.map_or(0, |last| last + 1)]
}

fn joined(lines: &[&str]) -> String {
    lines.join("\n").trim().to_owned()
}

fn is_quoted(line: &str) -> bool {
    line.starts_with('>')
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}
