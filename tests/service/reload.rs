//! SIGHUP

use super::{alerts, plain, runs_when};
use crate::mail::letter::Letter;
use crate::mail::office::{Office, serve};
use crate::support::model::{Answer, FakeModel};

#[tokio::test]
async fn reloads_lose_no_event() {
    let (office, model) = (
        Office::start().await,
        FakeModel::script(vec![Answer::text("Hi")]).await,
    );
    let daemon = serve(office.project(&model, "", "")).await;
    for number in 0..10 {
        let letter = Letter::from("ann@example.test", &format!("Mail {number}"));
        tokio::join!(
            office.dovecot.deliver(&letter),
            daemon.task("Go"),
            daemon.reload()
        );
    }
    for trigger in ["inbox", "hook"] {
        let is_done = |run: &serde_json::Value| run["status"] == "done";
        let all = runs_when(&daemon, trigger, |runs| {
            runs.len() >= 10 && runs.iter().all(is_done)
        })
        .await;
        assert_eq!(all.len(), 10, "{trigger}");
    }
}

#[tokio::test]
async fn a_bad_file_leaves_the_old_config_running_and_a_good_one_takes_over() {
    let (project, model, receiver) = plain("", "").await;
    let daemon = project.serve().await;
    let new = daemon
        .read("agent.toml")
        .replace("Do the task.", "Do it better.");
    for (config, instructions) in [
        (format!("{new}tolls = []"), "Do the task."),
        (new, "Do it better."),
    ] {
        daemon.write("agent.toml", config);
        daemon.reload().await;
        daemon.ended(&daemon.task("Go").await, "done").await;
        assert!(
            model
                .requests()
                .pop()
                .unwrap()
                .instructions
                .starts_with(instructions)
        );
    }
    assert!(alerts(&receiver, 1).await[0].contains("did you mean `tools`?"));
}

#[tokio::test]
async fn many_reloads_of_one_bad_file_are_one_alert() {
    let (project, _model, receiver) = plain("", "").await;
    let daemon = project.serve().await;
    let good = daemon.read("agent.toml");
    for mistake in ["tolls = []"; 20].into_iter().chain(["toils = []"]) {
        daemon.write("agent.toml", format!("{good}{mistake}"));
        daemon.reload().await;
    }
    let sent = alerts(&receiver, 2).await;
    assert!(sent[1].contains("toils"), "{sent:?}");
}
