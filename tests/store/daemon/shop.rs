//! The world around a daemon under test. Each job is a run of three model calls, a `read` call and
//! a `once` call, whose result goes to a receiver; the shop notes every step that reaches it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::store::kit::Kind;
use crate::store::postgres::fresh_database;
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Daemon, Project, Server, eventually, records};

/// In the order in which a job takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    FirstAsk,
    Lookup,
    SecondAsk,
    Charge,
    LastAsk,
    Delivery,
}

#[derive(Default)]
struct Notes {
    steps: BTreeMap<u64, Vec<Step>>,
    /// The run that each job was given in a 2xx.
    accepted: BTreeMap<u64, String>,
    /// Where a node listens, while it does.
    doors: BTreeMap<usize, String>,
    /// Jobs whose last model call hangs until `Shop::let_go`.
    held: BTreeSet<u64>,
}

pub struct Shop {
    pub model: FakeModel,
    pub receiver: Server,
    tools: Server,
    notes: Arc<Mutex<Notes>>,
    gate: CancellationToken,
    http: reqwest::Client,
}

fn job_in(text: &str) -> Option<u64> {
    let (_, after) = text.rsplit_once("job-")?;
    after
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

fn decide(seen: &Seen, job: u64) -> (Step, Answer) {
    let name = format!("job-{job}");
    if seen.last.contains("Please do") {
        (
            Step::FirstAsk,
            Answer::call("lookup", json!({ "job": name })),
        )
    } else if seen.last.contains("/lookup worked") {
        (
            Step::SecondAsk,
            Answer::call("charge", json!({ "job": name })),
        )
    } else {
        (Step::LastAsk, Answer::text(format!("Finished {name}.")))
    }
}

pub async fn database_for(kind: Kind) -> Option<String> {
    match kind {
        Kind::Sled => None,
        Kind::Postgres => Some(fresh_database().await),
    }
}

impl Shop {
    /// The model takes `delay` to answer.
    pub async fn open(delay: Duration) -> Self {
        let (notes, gate) = (Arc::<Mutex<Notes>>::default(), CancellationToken::new());
        let shared = notes.clone();
        let note = move |job: Option<u64>, step| {
            if let Some(job) = job {
                shared
                    .lock()
                    .unwrap()
                    .steps
                    .entry(job)
                    .or_default()
                    .push(step);
            }
        };
        let (note_ask, note_call) = (note.clone(), note.clone());
        let (shared, last_gate) = (notes.clone(), gate.clone());
        let model = FakeModel::start(Protocol::Chat, move |seen| {
            let Some(job) = job_in(&seen.text) else {
                return Answer::text("Tick.");
            };
            let (step, answer) = decide(seen, job);
            note_ask(Some(job), step);
            match step == Step::LastAsk && shared.lock().unwrap().held.contains(&job) {
                true => answer.after(last_gate.clone()),
                false => answer.delay(delay),
            }
        });
        let tools = Server::start(move |call| {
            let step = if call.uri == "/lookup" {
                Step::Lookup
            } else {
                Step::Charge
            };
            note_call(call.json()["job"].as_str().and_then(job_in), step);
            async move { format!("{} worked", call.uri) }
        });
        let receiver = Server::start(move |delivery| {
            let body = delivery.json();
            note(
                body["text"]
                    .as_str()
                    .filter(|_| body["kind"] == "result")
                    .and_then(job_in),
                Step::Delivery,
            );
            async { "ok" }
        });
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]);
        Self {
            model: model.await,
            receiver: receiver.await,
            tools: tools.await,
            notes,
            gate,
            http: http.timeout(Duration::from_secs(5)).build().unwrap(),
        }
    }

    /// The trigger `hook` gives jobs to `worker`; `careful` gives them to an agent whose charges
    /// need approval; `tick` is for a schedule. `more` is further tables.
    pub fn project(&self, database: Option<&str>, workers: usize, more: &str) -> Project {
        let tool = |name: &str, effect: &str| {
            format!(
                "[tools.{name}]\ntype = 'http'\nurl = '{}/{name}'\ndescription = 'Does a part of a job.'\n\
                 parameters = {{ type = 'object', properties = {{ job = {{ type = 'string' }} }} }}\n\
                 effect = '{effect}'\ntrusted = true\n",
                self.tools.url
            )
        };
        let agent = format!(
            "tools = ['lookup', 'charge']\n{}{}\
             [agents.cashier]\ninstructions = 'Do the task.'\ntools = ['lookup']\nask = ['charge']\n\
             approvers = ['ops']\nwait_for_people = '36500d'\n\
             [triggers.careful]\ntype = 'webhook'\nverify = 'none'\ntrusted = true\nagent = 'cashier'\n\
             prompt = '{{{{ event.payload.text }}}}'\ndeliver = ['ops']\n{more}",
            tool("lookup", "read"),
            tool("charge", "once"),
        );
        let trigger = "trusted = true\nthread = '{{ event.payload.thread }}'";
        let database = database.map_or(String::new(), |url| format!("database = '{url}'"));
        Project::basic(&self.model, &self.receiver, trigger, &agent).with(
            "daemon",
            &format!("workers = {workers}\nretention = '36500d'\n{database}"),
        )
    }

    pub fn event(job: u64, thread: u64) -> Value {
        json!({ "text": format!("Please do job-{job}."), "thread": thread })
    }

    pub fn hold(&self, job: u64) {
        self.notes.lock().unwrap().held.insert(job);
    }

    pub fn let_go(&self) {
        self.gate.cancel();
    }

    /// A node is withdrawn before it is killed, since another program may then get its port.
    pub fn advertise(&self, node: usize, daemon: Option<&Daemon>) {
        let doors = &mut self.notes.lock().unwrap().doors;
        match daemon {
            Some(daemon) => doors.insert(node, format!("{}/hooks/hook", daemon.url)),
            None => doors.remove(&node),
        };
    }

    /// Posts to one node after another, as a sender does, until one says that the job is stored.
    pub async fn submit(&self, job: u64, thread: u64) {
        let mut tries = job as usize;
        let run = eventually("a 2xx", async || {
            tries += 1;
            let doors = Vec::from_iter(self.notes.lock().unwrap().doors.values().cloned());
            let post = self.http.post(doors.get(tries % doors.len().max(1))?);
            let post = post
                .header("Idempotency-Key", job)
                .json(&Self::event(job, thread));
            let response = post.send().await.ok()?;
            assert!(
                matches!(response.status().as_u16(), 200 | 202 | 503),
                "{response:?}"
            );
            let body: Value = response.error_for_status().ok()?.json().await.ok()?;
            Some(body["runs"][0].as_str().unwrap().to_owned())
        });
        let run = run.await;
        self.notes.lock().unwrap().accepted.insert(job, run);
    }

    /// Submits the jobs of one thread after another, and keeps the backlog short.
    pub async fn feed(&self, threads: impl Iterator<Item = u64>, stop: &CancellationToken) {
        for thread in threads.take_while(|_| !stop.is_cancelled()) {
            let has_room = || self.accepted() < self.delivered() + 100 || stop.is_cancelled();
            eventually("a shorter backlog", async || has_room().then_some(())).await;
            for job in Self::jobs_of(thread) {
                self.submit(job, thread).await;
            }
        }
    }

    pub fn jobs_of(thread: u64) -> std::ops::Range<u64> {
        thread * 4..(thread + 1) * 4
    }

    pub fn steps(&self, job: u64) -> Vec<Step> {
        self.notes
            .lock()
            .unwrap()
            .steps
            .get(&job)
            .cloned()
            .unwrap_or_default()
    }

    pub fn steps_taken(&self) -> usize {
        self.notes
            .lock()
            .unwrap()
            .steps
            .values()
            .map(Vec::len)
            .sum()
    }

    pub fn accepted(&self) -> usize {
        self.notes.lock().unwrap().accepted.len()
    }

    pub fn delivered(&self) -> usize {
        let notes = self.notes.lock().unwrap();
        notes
            .steps
            .values()
            .filter(|steps| steps.contains(&Step::Delivery))
            .count()
    }

    pub async fn wait_for_steps(&self, more: usize) {
        let goal = self.steps_taken() + more;
        eventually("more steps", async || {
            (self.steps_taken() >= goal).then_some(())
        })
        .await;
    }

    /// Patient for as long as results keep coming.
    pub async fn wait_for_deliveries(&self, goal: usize) {
        while let before = self.delivered()
            && before < goal
        {
            let what = format!("more than {before} of {goal} results");
            eventually(&what, async || (self.delivered() > before).then_some(())).await;
        }
    }

    pub async fn wait_for(&self, job: u64, step: Step) {
        let what = format!("{step:?} of job {job}");
        eventually(&what, async || {
            self.steps(job).contains(&step).then_some(())
        })
        .await;
    }

    /// Checks the promises for every accepted job, and returns the jobs' runs.
    pub async fn audit(&self, daemon: &Daemon) -> BTreeMap<u64, Value> {
        self.wait_for_deliveries(self.accepted()).await;
        assert_eq!(self.model.refusals(), [""; 0]);
        let accepted = self.notes.lock().unwrap().accepted.clone();
        let stored = daemon.api("runs?trigger=hook&limit=100000").await;
        assert_eq!(
            stored.as_array().unwrap().len(),
            accepted.len(),
            "one run for each job"
        );

        let mut runs = BTreeMap::new();
        for (job, id) in accepted {
            let (run, steps) = (daemon.ended(&id, "done").await, self.steps(job));
            let times = |wanted: &[Step]| steps.iter().filter(|step| wanted.contains(step)).count();
            let finished = records(&run, "call_finished");
            assert_eq!(
                (records(&run, "replied").len(), finished.len()),
                (3, 2),
                "{run:#}"
            );
            let asks = times(&[Step::FirstAsk, Step::SecondAsk, Step::LastAsk]);
            assert!(asks <= records(&run, "asking").len(), "{steps:?} {run:#}");
            let charges = if finished[1]["fate"] == "unknown" {
                0..=1
            } else {
                1..=1
            };
            assert!(
                charges.contains(&times(&[Step::Charge])),
                "{steps:?} {run:#}"
            );
            runs.insert(job, run);
        }
        for (job, run) in &runs {
            if let Some(next) = runs
                .get(&(job + 1))
                .filter(|_| Self::jobs_of(job / 4).contains(&(job + 1)))
            {
                let time =
                    |value: &Value| value.as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
                assert!(
                    time(&run["ended"]) <= time(&records(next, "began")[0]["at"]),
                    "{run:#} {next:#}"
                );
            }
        }

        let results = self
            .receiver
            .received()
            .into_iter()
            .filter(|it| it.json()["trigger"] == "hook");
        let keys = BTreeSet::from_iter(results.map(|it| it.header("idempotency-key").to_owned()));
        assert_eq!(
            keys.len(),
            runs.len(),
            "a result that is sent again keeps its id"
        );
        runs
    }
}

/// How many of the runs lost a model call or the outcome of a tool call.
pub fn interrupted(runs: &BTreeMap<u64, Value>) -> (usize, usize) {
    let having = |kind, field: &str, value: &str| {
        let has = |run: &&Value| {
            records(run, kind)
                .iter()
                .any(|record| record[field] == value)
        };
        runs.values().filter(has).count()
    };
    (
        having("model_failed", "setback", "lost"),
        having("call_finished", "fate", "unknown"),
    )
}

/// From `NIGHTDESK_SEED`, and shown if the test fails.
pub fn seeded() -> fastrand::Rng {
    let seed = std::env::var("NIGHTDESK_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("NIGHTDESK_SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
