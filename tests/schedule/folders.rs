//! What `discover` does with the items of its first look, and with their files.

use std::time::SystemTime;

use serde_json::json;

use crate::harness::{Rig, assert_has};
use crate::service::{runs, runs_when};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Daemon, Project, eventually, sample};

async fn status_says(daemon: &Daemon, words: &str) {
    let says = async || {
        daemon
            .api("status")
            .await
            .to_string()
            .contains(words)
            .then_some(())
    };
    eventually(words, says).await;
}

fn drop_file(project: &Project, name: &str, content: &[u8]) {
    project.write("arriving", content);
    let file = std::fs::File::open(project.path("arriving")).unwrap();
    file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    std::fs::create_dir_all(project.path("inbox")).unwrap();
    std::fs::rename(project.path("arriving"), project.path("inbox").join(name)).unwrap();
}

#[tokio::test]
async fn the_example_reads_each_new_invoice_once_and_old_ones_only_when_told_to() {
    let figures = json!({"vendor": "A", "number": "1", "currency": "EUR", "total": 5});
    let model = FakeModel::script(vec![Answer::text(figures.to_string())]).await;
    let project = Project::example("drop-folder", |config| {
        config["models"]["default"] = toml::Value::Table(model.config().parse().unwrap());
        config["triggers"]["dropped"]["cron"] = "@yearly".into();
    });
    drop_file(&project, "old.txt", b"An old invoice");
    let mut daemon = project.serve().await;
    status_says(&daemon, "left alone the 1 item(s)").await;

    drop_file(&daemon, "Rechnung März.pdf", &sample("invoice.pdf"));
    drop_file(&daemon, "copy.pdf", &sample("invoice.pdf"));
    daemon.configure(&daemon.read("agent.toml").replace("@yearly", "* * * * * *"));
    daemon.kill_and_restart().await;
    let are_done = |count| {
        move |runs: &[serde_json::Value]| {
            let own = runs.iter().filter(|run| run["agent"] == "invoice");
            own.filter(|run| run["status"] == "done").count() == count
        }
    };
    runs_when(&daemon, "dropped", are_done(1)).await;
    assert_has(&model.requests()[0].task.to_lowercase(), "total");

    let config = daemon.read("agent.toml");
    daemon.configure(&config.replace("[triggers.dropped]", "[triggers.dropped]\nbacklog = true"));
    daemon.json(&["reload"]).await;
    runs_when(&daemon, "dropped", are_done(2)).await;
    assert_eq!(model.requests().len(), 2);
    assert_has(&model.requests()[1].task, "An old invoice");
}

#[tokio::test]
async fn an_item_waits_for_a_missing_file_and_never_gets_a_private_one() {
    let rig = Rig::script([Answer::text("Read.")]).await;
    let job = "[triggers.job]\ntype = 'schedule'\ncron = '* * * * * *'\nagent = 'worker'\n\
               backlog = true\ndiscover = ['cat', 'work']";
    let project = rig.project("", job);
    std::os::unix::fs::symlink("agent.toml", project.path("link.txt")).unwrap();
    project.write("a/note.txt", "first");
    project.write("work", "");
    let daemon = project.serve().await;
    for (file, fault) in [
        ("link.txt", "link.txt: it is part of the config"),
        ("/proc/self/environ", "environ: it is part of the config"),
        ("a", "a: it is not a regular file"),
        ("b/note.txt", "note.txt: No such file"),
    ] {
        daemon.write(
            "work",
            json!({"id": 1, "files": ["a/note.txt", file]}).to_string(),
        );
        status_says(&daemon, fault).await;
    }
    assert!(runs(&daemon, "job").await.is_empty());
    daemon.write("b/note.txt", "second");
    let task = rig.model.wait_for(1).await.remove(0).task;
    assert_has(&task, "in your workspace: note.txt, 2-note.txt");
    daemon.write("work", json!({"id": 2, "files": "a/note.txt"}).to_string());
    assert_has(
        &rig.model.wait_for(2).await[1].task,
        "in your workspace: note.txt",
    );
}
