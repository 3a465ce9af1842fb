//! `status`

use anyhow::Result;
use nightdesk_control::admin::report::ReportQuery;
use nightdesk_control::admin::{AgentSpend, Overview, TriggerStatus};
use nightdesk_core::people::HELD;
use nightdesk_core::report::Report;

use super::{Invocation, print};

pub async fn show(cli: &Invocation) -> Result<()> {
    let overview: Overview = cli.client().await?.get("status", &()).await?;
    cli.out.either(&overview, || {
        let sections = [
            summary(&overview),
            triggers(&overview.triggers),
            troubles(&overview),
            spend(&overview.spend),
        ];
        sections
            .into_iter()
            .filter(|section| !section.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n")
    });
    Ok(())
}

fn summary(overview: &Overview) -> String {
    let Overview {
        version,
        backlog,
        approvals,
        pending_deliveries,
        dead_deliveries,
        queued_alerts,
        ..
    } = overview;
    let daemon = match overview.daemon {
        Some(addresses) => format!("nightdesk {version} listens on {}.", addresses.listen),
        None => "No daemon is running here.".to_owned(),
    };
    let runs: Vec<String> = overview
        .runs
        .iter()
        .map(|(status, count)| format!("{count} {status}"))
        .collect();
    let oldest = overview
        .oldest_queued
        .map(|since| format!(", the oldest queued since {}", print::time(since)));
    let held = overview.held.then(|| format!("\n{HELD}"));
    let held = held.unwrap_or_default();
    let alerts = match queued_alerts {
        0 => String::new(),
        count => format!("\nAlerts:     {count} gathered for a digest"),
    };
    format!(
        "{daemon}{held}\n\n\
         Runs:       {}\n\
         Backlog:    {backlog}{}\n\
         Approvals:  {approvals} waiting for a person\n\
         Deliveries: {pending_deliveries} pending, {dead_deliveries} dead{alerts}",
        runs.join(", "),
        oldest.unwrap_or_default()
    )
}

fn triggers(triggers: &[TriggerStatus]) -> String {
    let row = |trigger: &TriggerStatus| {
        let health = &trigger.health;
        let [contact, event, next] =
            [health.last_contact, health.last_event, trigger.next_fire].map(print::time);
        [
            trigger.name.clone(),
            trigger.kind.clone(),
            health.health.to_string(),
            contact,
            event,
            next,
        ]
    };
    let header = [
        "TRIGGER",
        "TYPE",
        "HEALTH",
        "LAST GOOD CONTACT",
        "LAST EVENT",
        "NEXT FIRE",
    ];
    print::table(header, triggers.iter().map(row), "No triggers.")
}

fn troubles(overview: &Overview) -> String {
    let mut lines = Vec::from_iter(
        overview
            .store_error
            .iter()
            .map(|error| format!("The store is failing: {error}")),
    );
    for model in &overview.models {
        lines.push(format!(
            "The model {} is paused since {}: {}",
            model.name,
            print::time(model.since),
            model.error
        ));
    }
    for pause in &overview.paused {
        lines.push(format!(
            "Paused since {}: {}, by {}",
            print::time(pause.since),
            pause.target,
            pause.by
        ));
    }
    for TriggerStatus {
        name,
        health,
        rejections,
        ..
    } in &overview.triggers
    {
        lines.extend(
            health
                .error
                .iter()
                .map(|error| format!("{name} is {}: {error}", health.health)),
        );
        lines.extend(rejections.iter().map(|one| {
            format!(
                "{name} started no run at {}: {}",
                print::time(one.time),
                one.reason
            )
        }));
    }
    let lines = lines.iter().map(|line| print::inline(line));
    lines.collect::<Vec<_>>().join("\n")
}

fn spend(agents: &[AgentSpend]) -> String {
    let row = |spend: &AgentSpend| {
        let cost = spend.usd_per_day.map_or_else(
            || spend.usd.to_string(),
            |limit| format!("{} of {limit}", spend.usd),
        );
        [
            spend.agent.clone(),
            format!("{} of {}", spend.tokens, spend.tokens_per_day),
            cost,
        ]
    };
    print::table(
        ["AGENT", "TOKENS TODAY (UTC)", "COST"],
        agents.iter().map(row),
        "",
    )
}

pub async fn report(cli: &Invocation, query: &ReportQuery) -> Result<()> {
    let report: Report = cli.client().await?.get("report", query).await?;
    cli.out
        .either(&report, || report.text().replace("```\n", ""));
    Ok(())
}
