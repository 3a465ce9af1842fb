//! Whether an event has had its run.

use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::store::{Json, Key, Op, StoreError};
use nightdesk_core::submission::{Dedupe, Twin};

use crate::config::{TriggerConfig, TriggerKind};
use crate::desk::Desk;
use crate::intake::put_off::{self, is_put_off};
use crate::intake::renames::former_names;

pub(super) struct Seen<'a> {
    desk: &'a Desk,
    trigger: &'a TriggerConfig,
    name: String,
    dedupe: Dedupe,
    twin: Option<Twin>,
    /// What the dedupe key held at the last look.
    stored: Option<Json>,
    /// The item's last run, which did not handle it.
    put_off: Option<RunId>,
}

impl<'a> Seen<'a> {
    pub fn new(
        desk: &'a Desk,
        (name, trigger): (&str, &'a TriggerConfig),
        dedupe: Dedupe,
        twin: Option<Twin>,
    ) -> Self {
        Self {
            desk,
            trigger,
            name: name.to_owned(),
            dedupe,
            twin,
            stored: None,
            put_off: None,
        }
    }

    /// The run that the event has had, under any of the trigger's names.
    pub async fn earlier_run(&mut self) -> Result<Option<RunId>, StoreError> {
        let store = &self.desk.store;
        self.stored = store.raw_document(&self.key(&self.dedupe.key)).await?;
        let run = match (&self.stored, &self.twin) {
            (Some(stored), _) => Some(stored.parse()?),
            (None, Some(twin)) => store.document(&self.key(&twin.other)).await?,
            (None, None) => self.under_former_name().await?,
        };
        self.put_off = match run {
            Some(run) if self.is_discovered() && is_put_off(self.desk, run).await? => Some(run),
            _ => None,
        };
        Ok(run.filter(|_| self.put_off.is_none()))
    }

    /// Refused with `Conflict` if the event has had a run since the last look.
    pub fn remember(&self, run: RunId) -> Vec<Op> {
        let until = self.desk.now() + self.dedupe.lasts;
        let expect = |key: &str, value| Op::Expect {
            key: self.key(key),
            value,
        };
        let put = |key: &str| Op::put(self.key(key), &run, Some(until));
        let mut ops = vec![
            expect(&self.dedupe.key, self.stored.clone()),
            put(&self.dedupe.key),
        ];
        if let Some(Twin { own, other }) = &self.twin {
            ops.extend([expect(other, None), put(own)]);
        }
        ops.extend(self.put_off.into_iter().flat_map(put_off::forget));
        if self.is_discovered() && !self.trigger.precheck.is_empty() {
            ops.push(put_off::watch(run, until));
        }
        ops
    }

    async fn under_former_name(&self) -> Result<Option<RunId>, StoreError> {
        for former in former_names(self.desk, &self.name).await? {
            let key = keys::seen(&former.name, &self.dedupe.key);
            let run = self.desk.store.document::<RunId>(&key).await?;
            if let found @ Some(_) = run.filter(|run| *run < former.until) {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn is_discovered(&self) -> bool {
        matches!(&self.trigger.kind, TriggerKind::Schedule(schedule) if schedule.discovers())
    }

    fn key(&self, dedupe: &str) -> Key {
        keys::seen(&self.name, dedupe)
    }
}
