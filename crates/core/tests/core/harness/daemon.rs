//! Schedules the workers, the intake and the outbox, and lets a test act as senders and people do.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::intake::{self, Incoming};
use nightdesk_core::message::SendError;
use nightdesk_core::outbox::{alerts, retry};
use nightdesk_core::people::{self, Request};
use nightdesk_core::policy::Policy;
use nightdesk_core::run::{Answer, Decision, Record, Resume};
use nightdesk_core::store::{Delivery, DeliveryState, Json, Op};
use nightdesk_core::submission::Receipt;
use nightdesk_core::{claims, keys, operator};

use super::config::LIMITS;
use super::letter::Letter;
use super::outside::Move;
use super::worker;
use super::world::World;

/// More than any task here takes, so a run that goes round in circles fails its test.
const MOST_STEPS: usize = 100_000;

type Task = Pin<Box<dyn Future<Output = ()>>>;

pub struct Daemon {
    pub world: Rc<World>,
    pub has_failing_channels: bool,
    workers: Vec<Task>,
    /// Events and answers on their way in.
    requests: Vec<Task>,
    steps: usize,
}

impl Daemon {
    pub fn new(seed: u64) -> Self {
        Self {
            world: World::new(seed).into(),
            has_failing_channels: false,
            workers: Vec::new(),
            requests: Vec::new(),
            steps: 0,
        }
    }

    /// Lets one task go on to its next load, commit, job or effect. False if all is idle.
    pub fn step(&mut self) -> bool {
        self.steps += 1;
        assert!(
            self.steps < MOST_STEPS,
            "promise 4: it never settles: {:#?}",
            self.unfinished()
        );
        if self.workers.is_empty() || self.world.one_in(4) {
            self.claim();
            while self.send() {}
        }
        let count = self.workers.len() + self.requests.len();
        if count == 0 {
            return false;
        }
        let (tasks, index) = match self.world.dice.borrow_mut().usize(..count) {
            index if index < self.workers.len() => (&mut self.workers, index),
            index => (&mut self.requests, index - self.workers.len()),
        };
        if tasks[index]
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_ready()
        {
            drop(tasks.remove(index));
        }
        true
    }

    fn unfinished(&self) -> Vec<String> {
        let store = self.world.store.borrow();
        let rows = store
            .runs
            .values()
            .map(|run| &run.row)
            .filter(|row| row.ended.is_none());
        rows.map(|row| {
            format!(
                "{} is {} at {}: {:?}",
                row.id, row.status, store.now, row.reason
            )
        })
        .collect()
    }

    fn claim(&mut self) {
        let (world, policy) = (&self.world, self.world.policy());
        let free = policy.daemon.workers - self.workers.len();
        let shares = claims::shares(free, &policy, &world.models.borrow(), world.now());
        for share in shares {
            for _ in 0..share.most.min(policy.daemon.workers - self.workers.len()) {
                let claimable = world.store.borrow_mut().claimable(&share.agents);
                let Some(id) = world.any(claimable) else {
                    break;
                };
                let claim = world.store.borrow_mut().claim(id);
                world
                    .audit
                    .borrow()
                    .claimed(&claim.row, &world.models.borrow(), &policy);
                self.workers
                    .push(Box::pin(worker::work_on(world.clone(), claim)));
            }
        }
    }

    /// Makes one attempt at what is due in the outbox. False if nothing is.
    fn send(&self) -> bool {
        let (world, policy, env) = (&self.world, self.world.policy(), self.world.env());
        let due = self.deliveries(|it| it.state == DeliveryState::Pending && it.due <= env.now);
        let (queued, mut due): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|it| it.channel == alerts::QUEUE);
        let ops = match due.pop() {
            None if queued.is_empty() => return false,
            None => world
                .store
                .borrow()
                .read(|facts| alerts::fan_out(&queued, &policy, facts, &env))
                .unwrap(),
            Some(delivery) => {
                let fails = self.has_failing_channels && !world.one_in(3);
                let result = if fails {
                    Err(SendError::temporary("503"))
                } else {
                    Ok(())
                };
                let change = retry::after_attempt(delivery, result, &policy.daemon, &env);
                if change.value.state == DeliveryState::Dead {
                    world.reach("a dead delivery");
                }
                change.ops
            }
        };
        world.write(ops).is_ok()
    }

    fn deliveries(&self, is_meant: impl Fn(&Delivery) -> bool) -> Vec<Delivery> {
        let store = self.world.store.borrow();
        store
            .deliveries
            .values()
            .filter(|it| is_meant(it))
            .map(|it| Delivery::clone(it))
            .collect()
    }

    /// Works until all waits for a time or a person.
    pub fn work(&mut self) {
        while self.step() {}
    }

    pub fn work_until(&mut self, holds: impl Fn(&World) -> bool) {
        while !holds(&self.world) {
            assert!(self.step() || self.skip_ahead(), "it settles before that");
        }
    }

    /// Sets the clock to when the next thing is due. False if nothing ever is.
    pub fn skip_ahead(&mut self) -> bool {
        let pending = self.deliveries(|it| it.state == DeliveryState::Pending);
        let runs = Vec::from_iter(
            self.world
                .store
                .borrow()
                .runs
                .values()
                .filter_map(|run| run.until),
        );
        let next = pending.iter().map(|it| it.due).chain(runs).min();
        // Some waits look again twice a minute for days. A long test sleeps through most of that.
        let oversleep = Duration::from_mins(self.steps as u64 / 3_000 * 5);
        next.inspect(|time| self.set_clock(*time + oversleep))
            .is_some()
    }

    /// Prunes too, as the daemon's chores do.
    pub fn set_clock(&self, time: Timestamp) {
        let mut store = self.world.store.borrow_mut();
        store.now = store.now.max(time);
        let (before, stored) = (
            store.now - self.world.policy().daemon.retention,
            (store.runs.len(), store.blobs.len()),
        );
        store.prune(before);
        self.world
            .outside
            .borrow_mut()
            .prune(|run| store.runs.contains_key(&run));
        if stored != (store.runs.len(), store.blobs.len()) {
            self.world.audit.borrow_mut().pruned(&store);
        }
    }

    /// Lets every wait run out, and audits what is left.
    pub fn settle(&mut self) {
        while self.step() || self.skip_ahead() {}
        let world = self.world.clone();
        world.audit.borrow().settled(&world.store.borrow());
        for dead in self.deliveries(|it| it.state == DeliveryState::Dead) {
            world
                .write(operator::give_up(dead, "ops", &world.env()).unwrap().ops)
                .unwrap();
        }
        self.set_clock(world.now() + Duration::from_hours(48));
        let store = world.store.borrow();
        assert!(
            store.runs.is_empty() && store.blobs.is_empty(),
            "storage: something is never pruned"
        );
    }

    /// Gives the event's number. It is accepted some steps later, unless the daemon crashes first.
    pub fn submit(&mut self, letter: Letter) -> usize {
        let number = self.world.audit.borrow().letters.len();
        self.world.audit.borrow_mut().letters.push(letter);
        self.submit_again(number);
        number
    }

    pub fn submit_again(&mut self, number: usize) {
        let world = self.world.clone();
        self.requests.push(Box::pin(async move {
            let (policy, letter) = (world.policy(), world.audit.borrow().letters[number].clone());
            let trigger = &policy.triggers[letter.trigger];
            let incoming = Incoming::new(
                letter.submission(number, world.now()),
                trigger,
                &policy,
                world.env().secrets,
            );
            match world
                .transact(|facts, env| intake::admit(&incoming, trigger, true, &policy, facts, env))
                .await
            {
                Some(Receipt::Stored { run }) => {
                    let before = world
                        .audit
                        .borrow_mut()
                        .accepted
                        .insert(number, run.parse().unwrap());
                    assert_eq!(before, None, "promise 2: event {number} is stored twice");
                }
                Some(Receipt::SeenBefore { .. }) => world.reach("a repeated event"),
                other => panic!("promise 1: event {number} gets {other:?}"),
            }
        }));
    }

    /// Has the event accepted while the workers stand still, and gives the run that it starts or joins.
    pub fn post(&mut self, letter: Letter) -> RunId {
        let number = self.submit(letter);
        let mut task = self.requests.pop().unwrap();
        while task
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
            .is_pending()
        {}
        self.world.audit.borrow().accepted[&number]
    }

    /// Adds to what the agent's model does next.
    pub fn script(&self, agent: &'static str, moves: impl IntoIterator<Item = Move>) {
        self.world
            .outside
            .borrow_mut()
            .scripts
            .entry(agent)
            .or_default()
            .extend(moves);
    }

    pub fn open_requests(&self) -> Vec<Request> {
        let stored = self.world.store.borrow().scan(&keys::requests());
        stored
            .iter()
            .map(|(_, json)| json.parse().unwrap())
            .collect()
    }

    pub fn answer(&mut self, request: &Request, decision: Decision, text: Option<String>) {
        let (world, answer) = (
            self.world.clone(),
            Answer::new(request.id.clone(), decision, text.clone(), "ops"),
        );
        self.requests.push(Box::pin(async move {
            if let Ok(request) = world
                .transact(|facts, env| people::answer(&answer, &world.policy(), facts, env))
                .await
            {
                world.audit.borrow_mut().answered(request, decision, text);
            }
        }));
    }

    pub fn cancel(&self, run: RunId) {
        self.world.write(operator::cancel(run, "ops")).unwrap();
    }

    pub fn steer(&self, run: RunId, text: &str) {
        self.world
            .write(operator::steer(
                run,
                "ops".to_owned(),
                text,
                &self.world.env(),
            ))
            .unwrap();
    }

    pub fn retry(&self, run: RunId) {
        self.world
            .write(operator::retry(
                run,
                LIMITS,
                Resume::Failed,
                "ann",
                &self.world.env(),
            ))
            .unwrap();
    }

    pub fn reload(&self, policy: Policy) {
        let wake = claims::wake_after_reload(&policy);
        self.world.policy.replace(policy.into());
        self.world.models.borrow_mut().forget_outages();
        self.world.write(wake).unwrap();
    }

    /// Drops every task, with all that it has not committed.
    pub fn crash(&mut self) {
        (self.workers, self.requests) = Default::default();
        self.world.models.take();
        let mut store = self.world.store.borrow_mut();
        store.revoke_leases();
        store
            .runs
            .keys()
            .for_each(|run| self.world.audit.borrow_mut().lose_call(*run));
    }

    /// Makes the record with which the run began unreadable, if it has one.
    pub fn damage(&self, run: RunId) {
        let index = self.world.audit.borrow().runs[&run]
            .records()
            .position(|it| matches!(it, Record::Began(_)));
        if let Some(index) = index {
            self.world.audit.borrow_mut().damaged.insert(run);
            self.world
                .write(vec![Op::Rewrite {
                    run,
                    index: index as u32,
                    record: Json::of(&"damaged"),
                }])
                .unwrap();
        }
    }
}
