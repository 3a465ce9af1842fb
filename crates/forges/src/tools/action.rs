//! What the tools have in common.

use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use nightdesk_core::forge::ForgeKind;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::tool::{Extent, Output, Reach, SideEffect, ToolError, ToolPolicy, spec_for};
use nightdesk_host::tool::{Call, Tool};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Need, Settings, Shared};
use crate::api::{Api, Item, Listing, Revision};
use crate::error::{ForgeError, Result, patiently};
use crate::forge::Repository;
use crate::marker::Marker;

/// Long enough for a request to time out three times.
const TIMEOUT: Duration = Duration::from_mins(5);
/// On top of that, for a tool that pushes. The run's own time limit holds too.
pub(super) const CHECK_TIME: Duration = Duration::from_hours(1);

/// A tool, as the type of its arguments. Every one is safe to repeat.
pub(super) trait Action: DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// What follows the forge's name.
    const NAME: &str;
    const DESCRIPTION: &str;
    const EFFECT: SideEffect;
    const NEED: Option<Need> = None;

    /// Removes from the arguments' schema what the forge or the configuration does not allow.
    fn narrow(_schema: &mut Value, _forge: ForgeKind, _settings: &Settings) {}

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

    pub fn items<T>(&self, listing: Listing<T>) -> Vec<T> {
        listing
            .lacks
            .into_iter()
            .for_each(|clause| self.lacks(clause));
        listing.items
    }

    pub fn api(&self) -> &dyn Api {
        &*self.repository.api
    }

    /// `is_merge_request` counts on GitLab alone. Left out, a number is an issue's or the run's own.
    pub fn item_to_read(
        &self,
        number: Option<u64>,
        is_merge_request: Option<bool>,
    ) -> Result<Item> {
        let own = self.repository.subject();
        let Some(number) = number.or(own.map(Item::number)) else {
            return Err(ForgeError::failed(
                "this run is not about one issue or pull request; give a `number`",
            ));
        };
        let is_gitlab = self.repository.forge.kind() == ForgeKind::GitLab;
        let is_own_request = own == Some(Item::MergeRequest(number));
        Ok(if is_gitlab && is_merge_request.unwrap_or(is_own_request) {
            Item::MergeRequest(number)
        } else {
            Item::Issue(number)
        })
    }

    /// The text of one issue must not be able to talk the bot into changing others.
    pub fn item_to_change(
        &self,
        number: Option<u64>,
        is_merge_request: Option<bool>,
    ) -> Result<Item> {
        match (
            self.item_to_read(number, is_merge_request)?,
            self.repository.subject(),
        ) {
            (item, Some(own)) if item != own => Err(ForgeError::Failed(format!(
                "this run is about {own} and may change no other issue or pull request"
            ))),
            (item, _) => Ok(item),
        }
    }

    /// An issue on GitLab may have the number of a merge request that it has nothing to do with.
    pub fn pull_to_read(&self, number: Option<u64>) -> Result<Item> {
        let item = self.item_to_read(number, Some(true))?;
        match self.repository.subject() {
            Some(own) if number.is_none() && own != item => Err(ForgeError::Failed(format!(
                "{own} is not a merge request; give a `number`"
            ))),
            _ => Ok(item),
        }
    }

    pub async fn revision(&self) -> Result<Revision> {
        self.repository.revision(&self.call.run.event).await
    }

    /// Follows from the arguments rather than the call, so that a model which repeats itself after
    /// a lost answer posts nothing twice either.
    pub fn marker(&self) -> Marker {
        Marker::new(&format!("{} {}", self.call.run.id, self.call.arguments))
    }

    pub fn fit_to_post(&self, text: &str) -> String {
        self.repository.forge.fit_to_post(text)
    }
}

/// Takes an argument out of a schema.
pub(super) fn remove_argument(schema: &mut Value, name: &str) {
    if let Some(properties) = schema["properties"].as_object_mut() {
        properties.retain(|key, _| key != name);
    }
}

pub(super) struct Bound<A> {
    spec: ToolSpec,
    forge: ForgeKind,
    shared: Arc<Shared>,
    action: PhantomData<A>,
}

impl<A: Action> Bound<A> {
    pub fn new(name: &str, forge: ForgeKind, shared: Arc<Shared>) -> Self {
        let mut spec = spec_for::<A>(name, A::DESCRIPTION);
        if forge != ForgeKind::GitLab {
            remove_argument(&mut spec.parameters, "merge_request");
        }
        A::narrow(&mut spec.parameters, forge, &shared.settings);
        Self {
            spec,
            forge,
            shared,
            action: PhantomData,
        }
    }

    fn repository_for(&self, call: Call<'_>) -> Result<Repository> {
        let repository = self.shared.repository_for(&call.run.event)?;
        match repository.forge.kind() {
            kind if kind == self.forge => Ok(repository),
            kind => Err(ForgeError::Failed(format!(
                "this run works on {kind}; use the `{}_` tools",
                kind.key()
            ))),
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
            timeout: match A::NEED {
                Some(Need::Checkout) if !self.shared.settings.check.is_empty() => {
                    TIMEOUT + CHECK_TIME
                }
                _ => TIMEOUT,
            },
            ..ToolPolicy::new(A::EFFECT, Reach::Outside)
        }
    }

    /// Whoever opened the issue sees every change to it.
    fn answers_sender(&self) -> bool {
        A::EFFECT != SideEffect::Read
    }

    async fn call(&self, call: Call<'_>) -> std::result::Result<Output, ToolError> {
        let action: A = call.parse()?;
        let failed = |error: ForgeError| ToolError::Failed(Output::untrusted(error.to_string()));
        let context = CallContext {
            shared: &self.shared,
            call,
            repository: self.repository_for(call).map_err(failed)?,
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
            Err(error @ ForgeError::Ignored(_)) => Err(failed(error)),
            // The last request may have been refused after an earlier one went through.
            Err(error) if context.repository.scope().may_have_changed() => {
                Err(ToolError::Unknown(Output {
                    retry_after: error.short_wait(),
                    ..Output::untrusted(error.to_string())
                }))
            }
            Err(error) if let Some(at_least) = error.short_wait() => Err(ToolError::Busy {
                why: error.to_string(),
                at_least,
            }),
            Err(error) => Err(failed(error)),
        }
    }
}
