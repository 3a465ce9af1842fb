//! Firing a webhook trigger by hand.

use bytes::Bytes;
use nightdesk_host::environment::Environment;
use nightdesk_host::source::Sample;
use serde_json::json;

use super::WebhookConfig;
use super::payload::Document;
use super::sender::{Envelope, NoEvent, interpret};
use crate::facts::Facts;

impl WebhookConfig {
    /// The event that a saved JSON `body` would be, with no signature asked for. `kind` stands in
    /// for the sender's header: `issues` gets its action from the body, `issues.opened` stays as it is.
    pub fn sample(
        &self,
        name: &str,
        environment: &Environment,
        body: Option<Bytes>,
        kind: Option<&str>,
    ) -> anyhow::Result<Sample> {
        let envelope = Envelope {
            id: None,
            name: kind,
        };
        let (meaning, payload) = match body {
            Some(body) => {
                let mut payload = Document::new("application/json", &body, false)?.parse()?;
                (interpret(self, envelope, &mut payload), payload)
            }
            None => (Ok(Facts::default()), json!({})),
        };
        let mut facts = match meaning {
            Ok(facts) => facts,
            Err(NoEvent::Unwanted(reason) | NoEvent::Ignored(reason)) => {
                return Ok(Sample::Unwanted(reason));
            }
            Err(NoEvent::Challenge(_)) => {
                return Ok(Sample::Unwanted("it is Slack's URL challenge".to_owned()));
            }
        };
        if let Some(kind) = kind {
            let adds_action = |found: &String| found.split('.').next() == Some(kind);
            facts.kind = facts.kind.filter(adds_action).or(Some(kind.to_owned()));
        }
        let event = (facts.into_submission(name, environment.clock.now(), payload)).event;
        Ok(Sample::Events(vec![event.into()]))
    }
}
