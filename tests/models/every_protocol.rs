//! What all three adapters must do alike.

use futures_util::future::join_all;
use nightdesk_core::model::{Content, Message, ModelError, Stop, ToolResult, ToolUse, Turn};
use nightdesk_core::usage::{Usage, Usd};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::talk::{Talk, connect, lookup, outcome};
use crate::support::model::{Answer, FakeModel, Protocol};

fn variants() -> impl Iterator<Item = (Protocol, &'static str)> {
    Protocol::ALL.into_iter().flat_map(|protocol| {
        [
            (protocol, "stream = true\n"),
            (protocol, "stream = false\n"),
        ]
    })
}

#[tokio::test]
async fn parallel_calls_are_answered_and_reasoning_goes_back_but_not_out() {
    for (protocol, keys) in variants() {
        let both = Answer::calls([
            ("lookup", json!({"key": "Å7"})),
            ("lookup", json!({"key": "B8"})),
        ]);
        let script = vec![
            both.saying("Let me see."),
            lookup("C9"),
            Answer::text("Alle tre er på vei 🚚"),
        ];
        let (mut talk, fake) = Talk::scripted(protocol, keys, script).await;

        let first = talk.step().await;
        assert_eq!(
            (first.turn.text.as_str(), first.stop),
            ("Let me see.", Stop::Complete)
        );
        talk.step().await;
        assert_eq!(talk.step().await.turn.text, "Alle tre er på vei 🚚");

        let last = &fake.requests()[2];
        assert_eq!(
            last.results,
            ["Å7 is in Oslo", "B8 is in Oslo", "C9 is in Oslo"]
        );
        assert_eq!(
            (last.task.as_str(), &last.instructions),
            ("Where is order A7?", &talk.instructions)
        );
        let body = last.body.to_string();
        assert_eq!(
            body.matches("Private thoughts").count() + body.matches("sealed:").count(),
            2,
            "{body}"
        );
    }
}

#[tokio::test]
async fn a_conversation_moves_between_any_two_protocols_and_back() {
    let script = || {
        vec![
            lookup("A"),
            lookup("B").saying("And B."),
            lookup("C"),
            Answer::text("Done."),
        ]
    };
    for (from, to) in Protocol::ALL
        .into_iter()
        .flat_map(|from| Protocol::ALL.map(|to| (from, to)))
    {
        let (mut talk, first) = Talk::scripted(from, "", script()).await;
        let second = FakeModel::script_on(to, script()).await;
        for fake in [&first, &second, &first, &second] {
            talk.model = connect(&fake.config());
            talk.step().await;
        }
        assert_eq!(
            second.requests()[1].results,
            ["A is in Oslo", "B is in Oslo", "C is in Oslo"]
        );
    }
}

#[tokio::test]
async fn usage_counts_cached_input_and_is_priced() {
    for (protocol, keys) in variants() {
        let keys = format!("{keys}price = {{ input = 3.0, cached = 0.3, output = 15.0 }}");
        let answer = Answer::text("Hi.").usage(1000, 100).cached(600);
        let (talk, _fake) = Talk::scripted(protocol, &keys, vec![answer]).await;
        let expected = Usage {
            input_tokens: 1000,
            cached_tokens: 600,
            output_tokens: 100,
            usd: Usd::from(0.0012 + 0.000_18 + 0.0015),
            is_estimate: false,
        };
        assert_eq!(
            talk.ask().await.unwrap().usage,
            Some(expected),
            "{protocol:?}"
        );
    }
}

#[tokio::test]
async fn a_server_that_counts_nothing_is_not_taken_to_be_free() {
    for protocol in Protocol::ALL {
        assert_eq!(
            outcome(protocol, Answer::text("Hi.").usage(0, 0))
                .await
                .unwrap()
                .usage,
            None
        );
    }
}

#[tokio::test]
async fn broken_arguments_are_a_fault_and_leave_the_history_valid() {
    let deep = format!(r#"{{"key":{}{}}}"#, "[".repeat(70), "]".repeat(70));
    let cases = [
        (
            Answer::raw_call("lookup", r#"{"key":"hel"#),
            "not valid JSON",
        ),
        (
            Answer::raw_call("lookup", r#"{"key":"hel"#).at_limit(),
            "output limit",
        ),
        (
            lookup("whole, but perhaps not all").at_limit(),
            "output limit",
        ),
        (Answer::raw_call("lookup", "[1]"), "not a JSON object"),
        (Answer::raw_call("lookup", &deep), "nested"),
    ];
    for (protocol, keys) in variants() {
        for (answer, why) in &cases {
            let (mut talk, _fake) =
                Talk::scripted(protocol, keys, vec![answer.clone(), Answer::text("Sorry.")]).await;
            let call = talk.step().await.turn.calls.remove(0);
            assert!(
                call.fault.as_ref().is_some_and(|fault| fault.contains(why)),
                "{protocol:?}: {call:?}"
            );
            assert_eq!(call.arguments, json!({}));
            assert_eq!(talk.step().await.turn.text, "Sorry.");
        }
    }
}

#[tokio::test]
async fn empty_arguments_and_invented_names_leave_the_history_valid() {
    for (protocol, keys) in variants() {
        let script = vec![
            Answer::raw_call("functions.look up", ""),
            Answer::text("Done."),
        ];
        let (mut talk, _fake) = Talk::scripted(protocol, keys, script).await;
        let call = talk.step().await.turn.calls.remove(0);
        assert_eq!(
            (call.name.as_str(), call.arguments, call.fault),
            ("functions_look_up", json!({}), None)
        );
        assert_eq!(talk.step().await.turn.text, "Done.");
    }
}

#[tokio::test]
async fn blank_turns_and_results_can_be_sent_on() {
    for protocol in Protocol::ALL {
        let fake = FakeModel::start(protocol, |seen| match seen.index {
            0 => Answer::text("").at_limit(),
            1 => lookup("A7"),
            _ => Answer::text("Done."),
        })
        .await;
        let mut talk = Talk::new(&fake.config());
        let blank = talk.step().await;
        assert_eq!((blank.turn.text.as_str(), blank.stop), ("", Stop::Length));
        talk.messages.extend([
            Message::user("Go on."),
            Message::Assistant(Turn::default()),
            Message::user("Well?"),
        ]);
        let call_id = talk.step().await.turn.calls.remove(0).id;
        let nothing = ToolResult {
            call_id,
            content: Content::default(),
            is_error: false,
        };
        talk.messages.pop();
        talk.messages.extend([
            Message::Results(vec![nothing]),
            Message::user("Hurry."),
            Message::user("Please."),
        ]);
        assert_eq!(talk.step().await.turn.text, "Done.");
        let seen = fake.requests().remove(2);
        assert_eq!((seen.turn, seen.last.as_str()), (3, "Please."));
    }
}

#[tokio::test]
async fn a_cut_reply_is_never_an_answer() {
    for (protocol, keys) in variants() {
        let (talk, _fake) = Talk::scripted(protocol, keys, vec![Answer::cut()]).await;
        let outcome = talk.ask().await;
        assert!(
            matches!(outcome, Err(ModelError::Interrupted(_))),
            "{protocol:?} {keys}: {outcome:?}"
        );
    }
}

#[tokio::test]
async fn forbidden_tools_are_still_described() {
    for protocol in Protocol::ALL {
        let (mut talk, fake) = Talk::scripted(protocol, "", vec![Answer::text("Hi.")]).await;
        talk.ask().await.unwrap();
        talk.tool_use = ToolUse::Forbidden;
        talk.ask().await.unwrap();
        talk.tools.clear();
        talk.ask().await.unwrap();
        let offered: Vec<_> = fake
            .requests()
            .iter()
            .map(|seen| (seen.tools.len(), seen.tools_allowed))
            .collect();
        assert_eq!(offered, [(1, true), (1, false), (0, false)]);
    }
}

#[tokio::test]
async fn files_reach_a_model_that_reads_them_and_become_notes_otherwise() {
    for protocol in Protocol::ALL {
        for (kinds, expected) in [
            (
                r#"["image", "pdf"]"#,
                &[
                    "data:image/png;base64,UE5H",
                    "data:application/pdf;base64,UERG",
                ][..],
            ),
            (r#"["image"]"#, &["data:image/png;base64,UE5H"]),
            ("[]", &[]),
        ] {
            let script = vec![lookup("A7"), Answer::text("Done.")];
            let (mut talk, fake) =
                Talk::scripted(protocol, &format!("media = {kinds}"), script).await;
            talk.attach("photo.png", "image/png", "PNG");
            talk.attach("scan.tiff", "image/tiff", "TIFF");
            talk.attach("void.png", "image/png", "");
            talk.attach("huge.png", "image/png", vec![0; 4_000_000]);
            talk.step().await;
            talk.attach("bill.pdf", "application/pdf", "PDF");
            talk.step().await;

            let seen = &fake.requests()[1];
            assert_eq!(seen.media, expected, "{protocol:?}");
            assert_eq!(
                seen.text.matches("is not shown").count(),
                5 - expected.len(),
                "{}",
                seen.text
            );
        }
    }
}

#[tokio::test]
async fn calls_beyond_the_cap_wait_for_a_free_slot() {
    let gates = [(); 5].map(|()| CancellationToken::new());
    let held = gates.clone();
    let fake = FakeModel::start(Protocol::Chat, move |seen| {
        // Each call beyond the second may arrive only once an earlier one has been let go.
        let released = held.iter().filter(|gate| gate.is_cancelled()).count();
        let verdict = if seen.index < released + 2 {
            "in turn"
        } else {
            "too early"
        };
        Answer::text(verdict).after(held[seen.index].clone())
    })
    .await;
    let talk = Talk::new(&(fake.config() + "concurrency = 2"));
    let release = async {
        for (index, gate) in gates.iter().enumerate() {
            fake.wait_for((index + 2).min(gates.len())).await;
            gate.cancel();
        }
    };
    let (replies, ()) = tokio::join!(join_all(gates.iter().map(|_| talk.ask())), release);
    assert!(
        replies
            .into_iter()
            .all(|reply| reply.unwrap().turn.text == "in turn")
    );
}

#[tokio::test]
async fn the_fakes_refuse_what_providers_refuse() {
    type Damage = fn(&mut Vec<Message>);
    let damages: [(Damage, &str); 3] = [
        (
            |messages| messages[2] = Message::user("No result."),
            "not followed by their results",
        ),
        (|messages| drop(messages.remove(1)), "answers no open call"),
        (|messages| messages.extend_from_within(1..), "used twice"),
    ];
    for protocol in Protocol::ALL {
        for (damage, why) in damages {
            let (mut talk, fake) = Talk::scripted(protocol, "", vec![lookup("A7")]).await;
            talk.step().await;
            talk.stable_from = usize::MAX;
            damage(&mut talk.messages);
            assert!(matches!(talk.ask().await, Err(ModelError::Rejected(_))));
            assert!(fake.refusals()[0].contains(why), "{:?}", fake.refusals());
        }
    }
    let (mut talk, fake) = Talk::scripted(Protocol::Chat, "", vec![lookup("A7")]).await;
    let turn = talk.step().await.turn;
    talk.messages[1] = Message::Assistant(Turn {
        native: None,
        ..turn
    });
    talk.ask().await.unwrap_err();
    assert_eq!(fake.refusals(), ["reasoning_content must be passed back"]);
}
