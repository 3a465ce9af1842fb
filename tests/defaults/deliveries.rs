//! Nothing goes out past a filter, and a trial answers nobody.

use serde_json::json;

use crate::harness::{Rig, assert_has};
use crate::support::model::Answer;
use crate::support::{Daemon, Server, eventually};

const CARD: &str = "4111111111111111";
const OUTPUT: &str = "output = { type = 'object' }";
/// It knows nothing but `text`, and signs what it lets through if asked to.
const REDACT: &str = "#!/usr/bin/env python3
import json, sys
text = json.load(sys.stdin)['text'].replace('4111111111111111', 'XXXX')
print(json.dumps({'text': text + ''.join(sys.argv[1:])}))
";

#[tokio::test]
async fn a_notice_goes_only_where_when_is_known_to_hold() {
    let notify = Answer::call("notify", json!({ "text": "Half way." }));
    let rig = Rig::script([notify, Answer::text(r#"{"urgent":true}"#)]).await;
    let agent = "tools = ['notify']\noutput = { type = 'object', properties = { urgent = {} } }";
    let entries = [
        ("event.payload.vip", 0),
        ("not event.payload.vip", 1),
        ("run.output.urgent", 0),
        ("not run.output.urgent", 0),
        ("run.trigger == 'hook' or run.output.urgent", 1),
    ];
    for (when, notices) in entries {
        let trigger = format!("deliver = [{{ channel = 'ops', when = \"{when}\" }}]");
        let daemon = rig.project(&trigger, agent).serve().await;
        let before = rig.ops.of_kind("notice").len();
        let run = daemon
            .post("hook", json!({ "text": "Work.", "vip": false }))
            .await;
        daemon.ended(&run, "done").await;
        daemon.outbox_settled().await;
        assert_eq!(rig.ops.of_kind("notice").len() - before, notices, "{when}");
    }
}

#[tokio::test]
async fn what_a_hook_redacts_is_in_no_part_of_the_delivery() {
    let templated = "deliver = [{ channel = 'ops', text = 'Paid {{ run.output.total }}.' }]";
    for (trigger, footer) in [("", ""), (templated, ""), (templated, " -- desk")] {
        let path = format!("{CARD}.txt");
        let file = json!({ "path": path, "content": format!("Card {CARD}") });
        let rig = Rig::script([
            Answer::calls([("write_file", file), ("attach", json!({ "path": path }))]),
            Answer::text(json!({ "card": CARD, "total": 49 }).to_string()),
        ]);
        let rig = rig.await;
        let agent = format!(
            "{OUTPUT}\ntools = ['write_file', 'attach']\nhooks.before_deliver = ['./redact', '{footer}']"
        );
        let project = rig.project(trigger, &agent);
        project.write_script("redact", REDACT);
        let daemon = project.serve().await;
        daemon.task(&format!("Charge {CARD}.")).await;

        let result = rig.ops.wait_for_kind("result", 1).await.remove(0);
        assert!(!result.to_string().contains(CARD), "{result:#}");
        // "Card XXXX"
        assert_eq!(
            result["files"][0]["content"],
            "Q2FyZCBYWFhY".to_owned()
                + if footer.is_empty() {
                    ""
                } else {
                    "IC0tIGRlc2s="
                }
        );
        if footer.is_empty() {
            assert_eq!(result["output"], json!({ "card": "XXXX", "total": 49 }));
        }
    }
}

#[tokio::test]
async fn an_edited_draft_does_not_carry_the_old_output() {
    for (edit, output) in [
        (r#"{"total": 49}"#, json!({ "total": 49 })),
        ("It is 49.", json!(null)),
        ("[49]", json!(null)),
    ] {
        let rig = Rig::script([Answer::text(r#"{"total": 490}"#)]).await;
        let daemon = rig
            .project("deliver = [{ channel = 'ops', ask = true }]", OUTPUT)
            .serve()
            .await;
        let request = daemon.request_of(&daemon.task("Add up.").await).await;
        daemon
            .json(&["answer", request["id"].as_str().unwrap(), edit])
            .await;
        assert_eq!(
            rig.ops.wait_for_kind("result", 1).await[0]["output"],
            output
        );
    }
}

#[tokio::test]
async fn trying_a_saved_message_prints_the_reply_unless_it_is_live() {
    let telegram = Server::answering(r#"{"ok": true, "result": {"message_id": 2}}"#).await;
    let notify = Answer::call("notify", json!({ "text": "One moment." }));
    let rig = Rig::script([notify, Answer::text("Your parcel left today.")]).await;
    let tables = format!(
        "tools = ['notify']\n\
         [triggers.chat]\ntype = 'webhook'\nverify = 'telegram'\nsecret = 'the-chat-secret'\nallow = [7]\nagent = 'worker'\ndeliver = ['back', 'ops']\n\
         [channels.back]\ntype = 'telegram'\ntoken = '1:the-bot-token'\nbase_url = '{}'",
        telegram.url
    );
    let project = rig.project("", &tables);
    let message = json!({ "message_id": 1, "from": { "id": 7 }, "chat": { "id": 7 }, "text": "Where is it?" });
    project.write("saved.json", json!({ "message": message }).to_string());

    let tried = project.cli(&["run", "chat", "--event", "saved.json"]).await;
    assert_eq!(
        (tried.code, telegram.received().len()),
        (0, 0),
        "{tried:#?}"
    );
    assert_has(&(tried.stdout + &tried.stderr), "Your parcel left today.");
    assert_eq!(rig.ops.of_kind("result").len(), 1);

    project
        .json(&["run", "chat", "--event", "saved.json", "--live"])
        .await;
    assert_eq!(telegram.received().len(), 2);
    assert_eq!(
        rig.model.requests()[2].turn,
        0,
        "the trial is in the sender's history"
    );
}

#[tokio::test]
async fn no_other_delivery_prints_what_an_edit_has_replaced() {
    let answer = json!({ "reply": "You get 490.", "team": "billing" });
    let deliver = "deliver = [
        { channel = 'ops', ask = true, text = 'Hello. {{ run.output.reply }}' },
        { channel = 'ops', text = 'Sent: {{ run.output.reply }}' },
        { channel = 'ops', text = 'For {{ run.output.team }}' }]";
    for (edit, more) in [
        ("Hello. You get 49.", Some("Sent: You get 49.")),
        ("Hi. You get 49.", None),
    ] {
        let rig = Rig::script([Answer::text(answer.to_string())]).await;
        let daemon = rig.project(deliver, OUTPUT).serve().await;
        let expected = Vec::from_iter(["For billing", edit].into_iter().chain(more));
        assert_eq!(edited(&rig, &daemon, edit, expected.len()).await, expected);
        if more.is_none() {
            let alert = rig.ops.wait_for_kind("alert", 2).await.remove(1);
            assert_has(alert["text"].as_str().unwrap(), "sent nothing to `ops`");
        }
    }
}

#[tokio::test]
async fn an_edit_does_not_get_its_greeting_twice() {
    let rig = Rig::script([Answer::text("It is 490.")]).await;
    let text = "text = 'Hello. {{ run.text }} Shop'";
    let deliver = format!(
        "deliver = [{{ channel = 'ops', ask = true, {text} }}, {{ channel = 'ops', {text} }}]"
    );
    let daemon = rig.project(&deliver, "").serve().await;
    let edit = "Hello. It is 49. Shop";
    assert_eq!(edited(&rig, &daemon, edit, 2).await, [edit, edit]);
}

#[tokio::test]
async fn the_words_of_a_drafts_template_reach_no_other_channel() {
    let rig = Rig::script([Answer::text("It is 490.")]).await;
    let deliver =
        "deliver = [{ channel = 'ops', ask = true, text = 'Card flagged. {{ run.text }}' }, 'ops']";
    let daemon = rig.project(deliver, "").serve().await;
    let edit = "The card is flagged. It is 490.";
    assert_eq!(edited(&rig, &daemon, edit, 1).await, [edit]);
    rig.ops.wait_for_kind("alert", 2).await;
}

#[tokio::test]
async fn edits_of_two_drafts_add_up() {
    let rig = Rig::script([Answer::text(r#"{"reply": "It is 490.", "note": "Usual."}"#)]).await;
    let deliver = "deliver = [
        { channel = 'ops', ask = true, text = '{{ run.output.reply }}' },
        { channel = 'ops', ask = true, text = 'Note: {{ run.output.note }}' }, 'ops']";
    let daemon = rig.project(deliver, OUTPUT).serve().await;
    daemon.task("Add up.").await;
    for (index, edit) in ["It is 49.", "Note: Watch."].into_iter().enumerate() {
        let open = async || {
            let request = daemon.api("approvals").await.get(0).cloned();
            request.filter(|it| it["text"].as_str().unwrap().starts_with("Note") == (index == 1))
        };
        let request = eventually("the draft", open).await;
        (daemon.json(&["answer", request["id"].as_str().unwrap(), edit])).await;
    }
    for result in rig.ops.wait_for_kind("result", 3).await {
        assert_eq!(
            result["output"],
            json!({ "reply": "It is 49.", "note": "Watch." })
        );
    }
}

/// The sorted texts of the results that follow from editing a new run's draft.
async fn edited(rig: &Rig, daemon: &Daemon, edit: &str, count: usize) -> Vec<String> {
    let id = daemon.task("Add up.").await;
    let request = daemon.request_of(&id).await;
    (daemon.json(&["answer", request["id"].as_str().unwrap(), edit])).await;
    daemon.ended(&id, "done").await;
    daemon.outbox_settled().await;
    let sent = rig.ops.wait_for_kind("result", count).await;
    let mut texts = Vec::from_iter(
        sent.iter()
            .map(|it| it["text"].as_str().unwrap().to_owned()),
    );
    texts.sort_unstable();
    texts
}
