//! A schedule that finds its own work.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use nightdesk_core::event::Event;
use nightdesk_core::submission::{Dedupe, Submission};
use nightdesk_core::text;
use nightdesk_core::units::Size;
use nightdesk_host::environment::Environment;
use nightdesk_host::headers;
use nightdesk_host::process::{self, Limits};
use serde_json::Value;

use super::settings::Surroundings;
use crate::json::{self, Unfit};

const LIMITS: Limits = Limits {
    time: Duration::from_mins(5),
    output: 16 << 20,
};
const MAX_ID_BYTES: usize = 1024;
/// A command lists an open item for as long as it is open, which outlasts the usual 30 days.
const REMEMBERED: Duration = Duration::from_hours(10 * 365 * 24);

pub struct Findings {
    pub items: Vec<Submission>,
    /// What was wrong with the lines that gave no event.
    pub faults: Option<String>,
}

/// The events get `time`.
pub async fn run(
    command: &[String],
    surroundings: &Surroundings,
    trigger: &str,
    time: Timestamp,
    environment: &Environment,
) -> Result<Findings> {
    let mut program = process::command(command, &environment.path(&surroundings.cwd));
    program.envs(headers::fresh_variables(&surroundings.env, environment).await?);
    let finished = process::run(program, &[], LIMITS)
        .await
        .context("`discover` failed")?;
    ensure!(
        finished.status.success(),
        "`discover` failed with {}",
        environment.secrets.mask(&finished.complaint())
    );
    ensure!(
        finished.stdout.dropped == 0,
        "`discover` printed more than {}",
        Size(LIMITS.output)
    );
    let (mut items, mut first_fault, mut bad_lines) = (Vec::new(), None, 0);
    let whole = text::decode(&finished.stdout.bytes);
    let output = (whole.as_deref()).map_or(&*finished.stdout.bytes, str::as_bytes);
    for (number, line) in (1..).zip(output.split(|byte| *byte == b'\n')) {
        if line.trim_ascii().is_empty() {
            continue;
        }
        match payload(line).and_then(|payload| event(trigger, time, payload)) {
            Ok(event) => items.push(item(event)),
            Err(error) => {
                first_fault.get_or_insert_with(|| format!("line {number}: {error}"));
                bad_lines += 1;
            }
        }
    }
    let faults = first_fault.map(|first| {
        format!("`discover` printed {bad_lines} unusable line(s); the first is {first}")
    });
    Ok(Findings { items, faults })
}

pub fn payload(bytes: &[u8]) -> Result<Value> {
    let text = text::decode(bytes).context("it is not UTF-8")?;
    json::parse(&text).map_err(|why| match why {
        Unfit::Invalid(error) => anyhow!(error).context("it is not JSON"),
        other => anyhow!("it {other}"),
    })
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
    Ok(Event::new(id, trigger, "discovered", time, payload))
}

fn item(event: Event) -> Submission {
    let dedupe = Dedupe {
        key: format!("discovered:{}", event.id),
        lasts: REMEMBERED,
    };
    Submission {
        dedupe: Some(dedupe),
        ..event.into()
    }
}
