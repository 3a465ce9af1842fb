//! What is private to Ann stays hers when Bob writes in her thread, however her runs go on.

use serde_json::json;

use crate::harness::{Daemon, Letter, Mark, Move};

fn private() -> Mark {
    Mark::Private("ann".to_owned())
}

fn from(sender: &'static str) -> Letter {
    Letter {
        sender,
        thread: "one",
        ..Letter::to("desk")
    }
}

fn recall() -> Move {
    Move::call("recall", json!({}))
}

fn private_follow_up() -> Move {
    Move::call(
        "follow_up",
        json!({ "after": "10m", "note": private().to_string() }),
    )
}

fn assert_bob_reads_nothing_private(mut daemon: Daemon) {
    while daemon.step() || daemon.skip_ahead() {}
    let run = daemon.post(from("bob"));
    daemon.settle();
    let audit = daemon.world.audit.borrow();
    assert!(audit.runs.values().any(|it| it.seen.contains(&private())));
    let seen = &audit.runs[&run].seen;
    assert!(seen.len() > 1 && !seen.contains(&private()), "{seen:?}");
}

#[test]
fn a_follow_ups_note_is_kept_from_the_threads_other_senders() {
    let mut daemon = Daemon::new(0);
    daemon.script("desk", [recall(), private_follow_up()]);
    daemon.post(from("ann"));
    assert_bob_reads_nothing_private(daemon);
}

#[test]
fn a_run_that_read_a_private_history_stays_private_when_it_is_retried() {
    let mut daemon = Daemon::new(0);
    let give_up = Move::call("finish", json!({ "status": "failed", "reason": "No." }));
    daemon.script("desk", [recall(), Move::Answer, give_up]);
    let [_, reader, _] = ["ann", "ann", "bob"].map(|sender| daemon.post(from(sender)));
    daemon.work();
    daemon.script(
        "desk",
        [Move::call(
            "search",
            json!({ "query": private().to_string() }),
        )],
    );
    daemon.retry(reader);
    assert_bob_reads_nothing_private(daemon);
}

#[test]
fn a_private_text_is_kept_from_the_sender_whose_run_began_the_history() {
    let mut daemon = Daemon::new(0);
    let question = Move::call("ask_user", json!({ "question": "Which one?" }));
    daemon.script("desk", [recall(), private_follow_up(), question]);
    let first = daemon.post(from("ann"));
    daemon.work();
    // An abandoned run leaves no history, so Bob's is the first.
    daemon.damage(first);
    daemon.steer(first, "Wake up.");
    daemon.post(from("bob"));
    assert_bob_reads_nothing_private(daemon);
}
