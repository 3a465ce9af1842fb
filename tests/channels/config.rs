use nightdesk_channels::chat::{DiscordSettings, NtfySettings, SlackSettings, TelegramSettings};
use nightdesk_channels::webhook::WebhookSettings;
use nightdesk_core::event::Origin;
use nightdesk_host::channel::ChannelSettings;
use serde::de::DeserializeOwned;

use crate::support::problems;

fn assert_mistake<S: ChannelSettings + DeserializeOwned>(table: &str, key: &str, words: &str) {
    let settings: S = toml::from_str(table).unwrap();
    let found = problems(|found| settings.check(found));
    assert_eq!(found.len(), 1, "{table}: {found:?}");
    assert_eq!(found[0].path.join("."), key);
    assert!(found[0].message.contains(words), "{found:?}");
}

#[test]
fn each_mistake_is_reported_at_its_key() {
    let url = "url = 'https://example.test/x'";
    assert_mistake::<WebhookSettings>("url = 'example.test/x'", "url", "https://");
    assert_mistake::<WebhookSettings>(&format!("{url}\nsecret = 'a b'"), "secret", "whsec_");
    assert_mistake::<WebhookSettings>(
        &format!("{url}\nheaders = {{ 'a b' = 'c' }}"),
        "headers.a b",
        "name",
    );
    assert_mistake::<DiscordSettings>("url = 'ftp://example.test'", "url", "https://");
    assert_mistake::<SlackSettings>("", "", "either");
    assert_mistake::<SlackSettings>(&format!("{url}\ntoken = 't'"), "", "either");
    assert_mistake::<SlackSettings>(&format!("{url}\nchannel = 'C1'"), "channel", "`token`");
    assert_mistake::<NtfySettings>("url = 'https://ntfy.example.test'", "url", "topic");
}

#[test]
fn a_channel_without_a_destination_reaches_only_its_own_service() {
    let slack = Origin::Slack {
        channel: "C1".into(),
        thread_ts: Some("1.2".into()),
    };
    let telegram = Origin::Telegram {
        chat_id: 1,
        message_id: 2,
        topic_id: None,
    };
    let reach = |settings: &dyn ChannelSettings| {
        let reaches = [Some(&slack), Some(&telegram), None].map(|origin| settings.reaches(origin));
        (settings.answers_sender(), reaches)
    };
    let of_slack = |table| reach(&toml::from_str::<SlackSettings>(table).unwrap());
    let of_telegram = |table| reach(&toml::from_str::<TelegramSettings>(table).unwrap());
    assert_eq!(of_slack("token = 't'"), (true, [true, false, false]));
    assert_eq!(of_telegram("token = 't'"), (true, [false, true, false]));
    assert_eq!(of_slack("token = 't'\nchannel = 'C1'"), (false, [true; 3]));
    assert_eq!(of_slack("url = { env = 'URL' }"), (false, [true; 3]));
    assert_eq!(
        of_telegram("token = 't'\nchat_id = { env = 'CHAT' }"),
        (false, [true; 3])
    );
}
