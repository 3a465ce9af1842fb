//! The daemon's peak memory. `NIGHTDESK_BIN` names another build to measure.

use futures_util::future::join_all;
use serde_json::{Value, json};

use super::peak_mb;
use crate::harness::{Rig, assert_has};
use crate::support::model::Answer;

/// Above what it has when idle. That is some 25 MB for a package, and 90 MB for a debug build.
const MOST_MB: u64 = 175;

/// Each round's bodies are posted at once, and their results are awaited. Gives the growth.
async fn peak(what: &str, prompt: &str, media_type: &str, body: String, rounds: &[usize]) -> u64 {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let project = rig.project("", "");
    let config = project.read("agent.toml");
    project.configure(&config.replace("prompt = '{{ event.payload.text }}'", prompt));
    let (daemon, body, mut sent) = (project.serve_measured().await, bytes::Bytes::from(body), 0);
    let idle = peak_mb(&daemon);
    for count in rounds {
        let post = || daemon.hook("hook").header("content-type", media_type);
        for answer in join_all((0..*count).map(|_| post().body(body.clone()).send())).await {
            assert_eq!(answer.unwrap().status(), 202);
        }
        sent += count;
        rig.ops.wait_for_kind("result", sent).await;
    }
    let peak = peak_mb(&daemon);
    println!(
        "{what}, {} bytes each: {idle} MB idle, {peak} MB at most",
        body.len()
    );
    peak - idle
}

const JSON: &str = "application/json";

fn long_text() -> String {
    format!(r#"{{"text":"{}"}}"#, "word ".repeat(4_000_000))
}

fn small_objects() -> String {
    let item = |n| json!({ "id": n, "name": format!("item {n}"), "tags": ["a", "b"], "price": 19.5, "ok": true });
    json!({ "items": Value::from_iter((0..90_000).map(item)) }).to_string()
}

#[tokio::test]
#[ignore = "a measurement"]
async fn five_events_of_20_mb_fit_in_200_mb() {
    assert!(peak("five long texts", "", JSON, long_text(), &[1; 5]).await <= MOST_MB);
}

#[tokio::test]
async fn an_event_of_90_000_small_objects_fits_in_200_mb() {
    assert!(peak("small objects", "", JSON, small_objects(), &[1]).await <= MOST_MB);
}

#[tokio::test]
#[ignore = "a measurement"]
async fn the_same_event_through_a_template_fits_too() {
    let prompt = "prompt = '{% for it in event.payload.items %}{{ it.name }}{% endfor %}'";
    assert!(peak("small objects, listed", prompt, JSON, small_objects(), &[1]).await <= MOST_MB);
}

#[tokio::test]
#[ignore = "a measurement"]
async fn the_heaviest_bodies() {
    let form = Vec::from_iter((0..999_999).map(|n| format!("k{n}=1"))).join("&");
    let form = peak(
        "a form",
        "",
        "application/x-www-form-urlencoded",
        form,
        &[1],
    )
    .await;
    let at_once = peak("five long texts at once", "", JSON, long_text(), &[5]).await;
    assert!(form.max(at_once) <= 3 * MOST_MB);
}

#[tokio::test]
async fn knowledge_takes_under_ten_times_its_size_in_chinese_too() {
    const MB: usize = 2;
    let mut random = fastrand::Rng::with_seed(1);
    let mut paragraph = || String::from_iter((0..100).map(|_| random.char('一'..'奀'))) + "\n\n";
    let text = String::from_iter((0..MB * 1_000_000 / 302).map(|_| paragraph()));
    let mut peaks = Vec::new();
    for text in [&text[..302], &text] {
        let rig = Rig::script([Answer::text("Fine.")]).await;
        let project = rig.project("", "knowledge = ['handbook.md']\npreload = ['knowledge']");
        project.write("handbook.md", text);
        let daemon = project.serve_measured().await;
        daemon
            .ended(&daemon.task(&text[30..60]).await, "done")
            .await;
        assert_has(&rig.last().task, "handbook.md:1-");
        peaks.push(peak_mb(&daemon));
    }
    println!(
        "{MB} MB of Chinese knowledge: from {} to {} MB",
        peaks[0], peaks[1]
    );
    assert!(peaks[1] < peaks[0] + 10 * MB as u64);
}
