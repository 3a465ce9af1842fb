//! The pure loop, driven by any model, any tools and any interruptions.

use std::collections::BTreeSet;
use std::sync::Arc;

use fastrand::Rng;
use jiff::Timestamp;
use nightdesk_core::event::Event;
use nightdesk_core::id::RunId;
use nightdesk_core::model::{Content, Message, Stop, ToolCall, Turn};
use nightdesk_core::run::{
    Action, Arrival, CallOutcome, Entry, Finished, Limits, ModelFailure, Note, Purpose, Record,
    Setup, State, Voice, Window, next_action,
};
use nightdesk_core::store::Json;
use nightdesk_core::usage::Usage;
use serde_json::json;

use crate::harness::is_paired;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;
const TASK: &str = "The task, word for word.";
const STEPS: u32 = 25;

struct Play {
    dice: Rng,
    journal: Vec<Record>,
    state: State,
}

impl Play {
    fn new(seed: u64, history: Vec<Message>) -> Self {
        let event = Arc::new(Event::new("1".to_owned(), "hook", "test", NOW, json!({})));
        let record = Record::Arrived(Box::new(Arrival::new(event, Some(TASK.to_owned()), false)));
        let mut play = Self {
            dice: Rng::with_seed(seed),
            journal: vec![record.clone()],
            state: State::new(RunId(1), Entry { at: NOW, record }).unwrap(),
        };
        let window = Window {
            context: play.dice.u64(1_000..8_000),
            max_output: 200,
        };
        play.record(Record::Began(Box::new(Setup {
            instructions: "Work.".to_owned(),
            tools: Vec::new(),
            history,
            opening: Content::text(TASK),
            untrusted: false,
            limits: Limits {
                steps: STEPS,
                ..Limits::default()
            },
            window,
            output: None,
            check: Vec::new(),
            reviewer: None,
            ..Setup::default()
        })));
        play
    }

    fn record(&mut self, record: Record) {
        self.journal.push(record.clone());
        self.state.apply(Entry { at: NOW, record });
    }

    fn text(&mut self, most: usize) -> String {
        "é".repeat(self.dice.usize(..=most) / 2)
    }

    fn maybe_interrupt(&mut self) {
        if self.dice.u8(..15) == 0 {
            let text = self.text(3_000);
            self.record(Record::Noted(Note::new(Voice::Event, text)));
        }
    }

    fn until_it_ends(&mut self) {
        for _ in 0..1_000 {
            self.maybe_interrupt();
            match next_action(&self.state, NOW) {
                Action::Record(record) => self.record(record),
                Action::Compact(compaction) => self.record(Record::Compacted(compaction)),
                Action::Ask(purpose) => self.ask(purpose),
                Action::Call => self.finish_a_call(),
                Action::End(_) | Action::Exhaust(_) => return,
                other => panic!("nothing here leads to {other:?}"),
            }
        }
        panic!("it does not end");
    }

    fn ask(&mut self, purpose: Purpose) {
        let prompt = self.state.prompt(purpose);
        assert!(is_paired(&prompt.messages), "{:#?}", prompt.messages);
        assert!(
            matches!(purpose, Purpose::Summary(_))
                || prompt.messages.contains(&Message::user(TASK))
        );
        let usage = Usage {
            input_tokens: prompt.estimated_tokens * self.dice.u64(8..13) / 10,
            ..Usage::default()
        };
        self.record(Record::Asking {
            model: "m".to_owned(),
            purpose,
            reserved: usage,
            fallback: None,
        });
        self.maybe_interrupt();
        if let Some(failure) = [ModelFailure::TooLong, ModelFailure::Lost]
            .get(self.dice.usize(..25))
            .copied()
        {
            return self.record(Record::ModelFailed {
                failure,
                error: String::new(),
                usage,
                retry_at: None,
                millis: 0,
            });
        }
        let number = self.journal.len();
        let call = |index| ToolCall {
            id: format!("{number}.{index}"),
            name: "t".to_owned(),
            arguments: json!({ "n": number }),
            fault: None,
        };
        let count = if self.dice.u8(..15) == 0 {
            0
        } else {
            self.dice.usize(1..5)
        };
        let turn = Turn {
            text: self.text(600),
            calls: (0..count).map(call).collect(),
            native: None,
        };
        let stop = [Stop::Length, Stop::Paused]
            .get(self.dice.usize(..20))
            .copied()
            .unwrap_or(Stop::Complete);
        self.record(Record::Replied {
            turn,
            stop,
            usage,
            read_web: false,
            millis: 0,
        });
    }

    /// Calls finish in any order.
    fn finish_a_call(&mut self) {
        let open: Vec<_> = self
            .state
            .batch
            .as_ref()
            .unwrap()
            .unfinished()
            .map(|(index, _)| index)
            .collect();
        let (call, text) = (
            self.dice.choice(open).unwrap(),
            self.text(self.state.conversation.window().result_bytes()),
        );
        self.record(Record::CallFinished(Finished::new(
            call,
            "t",
            CallOutcome::Worked,
            text,
        )));
    }
}

#[test]
fn any_run_ends_within_its_steps_and_sends_only_valid_requests() {
    let (mut reliefs, mut history) = (BTreeSet::new(), Vec::new());
    for seed in 0..300 {
        println!("seed {seed}");
        // Two runs in three go on in the thread of the run before.
        let mut play = Play::new(seed, if seed % 3 == 0 { Vec::new() } else { history });
        play.until_it_ends();
        assert!(play.state.attempt.steps <= STEPS + 1);
        history = play.state.history_from(0);
        assert!(is_paired(&history));

        let stored: Vec<_> = play
            .journal
            .iter()
            .map(|record| {
                Json::of(&Entry {
                    at: NOW,
                    record: record.clone(),
                })
                .parse()
                .unwrap()
            })
            .collect();
        let resumed = State::of(RunId(1), stored).unwrap();
        assert_eq!(
            (resumed.history_from(0), next_action(&resumed, NOW)),
            (history.clone(), next_action(&play.state, NOW))
        );
        reliefs.extend(play.journal.iter().filter_map(|record| match record {
            Record::Compacted(compaction) => Some(json!(compaction)["how"].as_str()?.to_owned()),
            Record::Asking {
                purpose: Purpose::Summary(_),
                ..
            } => Some("summary".to_owned()),
            _ => None,
        }));
    }
    assert_eq!(Vec::from_iter(reliefs), ["clear", "cut", "summary"]);
}
