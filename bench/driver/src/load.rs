//! Starts runs, and waits for each one's result.

use std::future::ready;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;

use crate::fakes::Fakes;
use crate::http::{self, PATIENCE, insist};
use crate::job::{Job, Kind};
use crate::system::Installation;

#[derive(Clone, Copy)]
pub struct Batch {
    pub kind: Kind,
    pub count: usize,
    pub at_once: usize,
    /// After this long, no more of them are started.
    pub time: Duration,
}

impl Batch {
    pub fn new(kind: Kind, count: usize, at_once: usize) -> Self {
        Self {
            kind,
            count,
            at_once,
            time: Duration::MAX,
        }
    }

    pub fn within(self, time: Duration) -> Self {
        Self { time, ..self }
    }
}

pub struct Load<'a> {
    fakes: &'a Fakes,
    installation: &'a Installation<'a>,
    client: Client,
    started: AtomicUsize,
    needed_exchanges: AtomicUsize,
}

impl<'a> Load<'a> {
    pub fn new(fakes: &'a Fakes, installation: &'a Installation) -> Result<Self> {
        Ok(Self {
            fakes,
            installation,
            client: http::client()?,
            started: AtomicUsize::new(0),
            needed_exchanges: AtomicUsize::new(0),
        })
    }

    pub fn started(&self) -> usize {
        self.started.load(Ordering::Relaxed)
    }

    /// Those that the work did not need.
    pub fn repeated_exchanges(&self) -> usize {
        self.fakes.exchanges() - self.needed_exchanges.load(Ordering::Relaxed)
    }

    /// Each run's time from its POST to its result, shortest first.
    pub async fn run(&self, batch: Batch) -> Result<Vec<Duration>> {
        let began = Instant::now();
        let runs = stream::iter(0..batch.count)
            .take_while(|&index| ready(index == 0 || began.elapsed() < batch.time))
            .map(|_| self.one(batch.kind));
        let mut times: Vec<Duration> = runs.buffer_unordered(batch.at_once).try_collect().await?;
        times.sort_unstable();
        Ok(times)
    }

    /// Sends the first run's request again, which must start nothing.
    pub async fn repeat_first(&self) -> Result<()> {
        let (kind, number) = (Kind::Short, 0);
        self.submit(Job { kind, number }).await
    }

    async fn one(&self, kind: Kind) -> Result<Duration> {
        let number = self.started.fetch_add(1, Ordering::Relaxed);
        let job = Job { kind, number };
        self.needed_exchanges
            .fetch_add(job.exchanges(), Ordering::Relaxed);
        let (result, start) = (self.fakes.result_of(job), Instant::now());
        self.submit(job).await?;
        let result = tokio::time::timeout(PATIENCE, result).await;
        let result = result.with_context(|| format!("no result came for {job}"))??;
        ensure!(job.is_answered_by(&result), "a wrong result came: {result}");
        Ok(start.elapsed())
    }

    async fn submit(&self, job: Job) -> Result<()> {
        let body = Bytes::from(serde_json::to_vec(&job.event())?);
        insist(|| {
            self.client
                .post(self.installation.url(job))
                .header("idempotency-key", job.to_string())
                .header(CONTENT_TYPE, "application/json")
                .body(body.clone())
        })
        .await
    }
}
