//! GitHub never resends a failed delivery unless it is asked to.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use serde::Deserialize;

use super::api::{Repository, Request, Result, patiently};
use super::{GitHub, GitHubError};

/// Allows for our clock being ahead of GitHub's, and for a delivery that was under way.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);
/// GitHub keeps deliveries no longer.
const KEPT: SignedDuration = SignedDuration::from_hours(72);

#[derive(Deserialize)]
struct Attempt {
    id: u64,
    /// The same for every attempt at one delivery.
    guid: String,
    delivered_at: Timestamp,
    /// Zero if there was no answer.
    status_code: u16,
}

enum Webhook<'a> {
    Account(&'a GitHub, String),
    Repository(Repository, u64),
}

impl GitHub {
    /// Asks for each delivery that failed since then, oldest first, and counts them. A repeated
    /// delivery keeps its id, so asking twice starts nothing twice. A failure is a [`GitHubError`].
    pub async fn redeliver(&self, since: Timestamp) -> anyhow::Result<usize> {
        let oldest = self.environment().clock.now().checked_sub(KEPT)?;
        let since = since.checked_sub(MARGIN)?.max(oldest);
        let (mut asked, mut failures, mut may_pass) = (0, Vec::new(), false);
        for (name, webhook) in self.webhooks()? {
            match webhook.redeliver(since).await {
                Ok(count) => asked += count,
                Err(error) => {
                    may_pass |= error.is_temporary();
                    failures.push(format!("the webhook of {name}: {error}"));
                }
            }
        }
        match failures.join("; ") {
            reasons if reasons.is_empty() => Ok(asked),
            reasons if may_pass => Err(GitHubError::Unavailable(reasons).into()),
            reasons => Err(GitHubError::Failed(reasons).into()),
        }
    }

    fn webhooks(&self) -> Result<Vec<(&str, Webhook<'_>)>> {
        let mut all = Vec::new();
        if self.is_app() {
            all.push(("the App", Webhook::Account(self, "app/hook".to_owned())));
        }
        for (owner, id) in &self.settings().webhooks {
            let webhook = if owner.contains('/') {
                Webhook::Repository(Repository::named(self, owner.parse()?), *id)
            } else {
                Webhook::Account(self, format!("orgs/{owner}/hooks/{id}"))
            };
            all.push((owner, webhook));
        }
        Ok(all)
    }
}

impl Webhook<'_> {
    fn at(&self, path: &str) -> Request<'_> {
        match self {
            Self::Account(github, hook) => github.at(&format!("{hook}/{path}")),
            Self::Repository(repository, id) => repository.at(&format!("hooks/{id}/{path}")),
        }
    }

    async fn redeliver(&self, since: Timestamp) -> Result<usize> {
        let recent = |mut page: Vec<Attempt>| {
            page.retain(|attempt| attempt.delivered_at >= since);
            page
        };
        let newest_first = patiently(|| self.at("deliveries").pages(recent)).await?;
        let mut settled: HashSet<&str> = newest_first
            .iter()
            .filter(|attempt| (200..300).contains(&attempt.status_code))
            .map(|attempt| attempt.guid.as_str())
            .collect();
        let (mut asked, mut refusals) = (0, Vec::new());
        for attempt in newest_first.iter().rev() {
            if !settled.insert(&attempt.guid) {
                continue;
            }
            let request = self.at(&format!("deliveries/{}/attempts", attempt.id));
            match patiently(|| request.apply(Method::POST, None)).await {
                Ok(()) => asked += 1,
                Err(error) if error.is_temporary() => return Err(error),
                Err(error) => refusals.push(format!("delivery {}: {error}", attempt.guid)),
            }
        }
        match refusals.first() {
            None => Ok(asked),
            Some(first) => Err(GitHubError::Failed(format!(
                "GitHub would not repeat {} of the deliveries, such as {first}",
                refusals.len()
            ))),
        }
    }
}
