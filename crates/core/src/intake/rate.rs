//! Counts an event against its trigger's rate limit, in fixed windows.

use jiff::Timestamp;

use crate::event::Event;
use crate::facts::{Decided, Facts};
use crate::keys;
use crate::policy::TriggerPolicy;
use crate::store::{Key, Op};

/// One of the limits, as it applies to this event.
struct Counter {
    scope: &'static str,
    who: String,
    most: i64,
}

pub(super) struct Rate<'a> {
    facts: &'a Facts,
    trigger: &'a str,
    window_millis: i64,
    /// The number of the present window.
    window: i64,
    counters: Vec<Counter>,
    /// Set for mail, which waits for room unless it is over this.
    in_loop: Option<Counter>,
}

impl<'a> Rate<'a> {
    pub fn of(
        facts: &'a Facts,
        now: Timestamp,
        trigger: &TriggerPolicy,
        event: &'a Event,
        thread: Option<&Key>,
    ) -> Self {
        let (limit, sender) = (trigger.rate_limit, event.sender.as_deref());
        // Senders who turn out to lack the permission must not use up the share of those who have it.
        let apart = sender.filter(|_| trigger.min_permission.is_some());
        let thread = thread.map(|thread| format!("{thread}{}", apart.unwrap_or_default()));
        let counter = |scope, most: Option<u32>, who: Option<&str>| {
            Some(Counter {
                scope,
                who: who?.to_owned(),
                most: most?.into(),
            })
        };
        let counters = [
            counter("all", limit.runs, Some("")),
            counter("sender", limit.per_sender, sender),
            counter("thread", limit.per_thread, thread.as_deref()),
        ];
        let window_millis = (limit.window().0.as_millis() as i64).max(1);
        Self {
            facts,
            trigger: &event.trigger,
            window_millis,
            window: now.as_millisecond() / window_millis,
            counters: counters.into_iter().flatten().collect(),
            in_loop: counter("loop", limit.mail_loop, event.conversation.as_deref()),
        }
    }

    /// Refused with `OverLimit` unless the present window has room.
    pub fn count(&self) -> Vec<Op> {
        let all = self.in_loop.iter().chain(&self.counters);
        all.map(|counter| self.add(counter, self.window)).collect()
    }

    /// For an event that is over the limit and may wait: until when, and the writes that keep it a
    /// place then.
    pub fn later(&self) -> Decided<Option<(Timestamp, Vec<Op>)>> {
        let Some(in_loop) = &self.in_loop else {
            return Ok(None);
        };
        let so_far = self.read(in_loop, self.window)?;
        if so_far >= in_loop.most || self.counters.iter().any(|counter| counter.most == 0) {
            return Ok(None);
        }
        let window = self.window_with_room()?;
        let Some(start) = self.start_of(window) else {
            return Ok(None);
        };
        // A loop takes its count along, or waiting would keep it under the limit for ever.
        let carried = Op::put(
            self.key(in_loop, window),
            &(so_far + 1),
            self.start_of(window + 1),
        );
        let mut ops = vec![self.add(in_loop, self.window), carried];
        ops.extend(
            self.counters
                .iter()
                .map(|counter| self.add(counter, window)),
        );
        Ok(Some((start, ops)))
    }

    /// Windows fill in order, so it can leap ahead and then halve the gap.
    fn window_with_room(&self) -> Decided<i64> {
        let (mut full, mut free) = (self.window, self.window + 1);
        while !self.has_room(free)? {
            (full, free) = (free, free + (free - self.window));
        }
        while free - full > 1 {
            let middle = full.midpoint(free);
            match self.has_room(middle)? {
                true => free = middle,
                false => full = middle,
            }
        }
        Ok(free)
    }

    fn has_room(&self, window: i64) -> Decided<bool> {
        for counter in &self.counters {
            if self.read(counter, window)? >= counter.most {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read(&self, counter: &Counter, window: i64) -> Decided<i64> {
        let count = self.facts.document(&self.key(counter, window))?;
        Ok(count.unwrap_or_default())
    }

    fn add(&self, counter: &Counter, window: i64) -> Op {
        Op::Count {
            key: self.key(counter, window),
            by: 1,
            limit: Some(counter.most),
            expires: self.start_of(window + 1),
        }
    }

    fn key(&self, counter: &Counter, window: i64) -> Key {
        keys::rate(self.trigger, counter.scope, &counter.who, window)
    }

    fn start_of(&self, window: i64) -> Option<Timestamp> {
        Timestamp::from_millisecond(window.checked_mul(self.window_millis)?).ok()
    }
}
