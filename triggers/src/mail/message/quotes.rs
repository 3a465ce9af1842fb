//! Tells what a sender wrote from the earlier mail that their program quoted. In doubt, text stays.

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
static POINTS_BELOW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(below|in-?line|in (red|blue|green|bold|caps)|unten|ci-dessous|abajo|abaixo|sotto|hieronder)\b",
    )
});

/// Without the quote at its end. Answers between quoted lines, forwarded mail and signatures stay,
/// and so does everything if nothing else would.
pub fn trim(text: &str, is_reply: bool) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let history = unmarked_history(&lines).filter(|&start| {
        // Such history cannot be told from answers that were typed into it.
        is_reply
            && !lines[..start]
                .iter()
                .any(|line| POINTS_BELOW.is_match(line))
    });
    let kept = without_marked_tail(&lines[..history.unwrap_or(lines.len())], is_reply);
    let first_forward = lines.iter().position(|line| FORWARD.is_match(line));
    let forwards = first_forward.is_some_and(|at| {
        !lines[..at].iter().any(|line| is_quoted(line)) && history.is_none_or(|start| at < start)
    });
    match joined(&kept) {
        kept if kept.is_empty() || forwards => joined(&lines),
        kept => kept,
    }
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
        let start = if ORIGINAL.is_match(line) || starts_headers(&lines[at..]) {
            Some(at)
        } else {
            let is_specific = |line: &&str| ADDRESS_OR_TIME.is_match(line);
            attribution_start(&lines[..=at])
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

fn starts_headers(lines: &[&str]) -> bool {
    let block = lines.iter().take(8).take_while(|line| !is_blank(line));
    FROM_HEADER.is_match(lines[0].trim())
        && block
            .skip(2)
            .any(|line| SUBJECT_HEADER.is_match(line.trim()))
}

/// Drops the last block of `>` lines if only a signature follows it.
fn without_marked_tail<'a>(lines: &[&'a str], is_reply: bool) -> Vec<&'a str> {
    let end = lines.iter().rposition(|line| is_quoted(line));
    let (body, signature) = lines.split_at(end.map_or(0, |last| last + 1));
    let next = signature.iter().find(|line| !is_blank(line));
    if end.is_none() || next.is_some_and(|line| line.trim_end() != "--") {
        return lines.to_vec();
    }
    let last_own = (body.iter()).rposition(|line| !is_quoted(line) && !is_blank(line));
    let (own, quote) = body.split_at(last_own.map_or(0, |last| last + 1));
    let first_quoted = quote.iter().find(|line| !is_blank(line)).unwrap_or(&"");
    // A wrapped attribution can end on the ">" of its address, which then looks like a quote.
    let start = attribution_start(own).or_else(|| attribution_start(&body[..=own.len()]));
    let attributes_itself = ATTRIBUTION.is_match(first_quoted.trim_start_matches(['>', ' ']));
    // After "I get this error:", the quote is the sender's own.
    let is_introduced = own
        .last()
        .is_some_and(|line| line.trim_end().ends_with([':', '：']));
    match start {
        Some(start) => [without_blank_end(&own[..start.min(own.len())]), signature].concat(),
        None if attributes_itself || is_reply && !is_introduced => [own, signature].concat(),
        None => lines.to_vec(),
    }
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
