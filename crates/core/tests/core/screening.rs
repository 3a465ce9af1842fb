//! Ways in for an event that the simulation seldom or never takes. The audit fails if a model reads
//! one that the hook or the precheck refuses.

use nightdesk_core::layout::Layout;
use nightdesk_core::run::Cause;
use serde_json::json;

use crate::harness::{Daemon, FORBIDDEN, IDLE, Letter, Mark, Move, config};

fn letter(trigger: &'static str, text: &str) -> Letter {
    Letter {
        thread: "one",
        text: text.to_owned(),
        ..Letter::to(trigger)
    }
}

fn is_read(daemon: &Daemon, event: usize) -> bool {
    let audit = daemon.world.audit.borrow();
    audit
        .runs
        .values()
        .any(|it| it.seen.contains(&Mark::Event(event)))
}

#[test]
fn an_event_that_an_abandoned_run_never_screened_is_screened_by_its_own() {
    for (text, cause) in [
        (FORBIDDEN, Cause::Declined),
        (IDLE, Cause::Declined),
        ("", Cause::Answered),
    ] {
        let mut daemon = Daemon::new(0);
        let run = daemon.post(letter("steer", ""));
        daemon.work_until(|world| !world.audit.borrow().in_flight.is_empty());
        daemon.crash();
        daemon.damage(run);
        assert_eq!(daemon.post(letter("steer", text)), run);
        daemon.settle();
        assert_eq!(is_read(&daemon, 1), cause == Cause::Answered, "{text}");
        let audit = daemon.world.audit.borrow();
        let own = audit.runs.values().find(|it| it.event() == 1).unwrap();
        assert_eq!(own.endings().next().unwrap().cause, cause, "{text}");
    }
}

#[test]
fn an_event_that_answers_a_question_passes_the_hook() {
    for (text, is_shown) in [(FORBIDDEN, false), ("The red one.", true)] {
        let (mut daemon, mut policy) = (Daemon::new(0), config::policy());
        let chat = policy.triggers["desk"].clone();
        policy.triggers.insert("chat".to_owned(), chat);
        policy.channels.get_mut("results").unwrap().answers_sender = true;
        policy.layout = |_| Layout {
            words: Some("/text"),
            ..Layout::default()
        };
        daemon.reload(policy);
        daemon.script(
            "desk",
            [Move::call("ask_user", json!({ "question": "Which one?" }))],
        );
        let run = daemon.post(letter("chat", ""));
        daemon.work();
        assert_eq!(daemon.post(letter("chat", text)), run);
        daemon.work();
        assert!(
            daemon.world.audit.borrow().runs[&run]
                .row
                .status
                .has_ended()
        );
        assert_eq!(is_read(&daemon, 1), is_shown);
    }
}
