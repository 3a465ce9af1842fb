//! The daemon from one start to its crash, with the senders and people who deal with it.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use nightdesk::config::Config;
use nightdesk::desk::{Desk, Need, Parts};
use nightdesk::intake::Door;
use nightdesk::outbox::{self, alerts};
use nightdesk::people::{self, Request};
use nightdesk::worker::Crew;
use nightdesk_core::event::Event;
use nightdesk_core::id::Ids;
use nightdesk_core::keys;
use nightdesk_core::run::{Answer, Decision, Post};
use nightdesk_core::submission::{Dedupe, Receipt, Submission};
use nightdesk_host::environment::Environment;
use nightdesk_host::intake::Intake;
use nightdesk_host::store::Store;
use nightdesk_host::tool::Tool;
use nightdesk_store::{Location, OpenError};
use tokio_util::sync::CancellationToken;

use super::actor::{Actor, at_once};
use super::outside::{Outside, Receiver, StandIn, call_name, parts_of};
use super::store::Unreliable;
use super::world::{Fault, SECRET, STRANGER, World, label};

pub struct Life {
    pub store: Arc<dyn Store>,
    pub actors: Vec<Actor>,
    world: Arc<World>,
    desk: Arc<Desk>,
    crew: Crew,
    /// Requests that a person has already answered, or decided to ignore.
    noticed: BTreeSet<String>,
}

impl Life {
    pub fn begin(world: &Arc<World>, config: &Config, environment: &Environment) -> Self {
        let location = Location::Folder(environment.data_dir.join("store"));
        let store = loop {
            match at_once(nightdesk_store::open(&location, world.clone())) {
                // The threads of the life before have not let go yet.
                Err(OpenError::InUse) => std::thread::sleep(std::time::Duration::from_millis(1)),
                opened => break opened.unwrap(),
            }
        };
        let unreliable = Arc::new(Unreliable {
            real: store.clone(),
            world: world.clone(),
        });
        let ids = Ids::seeded(world.roll(u32::MAX as usize) as u64);
        let desk = Desk::on(
            unreliable,
            config.clone(),
            Need::Nothing,
            environment.clone(),
            ids,
        )
        .unwrap();
        let outside = Outside {
            world: world.clone(),
            store: store.clone(),
        };
        desk.replace_parts(Arc::new(simulated_parts(&desk, config, &outside)));
        Self {
            store,
            actors: Vec::new(),
            world: world.clone(),
            crew: Crew::new(desk.clone(), CancellationToken::new()),
            desk,
            noticed: BTreeSet::new(),
        }
    }

    fn start(&mut self, work: impl Future + 'static) {
        self.actors.push(Actor::new(None, work));
    }

    /// Hands out the runs and deliveries that are due, and gives the time at which more will be.
    pub fn hand_out_work(&mut self) -> Option<Timestamp> {
        let parts = self.desk.parts();
        let busy = self
            .actors
            .iter()
            .filter(|actor| actor.run.is_some())
            .count();
        let agents: Vec<_> = parts.agents.keys().cloned().collect();
        let claims = at_once(
            self.store
                .claim(&agents, parts.config.daemon.workers - busy),
        )
        .unwrap();
        for claim in claims.runs {
            self.actors.push(Actor::new(
                Some(claim.row.id),
                self.crew.clone().work_on(claim),
            ));
        }
        let mut due = Vec::from_iter(claims.next_due);
        let mut channels = at_once(self.store.pending_channels()).unwrap();
        channels.sort();
        for channel in channels {
            let claimed = at_once(self.store.claim_deliveries(&channel, 100)).unwrap();
            due.extend(claimed.next_due);
            if channel == alerts::QUEUE && !claimed.deliveries.is_empty() {
                self.start(alerts::fan_out(self.desk.clone(), claimed.deliveries));
                continue;
            }
            for delivery in claimed.deliveries {
                let desk = self.desk.clone();
                self.start(async move { outbox::attempt(&desk, delivery).await });
            }
        }
        due.into_iter().min()
    }

    pub fn send(&mut self, number: usize, trigger: &'static str) {
        let author = if trigger == "stranger" {
            STRANGER
        } else {
            "A friend"
        };
        let text = format!("{} {author} knows {SECRET}.", label(number));
        let event = Event::new(
            number.to_string(),
            trigger,
            "test",
            self.desk.now(),
            text.into(),
        );
        let submission = Submission {
            dedupe: Some(Dedupe::by_id(&event.id)),
            ..event.into()
        };
        let (door, world) = (Door::new(self.desk.clone(), trigger), self.world.clone());
        self.start(async move {
            let receipt = door.submit(submission).await;
            world.note(format!("event {number} to {trigger}: {receipt:?}"));
            if let Ok(Receipt::Stored { run } | Receipt::SeenBefore { run }) = receipt {
                let run = run.parse().unwrap();
                let before = world.seen().accepted.insert(number, run);
                world.demand(1, before.is_none_or(|old| old == run), || {
                    format!("event {number} has two runs")
                });
            }
        });
    }

    /// People approve, deny and ignore requests, and now and then cancel a run.
    pub fn let_people_act(&mut self) {
        for request in at_once(self.store.documents::<Request>(&keys::requests(), 100)).unwrap() {
            if !self.noticed.insert(request.id.clone()) || self.world.roll(5) == 0 {
                continue;
            }
            let decision =
                self.world
                    .pick(&[Decision::Approved, Decision::Approved, Decision::Denied]);
            let call = call_name(&request.tool.unwrap(), &request.arguments.unwrap());
            self.world.note(format!("a person has {decision:?} {call}"));
            *self.world.seen().approvals.entry(call).or_default() +=
                usize::from(decision == Decision::Approved);
            let (desk, answer) = (
                self.desk.clone(),
                Answer::new(request.id, decision, None, "person"),
            );
            self.start(async move { people::answer(&desk, answer).await });
        }
        let runs: Vec<_> = self.world.seen().accepted.values().copied().collect();
        if !runs.is_empty() && self.world.strikes(Fault::Cancel) {
            let (desk, cancel) = (
                self.desk.clone(),
                Post::Cancel("a person said so".to_owned()),
            );
            let cancel = cancel.to(self.world.pick(&runs));
            self.start(async move { desk.commit([cancel]).await });
        }
    }
}

fn simulated_parts(desk: &Desk, config: &Config, outside: &Outside) -> Parts {
    let mut parts = Parts::connect(
        config.clone(),
        Need::Everything,
        &desk.environment,
        &desk.store,
    )
    .unwrap();
    parts
        .models
        .insert("default".to_owned(), Arc::new(outside.clone()));
    for (name, channel) in &mut parts.channels {
        *channel = Arc::new(Receiver {
            world: outside.world.clone(),
            parts: parts_of(name),
        });
    }
    for agent in parts.agents.values_mut() {
        let stand_in = |tool| Arc::new(StandIn(outside.clone(), tool)) as Arc<dyn Tool>;
        let tools: Vec<_> = at_once(agent.tools_at_hand())
            .into_iter()
            .map(stand_in)
            .collect();
        Arc::get_mut(agent).unwrap().toolsets = vec![Arc::new(tools)];
    }
    parts
}
