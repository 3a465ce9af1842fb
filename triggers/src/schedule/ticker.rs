//! Decides what becomes of each slot: a run, or a record of why there was none.

use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use nightdesk_core::event::Event;
use nightdesk_core::submission::{Dedupe, Health, Submission};
use nightdesk_host::environment::Environment;
use nightdesk_host::intake::Intake;
use nightdesk_host::source::Source;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::alarm;
use super::cursor::Cursor;
use super::discover::{self, Findings};
use super::files::{self, Prepared};
use super::settings::{Missed, Settings};

/// A slot that is found later than this was missed, as when the machine was suspended.
const ON_TIME: Duration = Duration::from_mins(1);
/// A reload stops one ticker and starts another; a slot that falls between them was not missed.
const HANDOVER: Duration = Duration::from_secs(1);
/// A due time stays put when the clock steps back by less than this.
const CLOCK_STEP: Duration = Duration::from_hours(24);
const RETRY: Duration = Duration::from_secs(5);
const OVERLAPS_TO_ALERT: u32 = 3;
/// Where slots are further apart than this, the first that is skipped raises the alert.
const RARE: Duration = Duration::from_hours(6);
const MAX_COUNTED: usize = 1000;

pub struct Ticker {
    name: String,
    settings: Settings,
    environment: Environment,
}

impl Ticker {
    pub(super) fn new(name: &str, settings: Settings, environment: &Environment) -> Self {
        Self {
            name: name.to_owned(),
            settings,
            environment: environment.clone(),
        }
    }

    /// Settles every slot that is due, and says when the next one is.
    pub async fn tick(&self, intake: &dyn Intake, watching_since: Timestamp) -> Result<Timestamp> {
        let now = self.environment.clock.now();
        let cursor = self.cursor(intake, now).await?;
        if cursor.due > now {
            // What comes between now and the first slot is new.
            if let Some(command) = &self.settings.discover
                && cursor.is_before_first_look
            {
                let health = self.discover(intake, command, cursor.clone()).await?;
                intake.report(health).await;
            }
            return Ok(cursor.due);
        }
        let latest = self.settings.timetable.latest(now);
        let slot = latest.map_or(cursor.due, |latest| latest.max(cursor.due));
        let next = self.settings.timetable.next(now)?;
        let on_time = slot + HANDOVER >= watching_since && now <= slot + ON_TIME;
        let catches_up =
            self.settings.missed == Missed::Once && now <= slot + self.settings.catch_up_within;

        let first_to_run = if on_time || catches_up { slot } else { next };
        if cursor.due < first_to_run {
            let moved = cursor.moved_to(first_to_run, cursor.overlaps);
            let record = self.describe_missed(cursor.due, first_to_run);
            // One run of `discover` finds all that the missed ones would have found.
            let is_made_up = first_to_run == slot && self.settings.discover.is_some();
            if !is_made_up {
                self.alert_to_missed(intake, &record).await?;
            }
            intake.reject(&record, Some(moved.value())).await?;
        }
        if first_to_run == slot {
            let health = match &self.settings.discover {
                Some(command) => {
                    let moved = cursor.moved_to(next, 0);
                    self.discover(intake, command, moved).await?
                }
                None => {
                    let event = self.event(slot, !on_time);
                    self.fire(intake, event, &cursor, next).await?;
                    Health::Good
                }
            };
            intake.report(health).await;
        }
        Ok(next)
    }

    pub(super) fn event(&self, slot: Timestamp, catch_up: bool) -> Event {
        let local = self.settings.timetable.local(slot);
        let payload = json!({
            "scheduled": local.strftime("%FT%T%:z").to_string(),
            "timezone": self.settings.timezone,
            "catch_up": catch_up,
        });
        let id = local.timestamp().to_string();
        Event::new(id, &self.name, "schedule", slot, payload)
    }

    /// The stored cursor, or a new one if the schedule is new or changed or the clock was far out.
    async fn cursor(&self, intake: &dyn Intake, now: Timestamp) -> Result<Cursor> {
        let horizon = self.settings.timetable.next(now + CLOCK_STEP)?;
        let mut cursor = Cursor::new(&self.settings, self.settings.timetable.next(now)?);
        let stored = cursor.stored(intake).await?;
        if let Some(stored) = &stored {
            cursor.listed = stored.listed;
            cursor.is_before_first_look &= stored.is_before_first_look;
            if stored.schedule == cursor.schedule && stored.due <= horizon {
                cursor = cursor.moved_to(stored.due, stored.overlaps);
            } else if !stored.schedule.is_empty() && stored.due + HANDOVER < now {
                let slot = self.spell(stored.due);
                let record = format!("skipped the missed slots of its former `cron`, from {slot}");
                self.alert_to_missed(intake, &record).await?;
                intake.reject(&record, Some(cursor.value())).await?;
            }
        }
        if stored.as_ref() != Some(&cursor) {
            intake.move_cursor(cursor.value()).await?;
        }
        Ok(cursor)
    }

    async fn alert_to_missed(&self, intake: &dyn Intake, record: &str) -> Result<()> {
        if self.settings.missed == Missed::Once {
            let name = &self.name;
            let text =
                format!("The schedule `{name}` {record}. `nightdesk run {name}` fires it now.");
            intake.alert(&text).await?;
        }
        Ok(())
    }

    async fn fire(
        &self,
        intake: &dyn Intake,
        event: Event,
        cursor: &Cursor,
        next: Timestamp,
    ) -> Result<()> {
        if intake.is_busy().await? {
            let (overlaps, slot) = (cursor.overlaps.saturating_add(1), self.spell(event.time));
            let skipped = match (overlaps, next > event.time + RARE) {
                (1, true) => Some(format!("the slot at {slot}")),
                (OVERLAPS_TO_ALERT, _) => Some(format!("{overlaps} slots in a row")),
                _ => None,
            };
            if let Some(skipped) = skipped {
                let text = format!(
                    "The schedule `{0}` skipped {skipped}, because its last run has not ended. See `nightdesk runs list --trigger {0}`.",
                    self.name
                );
                intake.alert(&text).await?;
            }
            let record = format!("skipped the slot at {slot}: the last run has not ended");
            let moved = cursor.moved_to(next, overlaps);
            return Ok(intake.reject(&record, Some(moved.value())).await?);
        }
        let submission = Submission {
            dedupe: Some(Dedupe::by_id(format!("slot:{}", event.id))),
            cursor: Some(cursor.moved_to(next, 0).value()),
            ..event.into()
        };
        intake.submit(submission).await?;
        Ok(())
    }

    /// The cursor moves last: after a crash the command runs again, and dedupe drops what was stored.
    async fn discover(
        &self,
        intake: &dyn Intake,
        command: &[String],
        mut moved: Cursor,
    ) -> Result<Health> {
        let now = self.environment.clock.now();
        let time = moved.item_time(intake, now).await?;
        let (around, environment) = (&self.settings.surroundings, &self.environment);
        let fault = match discover::run(command, around, &self.name, time, environment).await {
            Ok(Findings { items, mut faults }) => {
                if std::mem::take(&mut moved.is_before_first_look) {
                    self.leave_alone(intake, items).await?;
                } else {
                    for item in items {
                        match files::attach_if_new(item, Some(intake), around, environment).await? {
                            Prepared::Ready(item) => _ = intake.submit(item).await?,
                            Prepared::Settled(_) => {}
                            Prepared::Unusable(fault) => _ = faults.get_or_insert(fault),
                        }
                    }
                }
                moved.listed = Some(now);
                faults
            }
            Err(error) => Some(format!("{error:#}")),
        };
        match &fault {
            Some(fault) => intake.reject(fault, Some(moved.value())).await?,
            None => intake.move_cursor(moved.value()).await?,
        }
        Ok(fault.map_or(Health::Good, Health::Failing))
    }

    async fn leave_alone(&self, intake: &dyn Intake, items: Vec<Submission>) -> Result<()> {
        let keys = Vec::from_iter(items.into_iter().filter_map(|item| item.dedupe));
        if !keys.is_empty() {
            intake.leave_alone(&keys).await?;
            let record = format!(
                "left alone the {} item(s) of its first look; `backlog = true` runs them",
                keys.len()
            );
            intake.reject(&record, None).await?;
        }
        Ok(())
    }

    fn describe_missed(&self, first: Timestamp, before: Timestamp) -> String {
        let later = self.settings.timetable.after(first).take(MAX_COUNTED);
        let count = 1 + later.take_while(|slot| slot.timestamp() < before).count();
        let last = self
            .settings
            .timetable
            .latest(before - SignedDuration::from_secs(1));
        let (first, last) = (self.spell(first), self.spell(last.unwrap_or(first)));
        match count {
            1 => format!("skipped the missed slot at {first}"),
            ..=MAX_COUNTED => format!("skipped {count} missed slots, from {first} to {last}"),
            _ => format!("skipped over {MAX_COUNTED} missed slots, from {first} to {last}"),
        }
    }

    fn spell(&self, slot: Timestamp) -> String {
        let local = self.settings.timetable.local(slot);
        local.strftime("%a %F %T %Z").to_string()
    }
}

#[async_trait]
impl Source for Ticker {
    async fn watch(&self, intake: Arc<dyn Intake>, stop: CancellationToken) {
        let since = self.environment.clock.now();
        stop.run_until_cancelled(async {
            // With `discover`, health is only known once the command has run.
            if self.settings.discover.is_none() {
                intake.report(Health::Good).await;
            }
            loop {
                match self.tick(&*intake, since).await {
                    Ok(due) => alarm::sleep(self.environment.clock.now(), due).await,
                    Err(error) => {
                        intake.report(Health::Failing(format!("{error:#}"))).await;
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        })
        .await;
    }

    /// Looks for the `discover` program without running it.
    async fn probe(&self) -> Result<()> {
        let Some(program) = self.settings.discover.iter().flatten().next() else {
            return Ok(());
        };
        let folders = match std::env::var_os("PATH") {
            Some(path) if !program.contains('/') => std::env::split_paths(&path).collect(),
            _ => vec![self.environment.path(&self.settings.surroundings.cwd)],
        };
        let is_there = (folders.iter())
            .filter_map(|folder| folder.join(program).metadata().ok())
            .any(|file| file.is_file() && file.permissions().mode() & 0o111 != 0);
        ensure!(
            is_there,
            "`discover` names `{program}`, which is missing or not executable"
        );
        Ok(())
    }
}
