//! The rules behind the report, spot checks and the naming of senders.

use nightdesk_core::id::Ids;
use nightdesk_core::report::Share;
use nightdesk_core::review::{Draw, Review};
use nightdesk_core::sender::SenderName;
use nightdesk_core::template::Scope;

#[test]
fn a_share_has_the_wilson_interval_and_is_never_rounded_up() {
    for (part, whole, words) in [
        (0, 1, "0% (0 to 80)"),
        (1, 1, "100% (20 to 100)"),
        (50, 100, "50% (40 to 60)"),
        (29, 100, "29% (21 to 39)"),
        (199, 200, "99% (97 to 100)"),
    ] {
        assert_eq!(Share::of(part, whole).unwrap().words(), words);
    }
    assert_eq!(Share::of(0, 0), None);
}

#[test]
fn a_share_of_tasks_is_picked_even_among_those_of_one_instant() {
    let (ids, now) = (Ids::seeded(1), jiff::Timestamp::UNIX_EPOCH);
    for (share, expected) in [(0.0, 0..=0), (0.1, 900..=1_100), (1.0, 10_000..=10_000)] {
        let review = Review {
            when: None,
            share: Some(share),
        };
        let draws = (0..10_000).map(|_| Draw::of_task(ids.next(now)));
        let picked = draws
            .filter_map(|draw| review.reason(Scope::default, draw))
            .count();
        assert!(expected.contains(&picked), "{picked} at {share}");
    }
}

#[test]
fn a_name_fits_one_sender() {
    for (name, sender, fits) in [
        ("Ann@Example.com ", "mail:ann@example.com", true),
        ("mail:ann@example.com", "unverified:ann@example.com", true),
        ("ann@example.com", "mail:joann@example.com", false),
        ("ann@example.com", "user:Ann <ann@example.com>", true),
        ("Octocat", "github:octocat", true),
        ("gitea:octocat", "github:octocat", false),
        ("aB3", "user:ab3", false),
        ("team:7", "user:team:7", true),
        ("7", "user:team:7", false),
        ("", "user:ann", false),
    ] {
        assert_eq!(SenderName(name).names(sender), fits, "{name} and {sender}");
    }
}
