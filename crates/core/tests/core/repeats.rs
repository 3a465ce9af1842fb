//! Every way to come to a payment that may have been made. The audit fails if it is made unasked.

use std::collections::BTreeSet;

use nightdesk_core::run::Record;
use serde_json::json;

use crate::harness::config::LIMITS;
use crate::harness::{Daemon, Letter, Move};

#[derive(Clone, Copy, Debug)]
enum Way {
    Continuation,
    FollowUp,
    Child,
    NextChild,
    ChildrenSideBySide,
    NextInThread,
    ReplacementDuringTheCall,
}

#[test]
fn a_payment_whose_outcome_is_unknown_is_made_once_and_then_asked_for() {
    use Way::*;
    // Two runs must look for each other's call at the same moment, which few orders bring about.
    for (way, seeds) in [
        (Continuation, 1),
        (FollowUp, 1),
        (Child, 1),
        (NextChild, 1),
        (ChildrenSideBySide, 40),
        (NextInThread, 1),
        (ReplacementDuringTheCall, 8),
    ] {
        for seed in 0..seeds {
            println!("{way:?}, with seed {seed}");
            let mut daemon = Daemon::new(seed);
            start(&mut daemon, way);
            let mut reasons = BTreeSet::new();
            while daemon.step() || daemon.skip_ahead() {
                reasons.extend(daemon.open_requests().into_iter().flat_map(|it| it.why));
            }
            assert_eq!(payments(&daemon), 1);
            assert_eq!(
                Vec::from_iter(reasons),
                ["the same call was made before, and its outcome is unknown"]
            );
        }
    }
}

/// Where no thread is needed there is none, so that only the task links the two runs.
fn start(daemon: &mut Daemon, way: Way) {
    let pay = || Move::call("pay", json!({ "order": 1 }));
    let help = |task| ("delegate", json!({ "agent": "helper", "task": task }));
    let in_thread = |trigger| Letter {
        thread: "one",
        ..Letter::to(trigger)
    };
    let (desk, helper) = match way {
        Way::Continuation => {
            let plans = (1..LIMITS.steps).map(Move::plan);
            (
                [pay()].into_iter().chain(plans).chain([pay()]).collect(),
                vec![],
            )
        }
        Way::FollowUp => (vec![pay(), Move::follow_up(), Move::Answer, pay()], vec![]),
        Way::Child => (vec![pay(), Move::delegate("helper")], vec![pay()]),
        Way::NextChild => (
            ["Pay.", "Pay now."]
                .map(|task| Move::Calls(vec![help(task)]))
                .into(),
            vec![pay(), Move::Answer, pay()],
        ),
        Way::ChildrenSideBySide => (
            vec![Move::Calls(vec![help("Pay."), help("Pay now.")])],
            vec![pay(); 3],
        ),
        Way::NextInThread => (vec![pay(), Move::Answer, pay()], vec![]),
        Way::ReplacementDuringTheCall => (vec![pay(), pay()], vec![]),
    };
    daemon.script("desk", desk);
    daemon.script("helper", helper);
    match way {
        Way::NextInThread => (0..2).for_each(|_| _ = daemon.post(in_thread("desk"))),
        Way::ReplacementDuringTheCall => {
            daemon.post(in_thread("replace"));
            while payments(daemon) == 0 {
                assert!(daemon.step());
            }
            daemon.post(in_thread("replace"));
        }
        _ => _ = daemon.post(Letter::to("unthreaded")),
    }
}

fn payments(daemon: &Daemon) -> usize {
    let audit = daemon.world.audit.borrow();
    let records = audit.runs.values().flat_map(|trace| trace.records());
    records
        .filter(|it| matches!(it, Record::CallStarted { .. }))
        .count()
}
