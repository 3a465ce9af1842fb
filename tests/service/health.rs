//! Trouble reaches the operator, once.

use super::{alerts, plain, trigger_when};
use crate::mail::office::{Office, serve};
use crate::support::Server;
use crate::support::model::{Answer, FakeModel};

#[tokio::test]
async fn a_lasting_failure_is_one_alert_across_a_restart_and_recovery_one_more() {
    let (mut office, model) = (
        Office::start().await,
        FakeModel::script(vec![Answer::text("Hi")]).await,
    );
    let project = office
        .project(&model, "", "")
        .with("daemon", "alert_after = '500ms'");
    let mut daemon = serve(project).await;
    office.dovecot.kill();
    assert!(alerts(&office.receiver, 1).await[0].contains("`inbox` is failing"));
    // Once the alert's delivery is recorded, a restart has no reason to repeat it.
    daemon.stop().await;
    daemon.start().await;
    // The stored error may still be that of the lost session.
    let failing = trigger_when(&daemon, "inbox", |inbox| {
        inbox["health"] == "failing" && inbox["error"].to_string().contains("cannot connect")
    })
    .await;
    assert!(failing["last_contact"].is_string(), "{failing}");

    office.dovecot.restart().await;
    assert_eq!(
        alerts(&office.receiver, 2).await[1..],
        ["The trigger `inbox` works again."]
    );
}

#[tokio::test]
async fn silence_beyond_expect_every_is_an_alert() {
    let (project, _model, receiver) = plain("expect_every = '2s'", "").await;
    let daemon = project.serve().await;
    assert!(alerts(&receiver, 1).await[0].contains("silent for 2s"));
    let speak = async {
        loop {
            let id = daemon.task("Here").await;
            daemon.ended(&id, "done").await;
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        }
    };
    tokio::select! {
        texts = alerts(&receiver, 2) => assert!(texts[1].contains("has events again")),
        () = speak => {}
    }
}

#[tokio::test]
async fn the_heartbeat_is_fetched_again_and_again() {
    let ((project, ..), monitor) = (plain("", "").await, Server::answering("").await);
    let keys = format!(
        "heartbeat = '{}/ping'\nheartbeat_every = '100ms'",
        monitor.url
    );
    let _daemon = project.with("daemon", &keys).serve().await;
    assert!(
        monitor
            .wait_for(3)
            .await
            .iter()
            .all(|request| request.uri == "/ping")
    );
}

#[tokio::test]
async fn doctor_names_what_to_mend_and_sends_nothing() {
    let (office, model) = (
        Office::start().await,
        FakeModel::script(vec![Answer::text("Hi")]).await,
    );
    let project = office.project(&model, "", "");
    assert_eq!(project.cli(&["doctor"]).await.code, 0);

    project.write(
        "agent.toml",
        project
            .read("agent.toml")
            .replace("\"pass\"", "\"not the one\""),
    );
    let finished = project.cli(&["doctor"]).await;
    let failures: Vec<_> = finished
        .stdout
        .lines()
        .filter(|line| line.starts_with("FAILED"))
        .collect();
    assert_eq!((finished.code, failures.len()), (1, 3), "{finished:?}");
    assert!(
        failures
            .iter()
            .all(|line| line.contains("`password`") && !line.contains("not the one"))
    );
    assert!(office.mailpit.mails().await.is_empty());
    assert!(
        office
            .receiver
            .received()
            .iter()
            .all(|request| request.body.is_empty())
    );
}
