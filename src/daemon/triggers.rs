//! The running triggers, replaced as a set at each reload.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use nightdesk_config::Config;
use nightdesk_control::app::triggers::{Connected, connect};
use nightdesk_control::app::{App, SetupError};
use nightdesk_host::source::Source;
use nightdesk_triggers::webhook::Hooks;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::leader;

pub(super) fn connect_all(
    app: &Arc<App>,
    config: &Config,
) -> Result<Vec<(String, Connected)>, SetupError> {
    let (mut all, mut errors) = (Vec::new(), Vec::new());
    for (name, trigger) in &config.triggers {
        match connect(app, name, &trigger.kind) {
            Ok(connected) => all.push((name.clone(), connected)),
            Err(error) => errors.push(format!("triggers.{name}: {error:#}")),
        }
    }
    if errors.is_empty() {
        Ok(all)
    } else {
        Err(SetupError(anyhow!(errors.join("\n"))))
    }
}

pub(super) struct Triggers {
    pub hooks: Hooks,
    sources: JoinSet<()>,
    stop: CancellationToken,
}

impl Triggers {
    pub fn start(app: &Arc<App>, connected: Vec<(String, Connected)>) -> Self {
        let mut triggers = Self {
            hooks: Hooks::new(Vec::new()),
            sources: JoinSet::new(),
            stop: CancellationToken::new(),
        };
        let sources = triggers.set_hooks(connected);
        triggers.watch(app, sources);
        triggers
    }

    /// The old sources end first, so that a mailbox never has two readers.
    pub async fn replace(&mut self, app: &Arc<App>, connected: Vec<(String, Connected)>) {
        let sources = self.set_hooks(connected);
        std::mem::take(&mut self.stop).cancel();
        while self.sources.join_next().await.is_some() {}
        self.watch(app, sources);
    }

    pub async fn stop(mut self) {
        self.hooks.stop_waiting();
        self.stop.cancel();
        while self.sources.join_next().await.is_some() {}
    }

    /// Gives back those that are not hooks.
    fn set_hooks(&self, connected: Vec<(String, Connected)>) -> Vec<(String, Arc<dyn Source>)> {
        let (mut hooks, mut sources) = (Vec::new(), Vec::new());
        for (name, trigger) in connected {
            match trigger {
                Connected::Hook(hook) => hooks.push(*hook),
                Connected::Source(source) => sources.push((name, source)),
            }
        }
        self.hooks.replace(hooks);
        sources
    }

    fn watch(&mut self, app: &Arc<App>, sources: Vec<(String, Arc<dyn Source>)>) {
        for (name, source) in sources {
            self.sources
                .spawn(leader::watch(app.clone(), name, source, self.stop.clone()));
        }
    }
}
