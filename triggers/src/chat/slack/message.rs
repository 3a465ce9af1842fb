//! What an event of Slack's Events API means. A webhook and a socket bring the same ones.

use std::sync::LazyLock;

use nightdesk_core::chat::{ChatReply, PostId};
use nightdesk_core::event::Origin;
use nightdesk_core::submission::{Addressed, Twin};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::chat::allow::Service;
use crate::chat::filter::{Filter, Skip};
use crate::facts::{Facts, owned};

pub fn read(payload: &mut Value, filter: Filter) -> Result<Facts, Skip> {
    // Slack's old verification secret comes with every event, and must not be stored with it.
    if let Some(envelope) = payload.as_object_mut() {
        envelope.shift_remove("token");
    }
    let event = new_event(payload)?;
    let user = event["user"].as_str();
    let addressed = match event["type"].as_str() {
        _ if is_direct(event) => Addressed::Directly,
        Some("app_mention") => Addressed::InThread,
        Some("message") => Addressed::Overheard,
        _ => Addressed::Directly,
    };
    let origin = origin(event);
    let conversation = origin.as_ref().and_then(|origin| match origin {
        Origin::Slack { channel, .. } if is_direct(event) => Some(format!("slack:{channel}")),
        Origin::Slack { channel, thread_ts } => {
            Some(format!("slack:{channel}:{}", thread_ts.as_ref()?))
        }
        _ => None,
    });
    Ok(Facts {
        addressed: filter.pass(Service::Slack, user, addressed)?,
        id: owned(&payload["event_id"]),
        twin: twin(event),
        kind: owned(&event["type"]),
        sender: user.map(|user| format!("slack:{user}")),
        conversation,
        origin,
    })
}

/// Set for a person's new message in a thread.
pub fn reply(payload: &Value) -> Option<ChatReply> {
    let event = new_event(payload).ok()?;
    let (channel, text) = (event["channel"].as_str()?, event["text"].as_str());
    let has_files = (event["files"].as_array()).is_some_and(|files| !files.is_empty());
    matches!(event["type"].as_str()?, "message" | "app_mention").then_some(())?;
    Some(ChatReply {
        id: PostId::slack(channel, event["ts"].as_str()?),
        to: PostId::slack(channel, event["thread_ts"].as_str()?),
        sender: format!("slack:{}", event["user"].as_str()?),
        text: plain(text.unwrap_or_default(), bot(payload)),
        has_more_than_text: has_files,
        origin: origin(event)?,
    })
}

fn new_event(payload: &Value) -> Result<&Value, Skip> {
    let event = &payload["event"];
    if payload["type"] != "event_callback" {
        let what = payload["type"].as_str().unwrap_or("this request");
        return Err(Skip::TurnedAway(format!("{what} is not a Slack event")));
    }
    if event["bot_id"].is_string() {
        return Err(Skip::Ordinary("a Slack bot wrote this".to_owned()));
    }
    // Edits, deletions and joins arrive as messages too.
    if let Some(subtype) = event["subtype"].as_str()
        && !matches!(subtype, "file_share" | "thread_broadcast")
    {
        let reason = format!("Slack's {subtype} is not a new message");
        return Err(Skip::Ordinary(reason));
    }
    // An edited mention comes again, under a new id.
    if event["edited"].is_object() {
        let reason = "an edited Slack message is not a new one";
        return Err(Skip::TurnedAway(reason.to_owned()));
    }
    Ok(event)
}

fn is_direct(event: &Value) -> bool {
    let channel = event["channel"].as_str().unwrap_or_default();
    event["channel_type"] == "im" || channel.starts_with('D')
}

/// In a channel an answer opens a thread. In a direct message it follows what it answers.
fn origin(event: &Value) -> Option<Origin> {
    let thread_ts = match owned(&event["thread_ts"]) {
        None if !is_direct(event) => Some(owned(&event["ts"])?),
        thread_ts => thread_ts,
    };
    let channel = owned(&event["channel"])?;
    Some(Origin::Slack { channel, thread_ts })
}

/// An app that also reads a channel's messages gets each mention twice, under different ids.
fn twin(event: &Value) -> Option<Twin> {
    let (own, other) = match event["type"].as_str()? {
        "app_mention" => ("app_mention", "message"),
        "message" => ("message", "app_mention"),
        _ => return None,
    };
    let (channel, ts) = (event["channel"].as_str()?, event["ts"].as_str()?);
    let [own, other] = [own, other].map(|kind| format!("{kind}:{channel}:{ts}"));
    Some(Twin { own, other })
}

/// The user id of the app's own bot.
fn bot(payload: &Value) -> Option<&str> {
    let mut installed = payload["authorizations"].as_array()?.iter();
    installed.find(|it| it["is_bot"] == true)?["user_id"].as_str()
}

/// What the person typed, without a mention of the bot.
fn plain(text: &str, bot: Option<&str>) -> String {
    static MARKUP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"<([^<>|]*)(?:\|([^<>]*))?>").expect("the pattern is valid"));
    let text = MARKUP.replace_all(text, |found: &Captures| {
        let (target, label) = (&found[1], found.get(2).map(|label| label.as_str()));
        let label = label.filter(|label| !label.is_empty());
        match (target.split_at_checked(1), label) {
            (Some(("@", user)), _) if Some(user) == bot => String::new(),
            (Some((sign @ ("@" | "#"), id)), _) => format!("{sign}{}", label.unwrap_or(id)),
            (Some(("!", name)), None) => format!("@{name}"),
            (Some(("!", _)), Some(label)) => label.to_owned(),
            // Slack makes a link of an address, and keeps what was typed as its label.
            (_, Some(label)) if target.ends_with(label) => label.to_owned(),
            (_, Some(label)) => format!("{label} ({target})"),
            (_, None) => target.to_owned(),
        }
    });
    let text = text.trim().replace("&lt;", "<").replace("&gt;", ">");
    text.replace("&amp;", "&")
}
