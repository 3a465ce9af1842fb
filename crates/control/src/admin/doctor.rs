//! Tries each model, source, channel and agent's tools, without sending anything.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::Json;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, join_all};
use nightdesk_config::{Config, TriggerKind};
use nightdesk_core::run::skip;
use nightdesk_core::step::offered_tools;
use nightdesk_core::tool::own::Own;
use nightdesk_engine::Components;
use nightdesk_models::{Rehearsal, Rehearsed};
use nightdesk_tools::mcp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sandbox_trial::{self, Remarks};
use super::{Reply, Shared};
use crate::app::triggers::{Connected, connect};
use crate::app::{App, Need, Wiring};
use nightdesk_core::event::Event;
use nightdesk_core::intake::task;
use nightdesk_triggers::mail::{MailConfig, Survey};

const PATIENCE: Duration = Duration::from_mins(1);
/// Two calls to each of an agent's models, on a server that may take one at a time.
const REHEARSAL_PATIENCE: Duration = Duration::from_mins(5);
/// A checkout, its `setup` and a `check`.
const COMMANDS_PATIENCE: Duration = Duration::from_mins(15);

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Examination {
    /// Its table in the config, such as `models.default`.
    pub part: String,
    /// What is wrong and how to mend it; absent if all is well.
    pub problem: Option<String>,
    /// What may be wrong, although nothing failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
    /// For a mailbox, what would happen to each of its newest mails, and what to change. For
    /// an agent, how its `setup` and `check` fared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
}

pub async fn examine(app: Shared) -> Reply<Vec<Examination>> {
    let (wiring, app) = (app.wiring(), &app.0);
    let (config, environment) = (&wiring.config, &app.environment);
    let mut probes: Vec<(String, BoxFuture<Result<()>>)> = Vec::new();
    // An embedding model cannot chat; the tools that use it try it.
    let embeds = |name: &str| {
        config
            .agents
            .values()
            .any(|agent| agent.permissions.recall.embedding_model() == Some(name))
    };
    for (name, model) in config.models.iter().filter(|(name, _)| !embeds(name)) {
        probes.push((
            format!("models.{name}"),
            async move { model.connect(environment)?.probe().await }.boxed(),
        ));
    }
    let mut mailboxes = Vec::new();
    for (name, trigger) in &config.triggers {
        if let TriggerKind::Mail(mail) = &trigger.kind {
            mailboxes.push(examine_mailbox(app, name, mail).boxed());
            continue;
        }
        let probe = async move {
            match connect(app, name, &trigger.kind)? {
                Connected::Source(source) => source.probe().await,
                Connected::Hook(_) => Ok(()),
            }
        };
        probes.push((format!("triggers.{name}"), probe.boxed()));
    }
    for name in config.channels.keys() {
        let probe = async move {
            let channel = config
                .channel(name)
                .context("it needs its forge's table")?
                .connect(environment)?;
            channel.probe().await
        };
        probes.push((format!("channels.{name}"), probe.boxed()));
    }
    for table in config.forges.all() {
        let forge = table.client(environment);
        probes.push((
            table.kind().key().to_owned(),
            async move { forge?.probe().await }.boxed(),
        ));
    }
    for name in config.agents.keys().filter(|name| !name.contains('.')) {
        probes.push((
            format!("agents.{name}"),
            probe_tools(app, config, name).boxed(),
        ));
    }
    let examine = |(part, probe)| async move {
        Examination {
            part,
            problem: in_time(app, PATIENCE, probe).await.err(),
            ..Examination::default()
        }
    };
    let others = join_all(probes.into_iter().map(examine));
    let (mut found, mailboxes) = tokio::join!(others, join_all(mailboxes));
    found.extend(mailboxes);
    for (part, outcome) in rehearse_all(app, config, &found).await {
        found.retain(|one| one.part != part);
        found.push(Examination {
            part,
            problem: outcome.clone().err(),
            doubt: outcome.ok().flatten(),
            details: Vec::new(),
        });
    }
    examine_sandboxes(app, config, &mut found).await;
    Ok(Json(found))
}

/// One agent at a time, as a `setup` or a `check` may keep the machine busy.
async fn examine_sandboxes(app: &App, config: &Config, found: &mut Vec<Examination>) {
    let mask = |text: String| app.environment.secrets.mask(&text).into_owned();
    for one in found.iter_mut().filter(|one| one.problem.is_none()) {
        let Some(name) = one.part.strip_prefix("agents.") else {
            continue;
        };
        let trial = sandbox_trial::commands(app, config, name).boxed();
        match in_time(app, COMMANDS_PATIENCE, trial).await {
            Ok(Remarks { doubt, details }) => {
                let doubts = one.doubt.take().into_iter().chain(doubt.map(mask));
                one.doubt = doubts.reduce(|first, second| format!("{first}; {second}"));
                one.details.extend(details.into_iter().map(mask));
            }
            Err(problem) => one.problem = Some(problem),
        }
    }
    if let Some(Remarks { doubt, details }) = sandbox_trial::namespaces(config).await {
        found.push(Examination {
            part: "sandbox".to_owned(),
            problem: None,
            doubt,
            details,
        });
    }
}

async fn examine_mailbox(app: &App, name: &str, mail: &MailConfig) -> Examination {
    let (policy, environment) = (app.wiring().components.policy.clone(), &app.environment);
    let is_wanted = |event: &Event| task::is_wanted(&policy.triggers[name], event) != Ok(false);
    let survey = async { Ok(Survey::of(&mail.mailbox(name, environment)?, is_wanted).await?) };
    let (survey, problem) = match in_time(app, PATIENCE, survey).await {
        Ok(survey) => (
            survey,
            mail.connect(name, environment)
                .err()
                .map(|error| error.to_string()),
        ),
        Err(problem) => (Survey::default(), Some(problem)),
    };
    let has_advice = !survey.advice.is_empty() && mail.authenticate;
    let advice = survey
        .advice
        .iter()
        .map(|advice| format!("Advice: {advice}."));
    let details = survey.mails.into_iter().chain(advice);
    Examination {
        part: format!("triggers.{name}"),
        problem,
        doubt: has_advice.then(|| "its settings may not suit its newest mail".to_owned()),
        details: details
            .map(|line| environment.secrets.mask(&line).into_owned())
            .collect(),
    }
}

async fn in_time<T>(
    app: &App,
    patience: Duration,
    probe: impl Future<Output = Result<T>>,
) -> Result<T, String> {
    let outcome = tokio::time::timeout(patience, probe).await;
    let seconds = patience.as_secs();
    let outcome =
        outcome.unwrap_or_else(|_| Err(anyhow!("it gave no answer in {seconds} seconds")));
    outcome.map_err(|error| {
        app.environment
            .secrets
            .mask(&format!("{error:#}"))
            .into_owned()
    })
}

/// Each agent's part, with its problem or its doubt. What has failed already is left out.
async fn rehearse_all(
    app: &App,
    config: &Config,
    found: &[Examination],
) -> Vec<(String, Result<Option<String>, String>)> {
    let has_failed = |part: &str| {
        found
            .iter()
            .any(|one| one.part == part && one.problem.is_some())
    };
    let mut rehearsals = Vec::new();
    for (name, agent) in &config.agents {
        let part = format!("agents.{name}");
        let mut models = agent
            .model()
            .map(|model| config.model_chain(model))
            .unwrap_or_default();
        if !models.is_empty() && !has_failed(&part) {
            models.retain(|model| !has_failed(&format!("models.{model}")));
            let rehearsal = rehearse(app, config, name, models).boxed();
            rehearsals.push(async { (part, in_time(app, REHEARSAL_PATIENCE, rehearsal).await) });
        }
    }
    join_all(rehearsals).await
}

/// Gives each of the models the agent's own tools and `output`, and returns any doubt.
async fn rehearse(
    app: &App,
    config: &Config,
    name: &str,
    models: Vec<&str>,
) -> Result<Option<String>> {
    if models.is_empty() {
        return Ok(Some("it was not tried, as its model has failed".to_owned()));
    }
    let components = connected(app, config, name)?;
    let (agent, (tools, error)) = (
        &components.policy.agents[name],
        components.tools(name).await,
    );
    error.map_or(Ok(()), Err)?;
    let mut tools = offered_tools(
        agent,
        &Vec::from_iter(tools.iter().map(Components::describe)),
    );
    let (mut output, mut doubt) = (agent.output.clone(), None);
    if output.is_some() && skip::has_no_tools(&tools) {
        tools.clear();
        output = output.as_ref().map(skip::widened);
    }
    let tool = tools.iter().find(|tool| tool.name != Own::Finish.name());
    for model in models {
        let settings = &config.models[model];
        let rehearsal = Rehearsal {
            tools: &tools,
            tool: tool.or(tools.first()),
            output: output.as_ref(),
            max_output: settings.max_output(),
        };
        let rehearsed = rehearsal.with(&*settings.connect(&app.environment)?).await;
        let rehearsed =
            rehearsed.with_context(|| format!("its tools and `output` on models.{model}"))?;
        if let Some(tool) = tool.filter(|_| rehearsed == Rehearsed::WithoutCall) {
            let asked = &tool.name;
            doubt = Some(format!(
                "models.{model} did not call `{asked}` when asked to; does it support tools?"
            ));
        }
    }
    Ok(doubt)
}

fn connected(app: &App, config: &Config, name: &str) -> Result<Components> {
    match &app.wiring().components {
        components if components.agents.contains_key(name) => Ok(components.clone()),
        _ => Ok(Wiring::connect(
            config.clone(),
            Need::Agent(name),
            &app.environment,
            &app.store,
        )?
        .components),
    }
}

async fn probe_tools(app: &App, config: &Config, name: &str) -> Result<()> {
    let components = connected(app, config, name)?;
    for toolset in &components.agents[name].toolsets {
        toolset.probe().await?;
    }
    let (at_hand, mut missing) = (
        components.tools(name).await.0,
        config.agents[name].permissions.listed(),
    );
    missing.retain(|tool| {
        mcp::server_of(tool).is_some()
            && !tool.ends_with('*')
            && !at_hand.iter().any(|other| other.spec().name == *tool)
    });
    anyhow::ensure!(
        missing.is_empty(),
        "its MCP server has no tool {}",
        missing.join(", ")
    );
    Ok(())
}
