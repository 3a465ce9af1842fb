//! The agents and triggers that the tests run. Each agent has a trigger of its own name.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use nightdesk_core::gate::Gate;
use nightdesk_core::job::ToolInfo;
use nightdesk_core::keys;
use nightdesk_core::layout::Layout;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::policy::{
    AgentPolicy, ChannelPolicy, DaemonPolicy, Deliver, Hooks, LastingWorkspace, ModelPolicy, OnNew,
    Policy, TriggerPolicy,
};
use nightdesk_core::run::{Limits, Window};
use nightdesk_core::template::{Condition, Template};
use nightdesk_core::tool::own::Own;
use nightdesk_core::tool::{Reach, SideEffect, ToolPolicy};
use nightdesk_core::units::Period;
use nightdesk_core::usage::{Price, Usd};
use serde_json::json;

pub const LIMITS: Limits = Limits {
    steps: 3,
    time: Period::seconds(30),
    tokens: 500_000,
    usd: Some(Usd(1_000_000_000)),
    tokens_per_day: 20_000_000,
    usd_per_day: None,
    continuations: 2,
    follow_ups: 1,
    depth: 2,
    checks: 2,
};

const OWN_TOOLS: [Own; 6] = [
    Own::Finish,
    Own::Plan,
    Own::AskUser,
    Own::FollowUp,
    Own::Attach,
    Own::Delegate,
];

pub fn tools() -> Vec<ToolInfo> {
    let tool = |(name, effect, reach): (&str, _, _)| ToolInfo {
        spec: ToolSpec {
            name: name.to_owned(),
            description: String::new(),
            parameters: json!({ "type": "object" }),
        },
        policy: ToolPolicy::new(effect, reach),
        is_deferred: false,
        answers_sender: false,
    };
    let tools = [
        ("pay", SideEffect::Once, Reach::Outside),
        ("fetch", SideEffect::Read, Reach::Outside),
        ("recall", SideEffect::Read, Reach::Outside),
        ("search", SideEffect::Read, Reach::Workspace),
        ("write_file", SideEffect::Idempotent, Reach::Workspace),
    ];
    tools.map(tool).into()
}

pub fn policy() -> Policy {
    let agents = agents();
    let channel = ChannelPolicy {
        signature: None,
        answers_sender: false,
        reaches: Arc::new(|_| true),
        takes_every_result: false,
        responders: Vec::new(),
        hears_presses: false,
        subject: None,
        sends_output: false,
    };
    let channels = ["results", "public", "staff", "approvers", "operator"];
    let own_triggers = agents.keys().map(|name| (name.clone(), trigger(name)));
    Policy {
        triggers: own_triggers.chain(desk_triggers()).collect(),
        agents,
        models: named([
            ("wide", model(100_000, None)),
            ("short", model(6_000, None)),
            ("scarce", model(100_000, Some(1))),
        ]),
        channels: named(channels.map(|name| (name, channel.clone()))),
        tools: BTreeMap::new(),
        people: Default::default(),
        daemon: DaemonPolicy {
            workers: 4,
            backlog: 1_000,
            limits: Default::default(),
            retention: Duration::from_hours(1),
            alerts: list(&["operator"]),
            alert_window: Duration::from_mins(10),
            alert_after: Duration::from_mins(10),
            retry_deliveries_for: Duration::from_secs(5),
            shutdown_grace: Duration::ZERO,
            max_workspace: None,
            public_url: None,
            time_zone: TimeZone::UTC,
        },
        layout: |_| Layout::default(),
        holds_quote: |_, _| false,
    }
}

fn agents() -> BTreeMap<String, AgentPolicy> {
    let locked = |lock: &str, delegates| AgentPolicy {
        lock: Some(lock.to_owned()),
        ..agent(delegates)
    };
    let steps = json!([
        { "name": "read", "agent": "helper", "prompt": "{{ event.payload.text }}" },
        { "name": "sum", "agent": "helper", "prompt": "{{ steps.read.text }}" },
        { "name": "pay", "tool": "pay", "arguments": { "order": 0 } },
    ]);
    named([
        ("desk", agent(&["helper"])),
        ("helper", agent(&[])),
        ("judge", agent(&[])),
        (
            "reviewed",
            AgentPolicy {
                reviewer: Some("judge".to_owned()),
                ..agent(&[])
            },
        ),
        // Each of this pair holds the lock that the other's sub-agent needs.
        ("left", locked("x", &["needs_x", "needs_y"])),
        ("right", locked("y", &["needs_x"])),
        ("needs_x", locked("x", &[])),
        ("needs_y", locked("y", &[])),
        (
            "workflow",
            AgentPolicy {
                model: None,
                steps: serde_json::from_value(steps).unwrap(),
                ..agent(&["helper"])
            },
        ),
        (
            "keeper",
            AgentPolicy {
                model: Some("short".to_owned()),
                workspace: Some(LastingWorkspace {
                    path: "shelf".into(),
                    taint: keys::taint("shelf"),
                }),
                ..agent(&[])
            },
        ),
        (
            "slow",
            AgentPolicy {
                model: Some("scarce".to_owned()),
                ..agent(&[])
            },
        ),
        (
            "thrifty",
            AgentPolicy {
                limits: Limits {
                    tokens_per_day: 15_000,
                    ..LIMITS
                },
                ..agent(&["helper"])
            },
        ),
    ])
}

fn agent(delegates: &[&str]) -> AgentPolicy {
    let own = OWN_TOOLS.map(|own| own.spec().clone());
    let granted = tools().into_iter().map(|tool| tool.spec).chain(own.clone());
    AgentPolicy {
        is_connected: true,
        model: Some("wide".to_owned()),
        delegates: list(delegates),
        gate: Gate::new(granted.map(|spec| spec.name).collect()),
        own_tools: own.into(),
        allow_untrusted: list(&["write_file"]),
        approvers: list(&["approvers"]),
        wait_for_people: Some(Duration::from_hours(3)),
        limits: LIMITS,
        hooks: Hooks {
            before_run: list(&["hook"]),
            ..Hooks::default()
        },
        ..AgentPolicy::default()
    }
}

fn desk_triggers() -> BTreeMap<String, TriggerPolicy> {
    let checked = || TriggerPolicy {
        precheck: list(&["precheck"]),
        ..trigger("desk")
    };
    let draft = |channel: &str| Deliver {
        feedback: false,
        channel: channel.to_owned(),
        text: Some(Template(format!("For {channel}: {{{{ run.text }}}}"))),
        ask: Some(nightdesk_core::policy::AskFirst::Table(Default::default())),
        when: None,
    };
    named([
        (
            "unthreaded",
            TriggerPolicy {
                thread: None,
                ..trigger("desk")
            },
        ),
        (
            "steer",
            TriggerPolicy {
                on_new: OnNew::Steer,
                ..checked()
            },
        ),
        (
            "replace",
            TriggerPolicy {
                on_new: OnNew::Replace,
                ..trigger("desk")
            },
        ),
        (
            "debounce",
            TriggerPolicy {
                debounce: Some(Period::seconds(60)),
                ..checked()
            },
        ),
        (
            "drafts",
            TriggerPolicy {
                on_new: OnNew::Steer,
                deliver: vec![draft("public"), draft("staff")],
                ..trigger("desk")
            },
        ),
    ])
}

fn trigger(agent: &str) -> TriggerPolicy {
    TriggerPolicy {
        agent: agent.to_owned(),
        prompt: Some(Template("{{ event.payload.text }}".to_owned())),
        thread: Some(Template("{{ event.payload.thread }}".to_owned())),
        trusted: Some(Condition::Expression("event.payload.trusted".to_owned())),
        deliver: vec![Deliver {
            channel: "results".to_owned(),
            ..Deliver::default()
        }],
        ..TriggerPolicy::default()
    }
}

fn model(context: u64, concurrency: Option<usize>) -> ModelPolicy {
    ModelPolicy {
        window: Window {
            context,
            max_output: 500,
        },
        price: Some(Price {
            input: 1.0,
            cached: None,
            cache_write: None,
            output: 1.0,
            long: None,
        }),
        concurrency,
        ..ModelPolicy::default()
    }
}

fn named<T>(items: impl IntoIterator<Item = (&'static str, T)>) -> BTreeMap<String, T> {
    items
        .into_iter()
        .map(|(name, item)| (name.to_owned(), item))
        .collect()
}

fn list(names: &[&str]) -> Vec<String> {
    names.iter().map(|name| (*name).to_owned()).collect()
}
