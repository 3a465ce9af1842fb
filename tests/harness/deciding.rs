//! What a request shows, and what an approver can do besides saying yes or no.

use serde_json::{Value, json};

use super::{Rig, assert_has, assert_has_all, call, text};
use crate::support::model::Answer;
use crate::support::{Daemon, eventually, records};

const ASKS: &str = "ask = ['pay']\napprovers = ['ops']";
const IN_THREADS: &str =
    "sender = '{{ event.payload.user }}'\nthread = '{{ event.payload.thread }}'";

async fn pays() -> Rig {
    Rig::new(|seen| match seen.last.contains("pay me") {
        true => call("pay", 490),
        false => Answer::text("Done."),
    })
    .await
}

async fn write(daemon: &Daemon, user: &str, thread: &str, words: &str) -> String {
    let body = json!({ "user": user, "thread": thread, "text": words });
    daemon.post("hook", body).await
}

fn bodies(rig: &Rig) -> Vec<Value> {
    rig.tool.received().iter().map(|it| it.json()).collect()
}

#[tokio::test]
async fn a_request_shows_who_asked_what_was_looked_up_and_what_is_bound() {
    let rig = Rig::script([
        call("look", 17),
        Answer::call("refund", json!({ "amount": 49 })).saying("Order 17 never arrived."),
    ])
    .await;
    let agent = format!(
        "tools = ['look']\nask = ['refund']\napprovers = ['ops']\n\
         [tools.refund]\ntype = 'http'\nurl = '{}'\ndescription = 'Pay back.'\n\
         bind = {{ account = '{{{{ event.payload.user }}}}', currency = 'EUR' }}\n\
         parameters = {{ type = 'object', properties = {{ amount = {{ type = 'number' }}, \
         account = {{ type = 'string' }}, currency = {{ type = 'string' }} }} }}",
        rig.tool.url
    );
    let daemon = rig.project(IN_THREADS, &agent).serve().await;
    let words = "Where is it? [click](https://evil.example) ```";
    let id = write(&daemon, "ann", "a", words).await;

    let request = daemon.request_of(&id).await;
    let context = &request["context"];
    assert_eq!(
        context["bound"],
        json!({ "account": "ann", "currency": "EUR" })
    );
    assert_eq!(context["message"]["untrusted"], true);
    let sent = rig.ops.wait_for_kind("approval", 1).await.remove(0);
    assert_eq!(&sent["context"], context);
    let listed = daemon.cli(&["approvals", "list"]).await.stdout;
    for shown in [text(&sent["text"]), &listed] {
        assert_has_all(
            shown,
            &[
                "`user:ann` wrote (a stranger's text)",
                "Where is it?",
                "/look ran",
                "Order 17 never arrived.",
                "\"account\": \"ann\"",
                "\"amount\": 49",
            ],
        );
    }
    assert!(!text(&sent["text"]).contains("](https://evil"));

    let refused = daemon
        .cli(&["approve", text(&request["id"]), "--set", "account=bob"])
        .await;
    assert_has(&refused.stderr, "`account` is bound");
}

#[tokio::test]
async fn a_file_edit_is_shown_as_a_diff() {
    let edit = json!({ "path": "prices.txt", "old": "tea 3", "new": "tea 4" });
    let rig = Rig::script([Answer::call("edit_file", edit)]).await;
    let project = rig.project(
        "",
        "workspace = 'work'\nask = ['edit_file']\napprovers = ['ops']",
    );
    project.write("work/prices.txt", "milk 2\ntea 3\n");
    let daemon = project.serve().await;
    daemon.task("raise it").await;

    let sent = rig.ops.wait_for_kind("approval", 1).await.remove(0);
    assert_has_all(text(&sent["text"]), &["```diff", " milk 2\n-tea 3\n+tea 4"]);
    assert_eq!(daemon.read("work/prices.txt"), "milk 2\ntea 3\n");
}

#[tokio::test]
async fn changed_arguments_are_checked_used_and_told_to_the_model_with_the_note() {
    let rig = pays().await;
    let mut daemon = rig.serve(ASKS).await;
    let id = daemon.task("pay me").await;
    let request = daemon.request_of(&id).await;
    let request = text(&request["id"]);
    for (change, why) in [
        ("n=a lot", "is not of type"),
        ("m=49", "no argument `m`"),
        ("49", "NAME=VALUE"),
    ] {
        let refused = daemon.cli(&["approve", request, "--set", change]).await;
        assert_eq!(refused.code, 2, "{refused:?}");
        assert_has(&refused.stderr, why);
    }

    daemon.kill().await;
    let approval = ["approve", request, "Say sorry.", "--set", "n=49"];
    daemon.json(&approval).await;
    daemon.start().await;
    let run = daemon.ended(&id, "done").await;
    assert_eq!(bodies(&rig), [json!({ "n": 49 })]);
    assert_has_all(&rig.last().last, &["{\"n\":49}", "Say sorry."]);
    assert_eq!(
        records(&run, "answered")[0]["arguments"],
        json!({ "n": 49 })
    );
    assert_eq!(daemon.cli(&["runs", "replay", &id]).await.code, 0);
}

#[tokio::test]
async fn changed_arguments_pass_the_hook_and_what_it_makes_of_them_is_asked_again() {
    let rig = pays().await;
    let project = rig.project("", &format!("{ASKS}\nhooks.before_tool = ['./cap']"));
    project.write_script(
        "cap",
        "#!/bin/sh\ngrep -q '\"n\":9000' && echo '{\"arguments\":{\"n\":500}}'\nexit 0\n",
    );
    let daemon = project.serve().await;
    let id = daemon.task("pay me").await;
    let first = daemon.request_of(&id).await;
    let approval = ["approve", text(&first["id"]), "--set", "n=9000"];
    daemon.json(&approval).await;

    let second = daemon.request_of(&id).await;
    assert_eq!(second["arguments"], json!({ "n": 500 }));
    assert!(rig.paths().is_empty());
}

#[tokio::test]
async fn a_further_message_must_be_seen_before_an_approval_counts() {
    for (on_new, thread) in [("queue", "a"), ("steer", "a"), ("queue", "another")] {
        let rig = pays().await;
        let trigger = format!("{IN_THREADS}\non_new = '{on_new}'");
        let daemon = rig.project(&trigger, ASKS).serve().await;
        let id = write(&daemon, "ann", "a", "pay me").await;
        let first = daemon.request_of(&id).await;
        write(&daemon, "bob", "b", "Not about Ann.").await;
        assert_eq!(daemon.request_of(&id).await["id"], first["id"]);
        write(&daemon, "ann", thread, "Never mind, it has arrived.").await;

        let sent = rig.ops.wait_for_kind("approval", 2).await;
        let again = sent.iter().find(|it| it["id"] != first["id"]).unwrap();
        assert_has(text(&again["text"]), "Never mind");
        assert!(!again.to_string().contains("Not about Ann"));
        let refused = daemon.cli(&["approve", text(&first["id"])]).await;
        assert_eq!(refused.code, 1, "{on_new} {thread}");
        assert_has_all(&refused.stderr, &["Never mind", text(&again["id"])]);
        assert!(rig.paths().is_empty());

        daemon.json(&["approve", text(&again["id"])]).await;
        daemon.ended(&id, "done").await;
        assert_eq!(rig.paths(), ["/pay"]);
    }
}

#[tokio::test]
async fn a_message_that_came_before_the_request_is_in_it_and_any_version_can_deny() {
    let rig = pays().await;
    let daemon = rig.project(IN_THREADS, ASKS).serve().await;
    daemon.json(&["pause", "all"]).await;
    let id = write(&daemon, "ann", "a", "pay me").await;
    write(&daemon, "ann", "a", "Never mind.").await;
    daemon.json(&["resume", "all"]).await;

    let first = rig.ops.wait_for_kind("approval", 1).await.remove(0);
    assert_has(text(&first["text"]), "Never mind.");
    for _ in 0..12 {
        write(&daemon, "ann", "a", "Really.").await;
    }
    daemon.json(&["deny", text(&first["id"])]).await;
    daemon.ended(&id, "done").await;
    daemon.outbox_settled().await;
    assert!(rig.paths().is_empty());
    assert_eq!(
        rig.ops.of_kind("approval").len(),
        4,
        "a flood is not passed on"
    );
}

#[tokio::test]
async fn an_expiry_is_told_to_the_approvers_and_shows_on_the_run() {
    let drafts = "deliver = [{ channel = 'ops', ask = true }]";
    for (trigger, task, reason) in [
        ("", "pay me", "the request to call `pay` expired"),
        (drafts, "hello", "its draft for `ops` expired"),
    ] {
        let rig = pays().await;
        let agent = format!("{ASKS}\nwait_for_people = '300ms'");
        let daemon = rig.project(trigger, &agent).serve().await;
        let id = daemon.task(task).await;
        assert_has(text(&daemon.ended(&id, "done").await["reason"]), reason);
        let told = rig.ops.wait_for_kind("notice", 1).await.remove(0);
        assert_has_all(text(&told["text"]), &["Nobody decided", &id, task]);
    }
}

#[tokio::test]
async fn an_edit_is_the_result_everywhere_and_exactly_as_typed() {
    let edit = "  Dear Ann,\r\n\r\nit is 49.  \n";
    let original = json!({ "reply": "It is 490.", "urgent": true });
    let rig = Rig::script([Answer::text(original.to_string())]).await;
    let trigger = "deliver = [{ channel = 'ops', when = 'run.output.urgent' }, \
        { channel = 'ops', ask = true, text = '{{ run.output.reply }}' }]";
    let agent = "approvers = ['ops']\noutput = { type = 'object', properties = \
        { reply = { type = 'string' }, urgent = { type = 'boolean' } } }";
    let daemon = rig.project(trigger, agent).serve().await;
    let id = daemon.task("How much?").await;
    let request = daemon.request_of(&id).await;
    assert_has(text(&request["context"]["message"]["text"]), "How much?");
    daemon.json(&["answer", text(&request["id"]), edit]).await;

    let run = daemon.ended(&id, "done").await;
    assert_eq!(run["text"], edit);
    assert_eq!(run["output"], json!({ "reply": edit, "urgent": true }));
    let results = async || Some(rig.ops.of_kind("result")).filter(|all| all.len() == 2);
    for result in eventually("both results", results).await {
        assert_eq!(
            (&result["text"], &result["output"]),
            (&run["text"], &run["output"])
        );
        assert!(!result.to_string().contains("490"), "{result}");
    }
}
