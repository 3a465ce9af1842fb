use std::fs;

use nightdesk_core::submission::Health;
use nightdesk_host::source::Sample;
use serde_json::json;

use super::schedule;
use super::slots::Bench;
use crate::support::TestEnvironment;

async fn listing() -> Bench {
    let keys = json!({"cron": "@hourly", "backlog": true, "discover": ["cat", "work.jsonl"]});
    Bench::start(keys, "2026-05-04T07:30Z").await
}

async fn list(bench: &Bench, hour: u8, lines: &str) {
    fs::write(bench.test.environment.path("work.jsonl"), lines).unwrap();
    bench.wake_at(&format!("2026-05-04T{hour:02}:00Z")).await;
}

#[tokio::test]
async fn each_new_id_is_one_event_even_while_others_run() {
    let bench = listing().await;
    list(&bench, 8, "\u{feff}{\"id\": \"a\"}\r\n\r\n{\"id\": 7}\r\n").await;
    bench.ledger.read().is_busy = true;
    list(&bench, 9, "{\"id\": 7, \"changed\": true}\n{\"id\": \"b\"}").await;
    let seen = bench.ledger.read();
    assert_eq!(seen.field("id"), [json!("a"), json!(7), json!("b")]);
    assert_eq!(seen.runs[1].event.id, "7");
    assert!(seen.rejections.is_empty() && seen.is_good());
}

#[tokio::test]
async fn a_bad_line_is_reported_and_the_others_run() {
    let bench = listing().await;
    list(&bench, 8, "{\"id\": 1}\nwarning\n{\"key\": 2}\n{\"id\": 3}").await;
    let seen = bench.ledger.read();
    assert_eq!(seen.field("id"), [1, 3]);
    let record = "`discover` printed 2 unusable line(s); the first is line 2: it is not JSON";
    assert_eq!(seen.rejections, [record]);
    assert_eq!(seen.health, [Health::Failing(record.to_owned())]);
}

#[tokio::test]
async fn an_item_with_a_reserved_name_is_reported() {
    let bench = listing().await;
    list(
        &bench,
        8,
        r#"{"id": 1, "a": {"$serde_json::private::RawValue": "1"}}"#,
    )
    .await;
    let seen = bench.ledger.read();
    assert!(seen.runs.is_empty() && seen.rejections[0].ends_with("which is reserved"));
}

#[tokio::test]
async fn a_failing_command_is_reported_until_it_works() {
    let bench = listing().await;
    bench.wake_at("2026-05-04T08:00Z").await;
    assert!(bench.ledger.read().rejections[0].contains("work.jsonl"));
    assert!(!bench.ledger.read().is_good());
    list(&bench, 9, "").await;
    assert!(bench.ledger.read().is_good());
}

#[tokio::test]
async fn firing_by_hand_runs_the_command_or_takes_a_payload() {
    let test = TestEnvironment::new();
    let config = schedule(json!({"cron": "@daily", "discover": ["echo", "{\"id\": \"found\"}"]}));
    for (body, id) in [
        (None, "found"),
        (Some(r#"{"id": "given"}"#.into()), "given"),
    ] {
        let items = match config
            .sample("job", &test.environment, body, None)
            .await
            .unwrap()
        {
            Sample::Events(items) | Sample::Listing { items, .. } => items,
            Sample::Unwanted(reason) => panic!("{reason}"),
        };
        assert_eq!(items[0].event.id, id);
    }
}

#[tokio::test]
async fn a_probe_looks_for_the_program() {
    let test = TestEnvironment::new();
    for (program, is_there) in [("cat", true), ("./cat", false), ("no-such-program", false)] {
        let config = schedule(json!({"cron": "@daily", "discover": [program]}));
        let probed = config
            .connect("job", &test.environment)
            .unwrap()
            .probe()
            .await;
        assert_eq!(probed.is_ok(), is_there, "{program}");
    }
}

#[tokio::test]
async fn only_the_first_listing_after_a_restore_dates_from_before_it() {
    let bench = listing().await;
    list(&bench, 8, "{\"id\": 1}").await;
    bench.ledger.read().restored = "2026-05-04T08:30Z".parse().ok();
    fs::remove_file(bench.test.environment.path("work.jsonl")).unwrap();
    bench.wake_at("2026-05-04T09:00Z").await;
    list(&bench, 10, "{\"id\": 2}").await;
    list(&bench, 11, "{\"id\": 3}").await;
    let seen = bench.ledger.read();
    let times = seen
        .runs
        .iter()
        .map(|run| run.event.time.strftime("%R").to_string());
    assert_eq!(times.collect::<Vec<_>>(), ["08:00", "08:30", "11:00"]);
}
