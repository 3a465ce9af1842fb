//! Whether an event has had its run.

use super::renames::former_names;
use super::{Incoming, put_off};
use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::policy::{Source, TriggerPolicy};
use crate::store::{Json, Key, Op};
use crate::submission::{Dedupe, Receipt, Twin};

/// Stands for the run of an item that was there at the first look of `discover`, and had none.
const LEFT_ALONE: RunId = RunId(0);

/// The default takes the event for new, and its commit is refused if it is not.
#[derive(Default)]
pub(super) struct Seen {
    /// The run that the event has had, under any of the trigger's names.
    pub run: Option<RunId>,
    /// What the dedupe key holds.
    stored: Option<Json>,
    /// The item's last run, which did not handle it.
    put_off: Option<RunId>,
}

impl Seen {
    pub fn look(incoming: &Incoming, trigger: &TriggerPolicy, facts: &Facts) -> Decided<Self> {
        let (name, Some(dedupe)) = (&incoming.event.trigger, &incoming.dedupe) else {
            return Ok(Self::default());
        };
        let stored = facts.raw(&keys::seen(name, &dedupe.key))?.cloned();
        let run = match (&stored, &incoming.twin) {
            (Some(stored), _) => Some(stored.parse()?),
            (None, Some(twin)) => facts.document(&keys::seen(name, &twin.other))?,
            (None, None) => under_former_name(name, &dedupe.key, facts)?,
        };
        let takes_backlog = matches!(
            trigger.source,
            Source::Schedule {
                takes_backlog: true,
                ..
            }
        );
        Ok(
            match run.filter(|run| !(takes_backlog && *run == LEFT_ALONE)) {
                Some(run) if discovers(trigger) && put_off::is_put_off(run, facts)? => Self {
                    run: None,
                    stored,
                    put_off: Some(run),
                },
                run => Self {
                    run,
                    stored,
                    put_off: None,
                },
            },
        )
    }

    /// Refused with `Conflict` if the event has had a run since the look.
    pub fn remember(
        self,
        run: RunId,
        incoming: &Incoming,
        trigger: &TriggerPolicy,
        env: &Env,
    ) -> Vec<Op> {
        let Some(dedupe) = &incoming.dedupe else {
            return Vec::new();
        };
        let (key, until) = (
            |id: &str| keys::seen(&incoming.event.trigger, id),
            env.now + dedupe.lasts,
        );
        let put = |id: &str| Op::put(key(id), &run, Some(until));
        let mut ops = vec![
            Op::Expect {
                key: key(&dedupe.key),
                value: self.stored,
            },
            put(&dedupe.key),
        ];
        if let Some(Twin { own, other }) = &incoming.twin {
            ops.extend([
                Op::Expect {
                    key: key(other),
                    value: None,
                },
                put(own),
            ]);
        }
        ops.extend(self.put_off.into_iter().flat_map(put_off::forget));
        if discovers(trigger) && !trigger.precheck.is_empty() {
            ops.push(put_off::watch(run, until));
        }
        ops
    }
}

/// Marks items as seen. One that has had a run keeps it.
pub fn leave_alone(trigger: &str, items: &[Dedupe], facts: &Facts, env: &Env) -> Decided<Vec<Op>> {
    let keys = Vec::from_iter(items.iter().map(|item| keys::seen(trigger, &item.key)));
    let unseen = (keys.iter().zip(items).zip(facts.all_raw(&keys)?)).filter(|it| it.1.is_none());
    let mark = |((key, item), _): ((&Key, &Dedupe), _)| {
        Op::put(key.clone(), &LEFT_ALONE, Some(env.now + item.lasts))
    };
    Ok(unseen.map(mark).collect())
}

pub(super) fn receipt_of_repeat(run: RunId) -> Receipt {
    match run {
        LEFT_ALONE => Receipt::Unwanted {
            reason: "it was there at the first look; `backlog = true` runs such items".to_owned(),
        },
        run => Receipt::SeenBefore {
            run: run.to_string(),
        },
    }
}

fn under_former_name(trigger: &str, id: &str, facts: &Facts) -> Decided<Option<RunId>> {
    for former in former_names(trigger, facts)? {
        let run: Option<RunId> = facts.document(&keys::seen(&former.name, id))?;
        if let found @ Some(_) = run.filter(|run| *run < former.until) {
            return Ok(found);
        }
    }
    Ok(None)
}

pub(super) fn discovers(trigger: &TriggerPolicy) -> bool {
    matches!(
        trigger.source,
        Source::Schedule {
            discovers: true,
            ..
        }
    )
}
