use std::time::Duration;

use nightdesk_host::intake::IntakeError;
use serde_json::json;

use super::rig::{Rig, SECRET, Sending, client};

#[tokio::test]
async fn only_a_post_to_a_known_path_is_taken() {
    let rig = Rig::with(&[
        ("größe", json!({ "verify": "none" })),
        ("a", json!({ "verify": "none", "path": "/hooks/team/ci" })),
    ])
    .await;
    for (path, expected) in [
        ("größe", 202),
        ("team/ci", 202),
        ("team/ci/?x=1", 202),
        ("a", 404),
        ("team", 404),
    ] {
        assert_eq!(rig.post_to(path).status().await, expected, "{path}");
    }
    let get = client().get(rig.url("team/ci")).send().await.unwrap();
    assert_eq!(get.status(), 405);
}

#[tokio::test]
async fn sharing_a_path_shares_no_trust() {
    let rig = Rig::with(&[
        (
            "a",
            json!({ "verify": "github", "secret": SECRET, "path": "in" }),
        ),
        (
            "b",
            json!({ "verify": "github", "secret": "another", "path": "in" }),
        ),
        (
            "c",
            json!({ "verify": "bearer", "secret": "a-token", "path": "in" }),
        ),
        (
            "d",
            json!({ "verify": "github", "secret": SECRET, "path": "/hooks/in" }),
        ),
    ])
    .await;
    let runs = json!({ "runs": ["run-0", "run-1"] });
    assert_eq!(
        rig.post().github("push", "d1", "{}").answer().await,
        (202, runs.clone())
    );
    assert_eq!(
        rig.post().github("push", "d1", "{}").answer().await,
        (200, runs)
    );
    assert_eq!(rig.post().bearer_auth("a-token").status().await, 202);
    assert_eq!(rig.post().status().await, 401);
    assert_eq!(rig.post().github("push", "d2", "{").status().await, 400);
    let kept = rig.kept();
    let triggers: Vec<_> = kept.submissions.iter().map(|s| &s.event.trigger).collect();
    assert_eq!(triggers, ["a", "d", "c"]);
}

#[tokio::test]
async fn if_one_trigger_cannot_store_the_resend_completes_the_rest() {
    let shared = json!({ "verify": "github", "secret": SECRET, "path": "in" });
    for error in [
        IntakeError::BacklogFull,
        IntakeError::StoreFailing("/var/lib/db is full".into()),
    ] {
        let rig = Rig::with(&[("a", shared.clone()), ("b", shared.clone())]).await;
        rig.kept().failing = Some(("b", error));
        let refused = rig.post().github("push", "d1", "{}").send().await.unwrap();
        assert_eq!(refused.status(), 503);
        assert_eq!(refused.headers()["retry-after"], "10");
        assert!(!refused.text().await.unwrap().contains("/var/lib"));

        rig.kept().failing = None;
        let answer = rig.post().github("push", "d1", "{}").answer().await;
        assert_eq!(answer, (202, json!({ "runs": ["run-0", "run-1"] })));
    }
}

#[tokio::test]
async fn only_an_id_makes_a_repeat() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    let keyed = async |key: &str| rig.post().header("Idempotency-Key", key).status().await;
    assert_eq!(
        [keyed("k").await, keyed("k").await, keyed("l").await],
        [202, 200, 202]
    );
    assert_eq!([keyed("").await, keyed("").await], [202, 202]);
    assert_eq!(keyed(&"k".repeat(256)).await, 400);
    let kept = &rig.kept().submissions;
    assert_ne!(kept[2].event.id, kept[3].event.id);
}

#[tokio::test]
async fn a_dedupe_template_names_repeats_and_its_failure_loses_nothing() {
    let rig = Rig::new(json!({ "verify": "none", "dedupe": "{{ event.payload.key }}" })).await;
    let send = async |body| rig.post().json(&body).status().await;
    assert_eq!(send(json!({ "key": "a", "n": 1 })).await, 202);
    assert_eq!(send(json!({ "key": "a", "n": 2 })).await, 200);
    assert_eq!(send(json!({ "key": "b" })).await, 202);
    assert_eq!(
        [
            send(json!({ "key": "" })).await,
            send(json!({ "key": "" })).await
        ],
        [202, 202]
    );
    assert!(rig.kept().alerts.is_empty());

    assert_eq!(send(json!({})).await, 202);
    let kept = rig.kept();
    assert!(
        kept.alerts[0].contains("event.payload.key"),
        "{:?}",
        kept.alerts
    );
    assert_eq!(
        kept.submissions[0].dedupe.as_ref().unwrap().lasts,
        Duration::from_hours(1)
    );
}

#[tokio::test]
async fn replaced_triggers_take_over_at_once() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    assert_eq!(rig.post().status().await, 202);
    rig.configure(&[("new", json!({ "verify": "none" }))]);
    assert_eq!(
        [rig.post().status().await, rig.post_to("new").status().await],
        [404, 202]
    );
}
