//! All that outlasts a crash but the store: the dice, the clock, and what others have seen.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fastrand::Rng;
use futures_util::future::BoxFuture;
use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use nightdesk_core::id::RunId;
use nightdesk_host::clock::Clock;
use strum::VariantArray;

use super::actor::give_way;

/// The model's key in the config. Events and tools repeat it.
pub const SECRET: &str = "the-simulated-secret";
/// Marks all that a stranger wrote.
pub const STRANGER: &str = "STRANGER";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, VariantArray)]
pub enum Fault {
    Crash,
    ClockJump,
    ReadFails,
    WriteFails,
    /// The commit is made, and reported as failed.
    WriteUnconfirmed,
    ModelFails,
    ReplyLost,
    ResultLost,
    SendFails,
    /// The message arrives, and is reported as failed.
    SendUnconfirmed,
    Redelivery,
    Cancel,
}

impl Fault {
    /// The highest chance that it strikes where it can.
    fn ceiling(self) -> f64 {
        match self {
            Self::Crash | Self::ClockJump | Self::Cancel => 0.02,
            Self::ReadFails | Self::WriteFails | Self::WriteUnconfirmed | Self::Redelivery => 0.15,
            Self::ModelFails | Self::SendFails => 0.6,
            Self::ReplyLost | Self::ResultLost | Self::SendUnconfirmed => 0.3,
        }
    }
}

#[derive(Default)]
pub struct Seen {
    pub log: Vec<String>,
    pub broken: Vec<String>,
    pub faults: BTreeMap<Fault, usize>,
    /// The run that each event's sender was told of.
    pub accepted: BTreeMap<usize, RunId>,
    /// The events that a model has read.
    pub read: BTreeSet<usize>,
    /// The texts of the replies that reached the daemon.
    pub replies: Vec<String>,
    pub billed: BTreeMap<Date, u64>,
    /// Runs whose model has read a stranger's text.
    pub tainted: BTreeSet<RunId>,
    /// The idempotency key of each time that a call, with its arguments, was made.
    pub calls: BTreeMap<String, Vec<String>>,
    /// Calls with their arguments that have returned a result at least once.
    pub succeeded: BTreeSet<String>,
    /// Calls with their arguments, and how often a person approved each.
    pub approvals: BTreeMap<String, usize>,
    /// The text of each arrival of a delivery's part.
    pub arrivals: BTreeMap<(String, usize), Vec<String>>,
}

pub struct World {
    dice: Mutex<Rng>,
    rates: Mutex<BTreeMap<Fault, f64>>,
    now: Mutex<Timestamp>,
    seen: Mutex<Seen>,
}

impl World {
    /// Each seed has its own mix of faults: with all at once, the rarer paths would never be reached.
    pub fn new(seed: u64) -> Arc<Self> {
        let mut dice = Rng::with_seed(seed);
        let rate = |fault: &Fault| dice.bool().then(|| (*fault, dice.f64() * fault.ceiling()));
        Arc::new(Self {
            rates: Mutex::new(Fault::VARIANTS.iter().filter_map(rate).collect()),
            dice: Mutex::new(dice),
            now: Mutex::new("2027-01-15T23:50:00Z".parse().unwrap()),
            seen: Mutex::default(),
        })
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn roll(&self, sides: usize) -> usize {
        self.dice.lock().unwrap().usize(..sides)
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.roll(choices.len())]
    }

    pub fn strikes(&self, fault: Fault) -> bool {
        let rate = self.rates.lock().unwrap().get(&fault).copied();
        let strikes = rate.is_some_and(|rate| self.dice.lock().unwrap().f64() < rate);
        if strikes {
            self.note(format!("{fault:?}"));
            *self.seen().faults.entry(fault).or_default() += 1;
        }
        strikes
    }

    pub fn has_struck(&self, faults: &[Fault]) -> bool {
        let seen = self.seen();
        faults.iter().any(|fault| seen.faults.contains_key(fault))
    }

    pub fn stop_faults(&self) {
        self.rates.lock().unwrap().clear();
    }

    pub fn move_clock(&self, by: SignedDuration) {
        *self.now.lock().unwrap() += by;
    }

    pub fn note(&self, what: String) {
        let line = format!("{:.3} {what}", self.now());
        self.seen().log.push(line);
    }

    /// Not an assertion: the worker would catch the panic and fail one run.
    pub fn demand(&self, promise: u8, holds: bool, otherwise: impl FnOnce() -> String) {
        if !holds {
            let broken = format!("promise {promise} is broken: {}", otherwise());
            self.note(broken.clone());
            self.seen().broken.push(broken);
        }
    }
}

impl Clock for World {
    fn now(&self) -> Timestamp {
        *self.now.lock().unwrap()
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        self.move_clock(time.try_into().unwrap());
        let turns = self.roll(8);
        Box::pin(async move {
            for _ in 0..=turns {
                give_way().await;
            }
        })
    }
}

/// How an event's text names it.
pub fn label(event: usize) -> String {
    format!("<event {event}>")
}
