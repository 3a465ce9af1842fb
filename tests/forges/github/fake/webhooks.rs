//! Signed deliveries, which are tried once and kept in a list.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use aws_lc_rs::hmac;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::issues::account;
use super::rest::{Answer, not_found, reply};
use super::{FakeGitHub, Kind, REPOSITORY, State};
use crate::support::Received;

#[derive(Default)]
pub struct Webhook {
    /// The URL and the secret.
    pub target: Option<(String, String)>,
    /// Oldest first; the index is the id.
    pub attempts: Vec<Attempt>,
    due: Vec<Delivery>,
    count: usize,
}

#[derive(Clone)]
pub struct Delivery {
    guid: String,
    event: &'static str,
    body: String,
}

#[derive(Clone)]
pub struct Attempt {
    delivery: Delivery,
    time: Timestamp,
    /// Zero if there was no answer.
    pub status: u16,
}

impl Webhook {
    fn delivery(&mut self, event: &'static str, payload: &Value) -> Delivery {
        self.count += 1;
        Delivery {
            guid: format!("{:08x}-cc78-11e3-81ab-4c9367dc0958", self.count),
            event,
            body: payload.to_string(),
        }
    }

    /// Notes a further attempt at the delivery of an earlier one.
    pub fn record_again(&mut self, id: usize, time: Timestamp, status: u16) {
        let delivery = self.attempts[id].delivery.clone();
        self.attempts.push(Attempt {
            delivery,
            time,
            status,
        });
    }

    /// Notes one delivery, with an attempt for each status.
    pub fn record(&mut self, time: Timestamp, statuses: &[u16]) {
        let delivery = self.delivery("ping", &json!({}));
        self.attempts.extend(statuses.iter().map(|&status| Attempt {
            delivery: delivery.clone(),
            time,
            status,
        }));
    }
}

impl FakeGitHub {
    /// Returns the answer's status, or zero.
    pub async fn deliver(&self, event: &'static str, payload: &Value) -> u16 {
        let delivery = self.state().webhook.delivery(event, payload);
        attempt(&self.state, delivery).await
    }

    /// The payload of `issues.opened` or `pull_request.opened`.
    pub fn opened(&self, number: u64) -> Value {
        self.state().opened(number)
    }

    /// Adds a comment, and returns the payload of its `issue_comment.created`.
    pub fn comment(&self, number: u64, author: &str, text: &str) -> Value {
        let mut state = self.state();
        let id = state.post(number, Kind::Comment, author, text);
        state.commented(id)
    }
}

pub async fn send_due(state: Arc<Mutex<State>>) {
    let due = std::mem::take(&mut state.lock().unwrap().webhook.due);
    for delivery in due {
        attempt(&state, delivery).await;
    }
}

async fn attempt(state: &Mutex<State>, delivery: Delivery) -> u16 {
    let Some((url, secret)) = state.lock().unwrap().webhook.target.clone() else {
        return 0;
    };
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    let signature = hex::encode(hmac::sign(&key, delivery.body.as_bytes()));
    let client = nightdesk_host::http::client().no_proxy().build().unwrap();
    let request = client
        .post(url)
        .timeout(Duration::from_secs(30))
        .header("content-type", "application/json")
        .header("x-github-event", delivery.event)
        .header("x-github-delivery", &delivery.guid)
        .header("x-hub-signature-256", format!("sha256={signature}"))
        .body(delivery.body.clone());
    let status = request.send().await.map_or(0, |it| it.status().as_u16());
    let mut state = state.lock().unwrap();
    let time = state.clock.now();
    state.webhook.attempts.push(Attempt {
        delivery,
        time,
        status,
    });
    status
}

impl State {
    /// What the bot does comes back to it as an event, as anyone else's doings do.
    pub(super) fn announce(&mut self, event: &'static str, payload: &Value) {
        let delivery = self.webhook.delivery(event, payload);
        self.webhook.due.push(delivery);
    }

    pub(super) fn deliveries(&mut self, request: &Received, parts: &[&str]) -> Answer {
        match (request.method.as_str(), parts) {
            ("GET", ["deliveries"]) => {
                let attempts = self.webhook.attempts.iter().enumerate().rev();
                let attempts = attempts.map(|(id, attempt)| {
                    json!({
                        "id": id,
                        "guid": attempt.delivery.guid,
                        "delivered_at": format!("{:.0}", attempt.time),
                        "status_code": attempt.status,
                        "event": attempt.delivery.event,
                    })
                });
                Ok(self.page(request, attempts))
            }
            ("POST", ["deliveries", id, "attempts"]) => {
                let earlier = self.webhook.attempts.get(id.parse::<usize>().unwrap());
                let delivery = earlier.ok_or_else(not_found)?.delivery.clone();
                self.webhook.due.push(delivery);
                Ok(reply(202, json!({})))
            }
            _ => Err(not_found()),
        }
    }

    pub fn repository_json(&self) -> Value {
        json!({
            "id": 1296269,
            "name": "widgets",
            "full_name": REPOSITORY,
            "private": false,
            "owner": account("acme"),
            "html_url": format!("{}/{REPOSITORY}", self.url),
            "fork": false,
            "url": self.repository_url(),
            "default_branch": "main",
        })
    }

    fn payload(&self, action: &str, sender: &str) -> Value {
        json!({
            "action": action,
            "repository": self.repository_json(),
            "sender": account(sender),
            "installation": { "id": 77 },
        })
    }

    pub(super) fn opened(&self, number: u64) -> Value {
        let mut payload = self.payload("opened", &self.issues[&number].author);
        match self.pull_json(number) {
            Some(pull) => {
                payload["number"] = number.into();
                payload["pull_request"] = pull;
            }
            None => payload["issue"] = self.issue_json(number),
        }
        payload
    }

    pub(super) fn commented(&self, id: usize) -> Value {
        let post = &self.posts[id];
        let mut payload = self.payload("created", &post.author);
        payload["issue"] = self.issue_json(post.number);
        payload["comment"] = self.post_json(id);
        payload
    }
}
