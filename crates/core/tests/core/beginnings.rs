//! Every way in which a run begins, against every thing that it may carry.

use nightdesk_core::id::RunId;
use nightdesk_core::journal;
use nightdesk_core::run::{Decision, Fork, Place, Record, Successor, successor};
use nightdesk_core::store::NewRun;
use serde_json::json;

use crate::harness::config::{self, LIMITS};
use crate::harness::{Daemon, Letter, Mark, Move, World};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Child,
    Reviewer,
    WorkflowStep,
    Continuation,
    FollowUp,
    LateEvent,
    Replacement,
    Fork,
    Retry,
}

const THINGS: [&str; 10] = [
    "event",
    "distrust",
    "audience",
    "budget",
    "files",
    "attachments",
    "plan",
    "directions",
    "history",
    "unknown outcomes",
];

/// A run that reads the thread's history finds the directions and the distrust there. The budget
/// is carried if the run has less than its agent's own limit. A workflow has no plan,
/// attachments, directions or history to hand on.
#[rustfmt::skip]
const CARRIES: [(Way, [u8; 10]); 9] = [
    //                   event  audience  files   plan   history
    //                      distrust budget attach. direct. unknown
    (Way::Child,        [1,  1,  1,  1,  0,  0,  0,  0,  0,  1]),
    (Way::Reviewer,     [1,  1,  1,  1,  0,  0,  0,  0,  0,  1]),
    (Way::WorkflowStep, [1,  1,  1,  1,  1,  0,  0,  0,  0,  1]),
    (Way::Continuation, [1,  1,  1,  1,  1,  1,  1,  1,  1,  1]),
    (Way::FollowUp,     [1,  1,  1,  0,  0,  0,  0,  1,  1,  1]),
    (Way::LateEvent,    [0,  1,  1,  0,  0,  0,  0,  1,  1,  1]),
    (Way::Replacement,  [0,  1,  1,  0,  0,  0,  0,  1,  1,  1]),
    (Way::Fork,         [1,  1,  1,  0,  1,  0,  1,  1,  1,  1]),
    (Way::Retry,        [1,  1,  1,  0,  1,  1,  1,  1,  1,  1]),
];

const DIRECTION: &str = "Be brief.";

#[test]
fn each_way_to_begin_carries_what_it_should() {
    let named = |row: [u8; 10]| {
        Vec::from_iter(
            THINGS
                .into_iter()
                .zip(row)
                .filter(|(_, is)| *is == 1)
                .map(|(name, _)| name),
        )
    };
    for (way, expected) in CARRIES {
        assert_eq!(
            named(carried(way).map(u8::from)),
            named(expected),
            "{way:?}"
        );
    }
}

fn carried(way: Way) -> [bool; 10] {
    let mut daemon = Daemon::new(0);
    let first = start_with_everything(&mut daemon, way);
    let (agent, asked_before) = go_on(&mut daemon, way, first);
    let asks = |world: &World| world.audit.borrow().in_flight.keys().next().copied();
    daemon.work_until(|world| asks(world).is_some_and(|run| !asked_before.contains(&run)));
    let next = asks(&daemon.world).unwrap();
    let (state, prompt) = daemon.world.audit.borrow().runs[&next]
        .asked
        .clone()
        .unwrap();
    assert_eq!(next == first, way == Way::Retry);

    daemon.script(agent, [Move::call("pay", json!({ "order": 1 }))]);
    daemon.work();
    let request = daemon.open_requests().into_iter().find(|it| it.run == next);
    [
        state.arrival.event.id == "1",
        state.untrusted,
        state.audience.owner.sender.as_deref() == Some("ann")
            && state.audience.owner.thread.is_some(),
        state.allowance().usd < LIMITS.usd,
        !state.arrival.files.is_empty(),
        !state.attached.is_empty(),
        !state.plan.is_empty(),
        prompt.contains(DIRECTION),
        prompt.contains(&Mark::Event(0).to_string()),
        request.is_some_and(|it| it.why.unwrap().contains("its outcome is unknown")),
    ]
}

/// Gives a run that has each of the things, and is in its second model call.
fn start_with_everything(daemon: &mut Daemon, way: Way) -> RunId {
    let (trigger, agent) = match way {
        Way::Reviewer => ("reviewed", "reviewed"),
        Way::WorkflowStep => ("workflow", "helper"),
        Way::Replacement => ("replace", "desk"),
        _ => ("steer", "desk"),
    };
    let mut policy = config::policy();
    // Its last step would pay too.
    policy.agents.get_mut("workflow").unwrap().steps.pop();
    daemon.reload(policy);
    daemon.post(letter(trigger));
    daemon.work();

    let run = daemon.post(Letter {
        is_trusted: false,
        has_file: true,
        ..letter(trigger)
    });
    daemon.steer(run, DIRECTION);
    daemon.script(
        agent,
        [Move::Calls(vec![
            (
                "plan",
                json!({ "items": [{ "task": "Pay.", "done": false }] }),
            ),
            ("attach", json!({ "path": "note.txt" })),
            ("pay", json!({ "order": 1 })),
        ])],
    );
    daemon.work();
    daemon.answer(&daemon.open_requests()[0], Decision::Approved, None);
    daemon.work_until(|world| !world.audit.borrow().in_flight.is_empty());
    run
}

/// Sets off the next run. Gives its agent, and the runs whose model calls are not its own.
fn go_on(daemon: &mut Daemon, way: Way, first: RunId) -> (&'static str, Vec<RunId>) {
    let world = daemon.world.clone();
    let earlier = Vec::from_iter(world.audit.borrow().runs.keys().copied());
    let give_up = Move::call("finish", json!({ "status": "failed", "reason": "No." }));
    match way {
        Way::Child => daemon.script("desk", [Move::delegate("helper")]),
        Way::Reviewer | Way::WorkflowStep => {}
        Way::Continuation => daemon.script("desk", (1..LIMITS.steps).map(Move::plan)),
        Way::FollowUp => daemon.script("desk", [Move::follow_up()]),
        Way::LateEvent => {
            daemon.script("desk", [give_up]);
            assert_eq!(daemon.post(letter("steer")), first);
        }
        Way::Replacement => drop(daemon.post(letter("replace"))),
        Way::Fork => {
            daemon.work();
            fork(&world, first);
        }
        Way::Retry => {
            daemon.script("desk", [give_up]);
            daemon.work();
            daemon.retry(first);
            return ("desk", Vec::new());
        }
    }
    match way {
        Way::Child | Way::WorkflowStep => ("helper", earlier),
        Way::Reviewer => ("judge", earlier),
        _ => ("desk", earlier),
    }
}

/// A live fork from the run's last model call.
fn fork(world: &World, of: RunId) {
    let (state, _) = world.audit.borrow().runs[&of].asked.clone().unwrap();
    let last_call = world.audit.borrow().runs[&of]
        .journal
        .iter()
        .rposition(|it| matches!(it.record, Record::Asking { .. }));
    let fork = Fork {
        has_cut: false,
        of,
        at: last_call.unwrap(),
        model: None,
        messages: state.conversation.messages().to_vec(),
        task: state.conversation.opening(),
        recorded: Vec::new(),
    };
    let id = world.env().new_id();
    let start = successor(
        &state,
        Place::Run(of),
        id,
        Successor::Fork {
            fork,
            is_live: true,
        },
    );
    let row = NewRun {
        id,
        agent: "desk".to_owned(),
        trigger: "steer".to_owned(),
        ..NewRun::default()
    };
    world
        .write(journal::enqueue(
            row,
            start.arrival,
            start.records,
            world.now(),
        ))
        .unwrap();
}

fn letter(trigger: &'static str) -> Letter {
    Letter {
        thread: "one",
        ..Letter::to(trigger)
    }
}
