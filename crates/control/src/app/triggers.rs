//! Connects one trigger to its intake.

use std::sync::Arc;

use anyhow::Result;
use nightdesk_config::TriggerKind;
use nightdesk_host::source::Source;
use nightdesk_triggers::webhook::Hook;

use super::App;

pub enum Connected {
    Hook(Box<Hook>),
    Source(Arc<dyn Source>),
}

/// Reads the trigger's secrets, and starts nothing.
pub fn connect(app: &App, name: &str, kind: &TriggerKind) -> Result<Connected> {
    let environment = &app.environment;
    Ok(match kind {
        TriggerKind::Webhook(webhook) => Connected::Hook(Box::new(Hook::connect(
            name,
            webhook,
            environment,
            app.intake(name),
        )?)),
        TriggerKind::Schedule(schedule) => Connected::Source(schedule.connect(name, environment)?),
        TriggerKind::Mail(mail) => Connected::Source(mail.connect(name, environment)?),
        TriggerKind::Slack(slack) => Connected::Source(slack.connect(name, environment)?),
        TriggerKind::Telegram(bot) => Connected::Source(bot.connect(name, environment)?),
    })
}
