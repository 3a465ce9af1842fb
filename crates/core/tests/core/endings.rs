//! Every way in which a run ends, against every thing that it may hold.

use nightdesk_core::id::RunId;
use nightdesk_core::policy::{OnNew, Policy};
use nightdesk_core::run::{Cause, Record};
use nightdesk_core::store::Status;
use serde_json::json;

use crate::harness::config::{self, LIMITS};
use crate::harness::{Daemon, IDLE, Letter, Mark, Move, World};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Done,
    SkippedByPrecheck,
    Failed,
    Cancelled,
    Replaced,
    Continued,
    Crashed,
    Abandoned,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Thing {
    Lock,
    Request,
    Child,
    Parent,
    FollowUp,
    UnheardEvent,
    Reservation,
    Alert,
}

/// What becomes of the thing.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    /// A run that ends in this way cannot have it.
    None,
    /// The next run gets the lock, the request is closed, or the reservation is put right.
    Freed,
    Stopped,
    /// The parent gets one report, or the operator an alert.
    Told,
    Quiet,
    /// It reaches a model all the same.
    Runs,
    /// It is left behind, which no cell allows.
    Left,
}

const THINGS: [Thing; 8] = {
    use Thing::*;
    [
        Lock,
        Request,
        Child,
        Parent,
        FollowUp,
        UnheardEvent,
        Reservation,
        Alert,
    ]
};

#[rustfmt::skip]
const FATES: [(Way, [Fate; 8]); 8] = {
    use Fate::*;
    [
        //                        lock   request child    parent follow-up unheard  reserv. alert
        (Way::Done,              [Freed, None,   None,    Told,  Runs,     Runs,    Freed,  Quiet]),
        (Way::SkippedByPrecheck, [Freed, None,   None,    None,  None,     Runs,    None,   Quiet]),
        (Way::Failed,            [Freed, None,   None,    Told,  Runs,     Runs,    Freed,  Told]),
        (Way::Cancelled,         [Freed, Freed,  Stopped, Told,  Stopped,  Stopped, Freed,  Quiet]),
        (Way::Replaced,          [Freed, Freed,  Stopped, None,  Stopped,  Stopped, Freed,  Quiet]),
        (Way::Continued,         [Freed, None,   None,    Told,  Runs,     Runs,    Freed,  Quiet]),
        (Way::Crashed,           [Freed, Freed,  Stopped, Told,  Runs,     Runs,    Freed,  Told]),
        (Way::Abandoned,         [Freed, Freed,  Stopped, Told,  Runs,     Runs,    Freed,  Told]),
    ]
};

#[test]
fn each_way_to_end_lets_go_of_all_that_the_run_holds() {
    for (way, fates) in FATES {
        for (thing, expected) in THINGS
            .into_iter()
            .zip(fates)
            .filter(|(_, fate)| *fate != Fate::None)
        {
            println!("{way:?}, with {thing:?}");
            assert_eq!(fate(way, thing), expected);
        }
    }
}

fn fate(way: Way, thing: Thing) -> Fate {
    let mut daemon = Daemon::new(0);
    let (world, run) = (daemon.world.clone(), start_holding(&mut daemon, way, thing));
    // The lock's next user, or the event that joins the run.
    let other = match thing {
        Thing::Lock => Some(daemon.post(Letter::to("needs_x"))),
        Thing::UnheardEvent => {
            Some(daemon.post(letter(""))).inspect(|joined| assert_eq!(*joined, run))
        }
        _ => None,
    };
    end(&mut daemon, way, thing, run);
    daemon.work_until(|world| world.audit.borrow().runs[&run].row.status.has_ended());
    let is_request_closed = daemon.open_requests().iter().all(|it| it.run != run);
    // This audits the day's budget too.
    daemon.settle();

    let audit = world.audit.borrow();
    let (trace, status) = (&audit.runs[&run], |run: RunId| audit.runs[&run].row.status);
    let ending = trace.endings().next().unwrap();
    assert_eq!(ending.cause, cause(way));
    assert_eq!(ending.continued_in.is_some(), way == Way::Continued);
    assert_eq!(
        audit.paths.contains("an abandoned run"),
        way == Way::Abandoned
    );
    let started = trace.records().find_map(|record| match record {
        Record::Delegated { child: run, .. } | Record::FollowUpSet { run, .. } => {
            Some(status(*run))
        }
        _ => None,
    });
    let reports = |parent| {
        audit.runs[&parent]
            .records()
            .filter(|it| matches!(it, Record::Returned(_)))
            .count()
    };
    match thing {
        Thing::Lock if other.map(status) == Some(Status::Done) => Fate::Freed,
        Thing::Request if is_request_closed => Fate::Freed,
        Thing::Child | Thing::FollowUp if started == Some(Status::Cancelled) => Fate::Stopped,
        Thing::FollowUp if started == Some(Status::Done) => Fate::Runs,
        Thing::Parent if trace.row.parent.map(reports) == Some(1) => Fate::Told,
        Thing::UnheardEvent
            if audit
                .runs
                .values()
                .any(|it| it.seen.contains(&Mark::Event(1))) =>
        {
            Fate::Runs
        }
        Thing::UnheardEvent => Fate::Stopped,
        Thing::Reservation => Fate::Freed,
        Thing::Alert if trace.has_alerted => Fate::Told,
        Thing::Alert => Fate::Quiet,
        _ => Fate::Left,
    }
}

/// Gives a run that holds the thing. Unless it waits for that, it is in its last model call.
fn start_holding(daemon: &mut Daemon, way: Way, thing: Thing) -> RunId {
    daemon.reload(policy(OnNew::Steer));
    let mut run = daemon.post(letter(if way == Way::SkippedByPrecheck {
        IDLE
    } else {
        ""
    }));
    if way == Way::SkippedByPrecheck {
        return run;
    }
    let question = Move::call("ask_user", json!({ "question": "Which one?" }));
    match thing {
        Thing::Request => daemon.script("desk", [question]),
        Thing::Child => {
            daemon.script("desk", [Move::delegate("helper")]);
            daemon.script("helper", [question]);
        }
        Thing::Parent => {
            daemon.script("desk", [Move::delegate("helper")]);
            daemon.work_until(|world| world.audit.borrow().runs.len() == 2);
            run = *daemon.world.audit.borrow().runs.keys().last().unwrap();
        }
        Thing::FollowUp => daemon.script("desk", [Move::follow_up()]),
        _ => {}
    }
    if matches!(thing, Thing::Request | Thing::Child) {
        daemon.work();
        assert_eq!(daemon.open_requests().len(), 1);
        return run;
    }
    let so_far = u32::from(thing == Thing::FollowUp);
    let turns = if way == Way::Continued {
        LIMITS.steps
    } else {
        so_far
    };
    daemon.script(agent(thing), (so_far..turns).map(Move::plan));
    daemon.work_until(|world| model_calls(world, run) > turns as usize);
    run
}

fn end(daemon: &mut Daemon, way: Way, thing: Thing, run: RunId) {
    match way {
        Way::Done | Way::SkippedByPrecheck | Way::Continued => {}
        Way::Failed => daemon.script(
            agent(thing),
            [Move::call(
                "finish",
                json!({ "status": "failed", "reason": "No." }),
            )],
        ),
        Way::Cancelled => daemon.cancel(run),
        Way::Replaced => {
            daemon.reload(policy(OnNew::Replace));
            daemon.post(letter(""));
        }
        Way::Crashed | Way::Abandoned => {
            daemon.crash();
            match way {
                Way::Crashed => drop(daemon.world.panicked.borrow_mut().insert(run)),
                _ => daemon.damage(run),
            }
            daemon.steer(run, "Wake up.");
        }
    }
}

fn cause(way: Way) -> Cause {
    match way {
        Way::Done => Cause::Answered,
        Way::SkippedByPrecheck => Cause::Declined,
        Way::Failed => Cause::GaveUp,
        Way::Cancelled | Way::Replaced => Cause::Cancelled,
        Way::Continued => Cause::StepLimit,
        Way::Crashed | Way::Abandoned => Cause::Crash,
    }
}

fn agent(thing: Thing) -> &'static str {
    if thing == Thing::Parent {
        "helper"
    } else {
        "desk"
    }
}

fn policy(on_new: OnNew) -> Policy {
    let mut policy = config::policy();
    policy.agents.get_mut("desk").unwrap().lock = Some("x".to_owned());
    policy.triggers.get_mut("steer").unwrap().on_new = on_new;
    policy
}

fn letter(text: &str) -> Letter {
    Letter {
        thread: "one",
        text: text.to_owned(),
        ..Letter::to("steer")
    }
}

fn model_calls(world: &World, run: RunId) -> usize {
    let audit = world.audit.borrow();
    audit.runs[&run]
        .records()
        .filter(|it| matches!(it, Record::Asking { .. }))
        .count()
}

/// The audit fails if a run goes on, wherever the cancel falls among the steps of a continuation.
#[test]
fn a_cancel_stops_a_child_that_is_about_to_continue() {
    for seed in 0..60 {
        let mut daemon = Daemon::new(seed);
        daemon.script("desk", [Move::delegate("helper")]);
        daemon.script("helper", (0..LIMITS.steps).map(Move::plan));
        let parent = daemon.post(Letter::to("desk"));
        daemon.work_until(|world| world.audit.borrow().runs.len() == 2);
        let child = *daemon.world.audit.borrow().runs.keys().last().unwrap();
        daemon.work_until(|world| model_calls(world, child) > LIMITS.steps as usize);
        for _ in 0..seed % 6 {
            daemon.step();
        }
        daemon.cancel(parent);
        daemon.settle();
        assert_eq!(
            daemon.world.audit.borrow().runs[&parent].row.status,
            Status::Cancelled
        );
    }
}
