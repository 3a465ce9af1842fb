//! GitHub never resends a failed delivery unless it is asked to.

use jiff::{SignedDuration, Timestamp};
use reqwest::Method;

use crate::api::{Attempt, MissingDeliveries, Sweep};
use crate::error::{Result, unhurriedly};
use crate::rest::{Request, Rest, Scope};

/// Allows for our clock being ahead of GitHub's, and for a delivery that was under way.
const MARGIN: SignedDuration = SignedDuration::from_mins(5);
/// GitHub keeps deliveries no longer.
const KEPT: SignedDuration = SignedDuration::from_hours(72);

pub struct Webhook {
    /// Whose it is.
    name: String,
    path: String,
    holder: Holder,
}

enum Holder {
    Account(Rest),
    Repository(Scope),
}

pub async fn sweep(
    webhooks: &[Webhook],
    since: Timestamp,
    now: Timestamp,
    missing: &mut MissingDeliveries,
) -> Sweep {
    let since = since.checked_sub(MARGIN).unwrap_or(since).max(now - KEPT);
    missing.keep_webhooks(|name| webhooks.iter().any(|webhook| webhook.name == name));
    let mut sweep = Sweep::default();
    for webhook in webhooks {
        if let Err(error) = webhook.sweep(since, now, missing, &mut sweep).await {
            let reason = format!("the webhook of {}: {error}", webhook.name);
            if error.is_temporary() {
                sweep.outage = Some(reason);
            } else {
                sweep.lost.push(reason);
            }
        }
    }
    sweep
}

impl Webhook {
    pub fn of_app(rest: &Rest) -> Self {
        Self {
            name: "the App".to_owned(),
            path: "app/hook".to_owned(),
            holder: Holder::Account(rest.clone()),
        }
    }

    /// `owner` is a repository or an organisation.
    pub fn of(rest: &Rest, owner: &str, id: u64) -> Self {
        let (path, holder) = match owner.parse() {
            Ok(name) => (
                format!("hooks/{id}"),
                Holder::Repository(Scope::new(rest, name)),
            ),
            Err(_) => (
                format!("orgs/{owner}/hooks/{id}"),
                Holder::Account(rest.clone()),
            ),
        };
        let name = owner.to_owned();
        Self { name, path, holder }
    }

    fn at(&self, path: &str) -> Request<'_> {
        match &self.holder {
            Holder::Account(rest) => rest.at(&self.path).path(path),
            Holder::Repository(scope) => scope.at(&self.path).path(path),
        }
    }

    async fn sweep(
        &self,
        since: Timestamp,
        now: Timestamp,
        missing: &mut MissingDeliveries,
        sweep: &mut Sweep,
    ) -> Result<()> {
        let recent = |mut page: Vec<Attempt>| {
            page.retain(|attempt| attempt.delivered_at >= since);
            page
        };
        let (name, attempts) = (
            &self.name,
            unhurriedly(|| self.at("deliveries").pages(recent)).await?,
        );
        for guid in missing.update(name, &attempts, now) {
            let reason = format!("delivery {guid} of {name} has failed at every try");
            sweep.lost.push(reason);
        }
        for (id, guid) in missing.due(name, now) {
            let request = self.at(&format!("deliveries/{id}/attempts"));
            match unhurriedly(|| request.apply(Method::POST, None)).await {
                Ok(()) => {
                    missing.note_try(name, &guid, now);
                    sweep.asked += 1;
                }
                Err(error) if error.is_temporary() => return Err(error),
                Err(error) => {
                    missing.give_up(name, &guid);
                    let reason = format!("delivery {guid} of {name} cannot be repeated: {error}");
                    sweep.lost.push(reason);
                }
            }
        }
        Ok(())
    }
}
