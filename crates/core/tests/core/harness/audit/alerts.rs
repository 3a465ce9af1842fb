//! Every alert reaches the operator, and one cause is one alert.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::message::Message;
use nightdesk_core::policy::Policy;
use serde_json::json;

use super::trace::Trace;

#[derive(Default)]
pub struct Alerts {
    raised: u64,
    told: u64,
    /// When the operator was last told of each trigger's failures of each cause.
    told_of: BTreeMap<String, Timestamp>,
}

impl Alerts {
    pub fn raise(&mut self) {
        self.raised += 1;
    }

    pub fn tell(
        &mut self,
        message: &Message,
        at: Timestamp,
        runs: &BTreeMap<RunId, Trace>,
        policy: &Policy,
    ) {
        self.told += message.fields["count"].as_u64().unwrap();
        let run = serde_json::from_value::<RunId>(message.fields["run"].clone()).ok();
        // A run that is retried may fail for several causes, so its alerts cannot be told apart.
        let trace = run
            .map(|run| &runs[&run])
            .filter(|it| it.endings().count() == 1);
        if let Some(trace) = trace.filter(|_| message.subject.contains("failed")) {
            let cause = json!([trace.row.trigger, trace.endings().next().unwrap().cause]);
            let before = self.told_of.insert(cause.to_string(), at);
            let is_quiet = before.is_none_or(|time| time + policy.daemon.alert_window <= at);
            demand!(
                "promise 4",
                is_quiet,
                "two alerts in one window for {cause}"
            );
        }
    }

    pub fn settled(&self) {
        let Self { raised, told, .. } = self;
        demand!(
            "promise 4",
            told == raised,
            "{told} alerts of {raised} were told"
        );
    }
}
