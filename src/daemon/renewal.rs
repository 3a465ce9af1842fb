//! Keeps the secrets that commands print fresh, for the parts that read theirs only when they are made.

use anyhow::Result;
use nightdesk_config::Config;
use nightdesk_control::app::App;
use nightdesk_core::outbox::alerts::Alert;
use nightdesk_host::setting::Setting;

/// The values with which the daemon's parts were made.
pub struct Renewal(Vec<(Setting, Option<String>)>);

impl Renewal {
    pub fn of(app: &App) -> Self {
        let wiring = app.wiring();
        let read = |setting: &Setting| (setting.clone(), app.environment.text(setting).ok());
        Self(held_commands(&wiring.config).map(read).collect())
    }

    /// Returns once a value has changed, so that the parts must be made anew.
    pub async fn change(&self, app: &App) {
        let (environment, commands) = (&app.environment, &app.environment.commands);
        if self.0.is_empty() {
            return std::future::pending().await;
        }
        loop {
            let due = self
                .0
                .iter()
                .filter_map(|(setting, _)| commands.due(setting));
            tokio::select! {
                () = app.decider.sleep_until(due.min()) => {}
                () = commands.refused() => {}
            }
            for (setting, _) in &self.0 {
                report(app, environment.refresh(setting).await).await;
            }
            if self
                .0
                .iter()
                .any(|(setting, old)| environment.text(setting).ok() != *old)
            {
                return;
            }
        }
    }
}

/// A model's key and an HTTP tool's headers are read for each request, and need no new part.
fn held_commands(config: &Config) -> impl Iterator<Item = &Setting> {
    config.references.iter().filter_map(|(path, setting)| {
        let path = Vec::from_iter(path.iter().map(String::as_str));
        let is_read_each_time = matches!(
            path[..],
            ["models", _, "api_key"] | ["tools", _, "headers", _]
        );
        (matches!(setting, Setting::Command { .. }) && !is_read_each_time).then_some(setting)
    })
}

/// One alert an hour, however often it fails.
pub async fn report(app: &App, outcome: Result<()>) {
    if let Err(error) = outcome {
        let text = format!("A secret was not renewed, and the old one stays in use: {error:#}");
        let alert = Alert::new("renewal", "A secret was not renewed", text);
        let until = app.now() + std::time::Duration::from_hours(1);
        let _ = app
            .decider
            .apply(|facts, env| alert.clone().raise_once(Some(until), facts, env))
            .await;
    }
}
