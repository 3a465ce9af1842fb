//! What a run must pass each time it takes up work: pauses, its lock, and suspicion after crashes.

use std::time::Duration;

use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::run::{Ending, Mode, Record};
use nightdesk_core::store::{Json, Op, StoreError};

use super::session::{Floor, Flow, Session};
use crate::people::{Pause, Target};

const CRASHES_BEFORE_ISOLATION: u32 = 3;

impl Session {
    /// If the run is not let in, it is parked or its verdict is set.
    pub(super) async fn admit(&mut self) -> Flow {
        if self
            .state
            .attempt
            .isolated_at
            .is_some_and(|crashes| self.row.crashes > crashes)
        {
            let crashes = self.row.crashes;
            self.decide(Ending::failed(format!(
                "the daemon died {crashes} times in a row with this run in flight, the last time with no other"
            )));
            return Ok(());
        }
        if !self.is_unpaused().await? || !self.has_lock().await? {
            return Ok(());
        }
        let floor = self.crew.floor.clone();
        if self.row.crashes < CRASHES_BEFORE_ISOLATION {
            let guard = self
                .interrupts
                .race(Duration::ZERO, floor.read_owned())
                .await;
            let Some(_guard) = guard else { return Ok(()) };
            self.floor = Floor::Shared { _guard };
        } else {
            let guard = self
                .interrupts
                .race(Duration::ZERO, floor.write_owned())
                .await;
            let Some(guard) = guard else { return Ok(()) };
            self.floor = Floor::Alone(guard);
            let crashes = self.row.crashes;
            self.commit(Some(Record::Isolated { crashes }), Vec::new())
                .await?;
        }
        if let Err(error) = self.ready_workspace().await? {
            self.decide(Ending::failed(format!("{error:#}")));
        }
        Ok(())
    }

    /// If a pause holds the run, it is parked.
    pub(super) async fn is_unpaused(&mut self) -> Flow<bool> {
        let mut targets = vec![
            Target::All,
            Target::Trigger(self.row.trigger.clone()),
            Target::Agent(self.row.agent.clone()),
        ];
        // A run that hands its thread off still has to finish.
        let thread = self
            .row
            .thread
            .clone()
            .filter(|_| !self.state.has_handed_off);
        targets.extend(thread.map(Target::Thread));
        let keys: Vec<_> = targets.iter().map(Target::key).collect();
        let found = self.desk.store.get(&keys).await?;
        // Whoever fires a run by hand knows of the pauses until then, and of no later one.
        let holds = |pause: &Json| {
            let fired = self.state.lineage.root.time();
            self.state.arrival.mode == Mode::Live
                || pause
                    .parse::<Pause>()
                    .is_ok_and(|pause| pause.since > fired)
        };
        let mut pauses = targets.iter().zip(found);
        let Some((target, value)) = pauses.find(|(_, value)| value.as_ref().is_some_and(holds))
        else {
            return Ok(true);
        };
        let still_paused = Op::Expect {
            key: target.key(),
            value,
        };
        self.park(
            None,
            Some(target.key()),
            format!("{target} is paused"),
            [still_paused],
        )
        .await?;
        Ok(false)
    }

    async fn has_lock(&mut self) -> Flow<bool> {
        let wanted = self
            .agent_config()
            .and_then(|agent| self.parts.config.lock_of(agent));
        let Some(name) = wanted.filter(|_| self.state.attempt.lock.is_none() && !self.is_dry())
        else {
            return Ok(true);
        };
        let key = keys::lock(&name);
        let Some(held) = self.desk.store.raw_document(&key).await? else {
            let take = Op::insert(key, &self.row.id, None);
            return match self
                .commit(Some(Record::Locked { name }), take.into())
                .await
            {
                Err(StoreError::Conflict(_)) => Ok(false),
                taken => Ok(taken.map(|()| true)?),
            };
        };
        let holder: RunId = held.parse()?;
        if holder == self.row.id || self.state.lineage.ancestors.contains(&holder) {
            return Ok(true);
        }
        let still_held = Op::Expect {
            key: key.clone(),
            value: Some(held),
        };
        self.park(
            None,
            Some(key),
            format!("run {holder} has the lock `{name}`"),
            [still_held],
        )
        .await?;
        Ok(false)
    }
}
