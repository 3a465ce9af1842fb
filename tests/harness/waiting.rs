//! Waiting for a model's slot is a state: it holds no worker, and uses no time or budget.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Rig;
use crate::support::model::{Answer, FakeModel};
use crate::support::{eventually, records};

#[tokio::test]
async fn runs_wait_for_a_slot_in_the_queue_also_across_a_reload() {
    let release = CancellationToken::new();
    let rig = Rig::script([Answer::text("Fine.").usage(4, 1).after(release.clone())]).await;
    let other = FakeModel::script(vec![Answer::text("Quick.")]).await;
    let more = format!(
        "[models.other]\n{}\n[agents.other]\nmodel = 'other'\n[triggers.other]\ntype = 'webhook'\nverify = 'none'\nagent = 'other'",
        other.config()
    );
    let project = rig
        .project("", &more)
        .with("models.default", "concurrency = 1")
        .with("daemon", "workers = 2");
    let daemon = project.serve().await;
    let mut runs = Vec::new();
    for _ in 0..10 {
        runs.push(daemon.task("go").await);
    }
    rig.model.wait_for(1).await;
    eventually("nine runs to queue", async || {
        (daemon.api("status").await["runs"]["queued"] == 9).then_some(())
    })
    .await;
    daemon.reload().await;

    daemon
        .ended(&daemon.post("other", json!({})).await, "done")
        .await;
    assert_eq!(rig.model.requests().len(), 1);

    release.cancel();
    for id in runs {
        let run = daemon.ended(&id, "done").await;
        assert_eq!(
            (
                records(&run, "asking").len(),
                records(&run, "model_failed").len()
            ),
            (1, 0)
        );
    }
    let spend = daemon.api("status").await["spend"].take();
    assert_eq!(
        spend
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["agent"] == "worker")
            .unwrap()["tokens"],
        50
    );
}
