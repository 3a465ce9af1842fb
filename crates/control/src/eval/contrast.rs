//! The values in which two trials of one case differ.

use std::collections::BTreeSet;

use jsonschema::json::cmp::equal;
use serde_json::{Value, json};

use super::Trial;
use super::expect::field;
use super::trace::StepResult;
use super::trial::TriedCall;

/// Of a long text, how much is shown before the place where it differs.
const LEAD_IN: usize = 20;

pub struct Difference {
    pub place: String,
    pub sides: [String; 2],
}

/// Short values come first, as a number or a label says more than other words do.
pub fn contrast(before: &Trial, after: &Trial) -> Vec<Difference> {
    let mut found = Vec::new();
    calls(&before.tried, &after.tried, &mut found);
    let outputs = [before, after].map(|trial| trial.output.as_ref());
    values("output", outputs, &mut found);
    steps(&before.step_results, &after.step_results, &mut found);
    found.sort_by_key(|it| {
        it.sides
            .iter()
            .any(|side| side.chars().count() > 2 * LEAD_IN)
    });
    found
}

/// The order of calls is no difference. Of those that both did not make, the most alike are compared.
fn calls(before: &[TriedCall], after: &[TriedCall], found: &mut Vec<Difference>) {
    let (mut own, mut others) = (Vec::new(), Vec::from_iter(after));
    for call in before {
        match others.iter().position(|other| *other == call) {
            Some(index) => _ = others.remove(index),
            None => own.push(call),
        }
    }
    let alone = |call: &TriedCall| (format!("call {}", call.tool), call.arguments.to_string());
    for call in own {
        let alike = others
            .iter()
            .enumerate()
            .filter(|(_, it)| it.tool == call.tool);
        let compared = alike.map(|(index, other)| (index, two_calls(call, other)));
        if let Some((index, differences)) = compared.min_by_key(|(_, it)| it.len()) {
            others.remove(index);
            found.extend(differences);
        } else {
            let (place, arguments) = alone(call);
            let sides = [arguments, "not made".to_owned()];
            found.push(Difference { place, sides });
        }
    }
    found.extend(
        others
            .into_iter()
            .map(alone)
            .map(|(place, arguments)| Difference {
                place,
                sides: ["not made".to_owned(), arguments],
            }),
    );
}

fn two_calls(before: &TriedCall, after: &TriedCall) -> Vec<Difference> {
    let (place, mut found) = (format!("call {}", before.tool), Vec::new());
    values(
        &place,
        [Some(&before.arguments), Some(&after.arguments)],
        &mut found,
    );
    if before.needs_approval != after.needs_approval {
        let sides = [before, after].map(|call| match call.needs_approval {
            true => "needs approval".to_owned(),
            false => "needs no approval".to_owned(),
        });
        found.push(Difference { place, sides });
    }
    found
}

/// A step that only one config has is no difference in what came out.
fn steps(before: &[StepResult], after: &[StepResult], found: &mut Vec<Difference>) {
    let mut others = Vec::from_iter(after);
    for step in before {
        let is_same = |other: &&StepResult| {
            (&other.workflow, &other.step, &other.items)
                == (&step.workflow, &step.step, &step.items)
        };
        let Some(other) = others.iter().position(is_same).map(|it| others.remove(it)) else {
            continue;
        };
        let [left, right] = [step, other].map(|it| match step.status == other.status {
            true => it.value(),
            false => json!(it.status),
        });
        let place = match step.items.first() {
            Some(item) => format!("{item}: step {}", step.step),
            None => format!("step {}", step.step),
        };
        values(&place, [Some(&left), Some(&right)], found);
    }
}

fn values(place: &str, sides: [Option<&Value>; 2], found: &mut Vec<Difference>) {
    let shown = match sides {
        [None, None] => return,
        [Some(left), Some(right)] if equal(left, right) => return,
        [Some(Value::Object(left)), Some(Value::Object(right))] => {
            for key in BTreeSet::from_iter(left.keys().chain(right.keys())) {
                values(&field(place, key), [left.get(key), right.get(key)], found);
            }
            return;
        }
        [Some(Value::Array(left)), Some(Value::Array(right))] => {
            for at in 0..left.len().max(right.len()) {
                values(
                    &format!("{place}[{at}]"),
                    [left.get(at), right.get(at)],
                    found,
                );
            }
            return;
        }
        [Some(Value::String(left)), Some(Value::String(right))] => {
            from_first_difference(left, right)
        }
        _ => sides.map(|side| side.map_or_else(|| "none".to_owned(), Value::to_string)),
    };
    found.push(Difference {
        place: place.to_owned(),
        sides: shown,
    });
}

/// Two texts without the long start that they share.
pub fn from_first_difference(left: &str, right: &str) -> [String; 2] {
    let shared = left
        .chars()
        .zip(right.chars())
        .take_while(|(a, b)| a == b)
        .count();
    [left, right].map(|text| match shared > 2 * LEAD_IN && left != right {
        true => std::iter::once('…')
            .chain(text.chars().skip(shared - LEAD_IN))
            .collect(),
        false => text.to_owned(),
    })
}
