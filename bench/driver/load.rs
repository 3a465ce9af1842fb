//! Starts runs, and waits for each one's result.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use reqwest::{Client, RequestBuilder};
use serde_json::json;

use crate::fakes::{Fakes, Job};

/// A system that takes longer over one run has failed.
const PATIENCE: Duration = Duration::from_mins(5);
const BETWEEN_TRIES: Duration = Duration::from_millis(5);

pub fn client() -> Result<Client> {
    Ok(nightdesk_host::http::client()
        .no_proxy()
        .tls_certs_only([])
        .build()?)
}

/// Tries again, as a sender would, while the server is starting or busy.
pub async fn insist(request: impl Fn() -> RequestBuilder) -> Result<()> {
    let tries = async {
        loop {
            if let Ok(response) = request().send().await
                && !response.status().is_server_error()
            {
                let (status, text) = (response.status(), response.text().await?);
                ensure!(status.is_success(), "it answered {status}: {text}");
                return Ok(());
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
    };
    tokio::time::timeout(PATIENCE, tries)
        .await
        .context("it never took the request")?
}

pub struct Load<'a> {
    fakes: &'a Fakes,
    client: Client,
    url: String,
    started: AtomicUsize,
}

impl<'a> Load<'a> {
    pub fn new(fakes: &'a Fakes, url: String) -> Result<Self> {
        Ok(Self {
            fakes,
            client: client()?,
            url,
            started: AtomicUsize::new(0),
        })
    }

    pub fn started(&self) -> usize {
        self.started.load(Ordering::Relaxed)
    }

    /// Each run's time from its POST to its result, shortest first.
    pub async fn run(&self, count: usize, at_once: usize, is_slow: bool) -> Result<Vec<Duration>> {
        let runs = stream::iter(0..count).map(|_| self.one(is_slow));
        let mut times: Vec<Duration> = runs.buffer_unordered(at_once).try_collect().await?;
        times.sort_unstable();
        Ok(times)
    }

    /// Sends the first run's request again, which must start nothing.
    pub async fn repeat_first(&self) -> Result<()> {
        self.submit(&Job::new(0, false)).await
    }

    async fn one(&self, is_slow: bool) -> Result<Duration> {
        let job = Job::new(self.started.fetch_add(1, Ordering::Relaxed), is_slow);
        let (result, start) = (self.fakes.result_of(&job), Instant::now());
        self.submit(&job).await?;
        let result = tokio::time::timeout(PATIENCE, result).await;
        let result = result.with_context(|| format!("no result came for {}", job.0))??;
        ensure!(job.is_answered_by(&result), "a wrong result came: {result}");
        Ok(start.elapsed())
    }

    async fn submit(&self, job: &Job) -> Result<()> {
        let body = json!({ "task": job.task() });
        let request = || {
            self.client
                .post(&self.url)
                .header("idempotency-key", &job.0)
        };
        insist(|| request().json(&body)).await
    }
}
