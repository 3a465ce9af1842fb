//! One tool of a server, as the engine calls it.

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::text::excerpt;
use nightdesk_core::tool::{
    Input, InputNeeded, Output, Reader, Resumption, SideEffect, ToolError, ToolPolicy,
};
use nightdesk_host::opaque::Opaque;
use nightdesk_host::tool::{Call, Tool};
use rmcp::model::CallToolRequestParams;
use serde::Deserialize;
use serde_json::json;

use super::dialogue::{Dialogue, Pause, Progress};
use super::failure::CallError;
use super::guidance::Guidance;
use super::result::render;
use super::server::Server;

pub struct McpTool {
    pub spec: ToolSpec,
    pub own_name: String,
    pub policy: ToolPolicy,
    pub is_deferred: bool,
    pub trusted: bool,
    pub server: Opaque<Arc<Server>>,
    pub guidance: Arc<Guidance>,
}

#[async_trait]
impl Tool for McpTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        self.policy
    }

    fn is_deferred(&self) -> bool {
        self.is_deferred
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        self.converse(call, Progress::default(), None).await
    }

    async fn resume(&self, call: Call<'_>, with: &Resumption) -> Result<Output, ToolError> {
        let progress = Progress::deserialize(&with.progress)
            .map_err(|error| ToolError::unknown(format!("the call cannot be resumed: {error}")))?;
        self.converse(call, progress, Some(&with.input)).await
    }
}

impl McpTool {
    /// `input` is a person's answer to the question at which `progress` stands.
    fn converse<'a>(
        &'a self,
        call: Call<'a>,
        progress: Progress,
        input: Option<&'a Input>,
    ) -> BoxFuture<'a, Result<Output, ToolError>> {
        Box::pin(async move {
            let mut dialogue = Dialogue {
                server: &self.server,
                request: CallToolRequestParams::new(self.own_name.clone())
                    .with_arguments(call.parse()?),
                may_repeat: self.policy.effect != SideEffect::Once,
                progress,
            };
            let pause = match input {
                Some(input) => dialogue.resume(input).await,
                None => dialogue.go_on().await,
            };
            self.conclude(call, pause, dialogue.progress).await
        })
    }

    async fn conclude(
        &self,
        call: Call<'_>,
        pause: Pause,
        progress: Progress,
    ) -> Result<Output, ToolError> {
        let reader = call.run.reader;
        let theirs = |mut output: Output| {
            if reader != Reader::Workflow {
                for note in progress
                    .account()
                    .chain(self.guidance.take_owed(call.run.id))
                {
                    output.text += &format!("\n\n{note}");
                }
            }
            Output {
                untrusted: !self.trusted,
                ..output
            }
        };
        let failed = |said| match self.policy.effect {
            SideEffect::Read => ToolError::Failed(theirs(said)),
            _ => ToolError::Unknown(theirs(said)),
        };
        let error = match pause {
            Pause::End(Ok(result)) if result.is_error == Some(true) => {
                return Err(failed(render(result, reader).await));
            }
            Pause::End(Ok(result)) => return Ok(theirs(render(result, reader).await)),
            Pause::End(Err(error)) => error,
            Pause::Ask(question) => {
                let (server, tool) = (&self.server.name, &self.spec.name);
                let arguments = excerpt(&call.arguments.to_string(), 1000);
                return Err(ToolError::Input(InputNeeded {
                    question: format!(
                        "{question}\n\nThis is from the MCP server `{server}`, about the call of `{tool}` with {arguments}."
                    ),
                    progress: json!(progress),
                }));
            }
        };
        Err(match error {
            CallError::Failed(said) => failed(Output::trusted(said)),
            CallError::Refused(said) => ToolError::Failed(theirs(Output::trusted(said))),
            CallError::Denied(denial) => ToolError::failed(format!(
                "Nothing was done: {}. Report that.",
                self.server.explain(&denial)
            )),
            CallError::Unreachable(error) => match error.downcast() {
                Ok(login) => ToolError::Login(login),
                Err(error) => {
                    let text = format!("Nothing was done: {error:#}. Try later, or report it.");
                    ToolError::Failed(theirs(Output::trusted(text).passing()))
                }
            },
            CallError::Lost(why) => {
                // It may quote the server, so it is not for the model.
                tracing::warn!(tool = self.spec.name, "an MCP call was lost: {why}");
                ToolError::unknown("the MCP server gave no usable answer")
            }
        })
    }
}
