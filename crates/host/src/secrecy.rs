//! Which values are secrets. A secret that is missed leaks, and an ordinary value that is taken for
//! one is masked in every file and answer that holds it.

use percent_encoding::percent_decode_str;
use url::Url;

use crate::setting::Setting;

const SECRET_WORDS: &str = "appid auth authentication authorisation authorization bearer cookie \
    credential credentials dsn jwt key pass pat pwd secrets sig signature";
/// These count at the end of a word too, as in `PGPASSWORD`.
const SECRET_ENDINGS: &str = "accesskey apikey appkey authkey passphrase passwd password \
    privatekey secret secretkey sshpass token";
/// Before `key`, these make it one that opens nothing.
const PLAIN_KEYS: &str = "cache idempotency issue partition primary project public sort";
/// At the end of a name, these make it describe a secret and not hold one, as in `TOKEN_FILE`.
const ABOUT_SECRETS: &str =
    "dir file header method mode name path scheme sock type ttl user username";
/// The last words of the names of ordinary settings.
const ORDINARY: &str = "accept agent branch bucket categories cluster country currency debug dir \
    domain editor email encoding engines env environment expand fields folder format home host \
    hostname include lang language level limit locale mode model name namespace order output \
    pghost pgport pgdatabase port profile project pythonpath region sort stage status timeout \
    timezone type tz units version view zone";

/// Whether a name says that its value is a secret, as `apiKey` does and `KEYBOARD` does not.
pub fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    has_secret_word(&words)
        && !words
            .last()
            .is_some_and(|last| is_among(last, ABOUT_SECRETS))
}

/// Whether the value of a header or a variable is a secret. In doubt, one that is kept out of the
/// config file is.
pub fn is_secret(name: &str, setting: &Setting) -> bool {
    match setting {
        Setting::Text(_) => is_secret_name(name),
        Setting::Env { env } => !is_ordinary_name(name) || is_secret_name(env),
        Setting::File { .. } => !is_ordinary_name(name),
        Setting::Credential { .. } | Setting::Command { .. } => true,
    }
}

/// The parts of a URL that say that they are secrets.
pub fn named_keys(url: &Url) -> Vec<String> {
    let is_key = |(name, value): &(String, String)| {
        is_secret_name(name) || (name == "code" && looks_random(value))
    };
    let keys = query(url).filter(is_key).map(|(_, value)| value);
    let user = Some(decoded(url.username())).filter(|user| looks_random(user));
    let all = keys.chain(user).chain(url.password().map(decoded));
    all.filter(|key| !is_template(key)).collect()
}

/// The parts that may be why a URL is kept out of the config file.
pub fn likely_keys(url: &Url) -> Vec<String> {
    let values = query(url).filter_map(|(name, value)| match value.as_str() {
        "" => Some(name).filter(|name| looks_random(name)),
        _ if is_ordinary_name(&name) || is_plain_word(&value) => None,
        _ => Some(value),
    });
    let segments = url.path_segments().into_iter().flatten().map(decoded);
    let user = Some(decoded(url.username()))
        .filter(|user| url.password().is_none_or(str::is_empty) || !is_plain_word(user));
    let all = (values.chain(user)).chain(segments.filter(|segment| looks_random(segment)));
    all.filter(|key| !is_template(key)).collect()
}

fn is_ordinary_name(name: &str) -> bool {
    let words = words(name);
    let is_listed = match &words[..] {
        [only] if only == "path" || only == "user" => true,
        [first, _] if first == "lc" => true,
        [.., last] => is_among(last, ORDINARY),
        [] => false,
    };
    is_listed && !has_secret_word(&words)
}

fn has_secret_word(words: &[String]) -> bool {
    words.iter().enumerate().any(|(index, word)| {
        let word = word.trim_end_matches(|c: char| c.is_ascii_digit());
        match word {
            "key" if index > 0 && is_among(&words[index - 1], PLAIN_KEYS) => false,
            _ => {
                is_among(word, SECRET_WORDS)
                    || SECRET_ENDINGS
                        .split(' ')
                        .any(|ending| word.ends_with(ending))
            }
        }
    })
}

/// In lower case, from `snake_case`, `kebab-case` or `camelCase`.
fn words(name: &str) -> Vec<String> {
    let (mut spaced, mut previous) = (String::new(), ' ');
    for character in name.chars() {
        if character.is_uppercase() && previous.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_lowercase());
        previous = character;
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric());
    words
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_plain_word(text: &str) -> bool {
    text.len() <= 10 && text.chars().all(|c| c.is_ascii_lowercase())
}

/// Unlike the words, dates and versions that paths are made of.
fn looks_random(text: &str) -> bool {
    let count = |kind: fn(&char) -> bool| text.chars().filter(kind).count();
    let (digits, capitals) = (count(char::is_ascii_digit), count(char::is_ascii_uppercase));
    let is_mixed = digits > 0 && count(char::is_ascii_alphabetic) > 0;
    let longest_word = text.split(['-', '_', '.']).map(str::len).max();
    match text.len() {
        ..8 => false,
        8..16 => is_mixed && digits + capitals > 2,
        _ => digits > 1 || capitals > 3 || longest_word >= Some(20),
    }
}

fn is_template(text: &str) -> bool {
    ["{{", "{%", "%}", "}}"]
        .iter()
        .any(|tag| text.contains(tag))
}

/// A `+` is kept: in a pasted key it seldom means a space.
fn query(url: &Url) -> impl Iterator<Item = (String, String)> {
    url.query().unwrap_or_default().split('&').map(|pair| {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        (decoded(name), decoded(value))
    })
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
