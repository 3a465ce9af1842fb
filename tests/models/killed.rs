//! Whole runs on each protocol, with the daemon killed in the middle of every step.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Daemon, Project, Received, Server, records};

/// Holds each exchange the first time that it is tried, and calls for the kill.
#[derive(Default)]
struct Trap {
    tried: Mutex<HashSet<String>>,
    sprung: Notify,
}

impl Trap {
    fn catches(&self, exchange: String) -> bool {
        let is_new = self.tried.lock().unwrap().insert(exchange);
        if is_new {
            self.sprung.notify_one();
        }
        is_new
    }
}

struct Scene {
    daemon: Daemon,
    model: FakeModel,
    tools: Server,
    receiver: Server,
    trap: Arc<Trap>,
}

impl Scene {
    /// The agent has `lookup`, a read, and `ship`, which must not be repeated.
    async fn new(
        protocol: Protocol,
        trigger: &str,
        agent: &str,
        decide: fn(&Seen) -> Answer,
    ) -> Self {
        let trap = Arc::new(Trap::default());
        let (for_model, for_tools) = (trap.clone(), trap.clone());
        let model = FakeModel::start(protocol, move |seen| {
            match for_model.catches(seen.body.to_string()) {
                true => Answer::hang(),
                false => decide(seen),
            }
        })
        .await;
        let tools = Server::start(move |call| {
            let key = call.json()["key"].as_str().unwrap().to_owned();
            let is_held =
                key != "quick" && for_tools.catches(call.header("idempotency-key").to_owned());
            async move {
                if is_held {
                    std::future::pending::<()>().await;
                }
                let padding = if key.starts_with("long") { 4000 } else { 0 };
                format!("{key} is in Oslo{}", " zzz".repeat(padding))
            }
        })
        .await;
        let tool = |name: &str, effect: &str| {
            format!(
                "[tools.{name}]\ntype = 'http'\nurl = '{}/{name}'\ndescription = 'A tool.'\neffect = '{effect}'\ntrusted = true\n\
                 parameters = {{ type = 'object', properties = {{ key = {{ type = 'string' }} }}, required = ['key'] }}\n",
                tools.url
            )
        };
        let agent = format!(
            "tools = ['lookup', 'ship']\n{agent}\n{}{}",
            tool("lookup", "read"),
            tool("ship", "once")
        );
        let receiver = Server::answering("").await;
        let project = Project::basic(
            &model,
            &receiver,
            &format!("trusted = true\n{trigger}"),
            &agent,
        );
        let daemon = project
            .with("models.default", "schemas = 'strict'")
            .serve()
            .await;
        Self {
            daemon,
            model,
            tools,
            receiver,
            trap,
        }
    }

    /// Runs a task to its delivery, and checks that no finished model call was made again.
    async fn play(&mut self, task: &str, status: &str) -> Value {
        // An earlier result that a kill repeats would be taken for this one.
        self.daemon.outbox_settled().await;
        let deliveries = self.receiver.received().len();
        let id = self.daemon.task(task).await;
        loop {
            tokio::select! {
                () = self.trap.sprung.notified() => self.daemon.kill_and_restart().await,
                _ = self.receiver.wait_for(deliveries + 1) => break,
            }
        }
        let run = self.daemon.ended(&id, status).await;
        assert_eq!(self.model.refusals(), [""; 0]);
        let bodies: Vec<_> = self
            .model
            .requests()
            .into_iter()
            .map(|seen| seen.body)
            .collect();
        let repeats: Vec<_> = bodies.chunk_by(|a, b| a == b).map(<[_]>::len).collect();
        assert!(
            repeats.iter().all(|times| *times == 2),
            "once for the kill and once after it: {repeats:?}"
        );
        run
    }

    fn calls_for(&self, key: &str) -> Vec<Received> {
        let mut calls = self.tools.received();
        calls.retain(|call| call.json()["key"] == key);
        calls
    }

    fn last_request(&self) -> Seen {
        self.model.requests().pop().unwrap()
    }
}

fn call(tool: &'static str, key: &str) -> (&'static str, Value) {
    (tool, json!({"key": key}))
}

#[tokio::test]
async fn reads_are_made_again_and_a_once_call_is_not() {
    for protocol in Protocol::ALL {
        let mut scene = Scene::new(protocol, "", "", |seen| match seen.turn {
            0 => {
                Answer::calls([call("lookup", "quick"), call("lookup", "A7")]).saying("Let me see.")
            }
            1 => Answer::calls([call("ship", "B8")]),
            _ => Answer::text("All done."),
        })
        .await;
        let run = scene.play("Ship my order.", "done").await;

        assert_eq!(
            (&run["text"], records(&run, "replied").len()),
            (&json!("All done."), 3)
        );
        assert_eq!(
            (scene.calls_for("A7").len(), scene.calls_for("B8").len()),
            (2, 1)
        );
        let results = scene.last_request().results;
        assert_eq!(results[..2], ["quick is in Oslo", "A7 is in Oslo"]);
        assert!(results[2].contains("unknown"), "{results:?}");
        assert!(
            !scene.receiver.received()[0]
                .json()
                .to_string()
                .contains("Private thoughts")
        );
    }
}

#[tokio::test]
async fn broken_cut_off_and_blank_replies_are_mended_by_the_model() {
    for protocol in Protocol::ALL {
        let mut scene = Scene::new(protocol, "", "", |seen| match seen.turn {
            0 => Answer::raw_call("ship", r#"{"key":"hel"#).at_limit(),
            1 => Answer::calls([call("no.such.tool", "A7"), ("ship", json!({"key": 7}))]),
            2 if !seen.last.contains("blank") => Answer::text(""),
            _ => Answer::text("Sorry, I could not."),
        })
        .await;
        let run = scene.play("Ship my order.", "done").await;
        assert_eq!(run["text"], "Sorry, I could not.");
        assert!(scene.tools.received().is_empty());
        assert!(scene.last_request().results[0].contains("cut off"));
    }
}

#[tokio::test]
async fn a_result_is_held_to_its_schema() {
    let output = "output = { type = 'object', required = ['city'], properties = { city = { type = 'string', minLength = 2 }, zip = { type = 'string' } } }";
    for protocol in Protocol::ALL {
        let mut scene = Scene::new(protocol, "", output, |seen| match seen.turn {
            0 => Answer::text(r#"{"city": "O", "zip": null}"#),
            _ => Answer::text(r#"{"city": "Oslo", "zip": null}"#),
        })
        .await;
        let run = scene.play("Where is my order?", "done").await;
        assert_eq!(
            (&run["output"], records(&run, "replied").len()),
            (&json!({"city": "Oslo"}), 2)
        );
    }
}

#[tokio::test]
async fn a_request_that_is_too_long_is_followed_by_a_smaller_one() {
    for protocol in Protocol::ALL {
        let mut scene = Scene::new(protocol, "", "", |seen| match seen.turn {
            _ if seen.text.len() > 30_000 => Answer::too_long(),
            0 | 1 => Answer::calls([call("lookup", &format!("long {}", seen.turn))]),
            2 => Answer::calls([call("lookup", "quick")]),
            _ => Answer::text("Found."),
        })
        .await;
        let run = scene.play("Find parcel 4711.", "done").await;
        assert!(!records(&run, "compacted").is_empty());
        assert!(scene.last_request().task.starts_with("Find parcel 4711."));
    }
}

#[tokio::test]
async fn a_thread_goes_on_from_its_history() {
    for protocol in Protocol::ALL {
        let mut scene = Scene::new(protocol, "thread = 'one'", "", |seen| {
            match seen.last.split_once('?') {
                Some((key, _)) => Answer::calls([call("lookup", key)]),
                None => Answer::text(format!("So {}.", seen.last)),
            }
        })
        .await;
        scene.play("A7?", "done").await;
        assert_eq!(scene.play("B8?", "done").await["text"], "So B8 is in Oslo.");
        assert!(scene.last_request().text.contains("So A7 is in Oslo."));
    }
}

#[tokio::test]
async fn the_step_limit_ends_with_a_turn_without_tools() {
    for protocol in Protocol::ALL {
        let mut scene = Scene::new(protocol, "", "limits = { steps = 2 }", |seen| {
            match seen.tools_allowed {
                true => Answer::calls([call("lookup", &seen.turn.to_string())]),
                false => Answer::text("I got as far as Oslo."),
            }
        })
        .await;
        scene.play("Search for ever.", "failed").await;
        assert!(
            scene.receiver.received()[0].json()["text"]
                .as_str()
                .unwrap()
                .contains("as far as Oslo")
        );
    }
}
