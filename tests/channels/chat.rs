use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use nightdesk_channels::chat::{
    DiscordSettings, MattermostSettings, SlackSettings, TeamsSettings, TelegramSettings,
};
use nightdesk_core::event::Origin;
use nightdesk_core::message::{Kind, Message, SendError};
use nightdesk_core::model::Media;
use nightdesk_host::channel::{Channel, Sent};
use serde_json::{Value, json};

use super::fakes::Service::{self, *};
use super::fakes::{Fake, MOVED_CHAT, PICKY_CHAT, TOKEN};
use super::sending::{connect, deliver, failure, long_answer, numbered_words, outgoing, result};
use crate::support::Server;

const SERVICES: [Service; 6] = [SlackWebhook, SlackBot, Discord, Telegram, Teams, Mattermost];
const WRONG_TOKEN: &str = "654321:not-the-right-token";

/// A working channel, with `changes` to its table.
fn channel(service: Service, fake: &Fake, changes: Value) -> Arc<dyn Channel> {
    let mut table = match service {
        SlackBot => json!({ "base_url": fake.server.url, "token": TOKEN, "channel": "C1" }),
        Telegram => json!({ "base_url": fake.server.url, "token": TOKEN, "chat_id": 1 }),
        _ => json!({ "url": fake.webhook_url() }),
    };
    for (key, value) in changes.as_object().unwrap() {
        table[key] = value.clone();
    }
    match service {
        SlackWebhook | SlackBot => connect::<SlackSettings>(table),
        Discord => connect::<DiscordSettings>(table),
        Telegram => connect::<TelegramSettings>(table),
        Teams => connect::<TeamsSettings>(table),
        Mattermost => connect::<MattermostSettings>(table),
    }
}

fn with_wrong_credential(service: Service, fake: &Fake) -> Arc<dyn Channel> {
    let changes = match service {
        SlackBot | Telegram => json!({ "token": WRONG_TOKEN }),
        _ => json!({ "url": fake.webhook_url().replace(TOKEN, WRONG_TOKEN) }),
    };
    channel(service, fake, changes)
}

async fn posted(service: Service, changes: Value, text: &str) -> Fake {
    let fake = Fake::start(service).await;
    assert_eq!(
        deliver(&channel(service, &fake, changes), &result(text)).await,
        []
    );
    fake
}

#[tokio::test]
async fn a_long_answer_arrives_in_order_and_only_the_limited_part_is_sent_again() {
    for service in SERVICES {
        let fake = Fake::limiting(service, Some(1)).await;
        let message = result(&long_answer(1800));
        let failures = deliver(&channel(service, &fake, json!({})), &message).await;
        let [SendError::Temporary { retry_after, .. }] = &failures[..] else {
            panic!("{service:?}: {failures:?}");
        };
        assert_eq!(*retry_after, Some(Duration::from_secs(1)), "{service:?}");
        assert_eq!(
            numbered_words(&fake.texts()),
            Vec::from_iter(0..1800),
            "{service:?}"
        );
        assert_eq!(fake.server.received().len(), fake.posts().len() + 1);
        for part in fake.texts() {
            assert!(part.matches("```").count() % 2 == 0, "{service:?}: {part}");
            assert!(part.matches("**").count() % 2 == 0, "{service:?}: {part}");
        }
    }
}

#[tokio::test]
async fn awkward_texts_are_never_refused() {
    let (control, emoji) = ("\u{1}".repeat(9000), "😀".repeat(9000));
    for service in SERVICES {
        for text in [
            "",
            " \n",
            "```\n```",
            "** * _ ` <b> &x; [a](",
            &control,
            &emoji,
            &"a\n```\nb\n```\n".repeat(900),
        ] {
            let fake = posted(service, json!({}), text).await;
            assert_eq!(
                fake.server.received().len(),
                fake.posts().len(),
                "{service:?}"
            );
            assert!(!fake.posts().is_empty());
        }
    }
}

#[tokio::test]
async fn each_service_gets_its_own_dialect() {
    let text = "## Report\n**3 down** in my_service, see [log](https://example.test/a_b) at <module> & more";
    let rest = text.strip_prefix("## Report\n").unwrap();
    let slack = "*Report*\n\n*3 down* in my_service, see <https://example.test/a_b|log> at &lt;module&gt; &amp; more";
    let telegram = "<b>Report</b>\n\n<b>3 down</b> in my_service, see \
                    <a href=\"https://example.test/a_b\">log</a> at &lt;module&gt; &amp; more";
    let teams = format!("**Report**\n\n{rest}");
    for (service, expected) in SERVICES
        .into_iter()
        .zip([slack, slack, text, telegram, &teams, text])
    {
        assert_eq!(posted(service, json!({}), text).await.texts(), [expected]);
    }
}

#[tokio::test]
async fn teams_gets_code_and_tables_in_elements_of_their_own() {
    let text =
        "One\ntwo\n\n```py\nif a:\n  *b* = 1\n```\n\n- x\n- y\n\n| a | b |\n|-|-|\n| 100 | 2 |";
    let post = posted(Teams, json!({}), text).await.posts().remove(0);
    let prose = |text| json!({ "type": "TextBlock", "text": text, "wrap": true });
    let code = |text: &str| {
        let text = text.replace('_', "\u{a0}");
        let run = json!({ "type": "TextRun", "text": text, "fontType": "Monospace" });
        json!({ "type": "RichTextBlock", "inlines": [run] })
    };
    assert_eq!(
        post.body["attachments"][0]["content"]["body"],
        json!([
            prose("One\n\ntwo"),
            code("if a:\n__*b* = 1"),
            prose("- x\n- y"),
            code("| a __| b |\n| 100 | 2 |"),
        ])
    );
}

#[tokio::test]
async fn mattermost_finds_no_link_in_a_type() {
    for (text, shown) in [
        ("`Array<A|B|C>` | x", "`Array<A∣B∣C>` | x"),
        ("|a|b|\n|-|-|\n|x<1|y>2|", "|a|b|\n|-|-|\n|x＜1|y>2|"),
    ] {
        assert_eq!(posted(Mattermost, json!({}), text).await.texts(), [shown]);
    }
}

#[tokio::test]
async fn a_request_of_many_short_quotes_stays_within_slacks_fifty_blocks() {
    let fake = Fake::start(SlackBot).await;
    let text = String::from_iter((0..200).map(|n| format!("Said:\n\n> w{n}\n\n")));
    let request = Message::new(Kind::Approval, "Approve?", text);
    deliver(&channel(SlackBot, &fake, json!({})), &request).await;
    let blocks = Vec::from_iter(fake.posts().iter().map(|it| it.body["blocks"].clone()));
    assert!(blocks.iter().all(|it| it.as_array().unwrap().len() < 50));
    let blocks = Vec::from_iter(blocks.iter().map(Value::to_string));
    assert_eq!(numbered_words(&blocks), Vec::from_iter(0..200));
}

#[tokio::test]
async fn mentions_notify_nobody_unless_allowed() {
    let text = "@everyone <@&123> <!channel> <@U1> @example-org/team";
    let post = async |service, mentions| {
        posted(service, json!({ "mentions": mentions }), text)
            .await
            .posts()
            .remove(0)
    };
    assert_eq!(
        post(Discord, false).await.body["allowed_mentions"],
        json!({ "parse": [] })
    );
    assert_eq!(
        post(Discord, true).await.body["allowed_mentions"]["parse"][2],
        "everyone"
    );
    for (service, pings) in [
        (SlackWebhook, &["<!channel>", "<@U1>"][..]),
        (Telegram, &["@everyone", "@example"]),
        (
            Mattermost,
            &["@everyone", "<!channel>", "<@U1>", "@example"],
        ),
    ] {
        let (quiet, loud) = (
            post(service, false).await.text,
            post(service, true).await.text,
        );
        for ping in pings {
            assert!(
                !quiet.contains(ping) && loud.contains(ping),
                "{service:?}: {quiet} / {loud}"
            );
        }
    }
}

#[tokio::test]
async fn links_get_no_preview() {
    let body = async |service| {
        posted(service, json!({}), "https://example.test")
            .await
            .posts()
            .remove(0)
            .body
    };
    assert_eq!(body(SlackBot).await["unfurl_links"], false);
    assert_eq!(body(SlackWebhook).await["unfurl_media"], false);
    assert_eq!(body(Discord).await["flags"], 4);
    assert_eq!(
        body(Telegram).await["link_preview_options"]["is_disabled"],
        true
    );
}

#[tokio::test]
async fn a_wrong_credential_is_final_and_stays_out_of_the_reason() {
    for service in SERVICES {
        let fake = Fake::start(service).await;
        let error = failure(&with_wrong_credential(service, &fake), &result("Hi")).await;
        assert!(
            matches!(&error, SendError::Permanent(why) if !why.contains(WRONG_TOKEN)),
            "{error:?}"
        );
    }
}

#[tokio::test]
async fn a_probe_posts_nothing_and_finds_a_wrong_credential_where_it_can() {
    for service in SERVICES {
        let fake = Fake::start(service).await;
        channel(service, &fake, json!({})).probe().await.unwrap();
        let wrong = with_wrong_credential(service, &fake).probe().await;
        assert_eq!(
            wrong.is_ok(),
            matches!(service, Teams | Mattermost),
            "{service:?}"
        );
        assert!(fake.posts().is_empty());
    }
}

#[tokio::test]
async fn slack_reports_failure_with_status_200() {
    let fake = Fake::start(SlackBot).await;
    let to = async |name| {
        failure(
            &channel(SlackBot, &fake, json!({ "channel": name })),
            &result("Hi"),
        )
        .await
    };
    let advice = "Slack answered channel_not_found; invite the bot to the channel";
    assert_eq!(to("C2").await, SendError::Permanent(advice.to_owned()));
    assert_eq!(
        to("C500").await,
        SendError::temporary("Slack answered internal_error")
    );
}

#[tokio::test]
async fn only_a_channel_without_a_destination_answers_at_the_origin() {
    let slack = Origin::Slack {
        channel: "C1".into(),
        thread_ts: Some("1700.000100".into()),
    };
    let telegram = Origin::Telegram {
        chat_id: -5_000_000_000,
        message_id: 3,
        topic_id: Some(9),
    };
    for (service, key, origin, place) in [
        (
            SlackBot,
            "channel",
            slack,
            json!({ "thread_ts": "1700.000100" }),
        ),
        (
            Telegram,
            "chat_id",
            telegram,
            json!({ "chat_id": -5_000_000_000_i64, "message_thread_id": 9 }),
        ),
    ] {
        let fake = Fake::start(service).await;
        let answering = channel(service, &fake, json!({ key: null }));
        let mut message = result("Hi");
        assert!(
            matches!(failure(&answering, &message).await, SendError::Permanent(why) if why.contains(key))
        );
        message.origin = Some(origin);
        deliver(&answering, &message).await;
        deliver(&channel(service, &fake, json!({})), &message).await;
        for (field, value) in place.as_object().unwrap() {
            assert_eq!(fake.posts()[0].body[field], *value);
            assert_ne!(fake.posts()[1].body[field], *value);
        }
    }
}

#[tokio::test]
async fn telegram_gets_plain_text_after_a_parse_error_and_follows_a_moved_chat() {
    let text = "**a < b** &amp;lt; [log](https://example.test/?a=1&b=2)";
    let picky = posted(Telegram, json!({ "chat_id": PICKY_CHAT }), text).await;
    assert_eq!(
        picky.texts(),
        ["a < b &lt; log (https://example.test/?a=1&b=2)"]
    );
    let moved = posted(Telegram, json!({ "chat_id": MOVED_CHAT }), text).await;
    assert_eq!(moved.posts()[0].body["chat_id"], -100);
}

#[tokio::test]
async fn discord_keeps_the_thread_in_its_url() {
    let fake = Fake::start(Discord).await;
    let url = format!("{}?thread_id=5", fake.webhook_url());
    deliver(
        &channel(Discord, &fake, json!({ "url": url })),
        &result("Hi"),
    )
    .await;
    assert_eq!(
        fake.server.received()[0].uri.query(),
        Some("thread_id=5&wait=true")
    );
}

#[tokio::test]
async fn what_chat_leaves_out_is_named() {
    let fake = Fake::start(Mattermost).await;
    let mut message = result(&"word ".repeat(100_000));
    message.files.push(Media {
        owner: None,
        name: "report.pdf".into(),
        media_type: "application/pdf".into(),
        blob: "b".into(),
    });
    deliver(&channel(Mattermost, &fake, json!({})), &message).await;
    let all = fake.texts().join(" ");
    assert!(all.contains("truncated: 400000 bytes cut"));
    assert!(all.ends_with("Files not sent to chat: report.pdf"));
}

#[tokio::test]
async fn text_that_grows_as_it_is_rewritten_cannot_flood_a_room() {
    let fake = Fake::start(SlackWebhook).await;
    let text = "&".repeat(100_000);
    let last = channel(SlackWebhook, &fake, json!({}))
        .send(&outgoing(&result(&text)), 99)
        .await;
    assert_eq!(last, Ok(Sent::Whole));
    assert!(fake.texts()[0].contains("parts cut"));
}

#[tokio::test]
async fn a_long_pause_holds_other_messages_back_without_a_request() {
    let server =
        Server::start(async |_| (StatusCode::TOO_MANY_REQUESTS, [("Retry-After", "3600")])).await;
    let channel = connect::<DiscordSettings>(json!({ "url": server.url }));
    for text in ["First", "Second"] {
        let error = failure(&channel, &result(text)).await;
        assert!(
            matches!(error, SendError::Temporary { retry_after: Some(wait), .. } if wait.as_secs() > 3000)
        );
    }
    assert_eq!(server.received().len(), 1);
}

#[tokio::test]
async fn no_service_is_sent_a_line_that_it_would_hide() {
    for service in SERVICES {
        let fake = Fake::start(service).await;
        let text = "[note]: first\n\n```the second\nthird\n```";
        deliver(&channel(service, &fake, json!({})), &result(text)).await;
        let shown = fake.texts().concat().replace('\u{a0}', " ");
        for part in ["\u{200b}[note]: first", "the second", "third"] {
            assert!(shown.contains(part), "{service:?}: {shown:?}");
        }
    }
}
