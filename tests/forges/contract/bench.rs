//! A forge, a client that reaches it through a `Front`, and an agent with all of its tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nightdesk_core::forge::ForgeKind;
use nightdesk_core::message::{Kind, Message, SendError};
use nightdesk_core::tool::{Output, ToolError};
use nightdesk_forges::{Forge, ForgeSettings, GitHubConfig, GitLabConfig, GiteaConfig};
use nightdesk_host::channel::{Channel, Outgoing, Sent};
use nightdesk_host::tool::RunContext;
use serde_json::{Value, from_value, json};

use crate::forges::agent::{Agent, file};
use crate::forges::front::Front;
use crate::forges::site::{Hook, Site};
use crate::support::TestEnvironment;

pub struct Bench<S: ?Sized = dyn Site> {
    pub front: Front,
    pub forge: Forge,
    pub agent: Agent,
    pub surroundings: TestEnvironment,
    runs: AtomicU64,
    pub site: S,
}

fn connect(kind: ForgeKind, table: Value, surroundings: &TestEnvironment) -> Forge {
    let settings: Box<dyn ForgeSettings> = match kind {
        ForgeKind::GitHub => Box::new(from_value::<GitHubConfig>(table).unwrap()),
        ForgeKind::Gitea => Box::new(from_value::<GiteaConfig>(table).unwrap()),
        ForgeKind::GitLab => Box::new(from_value::<GitLabConfig>(table).unwrap()),
    };
    settings.client(&surroundings.environment).unwrap()
}

impl<S: Site> Bench<S> {
    pub async fn on(site: S) -> Self {
        let (front, surroundings) = (Front::of(site.url()).await, TestEnvironment::new());
        let forge = connect(site.kind(), site.table(&front.server.url), &surroundings);
        let keys = json!({
            "repository": site.repository(),
            "checkout": true,
            "labels": ["bug", "area/ui kit", "unheard of"],
            "approve_pull_requests": true,
        });
        Self {
            agent: Agent::new(keys, &forge, &surroundings.environment),
            front,
            forge,
            surroundings,
            runs: AtomicU64::new(1),
            site,
        }
    }
}

impl<S: Site + ?Sized> Bench<S> {
    pub fn client_with_token(&self, token: &str) -> Forge {
        let mut table = self.site.table(&self.front.server.url);
        table["token"] = token.into();
        connect(self.site.kind(), table, &self.surroundings)
    }

    pub fn scheduled_run(&self) -> RunContext {
        let number = self.runs.fetch_add(1, Ordering::Relaxed);
        self.surroundings.run(number.into(), json!({}))
    }

    pub fn run(&self, hook: &Hook) -> RunContext {
        RunContext {
            event: Arc::new(hook.event(self.site.kind().key()).unwrap()),
            ..self.scheduled_run()
        }
    }

    /// A run whose checkout the agent has written these files in.
    pub async fn edited(&self, hook: &Hook, files: &[(&str, &str)]) -> RunContext {
        let run = self.run(hook);
        self.agent.prepare(&run).await;
        for (path, content) in files {
            std::fs::create_dir_all(file(&run, path).parent().unwrap()).unwrap();
            std::fs::write(file(&run, path), content).unwrap();
        }
        run
    }

    fn named(&self, tool: &str) -> String {
        format!("{}_{tool}", self.site.kind().key())
    }

    pub async fn call(
        &self,
        run: &RunContext,
        tool: &str,
        arguments: Value,
    ) -> Result<Output, ToolError> {
        self.agent.call(run, &self.named(tool), arguments).await
    }

    pub async fn text(&self, run: &RunContext, tool: &str, arguments: Value) -> String {
        self.call(run, tool, arguments).await.unwrap().text
    }

    pub async fn refuses(&self, run: &RunContext, tool: &str, arguments: Value, reason: &str) {
        self.agent
            .refuses(run, &self.named(tool), arguments, reason)
            .await;
    }

    /// Loses the answer to each of the call's writes once, calls until it succeeds, and then again.
    pub async fn despite_losses(&self, run: &RunContext, tool: &str, arguments: Value) -> String {
        self.front.lose_answers();
        if let Err(error) = self.call(run, tool, arguments.clone()).await {
            assert!(matches!(error, ToolError::Unknown(_)), "{error:?}");
            self.text(run, tool, arguments.clone()).await;
        }
        assert!(self.front.stop_losing() > 0);
        self.text(run, tool, arguments).await
    }

    /// One attempt of the channel's at a run's result.
    pub async fn deliver(&self, run: &RunContext, text: &str) -> Result<Sent, SendError> {
        let mut message = Message::new(Kind::Result, "Subject", text);
        message.origin.clone_from(&run.event.origin);
        let outgoing = Outgoing {
            id: &run.id.to_string(),
            created: run.event.time,
            message: &message,
            files: &[],
            has_buttons: false,
        };
        self.forge.send(&outgoing, 0).await
    }
}
