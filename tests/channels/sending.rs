//! Driving a channel as the outbox does.

use std::sync::Arc;

use nightdesk_core::message::{Kind, Message, SendError};
use nightdesk_host::channel::{Channel, ChannelSettings, Outgoing};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::support::{TestEnvironment, problems};

pub const ID: &str = "delivery-1";

pub fn connect<S: ChannelSettings + DeserializeOwned>(table: Value) -> Arc<dyn Channel> {
    let settings: S = serde_json::from_value(table).unwrap();
    assert_eq!(problems(|found| settings.check(found)), []);
    settings
        .connect(&TestEnvironment::new().environment)
        .unwrap()
}

pub fn result(text: &str) -> Message {
    Message::new(Kind::Result, "A result", text)
}

pub fn outgoing(message: &Message) -> Outgoing<'_> {
    Outgoing {
        id: ID,
        created: jiff::Timestamp::UNIX_EPOCH,
        message,
        files: &[],
        has_buttons: false,
    }
}

/// Sends every part, trying one again after a temporary failure. Gives those failures.
pub async fn deliver(channel: &Arc<dyn Channel>, message: &Message) -> Vec<SendError> {
    let (mut part, mut failures) = (0, Vec::new());
    loop {
        match channel.send(&outgoing(message), part).await {
            Ok(sent) if sent.is_last() => return failures,
            Ok(_) => part += 1,
            Err(error @ SendError::Temporary { .. }) if failures.len() < 3 => failures.push(error),
            Err(error) => panic!("part {part}: {error}"),
        }
    }
}

pub async fn failure(channel: &Arc<dyn Channel>, message: &Message) -> SendError {
    channel.send(&outgoing(message), 0).await.unwrap_err()
}

/// Prose with emoji around a long code block. Every `w<number>` stands in it once, in order.
pub fn long_answer(words: usize) -> String {
    let run = |third: usize, joint: &str| {
        let words = (third * words / 3..(third + 1) * words / 3).map(|n| format!("w{n}"));
        words.collect::<Vec<_>>().join(joint)
    };
    let (prose, code, bold) = (run(0, " 👩‍👩‍👧 "), run(1, " < \"x\";\n    "), run(2, " & "));
    format!("## Report\n\n{prose}\n\n```rust\n{code}\n```\n\n**{bold}**")
}

pub fn numbered_words(parts: &[String]) -> Vec<usize> {
    static WORD: std::sync::LazyLock<regex::Regex> =
        std::sync::LazyLock::new(|| regex::Regex::new("w[0-9]+").unwrap());
    let words = parts.iter().flat_map(|part| WORD.find_iter(part));
    words
        .map(|word| word.as_str()[1..].parse().unwrap())
        .collect()
}
