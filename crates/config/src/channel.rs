//! `[channels.NAME]`

use nightdesk_channels::{chat, log, mail, webhook};
use nightdesk_core::forge::ForgeKind;
use nightdesk_forges::ForgeTables;
use nightdesk_host::channel::ChannelSettings;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum ChannelConfig {
    /// The daemon's log.
    Log(log::LogSettings),
    /// JSON, POSTed to a URL.
    Webhook(webhook::WebhookSettings),
    /// Mail, through an SMTP server.
    Mail(Box<mail::MailSettings>),
    /// A Slack channel or thread.
    Slack(chat::SlackSettings),
    /// A Discord channel.
    Discord(chat::DiscordSettings),
    /// A Telegram chat.
    Telegram(chat::TelegramSettings),
    /// A Microsoft Teams channel.
    Teams(chat::TeamsSettings),
    /// A Mattermost channel.
    Mattermost(chat::MattermostSettings),
    /// An ntfy topic.
    Ntfy(chat::NtfySettings),
    /// A comment on the event's issue or pull request, through `[github]`.
    GitHub,
    /// A comment on the event's issue or pull request, through `[gitea]`.
    Gitea,
    /// A note on the event's issue or merge request, through `[gitlab]`.
    GitLab,
}

impl ChannelConfig {
    pub fn forge(&self) -> Option<ForgeKind> {
        match self {
            Self::GitHub => Some(ForgeKind::GitHub),
            Self::Gitea => Some(ForgeKind::Gitea),
            Self::GitLab => Some(ForgeKind::GitLab),
            _ => None,
        }
    }

    /// `None` for the channel of a forge that has no table.
    pub fn settings<'a>(&'a self, forges: &'a ForgeTables) -> Option<&'a dyn ChannelSettings> {
        Some(match self {
            Self::Log(settings) => settings,
            Self::Webhook(settings) => settings,
            Self::Mail(settings) => &**settings,
            Self::Slack(settings) => settings,
            Self::Discord(settings) => settings,
            Self::Telegram(settings) => settings,
            Self::Teams(settings) => settings,
            Self::Mattermost(settings) => settings,
            Self::Ntfy(settings) => settings,
            Self::GitHub | Self::Gitea | Self::GitLab => forges.channel(self.forge()?)?,
        })
    }
}
