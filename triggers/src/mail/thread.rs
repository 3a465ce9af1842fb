//! Which thread a mail is in, and which request it answers.

use super::message::Head;
use super::message::route::Route;
use super::{OwnId, fingerprint};

/// An unverified writer always starts a thread, which only a reply to our answer can continue.
pub fn token(head: &Head, route: &Route) -> String {
    let identity = || head.identity(&route.writer.address);
    if route.is_unverified {
        return fingerprint(&[b"unverified", identity().as_bytes()]);
    }
    let root = head.references.first().or(head.message_id.as_ref());
    let of_root = || fingerprint(&[root.cloned().unwrap_or_else(identity).as_bytes()]);
    latest_own(head).map_or_else(of_root, |id| id.thread)
}

/// The approval or question that the mail says it answers. A reply to a colleague's reply does not.
pub fn request(head: &Head) -> Option<String> {
    let mut latest = head.references.iter().rev();
    let parent = latest.next().and_then(|id| OwnId::parse(id));
    match parent.or_else(|| OwnId::parse_reference(latest.next()?)) {
        Some(ours) => ours.request,
        None if head.references.len() <= 1 && head.is_reply() && !head.is_forward() => {
            OwnId::request_in_subject(&head.subject)
        }
        None => None,
    }
}

fn latest_own(head: &Head) -> Option<OwnId> {
    let mut latest = head.references.iter().rev();
    latest.find_map(|id| OwnId::parse(id).or_else(|| OwnId::parse_reference(id)))
}
