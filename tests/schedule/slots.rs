use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nightdesk_host::clock::Clock;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::ledger::Ledger;
use super::schedule;
use crate::support::{TestClock, TestEnvironment};

/// A schedule on a clock that the test moves.
pub struct Bench {
    pub ledger: Ledger,
    pub test: TestEnvironment,
    keys: Value,
    clock: Arc<TestClock>,
    started: Timestamp,
}

impl Bench {
    pub async fn start(keys: Value, time: &str) -> Self {
        let (mut test, clock) = (TestEnvironment::new(), TestClock::at(time));
        test.environment.clock = clock.clone();
        let bench = Self {
            ledger: Ledger::default(),
            started: clock.now(),
            test,
            keys,
            clock,
        };
        bench.tick().await.unwrap();
        bench
    }

    pub async fn wake_at(&self, time: &str) {
        self.clock.set(time);
        self.tick().await.unwrap();
    }

    async fn restart_at(&mut self, time: &str) {
        self.started = time.parse().unwrap();
        self.wake_at(time).await;
    }

    async fn tick(&self) -> anyhow::Result<Timestamp> {
        let ticker = schedule(self.keys.clone()).ticker("job", &self.test.environment)?;
        ticker.tick(&self.ledger, self.started).await
    }

    fn fired(&self) -> Vec<Value> {
        self.ledger.read().field("scheduled")
    }

    fn skipped(&self) -> Vec<String> {
        self.ledger.read().rejections.clone()
    }
}

#[tokio::test]
async fn a_slot_fires_once_whatever_the_daemon_and_the_clock_do() {
    let mut bench = Bench::start(json!({"cron": "0 22 * * *"}), "2026-05-04T21:00Z").await;
    bench.wake_at("2026-05-04T21:59:59.9Z").await;
    assert!(bench.fired().is_empty());
    bench.wake_at("2026-05-04T22:00:00.4Z").await;
    bench.restart_at("2026-05-04T22:31Z").await;
    bench.restart_at("2026-05-04T21:58Z").await;
    bench.wake_at("2026-05-04T22:00Z").await;
    assert_eq!(bench.fired(), ["2026-05-04T22:00:00+00:00"]);
    assert_eq!(bench.ledger.read().field("catch_up"), [false]);
    assert!(bench.skipped().is_empty());
}

#[tokio::test]
async fn a_short_outage_is_caught_up_and_a_long_one_recorded() {
    let mut bench = Bench::start(json!({"cron": "30 8 * * *"}), "2026-05-04T08:29Z").await;
    bench.restart_at("2026-05-04T08:31Z").await;
    bench.restart_at("2026-05-05T19:30Z").await;
    assert_eq!(bench.fired(), ["2026-05-04T08:30:00+00:00"]);
    assert_eq!(bench.ledger.read().field("catch_up"), [true]);
    assert_eq!(
        bench.skipped(),
        ["skipped the missed slot at Tue 2026-05-05 08:30:00 UTC"]
    );

    bench.keys["catch_up_within"] = json!("12h");
    bench.restart_at("2026-05-06T19:30Z").await;
    assert_eq!(bench.fired().len(), 2);
}

#[tokio::test]
async fn days_of_missed_slots_give_one_run() {
    let mut bench = Bench::start(json!({"cron": "*/5 * * * *"}), "2026-05-04T00:01Z").await;
    bench.restart_at("2026-05-07T00:02Z").await;
    assert_eq!(bench.fired(), ["2026-05-07T00:00:00+00:00"]);
    bench.restart_at("2036-05-07T00:02Z").await;
    let skipped = bench.skipped();
    assert_eq!(
        skipped[0],
        "skipped 863 missed slots, from Mon 2026-05-04 00:05:00 UTC to Wed 2026-05-06 23:55:00 UTC"
    );
    assert!(skipped[1].starts_with("skipped over 1000 missed slots"));
}

#[tokio::test]
async fn skip_runs_no_slot_that_an_outage_or_a_freeze_hid() {
    let keys = json!({"cron": "0 * * * *", "missed": "skip"});
    let mut bench = Bench::start(keys, "2026-05-04T07:59Z").await;
    bench.restart_at("2026-05-04T08:00:05Z").await;
    bench.wake_at("2026-05-04T09:10Z").await;
    assert_eq!((bench.fired().len(), bench.skipped().len()), (0, 2));

    bench.wake_at("2026-05-04T10:00:05Z").await;
    bench.restart_at("2026-05-04T11:00:00.3Z").await;
    assert_eq!((bench.fired().len(), bench.skipped().len()), (2, 2));
}

#[tokio::test]
async fn three_slots_that_find_a_run_unfinished_raise_one_alert() {
    let mut bench = Bench::start(json!({"cron": "* * * * *"}), "2026-05-04T08:00:30Z").await;
    let busy = [true, true, false, true, true, true, true, false];
    let mut alerts = Vec::new();
    for (minute, is_busy) in (1..).zip(busy) {
        bench.ledger.read().is_busy = is_busy;
        bench.restart_at(&format!("2026-05-04T08:0{minute}Z")).await;
        alerts.push(bench.ledger.read().alerts.len());
    }
    assert_eq!(alerts, [0, 0, 0, 0, 0, 1, 1, 1]);
    assert_eq!((bench.fired().len(), bench.skipped().len()), (2, 6));
    assert!(bench.skipped()[0].ends_with("08:01:00 UTC: the last run has not ended"));
}

#[tokio::test]
async fn a_slot_that_cannot_be_stored_stays_due() {
    let bench = Bench::start(json!({"cron": "@hourly"}), "2026-05-04T07:59Z").await;
    bench.ledger.read().refusals = 1;
    bench.clock.set("2026-05-04T08:00Z");
    bench.tick().await.unwrap_err();
    bench.wake_at("2026-05-04T08:00:05Z").await;
    assert_eq!(bench.fired(), ["2026-05-04T08:00:00+00:00"]);
}

#[tokio::test]
async fn a_changed_expression_or_a_mended_clock_starts_afresh() {
    let mut bench = Bench::start(json!({"cron": "0 9 * * *"}), "2026-05-04T08:00Z").await;
    bench.keys["cron"] = json!("0 11 * * *");
    bench.restart_at("2026-05-04T10:00Z").await;
    assert!(bench.fired().is_empty());
    bench.restart_at("2040-01-01T00:00Z").await;
    bench.restart_at("2026-05-04T10:30Z").await;
    bench.wake_at("2026-05-04T11:00Z").await;
    assert_eq!(bench.fired(), ["2026-05-04T11:00:00+00:00"]);
}

#[tokio::test]
async fn the_alarm_wakes_a_schedule_on_the_real_clock() {
    let (test, ledger) = (TestEnvironment::new(), Arc::new(Ledger::default()));
    let config = schedule(json!({"cron": "* * * * * *"}));
    let _watch = ledger.watch(config.connect("job", &test.environment).unwrap());
    ledger.until("two slots", |seen| seen.runs.len() >= 2).await;
    let seen = ledger.read();
    assert!(
        seen.runs
            .iter()
            .all(|run| run.event.time <= Timestamp::now())
    );
    assert_eq!(seen.repeats, 0);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60,
        rng_seed: prop::test_runner::RngSeed::Fixed(3),
        ..ProptestConfig::default()
    })]

    /// Around clock changes, each slot is a run or is counted in a record, and nothing else is.
    #[test]
    fn every_slot_is_accounted_for(
        cron in prop::sample::select(vec!["30 2 * * *", "30 1 * * *", "*/20 * * * *", "15 1-3 * * *"]),
        zone in prop::sample::select(vec!["America/New_York", "Europe/Berlin", "Australia/Lord_Howe"]),
        start in prop::sample::select(vec!["03-08", "03-28", "04-04", "10-03", "10-24", "11-01"]),
        steps in prop::collection::vec(1_u64..150, 30),
    ) {
        let keys = json!({"cron": cron, "timezone": zone});
        let start = format!("2026-{start}T00:00:10Z");
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let bench = runtime.block_on(Bench::start(keys.clone(), &start));
        for minutes in steps {
            bench.clock.advance(Duration::from_mins(minutes));
            prop_assert!(runtime.block_on(bench.tick()).unwrap() > bench.clock.now());
        }
        let slots = schedule(keys).fire_times(start.parse().unwrap(), 250).unwrap();
        let slots: Vec<_> = (slots.iter().map(jiff::ZonedDateTime::timestamp))
            .filter(|slot| *slot <= bench.clock.now())
            .collect();
        let count = |record: &String| record.split(' ').nth(1).unwrap().parse().unwrap_or(1);
        let skipped: usize = bench.skipped().iter().map(count).sum();
        let seen = bench.ledger.read();
        prop_assert!(seen.runs.iter().all(|run| slots.contains(&run.event.time)));
        prop_assert_eq!((seen.runs.len() + skipped, seen.repeats), (slots.len(), 0));
    }
}

#[tokio::test]
async fn a_dropped_slot_raises_an_alert_unless_skipping_was_asked_for() {
    for (missed, alerts) in [("once", 2), ("skip", 0)] {
        let keys = json!({"cron": "@monthly", "missed": missed});
        let mut bench = Bench::start(keys, "2026-05-04T08:00Z").await;
        bench.restart_at("2026-06-01T07:00Z").await;
        bench.keys["cron"] = json!("0 1 1 * *");
        bench.restart_at("2026-07-01T07:00Z").await;
        assert_eq!((bench.fired().len(), bench.skipped().len()), (0, 2));
        assert_eq!(bench.ledger.read().alerts.len(), alerts);
    }
}

#[tokio::test]
async fn a_rare_slot_that_finds_a_run_unfinished_raises_an_alert_at_once() {
    let bench = Bench::start(json!({"cron": "@monthly"}), "2026-05-04T08:00Z").await;
    bench.ledger.read().is_busy = true;
    bench.wake_at("2026-06-01T00:00Z").await;
    assert!(bench.ledger.read().alerts[0].contains("skipped the slot at Mon 2026-06-01"));
}
