//! A schedule that finds its own work.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde_json::Value;

use crate::support::process::{self, Limits};
use crate::support::text::without_bom;
use crate::support::{Site, Size, json};
use crate::{Dedupe, Event};

const LIMITS: Limits = Limits {
    time: Duration::from_mins(5),
    output: 16 << 20,
};
const MAX_ID_BYTES: usize = 1024;
/// A command lists an open item for as long as it is open, which outlasts the usual 30 days.
const REMEMBERED: Duration = Duration::from_hours(10 * 365 * 24);

pub struct Findings {
    pub events: Vec<Event>,
    /// What was wrong with the lines that gave no event.
    pub faults: Option<String>,
}

pub async fn run(command: &[String], trigger: &str, site: &Site) -> Result<Findings> {
    let finished = process::run(process::command(command, &site.dir), &[], LIMITS)
        .await
        .context("`discover` failed")?;
    ensure!(
        finished.status.success(),
        "`discover` failed with {}",
        finished.complaint()
    );
    ensure!(
        finished.stdout.dropped == 0,
        "`discover` printed more than {}",
        Size(LIMITS.output)
    );
    let now = site.clock.now();
    let (mut events, mut first_fault, mut bad_lines) = (Vec::new(), None, 0);
    let output = finished.stdout.text();
    for (number, line) in (1..).zip(without_bom(&output).lines()) {
        if line.trim().is_empty() {
            continue;
        }
        let payload = serde_json::from_str(line).context("it is not JSON");
        match payload.and_then(|payload| event(trigger, now, payload)) {
            Ok(event) => events.push(event),
            Err(error) => {
                first_fault.get_or_insert_with(|| format!("line {number}: {error}"));
                bad_lines += 1;
            }
        }
    }
    let faults = first_fault.map(|first| {
        format!("`discover` printed {bad_lines} unusable line(s); the first is {first}")
    });
    Ok(Findings { events, faults })
}

pub fn event(trigger: &str, time: Timestamp, payload: Value) -> Result<Event> {
    let id = match payload.get("id") {
        Some(Value::String(id)) if !id.is_empty() => id.clone(),
        Some(Value::Number(id)) => id.to_string(),
        _ => bail!("it is not an object with a string or number as `id`"),
    };
    ensure!(
        id.len() <= MAX_ID_BYTES,
        "its `id` is longer than {MAX_ID_BYTES} bytes"
    );
    ensure!(!json::is_too_deep(&payload), "it nests too deeply");
    Ok(Event::new(id, trigger, "discovered", time, payload))
}

pub fn dedupe(event: &Event) -> Dedupe {
    Dedupe {
        key: format!("discovered:{}", event.id),
        lasts: REMEMBERED,
    }
}
