//! A copy of a store, or another config, does no work twice.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::store::postgres::fresh_database;
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Daemon, Project, Server, eventually};

const SOURCES: &str = "
[triggers.clock]
type = 'schedule'
cron = '* * * * * *'
agent = 'worker'
prompt = 'Tick.'

[triggers.inbox]
type = 'mail'
allow = ['*']
authenticate = false
agent = 'worker'
imap = { host = '127.0.0.1', port = PORT, tls = 'none', user = 'desk', password = 'not-in-use' }
";

/// A backup with a run that waits for its model and a delivery that is pending. Both the model and
/// the receiver work once it is made.
struct Backup {
    model: FakeModel,
    receiver: Server,
    original: Daemon,
    run: String,
}

impl Backup {
    async fn make() -> Self {
        let is_made = Arc::new(AtomicBool::new(false));
        let (for_model, for_receiver) = (is_made.clone(), is_made.clone());
        let model = FakeModel::start(Protocol::Chat, move |seen| {
            match seen.task.contains("Slow") && !for_model.load(Ordering::SeqCst) {
                true => Answer::hang(),
                false => Answer::text("Done."),
            }
        });
        let receiver = Server::start(move |_| {
            let works = for_receiver.load(Ordering::SeqCst);
            async move {
                if !works {
                    std::future::pending::<()>().await;
                }
                StatusCode::OK
            }
        });
        let (model, receiver) = (model.await, receiver.await);
        let mut original = Project::basic(&model, &receiver, "", "").serve().await;
        original.task("Quick.").await;
        receiver.wait_for(1).await;
        let run = original.task("Slow.").await;
        model.wait_for(2).await;
        original.json(&["backup", "backup.json"]).await;
        original.kill().await;
        is_made.store(true, Ordering::SeqCst);
        Self {
            model,
            receiver,
            original,
            run,
        }
    }

    /// Gives the project, and what `restore` printed.
    async fn restore(&self, flags: &[&str], tables: &str) -> (Project, String) {
        let project = Project::basic(&self.model, &self.receiver, "", tables);
        project.write("backup.json", self.original.read("backup.json"));
        let restored = project
            .cli(&[&["restore"], flags, &["backup.json"]].concat())
            .await;
        assert_eq!(restored.code, 0, "{restored:#?}");
        (project, restored.stdout)
    }
}

async fn assert_is_paused(daemon: &Daemon, id: &str) {
    let has_settled = |run: &Value| run["status"] == "waiting" || run["ended"].is_string();
    let run = daemon.run_when(id, has_settled).await;
    assert_eq!(run["reason"], "everything is paused", "{run:#}");
}

#[tokio::test]
async fn a_restored_store_holds_everything_and_says_so_until_it_is_resumed() {
    let (backup, mailbox) = (
        Backup::make().await,
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    mailbox.set_nonblocking(true).unwrap();
    let sources = SOURCES.replace("PORT", &mailbox.local_addr().unwrap().port().to_string());
    let (project, printed) = backup.restore(&[], &sources).await;
    let mut daemon = project
        .with("daemon", "admin = '127.0.0.1:0'")
        .serve()
        .await;
    assert_is_paused(&daemon, &backup.run).await;

    // Neither an operator's pause, a reload nor a restart makes it hold less.
    daemon.json(&["pause", "all"]).await;
    daemon.reload().await;
    daemon.kill_and_restart().await;
    let newcomer = daemon.task("New.").await;
    assert_is_paused(&daemon, &newcomer).await;
    let status = daemon.api("status").await;
    let token = daemon.json(&["dashboard", "--token"]).await;
    let page = daemon.http.get(format!(
        "http://{}/",
        status["daemon"]["admin"].as_str().unwrap()
    ));
    let page = page
        .bearer_auth(token["token"].as_str().unwrap())
        .send()
        .await
        .unwrap();
    for said in [
        printed,
        daemon.cli(&["status"]).await.stdout,
        daemon.log(),
        page.text().await.unwrap(),
    ] {
        assert!(
            said.contains("runs, deliveries, mailboxes and schedules are held"),
            "{said}"
        );
    }

    // A second daemon shows how long a schedule takes to fire twice.
    let other = Server::answering("").await;
    let idle = FakeModel::script(vec![Answer::text("Done.")]).await;
    let clock = sources.split("[triggers.inbox]").next().unwrap();
    let _control = Project::basic(&idle, &other, "", clock).serve().await;
    idle.wait_for(2).await;
    assert_eq!(daemon.api("runs?trigger=clock").await, json!([]));
    assert_eq!(
        (
            backup.model.requests().len(),
            backup.receiver.received().len()
        ),
        (2, 1)
    );
    assert!(mailbox.accept().is_err() && status["held"] == true);

    daemon.json(&["resume", "all"]).await;
    daemon.ended(&backup.run, "done").await;
    daemon.ended(&newcomer, "done").await;
    backup.receiver.wait_for_kind("result", 4).await;
    eventually("the mailbox", async || mailbox.accept().ok()).await;
    eventually("a slot", async || {
        daemon.api("runs?trigger=clock").await[0]
            .is_object()
            .then_some(())
    })
    .await;
    assert_eq!(daemon.api("status").await["held"], false);
}

#[tokio::test]
async fn a_restore_that_is_not_paused_goes_on_at_once_even_from_a_held_store() {
    let backup = Backup::make().await;
    let (held, _) = backup.restore(&["--paused"], "").await;
    held.json(&[
        "backup",
        backup.original.path("backup.json").to_str().unwrap(),
    ])
    .await;

    let before = jiff::Timestamp::now();
    let (project, _) = backup.restore(&["--paused=false"], "").await;
    project.json(&["backup", "again.json"]).await;
    let again = project.read("again.json");
    let note = again
        .lines()
        .find(|line| line.contains(r#""key":"restored/""#));
    let note: Value = serde_json::from_str(note.unwrap()).unwrap();
    let time: jiff::Timestamp = note["document"]["value"].as_str().unwrap().parse().unwrap();
    assert!(
        time >= before && note["document"]["expires"].is_null(),
        "{note}"
    );

    let daemon = project.serve().await;
    assert_eq!(daemon.api("status").await["paused"], json!([]));
    daemon.ended(&backup.run, "done").await;
    backup.receiver.wait_for_kind("result", 3).await;
}

#[tokio::test]
async fn an_operators_pause_of_everything_lets_deliveries_go() {
    let backup = Backup::make().await;
    let mut daemon = backup.original;
    daemon.json(&["pause", "all"]).await;
    daemon.start().await;
    assert_is_paused(&daemon, &backup.run).await;
    backup.receiver.wait_for_kind("result", 2).await;
}

#[tokio::test]
async fn a_store_that_was_migrated_refuses_to_work_until_its_mark_is_deleted() {
    let (backup, url) = (Backup::make().await, fresh_database().await);
    let mut original = backup.original;
    original
        .json(&["migrate", "--to", &url.replace("desk@", "desk:hunter2@")])
        .await;
    for command in [
        &["status"][..],
        &["backup", "stale.json"],
        &["run", "hook"],
        &["serve"],
    ] {
        let refused = original.cli(command).await;
        let names = |words| refused.stderr.contains(words);
        assert!(refused.code == 1 && !names("hunter2"), "{refused:#?}");
        assert!(
            names(url.split_once('@').unwrap().1) && names("store/moved"),
            "{refused:#?}"
        );
    }
    std::fs::remove_file(original.path("data/store/moved")).unwrap();
    original.start().await;
    original.ended(&backup.run, "done").await;
}

async fn serve_plain() -> (Daemon, FakeModel, Server) {
    let model = FakeModel::script(vec![Answer::text("Done.")]).await;
    let receiver = Server::answering("").await;
    let config = Project::basic_config(&model, &receiver, "", "");
    let project = Project::new(&config.replace("'Do the task.'", "{ file = 'prompt.md' }"));
    project.write("prompt.md", "Do the task.");
    project.write("event.json", r#"{"text": "Go."}"#);
    (project.serve().await, model, receiver)
}

async fn command(project: &Project, line: &str) -> (i32, String) {
    let finished = project.cli(&Vec::from_iter(line.split(' '))).await;
    (finished.code, finished.stderr)
}

#[tokio::test]
async fn no_command_reaches_a_daemon_that_runs_on_another_config() {
    let (daemon, model, _receiver) = serve_plain().await;
    daemon.write("staging.toml", daemon.read("agent.toml"));
    for line in [
        "run hook --event event.json",
        "status",
        "doctor",
        "pause all",
        "approve 1",
        "runs list",
        "outbox retry",
        "memory list",
        "dashboard --token",
        "eval --last 1",
        "backup backup.json",
        "restore backup.json",
    ] {
        let (code, said) = command(&daemon, &format!("--config staging.toml {line}")).await;
        assert!(
            code == 2 && said.contains("staging.toml") && said.contains("agent.toml"),
            "{line}: {code} {said}"
        );
    }
    assert!(model.requests().is_empty());

    std::os::unix::fs::symlink("agent.toml", daemon.path("soft.toml")).unwrap();
    std::fs::hard_link(daemon.path("agent.toml"), daemon.path("hard.toml")).unwrap();
    for name in ["soft.toml", "hard.toml", "./data/../agent.toml"] {
        let line = format!("--config {name} run hook --event event.json");
        assert_eq!(command(&daemon, &line).await, (0, String::new()), "{name}");
    }
}

#[tokio::test]
async fn after_an_edit_commands_that_depend_on_the_config_wait_for_a_reload() {
    let (daemon, model, _receiver) = serve_plain().await;
    let id = daemon.task("Go.").await;
    daemon.ended(&id, "done").await;
    for file in ["agent.toml", "prompt.md"] {
        // As editors save: a new file takes the name.
        daemon.write("draft", daemon.read(file) + "\n# An edit.\n");
        std::fs::rename(daemon.path("draft"), daemon.path(file)).unwrap();
        let asks = model.requests().len();
        for (line, expected) in [
            ("run hook --event event.json", 2),
            (&format!("runs fork {id} --at 1"), 2),
            (&format!("runs retry {id}"), 2),
            ("outbox retry", 2),
            ("trust-workspace worker", 2),
            ("doctor", 2),
            ("status", 0),
            (&format!("runs watch {id}"), 0),
            ("pause hook", 0),
            ("resume hook", 0),
            ("backup backup.json", 0),
        ] {
            let (code, said) = command(&daemon, line).await;
            let notes = said.matches(&format!("{file} has changed")).count();
            assert!(
                code == expected && notes == 1 && said.contains("reload"),
                "{line}: {code} {said}"
            );
        }
        assert_eq!(model.requests().len(), asks);
        daemon.reload().await;
        assert_eq!(
            command(&daemon, "run hook --event event.json").await,
            (0, String::new())
        );
    }
}

#[tokio::test]
async fn a_reload_that_was_refused_leaves_the_config_counted_as_changed() {
    let (daemon, _model, _receiver) = serve_plain().await;
    daemon.write(
        "agent.toml",
        daemon
            .read("agent.toml")
            .replace("127.0.0.1:0", "127.0.0.2:0"),
    );
    daemon.reload().await;
    let (code, said) = command(&daemon, "run hook --event event.json").await;
    assert!(code == 2 && said.contains("has changed"), "{code} {said}");
}

#[tokio::test]
async fn a_typo_in_the_config_does_not_keep_commands_from_the_running_daemon() {
    let (mut daemon, _model, _receiver) = serve_plain().await;
    daemon.stop().await;
    let right = (daemon.read("agent.toml")).replace("[daemon]", "[daemon]\ndata_dir = 'elsewhere'");
    daemon.write("agent.toml", &right);
    daemon.start().await;
    for typo in ["[daemon]\noops = 1", "[daemon]\noops"] {
        daemon.write("agent.toml", right.replace("[daemon]", typo));
        for line in [
            "pause all",
            "status",
            "approvals list",
            "resume all",
            "backup copy.json",
            "verify",
        ] {
            let (code, said) = command(&daemon, line).await;
            assert!(code == 0 && said.contains("has changed"), "{line}: {said}");
        }
        let (code, said) = command(&daemon, "run hook --event event.json").await;
        assert!(code == 2 && said.contains("agent.toml:"), "{code} {said}");
    }
    daemon.stop().await;
    let (code, said) = command(&daemon, "status").await;
    assert!(code == 2 && said.contains("agent.toml:"), "{code} {said}");
}
