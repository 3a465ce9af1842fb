//! Commands for trying a config out.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::Arc;

use anyhow::Result;
use jiff::{Timestamp, ZonedDateTime};
use nightdesk_config::{Config, Difference, TriggerKind};
use nightdesk_control::admin::Examination;
use nightdesk_control::api_error::ApiError;
use nightdesk_control::app::{self, Need};
use nightdesk_host::clock::SystemClock;
use serde_json::json;

use super::args::ScheduleOptions;
use super::client::Client;
use super::{Failed, Invocation, print};
use nightdesk_core::problems::Problem;
use nightdesk_triggers::mail::MailConfig;

pub fn check(cli: &Invocation, upgrade: bool) -> Result<()> {
    let mut loaded = nightdesk_config::load(&cli.file).inspect_err(|findings| {
        if cli.out.is_json() {
            cli.out.either(
                &json!({ "valid": false, "problems": findings.list }),
                String::new,
            );
        }
    })?;
    let environment = app::environment(&loaded.config, cli.secrets.clone(), Arc::new(SystemClock))?;
    for (path, setting) in loaded.config.references.clone() {
        if let Err(error) = environment.text(&setting) {
            loaded.warn(&path, format!("{error:#}; `serve` will need it"));
        }
    }
    if upgrade || app::data_dir::is_from_last_release(&environment.data_dir) {
        loaded.warn_of_changes();
    }
    let (config, warnings) = (&loaded.config, &loaded.warnings);
    let mut schedules = BTreeMap::new();
    for (name, trigger) in &config.triggers {
        if matches!(trigger.kind, TriggerKind::Schedule(_)) {
            schedules.insert(name, fire_times(config, name, Timestamp::now(), 3)?);
        }
    }
    let fires: BTreeMap<_, Vec<_>> = schedules
        .iter()
        .map(|(name, times)| (name, times.iter().map(rfc3339).collect()))
        .collect();
    cli.out.either(
        &json!({ "valid": true, "problems": warnings.list, "schedules": fires }),
        || {
            let mut text = if warnings.list.is_empty() {
                String::new()
            } else {
                format!("{warnings}\n")
            };
            for (name, times) in &schedules {
                let _ = writeln!(
                    text,
                    "{name} fires next on {}",
                    times
                        .iter()
                        .map(with_weekday)
                        .collect::<Vec<_>>()
                        .join(", ")
                );
            }
            text + &format!("{} is valid.", cli.file.display())
        },
    );
    Ok(())
}

pub fn schedule(cli: &Invocation, options: &ScheduleOptions) -> Result<()> {
    let after = options.after.unwrap_or_else(Timestamp::now);
    let times = fire_times(
        &cli.config()?,
        &options.trigger,
        after,
        options.count.into(),
    )?;
    let exact: Vec<String> = times.iter().map(rfc3339).collect();
    cli.out.either(&exact, || {
        times.iter().map(|time| with_weekday(time) + "\n").collect()
    });
    Ok(())
}

fn fire_times(
    config: &Config,
    name: &str,
    after: Timestamp,
    count: usize,
) -> Result<Vec<ZonedDateTime>> {
    match config.triggers.get(name).map(|trigger| &trigger.kind) {
        Some(TriggerKind::Schedule(schedule)) => schedule.fire_times(after, count),
        Some(other) => {
            Err(ApiError::usage(format!("`{name}` is a {}, not a schedule", other.name())).into())
        }
        None => Err(ApiError::unknown("trigger", name, config.triggers.keys()).into()),
    }
}

fn rfc3339(time: &ZonedDateTime) -> String {
    time.timestamp()
        .display_with_offset(time.offset())
        .to_string()
}

fn with_weekday(time: &ZonedDateTime) -> String {
    time.strftime("%A %Y-%m-%d %H:%M:%S %Z").to_string()
}

pub async fn doctor(cli: &Invocation) -> Result<()> {
    let is_tolerated = |problem: &Problem| problem.message == MailConfig::LACKS_AUTHSERV_ID;
    let config = nightdesk_config::load_despite(&cli.file, is_tolerated)?.config;
    let client = Client::open(config, Need::Nothing, cli.secrets.clone()).await?;
    let found: Vec<Examination> = client.post("doctor", &()).await?;
    let line = |Examination {
                    part,
                    problem,
                    doubt,
                    details,
                }: &Examination| {
        let verdict = match (problem, doubt) {
            (Some(problem), _) => format!("FAILED  {part}: {problem}\n"),
            (None, Some(doubt)) => format!("unsure  {part}: {doubt}\n"),
            (None, None) => format!("ok      {part}\n"),
        };
        details.iter().fold(verdict, |text, detail| {
            format!("{text}          {}\n", print::inline(detail))
        })
    };
    cli.out.either(&found, || found.iter().map(line).collect());
    Ok(found
        .iter()
        .all(|one| one.problem.is_none())
        .then_some(())
        .ok_or(Failed)?)
}

pub async fn reload(cli: &Invocation) -> Result<()> {
    let Some(client) = Client::of_daemon(&cli.config()?).await? else {
        anyhow::bail!("no daemon is running on this config; `nightdesk serve` starts one");
    };
    let changes: Vec<Difference> = client.post("reload", &()).await?;
    cli.out.either(&json!({ "changes": changes }), || {
        let lines = String::from_iter(changes.iter().map(|change| format!("\n- {change}")));
        match changes.is_empty() {
            true => "Reloaded. No table has changed, and secrets were read again.".to_owned(),
            false => format!("Reloaded:{lines}"),
        }
    });
    Ok(())
}
