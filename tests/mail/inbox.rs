//! A mail trigger without the daemon.

use std::sync::Arc;

use nightdesk_core::event::{MailOrigin, Origin};
use nightdesk_core::submission::{Health, Submission};
use nightdesk_host::source::{Sample, Source};
use nightdesk_triggers::mail::MailConfig;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;

use super::letter::{DESK, SERVER};
use crate::schedule::ledger::Ledger;
use crate::support::TestEnvironment;

/// `base` with the keys of `changes` in the place of its own.
pub fn changed(mut base: Value, changes: Value) -> Value {
    let Value::Object(changes) = changes else {
        panic!("{changes} is not a table");
    };
    base.as_object_mut().unwrap().extend(changes);
    base
}

pub fn account(port: u16) -> Value {
    json!({"host": "127.0.0.1", "port": port, "tls": "none", "user": DESK, "password": "pass"})
}

pub fn config(imap: Value, keys: Value) -> MailConfig {
    let base = json!({"imap": imap, "allow": ["*@example.test"], "authserv_id": SERVER});
    serde_json::from_value(changed(base, keys)).unwrap()
}

pub struct Inbox {
    pub ledger: Arc<Ledger>,
    pub source: Arc<dyn Source>,
    watch: Option<AbortOnDropHandle<()>>,
    _test: TestEnvironment,
}

impl Inbox {
    pub fn new(imap: Value, keys: Value) -> Self {
        let test = TestEnvironment::new();
        Self {
            ledger: Arc::default(),
            source: config(imap, keys)
                .connect("inbox", &test.environment)
                .unwrap(),
            watch: None,
            _test: test,
        }
    }

    /// Returns once the mailbox has been read.
    pub async fn open(imap: Value, keys: Value) -> Self {
        let mut inbox = Self::new(imap, keys);
        inbox.start();
        inbox
            .ledger
            .until("a first contact", |seen| seen.is_good())
            .await;
        inbox
    }

    pub fn start(&mut self) {
        self.watch = Some(self.ledger.watch(self.source.clone()));
    }

    pub fn crash(&mut self) {
        self.watch = None;
    }

    /// The subjects of the runs, once the last is `last`.
    pub async fn runs_up_to(&self, last: &str) -> Vec<Value> {
        let is_there = |subjects: Vec<Value>| subjects.last().is_some_and(|s| s == last);
        self.ledger
            .until(last, |seen| is_there(seen.field("subject")))
            .await;
        self.ledger.read().field("subject")
    }

    pub fn troubles(&self) -> Vec<Health> {
        let mut reports = self.ledger.read().health.clone();
        reports.retain(|health| *health != Health::Good);
        reports
    }
}

/// Takes a saved mail through a trigger; the error is why it was turned away.
pub async fn sample(keys: Value, mail: impl Into<Vec<u8>>) -> Result<Submission, String> {
    let imap = changed(account(1), json!({"password": {"env": "NOT_SET_ANYWHERE"}}));
    let (test, mail) = (TestEnvironment::new(), Some(mail.into().into()));
    match config(imap, keys)
        .sample("inbox", &test.environment, mail)
        .await
        .unwrap()
    {
        Sample::Events(mut events) => Ok(events.remove(0)),
        Sample::Unwanted(reason) => Err(reason),
        other => panic!("{other:?} is not a mail"),
    }
}

pub fn origin(run: &Submission) -> &MailOrigin {
    match &run.event.origin {
        Some(Origin::Mail(mail)) => mail,
        other => panic!("{other:?} is not a mail"),
    }
}
