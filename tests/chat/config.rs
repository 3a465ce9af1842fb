//! `check`, `doctor` and `fire` on chat triggers.

use super::desk::{Desk, SLACK_USER, assert_no_secret, health, status_of};
use super::fake_slack::{BOT_TOKEN, manifest};
use crate::support::{Project, free_port};

#[tokio::test]
async fn allow_is_required_and_a_bot_has_one_reader() {
    let slack = "type = 'slack'\napp_token = { env = 'A' }\ntoken = { env = 'B' }\nagent = 'a'";
    let telegram = "type = 'telegram'\ntoken = { env = 'B' }\nagent = 'a'";
    let twice = |table| format!("{table}\nallow = ['*']\n[triggers.two]\n{table}\nallow = ['*']");
    for (tables, mistake) in [
        (slack.to_owned(), "say who may start runs"),
        (format!("{telegram}\nallow = []"), "say who may start runs"),
        (format!("{slack}\nallow = ['@ann']"), "is not a user id"),
        (twice(slack), "the trigger `one` reads the same bot"),
        (twice(telegram), "the trigger `one` reads the same bot"),
    ] {
        let config = format!(
            "[models.default]\nprovider = 'ollama'\nmodel = 'm'\n\
             [agents.a]\ninstructions = 'Help.'\n[triggers.one]\n{tables}\n"
        );
        let project = Project::new(&config)
            .env("A", "a-token")
            .env("B", "b-token");
        let checked = project.cli(&["check"]).await;
        assert!(
            checked.code == 2 && checked.stderr.contains(mistake),
            "{checked:#?}"
        );
    }
}

#[tokio::test]
async fn doctor_reads_nothing_and_finds_tokens_scopes_and_a_webhook() {
    let desk = Desk::open().await;
    let doctor = async |project: Project| {
        let finished = project.cli(&["doctor"]).await;
        let said = finished.stdout + &finished.stderr;
        assert_no_secret(&said);
        (finished.code, said)
    };
    let (code, said) = doctor(desk.project()).await;
    assert!(code == 0 && said.contains("triggers.slack"), "{said}");
    assert_eq!(desk.slack.state().opened, 0);
    assert_eq!(desk.telegram.state().polls, 0);

    let swapped = (desk.project().env("SLACK_APP_TOKEN", BOT_TOKEN))
        .env("TELEGRAM_BOT_TOKEN", "1:a-token-that-was-revoked");
    let (code, said) = doctor(swapped).await;
    assert!(code != 0 && said.contains("check `app_token`"), "{said}");
    assert!(
        said.contains("getWebhookInfo") && !said.contains("was-revoked"),
        "{said}"
    );

    desk.slack
        .state()
        .scopes
        .retain(|scope| scope != "im:history");
    desk.telegram.state().webhook = "https://example.test/hook".to_owned();
    let (_, said) = doctor(desk.project()).await;
    assert!(
        said.contains("lacks the scopes im:history") && said.contains("deleteWebhook"),
        "{said}"
    );
}

#[tokio::test]
async fn no_token_is_shown_when_the_services_cannot_be_reached() {
    let desk = Desk::open().await;
    let (project, nowhere) = (desk.project(), format!("http://127.0.0.1:{}", free_port()));
    let config = project.read("agent.toml");
    let config = config.replace(
        &format!("{}\"", desk.slack.server.url),
        &format!("{nowhere}\""),
    );
    let config = config.replace(
        &format!("{}\"", desk.telegram.server.url),
        &format!("{nowhere}\""),
    );
    project.configure(&config);
    let daemon = project.env("NIGHTDESK_LOG", "trace").serve().await;
    for trigger in ["slack", "telegram"] {
        health(&daemon, trigger, "failing").await;
        assert_no_secret(&status_of(&daemon, trigger).await.to_string());
    }
    assert_no_secret(&daemon.log());
}

#[tokio::test]
async fn a_saved_event_can_be_tried() {
    let desk = Desk::open().await;
    let (project, events) = (
        desk.project(),
        desk.slack.events(SLACK_USER, "D1", None, "No. 1"),
    );
    project.write("event.json", events[0].to_string());
    let tried = project
        .cli(&["run", "slack", "--event", "event.json", "--dry-run"])
        .await;
    assert!(tried.stdout.contains("Seen 1."), "{tried:#?}");
    assert!(desk.slack.state().messages.is_empty());
}

#[test]
fn the_manifest_switches_on_sockets_buttons_and_direct_messages() {
    let app = manifest();
    assert_eq!(app["settings"]["socket_mode_enabled"], true);
    assert_eq!(app["settings"]["interactivity"]["is_enabled"], true);
    assert_eq!(app["features"]["app_home"]["messages_tab_enabled"], true);
    assert_eq!(
        app["features"]["app_home"]["messages_tab_read_only_enabled"],
        false
    );
}
