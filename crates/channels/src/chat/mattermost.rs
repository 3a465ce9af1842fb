use std::sync::{Arc, LazyLock};

use nightdesk_core::message::{Message, SendError};
use nightdesk_core::problems::Problems;
use nightdesk_host::channel::{Channel, ChannelSettings};
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::service::{Service, channel};
use crate::endpoint::Endpoint;
use crate::markdown::{self, Limit, Mentions};

/// Past this the server splits a post itself, with no care for its markup.
const LIMIT: Limit = Limit::Characters(16_383);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct MattermostSettings {
    /// The incoming webhook's URL; required.
    url: Setting,
    /// Whether mentions such as `@channel` notify people; default false.
    #[serde(default)]
    mentions: bool,
}

impl ChannelSettings for MattermostSettings {
    fn check(&self, problems: &mut Problems) {
        self.url.check_url(&mut problems.at("url"));
    }

    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        Ok(channel(Mattermost {
            endpoint: Endpoint::secret(environment, &self.url)?,
            mentions: Mentions::allowed_if(self.mentions),
        }))
    }
}

/// Its webhooks rewrite `<a|b>` into a link, in code too, and no invisible character stops that.
/// So the bar becomes one that only looks like it, or the bracket does where bars make a table.
fn without_slack_links(text: &str) -> String {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<[^\n<|>]+\|[^\n>]+>").expect("the pattern is valid"));
    let mend = |line: &str| match line.trim_start().starts_with('|') {
        true if LINK.is_match(line) => line.replace('<', "\u{ff1c}"),
        _ => (LINK.replace_all(line, |link: &Captures| link[0].replace('|', "\u{2223}"))).into(),
    };
    text.split_inclusive('\n').map(mend).collect()
}

struct Mattermost {
    endpoint: Endpoint,
    mentions: Mentions,
}

impl Service for Mattermost {
    fn parts(&self, text: &str) -> Vec<String> {
        // Its webhooks rewrite Slack's `<!channel>` into a mention, wherever it stands.
        let text = match self.mentions {
            Mentions::Allowed => text.to_owned(),
            Mentions::Neutralised => markdown::without_slack_mentions(text),
        };
        let parts = markdown::split(&text, LIMIT, self.mentions);
        parts.iter().map(|it| without_slack_links(it)).collect()
    }

    async fn post(&self, text: &str, _: &Message) -> Result<(), SendError> {
        // With this, the server fetches no link in the post for a preview.
        let body = json!({ "text": text, "props": { "unsafe_links": "true" } });
        let request = self.endpoint.post().json(&body);
        self.endpoint.ask(request).await?.success().map(drop)
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.endpoint.probe_host().await
    }
}
