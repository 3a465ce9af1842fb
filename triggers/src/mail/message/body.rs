//! The text that a mail's reader would see, out of its plain and HTML versions.

use std::collections::HashSet;
use std::sync::LazyLock;

use mail_parser::{Message, PartType};
use nightdesk_host::html;
use regex::Regex;

use super::charset::{self, Decoded};
use super::part::Part;
use super::pattern;

/// A version with this share of the other's words says the same.
const SAME_PERCENT: usize = 80;
/// "Please open this mail in a program that shows HTML" has no more words than this.
const STUB_WORDS: usize = 50;
/// A page names its charset within this many bytes.
const META_BYTES: usize = 2048;

static META_CHARSET: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i)<meta[^>]*charset\s*=\s*["']?([\w-]+)"#));
static PAGE_START: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^\s*<(!doctype html|html|body)[\s>]"));
static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(https?://|mailto:)\S+"));
/// What a plain version may lose though it has every word, as it reads in Markdown: struck text, the
/// rows of a table, a power, a ticked box, and the letters of a list.
static MEANINGS: LazyLock<[Regex; 5]> = LazyLock::new(|| {
    [
        r"~~[^~]",
        r"(?m)^[> ]*\|.*\|$",
        r"\d\^[-−]?\d",
        r"\[x\]",
        r"(?m)^[> ]*([a-zA-Z]|[ivxIVX]+)\. ",
    ]
    .map(pattern)
});

#[derive(Default)]
pub struct Body {
    pub text: String,
    /// What is wrong with it, each to follow "The text".
    pub faults: Vec<String>,
}

impl Body {
    pub fn of(message: &Message) -> Result<Self, String> {
        let plain = Self::joined(message, &message.text_body)?;
        if message.html_body == message.text_body {
            return Ok(plain);
        }
        match Self::joined(message, &message.html_body) {
            Ok(rich) => Ok(Self::choose(plain, rich)),
            Err(why) if plain.text.is_empty() => Err(why),
            Err(_) => Ok(plain),
        }
    }

    pub fn of_part(part: &Part) -> Result<Self, String> {
        let start = String::from_utf8_lossy(&part.bytes[..part.bytes.len().min(META_BYTES)]);
        let is_html = part.media_type == "text/html" || PAGE_START.is_match(&start);
        let in_page = META_CHARSET.captures(&start).filter(|_| is_html);
        let label = (part.parameter("charset")).or(in_page.as_ref().map(|meta| &meta[1]));
        let mut decoded = charset::decode(&part.bytes, label);
        let is = |name, value| {
            part.parameter(name)
                .is_some_and(|it| it.eq_ignore_ascii_case(value))
        };
        if is("format", "flowed") && !is_html {
            decoded.text = unflowed(&decoded.text, is("delsp", "yes"));
        }
        let mut body = if is_html {
            Self::html(decoded)?
        } else {
            Self::plain(decoded)
        };
        body.faults.extend(part.damage.clone());
        Ok(body)
    }

    pub fn plain(decoded: Decoded) -> Self {
        let text = decoded.text.replace("\r\n", "\n").replace('\0', "");
        let loss = (decoded.loss).map(|loss| format!("{loss}, so some characters are lost"));
        Self {
            text: text.trim_start_matches('\n').trim_end().to_owned(),
            faults: loss.into_iter().collect(),
        }
    }

    pub fn html(decoded: Decoded) -> Result<Self, String> {
        let text = html::to_markdown(&decoded.text);
        let text = text.map_err(|why| format!("it is unreadable: {why}"))?;
        Ok(Self::plain(Decoded { text, ..decoded }))
    }

    /// The plain version, unless it lacks what the HTML says. People see the HTML.
    pub fn choose(plain: Self, rich: Self) -> Self {
        let (in_plain, in_rich) = (words(&plain.text), words(&rich.text));
        let is_less_readable = plain.faults.len() > rich.faults.len() && !in_rich.is_empty();
        let means_less = (MEANINGS.iter())
            .any(|it| it.find_iter(&plain.text).count() < it.find_iter(&rich.text).count());
        if covers(&in_plain, &in_rich) && !means_less && !is_less_readable && !plain.text.is_empty()
        {
            plain
        } else if in_plain.len() <= STUB_WORDS || covers(&in_rich, &in_plain) {
            rich
        } else {
            plain.followed_by(rich)
        }
    }

    pub fn followed_by(mut self, next: Self) -> Self {
        if !self.text.is_empty() && !next.text.is_empty() {
            self.text.push('\n');
        }
        self.text += &next.text;
        self.faults.extend(next.faults);
        self
    }

    fn joined(message: &Message, ids: &[u32]) -> Result<Self, String> {
        (ids.iter().filter_map(|id| message.part(*id)))
            .filter(|part| matches!(part.body, PartType::Text(_) | PartType::Html(_)))
            .try_fold(Self::default(), |body, part| {
                Ok(body.followed_by(Self::of_part(&Part::of(message, part))?))
            })
    }
}

/// Without links, which the two versions spell differently.
fn words(text: &str) -> HashSet<String> {
    let text = LINK.replace_all(text, " ").to_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

fn covers(one: &HashSet<String>, other: &HashSet<String>) -> bool {
    one.intersection(other).count() * 100 >= other.len() * SAME_PERCENT
}

/// Joins the lines that the sender's program broke (RFC 3676).
fn unflowed(text: &str, drops_space: bool) -> String {
    // The quote depth of a line that goes on in the next.
    let (mut joined, mut open) = (String::new(), None);
    for line in text.lines() {
        let content = line.trim_start_matches('>');
        let depth = line.len() - content.len();
        let content = content.strip_prefix(' ').unwrap_or(content);
        let is_signature = content == "-- ";
        if open != Some(depth) || is_signature {
            joined.extend(["\n", &line[..depth], if depth > 0 { " " } else { "" }]);
        }
        let broken = content.strip_suffix(' ').filter(|_| !is_signature);
        joined += broken.filter(|_| drops_space).unwrap_or(content);
        open = broken.map(|_| depth);
    }
    joined
}
