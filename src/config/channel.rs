//! `[channels.NAME]`

use nightdesk_channels::{chat, log, mail, webhook};
use nightdesk_forges::github::GitHubConfig;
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
}

impl ChannelConfig {
    /// `None` for a GitHub channel without a `[github]` table.
    pub fn settings<'a>(
        &'a self,
        github: Option<&'a GitHubConfig>,
    ) -> Option<&'a dyn ChannelSettings> {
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
            Self::GitHub => github?,
        })
    }
}
