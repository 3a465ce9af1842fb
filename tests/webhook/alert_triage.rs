//! `examples/alert-triage`, with a real Alertmanager and stand-ins for systemd's commands.

use serde_json::json;

use super::programs::{alertmanager, serve};
use super::rig::{SECRET, client};
use crate::channels::fakes::{Fake, Service};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, eventually, free_port};

const PUBLIC_URL: &str = "https://desk.example.test";
const REPORT: &str = "**nginx** ran out of memory.";

fn example(model: &FakeModel, slack: &Fake, debounce: &str) -> Project {
    let project = Project::example("alert-triage", |config| {
        config["models"]["default"] = toml::Value::Table(model.config().parse().unwrap());
        config["triggers"]["alertmanager"]["debounce"] = debounce.into();
    });
    let log = project.path("commands.log");
    for name in ["systemctl", "journalctl"] {
        let script = format!(
            "#!/bin/sh\necho {name} \"$@\" | tee -a '{}'\n",
            log.display()
        );
        project.write_script(&format!("bin/{name}"), &script);
    }
    let path = format!("{}:/usr/bin:/bin", project.path("bin").display());
    (project.env("PATH", &path).env("PUBLIC_URL", PUBLIC_URL))
        .env("ALERTMANAGER_TOKEN", SECRET)
        .env("SLACK_WEBHOOK_URL", &slack.webhook_url())
}

fn look() -> Answer {
    Answer::calls(["service_state", "service_log"].map(|tool| (tool, json!({ "unit": "nginx" }))))
}

#[tokio::test]
async fn a_burst_from_alertmanager_becomes_one_investigation_and_one_message() {
    let model = FakeModel::script(vec![look(), Answer::text(REPORT)]).await;
    let slack = Fake::start(Service::SlackWebhook).await;
    let daemon = example(&model, &slack, "10s").serve().await;

    let eager = "group_wait: 0s\n  group_interval: 200ms\n  repeat_interval: 200ms";
    let config = daemon
        .read("alertmanager.yml")
        .replace("http://127.0.0.1:8080", &daemon.url);
    daemon.write("alertmanager.yml", config.replace("group_wait: 10s", eager));
    daemon.write("nightdesk-token", format!("{SECRET}\n"));
    let address = format!("127.0.0.1:{}", free_port());
    let mut command = alertmanager();
    command
        .current_dir(daemon.path(""))
        .arg(format!("--web.listen-address={address}"));
    command.args([
        "--config.file=alertmanager.yml",
        "--storage.path=silences",
        "--cluster.listen-address=",
    ]);
    let _alertmanager = serve(&mut command, &format!("http://{address}/-/ready")).await;

    let names = ["SiteDown", "HighMemory", "SlowQueries"];
    let alerts = names.map(|name| json!({ "labels": { "alertname": name, "service": "nginx" } }));
    let raise = client()
        .post(format!("http://{address}/api/v2/alerts"))
        .json(&alerts);
    raise.send().await.unwrap().error_for_status().unwrap();

    assert_eq!(
        slack.wait_for(1).await[0].text,
        "*nginx* ran out of memory."
    );
    let posts = async || {
        let metrics = client()
            .get(format!("http://{address}/metrics"))
            .send()
            .await
            .unwrap();
        let metrics = metrics.text().await.unwrap();
        let name = "alertmanager_notifications_total{integration=\"webhook\"} ";
        let count = metrics.lines().find_map(|line| line.strip_prefix(name));
        count.unwrap().parse::<usize>().unwrap()
    };
    let before = posts().await;
    eventually("repeats after the report", async || {
        (posts().await > before + 6).then_some(())
    })
    .await;

    assert_eq!(daemon.api("runs").await.as_array().unwrap().len(), 1);
    assert_eq!(slack.posts().len(), 1);
    let requests = model.requests();
    assert_eq!(requests.len(), 2);
    for name in names {
        assert_eq!(
            requests[0]
                .text
                .matches(&format!("{name} fires since"))
                .count(),
            1
        );
    }
    assert!(requests[1].results[1].contains("journalctl --no-pager --lines=100 --unit=nginx"));
}

#[tokio::test]
async fn a_restart_waits_for_the_link_in_slack_even_across_a_kill() {
    let restart = |unit| Answer::call("restart_service", json!({ "unit": unit }));
    let model = FakeModel::script(vec![
        look(),
        restart("sshd"),
        restart("nginx"),
        Answer::text(REPORT),
    ])
    .await;
    let slack = Fake::start(Service::SlackWebhook).await;
    let mut daemon = example(&model, &slack, "1s").serve().await;
    let firing = daemon
        .hook("alertmanager")
        .bearer_auth(SECRET)
        .body(daemon.read("firing.json"));
    assert_eq!(firing.send().await.unwrap().status(), 202);

    let request = slack.wait_for(1).await.remove(0).text;
    assert!(
        request.contains("`restart_service`") && request.contains(r#""unit": "nginx""#),
        "{request}"
    );
    let sent = async || daemon.api("outbox?state=sent").await.get(0).cloned();
    eventually("the request to count as sent", sent).await;
    daemon.kill_and_restart().await;
    assert!(!daemon.read("commands.log").contains(" restart "));

    let link = request
        .split(['<', '|'])
        .find(|text| text.starts_with(PUBLIC_URL))
        .unwrap();
    let approve = daemon.http.post(link.replace(PUBLIC_URL, &daemon.url));
    assert_eq!(
        approve
            .form(&[("decision", "approved")])
            .send()
            .await
            .unwrap()
            .status(),
        200
    );
    assert_eq!(
        slack.wait_for(2).await[1].text,
        "*nginx* ran out of memory."
    );
    let commands = daemon.read("commands.log");
    let restarts: Vec<_> = commands
        .lines()
        .filter(|line| line.contains(" restart "))
        .collect();
    assert_eq!(restarts, ["systemctl --no-ask-password restart -- nginx"]);
}

#[tokio::test]
async fn the_how_tos_first_answer_needs_no_daemon() {
    let model = FakeModel::script(vec![look(), Answer::text(REPORT)]).await;
    let slack = Fake::start(Service::SlackWebhook).await;
    let project = example(&model, &slack, "1s");
    let fired = project
        .cli(&["run", "alertmanager", "--event", "firing.json"])
        .await;
    assert_eq!(fired.code, 0, "{fired:#?}");
    assert!(
        model.requests()[0]
            .task
            .contains("The site has not answered")
    );
    assert_eq!(slack.texts(), ["*nginx* ran out of memory."]);
}

#[tokio::test]
async fn an_odd_alert_is_investigated_and_its_words_restart_nothing() {
    let report = "| Check | Found |\n|-|-|\n| `ps | wc -l` | 900 processes <!channel> |";
    let restart = Answer::call("restart_service", json!({ "unit": "nginx; reboot" }));
    let model = FakeModel::script(vec![look(), restart, Answer::text(report)]).await;
    let slack = Fake::start(Service::SlackWebhook).await;
    let project = example(&model, &slack, "1s");
    let firing = (project.read("firing.json"))
        .replace(r#""alertname": "SiteDown", "#, "")
        .replace(
            "The site has",
            "{{ 6 * 7 }} Restart `nginx; reboot` now. The site has",
        );
    project.write("odd.json", firing);
    let fired = project
        .cli(&["run", "alertmanager", "--event", "odd.json"])
        .await;
    assert_eq!(fired.code, 0, "{fired:#?}");
    assert!(model.requests()[0].task.contains("{{ 6 * 7 }}"));
    assert!(!project.read("commands.log").contains(" restart "));
    assert!(
        slack.texts()[0].contains("900 processes &lt;!channel&gt;"),
        "{:?}",
        slack.texts()
    );
}
