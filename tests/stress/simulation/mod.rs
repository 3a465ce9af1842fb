//! The real intake, worker, gate, outbox and store, in a world where one seed decides every fault
//! and the order of every step.
//!
//! `SEEDS=0..100000` tries those seeds. `SEEDS=7..8` replays one, and shows all that happened in it.

mod actor;
mod audit;
mod life;
mod outside;
mod store;
mod world;

use std::collections::BTreeSet;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, Mutex};

use jiff::SignedDuration;
use nightdesk::config::{self, Config};
use nightdesk_core::secrets::Secrets;
use nightdesk_host::clock::Clock;
use nightdesk_host::environment::Environment;
use strum::VariantArray;

use self::audit::Audit;
use self::life::Life;
use self::world::{Fault, World};
use crate::support::{TestEnvironment, repository};

const USUAL_SEEDS: Range<u64> = 0..200;
const EVENTS: usize = 4;
const STEPS_WITH_FAULTS: usize = 1_000;
const STEPS_TO_SETTLE: usize = 20_000;
/// What the usual seeds must reach between them, besides every fault.
const PATHS: &str = "done skipped failed cancelled dead over_budget approved denied reminded delegated returned \
                     noted compacted summary last_words unknown lost outage too_long isolated";

static CONFIG: LazyLock<Config> = LazyLock::new(|| {
    let file = repository().join("tests/stress/simulation/agent.toml");
    config::load(&file)
        .unwrap_or_else(|findings| panic!("{findings}"))
        .config
});
static SITE: LazyLock<Environment> = LazyLock::new(|| TestEnvironment::new().environment);

/// Lives through the seed's faults, settles, and audits. Gives the paths that it reached.
fn simulate(world: &Arc<World>) -> BTreeSet<String> {
    // No one drives this runtime's timers, so nothing depends on real time.
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime
        .enable_time()
        .max_blocking_threads(1)
        .build()
        .unwrap();
    let _entered = runtime.enter();
    // In memory, since syncs are not what is tested here.
    let folder = tempfile::tempdir_in("/dev/shm")
        .or_else(|_| tempfile::tempdir())
        .unwrap();
    let environment = Environment {
        data_dir: folder.path().to_owned(),
        clock: world.clone(),
        secrets: Secrets::default(),
        ..SITE.clone()
    };
    let mut config = CONFIG.clone();
    config
        .agents
        .get_mut("worker")
        .unwrap()
        .permissions
        .limits
        .tokens_per_day = world.pick(&[6_000, 1 << 30, 1 << 30]);
    let triggers = [(); EVENTS]
        .map(|()| world.pick(&["friend", "friend", "stranger", "burst", "talk", "talk"]));

    let mut life = Life::begin(world, &config, &environment);
    for step in 0..STEPS_WITH_FAULTS + STEPS_TO_SETTLE {
        if step == STEPS_WITH_FAULTS {
            world.stop_faults();
        }
        if world.strikes(Fault::Crash) {
            drop(life);
            life = Life::begin(world, &config, &environment);
        }
        if world.strikes(Fault::ClockJump) {
            world.move_clock(SignedDuration::from_secs(
                world.pick(&[-3600, -90, 90, 3600]),
            ));
        }
        if !take_a_step(world, &mut life, &triggers) {
            let audit = Audit::new(world, &config, &*life.store);
            audit.check_promises();
            let faults = world
                .seen()
                .faults
                .keys()
                .map(|fault| format!("{fault:?}"))
                .collect();
            return &audit.paths() | &faults;
        }
    }
    panic!("it has not settled");
}

/// False when nothing is left to do, now or later.
fn take_a_step(world: &World, life: &mut Life, triggers: &[&'static str]) -> bool {
    world.move_clock(SignedDuration::from_millis(world.roll(200) as i64));
    if !life.actors.is_empty() && world.roll(8) > 0 {
        let index = world.roll(life.actors.len());
        if life.actors[index].step() {
            life.actors.remove(index);
        }
        return true;
    }
    let event = world.roll(EVENTS);
    let is_accepted = world.seen().accepted.contains_key(&event);
    if (!is_accepted && world.roll(3) == 0) || world.strikes(Fault::Redelivery) {
        life.send(event, triggers[event]);
    }
    life.let_people_act();
    let next_due = life.hand_out_work();
    if !life.actors.is_empty() || world.seen().accepted.len() < EVENTS {
        return true;
    }
    next_due
        .inspect(|due| world.move_clock(due.duration_since(world.now())))
        .is_some()
}

fn chosen_seeds() -> Option<Range<u64>> {
    let seeds = std::env::var("SEEDS").ok()?;
    let (from, to) = seeds.split_once("..").expect("write SEEDS like 0..1000");
    Some(from.parse().unwrap()..to.parse().unwrap())
}

#[test]
fn the_six_promises_hold() {
    let seeds = chosen_seeds().unwrap_or(USUAL_SEEDS);
    let (waiting, outcome) = (
        Mutex::new(seeds.clone()),
        Mutex::new((BTreeSet::new(), Vec::new())),
    );
    let work = || {
        while let Some(seed) = { waiting.lock().unwrap().next() } {
            let world = World::new(seed);
            let paths = catch_unwind(AssertUnwindSafe(|| simulate(&world)));
            let (seen, (reached, failures)) = (world.seen(), &mut *outcome.lock().unwrap());
            if seeds.end - seeds.start == 1 {
                println!("{}", seen.log.join("\n"));
            }
            let failure = seen
                .broken
                .first()
                .map(String::as_str)
                .or(paths.is_err().then_some("it panicked"));
            failures.extend(failure.map(|why| format!("SEEDS={seed}..{}: {why}", seed + 1)));
            reached.extend(paths.unwrap_or_default());
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
    let (reached, failures) = outcome.into_inner().unwrap();
    assert!(
        failures.is_empty(),
        "{} seeds failed:\n{}",
        failures.len(),
        failures.join("\n")
    );
    if seeds == USUAL_SEEDS {
        let faults = Fault::VARIANTS.iter().map(|fault| format!("{fault:?}"));
        let wanted = PATHS.split(' ').map(String::from).chain(faults);
        assert_eq!(
            &wanted.collect::<BTreeSet<_>>() - &reached,
            BTreeSet::new(),
            "no seed reaches these"
        );
    }
}

/// In these, the outbox's commit is reported as failed, and others act on it before the retry.
#[test]
fn a_commit_in_doubt_is_not_made_twice() {
    for seed in [469, 535, 897, 1237, 1769] {
        let world = World::new(seed);
        simulate(&world);
        assert_eq!(world.seen().broken, [""; 0], "seed {seed}");
    }
}

#[test]
fn a_seed_plays_the_same_way_each_time() {
    for seed in 0..8 {
        let [first, second] = [(); 2].map(|()| {
            let world = World::new(seed);
            simulate(&world);
            world.seen().log.clone()
        });
        assert!(first.len() > EVENTS && first == second, "seed {seed}");
    }
}
