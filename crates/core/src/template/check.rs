//! The mistakes that can be found in a template or a condition before it runs.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use minijinja::machinery::ast::{BinOpKind, Expr, UnaryOpKind};
use minijinja::machinery::{Token, parse_expr};
use minijinja::value::ValueKind;
use minijinja::{Environment, ErrorKind, State};
use regex::Regex;

use super::TemplateError;
use super::source::Source;
use crate::event::Event;
use crate::problems::Problems;

const RAW: &str = "; braces that are meant as text go between `{% raw %}` and `{% endraw %}`";

/// A word with its fields, and the marks around it.
static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let path = r"(?<path>(?<root>\w+)(?:\.(?<field>\w+)(?:\.\w+)*)?)";
    Regex::new(&format!(r"(?<before>\$?\{{ *|[./])?{path}(?<after>\}})?")).expect("it is valid")
});

pub(super) fn check(
    source: Source,
    environment: &Environment,
    variables: &[impl AsRef<str>],
    problems: &mut Problems,
) {
    match source.variables(environment) {
        Ok(used) => {
            check_names(used, environment, variables, problems);
            check_calls(source, &environment.empty_state(), problems);
            match source {
                Source::Template(_) => check_braces(source, variables, problems),
                Source::Expression(text) => check_terms(text, problems),
            }
        }
        Err(error) => {
            let advice = match (source, error.kind()) {
                (Source::Template(_), ErrorKind::SyntaxError) => RAW,
                _ => "",
            };
            problems.error(format!(
                "{}{advice}",
                TemplateError::new(&error, source.text())
            ));
        }
    }
}

/// MiniJinja finds an unknown filter, test or method only when it comes to use it.
fn check_calls(source: Source, state: &State, problems: &mut Problems) {
    use Token::{Dot, Ident, ParenOpen, Pipe};
    use minijinja::tests::{is_filter, is_test};
    let tokens = Vec::from_iter(source.tokens());
    for end in 1..=tokens.len() {
        let problem = match &tokens[..end] {
            [.., Pipe, Ident("truncate")] => {
                "MiniJinja has no filter `truncate`; write `text[:100]`".to_owned()
            }
            [.., Pipe, Ident(name)] if !is_filter(state, name) => {
                format!("MiniJinja has no filter `{name}`")
            }
            [.., Ident("is"), Ident("not")] | [.., Dot, Ident("is"), _] => continue,
            [.., Ident("is"), Ident(name)] | [.., Ident("is"), Ident("not"), Ident(name)]
                if !is_test(state, name) =>
            {
                format!("MiniJinja has no test `{name}`")
            }
            [.., Ident("loop" | "self"), Dot, _, ParenOpen] => continue,
            [.., Dot, Ident(name), ParenOpen] => no_method(name, state),
            _ => continue,
        };
        problems.error(problem);
    }
}

fn no_method(name: &str, state: &State) -> String {
    let instead = match name {
        "format" => "the filter, as in `'%s: %.2f' | format(a, b)`".to_owned(),
        _ if minijinja::tests::is_filter(state, name) => format!("the filter `| {name}`"),
        "startswith" => "`is startingwith(…)`".to_owned(),
        "endswith" => "`is endingwith(…)`".to_owned(),
        "strip" => "the filter `| trim`".to_owned(),
        "get" => "the filter `| default(…)`".to_owned(),
        _ => "a filter".to_owned(),
    };
    format!("MiniJinja has no method `.{name}()`; use {instead}")
}

/// A variable written `run.text` allows `run`, with the fields that are listed so and no others.
fn check_names(
    used: HashSet<String>,
    environment: &Environment,
    variables: &[impl AsRef<str>],
    problems: &mut Problems,
) {
    let mut roots = Vec::from_iter(variables.iter().map(|it| root_of(it.as_ref())));
    roots.dedup();
    for path in used.iter().collect::<BTreeSet<_>>() {
        let root = root_of(path);
        if environment.globals().any(|(global, _)| global == root) {
            continue;
        }
        problems.require_known("variable", root, &roots);
        let fields = fields_of(root, variables);
        if let Some(field) = path.split('.').nth(1).filter(|_| !fields.is_empty()) {
            let is_start = |name: &&&str| name.split_once('-').is_some_and(|it| it.0 == field);
            match fields
                .iter()
                .find(is_start)
                .filter(|_| !fields.contains(&field))
            {
                Some(name) => problems.error(format!(
                    "the `-` in `{root}.{name}` is a minus sign; write `{root}['{name}']`"
                )),
                None => problems.require_known(&format!("field of {root}"), field, &fields),
            }
        }
    }
}

fn root_of(path: &str) -> &str {
    path.split('.').next().unwrap_or(path)
}

/// Empty if any field may be there.
fn fields_of<'a>(root: &str, variables: &'a [impl AsRef<str>]) -> Vec<&'a str> {
    let field = |variable: &'a str| variable.strip_prefix(root)?.strip_prefix('.');
    match root {
        "event" => Event::FIELDS.to_vec(),
        _ => variables
            .iter()
            .map(AsRef::as_ref)
            .filter_map(field)
            .collect(),
    }
}

/// A variable without its braces is a constant, which would give all events one sender or thread.
fn check_braces(source: Source, variables: &[impl AsRef<str>], problems: &mut Problems) {
    let texts = Vec::from_iter(source.tokens().filter_map(|token| match token {
        Token::TemplateData(text) => Some(text),
        _ => None,
    }));
    let is_one_word = !texts.iter().any(|text| text.contains(char::is_whitespace));
    let is_expression =
        Source::Expression(source.text()).admit().is_ok() && parse_expr(source.text()).is_ok();
    for found in texts.iter().flat_map(|text| PATH.captures_iter(text)) {
        let part = |name| found.name(name).map_or("", |it| it.as_str());
        let (path, root, field) = (part("path"), part("root"), part("field"));
        let is_variable = variables.iter().any(|it| root_of(it.as_ref()) == root);
        // Prose, a script or a file's name may have the same words, so the shape must be telling.
        let is_slip = match (part("before").trim_end(), &fields_of(root, variables)[..]) {
            (".", _) => false,
            _ if is_one_word && (root, field) == ("event", "payload") => true,
            ("{", []) => is_one_word && part("after") == "}",
            ("{" | "${", fields) => fields.contains(&field),
            ("", fields) => is_expression && fields.contains(&field),
            _ => false,
        };
        if is_variable && is_slip {
            problems.error(format!(
                "`{path}` is plain text here; write `{{{{ {path} }}}}` for its value, or `{{{{ '{path}' }}}}` for the text"
            ));
        }
    }
}

/// `a == 'x' or 'y'` always holds.
fn check_terms(condition: &str, problems: &mut Problems) {
    fn constant(term: &Expr) -> Option<String> {
        match term {
            Expr::BinOp(pair) if matches!(pair.op, BinOpKind::ScOr | BinOpKind::ScAnd) => {
                constant(&pair.left).or_else(|| constant(&pair.right))
            }
            Expr::UnaryOp(negation) if matches!(negation.op, UnaryOpKind::Not) => {
                constant(&negation.expr)
            }
            Expr::Const(it) if it.value.kind() != ValueKind::Bool && it.value.is_true() => {
                Some(it.value.to_string())
            }
            _ => None,
        }
    }
    if let Some(constant) = parse_expr(condition).ok().as_ref().and_then(constant) {
        problems.error(format!(
            "`{constant}` stands alone, and so is always true; to allow several values, write `a in ['x', 'y']`"
        ));
    }
}
