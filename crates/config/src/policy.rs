//! Puts the config into the terms of the core.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use nightdesk_core::event::Event;
use nightdesk_core::gate::Gate;
use nightdesk_core::keys;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::policy::{
    AgentPolicy, ChannelPolicy, DaemonPolicy, DeclaredTool, LastingWorkspace, Policy, Source,
    TriggerPolicy,
};
use nightdesk_core::tool::Reach;
use nightdesk_core::tool::own::Own;
use nightdesk_tools::declared::ToolConfig;
use serde_json::{Value, json};
use strum::VariantArray;

use super::{AgentConfig, ChannelConfig, Config, TriggerConfig, TriggerKind};

/// No agent is connected yet, and what has to be read from elsewhere is blank.
pub fn policy(config: &Config) -> Policy {
    fn each<T, P>(
        section: &BTreeMap<String, T>,
        policy: impl Fn(&T) -> Option<P>,
    ) -> BTreeMap<String, P> {
        section
            .iter()
            .filter_map(|(name, table)| Some((name.clone(), policy(table)?)))
            .collect()
    }
    let daemon = &config.daemon;
    Policy {
        agents: each(&config.agents, |table| Some(agent(table, config))),
        triggers: each(&config.triggers, |table| Some(trigger(table))),
        models: each(&config.models, |table| Some(table.policy())),
        channels: each(&config.channels, |table| channel(table, config)),
        tools: each(&config.tools, |table| {
            Some(Arc::new(Declared(table.clone())) as _)
        }),
        people: super::people::people(config),
        daemon: DaemonPolicy {
            workers: daemon.workers,
            backlog: daemon.backlog,
            limits: daemon.limits,
            retention: daemon.retention.0,
            alerts: daemon.alerts.clone(),
            alert_window: daemon.alert_window.0,
            alert_after: daemon.alert_after.0,
            retry_deliveries_for: daemon.retry_deliveries_for.0,
            shutdown_grace: daemon.shutdown_grace.0,
            max_workspace: None,
            public_url: None,
            time_zone: TimeZone::system(),
        },
        layout: nightdesk_triggers::layout::of,
        holds_quote: nightdesk_triggers::mail::message::history::holds,
    }
}

fn agent(agent: &AgentConfig, config: &Config) -> AgentPolicy {
    let (permissions, gate) = (&agent.permissions, gate(agent));
    let own = Own::VARIANTS.iter().filter(|own| gate.grants(own.name()));
    let read = Vec::from_iter(
        permissions
            .recall
            .folders()
            .map(|path| config.dir().join(path)),
    );
    let overlaps = |written: &LastingWorkspace| {
        read.iter()
            .any(|read| read.starts_with(&written.path) || written.path.starts_with(read))
    };
    let authors = config
        .agents
        .values()
        .filter_map(|other| workspace(other, config))
        .filter(overlaps);
    AgentPolicy {
        is_connected: false,
        instructions: String::new(),
        model: agent.model().map(str::to_owned),
        steps: agent.steps.clone(),
        is_single_call: agent.is_single_call,
        output: agent.output.clone(),
        examples: agent.examples,
        check: agent.check.clone(),
        is_confined: permissions.sandbox.reach() == Reach::Workspace,
        reviewer: agent.reviewer.clone(),
        review: agent.review.clone(),
        delegates: agent.delegates.clone(),
        own_tools: own.map(|own| own_spec(*own, agent, config)).collect(),
        gate,
        ask: permissions
            .ask
            .iter()
            .map(|ask| (ask.tool().clone(), ask.review()))
            .collect(),
        allow_untrusted: permissions.allow_untrusted.clone(),
        approvers: permissions.approvers.clone(),
        wait_for_people: permissions.wait_for_people.map(|it| it.0),
        limits: permissions.limits,
        workspace: workspace(agent, config),
        reads_from: authors.map(|written| written.taint).collect(),
        rollback: permissions.rollback,
        checks_out: permissions.repository.checks_out(),
        lock: config.lock_of(agent),
        hooks: permissions.hooks.clone(),
    }
}

pub fn gate(agent: &AgentConfig) -> Gate {
    let permissions = &agent.permissions;
    let implied = permissions
        .recall
        .offers()
        .into_iter()
        .chain(permissions.repository.offers());
    let mut granted = permissions.listed();
    granted.extend(
        implied
            .filter(|offer| offer.implied)
            .map(|offer| offer.name),
    );
    granted.extend((!agent.is_single_call).then(|| Own::Finish.name().to_owned()));
    granted.retain(|name| name != Own::Delegate.name());
    granted.extend((!agent.delegates.is_empty()).then(|| Own::Delegate.name().to_owned()));
    Gate::new(granted)
}

fn workspace(agent: &AgentConfig, config: &Config) -> Option<LastingWorkspace> {
    let path = config.dir().join(agent.permissions.workspace.as_ref()?);
    let written: PathBuf = path
        .strip_prefix(config.dir())
        .unwrap_or(&path)
        .components()
        .collect();
    Some(LastingWorkspace {
        taint: keys::taint(written.display()),
        path,
    })
}

fn own_spec(own: Own, agent: &AgentConfig, config: &Config) -> ToolSpec {
    let mut spec = own.spec().clone();
    if own == Own::Delegate {
        spec.parameters["properties"]["agent"]["enum"] = json!(agent.delegates);
        for name in &agent.delegates {
            if let Some(description) = config
                .agents
                .get(name)
                .and_then(|other| other.description.as_ref())
            {
                spec.description += &format!("\n- {name}: {description}");
            }
        }
    }
    spec
}

pub fn trigger(trigger: &TriggerConfig) -> TriggerPolicy {
    TriggerPolicy {
        agent: trigger.agent().to_owned(),
        source: match &trigger.kind {
            TriggerKind::Webhook(_) => Source::Webhook,
            TriggerKind::Slack(_) | TriggerKind::Telegram(_) => Source::Chat,
            TriggerKind::Mail(mail) => Source::Mailbox {
                files_by_outcome: mail.files_by_outcome(),
            },
            TriggerKind::Schedule(schedule) => {
                let slots = schedule.fire_times(Timestamp::now(), 1).unwrap_or_default();
                Source::Schedule {
                    discovers: schedule.discovers(),
                    takes_backlog: schedule.backlog,
                    time_zone: slots.first().map(|slot| slot.time_zone().clone()),
                }
            }
        },
        when: trigger.when.clone(),
        prompt: trigger.prompt.clone(),
        trusted: trigger.trusted.clone(),
        sender: trigger.sender.clone(),
        thread: trigger.thread.clone(),
        on_new: trigger.on_new,
        debounce: trigger.debounce,
        precheck: trigger.precheck.clone(),
        cwd: trigger.cwd.clone(),
        answers_caller: trigger.answers_caller(),
        min_permission: trigger.min_permission,
        rate_limit: trigger.rate_limit(),
        expect_every: trigger.expect_every,
        deliver: trigger.deliver(),
        failure_notice: trigger.failure_notice.clone(),
    }
}

fn channel(channel: &ChannelConfig, config: &Config) -> Option<ChannelPolicy> {
    let (settings, table, forges) = (
        channel.settings(&config.forges)?,
        channel.clone(),
        config.forges.clone(),
    );
    Some(ChannelPolicy {
        answers_sender: settings.answers_sender(),
        reaches: Arc::new(move |origin| {
            table.settings(&forges).is_some_and(|it| it.reaches(origin))
        }),
        takes_every_result: channel.forge().is_some(),
        responders: settings.responders(),
        subject: settings.subject().cloned(),
        signature: settings.signature().map(str::to_owned),
        sends_output: matches!(channel, ChannelConfig::Webhook(_)),
        hears_presses: config
            .triggers
            .values()
            .any(|it| match (channel, &it.kind) {
                (ChannelConfig::Slack(slack), TriggerKind::Slack(_)) => slack.is_bot(),
                (ChannelConfig::Telegram(_), TriggerKind::Telegram(_)) => true,
                _ => false,
            }),
    })
}

struct Declared(ToolConfig);

impl DeclaredTool for Declared {
    fn binding(&self, event: &Event) -> Value {
        self.0.binding(event)
    }

    fn bound(&self, event: &Event) -> Value {
        self.0.bound(event)
    }

    fn require_values(&self, arguments: &Value, event: &Event) -> Result<(), String> {
        self.0.require_values(arguments, event)
    }

    fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.window()?.next_opening(now)
    }
}
