//! The part of `doctor` that tries the machine's namespaces, and an agent's `setup` and `check`.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use nightdesk_config::{AgentConfig, Config};
use nightdesk_core::event::Event;
use nightdesk_core::id::RunId;
use nightdesk_core::run::Audience;
use nightdesk_core::tool::{Reach, Reader};
use nightdesk_core::usage::Usage;
use nightdesk_host::tool::{Budget, RunContext};
use nightdesk_tools::sandbox::{Machine, SHELL, Sandbox, Trial, TrialFolder};
use serde_json::json;

use crate::app::{App, Need, Wiring};

/// What was found, short of a problem.
#[derive(Default)]
pub struct Remarks {
    pub doubt: Option<String>,
    pub details: Vec<String>,
}

/// `None` if no agent would use namespaces.
pub async fn namespaces(config: &Config) -> Option<Remarks> {
    let wants_them = |agent: &AgentConfig| {
        let permissions = &agent.permissions;
        let runs_commands = permissions.listed().iter().any(|tool| tool == SHELL)
            || !agent.check.is_empty()
            || !permissions.repository.setup().is_empty();
        runs_commands && permissions.sandbox.wants_namespaces()
    };
    config.agents.values().find(|agent| wants_them(agent))?;
    let Err(why) = Sandbox::try_namespaces().await else {
        return Some(Remarks::default());
    };
    let advice = Machine::this().advice().into_iter();
    let cause = [format!("Cause: {why:#}.")].into_iter();
    Some(Remarks {
        doubt: Some(
            "commands run without namespaces, so they have no /tmp, /dev/shm, /proc, terminals, \
             UDP or Unix sockets, and test suites that need those fail"
                .to_owned(),
        ),
        details: (cause.chain(advice.map(|step| format!("Advice: {step}.")))).collect(),
    })
}

pub async fn commands(app: &App, config: &Config, name: &str) -> Result<Remarks> {
    let (agent, mut remarks) = (&config.agents[name], Remarks::default());
    let (permissions, repository) = (&agent.permissions, &agent.permissions.repository);
    let (setup, check) = (repository.setup(), &agent.check);
    if setup.is_empty() && check.is_empty() {
        return Ok(remarks);
    }
    let sandbox = (permissions.sandbox).connect(&app.environment, &config.private_paths())?;
    let folder = TrialFolder::new()?;

    let lacks_files = repository.checks_out() && !repository.names_one();
    if lacks_files && !setup.is_empty() {
        let found = sandbox.find_program(setup, &folder).await;
        found.context("`setup`")?;
        let why = "`setup` was not run, as the agent has no `repository` to try it on.";
        remarks.details.push(why.to_owned());
    } else if repository.checks_out() && !lacks_files {
        check_out(app, config, name, &folder).await?;
        (remarks.details).extend(setup.first().map(|_| "`setup` passed.".to_owned()));
    }
    if check.is_empty() {
        return Ok(remarks);
    }

    let obstacle = match permissions.sandbox.reach() {
        _ if lacks_files => Some("the agent has no `repository` to try it on"),
        Reach::Workspace => None,
        _ => Some("its sandbox reaches beyond the workspace"),
    };
    if let Some(why) = obstacle {
        let found = sandbox.find_program(check, &folder).await;
        found.context("`check`")?;
        (remarks.details).push(format!("`check` was not run, as {why}."));
        return Ok(remarks);
    }
    if let Some(lasting) = &permissions.workspace {
        folder
            .copy(&app.environment.path(lasting), &sandbox)
            .await?;
    }
    let is_agents_work = check[0].contains('/') && !check[0].starts_with('/');
    match sandbox.try_command(check, &folder).await {
        Ok(Trial::Passed) => remarks.details.push("`check` passed.".to_owned()),
        Ok(Trial::Failed(how)) => remarks.details.push(format!(
            "`check` ran, with no answer and none of the agent's work, and failed: {how}"
        )),
        Ok(Trial::Hindered(how)) => remarks.doubt = Some(format!("`check` failed: {how}")),
        // The agent may be meant to write the program.
        Err(error) if is_agents_work => remarks.doubt = Some(format!("`check`: {error:#}")),
        Err(error) => return Err(error.context("`check`")),
    }
    Ok(remarks)
}

/// Starts as a run does whose event names no commit, which includes `setup`.
async fn check_out(app: &App, config: &Config, name: &str, folder: &TrialFolder) -> Result<()> {
    let mut config = config.clone();
    // Of all that gets ready for a run, only the checkout is wanted.
    if let Some(agent) = config.agents.get_mut(name) {
        // The forge's tools say which forge the repository is on.
        let offers = agent.permissions.repository.offers();
        let is_forges = |tool: &String| offers.iter().any(|offer| offer.name == *tool);
        agent.permissions.tools.retain(is_forges);
        agent.permissions.ask.retain(|ask| is_forges(ask.tool()));
        agent.permissions.recall = Default::default();
    }
    let wiring = Wiring::connect(config, Need::Agent(name), &app.environment, &app.store)?;
    let now = app.environment.clock.now();
    let run = RunContext {
        id: RunId(0),
        agent: name.to_owned(),
        event: Arc::new(Event::new(
            "doctor".to_owned(),
            "doctor",
            "doctor",
            now,
            json!({}),
        )),
        workspace: folder.workspace.clone(),
        untrusted: true,
        audience: Audience::default(),
        reader: Reader::Workflow,
        budget: Arc::new(NoBudget),
    };
    for toolset in &wiring.components.agents[name].toolsets {
        toolset.prepare(&run, "").await?;
    }
    Ok(())
}

#[derive(Debug)]
struct NoBudget;

#[async_trait]
impl Budget for NoBudget {
    async fn reserve(&self, _: Usage) -> Result<()> {
        bail!("a trial may not call a model")
    }

    async fn correct(&self, _: Usage, _: Usage) -> Result<()> {
        Ok(())
    }
}
