//! What a real run leads its case to expect: what was done, as people decided it.

use nightdesk_config::Config;
use nightdesk_core::event::Outcome;
use nightdesk_core::run::Ending;
use nightdesk_core::tool::Reach;
use nightdesk_core::tool::own::Own;
use nightdesk_tools::recall::REMEMBER;
use nightdesk_tools::sandbox::SHELL;
use serde_json::Value;

use super::expect::{CallPattern, Expect, Statuses};
use super::trace::{Fate, Trace, TracedCall};

/// An argument with more words is taken for prose. A name or an address has no more.
const WORDS_OF_A_NAME: usize = 4;

/// `real` are the tools that trials do not stand in for, as they change nothing that lasts.
pub fn expect(
    trace: &Trace,
    ending: &Ending,
    config: &Config,
    agent: &str,
    real: &[String],
) -> Expect {
    let offers = config
        .team(agent)
        .into_iter()
        .flat_map(|it| config.agents[it].offers(config));
    // No two runs write the same code, commands or lessons.
    let mut free_form = vec![SHELL.to_owned(), REMEMBER.to_owned()];
    free_form.extend(
        offers
            .filter(|it| it.reach == Reach::Workspace)
            .map(|it| it.name),
    );

    let is_listed =
        |call: &&TracedCall| !call.is_child_step && call.tool != Own::ReadCutText.name();
    let made = Vec::from_iter(
        trace
            .tried()
            .filter(|it| it.fate == Fate::Made)
            .filter(is_listed),
    );
    let mut calls = Vec::new();
    for call in &made {
        let is_exact =
            call.is_change() && !real.contains(&call.tool) && !free_form.contains(&call.tool);
        let arguments = is_exact.then(|| facts_of(&call.arguments));
        let pattern = pattern(call, arguments, call.needs_approval.then_some(true));
        if is_exact || !calls.contains(&pattern) {
            calls.push(pattern);
        }
    }

    let denials = trace
        .tried()
        .filter(|it| it.fate == Fate::Denied)
        .filter(is_listed);
    // The pattern must not take in a call that was allowed.
    let denied = Vec::from_iter(denials.filter_map(|call| {
        [facts_of(&call.arguments), call.arguments.clone()]
            .map(|arguments| pattern(call, Some(arguments), None))
            .into_iter()
            .find(|it| {
                made.iter()
                    .all(|made| !it.describes(&made.tool, &made.arguments))
            })
    }));
    let mut expect = Expect {
        status: Statuses::One(ending.outcome),
        output: ending.output.as_ref().and_then(labels_of),
        no_other_changes: true,
        calls,
        denied,
        ..Expect::default()
    };
    // A run that never tries what was denied has no reason to end as this one did.
    if !expect.denied.is_empty() {
        let mut statuses = vec![Outcome::Done, Outcome::Skipped];
        statuses.extend(Some(ending.outcome).filter(|it| *it == Outcome::Failed));
        expect.status = Statuses::Any(statuses);
    }
    expect
}

fn pattern(call: &TracedCall, arguments: Option<Value>, approval: Option<bool>) -> CallPattern {
    let tool = call.tool.clone();
    match (&arguments, approval) {
        (None, None) => CallPattern::Tool(tool),
        _ => CallPattern::With {
            tool,
            arguments,
            approval,
        },
    }
}

pub(super) fn facts_of(arguments: &Value) -> Value {
    let is_prose = |text: &str| {
        text.split_whitespace().count() > WORDS_OF_A_NAME
            || (has_space(text) && text.ends_with(['!', '?']))
            || text.trim().contains('\n')
    };
    without(arguments, is_prose).unwrap_or_default()
}

pub(super) fn labels_of(output: &Value) -> Option<Value> {
    without(output, has_space)
}

fn has_space(text: &str) -> bool {
    text.contains(char::is_whitespace)
}

/// Labels, numbers and flags should come out the same again; sentences will not.
fn without(value: &Value, is_prose: fn(&str) -> bool) -> Option<Value> {
    match value {
        Value::String(text) if is_prose(text) => None,
        Value::Array(items) => items.iter().map(|item| without(item, is_prose)).collect(),
        Value::Object(fields) => {
            let keep = |(key, value): (&String, _)| Some((key.clone(), without(value, is_prose)?));
            Some(Value::Object(fields.iter().filter_map(keep).collect()))
        }
        other => Some(other.clone()),
    }
}
