//! The forges of one config.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::event::{Event, Origin};
use nightdesk_core::forge::ForgeKind;
use nightdesk_core::job::JobError;
use nightdesk_core::permission::Permission;
use nightdesk_host::channel::{Channel, ChannelSettings};
use nightdesk_host::environment::Environment;
use schemars::JsonSchema;

use crate::forge::Forge;
use crate::gitea::GiteaConfig;
use crate::github::GitHubConfig;
use crate::gitlab::GitLabConfig;
use crate::settings::ForgeSettings;

#[derive(Clone, Debug, Default, JsonSchema)]
pub struct ForgeTables {
    /// Access to GitHub, for its tools and its channel.
    pub github: Option<GitHubConfig>,
    /// Access to Gitea or Forgejo, for its tools and its channel.
    pub gitea: Option<GiteaConfig>,
    /// Access to GitLab, for its tools and its channel.
    pub gitlab: Option<GitLabConfig>,
}

impl ForgeTables {
    pub fn all(&self) -> impl Iterator<Item = &dyn ForgeSettings> {
        let tables: [Option<&dyn ForgeSettings>; 3] = [
            self.github.as_ref().map(|table| table as _),
            self.gitea.as_ref().map(|table| table as _),
            self.gitlab.as_ref().map(|table| table as _),
        ];
        tables.into_iter().flatten()
    }

    /// A forge's channels have no settings but its table.
    pub fn channel(&self, kind: ForgeKind) -> Option<&dyn ChannelSettings> {
        Some(match kind {
            ForgeKind::GitHub => self.github.as_ref()?,
            ForgeKind::Gitea => self.gitea.as_ref()?,
            ForgeKind::GitLab => self.gitlab.as_ref()?,
        })
    }
}

macro_rules! channel_settings {
    ($($table:ty),*) => {$(
        impl ChannelSettings for $table {
            fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
                Ok(Arc::new(self.client(environment)?))
            }

            fn answers_sender(&self) -> bool {
                true
            }

            fn reaches(&self, origin: Option<&Origin>) -> bool {
                let origin = origin.and_then(Origin::forge);
                origin.is_some_and(|(kind, place)| kind == self.kind() && place.number.is_some())
            }
        }
    )*};
}
channel_settings!(GitHubConfig, GiteaConfig, GitLabConfig);

/// Those that are connected.
#[derive(Clone, Default)]
pub struct Forges(BTreeMap<ForgeKind, Forge>);

impl Forges {
    pub fn get(&self, kind: ForgeKind) -> Option<&Forge> {
        self.0.get(&kind)
    }

    pub(crate) fn kinds(&self) -> Vec<ForgeKind> {
        self.0.keys().copied().collect()
    }
}

impl FromIterator<Forge> for Forges {
    fn from_iter<I: IntoIterator<Item = Forge>>(forges: I) -> Self {
        let by_kind = forges.into_iter().map(|forge| (forge.kind(), forge));
        Self(by_kind.collect())
    }
}

#[async_trait]
impl nightdesk_host::forge::Forge for Forges {
    async fn permits(&self, event: &Event, least: Permission) -> Result<bool, JobError> {
        let Some((kind, _)) = event.origin.as_ref().and_then(Origin::forge) else {
            return Ok(false);
        };
        let forge = self.get(kind);
        let forge = forge.ok_or_else(|| JobError::of(format!("{kind} is not set up")))?;
        let has = forge.sender_has(event, least).await;
        has.map_err(|error| JobError {
            is_outage: error.is_temporary(),
            ..JobError::of(anyhow::Error::from(error))
        })
    }
}
