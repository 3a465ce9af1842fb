//! What a sender sees of the real daemon, and what becomes of its events.

use std::collections::HashSet;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::rig::{SECRET, Sending};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Daemon, Project, Server, corpus, eventually};

/// A daemon whose model says "Done." once `gate` is open, with more tables in its config.
pub struct Stage {
    pub daemon: Daemon,
    pub model: FakeModel,
    pub receiver: Server,
    pub gate: CancellationToken,
}

impl Stage {
    pub async fn held(daemon: &str, trigger: &str, tables: &str) -> Self {
        let gate = CancellationToken::new();
        let model = FakeModel::script(vec![Answer::text("Done.").after(gate.clone())]).await;
        let receiver = Server::answering("").await;
        let project = Project::basic(&model, &receiver, trigger, tables).with("daemon", daemon);
        let daemon = project.serve().await;
        Self {
            daemon,
            model,
            receiver,
            gate,
        }
    }

    pub async fn new(trigger: &str, tables: &str) -> Self {
        let stage = Self::held("", trigger, tables).await;
        stage.gate.cancel();
        stage
    }

    /// The bodies of this kind that have been delivered, once there are at least `count`.
    pub async fn delivered(&self, kind: &str, count: usize) -> Vec<Value> {
        eventually(&format!("{count} of {kind}"), async || {
            let bodies = self.receiver.received().into_iter().map(|one| one.json());
            let bodies: Vec<_> = bodies.filter(|body| body["kind"] == kind).collect();
            (bodies.len() >= count).then_some(bodies)
        })
        .await
    }

    pub async fn runs(&self) -> usize {
        let runs = self.daemon.api("runs?limit=1000").await;
        runs.as_array().unwrap().len()
    }
}

fn github(name: &str, lines: &str) -> String {
    format!(
        "[triggers.{name}]\ntype = 'webhook'\nverify = 'github'\nsecret = '{SECRET}'\npath = 'github'\n\
         agent = 'worker'\ndeliver = ['ops']\n{lines}\n"
    )
}

#[tokio::test]
async fn each_kind_of_request_gets_its_answer() {
    let opened = github(
        "opened",
        "when = \"event.type == 'issues.opened'\"\nmax_body = '1KB'",
    );
    let urgent = github("urgent", "when = 'event.payload.urgent'\nmax_body = '1KB'");
    let stage = Stage::new("", &(opened + &urgent)).await;
    let send = async |id, body: &str| {
        stage
            .daemon
            .hook("github")
            .github("issues", id, body)
            .answer()
            .await
    };

    let (status, one) = send("d1", r#"{"action":"opened"}"#).await;
    assert_eq!((status, one["runs"].as_array().unwrap().len()), (202, 1));
    assert_eq!(send("d1", r#"{"action":"opened"}"#).await, (200, one));
    let (status, both) = send("d2", r#"{"action":"opened","urgent":true}"#).await;
    assert_eq!((status, both["runs"].as_array().unwrap().len()), (202, 2));
    assert_eq!(
        send("d3", r#"{"action":"closed"}"#).await,
        (200, json!({ "runs": [] }))
    );
    assert_eq!(stage.daemon.hook("github").body("{}").status().await, 401);
    assert_eq!(send("d4", "{").await.0, 400);
    assert_eq!(send("d5", &"x".repeat(1001)).await.0, 413);
    assert_eq!(stage.daemon.hook("opened").status().await, 404);

    assert_eq!(stage.delivered("result", 3).await.len(), 3);
    assert_eq!(stage.runs().await, 3);
    let status = stage.daemon.cli(&["status"]).await.stdout;
    assert!(
        status.contains("X-Hub-Signature-256 is missing"),
        "{status}"
    );
}

#[tokio::test]
async fn a_delivery_runs_once_however_it_is_repeated() {
    let mut stage = Stage::new("", &github("pushes", "")).await;
    let send = async |stage: &Stage| {
        stage
            .daemon
            .hook("github")
            .github("push", "d1", "{}")
            .answer()
            .await
    };
    let answers = join_all((0..16).map(|_| send(&stage))).await;
    assert_eq!(
        answers.iter().filter(|(status, _)| *status == 202).count(),
        1
    );
    assert!(answers.iter().all(|(_, runs)| *runs == answers[0].1));
    stage.daemon.kill_and_restart().await;
    assert_eq!(send(&stage).await, (200, answers[0].1.clone()));
    stage.delivered("result", 1).await;
    assert_eq!(stage.runs().await, 1);
}

#[tokio::test]
#[ignore = "needs the corpus"]
async fn every_octokit_payload_becomes_a_finished_run_of_its_type() {
    let folder = corpus("octokit-webhooks");
    let lines = "prompt = '<{{ event.type }}>'\nthread = ''";
    let (stage, mut sent) = (Stage::new("", &github("all", lines)).await, Vec::new());
    for (name, body) in super::github::payloads(&folder).filter(|(name, _)| name != "ping") {
        let kind = super::github::kind(&name, &serde_json::from_str(&body).unwrap());
        let request = stage
            .daemon
            .hook("github")
            .github(&name, &sent.len().to_string(), body);
        let (status, answer) = request.answer().await;
        assert_eq!(status, 202, "{kind}");
        sent.push((kind, answer["runs"][0].as_str().unwrap().to_owned()));
    }
    for (kind, id) in &sent {
        let run = stage.daemon.ended(id, "done").await;
        assert!(
            run["journal"][0].to_string().contains(&format!("<{kind}>")),
            "{kind}"
        );
    }
    assert_eq!(
        stage.delivered("result", sent.len()).await.len(),
        sent.len()
    );
}

#[tokio::test]
async fn the_deepest_and_the_largest_body_survive_a_restart() {
    let mut stage = Stage::held("", "prompt = 'Look.'", "").await;
    let deep = (0..63).fold(json!([]), |inner, _| json!([inner]));
    let large = json!({ "text": "\0é".repeat(3 << 20) });
    let ids = [
        stage.daemon.post("hook", deep).await,
        stage.daemon.post("hook", large).await,
    ];
    stage.daemon.kill_and_restart().await;
    stage.gate.cancel();
    let results = stage.delivered("result", 2).await;
    assert!(
        ids.iter()
            .all(|id| results.iter().any(|result| result["id"] == *id))
    );
}

#[tokio::test]
async fn a_failing_template_gives_a_failed_run_and_an_alert() {
    for key in ["prompt", "thread"] {
        let stage = Stage::new(&format!("{key} = '{{{{ event.payload.isue.title }}}}'"), "").await;
        let id = stage.daemon.task("Hello").await;
        stage.daemon.ended(&id, "failed").await;
        let alert = stage.delivered("alert", 1).await.remove(0);
        let text = alert["text"].as_str().unwrap();
        assert!(
            text.contains(&format!("`{key}` template")) && text.contains("payload.isue"),
            "{text}"
        );
        assert_eq!(alert["run"], id);
        assert!(stage.model.requests().is_empty());
    }
}

#[tokio::test]
async fn an_events_text_is_never_a_template() {
    let stage = Stage::new("", "").await;
    stage.daemon.task("{{ 6 * 7 }} {% raw").await;
    assert!(
        stage.model.wait_for(1).await[0]
            .task
            .contains("{{ 6 * 7 }} {% raw")
    );
}

#[tokio::test]
async fn a_full_backlog_turns_new_events_away_until_there_is_room() {
    let stage = Stage::held("backlog = 2", "", "").await;
    let send = async |key: &str| {
        let request = stage.daemon.hook("hook").header("Idempotency-Key", key);
        request.json(&json!({ "text": key })).send().await.unwrap()
    };
    for (key, status) in [("a", 202), ("b", 202), ("c", 503), ("a", 200), ("c", 503)] {
        let response = send(key).await;
        assert_eq!(response.status(), status, "{key}");
        assert_eq!(
            response.headers().contains_key("retry-after"),
            status == 503
        );
    }
    stage.gate.cancel();
    stage.delivered("result", 2).await;
    assert_eq!(send("c").await.status(), 202);
    stage.delivered("result", 3).await;
    assert_eq!(stage.delivered("alert", 1).await.len(), 1);
}

#[tokio::test]
async fn a_flood_loses_nothing_that_was_accepted_and_raises_one_alert() {
    const SENDERS: usize = 64;
    let stage = Stage::held("backlog = 200", "", "").await;
    let send = |n: usize| {
        stage
            .daemon
            .hook("hook")
            .json(&json!({ "text": n }))
            .answer()
    };
    let answers: Vec<_> = stream::iter(0..2000)
        .map(send)
        .buffer_unordered(SENDERS)
        .collect()
        .await;
    assert!(
        answers
            .iter()
            .all(|(status, _)| matches!(status, 202 | 503))
    );
    let accepted: HashSet<_> = answers
        .iter()
        .filter_map(|(_, body)| body["runs"][0].as_str())
        .collect();
    assert!(
        (200..200 + SENDERS).contains(&accepted.len()),
        "{}",
        accepted.len()
    );

    stage.gate.cancel();
    let results = stage.delivered("result", accepted.len()).await;
    assert_eq!(
        HashSet::from_iter(results.iter().filter_map(|result| result["id"].as_str())),
        accepted
    );
    assert_eq!(stage.delivered("alert", 1).await.len(), 1);
}

#[tokio::test]
async fn a_reload_changes_the_secret_and_keeps_what_was_seen() {
    let stage = Stage::new("", &github("pushes", "")).await;
    let send = async || {
        stage
            .daemon
            .hook("github")
            .github("push", "d1", "{}")
            .status()
            .await
    };
    let config = stage.daemon.read("agent.toml");
    assert_eq!(send().await, 202);
    for (secrets, status) in [
        (format!("['a-new-secret', '{SECRET}']"), 200),
        ("'a-new-secret'".to_owned(), 401),
    ] {
        stage
            .daemon
            .configure(&config.replace(&format!("'{SECRET}'"), &secrets));
        stage.daemon.reload().await;
        assert_eq!(send().await, status);
    }
}
