//! Where each forge's events say that they took place.

use nightdesk_core::event::{Event, Origin};
use serde_json::{Value, json};

use super::site::Hook;

fn event(verify: &str, name: &str, payload: Value) -> Option<Event> {
    let name = name.to_owned();
    Hook { name, payload }.event(verify)
}

#[test]
fn an_origin_that_an_earlier_release_stored_still_reads() {
    let stored =
        json!({ "service": "github", "repository": "a/b", "number": 7, "installation": null });
    let origin: Origin = serde_json::from_value(stored).unwrap();
    assert!(matches!(origin, Origin::GitHub(place) if place.number == Some(7)));
}

#[test]
fn a_build_is_about_a_pull_request_of_its_own_repository_or_else_about_its_commit() {
    let pull =
        |number: u64, base: u64| json!({ "number": number, "base": { "repo": { "id": base } } });
    for (pulls, expected) in [
        (json!([pull(3, 99), pull(4, 1)]), json!({ "number": 4 })),
        (
            json!([pull(3, 99)]),
            json!({ "number": null, "commit": "abc" }),
        ),
        (json!([]), json!({ "number": null, "commit": "abc" })),
    ] {
        for name in ["workflow_run", "check_suite", "check_run"] {
            let payload = json!({
                "repository": { "id": 1, "full_name": "a/b" },
                name: { "head_sha": "abc", "pull_requests": pulls },
            });
            let origin = json!(event("github", name, payload).unwrap().origin);
            let keys = ["number", "commit"];
            assert_eq!(keys.map(|key| &origin[key]), keys.map(|key| &expected[key]));
        }
    }
}

#[test]
fn gitlab_s_issues_merge_requests_and_internal_notes_are_threads_apart() {
    let (one, request) = (
        json!({ "iid": 1 }),
        json!({ "iid": 1, "target_project_id": 7 }),
    );
    let upstream = json!({ "iid": 1, "target_project_id": 8 });
    for (kind, mut payload, expected) in [
        ("issue", json!({ "object_attributes": one }), Some("#1")),
        (
            "merge_request",
            json!({ "object_attributes": request }),
            Some("!1"),
        ),
        ("note", json!({ "issue": one }), Some("#1")),
        ("note", json!({ "merge_request": request }), Some("!1")),
        (
            "note",
            json!({ "issue": one, "object_attributes": { "internal": true } }),
            Some("#1/internal"),
        ),
        (
            "pipeline",
            json!({ "object_attributes": { "iid": 5 }, "merge_request": request }),
            Some("!1"),
        ),
        (
            "pipeline",
            json!({ "object_attributes": { "iid": 5 }, "merge_request": upstream }),
            None,
        ),
        ("push", json!({}), None),
    ] {
        payload["object_kind"] = kind.into();
        payload["project"] = json!({ "id": 7, "path_with_namespace": "a/b/c" });
        let thread = event("gitlab", "", payload.clone()).unwrap().conversation;
        assert_eq!(
            thread,
            expected.map(|end| format!("gitlab:a/b/c{end}")),
            "{payload}"
        );
    }
}

#[test]
fn the_bot_s_own_words_start_nothing_and_later_events_on_them_do() {
    let marked = "<!-- nightdesk 1 -->\n\nDone.";
    let request = |action: &str| {
        let object = json!({ "action": action, "description": marked });
        json!({ "object_kind": "merge_request", "object_attributes": object })
    };
    for (verify, payload, starts_run) in [
        ("gitea", json!({ "comment": { "body": marked } }), false),
        (
            "gitea",
            json!({ "comment": { "body": format!("> {marked}\n\n/fix") } }),
            true,
        ),
        ("forgejo", json!({ "review": { "content": marked } }), false),
        (
            "gitea",
            json!({ "action": "opened", "pull_request": { "body": marked } }),
            false,
        ),
        (
            "gitea",
            json!({ "action": "reviewed", "pull_request": { "body": marked } }),
            true,
        ),
        (
            "gitlab",
            json!({ "object_kind": "note", "object_attributes": { "note": marked } }),
            false,
        ),
        ("gitlab", request("open"), false),
        ("gitlab", request("close"), true),
    ] {
        assert_eq!(
            event(verify, "any", payload.clone()).is_some(),
            starts_run,
            "{payload}"
        );
    }
}
