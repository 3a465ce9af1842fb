//! What the GitHub tools have in common.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::tool::{Extent, Output, Reach, SideEffect, ToolError, ToolPolicy, spec_for};
use nightdesk_host::tool::{Call, Tool};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Need, Settings, Shared};
use crate::github::GitHubError;
use crate::github::api::{Repository, Result, patiently};
use crate::github::comment::Marker;
use crate::github::revision::Revision;

/// Long enough to wait out two short rate limits.
const TIMEOUT: Duration = Duration::from_mins(5);

/// A tool, as the type of its arguments. Every one is safe to repeat.
pub(super) trait Action: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const NAME: &str;
    const DESCRIPTION: &str;
    const EFFECT: SideEffect;
    const NEED: Option<Need> = None;

    /// Removes from the arguments' schemas what the configuration does not allow.
    fn narrow(_properties: &mut Value, _settings: &Settings) {}

    fn perform(&self, context: &CallContext<'_>) -> impl Future<Output = Result<String>> + Send;
}

/// What one call works with.
pub(super) struct CallContext<'a> {
    pub shared: &'a Shared,
    pub call: Call<'a>,
    pub repository: Repository,
    missing: OnceLock<String>,
}

impl CallContext<'_> {
    /// Marks the result as partial, with a clause that says what it lacks.
    pub fn lacks(&self, clause: impl Into<String>) {
        self.missing.get_or_init(|| clause.into());
    }

    pub fn number_to_read(&self, asked: Option<u64>) -> Result<u64> {
        asked.or(self.repository.subject).ok_or_else(|| {
            GitHubError::failed("this run is not about one issue or pull request; give a `number`")
        })
    }

    /// The text of one issue must not be able to talk the bot into changing others.
    pub fn number_to_change(&self, asked: Option<u64>) -> Result<u64> {
        match (self.number_to_read(asked)?, self.repository.subject) {
            (number, Some(own)) if number != own => Err(GitHubError::Failed(format!(
                "this run is about #{own} and may change no other issue or pull request"
            ))),
            (number, _) => Ok(number),
        }
    }

    pub async fn revision(&self) -> Result<Revision> {
        Revision::of(&self.repository, &self.call.run.event).await
    }

    /// Follows from the arguments rather than the call, so that a model which repeats itself after
    /// a lost answer posts nothing twice either.
    pub fn marker(&self) -> Marker {
        Marker::new(&format!("{} {}", self.call.run.id, self.call.arguments))
    }

    pub fn fit_to_post(&self, text: &str) -> String {
        self.shared.github.fit_to_post(text)
    }
}

pub(super) struct Bound<A> {
    spec: ToolSpec,
    shared: Arc<Shared>,
    action: PhantomData<A>,
}

impl<A: Action> Bound<A> {
    pub fn new(shared: Arc<Shared>) -> Self {
        let mut spec = spec_for::<A>(A::NAME, A::DESCRIPTION);
        A::narrow(&mut spec.parameters["properties"], &shared.settings);
        Self {
            spec,
            shared,
            action: PhantomData,
        }
    }
}

#[async_trait]
impl<A: Action> Tool for Bound<A> {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy {
            timeout: TIMEOUT,
            ..ToolPolicy::new(A::EFFECT, Reach::Outside)
        }
    }

    /// Whoever opened the issue sees every change to it.
    fn answers_sender(&self) -> bool {
        A::EFFECT != SideEffect::Read
    }

    async fn call(&self, call: Call<'_>) -> std::result::Result<Output, ToolError> {
        let action: A = call.parse()?;
        let failed = |error: GitHubError| ToolError::Failed(Output::untrusted(error.to_string()));
        let context = CallContext {
            shared: &self.shared,
            call,
            repository: self
                .shared
                .repository_for(&call.run.event)
                .map_err(failed)?,
            missing: OnceLock::new(),
        };
        match patiently(|| action.perform(&context)).await {
            Ok(text) => Ok(Output {
                untrusted: A::EFFECT == SideEffect::Read,
                extent: context
                    .missing
                    .into_inner()
                    .map_or(Extent::Whole, Extent::Partial),
                ..Output::trusted(text)
            }),
            Err(error @ GitHubError::Ignored(_)) => Err(failed(error)),
            // The last request may have been refused after an earlier one went through.
            Err(error) if context.repository.may_have_changed() => {
                Err(ToolError::Unknown(Output::untrusted(error.to_string())))
            }
            Err(error) => Err(failed(error)),
        }
    }
}
