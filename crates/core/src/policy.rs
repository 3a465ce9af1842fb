//! The config in force, in the terms that decisions need. A reload replaces it whole.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::event::{Event, Origin};
use crate::gate::{Gate, is_named};
use crate::layout::Layout;
use crate::model::ToolSpec;
use crate::permission::Permission;
use crate::person::People;
use crate::review::{Draw, Reason, Review, SPOT_CHECK};
use crate::run::{Allowance, Limits, SharedLimits, Window, WorkflowStep};
use crate::store::Key;
use crate::template::{Condition, Scope, Template};
use crate::units::Period;
use crate::usage::{Price, Usage};

/// An output limit that every model takes. No call asks for less, however little its run has left.
pub const MODEST_OUTPUT: u64 = 4096;

pub struct Policy {
    pub agents: BTreeMap<String, AgentPolicy>,
    pub triggers: BTreeMap<String, TriggerPolicy>,
    pub models: BTreeMap<String, ModelPolicy>,
    pub channels: BTreeMap<String, ChannelPolicy>,
    pub tools: BTreeMap<String, Arc<dyn DeclaredTool>>,
    pub people: People,
    pub daemon: DaemonPolicy,
    /// From the triggers, which know each service's format.
    pub layout: fn(&Event) -> Layout,
    /// From the triggers too: whether these texts hold all that a mail quotes.
    pub holds_quote: fn(&[String], &str) -> bool,
}

impl Policy {
    /// The model, then its fallback, and so on.
    pub fn model_chain(&self, first: &str) -> Vec<String> {
        let chain = chain(first, |name| self.models.get(name)?.fallback.as_deref());
        chain.into_iter().map(str::to_owned).collect()
    }

    /// What channels add to their messages, and what a reply may therefore quote.
    pub fn signatures(&self) -> impl Iterator<Item = String> {
        self.channels
            .values()
            .filter_map(|channel| channel.signature.clone())
    }

    /// The channels of those who decide for this agent.
    pub fn approvers(&self, agent: &str) -> &[String] {
        self.agents.get(agent).map_or(&[], |it| &it.approvers)
    }

    /// What the `when` of an `ask` entry sees. A bound argument has the value that will be sent.
    pub fn scope_of_call(&self, tool: &str, arguments: &Value, event: &Event) -> Scope {
        let mut all = arguments.as_object().cloned().unwrap_or_default();
        if let Value::Object(bound) = self.bound(tool, event) {
            all.extend(bound);
        }
        event.scope().with("args", &all)
    }

    /// All of a call that the model does not choose, or null if there is nothing.
    pub fn bound(&self, tool: &str, event: &Event) -> Value {
        (self.tools.get(tool)).map_or(Value::Null, |tool| tool.bound(event))
    }

    /// Why one of the agents `above` a run has a person approve this call. Handing work to a
    /// sub-agent or another workflow must not get round `ask`.
    pub fn reason_to_ask_above(
        &self,
        above: &[String],
        tool: &str,
        scope: &dyn Fn() -> Scope,
        draw: Draw,
    ) -> Option<&'static str> {
        let mut agents = above.iter().filter_map(|name| self.agents.get(name));
        Some(
            match agents.find_map(|it| it.ask_rule(tool, scope, draw))? {
                Reason::Rule => {
                    "the `ask` list of an agent or workflow above this run names this tool"
                }
                Reason::Chance => SPOT_CHECK,
            },
        )
    }

    /// The agent, and every agent that a run of it can start.
    pub fn team<'a>(&'a self, head: &'a str) -> impl Iterator<Item = &'a AgentPolicy> {
        let team = team(head, |name| Some(self.agents.get(name)?.helpers()));
        team.into_iter().map(|name| &self.agents[name])
    }
}

/// Follows `next` from `first`, until it ends or comes round.
pub fn chain<'a>(first: &'a str, next: impl Fn(&str) -> Option<&'a str>) -> Vec<&'a str> {
    let (mut chain, mut coming) = (Vec::new(), Some(first));
    while let Some(name) = coming.filter(|name| !chain.contains(name)) {
        chain.push(name);
        coming = next(name);
    }
    chain
}

/// All that can be reached from `head`. `helpers` gives `None` for a name that does not exist.
pub fn team<'a, I>(head: &'a str, helpers: impl Fn(&str) -> Option<I>) -> BTreeSet<&'a str>
where
    I: Iterator<Item = &'a String>,
{
    let (mut team, mut unseen) = (BTreeSet::new(), vec![head]);
    while let Some(name) = unseen.pop() {
        if let Some(more) = helpers(name).filter(|_| team.insert(name)) {
            unseen.extend(more.map(String::as_str));
        }
    }
    team
}

#[derive(Clone, Debug)]
pub struct DaemonPolicy {
    pub workers: usize,
    pub backlog: u64,
    pub limits: SharedLimits,
    pub retention: Duration,
    pub alerts: Vec<String>,
    pub alert_window: Duration,
    pub alert_after: Duration,
    pub retry_deliveries_for: Duration,
    pub shutdown_grace: Duration,
    /// Set if other nodes share the store: the largest workspace that follows its run to them.
    pub max_workspace: Option<usize>,
    /// Without a slash at its end.
    pub public_url: Option<String>,
    pub time_zone: TimeZone,
}

#[derive(Default)]
pub struct AgentPolicy {
    /// False if this process has not connected the agent's tools, and so cannot work for it.
    pub is_connected: bool,
    pub instructions: String,
    /// `None` for a workflow.
    pub model: Option<String>,
    pub steps: Vec<WorkflowStep>,
    /// A workflow's model call.
    pub is_single_call: bool,
    pub output: Option<Value>,
    /// How many examples a run is shown at most.
    pub examples: usize,
    pub check: Vec<String>,
    /// Its commands reach nothing but the workspace.
    pub is_confined: bool,
    pub reviewer: Option<String>,
    /// The tools whose calls the reviewer sees first.
    pub review: Vec<String>,
    pub delegates: Vec<String>,
    pub gate: Gate,
    /// The specs of the harness's own tools that it is granted.
    pub own_tools: Vec<ToolSpec>,
    pub ask: Vec<(String, Review)>,
    pub allow_untrusted: Vec<String>,
    pub approvers: Vec<String>,
    /// `None` leaves it to the agent above.
    pub wait_for_people: Option<Duration>,
    pub limits: Limits,
    pub workspace: Option<LastingWorkspace>,
    /// The taint of each lasting workspace that holds some of its knowledge or skills.
    pub reads_from: Vec<Key>,
    pub rollback: bool,
    pub checks_out: bool,
    pub lock: Option<String>,
    pub hooks: Hooks,
}

impl AgentPolicy {
    /// Why the config has a person approve this call, if it does.
    /// `is_risky`: the run is untrusted, and the call can do harm.
    pub fn reason_to_ask(
        &self,
        tool: &str,
        scope: &dyn Fn() -> Scope,
        is_risky: bool,
        draw: Draw,
    ) -> Option<&'static str> {
        match self.ask_rule(tool, scope, draw) {
            Some(Reason::Rule) => return Some("the agent's `ask` list names this tool"),
            Some(Reason::Chance) => return Some(SPOT_CHECK),
            None => {}
        }
        (is_risky && !is_named(&self.allow_untrusted, tool))
            .then_some("the run has read untrusted text, and this call changes something")
    }

    fn ask_rule(&self, tool: &str, scope: &dyn Fn() -> Scope, draw: Draw) -> Option<Reason> {
        let mut rules = self.ask.iter().filter(|(name, _)| is_named([name], tool));
        rules.find_map(|(_, review)| review.reason(scope, draw))
    }

    pub(crate) fn helpers(&self) -> impl Iterator<Item = &String> {
        self.delegates.iter().chain(&self.reviewer)
    }
}

#[derive(Clone, Debug)]
pub struct LastingWorkspace {
    pub path: PathBuf,
    /// The same on every node, and for all agents that name this folder.
    pub taint: Key,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hooks {
    /// Sees each run's `task` before any model does.
    pub before_run: Vec<String>,
    /// Sees each call's `arguments` before the gate does.
    pub before_tool: Vec<String>,
    /// Sees each call's `result` before the journal and the model do.
    pub after_tool: Vec<String>,
    /// Sees the `text` of each result, notice and question before it is sent.
    pub before_deliver: Vec<String>,
    /// The folder that they run in. Default: the config file's.
    pub cwd: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct TriggerPolicy {
    pub agent: String,
    pub source: Source,
    pub when: Option<Condition>,
    pub prompt: Option<Template>,
    /// As it is written. See [`Self::trusts`].
    pub trusted: Option<Condition>,
    pub sender: Option<Template>,
    pub thread: Option<Template>,
    pub on_new: OnNew,
    pub debounce: Option<Period>,
    pub precheck: Vec<String>,
    /// Where `precheck` runs, if not in the config file's folder.
    pub cwd: Option<PathBuf>,
    /// Whether whoever posts an event may wait for its result.
    pub answers_caller: bool,
    pub min_permission: Option<Permission>,
    pub rate_limit: RateLimit,
    pub expect_every: Option<Period>,
    pub deliver: Vec<Deliver>,
    pub failure_notice: Option<FailureNotice>,
}

#[derive(Clone, Debug, Default)]
pub enum Source {
    #[default]
    Webhook,
    Schedule {
        discovers: bool,
        /// Whether the items that were there at its first look start runs too.
        takes_backlog: bool,
        time_zone: Option<TimeZone>,
    },
    Mailbox {
        files_by_outcome: bool,
    },
    Chat,
}

impl TriggerPolicy {
    /// Whether it is known that no stranger wrote the event.
    pub fn trusts(&self, event: &Event) -> bool {
        match &self.trusted {
            _ if event.is_unverified() => false,
            None => matches!(
                self.source,
                Source::Schedule {
                    discovers: false,
                    ..
                }
            ),
            Some(Condition::Always(answer)) => *answer,
            Some(condition) => condition.known(&event.scope()) == Some(true),
        }
    }
}

/// What the sender is told when a run fails: a template, or false for nothing.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum FailureNotice {
    IsSent(bool),
    Text(Template),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnNew {
    /// It waits for its turn.
    #[default]
    Queue,
    /// It joins the current run at its next checkpoint.
    Steer,
    /// It cancels the thread's unfinished runs.
    Replace,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
pub struct RateLimit {
    /// Events per window, from all senders together. Default: no limit.
    pub runs: Option<u32>,
    /// Events per window from one sender. Default: 20 for mail, otherwise no limit.
    pub per_sender: Option<u32>,
    /// Events per window in one thread. Default: 20 for a forge, `per_sender` for mail, otherwise no limit.
    pub per_thread: Option<u32>,
    /// Default: "1h".
    pub window: Option<Period>,
    /// More mails per window than this in one conversation are a loop. Others wait for room.
    #[serde(skip)]
    pub mail_loop: Option<u32>,
}

impl RateLimit {
    pub fn window(&self) -> Period {
        self.window.unwrap_or(Period::seconds(60 * 60))
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Deliver {
    /// The channel's name.
    pub channel: String,
    /// The result is sent only if this holds. It sees `run` and `event`.
    pub when: Option<Condition>,
    /// What is sent. It sees `run` and `event`. Default: the agent's answer.
    pub text: Option<Template>,
    /// Whether it is held as a draft, for a person to approve, edit or drop: true, a condition that sees `run` and `event`, or `{ when, share }`. Default: false.
    pub ask: Option<AskFirst>,
    /// Whether it ends in a link with which its readers can rate it. Default: false.
    #[serde(default)]
    pub feedback: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum AskFirst {
    When(Condition),
    Table(Review),
}

impl Deliver {
    /// `None` if no result is ever held.
    pub fn review(&self) -> Option<Review> {
        match self.ask.clone()? {
            AskFirst::When(Condition::Always(false)) => None,
            AskFirst::When(when) => Some(Review {
                when: Some(when),
                share: None,
            }),
            AskFirst::Table(review) => Some(review),
        }
    }

    pub fn may_ask(&self) -> bool {
        self.review().is_some()
    }
}

#[derive(Clone, Debug, Default)]
pub struct ModelPolicy {
    pub window: Window,
    /// The config sets `max_output`, so it is asked for whatever the run has left.
    pub has_fixed_output: bool,
    pub price: Option<Price>,
    pub fallback: Option<String>,
    /// How many calls may be under way at once, on this node.
    pub concurrency: Option<usize>,
    /// The types of files that it takes.
    pub media_types: Vec<&'static str>,
}

impl ModelPolicy {
    pub fn takes(&self, media_type: &str) -> bool {
        self.media_types.contains(&media_type)
    }

    pub fn cost(&self, input_tokens: u64, output_tokens: u64) -> Usage {
        let usage = Usage {
            input_tokens,
            output_tokens,
            ..Usage::default()
        };
        Usage {
            usd: self
                .price
                .map(|price| price.of(&usage, 0))
                .unwrap_or_default(),
            ..usage
        }
    }

    /// A call reserves its whole output, so it asks for no more than a quarter of its `room`.
    pub fn max_output_within(&self, input_tokens: u64, room: Allowance) -> u64 {
        if self.has_fixed_output {
            return self.window.max_output;
        }
        let affordable = self.price.zip(room.usd).map(|(price, usd)| {
            let [.., output_rate] = price.rates(input_tokens);
            let dollars = f64::from(usd) - f64::from(self.cost(input_tokens, 0).usd);
            (dollars * 1e6 / output_rate) as u64
        });
        let left = room.tokens.saturating_sub(input_tokens);
        let share = (left.min(affordable.unwrap_or(left)) / 4).max(MODEST_OUTPUT);
        self.window.max_output.min(share)
    }
}

/// Whether a message about an event from there has anywhere to go.
pub type Reaches = Arc<dyn Fn(Option<&Origin>) -> bool + Send + Sync>;

#[derive(Clone)]
pub struct ChannelPolicy {
    /// It has no destination of its own, and answers where the event came from.
    pub answers_sender: bool,
    pub reaches: Reaches,
    /// It is handed a result even where `reaches` is false, and finds a place for it or fails.
    pub takes_every_result: bool,
    /// Who may answer a request by replying, written like an event's `sender`.
    pub responders: Vec<String>,
    pub subject: Option<Template>,
    /// What it adds below each message.
    pub signature: Option<String>,
    /// A result's `output` goes out beside its text.
    pub sends_output: bool,
    /// It can show buttons, and a trigger reads the presses on them.
    pub hears_presses: bool,
}

/// The rules in a tool's own table. None does any I/O.
pub trait DeclaredTool: Send + Sync {
    /// All that a call takes from `event`, or null if it takes nothing.
    fn binding(&self, event: &Event) -> Value;

    /// The same with the config's own `bind` values: all that the model does not choose.
    fn bound(&self, event: &Event) -> Value;

    /// Fails, in words for the model, if the call would be refused for a value that `event` lacks.
    fn require_values(&self, arguments: &Value, event: &Event) -> Result<(), String>;

    /// When its `window` opens, or `None` if it may be called now.
    fn next_opening(&self, now: Timestamp) -> Option<Timestamp>;
}
