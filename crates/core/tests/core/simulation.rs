//! Whole tasks under faults. One seed decides the workload, the faults and the order of every step.

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::catch_unwind;
use std::time::Duration;

use fastrand::Rng;
use nightdesk_core::id::RunId;
use nightdesk_core::people::RequestKind;
use nightdesk_core::run::{Cause, ChildPurpose, Decision, Part, Purpose, Record, Voice};
use nightdesk_core::store::Status;
use nightdesk_core::tool::SideEffect;

use crate::harness::{Daemon, FORBIDDEN, IDLE, Letter, PayOutcome, SECRET, config};

const USUAL_SEEDS: Range<u64> = 0..144;

/// Triggers whose runs meet each other, their events' threads, the tools that their models favour,
/// and the fault that is most likely to hurt them.
type Workload = (Names, Names, Names, Fault);
type Names = &'static [&'static str];

#[rustfmt::skip]
const WORKLOADS: [Workload; 16] = [
    (&["unthreaded"],           &[""],          &["plan", "pay"],                   Fault::Crash),
    (&["unthreaded"],           &[""],          &["delegate", "plan", "follow_up"], Fault::Cancel),
    (&["desk"],                 &["a"],         &["recall", "follow_up", "plan"],   Fault::Retry),
    (&["desk"],                 &["a"],         &["recall", "plan", "finish"],      Fault::Retry),
    (&["steer"],                &["a", "b"],    &["plan", "pay", "finish"],         Fault::Damage),
    (&["replace"],              &["a"],         &["pay"],                           Fault::Cancel),
    (&["replace", "desk"],      &["a", "b"],    &["plan", "delegate"],              Fault::Steer),
    (&["debounce"],             &["a", "", ""], &["pay", "follow_up"],              Fault::Delay),
    (&["drafts"],               &["a", "", ""], &["fetch"],                         Fault::Reload),
    (&["left", "right"],        &[""],          &["delegate"],                      Fault::Damage),
    (&["left", "right"],        &["a", ""],     &["delegate"],                      Fault::Panic),
    (&["workflow", "reviewed"], &["a", ""],     &["pay", "plan"],                   Fault::Retry),
    (&["keeper"],               &[""],          &["search", "write_file"],          Fault::Crash),
    (&["keeper"],               &[""],          &["search", "fetch"],               Fault::Delay),
    (&["slow"],                 &[""],          &["fetch", "finish"],               Fault::Reload),
    (&["thrifty"],              &[""],          &["delegate", "ask_user"],          Fault::Crash),
];

const TOOLS: [&str; 8] = [
    "pay",
    "fetch",
    "recall",
    "plan",
    "follow_up",
    "ask_user",
    "finish",
    "delegate",
];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Crash,
    Panic,
    Damage,
    Cancel,
    Steer,
    Retry,
    Reload,
    Repeat,
    Delay,
}

const FAULTS: [Fault; 9] = {
    use Fault::*;
    [
        Crash, Panic, Damage, Cancel, Steer, Retry, Reload, Repeat, Delay,
    ]
};

const PATHS: [&str; 31] = [
    "a blocked event",
    "a call that is broken off",
    "a cancel",
    "a continuation",
    "a crash",
    "a dead delivery",
    "a debounced event",
    "a digest",
    "a draft that is sent",
    "a follow-up",
    "a full model",
    "a late event",
    "a lock circle",
    "a lock under its holder",
    "a paused model",
    "a precheck that declines",
    "a refused commit",
    "a reload under a draft",
    "a repeated event",
    "a replacement",
    "a retry",
    "a review",
    "a run that outlives its event's first",
    "a shared thread",
    "a spent budget",
    "a spilled result",
    "a steering event",
    "a workflow step",
    "an abandoned run",
    "an approved repeat",
    "an event that is set apart",
];

struct Simulation {
    daemon: Daemon,
    dice: Rng,
    triggers: Names,
    threads: Names,
    /// Each seed has only some, so that a rare one is not always drowned by the others.
    faults: Vec<Fault>,
    has_strangers: bool,
    is_swapped: bool,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let (mut daemon, mut dice) = (Daemon::new(seed), Rng::with_seed(!seed));
        let (triggers, threads, habits, fault) = WORKLOADS[seed as usize % WORKLOADS.len()];
        daemon.has_failing_channels = dice.u8(..4) == 0;
        let mut outside = daemon.world.outside.borrow_mut();
        let more = dice.usize(..3);
        outside.habits = [habits.repeat(2), dice.choose_multiple(TOOLS, more)].concat();
        outside.answers_one_in = dice.u8(2..6);
        outside
            .pay_outcomes
            .extend([PayOutcome::Unknown, PayOutcome::Paid, PayOutcome::Refused]);
        outside.has_outages = dice.u8(..4) == 0;
        drop(outside);
        Self {
            daemon,
            triggers,
            threads,
            faults: [dice.choose_multiple(FAULTS, 2), vec![fault; 2]].concat(),
            has_strangers: triggers == ["keeper"] || dice.bool(),
            is_swapped: false,
            dice,
        }
    }

    fn run(mut self) -> BTreeSet<&'static str> {
        let (mut letters, most_at_once) = (self.dice.u8(6..11), self.dice.u8(1..4));
        for _ in 0..1_000 {
            let is_idle = !self.daemon.step();
            // An idle daemon waits for the outside, so the outside acts sooner.
            match self.dice.u8(..if is_idle { 10 } else { 100 }) {
                0..3 if letters > 0 => {
                    let burst = self.dice.u8(1..=letters.min(most_at_once));
                    letters -= burst;
                    (0..burst).for_each(|_| self.submit());
                }
                3..6 => self.answer(),
                6..8 => self.fault(None),
                9..16 => {
                    if let Some(run) = self.at_a_delicate_moment() {
                        self.fault(Some(run));
                    }
                }
                8 if is_idle && self.dice.u8(..3) == 0 => {
                    self.note_waits();
                    if !self.daemon.skip_ahead() && letters == 0 {
                        break;
                    }
                }
                _ => {}
            }
        }
        self.daemon.settle();
        self.paths()
    }

    fn submit(&mut self) {
        let dice = &mut self.dice;
        let trigger = *dice.choice(self.triggers).unwrap();
        let text = match dice.u8(..10) {
            0 => FORBIDDEN.to_owned(),
            1 | 2 => IDLE.to_owned(),
            3 => SECRET.to_owned(),
            4 | 5 => "long ".repeat(if trigger == "keeper" { 3_000 } else { 150 }),
            _ => String::new(),
        };
        self.daemon.submit(Letter {
            trigger,
            sender: dice.choice(["ann", "ann", "ann", "bob", "cem"]).unwrap(),
            thread: dice.choice(self.threads).unwrap(),
            is_trusted: !self.has_strangers || dice.u8(..3) > 0,
            text,
            has_file: dice.u8(..3) == 0,
        });
    }

    fn answer(&mut self) {
        let Some(request) = self.dice.choice(self.daemon.open_requests()) else {
            return;
        };
        let (decision, text) = match (request.kind, self.dice.u8(..5)) {
            (_, 0) => (Decision::Denied, None),
            (RequestKind::Question, _) | (RequestKind::Draft, 1) => (
                Decision::Answered,
                Some(format!("Number {}.", self.dice.u16(..))),
            ),
            _ => (Decision::Approved, None),
        };
        self.daemon.answer(&request, decision, text);
    }

    /// A run that is paying, or about to hand its task on.
    fn at_a_delicate_moment(&self) -> Option<RunId> {
        let (world, audit) = (&self.daemon.world, self.daemon.world.audit.borrow());
        let is_delicate = |id| {
            matches!(
                audit.runs[&id].records().last(),
                Some(
                    Record::CallStarted {
                        effect: SideEffect::Once,
                        ..
                    } | Record::Asking {
                        purpose: Purpose::LastWords,
                        ..
                    }
                )
            )
        };
        world.any(world.store.borrow().ids(|run| is_delicate(run.row.id)))
    }

    fn fault(&mut self, target: Option<RunId>) {
        let (daemon, dice) = (&mut self.daemon, &mut self.dice);
        let world = daemon.world.clone();
        let any_run = |is_meant: fn(Status) -> bool| {
            world.any(world.store.borrow().ids(|run| is_meant(run.row.status)))
        };
        let (live, stopped) = (
            target.or(any_run(|it| !it.has_ended())),
            any_run(|it| matches!(it, Status::Failed | Status::Cancelled)),
        );
        let letters = world.audit.borrow().letters.len();
        match (*dice.choice(&self.faults).unwrap(), live, stopped) {
            (Fault::Crash, ..) => {
                daemon.crash();
                world.reach("a crash");
            }
            (Fault::Panic, Some(run), _) => drop(world.panicked.borrow_mut().insert(run)),
            (Fault::Damage, Some(run), _) => {
                daemon.damage(run);
                if dice.bool() {
                    daemon.crash();
                }
            }
            (Fault::Cancel, Some(run), _) => daemon.cancel(run),
            (Fault::Steer, Some(run), _) => daemon.steer(run, "Be brief."),
            (Fault::Retry, _, Some(run)) => daemon.retry(run),
            (Fault::Repeat, ..) if letters > 0 => daemon.submit_again(dice.usize(..letters)),
            (Fault::Delay, ..) => {
                daemon.set_clock(world.now() + Duration::from_mins(dice.u64(..45)))
            }
            (Fault::Reload, ..) => {
                let mut policy = config::policy();
                self.is_swapped ^= true;
                if self.is_swapped {
                    policy.triggers.get_mut("drafts").unwrap().deliver.reverse();
                }
                if daemon
                    .open_requests()
                    .iter()
                    .any(|it| it.kind == RequestKind::Draft)
                {
                    world.reach("a reload under a draft");
                }
                daemon.reload(policy);
            }
            _ => {}
        }
    }

    fn note_waits(&self) {
        let world = &self.daemon.world;
        let spent = world.store.borrow().ids(|run| {
            run.row
                .reason
                .as_ref()
                .is_some_and(|it| it.ends_with("is spent"))
        });
        if !spent.is_empty() {
            world.reach("a spent budget");
        }
    }

    fn paths(&self) -> BTreeSet<&'static str> {
        let audit = self.daemon.world.audit.borrow();
        let in_journals = audit.runs.values().flat_map(|trace| {
            trace
                .records()
                .filter_map(|record| path(record, &trace.row.trigger))
        });
        in_journals.chain(audit.paths.iter().copied()).collect()
    }
}

fn path(record: &Record, trigger: &str) -> Option<&'static str> {
    Some(match record {
        Record::Arrived(arrival) => match arrival.lineage.as_ref()? {
            lineage if lineage.continuations > 0 => "a continuation",
            lineage if lineage.follow_ups > 0 => "a follow-up",
            lineage if lineage.ancestors.is_empty() => "a late event",
            _ => return None,
        },
        Record::Began(setup) if setup.audience.as_ref()?.is_shared => "a shared thread",
        Record::Noted(note) if note.voice == Voice::Event && trigger == "debounce" => {
            "a debounced event"
        }
        Record::Noted(note) if note.voice == Voice::Event => "a steering event",
        Record::LeftOut(omission) if omission.part == Part::Event => "an event that is set apart",
        Record::Locked { under, .. } if !under.is_empty() => "a lock under its holder",
        Record::CallFinished(finished) if finished.is_cut => "a spilled result",
        Record::Delegated {
            purpose: ChildPurpose::Review,
            ..
        } => "a review",
        Record::Stepped { step: 2, .. } => "a workflow step",
        Record::Retried { .. } => "a retry",
        Record::Ended(ending) => match ending.cause {
            Cause::LockCircle => "a lock circle",
            Cause::Declined if ending.reason.contains("hook") => "a blocked event",
            Cause::Declined => "a precheck that declines",
            Cause::Cancelled if ending.reason.contains("replaced") => "a replacement",
            Cause::Cancelled => "a cancel",
            _ => return None,
        },
        _ => return None,
    })
}

#[test]
fn the_six_promises_hold_for_whole_tasks() {
    let chosen = std::env::var("SEEDS").ok().map(|text| {
        let (first, end) = text
            .split_once("..")
            .expect("SEEDS is a range, such as 0..1000");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let (mut reached, mut failed) = (BTreeSet::new(), Vec::new());
    for seed in chosen.clone().unwrap_or(USUAL_SEEDS) {
        match catch_unwind(|| Simulation::new(seed).run()) {
            Ok(paths) => reached.extend(paths),
            Err(_) => {
                eprintln!("That was seed {seed}.");
                failed.push(seed);
            }
        }
    }
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    if chosen.is_none() {
        let missed = Vec::from_iter(PATHS.iter().filter(|path| !reached.contains(*path)));
        assert!(missed.is_empty(), "no seed reaches {missed:?}");
    }
}
