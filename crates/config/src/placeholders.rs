//! Finds texts that were meant to stand for a variable or a file. Nothing expands them, so they
//! would themselves become the key or the prompt.

use std::path::Path;
use std::sync::LazyLock;

use nightdesk_core::problems::Problems;
use nightdesk_host::secrecy::is_secret_name;
use regex::Regex;

/// Unlike a random secret that happens to follow a `$`.
const USUAL_NAME: &str =
    r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|[A-Z]{2,}[0-9]?|[a-z]+(?:_[a-z]+)+|token|secret|password|key";
const ANY_NAME: &str = r"[A-Za-z_]\w*";

/// How shells, CI systems and other programs' config files name a variable.
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    let source = r"\.?(?i:env|secrets?|vars)";
    let bracketed = [
        format!(r"\$\{{(?:env[:.])?({ANY_NAME})(?::?[-=?][^}}]*)?\}}"),
        format!(r#"\$?\{{\{{\s*{source}(?:\.|\s+"|\(['"]|\[['"])({ANY_NAME})['")\]]*\s*\}}\}}"#),
        format!(r#"\{{\s*env\s*[:=.]\s*['"]?({ANY_NAME})['"]?\s*\}}"#),
        format!(r"\$\(({USUAL_NAME})\)"),
    ];
    let bare = [
        format!(r"\$({USUAL_NAME})"),
        format!(r"%({USUAL_NAME})%"),
        format!(r"\$?(?i:env):(?://)?({ANY_NAME})"),
        format!(r"(?:process\.env\.|os\.environ/|env\.)({USUAL_NAME})"),
        format!(r#"(?:os\.environ|os\.getenv|getenv|env|ENV)[(\[]['"]?({ANY_NAME})['"]?[)\]]"#),
    ];
    let (bracketed, bare) = (bracketed.join("|"), bare.join("|"));
    Regex::new(&format!(
        r"{bracketed}|(?:^|[\s=:/])(?:{bare})(?:$|[\s&/:@;,])"
    ))
    .expect("it is valid")
});
/// `{{ NAME }}` or `<NAME>` as a whole value, or after a scheme such as `Bearer`.
static BLANK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!(
        r"^(?:\w+ )?(?:\{{\{{?\s*|<)({USUAL_NAME})(?:\s*\}}?\}}|>)$"
    ))
    .expect("it is valid")
});
static EVENT_TEMPLATE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{\{-?\s*event[.\[]").expect("it is valid"));
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?:^|[\s=:])(?:\$\((?:<|[\w./-]+ |[a-z./-]+\))|`[a-z./-]+ .*`$)")
        .expect("it is valid")
});
static FILE: LazyLock<Regex> = LazyLock::new(|| {
    let spellings = [
        r"(?:\$\(|`)(?:cat |< ?)([^\s)`]+)[)`]",
        r"\$?\{?file:(?://)?([^\s}]+)\}?",
        r#"\{\s*file\s*=\s*['"](.+)['"]\s*\}"#,
        r"@?((?:\.\.?|~|/(?:etc|run|home|opt|srv|var)|keys|prompts|secrets)/[\w./-]+)",
        r"@?([\w./-]+\.(?i:md|markdown|txt|rst|j2|jinja2?|tmpl|prompt|pem|key))",
    ];
    Regex::new(&format!("^(?:{})$", spellings.join("|"))).expect("it is valid")
});

/// What a key's text is used for.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// Instructions, which may well mention a variable.
    Prose,
    /// A trigger's prompt, which can only be written in place.
    Prompt,
    Secret,
    /// Anything else, which may well be a path.
    Value,
}

#[derive(Debug, PartialEq)]
enum Meant<'a> {
    Variable(&'a str),
    File(&'a str),
    Command,
}

/// `texts` has each text that could have been read from elsewhere, with its path of keys.
pub fn check(texts: &[(Vec<String>, String)], dir: &Path, problems: &mut Problems) {
    for (path, text) in texts {
        let (purpose, text) = (purpose(path), text.trim());
        let is_content = purpose != Purpose::Value;
        let meant = placeholder(text, purpose)
            .or_else(|| (is_content && dir.join(text).is_file()).then_some(Meant::File(text)))
            .or_else(|| {
                let is_set = purpose == Purpose::Secret && std::env::var_os(text).is_some();
                is_set.then_some(Meant::Variable(text))
            });
        if let Some(meant) = meant {
            problems.at_path(path).error(advice(&meant, purpose));
        } else if !is_template(path) && EVENT_TEMPLATE.is_match(text) {
            problems.at_path(path).error(
                "it is not a template, so `{{ event… }}` would be used as it stands; a trigger's `prompt` and a tool's `bind` can read the event",
            );
        }
    }
}

fn is_template(path: &[String]) -> bool {
    purpose(path) == Purpose::Prompt
        || matches!(path, [table, _, key] if table == "tools" && key == "url")
}

fn purpose(path: &[String]) -> Purpose {
    match path {
        [.., table, _] if table == "env" => Purpose::Value,
        [.., key] if key == "instructions" => Purpose::Prose,
        [.., key] if key == "prompt" => Purpose::Prompt,
        [.., key] if is_secret_name(key) && !key.ends_with("url") => Purpose::Secret,
        _ => Purpose::Value,
    }
}

fn placeholder(text: &str, purpose: Purpose) -> Option<Meant<'_>> {
    let is_prose = matches!(purpose, Purpose::Prose | Purpose::Prompt);
    let find = |pattern: &Regex| {
        let found = pattern.captures(text)?;
        let name = found.iter().skip(1).flatten().next()?.as_str();
        (!is_prose || found[0].len() == text.len()).then_some(name)
    };
    let is_command = match is_prose {
        true => text.starts_with("$(") && text.find(')') == Some(text.len() - 1),
        false => COMMAND.is_match(text),
    };
    let file =
        find(&FILE).filter(|_| purpose != Purpose::Value || text.starts_with(['$', '`', '{']));
    let variable = find(&VARIABLE).or_else(|| find(&BLANK).filter(|_| !is_prose));
    (file.map(Meant::File))
        .or(variable.map(Meant::Variable))
        .or(is_command.then_some(Meant::Command))
}

fn advice(meant: &Meant, purpose: Purpose) -> String {
    let (mistake, spelling) = match meant {
        Meant::Variable(name) => (
            "variables are not expanded",
            format!(r#"{{ env = "{name}" }}"#),
        ),
        Meant::File(file) => ("no file is read", format!(r#"{{ file = "{file}" }}"#)),
        Meant::Command => (
            "no command is run",
            r#"{ env = "NAME" } or { file = "PATH" }"#.to_owned(),
        ),
    };
    let remedy = match purpose {
        Purpose::Prompt => {
            format!("write the prompt itself here, or give the agent `instructions = {spelling}`")
        }
        _ => format!("write {spelling}, without quotes around it, and keep the whole value there"),
    };
    format!("{mistake}, so this text would be used as it stands; {remedy}")
}
