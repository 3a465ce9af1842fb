//! `[triggers.NAME]`

use std::path::PathBuf;

use nightdesk_core::forge::ForgeKind;
use nightdesk_core::outbox::RunView;
use nightdesk_core::permission::Permission;
use nightdesk_core::problems::Problems;
use nightdesk_core::template::{Condition, Template};
use nightdesk_core::units::Period;
use nightdesk_host::headers::{self, Settings};
use nightdesk_triggers::chat::{SlackConfig, TelegramConfig};
use nightdesk_triggers::mail::MailConfig;
use nightdesk_triggers::schedule::{ScheduleConfig, Surroundings};
use nightdesk_triggers::webhook::WebhookConfig;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Config;
use super::choices::check_choices;
use super::names::Names;
use super::outputs::{check_fields, check_has_output, check_status};
use nightdesk_core::policy::{Deliver, FailureNotice, OnNew, RateLimit};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct TriggerConfig {
    #[serde(flatten)]
    pub kind: TriggerKind,
    /// The agent that works on each event.
    agent: Option<String>,
    /// A workflow, in place of an agent.
    workflow: Option<String>,
    /// Only events for which this holds start a run.
    pub when: Option<Condition>,
    /// The agent's task. Default: the event, rendered compactly.
    pub prompt: Option<Template>,
    /// Whether no stranger wrote the event. Default: true for a plain schedule, otherwise false.
    pub trusted: Option<Condition>,
    /// Whose memories and past runs these are, for events that name no sender themselves.
    pub sender: Option<Template>,
    /// Runs with the same text here share history and go in order. Default: the event's conversation.
    pub thread: Option<Template>,
    /// What a new event in a busy thread does. Default: "queue".
    #[serde(default)]
    pub on_new: OnNew,
    /// A run waits this long, and takes in the further events of its thread.
    pub debounce: Option<Period>,
    /// A command run before any model call: exit 0 goes on, and a silent exit 1 skips the run.
    #[serde(default)]
    pub precheck: Vec<String>,
    /// Environment variables for `precheck` and `discover`, whose values may be secrets. Default: only PATH, HOME, TZ and the locale.
    #[serde(default)]
    pub env: Settings,
    /// The folder in which `precheck` and `discover` run. Default: the config file's.
    pub cwd: Option<PathBuf>,
    /// The least permission that the sender needs on the event's repository.
    pub min_permission: Option<Permission>,
    /// Events beyond these numbers are recorded as skipped runs. Mail waits for room, unless it is a loop.
    #[serde(default)]
    rate_limit: RateLimit,
    /// An alert is raised when no event has come for this long.
    pub expect_every: Option<Period>,
    /// Where results go: a channel's name, or `{ channel, when, text, ask, feedback }`.
    #[serde(default)]
    deliver: Vec<DeliverEntry>,
    /// What the sender is told when a run fails, or false for nothing. It sees `run` and `event`. Default: a short apology in English.
    pub failure_notice: Option<FailureNotice>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum TriggerKind {
    /// Signed HTTP requests.
    Webhook(Box<WebhookConfig>),
    /// A crontab line.
    Schedule(Box<ScheduleConfig>),
    /// An IMAP mailbox.
    Mail(Box<MailConfig>),
    /// A Slack app, through Socket Mode.
    Slack(Box<SlackConfig>),
    /// A Telegram bot, by polling.
    Telegram(Box<TelegramConfig>),
}

impl TriggerKind {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Webhook(_) => "webhook",
            Self::Schedule(_) => "schedule",
            Self::Mail(_) => "mail",
            Self::Slack(_) => "slack",
            Self::Telegram(_) => "telegram",
        }
    }

    /// A chat service gives each message to only one of a bot's readers.
    fn reads_same_bot_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Slack(own), Self::Slack(other)) => own.app_token == other.app_token,
            (Self::Telegram(own), Self::Telegram(other)) => own.token == other.token,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
enum DeliverEntry {
    Channel(String),
    Table(Deliver),
}

impl TriggerConfig {
    /// The agent or workflow.
    pub fn agent(&self) -> &str {
        self.agent
            .as_ref()
            .or(self.workflow.as_ref())
            .map_or("", String::as_str)
    }

    /// A schedule runs its `discover` command itself.
    pub(super) fn share_surroundings(&mut self, private: &[PathBuf]) {
        if let TriggerKind::Schedule(schedule) = &mut self.kind {
            schedule.surroundings = Surroundings {
                env: self.env.clone(),
                cwd: self.cwd.clone().unwrap_or_default(),
                private: private.to_vec(),
            };
        }
    }

    pub fn answers_caller(&self) -> bool {
        matches!(&self.kind, TriggerKind::Webhook(webhook) if webhook.wait.is_some())
    }

    pub fn deliver(&self) -> Vec<Deliver> {
        let entry = |entry: &DeliverEntry| match entry {
            DeliverEntry::Table(table) => table.clone(),
            DeliverEntry::Channel(name) => Deliver {
                channel: name.clone(),
                ..Deliver::default()
            },
        };
        self.deliver.iter().map(entry).collect()
    }

    pub fn trusted(&self) -> Condition {
        let is_plain_schedule =
            matches!(&self.kind, TriggerKind::Schedule(schedule) if !schedule.discovers());
        self.trusted
            .clone()
            .unwrap_or(Condition::Always(is_plain_schedule))
    }

    /// With the caps that stop two robots from answering each other for ever.
    pub fn rate_limit(&self) -> RateLimit {
        let mut limit = self.rate_limit;
        match &self.kind {
            TriggerKind::Mail(_) => {
                limit.per_sender = limit.per_sender.or(Some(20));
                limit.mail_loop = limit.per_thread.or(limit.per_sender);
            }
            _ if self.forge().is_some() => limit.per_thread = limit.per_thread.or(Some(20)),
            _ => {}
        }
        limit
    }

    fn forge(&self) -> Option<ForgeKind> {
        match &self.kind {
            TriggerKind::Webhook(webhook) => webhook.forge(),
            _ => None,
        }
    }

    pub(super) fn check(&self, config: &Config, names: &Names, problems: &mut Problems) {
        match &self.kind {
            TriggerKind::Webhook(webhook) => webhook.check(problems),
            TriggerKind::Schedule(schedule) => schedule.check(problems),
            TriggerKind::Mail(mail) => mail.check(problems),
            TriggerKind::Slack(slack) => slack.check(problems),
            TriggerKind::Telegram(telegram) => telegram.check(problems),
        }
        let mut readers = config.triggers.iter();
        if let Some((name, first)) = readers.find(|(_, it)| it.kind.reads_same_bot_as(&self.kind))
            && !std::ptr::eq(first, self)
        {
            problems.at("type").error(format!(
                "the trigger `{name}` reads the same bot, and each message would reach only one of them; give each its own bot"
            ));
        }
        match (&self.agent, &self.workflow) {
            (Some(agent), None) => {
                problems
                    .at("agent")
                    .require_known("agent", agent, &names.agents)
            }
            (None, Some(flow)) => {
                problems
                    .at("workflow")
                    .require_known("workflow", flow, &names.workflows)
            }
            _ => problems.error("it needs exactly one of `agent` and `workflow`"),
        }
        for (key, condition) in [("when", &self.when), ("trusted", &self.trusted)] {
            condition
                .iter()
                .for_each(|condition| condition.check(&["event"], &mut problems.at(key)));
        }
        for (key, template) in [
            ("prompt", &self.prompt),
            ("thread", &self.thread),
            ("sender", &self.sender),
        ] {
            template
                .iter()
                .for_each(|template| template.check(&["event"], &mut problems.at(key)));
        }
        if let Some(FailureNotice::Text(notice)) = &self.failure_notice {
            notice.check(RunView::VARIABLES, &mut problems.at("failure_notice"));
        }
        headers::check_variable_names(self.env.keys(), &mut problems.at("env"));
        let discovers = matches!(&self.kind, TriggerKind::Schedule(it) if it.discovers());
        if !self.env.is_empty() && self.precheck.is_empty() && !discovers {
            (problems.at("env")).warning("has no effect without `precheck` or `discover`");
        }
        let joins_runs = self.on_new == OnNew::Steer || self.debounce.is_some();
        if self.answers_caller() && joins_runs {
            problems.at("wait").error("each caller needs a run of its own, so it takes no `debounce` and no `on_new = \"steer\"`");
        }
        if self.workflow.is_some() && joins_runs {
            problems.at("workflow").error("a workflow works on one event, so it takes no `debounce` and no `on_new = \"steer\"`");
        }
        if self.workflow.is_some() && self.prompt.is_some() {
            (problems.at("prompt"))
                .warning("no step of a workflow sees it, so it only gives the run its title");
        }
        if self.min_permission.is_some() {
            let mut problems = problems.at("min_permission");
            let forge = self.forge();
            if forge.is_none() {
                problems.error(r#"it needs `verify = "github"`, "gitea", "forgejo" or "gitlab""#);
            } else if let Some(forge) = forge.filter(|it| !names.forges.contains(it)) {
                problems.error(format!("it needs a [{}] table", forge.key()));
            } else if self.on_new != OnNew::Queue || self.debounce.is_some() {
                problems.error("it is checked when a run starts, so events cannot join or replace runs: drop `on_new` and `debounce`");
            }
        }
        self.check_owner(config, problems);
        let schema = config
            .agents
            .get(self.agent())
            .and_then(|agent| config.output_of(agent));
        let check_output = |template: &Template, problems: &mut Problems| {
            check_fields(&template.paths(), "run.output", schema, problems);
            check_choices(template, "run.output", schema, problems);
        };
        for (index, entry) in self.deliver().iter().enumerate() {
            let mut problems = problems.at("deliver");
            let mut problems = problems.at(index);
            problems.require_known("channel", &entry.channel, &names.channels);
            let forge = config
                .channels
                .get(&entry.channel)
                .and_then(|it| it.forge());
            if let Some(forge) = forge.filter(|forge| self.forge() != Some(*forge)) {
                problems.error(format!(
                    "the channel `{}` comments where an event from {forge} came from, and this trigger gets none; \
                     name another channel, or give the agent the tool `{}_comment`",
                    entry.channel,
                    forge.key()
                ));
            }
            if let Some(when) = &entry.when {
                when.check(RunView::VARIABLES, &mut problems.at("when"));
                if let Some(agent) = config.agents.get(self.agent()) {
                    check_has_output(&when.paths(), agent, config, &mut problems.at("when"));
                }
                check_status(when, &mut problems.at("when"));
                check_output(&when.as_template(), &mut problems.at("when"));
            }
            if let Some(review) = entry.review() {
                let mut problems = problems.at("ask");
                review.check(RunView::VARIABLES, &mut problems);
                if let Some(when) = &review.when {
                    check_output(&when.as_template(), &mut problems);
                }
            }
            if entry.feedback {
                check_feedback_link(&entry.channel, config, &mut problems.at("feedback"));
            }
            if let Some(text) = &entry.text {
                text.check(RunView::VARIABLES, &mut problems.at("text"));
                check_output(text, &mut problems.at("text"));
            }
            if let Some(subject) = config
                .channel(&entry.channel)
                .and_then(|channel| channel.subject())
            {
                check_output(subject, &mut problems);
            }
        }
    }

    /// A memory needs an owner, or one person's would be shown to the next.
    fn check_owner(&self, config: &Config, problems: &mut Problems) {
        let (names_senders, is_from_outside) = match &self.kind {
            TriggerKind::Mail(_) | TriggerKind::Slack(_) | TriggerKind::Telegram(_) => (true, true),
            TriggerKind::Webhook(webhook) => (webhook.names_senders(), true),
            TriggerKind::Schedule(schedule) => (false, schedule.discovers()),
        };
        if names_senders && self.sender.is_some() {
            problems
                .at("sender")
                .error("these events name their own, verified sender; leave it out");
        }
        if names_senders || !is_from_outside || self.sender.is_some() || self.thread.is_some() {
            return;
        }
        for name in config.team(self.agent()) {
            let permissions = &config.agents[name].permissions;
            if permissions
                .recall
                .keeps_memories_apart(&permissions.listed())
            {
                problems.at("agent").error(format!(
                    "`{name}` remembers things, and nothing says whose they are. Give this trigger a `sender`, such as \
                     \"{{{{ event.payload.user }}}}\", or a `thread`; or give the agent `memory = \"agent\"` to share them with everyone"
                ));
            }
        }
    }
}

fn check_feedback_link(channel: &str, config: &Config, problems: &mut Problems) {
    if config.daemon.public_url.is_none() {
        problems.error("the link needs a `public_url` in [daemon]");
    }
    if config
        .channel(channel)
        .is_some_and(|it| it.answers_sender())
    {
        problems.error(format!(
            "the channel `{channel}` answers the event's sender, and the link is for your own people"
        ));
    }
}
