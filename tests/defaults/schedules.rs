//! No slot or item is dropped unseen.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::service::{alerts, rejections, runs, runs_when, trigger_when};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Daemon, Project, Server, eventually};

const EVERY_SECOND: &str = "cron = '* * * * * *'";
const DISCOVER: &str = "backlog = true\ndiscover = ['cat', 'work']\nprompt = '{{ event.id }}'";

/// With the schedule `job`, and the items `a` and `b` in the file `work`.
async fn project(keys: &str, agent: &str, answers: Vec<Answer>) -> (Project, FakeModel, Server) {
    let (model, ops) = (
        FakeModel::script(answers).await,
        Server::answering("").await,
    );
    let tables = format!("{agent}\n[triggers.job]\ntype = 'schedule'\nagent = 'worker'\n{keys}\n");
    let project = Project::basic(&model, &ops, "", &tables);
    list(&project, &["a", "b"]);
    (project, model, ops)
}

async fn plain(keys: &str) -> (Project, FakeModel, Server) {
    project(keys, "", vec![Answer::text("Done.")]).await
}

fn list(project: &Project, ids: &[&str]) {
    let lines: String = ids
        .iter()
        .map(|id| format!("{}\n", json!({ "id": id })))
        .collect();
    project.write("work.new", lines);
    std::fs::rename(project.path("work.new"), project.path("work")).unwrap();
}

/// The first line of each task that the model has had, in alphabetical order.
fn tasks(model: &FakeModel) -> Vec<String> {
    let first_line = |task: &str| task.lines().next().unwrap().to_owned();
    let mut tasks: Vec<_> = model
        .requests()
        .iter()
        .map(|seen| first_line(&seen.task))
        .collect();
    tasks.sort();
    tasks
}

fn rename(project: &Project) {
    project.configure(
        &project
            .read("agent.toml")
            .replace("triggers.job", "triggers.chore"),
    );
}

async fn has_done(daemon: &Daemon, trigger: &str, title: &str) {
    let is_done = |all: &[Value]| {
        all.iter()
            .any(|run| run["title"] == title && run["status"] == "done")
            && all.iter().all(|run| run["ended"].is_string())
    };
    runs_when(daemon, trigger, is_done).await;
}

#[tokio::test]
async fn firing_discover_by_hand_acts_as_a_slot_does() {
    let (project, model, _ops) = plain(&format!("cron = '@yearly'\n{DISCOVER}")).await;
    let fire = async |arguments: &[&str]| {
        let finished = project.cli(&[&["run"], arguments].concat()).await;
        assert_eq!(finished.code, 0, "{finished:?}");
        finished.stdout
    };
    fire(&["job"]).await;
    assert!(fire(&["job"]).await.contains("found nothing new"));
    list(&project, &["a", "b", "c"]);
    fire(&["job", "--dry-run"]).await;
    fire(&["job"]).await;
    assert_eq!(tasks(&model), ["a", "b", "c", "c"]);

    rename(&project);
    project.write("work", "{\"id\": \"a\"}\nnot JSON\n{\"id\": \"d\"}");
    fire(&["chore"]).await;
    list(&project, &["a", "b", "c", "d", "e"]);
    project.configure(
        &project
            .read("agent.toml")
            .replace("cron = '@yearly'", EVERY_SECOND),
    );
    has_done(&project.serve().await, "chore", "e").await;
    assert_eq!(tasks(&model), ["a", "b", "c", "c", "d", "e"]);
}

#[tokio::test]
async fn a_renamed_discover_redoes_nothing_and_another_command_inherits_nothing() {
    let (project, model, _ops) = plain(&format!("{EVERY_SECOND}\n{DISCOVER}")).await;
    let daemon = project.serve().await;
    has_done(&daemon, "job", "b").await;
    rename(&daemon);
    daemon.reload().await;
    list(&daemon, &["a", "b", "c"]);
    has_done(&daemon, "chore", "c").await;
    assert_eq!(tasks(&model), ["a", "b", "c"]);

    let other = daemon
        .read("agent.toml")
        .replace("triggers.chore", "triggers.other");
    daemon.configure(&other.replace("'cat'", "'head', '-1'"));
    daemon.reload().await;
    has_done(&daemon, "other", "a").await;
}

#[tokio::test]
async fn long_ids_stay_apart_and_a_line_that_is_not_utf8_is_reported() {
    let (project, model, _ops) = plain(&format!("{EVERY_SECOND}\n{DISCOVER}")).await;
    let lines = b"{\"id\": 89445001021983048261}\n{\"id\": 89445001021983048262}\n{\"id\": \"M\xfcller\"}\n{\"id\": \"z\"}";
    project.write("work", lines);
    let daemon = project.serve().await;
    has_done(&daemon, "job", "z").await;
    assert_eq!(
        tasks(&model),
        ["89445001021983048261", "89445001021983048262", "z"]
    );
    let mut reasons = rejections(&daemon, "job", 1).await;
    reasons.retain(|reason| !reason.contains("missed"));
    assert!(
        reasons
            .iter()
            .all(|reason| reason.ends_with("line 3: it is not UTF-8")),
        "{reasons:?}"
    );
}

#[tokio::test]
async fn an_item_that_a_precheck_put_off_is_offered_again_until_it_is_handled() {
    let keys = format!("{EVERY_SECOND}\n{DISCOVER}\nprecheck = ['test', '-e', 'ready']");
    let gate = tokio_util::sync::CancellationToken::new();
    let (project, model, _ops) =
        project(&keys, "", vec![Answer::text("Done.").after(gate.clone())]).await;
    list(&project, &["a"]);
    let daemon = project.serve().await;
    runs_when(&daemon, "job", |all| {
        all.iter().any(|run| run["status"] == "skipped")
    })
    .await;
    daemon.write("ready", "");
    // Each further item shows that a slot has listed `a` once more.
    for ids in [&["a", "b"][..], &["a", "b", "c"], &["a", "b", "c", "d"]] {
        list(&daemon, ids);
        runs_when(&daemon, "job", |all| all[0]["title"] == ids[ids.len() - 1]).await;
    }
    gate.cancel();
    has_done(&daemon, "job", "d").await;
    list(&daemon, &["a", "e"]);
    has_done(&daemon, "job", "e").await;
    assert_eq!(tasks(&model), ["a", "b", "c", "d", "e"]);
}

#[tokio::test]
async fn an_item_that_was_put_off_is_offered_again_after_its_run_is_pruned() {
    let keys = format!("cron = '@yearly'\n{DISCOVER}\nprecheck = ['test', '-e', 'ready']");
    let (project, model, _ops) = plain(&keys).await;
    let daemon = project
        .with("daemon", "retention = '5s'\nalert_after = '1s'")
        .serve()
        .await;
    list(&daemon, &["a"]);
    daemon.cli(&["run", "job"]).await;
    daemon.write("ready", "");
    list(&daemon, &["b"]);
    daemon.cli(&["run", "job"]).await;
    runs_when(&daemon, "job", <[Value]>::is_empty).await;
    list(&daemon, &["a", "b"]);
    daemon.cli(&["run", "job"]).await;
    assert_eq!(tasks(&model), ["a", "b"]);
}

#[tokio::test]
async fn a_follow_up_that_is_not_due_holds_no_slot_up() {
    let follow_up = Answer::call(
        "follow_up",
        json!({ "after": "30d", "note": "Look again." }),
    );
    let answers = vec![follow_up, Answer::text("Done.")];
    let (project, _model, _ops) = project(EVERY_SECOND, "tools = ['follow_up']", answers).await;
    let daemon = project.serve().await;
    let done = |all: &[Value]| all.iter().filter(|run| run["status"] == "done").count();
    runs_when(&daemon, "job", |all| done(all) > 0).await;
    let since = Timestamp::now() + Duration::from_secs(1);
    eventually("a further run or a skipped slot", async || {
        let job = trigger_when(&daemon, "job", |_| true).await;
        let all = runs(&daemon, "job").await;
        let is_later =
            |one: &Value| one["time"].as_str().unwrap().parse::<Timestamp>().unwrap() > since;
        let was_skipped = (job["rejections"].as_array().unwrap().iter())
            .any(|one| is_later(one) && one["reason"].as_str().unwrap().ends_with("has not ended"));
        assert!(!was_skipped || all.len() > 2, "{job}");
        (done(&all) > 1).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_missed_slot_that_is_dropped_raises_an_alert_even_after_a_rename() {
    let (project, _model, ops) = plain(&format!("{EVERY_SECOND}\ncatch_up_within = '1ms'")).await;
    let mut daemon = project.serve().await;
    runs_when(&daemon, "job", |all| !all.is_empty()).await;
    daemon.stop().await;
    let later = Timestamp::now() + Duration::from_secs(3);
    eventually("slots to pass", async || {
        (Timestamp::now() > later).then_some(())
    })
    .await;
    rename(&daemon);
    daemon.start().await;
    runs_when(&daemon, "chore", |all| !all.is_empty()).await;
    let chore = trigger_when(&daemon, "chore", |_| true).await;
    assert!(
        chore["rejections"].to_string().contains("missed slots"),
        "{chore}"
    );
    eventually("its alert", async || {
        let told = alerts(&ops, 1).await;
        told.into_iter().find(|text| {
            text.starts_with("The schedule `chore` skipped") && text.contains("missed slots")
        })
    })
    .await;
}

#[tokio::test]
async fn discover_and_precheck_get_the_triggers_env_and_its_secrets_stay_hidden() {
    let keys = r#"cron = '@yearly'
        env = { TOKEN = { env = 'SOURCE' }, SITE = 'north' }
        discover = ['sh', '-c', 'echo "{\"id\": \"$SITE-${#TOKEN}\", \"leak\": \"$TOKEN\"}"']
        precheck = ['sh', '-c', 'echo "$SITE has ${#TOKEN}: $TOKEN"']
        prompt = '{{ event.id }} {{ event.payload.leak }}'"#;
    let (project, model, _ops) = plain(keys).await;
    let refused = project.cli(&["run", "job"]).await;
    assert!(refused.stderr.contains("SOURCE"), "{refused:#?}");

    let project = project.env("SOURCE", "a-very-secret-token");
    project.json(&["run", "job"]).await;
    let task = model.requests().pop().unwrap().task;
    assert!(
        task.starts_with("north-19") && task.contains("north has 19"),
        "{task}"
    );
    assert!(!task.contains("very-secret"), "{task}");
}

#[tokio::test]
async fn a_listed_item_whose_run_failed_goes_on_without_repeating_a_call() {
    let pay = "tools = ['pay']\n[tools.pay]\ntype = 'command'\ndescription = 'Pays.'\neffect = 'once'\n\
        trusted = true\ncommand = ['sh', '-c', 'echo paid >> payments']";
    let give_up = Answer::call(
        "finish",
        json!({ "status": "failed", "reason": "It is down." }),
    );
    let keys = format!("cron = '@yearly'\ntrusted = true\n{DISCOVER}");
    for (last, status) in [(Answer::text("Done."), "done"), (give_up.clone(), "failed")] {
        let answers = vec![Answer::call("pay", json!({})), give_up.clone(), last];
        let (project, model, _ops) = project(&keys, pay, answers).await;
        list(&project, &["a"]);
        assert_eq!(project.cli(&["run", "job"]).await.code, 1);
        project.cli(&["run", "job", "--dry-run"]).await;
        assert_eq!(model.requests().len(), 2);

        // The next retry is an hour away.
        for _ in 0..2 {
            project.cli(&["run", "job"]).await;
            assert_eq!(model.requests().len(), 3);
        }
        let all = project.json(&["runs", "list"]).await;
        assert_eq!(
            (all.as_array().unwrap().len(), &all[0]["status"]),
            (1, &json!(status))
        );
        assert_eq!(project.read("payments"), "paid\n");
    }
}

#[tokio::test]
async fn a_slot_brings_back_an_item_whose_precheck_broke() {
    let precheck = "precheck = ['sh', '-c', 'test -e tried || { touch tried; exit 7; }']";
    let (project, model, _ops) = plain(&format!("{EVERY_SECOND}\n{DISCOVER}\n{precheck}")).await;
    list(&project, &["a"]);
    has_done(&project.serve().await, "job", "a").await;
    assert_eq!(tasks(&model), ["a"]);
}
