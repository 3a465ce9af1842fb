//! Where each service's payloads keep what people read.

use nightdesk_core::event::{Event, Origin};
use nightdesk_core::layout::{Layout, Noise};

pub fn of(event: &Event) -> Layout {
    let owned = |names: &[&str]| names.iter().map(|name| (*name).to_owned()).collect();
    let common = Layout {
        titles: &["/subject", "/issue/title", "/pull_request/title", "/title"],
        ..Layout::default()
    };
    match &event.origin {
        None => Layout {
            is_from_nobody: event.kind == "schedule" && event.payload["scheduled"].is_string(),
            ..common
        },
        Some(Origin::Mail(mail)) => Layout {
            words: (!mail.automatic).then_some("/text"),
            bodies: &["/text"],
            noise: Noise {
                names: owned(&["full_text"]),
                ..Noise::default()
            },
            ..common
        },
        Some(Origin::GitHub(_) | Origin::Gitea(_)) => Layout {
            words: event.kind.ends_with(".created").then_some("/comment/body"),
            bodies: &[
                "/comment/body",
                "/review/body",
                "/review/content",
                "/pull_request/body",
                "/issue/body",
            ],
            noise: Noise {
                names: owned(&["url", "node_id", "_links", "reactions"]),
                endings: owned(&["_url"]),
                except: owned(&["html_url"]),
            },
            is_from_a_group: true,
            ..common
        },
        Some(Origin::GitLab(_)) => Layout {
            words: matches!(&*event.kind, "note" | "note.create")
                .then_some("/object_attributes/note"),
            bodies: &["/object_attributes/description"],
            titles: &[
                "/object_attributes/title",
                "/issue/title",
                "/merge_request/title",
            ],
            noise: Noise {
                endings: owned(&["_url"]),
                except: owned(&["web_url"]),
                ..Noise::default()
            },
            is_from_a_group: true,
            ..common
        },
        Some(Origin::Slack { channel, .. }) => Layout {
            words: Some("/event/text"),
            is_from_a_group: !channel.starts_with('D'),
            ..common
        },
        Some(Origin::Telegram { chat_id, .. }) => {
            let kind = event.payload["message"]["chat"]["type"].as_str();
            Layout {
                words: Some("/message/text"),
                is_from_a_group: kind.map_or(*chat_id < 0, |kind| kind != "private"),
                ..common
            }
        }
    }
}
