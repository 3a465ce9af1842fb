//! What a sender, a precheck or `discover` can bring.

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::json;
use tokio::time::{Duration, Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::harness::{Rig, assert_has, text};
use crate::support::model::Answer;
use crate::support::{Daemon, eventually};
use crate::webhook::rig::{self, Sending};

#[tokio::test]
async fn a_delivery_id_has_255_bytes() {
    let rig = rig::Rig::new(json!({ "verify": "none" })).await;
    let send = |bytes| {
        rig.post()
            .header("Idempotency-Key", "k".repeat(bytes))
            .answer()
    };
    let refusal = json!({ "error": "the delivery id is longer than 255 bytes" });
    assert_eq!(send(256).await, (400, refusal));
    assert_eq!(send(255).await.0, 202);
}

#[tokio::test]
async fn bodies_too_heavy_to_share_the_memory_are_still_taken() {
    let rig = rig::Rig::new(json!({ "verify": "none" })).await;
    let heavy = || rig.post().body("x".repeat(22 << 20)).status();
    assert_eq!(tokio::join!(heavy(), heavy(), heavy()), (202, 202, 202));
}

#[tokio::test]
async fn half_of_the_connections_wait_for_results_and_further_callers_get_their_runs_id() {
    let release = CancellationToken::new();
    let gate = release.clone();
    let rig = Rig::new(move |seen| match seen.task.starts_with("quick") {
        true => Answer::text("Fine."),
        false => Answer::text("Fine.").after(gate.clone()),
    })
    .await;
    // That gives 40 connections.
    let few_files = ["prlimit", "--nofile=160:160", "--"];
    let daemon = rig
        .project("wait = '10m'", "")
        .serve_under(&few_files)
        .await;
    let ask = async |key: String| {
        let request = daemon.hook("hook").header("Idempotency-Key", &key);
        request.json(&json!({ "text": key })).answer().await
    };
    assert_eq!(ask("quick".to_owned()).await.0, 200);
    let mut callers = FuturesUnordered::from_iter((0..21).map(|n| ask(n.to_string())));
    let (status, answer) = callers.next().await.unwrap();
    assert!(status == 202 && answer["runs"][0].is_string(), "{answer}");
    assert_eq!(ask("quick".to_owned()).await.0, 200, "its result is there");
    release.cancel();
    let statuses: Vec<_> = callers.map(|(status, _)| status).collect().await;
    assert_eq!(statuses, [200; 20]);
}

fn discovering(script: &str) -> String {
    format!(
        "[triggers.job]\ntype = 'schedule'\ncron = '* * * * * *'\nagent = 'worker'\n\
         backlog = true\ndiscover = ['sh', '-c', '{script}']"
    )
}

async fn status_has(daemon: &Daemon, words: &str) -> Option<()> {
    let status = daemon.api("status").await.to_string();
    status.contains(words).then_some(())
}

#[tokio::test]
async fn discover_is_told_which_limit_it_has_passed_and_then_goes_on() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let project = rig.project("", &discovering("cat work"));
    project.write("work", "");
    project.write("small", "a");
    let half = std::fs::File::create(project.path("half")).unwrap();
    half.set_len(32 << 20).unwrap();
    let daemon = project.serve().await;
    let item = |files: &[&str]| json!({ "id": 1, "files": files }).to_string();
    for (listing, refusal) in [
        (item(&["small"; 101]), "it names more than 100 files"),
        (
            item(&["half", "half", "small"]),
            "may have 64.0 MiB together",
        ),
        (
            json!({ "id": "i".repeat(1025) }).to_string(),
            "longer than 1024 bytes",
        ),
        (" ".repeat((16 << 20) + 1), "printed more than 16.0 MiB"),
    ] {
        daemon.write("next", listing);
        std::fs::rename(daemon.path("next"), daemon.path("work")).unwrap();
        eventually(refusal, async || status_has(&daemon, refusal).await).await;
    }
    assert!(rig.model.requests().is_empty());
    daemon.write("work", item(&["small"; 100]));
    assert_has(&rig.model.wait_for(1).await[0].task, "100-small");
}

#[tokio::test]
async fn a_prechecks_output_is_cut_at_16_mib_and_the_cut_is_marked() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    // Blanks are trimmed, so the run has little to carry.
    let precheck = r#"precheck = ['sh', '-c', 'printf "%17825792s" found']"#;
    let daemon = rig.project(precheck, "").serve().await;
    daemon.ended(&daemon.task("Go.").await, "done").await;
    let cut = (1 << 20) - (64 << 10);
    assert_has(&rig.last().task, &format!("truncated: {cut} bytes cut"));
}

#[tokio::test]
#[ignore = "takes five minutes"]
async fn a_precheck_and_discover_have_five_minutes_and_a_hook_30_seconds() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let hooked = "hooks.before_run = ['sleep', '400']\n\
        [triggers.hooked]\ntype = 'webhook'\nverify = 'none'\nagent = 'worker'\n";
    let agent = hooked.to_owned() + &discovering("sleep 400");
    let project = rig.project("precheck = ['sleep', '400']", &agent);
    let (began, daemon) = (Instant::now(), project.serve().await);
    let (checked, hooked) = (
        daemon.task("Go.").await,
        daemon.post("hooked", json!({})).await,
    );
    assert_has(
        text(&daemon.ended(&hooked, "failed").await["reason"]),
        "30s",
    );
    sleep(Duration::from_mins(4)).await;
    assert_has(
        text(&daemon.ended(&checked, "failed").await["reason"]),
        "5m",
    );
    assert!(began.elapsed() >= Duration::from_mins(5));
    eventually("discover's end", async || {
        status_has(&daemon, "after 5m").await
    })
    .await;
}
