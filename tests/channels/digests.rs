//! Alerts that go out at most once a day.

use std::time::Duration;

use nightdesk_control::app::{App, Need};
use nightdesk_core::message::Message;
use nightdesk_core::outbox::alerts;
use nightdesk_core::secrets::Secrets;
use nightdesk_host::intake::Intake;

use crate::support::model::FakeModel;
use crate::support::{Project, Server, TestClock};

#[tokio::test]
async fn what_is_turned_away_is_told_at_once_and_then_in_one_alert_a_day() {
    let (model, ops) = (
        FakeModel::script(Vec::new()).await,
        Server::answering("").await,
    );
    let project = Project::basic(&model, &ops, "", "");
    let config = nightdesk_config::load(&project.path("agent.toml"))
        .unwrap()
        .config;
    let clock = TestClock::at("2026-05-04T08:00Z");
    let app = App::open(
        config,
        Need::Trigger("hook"),
        Secrets::default(),
        clock.clone(),
    )
    .await
    .unwrap();
    let intake = app.intake("hook");
    let mut told = Vec::new();
    for hour in 0..=24 {
        if hour < 15 {
            intake
                .turn_away(&format!("invoice {hour}."), None)
                .await
                .unwrap();
        }
        let due = async |channel| {
            app.store
                .claim_deliveries(channel, 100)
                .await
                .unwrap()
                .deliveries
        };
        app.sender().fan_out(due(alerts::QUEUE).await).await;
        for delivery in due("ops").await {
            told.push((hour, delivery.message.parse::<Message>().unwrap().text));
        }
        clock.advance(Duration::from_hours(1));
    }
    let [(0, first), (24, daily)] = &told[..] else {
        panic!("{told:?}");
    };
    assert!(first.contains("invoice 0."), "{first}");
    assert!(
        (1..15).all(|hour| daily.contains(&format!("invoice {hour}."))),
        "{daily}"
    );
}
