//! Calls a model, a tool or a check.

use std::sync::Arc;
use std::time::{Duration, Instant};

use nightdesk_core::job::{Exit, Folder, JobError};
use nightdesk_core::model::ModelError;
use nightdesk_core::model_health::Finding;
use nightdesk_core::step::{Effect, EffectResult, ModelCall, ModelResult, ToolRun};
use nightdesk_core::tool::{Output, ToolError};
use nightdesk_core::units::Period;
use nightdesk_host::{clock::Clock, descriptors, model::Request, tool::Call};
use tokio::time::timeout;

use super::{locks::ModelSlots, spending::Spending};
use crate::Components;

pub(super) struct Performer {
    pub agent: String,
    pub components: Arc<Components>,
    pub models: Arc<ModelSlots>,
    pub clock: Arc<dyn Clock>,
    pub spending: Spending,
}

impl Performer {
    pub async fn perform(&self, effect: Effect) -> EffectResult {
        let started = Instant::now();
        match effect {
            Effect::AskModel(call) => EffectResult::Model(self.ask(call, started).await),
            Effect::CallTool(call) => EffectResult::Tool {
                result: self.call(&call).await,
                ticket: call.ticket,
                millis: millis_since(started),
            },
            Effect::Check {
                command,
                answer,
                folder,
                time,
            } => EffectResult::Check {
                result: self.check(&command, &answer, &folder, time).await,
                millis: millis_since(started),
            },
        }
    }

    async fn ask(&self, call: ModelCall, started: Instant) -> ModelResult {
        let (ModelCall { setup, prompt, .. }, began) = (&call, self.clock.now());
        let request = Request {
            instructions: &setup.instructions,
            tools: &setup.tools,
            messages: &prompt.messages,
            tool_use: prompt.tool_use,
            output: prompt.output.as_ref(),
            max_output: call.max_output,
            stable_from: prompt.stable_from,
            media: &call.media,
        };
        let reply = match self.components.models.get(&call.model) {
            Some(model) => timeout(call.time, model.reply(&request)).await.ok(),
            None => Some(Err(ModelError::Rejected(
                "this process has not connected it".to_owned(),
            ))),
        };
        let observe = |reply: &Result<_, _>| {
            self.models
                .health()
                .observe(&call.model, reply.as_ref().err(), began, self.clock.now())
        };
        ModelResult {
            finding: reply.as_ref().map_or(Finding::Nothing, observe),
            model: call.model,
            reply,
            millis: millis_since(started),
        }
    }

    async fn call(&self, call: &ToolRun) -> Result<Output, ToolError> {
        // A call that is put off starts anew, which one that has begun must not.
        if call.resumption.is_none() {
            descriptors::check_room().map_err(|error| ToolError::Shortage(error.to_string()))?;
        }
        let (tools, _) = self.components.tools(&self.agent).await;
        let tool = tools.iter().find(|tool| tool.spec().name == call.tool);
        let tool = tool.ok_or_else(|| {
            ToolError::failed("The tool is no longer available. Go on without it.")
        })?;
        let run = &self.spending.context(call.scope.clone(), &self.components);
        let made = Call {
            arguments: &call.arguments,
            idempotency_key: &call.idempotency_key,
            run,
        };
        let work = match &call.resumption {
            Some(resumption) => tool.resume(made, resumption),
            None => tool.call(made),
        };
        let timed_out = |_| {
            Err(ToolError::unknown(format!(
                "it timed out after {}",
                Period(call.time)
            )))
        };
        timeout(call.time, work).await.unwrap_or_else(timed_out)
    }

    async fn check(
        &self,
        command: &[String],
        answer: &str,
        folder: &Folder,
        time: Duration,
    ) -> Result<Exit, JobError> {
        let agent = self
            .components
            .agents
            .get(&self.agent)
            .ok_or_else(|| JobError::of("its agent is not connected"))?;
        let finished = agent
            .checker
            .check(
                command,
                answer,
                &self.components.files.workspace(folder),
                time,
            )
            .await;
        finished.map(Exit::from).map_err(JobError::of)
    }
}

fn millis_since(start: Instant) -> u64 {
    start.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
}
