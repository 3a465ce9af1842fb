//! One run, from its claim until it waits or ends: the engine's loop, with no runtime.

use std::rc::Rc;
use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::env::Env;
use nightdesk_core::facts::{Decided, Facts, Need};
use nightdesk_core::job::{Job, JobOutput, JobResult};
use nightdesk_core::journal;
use nightdesk_core::model_health::Slot;
use nightdesk_core::policy::Policy;
use nightdesk_core::run::Post;
use nightdesk_core::step::{
    self, Effect, EffectResult, ModelCall, ModelResult, Run, Step, Then, ToolRun,
};
use nightdesk_core::store::{Claim, StoreError};

use super::world::{World, pause};
use super::{config, outside};

const CALL_MILLIS: u64 = 2_000;

pub async fn work_on(world: Rc<World>, claim: Claim) {
    let id = claim.row.id;
    let state = match world
        .resolve(&mut Facts::default(), |facts, _| journal::state(id, facts))
        .await
    {
        Ok(state) => state,
        Err(error) => {
            assert!(
                world.audit.borrow().damaged.contains(&id),
                "storage: {id}: {error}"
            );
            return abandon(&world, &claim, &error.to_string()).await;
        }
    };
    let mut worker = Worker {
        world: &world,
        policy: world.policy(),
        run: Run::new(claim, state),
        facts: Facts::default(),
        slot: None,
        found_full: false,
    };
    if world.panicked.borrow_mut().remove(&id) {
        worker
            .decide(|_, _, _, env| Ok(step::crashed("the worker panicked", env)))
            .await;
    }
    worker.work().await;
    worker.give_back();
}

async fn abandon(world: &World, claim: &Claim, reason: &str) {
    let (policy, mut facts) = (world.policy(), Facts::default());
    loop {
        let abandon = |facts: &Facts, env: &Env| step::abandon(claim, reason, &policy, facts, env);
        let (mut run, step) = world.resolve(&mut facts, abandon).await.unwrap();
        if commit(world, &mut run, step, world.now(), &mut facts)
            .await
            .is_some()
        {
            return world.reach("an abandoned run");
        }
    }
}

/// `None` if the store refuses the step.
async fn commit(
    world: &World,
    run: &mut Run,
    step: Step,
    at: Timestamp,
    facts: &mut Facts,
) -> Option<Then> {
    let prepared = run.prepare(step, at);
    if prepared.can_wait() {
        facts.outlast(prepared.ops());
        return Some(run.accept(prepared));
    }
    if let Some(mut commit) = run.commit(&prepared) {
        while let Err(error) = world.commit(commit.clone()).await {
            if !matches!(error, StoreError::Ended(gone) | StoreError::NoSuchRun(gone) if commit.leave_out(gone))
            {
                run.refused(&error);
                assert!(facts.refused(&error), "{error}");
                world.reach("a refused commit");
                return None;
            }
        }
    }
    *facts = Facts::default();
    Some(run.accept(prepared))
}

struct Worker<'a> {
    world: &'a World,
    policy: Rc<Policy>,
    run: Run,
    facts: Facts,
    /// The model at which it has room for a call.
    slot: Option<String>,
    /// The decision under way has found no room at its model.
    found_full: bool,
}

impl Worker<'_> {
    async fn work(&mut self) {
        let world = self.world;
        loop {
            if self.has_reloaded() {
                (self.policy, self.facts) = (world.policy(), Facts::default());
            }
            // News of a post may come late.
            self.run.has_posts |= !self.posts().is_empty() && !world.one_in(4);
            self.give_back();
            let cost = |run: &Run| (run.state.usage, run.state.time_left());
            let before = cost(&self.run);
            let then = self.decide(step::next).await;
            if std::mem::take(&mut self.found_full) {
                let id = self.run.row.id;
                assert!(
                    matches!(then, Then::Release | Then::Park(_)),
                    "promise 5: {id} keeps its worker while it waits for a slot"
                );
                assert!(
                    cost(&self.run) == before,
                    "promise 5: {id} is charged for its wait for a slot"
                );
            }
            match then {
                Then::Continue | Then::Save => {}
                Then::Do(effects) => self.perform(effects).await,
                Then::Park(wait) => {
                    let missed = wait.missed_signal(self.has_reloaded(), &world.models.borrow());
                    return world.write(missed).unwrap();
                }
                Then::Release | Then::End(_) => return,
            }
        }
    }

    fn has_reloaded(&self) -> bool {
        !Rc::ptr_eq(&self.policy, &self.world.policy())
    }

    /// Those that the store holds for it.
    fn posts(&self) -> Vec<Post> {
        let store = self.world.store.borrow();
        store.runs[&self.run.row.id]
            .inbox
            .iter()
            .map(|post| post.parse().unwrap())
            .collect()
    }

    fn give_back(&mut self) {
        if let Some(model) = self.slot.take() {
            self.world.models.borrow_mut().release(&model);
        }
    }

    async fn decide(
        &mut self,
        decision: impl Fn(&Run, &Policy, &Facts, &Env) -> Decided<Step>,
    ) -> Then {
        let (world, mut env) = (self.world, self.world.env());
        loop {
            let need = match decision(&self.run, &self.policy, &self.facts, &env) {
                Err(need) => need,
                Ok(step) => {
                    match commit(world, &mut self.run, step, env.now, &mut self.facts).await {
                        Some(then) => return then,
                        None => {
                            (env, self.found_full) = (world.env(), false);
                            continue;
                        }
                    }
                }
            };
            if self.run.must_save_before(&need) {
                self.save().await;
            }
            match need {
                Need::Repair(error) => panic!("storage: {}: {error}", self.run.row.id),
                Need::Load(queries) => world.load(queries, &mut self.facts).await,
                Need::Do(job) => {
                    pause().await;
                    let result = self.job(&job);
                    self.facts.learn_job(*job, result);
                }
            }
        }
    }

    async fn save(&mut self) {
        commit(
            self.world,
            &mut self.run,
            Step::save(),
            self.world.now(),
            &mut Facts::default(),
        )
        .await;
    }

    fn job(&mut self, job: &Job) -> JobResult {
        Ok(match job {
            Job::Command(command) => JobOutput::Exit(outside::command(command)),
            Job::Files(folder, task) => self.world.outside.borrow_mut().files(folder, task)?,
            Job::Prepare(..) => JobOutput::Briefings(Vec::new()),
            Job::AllTools | Job::Tools(_) => JobOutput::Tools(config::tools()),
            Job::Isolate { .. } => JobOutput::Nothing,
            Job::TakeSlot(chain) => {
                self.give_back();
                let limit = |model: &str| self.policy.models[model].concurrency;
                let slot = self
                    .world
                    .models
                    .borrow_mut()
                    .take_slot(chain, limit, self.world.now());
                match &slot {
                    Slot::Taken { model, .. } => self.slot = Some(model.clone()),
                    Slot::Full(_) => {
                        self.found_full = true;
                        self.world.reach("a full model");
                    }
                    Slot::Paused(_) => self.world.reach("a paused model"),
                }
                JobOutput::Slot(slot)
            }
            other => unreachable!("no agent here needs {other:?}"),
        })
    }

    async fn perform(&mut self, mut effects: Vec<Effect>) {
        self.world.dice.borrow_mut().shuffle(&mut effects);
        while let Some(effect) = effects.pop() {
            let result = match effect {
                Effect::AskModel(call) => self.ask(call).await,
                Effect::CallTool(call) => self.call(call).await,
                other => unreachable!("no agent here needs {other:?}"),
            };
            self.give_back();
            let Some(result) = result else {
                self.run.has_posts = true;
                self.world.reach("a call that is broken off");
                return self.world.audit.borrow_mut().lose_call(self.run.row.id);
            };
            self.decide(|run, policy, facts, env| step::settle(run, &result, policy, facts, env))
                .await;
            if !effects.is_empty() {
                self.save().await;
                // What was read before the next result came, such as a taint, may be out of date.
                self.facts = Facts::default();
            }
        }
    }

    /// `None` if a cancel breaks the call off.
    async fn await_outside(&self) -> Option<()> {
        for _ in 0..4 {
            pause().await;
        }
        self.world.store.borrow_mut().now += Duration::from_millis(CALL_MILLIS);
        let is_cancelled = self
            .posts()
            .iter()
            .any(|post| matches!(post, Post::Cancel(_)));
        (!is_cancelled || self.world.one_in(3)).then_some(())
    }

    async fn ask(&self, call: ModelCall) -> Option<EffectResult> {
        let (world, policy, row) = (self.world, &self.policy, &self.run.row);
        let began = self.run.state.asking.as_ref().unwrap().at;
        world
            .audit
            .borrow_mut()
            .model_call(&self.run.state, &call, policy);
        self.await_outside().await?;
        let (agent, model) = (&policy.agents[&row.agent], &policy.models[&call.model]);
        let reply = world
            .outside
            .borrow_mut()
            .reply(&row.agent, agent, model, &call);
        let mut audit = world.audit.borrow_mut();
        audit.in_flight.remove(&row.id);
        if let Ok(reply) = &reply {
            audit.bill(row.id, reply.usage.unwrap().tokens(), began, policy);
        }
        let finding = world.models.borrow_mut().observe(
            &call.model,
            reply.as_ref().err(),
            began,
            world.now(),
        );
        Some(EffectResult::Model(ModelResult {
            model: call.model,
            reply: Some(reply),
            finding,
            millis: CALL_MILLIS,
        }))
    }

    async fn call(&self, call: ToolRun) -> Option<EffectResult> {
        let world = self.world;
        world.audit.borrow_mut().tool_call(&call, &self.policy);
        let is_misled = world.audit.borrow().is_misled(self.run.row.id);
        let result = world.outside.borrow_mut().call(&call, is_misled);
        self.await_outside().await?;
        Some(EffectResult::Tool {
            ticket: call.ticket,
            result,
            millis: CALL_MILLIS,
        })
    }
}
