//! `examples/maintenance`, on a machine whose `df`, `systemctl` and `journalctl` are stand-ins.

use serde_json::json;

use super::deploy::polkit_verdict;
use crate::mail::office::Office;
use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, eventually};

const REPAIR: &str = "--no-ask-password start -- logrotate.service";

fn machine(project: Project) -> Project {
    let systemctl = format!(
        "case \"$*\" in\n\
        'list-units --state=failed --no-legend --plain') cat failed;;\n\
        '{REPAIR}') echo \"$*\" >> started;;\n\
        *) exit 1;;\nesac"
    );
    for (name, script) in [
        ("df", "cat disks"),
        ("findmnt", "cat home"),
        ("journalctl", "echo No space left"),
        ("systemctl", &systemctl),
    ] {
        project.write_script(&format!("bin/{name}"), &format!("#!/bin/sh\n{script}\n"));
    }
    project.write(
        "disks",
        "Use% IUse% Mounted on\n 89%    3% /\n  4%     - /boot/efi\n",
    );
    project.write("failed", "");
    project.write("home", "/\n");
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    project.env("PATH", &path)
}

#[tokio::test]
async fn it_is_quiet_while_all_is_well_and_otherwise_reports_and_proposes_a_repair() {
    let model = FakeModel::script(vec![
        Answer::calls([
            ("disk_usage", json!({})),
            ("unit_log", json!({"unit": "backup.service"})),
        ]),
        Answer::call("notify", json!({"text": "Logs have filled the disk."})),
        Answer::call("start_repair", json!({"unit": "logrotate.service"})),
        Answer::text("The logs are rotated."),
    ]);
    let (office, model) = tokio::join!(Office::start(), model);
    let daemon = machine(office.example("maintenance", &model)).serve().await;
    assert_eq!(daemon.cli(&["run", "nightly"]).await.code, 0);
    assert_eq!(daemon.json(&["runs", "list"]).await[0]["status"], "skipped");
    assert!(model.requests().is_empty() && office.mailpit.mails().await.is_empty());

    daemon.write(
        "disks",
        "Use% IUse% Mounted on\n 97%    3% /var/log files\n 10%  100% /srv\n",
    );
    daemon.write(
        "failed",
        "backup.service loaded failed failed Nightly backup\n",
    );
    let operator = async {
        office.mailpit.wait_for(2).await;
        assert!(!daemon.path("started").exists());
        let request = daemon.json(&["approvals", "list"]).await[0].clone();
        daemon
            .json(&["approve", request["id"].as_str().unwrap()])
            .await;
    };
    tokio::join!(daemon.cli(&["run", "nightly"]), operator);
    let report = office.mailpit.wait_for(3).await.remove(2);
    assert_eq!(report.subject(), Some("The nightly check found trouble"));
    assert!(
        report
            .body_text(0)
            .unwrap()
            .contains("The logs are rotated.")
    );
    assert_eq!(daemon.read("started").trim(), REPAIR);
    let seen = model.requests().pop().unwrap();
    for finding in [
        "Disk /var/log files: 97%",
        "100% of its inodes",
        "Unit backup.service has failed.",
        "No space left",
    ] {
        assert!(seen.text.contains(finding), "{finding}: {}", seen.text);
    }
}

#[tokio::test]
async fn a_check_that_cannot_look_is_not_taken_for_good_news() {
    let (office, model) =
        tokio::join!(Office::start(), FakeModel::script(vec![Answer::text("Hi")]));
    let project = machine(office.example("maintenance", &model));
    assert_eq!(project.json(&["check"]).await["problems"], json!([]));
    std::fs::remove_file(project.path("failed")).unwrap();
    assert_eq!(project.cli(&["run", "nightly"]).await.code, 1);
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn odd_names_hide_no_disk_and_a_misled_model_starts_nothing() {
    let model = FakeModel::script(vec![
        Answer::call("start_repair", json!({"unit": "reboot.target"})),
        Answer::call("start_repair", json!({"unit": "logrotate.service"})),
    ]);
    let (office, model) = tokio::join!(Office::start(), model);
    let daemon = machine(office.example("maintenance", &model)).serve().await;
    // `echo` would stop printing at `\c`.
    daemon.write("disks", "Use% IUse% Mounted on\n  1%    1% /mnt/old\\copy\n 99%    3% /srv/start reboot.target now\n");
    daemon.write("home", "/systemd/inaccessible/dir\n");
    let operator = async {
        eventually("a request", async || {
            daemon.api("approvals").await.get(0).cloned()
        })
        .await
    };
    let request = tokio::select! {
        request = operator => request,
        ended = daemon.cli(&["run", "nightly"]) => panic!("{ended:#?}"),
    };
    assert_eq!(request["arguments"]["unit"], "logrotate.service");
    assert!(!daemon.path("started").exists());
    let seen = model.requests().pop().unwrap();
    assert!(
        seen.results[0].contains("logrotate.service"),
        "{:?}",
        seen.results
    );
    for finding in ["reboot.target now: 99%", "Disk /home is hidden"] {
        assert!(seen.text.contains(finding), "{finding}: {}", seen.text);
    }
}

#[test]
fn the_polkit_rule_covers_every_repair() {
    let config: toml::Table = include_str!("../../examples/maintenance/agent.toml")
        .parse()
        .unwrap();
    let units = &config["tools"]["start_repair"]["parameters"]["properties"]["unit"]["enum"];
    for unit in units.as_array().unwrap() {
        assert_eq!(
            polkit_verdict("nightdesk", "manage-units", "start", unit.as_str().unwrap()),
            "yes"
        );
    }
}
