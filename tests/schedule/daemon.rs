//! Schedules in the running daemon.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::service::{rejections, runs, runs_when};
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Project, Server, eventually};

const EVERY_SECOND: &str = "cron = '* * * * * *'";

fn table(name: &str, keys: &str) -> String {
    format!("[triggers.{name}]\ntype = 'schedule'\nagent = 'worker'\ndeliver = ['ops']\n{keys}\n")
}

/// The model answers with its task, or hangs if that says so.
async fn project(tables: &[String]) -> (Project, FakeModel, Server) {
    let model = FakeModel::start(Protocol::Chat, |seen| match seen.task.contains("hang") {
        true => Answer::hang(),
        false => Answer::text(seen.task.lines().next().unwrap()),
    });
    let (model, receiver) = (model.await, Server::answering("").await);
    (
        Project::basic(&model, &receiver, "", &tables.concat()),
        model,
        receiver,
    )
}

#[tokio::test]
async fn kills_repeat_no_slot_and_runs_share_no_history() {
    let keys = format!("{EVERY_SECOND}\nprompt = '{{{{ event.id }}}}'");
    let (project, model, _receiver) = project(&[table("job", &keys)]).await;
    let mut daemon = project.serve().await;
    for count in 1..=4 {
        runs_when(&daemon, "job", |runs| runs.len() >= count).await;
        daemon.kill_and_restart().await;
    }
    let all = runs_when(&daemon, "job", |runs| runs.len() >= 5).await;
    let slots: HashSet<&Value> = all.iter().map(|run| &run["title"]).collect();
    assert_eq!(slots.len(), all.len(), "{all:#?}");
    assert!(model.requests().iter().all(|seen| seen.turn == 0));
}

#[tokio::test]
async fn a_slot_missed_in_an_outage_runs_once_or_is_recorded() {
    let (project, ..) = project(&[]).await;
    let base = project.read("agent.toml");
    let mut daemon = project.serve().await;
    // On a busy machine the slot can come before the daemon is down; a later one is then tried.
    for lead in [3, 10, 40] {
        let slot = Timestamp::now() + Duration::from_secs(lead);
        let cron = format!("cron = '{} * * *'", slot.strftime("%S %M %H"));
        let [once, skip] = ["once", "skip"].map(|missed| format!("{missed}{lead}"));
        let tables = table(&once, &cron) + &table(&skip, &format!("{cron}\nmissed = 'skip'"));
        daemon.configure(&(base.clone() + &tables + &table("clock", EVERY_SECOND)));
        daemon.reload().await;
        let ticks = runs(&daemon, "clock").await.len();
        runs_when(&daemon, "clock", |runs| runs.len() > ticks).await;
        daemon.kill().await;
        let is_in_time = Timestamp::now().as_second() < slot.as_second();
        let is_past = async || (Timestamp::now() > slot + Duration::from_secs(1)).then_some(());
        eventually("the slot to pass", is_past).await;
        daemon.start().await;
        if is_in_time {
            runs_when(&daemon, &once, |runs| runs.len() == 1).await;
            let record = &rejections(&daemon, &skip, 1).await[0];
            assert!(record.starts_with("skipped the missed slot"), "{record}");
            return assert!(runs(&daemon, &skip).await.is_empty());
        }
    }
    panic!("the daemon could not be stopped before a slot");
}

#[tokio::test]
async fn a_stuck_run_skips_its_own_slots_and_holds_up_no_other() {
    let stuck = table("stuck", &format!("{EVERY_SECOND}\nprompt = 'hang'"));
    let (project, _model, receiver) = project(&[stuck, table("brisk", EVERY_SECOND)]).await;
    let daemon = project.serve().await;
    // On a busy machine slots are also missed, and `brisk` may have an alert of its own.
    eventually("four skipped slots", async || {
        let mut reasons = rejections(&daemon, "stuck", 4).await;
        reasons.retain(|reason| reason.ends_with("the last run has not ended"));
        (reasons.len() >= 4).then_some(())
    })
    .await;
    runs_when(&daemon, "brisk", |runs| {
        runs.iter().filter(|run| run["status"] == "done").count() >= 2
    })
    .await;
    assert_eq!(runs(&daemon, "stuck").await.len(), 1);
    let alerts = eventually("its alert", async || {
        let mut alerts = crate::service::alerts(&receiver, 1).await;
        alerts.retain(|text| text.contains("`stuck` skipped 3 slots"));
        Some(alerts).filter(|alerts| !alerts.is_empty())
    })
    .await;
    assert_eq!(alerts.len(), 1);
}

#[tokio::test]
async fn a_precheck_decides_whether_the_model_is_called() {
    let keys = "cron = '@daily'\nprecheck = ['sh', 'look.sh']";
    let (project, model, _receiver) = project(&[table("job", keys)]).await;
    for (script, status, calls) in [
        ("exit 1", "skipped", 0),
        ("echo broken >&2; exit 1", "failed", 0),
        ("exit 2", "failed", 0),
        ("echo The disk is full", "done", 1),
    ] {
        project.write("look.sh", script);
        let finished = project.cli(&["run", "job"]).await;
        assert_eq!(finished.code, i32::from(status == "failed"), "{finished:?}");
        assert_eq!(project.json(&["runs", "list"]).await[0]["status"], status);
        assert_eq!(model.requests().len(), calls);
    }
    assert!(model.requests()[0].task.contains("The disk is full"));
}

#[tokio::test]
async fn a_discovered_id_runs_once_across_a_kill() {
    let keys = format!(
        "{EVERY_SECOND}\nbacklog = true\ndiscover = ['cat', 'work']\nprompt = '{{{{ event.id }}}}'"
    );
    let (project, _model, _receiver) = project(&[table("job", &keys)]).await;
    project.write("work", "{\"id\": \"a\"}\n{\"id\": \"b\"}\n");
    let mut daemon = project.serve().await;
    runs_when(&daemon, "job", |runs| !runs.is_empty()).await;
    daemon.kill().await;
    daemon.write(
        "work",
        "{\"id\": \"a\"}\n{\"id\": \"b\"}\n{\"id\": \"c\"}\n",
    );
    daemon.start().await;
    let all = runs_when(&daemon, "job", |runs| runs[0]["title"] == "c").await;
    assert_eq!(
        all.iter().map(|run| &run["title"]).collect::<Vec<_>>(),
        ["c", "b", "a"]
    );
}

#[tokio::test]
async fn the_commands_show_fire_times() {
    let keys = "cron = '30 2 * * 0'\ntimezone = 'Europe/Berlin'";
    let (project, ..) = project(&[table("job", keys)]).await;
    let arguments = [
        "schedule",
        "job",
        "--after",
        "2026-03-20T00:00:00Z",
        "--count",
        "3",
    ];
    let times = [
        "2026-03-22T02:30:00+01:00",
        "2026-03-29T03:00:00+02:00",
        "2026-04-05T02:30:00+02:00",
    ];
    assert_eq!(project.json(&arguments).await, json!(times));
    assert_eq!(
        project
            .cli(&["check"])
            .await
            .stdout
            .matches("Sunday")
            .count(),
        3
    );
}
