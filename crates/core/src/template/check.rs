//! The mistakes that can be found in a template or a condition before it runs.

use std::collections::{BTreeSet, HashSet};

use minijinja::machinery::Token;
use minijinja::{Environment, State};

use super::TemplateError;
use super::source::Source;
use crate::event::Event;
use crate::problems::Problems;

pub(super) fn check(
    source: Source,
    environment: &Environment,
    variables: &[impl AsRef<str>],
    problems: &mut Problems,
) {
    match source.variables(environment, true) {
        Ok(used) => {
            check_names(used, environment, variables, problems);
            check_calls(source, &environment.empty_state(), problems);
        }
        Err(error) => problems.error(TemplateError::new(&error, source.text())),
    }
}

/// MiniJinja finds an unknown filter, test or method only when it comes to use it.
fn check_calls(source: Source, state: &State, problems: &mut Problems) {
    use Token::{Dot, Ident, ParenOpen, Pipe};
    use minijinja::tests::{is_filter, is_test};
    let tokens = Vec::from_iter(source.tokens());
    for end in 1..=tokens.len() {
        let problem = match &tokens[..end] {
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
    let variables = || variables.iter().map(AsRef::as_ref);
    let mut roots: Vec<&str> = variables().filter_map(|v| v.split('.').next()).collect();
    roots.dedup();
    for path in used.iter().collect::<BTreeSet<_>>() {
        let mut parts = path.split('.');
        let root = parts.next().unwrap_or_default();
        if environment.globals().any(|(global, _)| global == root) {
            continue;
        }
        problems.require_known("variable", root, &roots);
        let fields: Vec<&str> = match root {
            "event" => Event::FIELDS.to_vec(),
            _ => variables()
                .filter_map(|variable| variable.strip_prefix(root)?.strip_prefix('.'))
                .collect(),
        };
        if let Some(field) = parts.next().filter(|_| !fields.is_empty()) {
            problems.require_known(&format!("field of {root}"), field, &fields);
        }
    }
}
