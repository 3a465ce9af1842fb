//! Rules that need no whole run: the journal's stored form, claims, models' health and retries.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::claims::{self, shares};
use nightdesk_core::event::Event;
use nightdesk_core::id::RunId;
use nightdesk_core::journal;
use nightdesk_core::message::{Kind, Message, SendError};
use nightdesk_core::model::{Content, ModelError};
use nightdesk_core::model_health::{Finding, ModelHealth, Slot};
use nightdesk_core::outbox::{post, retry};
use nightdesk_core::run::{Arrival, Entry, EventRef, Note, Record, Setup, State, Voice};
use nightdesk_core::store::{DeliveryId, DeliveryState, Op};
use serde_json::json;

use crate::harness::{Daemon, Letter, SECRET, World, config};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

#[test]
fn a_record_reads_back_as_it_was_and_leaves_out_its_events_long_text() {
    let long = format!("needle \"é\"\n{}", "hay ".repeat(200));
    let payload = json!({ "a/b~": [{ "text": long }], "short": "pin" });
    let cases = [
        (long.clone(), 0),
        (format!("Before. {long} After."), 0),
        (format!("As JSON: {}", json!(long)), 0),
        (format!("<event>\n{payload}\n</event>"), 0),
        (format!("{long} and as JSON {}", json!(long)), 0),
        // What differs from the event is the record's own.
        (long.replace("hay", "straw"), 1),
        ("needle pin".to_owned(), 1),
    ];
    for (text, copies) in cases {
        let (world, event) = (
            World::new(0),
            Arc::new(Event::new(
                "1".to_owned(),
                "t",
                "test",
                NOW,
                payload.clone(),
            )),
        );
        let event_at = EventRef {
            owner: RunId(1),
            blob: "event".to_owned(),
            ..EventRef::default()
        };
        world
            .write(vec![journal::store_event(&event, &event_at)])
            .unwrap();
        let arrival = Arrival {
            event_at,
            ..Arrival::new(event, Some(text.clone()), true)
        };
        let mut state = State::starting_with(RunId(1), arrival.clone(), NOW);
        state.joined.push_back(arrival.clone());
        for record in [
            Record::Arrived(Box::new(arrival.clone())),
            Record::Joined(Box::new(arrival)),
            Record::Began(Box::new(Setup {
                opening: Content::text(&text),
                ..Setup::default()
            })),
            Record::Noted(Note::new(Voice::Event, &text)),
        ] {
            let given = Entry { at: NOW, record };
            let mut entry = given.clone();
            let stored = [journal::encode(&mut entry, Some(&state))];
            assert_eq!(entry, given);
            assert_eq!(
                stored[0].as_str().matches("needle").count(),
                copies,
                "{stored:?}"
            );
            assert_eq!(
                world
                    .store
                    .borrow()
                    .read(|facts| journal::decode(&stored, facts)),
                Ok(vec![given])
            );
        }
    }
}

#[test]
fn a_threads_later_runs_copy_none_of_its_history() {
    let mut daemon = Daemon::new(0);
    let text = format!("needle {}", "hay ".repeat(200));
    daemon.post(Letter {
        thread: "one",
        text,
        ..Letter::to("desk")
    });
    let mut copies = Vec::new();
    for _ in 0..4 {
        daemon.work();
        let store = daemon.world.store.borrow().clone();
        let records = store
            .runs
            .values()
            .flat_map(|run| &run.journal)
            .map(|it| it.as_str());
        let texts = records.chain(store.blobs.values().map(|it| str::from_utf8(it).unwrap()));
        copies.push(texts.filter(|it| it.contains("needle")).count());
        daemon.post(Letter {
            thread: "one",
            ..Letter::to("desk")
        });
    }
    // One is the event, and one the history.
    assert_eq!(copies, [2; 4]);
}

#[test]
fn runs_are_claimed_only_as_far_as_their_model_has_room() {
    // Free workers, `concurrency`, calls under way, and how many runs of its agent may be claimed.
    for (free, concurrency, in_flight, expected) in [
        (4, None, 9, 4),
        (4, Some(9), 0, 4),
        (4, Some(3), 1, 2),
        (4, Some(1), 1, 0),
        (4, Some(1), 3, 0),
        (0, Some(1), 0, 0),
    ] {
        let (mut policy, mut health) = (config::policy(), ModelHealth::default());
        policy.models.get_mut("scarce").unwrap().concurrency = concurrency;
        policy.agents.get_mut("judge").unwrap().is_connected = false;
        for _ in 0..in_flight {
            health.take_slot(&["scarce".to_owned()], |_| None, NOW);
        }
        let shares = shares(free, &policy, &health, NOW);
        let most = |agent: &str| -> usize {
            shares
                .iter()
                .filter(|it| it.agents.iter().any(|it| it == agent))
                .map(|it| it.most)
                .sum()
        };
        assert_eq!(
            ["slow", "desk", "judge"].map(most),
            [expected, free, 0],
            "{shares:?}"
        );
    }
}

#[test]
fn runs_of_a_removed_agent_raise_one_alert_unless_another_node_serves_it() {
    for (is_removed, is_served_elsewhere, expected) in
        [(false, false, 0), (true, true, 0), (true, false, 1)]
    {
        let (mut daemon, mut policy) = (Daemon::new(0), config::policy());
        daemon.post(Letter::to("desk"));
        let (world, env) = (&daemon.world, daemon.world.env());
        if is_served_elsewhere {
            world
                .write(claims::announce(RunId(1), &policy, &env))
                .unwrap();
        }
        policy
            .agents
            .retain(|name, _| !(is_removed && name == "desk"));
        for _ in 0..2 {
            let ops =
                (world.store.borrow()).read(|facts| claims::report_orphans(&policy, facts, &env));
            world.write(ops.unwrap()).unwrap();
        }
        assert_eq!(world.store.borrow().deliveries.len(), expected);
    }
}

fn outage() -> ModelError {
    ModelError::Unavailable {
        message: "503".to_owned(),
        retry_after: None,
    }
}

/// The model that gets the call, or why none does.
fn take(health: &mut ModelHealth, chain: &[&str], limit: Option<usize>, at: Timestamp) -> String {
    match health.take_slot(
        &Vec::from_iter(chain.iter().map(ToString::to_string)),
        |_| limit,
        at,
    ) {
        Slot::Taken { model, .. } => model,
        Slot::Full(_) => "full".to_owned(),
        Slot::Paused(_) => "paused".to_owned(),
    }
}

#[test]
fn a_model_is_paused_by_failures_in_turn_and_not_by_one_bad_moment() {
    let account = || ModelError::Account("401".to_owned());
    let rejected = || ModelError::Rejected("400".to_owned());
    // Each call with the second at which it began. It ends one second later.
    let cases = [
        (vec![(0, Some(outage()))], false),
        (
            vec![
                (0, Some(outage())),
                (0, Some(outage())),
                (0, Some(outage())),
            ],
            false,
        ),
        (vec![(0, Some(outage())), (1, Some(outage()))], true),
        (
            vec![(0, Some(outage())), (1, None), (2, Some(outage()))],
            false,
        ),
        (vec![(0, Some(account()))], true),
        (vec![(0, Some(account())), (1, None)], false),
        (vec![(0, Some(rejected())), (1, Some(rejected()))], false),
    ];
    for (calls, is_paused) in cases {
        let mut health = ModelHealth::default();
        for (second, error) in &calls {
            let began = NOW + Duration::from_secs(*second);
            health.observe("m", error.as_ref(), began, began + Duration::from_secs(1));
        }
        assert_eq!(health.paused("m").is_some(), is_paused, "{calls:?}");
    }
}

#[test]
fn a_paused_model_gets_one_call_at_a_time_and_its_fallback_the_rest() {
    let mut health = ModelHealth::default();
    health.observe("m", Some(&outage()), NOW, NOW);
    let Finding::Fails(outage) = health.observe("m", Some(&outage()), NOW, NOW) else {
        panic!("the failure was not noticed");
    };
    assert_eq!(take(&mut health, &["m"], None, NOW), "paused");
    let taken = [NOW, outage.probe_at, outage.probe_at]
        .map(|at| take(&mut health, &["m", "spare"], None, at));
    assert_eq!(taken, ["spare", "m", "spare"]);
}

#[test]
fn concurrency_counts_the_calls_from_before_a_reload() {
    let mut health = ModelHealth::default();
    assert_eq!(take(&mut health, &["m", "spare"], Some(1), NOW), "m");
    health.forget_outages();
    assert_eq!(take(&mut health, &["m", "spare"], Some(1), NOW), "full");
    health.release("m");
    assert_eq!(take(&mut health, &["m", "spare"], Some(1), NOW), "m");
}

#[test]
fn a_delivery_is_sent_tried_again_or_dead_with_an_alert() {
    use DeliveryState::{Dead, Pending, Sent};
    let later = |seconds: Option<u64>| {
        Err(SendError::Temporary {
            reason: format!("503 {SECRET}"),
            retry_after: seconds.map(Duration::from_secs),
        })
    };
    let never = || Err(SendError::Permanent("404".to_owned()));
    // The kind, the attempts so far and this one's result; then the state, the wait in whole seconds and the alerts.
    // The policy gives up after five seconds of waiting.
    let cases = [
        (Kind::Result, 0, Ok(()), Sent, 0, 0),
        (Kind::Result, 9, Ok(()), Sent, 0, 0),
        (Kind::Result, 0, later(None), Pending, 1, 0),
        (Kind::Result, 1, later(None), Pending, 2, 0),
        (Kind::Result, 2, later(Some(90)), Pending, 90, 0),
        (Kind::Result, 3, later(None), Dead, 0, 1),
        (Kind::Result, 0, never(), Dead, 0, 1),
        (Kind::Alert, 0, never(), Dead, 0, 0),
    ];
    let world = World::new(0);
    for (kind, attempts, result, state, wait, alerts) in cases {
        let (env, id) = (world.env(), DeliveryId("one".to_owned()));
        let Op::PutDelivery(mut delivery) = post(
            id.clone(),
            None,
            "results",
            Message::new(kind, "A", "B"),
            &env,
        ) else {
            panic!("it is no delivery");
        };
        delivery.attempts = attempts;
        let change = retry::after_attempt(delivery, result.clone(), &world.policy().daemon, &env);
        let after = change.value;
        assert_eq!(
            (
                after.id,
                after.attempts,
                after.state,
                after.due.duration_since(env.now).as_secs(),
                change.ops.len() - 1
            ),
            (id, attempts + 1, state, wait, alerts),
            "{result:?}"
        );
        assert_eq!(
            after.last_error.map(|it| it.contains(SECRET)),
            result.err().map(|_| false)
        );
    }
}
