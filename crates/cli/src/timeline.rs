//! A journal, in lines for people.

use std::fmt::Write;

use jiff::Timestamp;
use nightdesk_core::model::ToolCall;
use nightdesk_core::run::{
    CallOutcome, ChildPurpose, Compaction, Entry, Omission, Purpose, Record, Resume, Voice,
};
use nightdesk_core::store::Status;
use nightdesk_core::text::excerpt;
use serde_json::json;

const WIDTH: usize = 200;

#[derive(Default)]
pub struct Timeline {
    start: Option<Timestamp>,
    /// The index of the next record.
    pub seen: u32,
    purpose: Option<Purpose>,
    model: String,
}

impl Timeline {
    /// `None` for a record that would say nothing new.
    pub fn line(&mut self, entry: &Entry) -> Option<String> {
        let (index, start) = (self.seen, *self.start.get_or_insert(entry.at));
        self.seen += 1;
        let (label, text) = self.describe(&entry.record)?;
        let seconds = entry.at.duration_since(start).as_secs_f64();
        let text = text.trim_end().replace('\n', &format!("\n{:25}", ""));
        Some(format!("{index:>4} {seconds:>7.1}s  {label:<9} {text}"))
    }

    fn describe(&mut self, record: &Record) -> Option<(&'static str, String)> {
        let short = |text: &str| excerpt(text, WIDTH);
        Some(match record {
            Record::Arrived(arrival) => {
                let trust = if arrival.untrusted {
                    "untrusted"
                } else {
                    "trusted"
                };
                let task = short(arrival.task.as_deref().unwrap_or_default());
                let by =
                    (arrival.by.as_ref()).map_or(String::new(), |by| format!(", fired by {by}"));
                (
                    "event",
                    format!("{} ({trust}{by}): {task}", arrival.event.kind),
                )
            }
            Record::Began(setup) if !setup.examples.is_empty() => {
                let shown = setup
                    .examples
                    .iter()
                    .map(|it| format!("{} {}\n", it.id, excerpt(&it.task, 80)));
                ("examples", shown.collect())
            }
            Record::Asking {
                purpose,
                fallback,
                model,
                ..
            } => {
                (self.purpose, self.model) = (Some(*purpose), model.clone());
                (
                    "fallback",
                    format!("to {model}, after {}", short(fallback.as_ref()?)),
                )
            }
            Record::Replied {
                turn,
                usage,
                millis,
                ..
            } => {
                let label = if matches!(self.purpose, Some(Purpose::Summary(_))) {
                    "summary"
                } else {
                    "model"
                };
                let mut text = format!(
                    "{}: {} tokens in, {} out, {millis} ms",
                    self.model, usage.input_tokens, usage.output_tokens
                );
                if !turn.text.trim().is_empty() {
                    let _ = write!(text, "\n{}", short(&turn.text));
                }
                (label, text + &calls(&turn.calls))
            }
            Record::ModelFailed { error, .. } => ("model", format!("failed: {}", short(error))),
            Record::Stepped {
                name, calls: list, ..
            } => ("step", name.clone() + &calls(list)),
            Record::CallFinished(finished) => {
                let outcome = match finished.outcome {
                    CallOutcome::Worked => "",
                    CallOutcome::Failed => " failed",
                    CallOutcome::Unknown => " has an unknown outcome",
                };
                let diff = finished.diff.as_deref().unwrap_or_default();
                (
                    "tool",
                    format!(
                        "{}{outcome}, {} ms: {}\n{diff}",
                        finished.tool,
                        finished.millis,
                        short(&finished.content.text)
                    ),
                )
            }
            Record::Joined(arrival) => (
                "joined",
                format!("{} {}", arrival.event.kind, short(&arrival.event.id)),
            ),
            Record::Noted(note) => match &note.voice {
                Voice::Operator(by) => ("steered", format!("by {by}: {}", short(&note.text))),
                Voice::Event => ("event", short(&note.text)),
                Voice::Predecessor | Voice::Inherited | Voice::Harness(_) => {
                    ("note", short(&note.text))
                }
            },
            Record::Requested(pending) => {
                let label = if pending.subject.is_question() {
                    "question"
                } else {
                    "approval"
                };
                (label, format!("{}: {}", pending.id, short(&pending.why)))
            }
            Record::Answered(answer) => {
                let (decision, text) = (
                    json!(answer.decision),
                    short(answer.text.as_deref().unwrap_or_default()),
                );
                let changed = answer.arguments.as_ref();
                let with = changed.map(|it| format!("with {} ", short(&it.to_string())));
                let (by, with) = (&answer.by, with.unwrap_or_default());
                (
                    "decided",
                    format!("{} by {by} {with}{text}", decision.as_str()?),
                )
            }
            Record::PersonReplied(reply) => (
                "replied",
                format!("by {}: {}", reply.by, short(&reply.text)),
            ),
            Record::Delegated {
                child,
                agent,
                purpose,
                ..
            } => {
                let label = if matches!(purpose, ChildPurpose::Call(_)) {
                    "child"
                } else {
                    "review"
                };
                (label, format!("{agent} starts as {child}"))
            }
            Record::Returned(report) => {
                let ending = &report.ending;
                let said = short(if ending.text.is_empty() {
                    &ending.reason
                } else {
                    &ending.text
                });
                (
                    "child",
                    format!(
                        "{} is {}: {said}",
                        report.child,
                        Status::from(ending.outcome)
                    ),
                )
            }
            Record::Checked {
                is_left_out: true, ..
            } => ("check", "not run, as this is a dry run".to_owned()),
            Record::Checked { failure: None, .. } => ("check", "passed".to_owned()),
            Record::Checked {
                failure: Some(failure),
                ..
            } => ("check", short(failure)),
            Record::Compacted(Compaction::Clear { .. }) => {
                ("context", "old results were moved to files".to_owned())
            }
            Record::Compacted(Compaction::Cut { bytes }) => {
                ("context", format!("texts were cut to {bytes} bytes"))
            }
            Record::FollowUpSet { run, due } => ("follow-up", format!("{run} at {due:.0}")),
            Record::Spent { usage } => (
                "search",
                format!("{} tokens for embeddings", usage.tokens()),
            ),
            Record::LeftOut(Omission {
                part,
                name,
                why,
                text,
            }) => {
                let text = text.as_deref().unwrap_or_default();
                ("left out", format!("{part} `{name}`: {why}\n{text}"))
            }
            Record::Isolated { crashes } => ("alone", format!("after {crashes} crashes")),
            Record::Reminded => ("reminded", String::new()),
            Record::Retried { by, resume, .. } => {
                let how = match resume {
                    Some(Resume::From(step)) => format!(", from the step {step}"),
                    Some(Resume::Skip) => ", past what failed".to_owned(),
                    Some(Resume::Result(text)) => format!(", with the result {}", short(text)),
                    Some(Resume::Failed) | None => String::new(),
                };
                (
                    "retried",
                    by.iter().map(|by| format!("by {by}{how}")).collect(),
                )
            }
            Record::CallDeferred {
                error,
                retry_at,
                is_wait: true,
                ..
            } => (
                "tool",
                format!("waits until {retry_at:.0}: {}", short(error)),
            ),
            Record::CallDeferred {
                error, retry_at, ..
            } => (
                "tool",
                format!(
                    "failed, and is tried again at {retry_at:.0}: {}",
                    short(error)
                ),
            ),
            Record::CallAwaitsLogin { login, .. } => ("tool", format!("waits: {login}")),
            Record::Replanned { .. } | Record::ChildRests(_) | Record::CallAwaitsInput { .. } => {
                return None;
            }
            Record::Ended(ending) => (
                "ended",
                format!("{}: {}", Status::from(ending.outcome), ending.reason),
            ),
            Record::Locked { .. }
            | Record::Snapshotted { .. }
            | Record::Began(_)
            | Record::Vetted { .. }
            | Record::CallStarted { .. }
            | Record::Planned { .. }
            | Record::Attached(_)
            | Record::Decided(_) => return None,
        })
    }
}

fn calls(calls: &[ToolCall]) -> String {
    let line = |call: &ToolCall| {
        format!(
            "\n-> {} {}",
            call.name,
            excerpt(&call.arguments.to_string(), WIDTH)
        )
    };
    calls.iter().map(line).collect()
}
