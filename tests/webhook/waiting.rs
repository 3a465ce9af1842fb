//! Callers who wait for their run.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::rig::Sending;
use crate::harness::{Rig, assert_has, example};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Daemon, eventually};

const OUTPUT: &str = "output = { type = 'object', properties = { note = { type = 'string' } } }";

async fn ask(daemon: &Daemon, key: &str) -> (u16, Value) {
    let request = daemon.hook("hook").header("Idempotency-Key", key);
    request.json(&json!({ "text": key })).answer().await
}

#[tokio::test]
async fn the_example_is_called_like_a_function_and_a_repeat_gets_the_same_result_after_a_kill() {
    let model = FakeModel::script(vec![Answer::text(r#"{"team": "billing"}"#)]).await;
    let mut daemon = (example("classifier", &model).env("CLASSIFY_TOKEN", "a-long-token"))
        .serve()
        .await;
    let classify = async |daemon: &Daemon| {
        let request = daemon.hook("classify").bearer_auth("a-long-token");
        let request = request.header("Idempotency-Key", "1");
        request.json(&json!({ "text": "My bill" })).answer().await
    };
    let (status, run) = classify(&daemon).await;
    assert_eq!((status, &run["status"]), (200, &json!("done")));
    assert_eq!(run["output"], json!({ "team": "billing" }));
    assert_eq!(run["runs"], json!([run["id"]]));
    daemon.kill_and_restart().await;
    assert_eq!(classify(&daemon).await, (200, run));
    assert_eq!(model.requests().len(), 1);
}

#[tokio::test]
async fn a_slow_run_gives_202_and_goes_on_and_so_does_a_daemon_that_stops() {
    let gate = CancellationToken::new();
    let rig = Rig::script([Answer::text("Late.").after(gate.clone())]).await;
    let mut daemon = rig.project("wait = '50ms'", "").serve().await;
    let (status, accepted) = ask(&daemon, "a").await;
    assert_eq!((status, &accepted["text"]), (202, &Value::Null));
    assert_eq!(ask(&daemon, "a").await, (202, accepted.clone()));

    daemon.configure(&daemon.read("agent.toml").replace("50ms", "10m"));
    daemon.json(&["reload"]).await;
    let stop = async {
        rig.model.wait_for(2).await;
        daemon.signal(rustix::process::Signal::TERM);
    };
    assert_eq!(tokio::join!(ask(&daemon, "b"), stop).0.0, 202);
    daemon.exited().await;
    gate.cancel();
    daemon.start().await;
    let (status, run) = ask(&daemon, "a").await;
    assert_eq!((status, &run["text"]), (200, &json!("Late.")));
    assert_eq!(run["runs"], accepted["runs"]);
}

#[tokio::test]
async fn a_caller_gets_a_draft_only_as_a_person_has_released_it() {
    let rig = Rig::script([Answer::text("A secret offer.")]).await;
    let trigger = "wait = '1m'\ndeliver = [{ channel = 'ops', ask = true }]";
    let daemon = rig.project(trigger, "approvers = ['ops']").serve().await;
    for (decision, words, text) in [
        ("approve", "", json!("A secret offer.")),
        ("answer", "No offer.", json!("No offer.")),
        ("deny", "", Value::Null),
    ] {
        let decide = async {
            let open = async || {
                daemon.api("approvals").await[0]["id"]
                    .as_str()
                    .map(str::to_owned)
            };
            let id = eventually("a draft", open).await;
            daemon.json(&[decision, &id, words]).await;
        };
        let ((status, run), ()) = tokio::join!(ask(&daemon, decision), decide);
        assert_eq!((status, &run["text"]), (200, &text));
        assert_eq!(run.to_string().contains("secret"), decision == "approve");
    }
}

#[tokio::test]
async fn a_caller_gets_nothing_that_a_hook_blocked_or_took_out_nor_a_failed_runs_text() {
    let rig = Rig::new(|seen| match seen.task.lines().next().unwrap() {
        "give up" => Answer::call("finish", json!({"status": "failed", "reason": "pin 4711"})),
        word => Answer::text(json!({ "note": format!("{word} 4711") }).to_string()),
    })
    .await;
    let agent = format!("tools = ['look']\n{OUTPUT}\nhooks.before_deliver = ['sh', 'hook.sh']");
    let project = rig.project("wait = '1m'\ndeliver = []", &agent);
    let script = r#"if grep -q '"text":"{[^}]*block'
        then echo '{"decision": "block", "reason": "it says 4711"}'
        else printf %s '{"text": "{\"note\": \"clean\"}"}'; fi"#;
    project.write("hook.sh", script);
    let daemon = project.serve().await;
    for (task, ending, output) in [
        ("rewrite", "done", json!({ "note": "clean" })),
        ("block", "failed", Value::Null),
        ("give up", "failed", Value::Null),
    ] {
        let (status, run) = ask(&daemon, task).await;
        assert_eq!(
            (status, &run["status"], &run["output"]),
            (200, &json!(ending), &output)
        );
        let words = format!("{} {}", run["text"], run["reason"]);
        assert!(!words.contains("4711"), "{run}");
    }
}

#[tokio::test]
async fn callers_cannot_share_a_run() {
    let rig = Rig::script([Answer::text("Done.")]).await;
    let project = rig.project("wait = '1m'\nthread = 'all'\non_new = 'steer'", "");
    assert_has(
        &project.cli(&["check"]).await.stderr,
        "each caller needs a run of its own",
    );
}

#[tokio::test]
async fn a_caller_sees_neither_the_prompt_nor_fields_that_the_approver_was_not_shown() {
    let answer = json!({ "reply": "Hello.", "note": "internal" });
    let rig = Rig::script([Answer::text(answer.to_string())]).await;
    let trigger = "wait = '1m'\nprompt = 'The internal code is 4111.'\n\
                   deliver = [{ channel = 'ops', ask = true, text = '{{ run.output.reply }}' }]";
    let daemon = rig.project(trigger, OUTPUT).serve().await;
    let approve = async {
        let open = async || {
            daemon.api("approvals").await[0]["id"]
                .as_str()
                .map(str::to_owned)
        };
        daemon
            .json(&["approve", &eventually("a draft", open).await])
            .await;
    };
    let ((_, run), ()) = tokio::join!(ask(&daemon, "a"), approve);
    assert_eq!(run["text"], "Hello.");
    assert!(!run.to_string().contains("internal"), "{run}");
}

#[tokio::test]
async fn a_repeat_whose_run_has_been_pruned_is_told_that_it_is_gone() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let project = rig.project("wait = '10m'", "");
    let daemon = project.with("daemon", "retention = '2s'").serve().await;
    let (status, run) = ask(&daemon, "a").await;
    assert_eq!(status, 200);
    let changed = async || Some(ask(&daemon, "a").await).filter(|(status, _)| *status != 200);
    let error = "the event was seen before, and its run is no longer kept";
    assert_eq!(
        eventually("the run to be pruned", changed).await,
        (410, json!({ "error": error, "runs": [run["id"]] }))
    );
    assert_eq!(rig.model.requests().len(), 1);
}
