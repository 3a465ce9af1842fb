//! Several daemons on one PostgreSQL.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;
use rustix::process::Signal;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::shop::{Shop, Step, interrupted, seeded};
use crate::mail::letter::{ANN, Letter};
use crate::mail::office::{self, Office};
use crate::store::postgres::{Bouncer, Postgres, connect, fresh_database};
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Daemon, Project, Server, eventually, records};

const EVERY_SECOND: &str = "
    [triggers.tick]\ntype = 'schedule'\ncron = '* * * * * *'\nagent = 'clock'\nprompt = 'Say tick.'
    [agents.clock]\ninstructions = 'Do the task.'\n";

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn three_nodes_keep_the_promises_through_kills_a_freeze_and_a_database_crash() {
    let server = Postgres::start(&["fsync=off"]).await;
    let url = server.database().await;
    keep_the_promises(server, &url).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn three_nodes_keep_the_promises_behind_pgbouncer_too() {
    let server = Postgres::start(&["fsync=off"]).await;
    let bouncer = Bouncer::before(&server, "application_name_add_host = 1").await;
    let url = bouncer.url(&server.database().await);
    keep_the_promises(server, &url).await;
}

async fn keep_the_promises(mut server: Postgres, url: &str) {
    const THREADS: u64 = 500;
    let (shop, mut rng) = (Shop::open(Duration::from_millis(5)).await, seeded());
    let mut nodes =
        join_all((0..3).map(|_| shop.project(Some(url), 8, EVERY_SECOND).serve())).await;
    nodes
        .iter()
        .enumerate()
        .for_each(|(index, node)| shop.advertise(index, Some(node)));

    let never = CancellationToken::new();
    let senders = join_all((0..4).map(|first| shop.feed((first..THREADS).step_by(4), &never)));
    let faults = async {
        for round in 1..=12 {
            shop.wait_for_deliveries(round * 130 + rng.usize(..60))
                .await;
            let victim = round % 3;
            shop.advertise(victim, None);
            match round {
                4 => freeze_past_its_lease(&nodes[victim], url).await,
                8 => crash_database(&mut server, &nodes[victim]).await,
                _ => nodes[victim].kill_and_restart().await,
            }
            shop.advertise(victim, Some(&nodes[victim]));
        }
        Timestamp::now()
    };
    let (_, calm_since) = tokio::join!(senders, faults);

    let runs = shop.audit(&nodes[0]).await;
    let (lost_replies, unknown_calls) = interrupted(&runs);
    println!("{lost_replies} runs lost a reply, {unknown_calls} the outcome of a call");
    assert_eq!(runs.len(), 2000);
    assert!(lost_replies > 0, "the faults should hit work in flight");

    let slots = eventually("the schedule to outlive its nodes", async || {
        let slots = slots(&nodes[1]).await;
        slots.iter().any(|slot| *slot > calm_since).then_some(slots)
    })
    .await;
    assert_eq!(BTreeSet::from_iter(&slots).len(), slots.len(), "{slots:?}");
}

async fn freeze_past_its_lease(node: &Daemon, url: &str) {
    let client = connect(url).await.unwrap();
    let has_nodes = async |count: i64| {
        let row = client
            .query_one("SELECT count(*) FROM nightdesk.nodes", &[])
            .await
            .unwrap();
        (row.get::<_, i64>(0) == count).then_some(())
    };
    eventually("the killed nodes to be forgotten", async || {
        has_nodes(3).await
    })
    .await;
    node.signal(Signal::STOP);
    eventually("the lease to run out", async || has_nodes(2).await).await;
    let held = "SELECT FROM nightdesk.runs WHERE holder NOT IN (SELECT id FROM nightdesk.nodes)";
    eventually("its runs to move", async || {
        client
            .query(held, &[])
            .await
            .unwrap()
            .is_empty()
            .then_some(())
    })
    .await;
    node.signal(Signal::CONT);
    eventually("the node to come back", async || has_nodes(3).await).await;
}

async fn crash_database(server: &mut Postgres, node: &Daemon) {
    server.crash().await;
    let refused = node
        .hook("hook")
        .json(&Shop::event(9999, 9999))
        .send()
        .await
        .unwrap();
    assert_eq!(refused.status(), 503);
    assert!(refused.headers().contains_key("retry-after"));
    server.resume().await;
}

/// The slot of each run of the schedule.
async fn slots(node: &Daemon) -> Vec<Timestamp> {
    let mut slots = Vec::new();
    for listed in node
        .api("runs?trigger=tick&limit=100000")
        .await
        .as_array()
        .unwrap()
    {
        let run = node.run(listed["id"].as_str().unwrap()).await;
        let time = &records(&run, "arrived")[0]["event"]["time"];
        slots.push(time.as_str().unwrap().parse().unwrap());
    }
    slots
}

#[tokio::test]
async fn any_node_takes_an_approval_and_knows_a_duplicate() {
    let (shop, url) = (Shop::open(Duration::ZERO).await, fresh_database().await);
    let node = || shop.project(Some(&url), 2, "").serve();
    let (mut first, second) = tokio::join!(node(), node());
    let post = async |node: &Daemon| {
        let post = node.hook("careful").header("Idempotency-Key", "once");
        let response = post.json(&Shop::event(1, 1)).send().await.unwrap();
        (
            response.status().as_u16(),
            response.json::<serde_json::Value>().await.unwrap(),
        )
    };
    let (status, stored) = post(&first).await;
    assert_eq!((status, post(&second).await), (202, (200, stored.clone())));

    let id = stored["runs"][0].as_str().unwrap();
    let request = second.request_of(id).await;
    first.stop().await;
    first
        .json(&["approve", request["id"].as_str().unwrap()])
        .await;
    second.ended(id, "done").await;
    assert!(shop.steps(1).contains(&Step::Charge));
}

/// A run writes a file on one node, which dies, and reads it on another, where it ends so.
async fn moved_run(daemon: &str, agent: &str, status: &str) -> serde_json::Value {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let model = FakeModel::start(Protocol::Chat, move |seen| match seen.turn {
        0 => Answer::call(
            "write_file",
            json!({ "path": "notes.txt", "content": "made on the first" }),
        ),
        1 => Answer::call("read_file", json!({ "path": "notes.txt" })).after(held.clone()),
        _ => Answer::text(seen.last.clone()),
    })
    .await;
    let (receiver, url) = (Server::answering("ok").await, fresh_database().await);
    let agent = format!("tools = ['write_file', 'read_file']\n{agent}");
    let node = || {
        let project = Project::basic(&model, &receiver, "trusted = true", &agent);
        project.write("repo/README", "Each node has a folder of this name.");
        project
            .with("daemon", &format!("database = '{url}'\n{daemon}"))
            .serve()
    };
    let mut first = node().await;
    let id = first.task("Keep notes.").await;
    model.wait_for(2).await;
    first.kill().await;
    gate.cancel();
    node().await.ended(&id, status).await
}

#[tokio::test]
async fn a_workspace_follows_its_run_to_another_node() {
    let run = moved_run("", "", "done").await;
    assert!(
        run["text"].as_str().unwrap().contains("made on the first"),
        "{run:#}"
    );
}

#[tokio::test]
async fn a_workspace_that_cannot_follow_fails_its_run_clearly() {
    let (too_large, lasting) = tokio::join!(
        moved_run("max_workspace = '10B'", "", "failed"),
        moved_run("", "workspace = 'repo'", "failed")
    );
    for run in [too_large, lasting] {
        assert!(
            run["reason"].as_str().unwrap().contains("shared storage"),
            "{run:#}"
        );
    }
}

#[tokio::test]
async fn a_mailbox_is_taken_over_when_its_reader_dies() {
    let (office, url) = tokio::join!(Office::start(), fresh_database());
    let model = FakeModel::script(vec![Answer::text("Done.")]).await;
    let project = || {
        office
            .project(&model, "", "")
            .with("daemon", &format!("database = '{url}'"))
    };
    let mut reader = office::serve(project()).await;
    let other = project().serve().await;
    office.dovecot.deliver(&Letter::from(ANN, "First")).await;
    office.mailpit.wait_for(1).await;

    reader.kill().await;
    office.dovecot.deliver(&Letter::from(ANN, "Second")).await;
    model.wait_for(2).await;
    let runs = other.api("runs?trigger=inbox").await;
    assert_eq!(runs.as_array().unwrap().len(), 2, "{runs:#}");
    assert!(model.requests()[1].last.contains("Second"));
}

#[tokio::test]
async fn a_rate_limit_holds_across_nodes() {
    let (shop, url) = (Shop::open(Duration::ZERO).await, fresh_database().await);
    let limit = "rate_limit = { runs = 3, window = '3650d' }";
    let node = || {
        shop.project(Some(&url), 2, "")
            .with("triggers.hook", limit)
            .serve()
    };
    let nodes = join_all([node(), node()]).await;
    let post = async |job: u64| {
        let post = nodes[job as usize % 2]
            .hook("hook")
            .json(&Shop::event(job, job));
        post.send().await.unwrap()
    };
    join_all((0..8).map(post)).await;
    let count = |runs: serde_json::Value| {
        let ended = runs
            .as_array()
            .unwrap()
            .iter()
            .all(|run| run["ended"].is_string());
        ended.then(|| {
            runs.as_array()
                .unwrap()
                .iter()
                .filter(|run| run["status"] == "done")
                .count()
        })
    };
    assert_eq!(
        eventually("the runs to end", async || count(
            nodes[0].api("runs").await
        ))
        .await,
        3
    );
}

#[tokio::test]
async fn an_old_node_leaves_a_new_agents_runs_to_the_new_nodes() {
    let (shop, url) = (Shop::open(Duration::ZERO).await, fresh_database().await);
    let added = "[agents.novice]\ninstructions = 'Do the task.'
        [triggers.fresh]\ntype = 'webhook'\nverify = 'none'\nagent = 'novice'\nprompt = 'Say tick.'\n";
    let (old, mut new) = tokio::join!(
        shop.project(Some(&url), 2, "").serve(),
        shop.project(Some(&url), 2, added).serve()
    );
    new.json(&["pause", "agent", "novice"]).await;
    let id = new.post("fresh", json!({})).await;
    new.run_when(&id, |run| run["status"] == "waiting").await;
    new.stop().await;
    new.json(&["resume", "agent", "novice"]).await;

    old.ended(&old.post("hook", Shop::event(1, 1)).await, "done")
        .await;
    assert_eq!(old.run(&id).await["status"], "queued");
    new.start().await;
    old.ended(&id, "done").await;
}
