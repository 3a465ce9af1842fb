//! What the daemon does when a provider fails.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::model::{API_KEY, Answer, FakeModel, Protocol};
use crate::support::{Project, Server, eventually, records};

const ECHO: &str = "tools = ['echo']\n[tools.echo]\ntype = 'command'\ncommand = ['echo', '{{ word }}']\n\
    description = 'Says a word.'\neffect = 'read'\n\
    parameters = { type = 'object', properties = { word = { type = 'string' } }, required = ['word'] }\n";

fn no_credit() -> Answer {
    Answer::status(
        429,
        json!({"error": {"type": "insufficient_quota", "message": "No credit is left."}}),
    )
}

fn alerts(receiver: &Server) -> Vec<String> {
    let bodies = receiver
        .received()
        .into_iter()
        .map(|request| request.json());
    bodies
        .filter(|body| body["kind"] == "alert")
        .map(|body| body["text"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn a_rate_limit_and_a_cut_reply_are_waited_out() {
    let each = Protocol::ALL.map(async |protocol| {
        let model = FakeModel::start(protocol, |seen| match seen.index {
            0 => Answer::status(
                429,
                json!({"error": {"message": "Over your quota for now."}}),
            )
            .header("retry-after", "2"),
            1 => Answer::cut(),
            _ => Answer::text("The whole answer."),
        })
        .await;
        let receiver = Server::answering("").await;
        let daemon = Project::basic(&model, &receiver, "", "").serve().await;
        let run = daemon.ended(&daemon.task("Answer.").await, "done").await;

        assert_eq!(
            (&run["text"], model.requests().len()),
            (&json!("The whole answer."), 3)
        );
        let time = |record: &Value| record["at"].as_str().unwrap().parse::<Timestamp>().unwrap();
        let asked = records(&run, "asking");
        assert!(time(asked[1]).duration_since(time(asked[0])) >= SignedDuration::from_secs(2));
        assert_eq!(receiver.wait_for(1).await[0].json()["kind"], "result");
    });
    join_all(each).await;
}

#[tokio::test]
async fn a_fallback_takes_over_in_mid_run_between_any_two_protocols() {
    let echo = |word| Answer::call("echo", json!({"word": word}));
    let pairs = Protocol::ALL
        .into_iter()
        .flat_map(|first| Protocol::ALL.map(|second| (first, second)));
    let each = pairs
        .filter(|(first, second)| first != second)
        .map(async |(first, second)| {
            let overloaded = Answer::status(
                529,
                json!({"error": {"type": "overloaded_error", "message": "Overloaded"}}),
            );
            let model = FakeModel::script_on(first, vec![echo("one"), overloaded]).await;
            let backup = FakeModel::script_on(
                second,
                vec![echo("never"), echo("two"), Answer::text("Done.")],
            )
            .await;
            let receiver = Server::answering("").await;
            let tables = format!("{ECHO}[models.backup]\n{}", backup.config());
            let daemon = Project::basic(&model, &receiver, "", &tables)
                .with("models.default", "fallback = 'backup'")
                .serve()
                .await;
            let id = daemon.task("Count.").await;
            let run = daemon.ended(&id, "done").await;

            let results = backup.requests().pop().unwrap().results;
            assert_eq!(
                results
                    .iter()
                    .map(|result| result.trim())
                    .collect::<Vec<_>>(),
                ["one", "two"]
            );
            assert_eq!([model.refusals(), backup.refusals()].concat(), [""; 0]);
            let last = records(&run, "asking").pop().unwrap();
            assert!(
                last["model"] == "backup"
                    && last["fallback"].as_str().unwrap().contains("Overloaded"),
                "{last}"
            );
            assert!(
                daemon
                    .cli(&["runs", "show", &id])
                    .await
                    .stdout
                    .contains("backup")
            );
        });
    join_all(each).await;
}

#[tokio::test]
async fn an_empty_account_holds_its_runs_with_one_alert_until_it_is_mended() {
    let is_paid = Arc::new(AtomicBool::new(false));
    let paid = is_paid.clone();
    let model = FakeModel::start(Protocol::Chat, move |_| match paid.load(Ordering::SeqCst) {
        true => Answer::text("Done."),
        false => no_credit(),
    })
    .await;
    let receiver = Server::answering("").await;
    let mut daemon = Project::basic(&model, &receiver, "", "").serve().await;
    let mut ids = Vec::new();
    for _ in 0..10 {
        let id = daemon.task("Answer.").await;
        daemon.run_when(&id, |run| run["status"] == "waiting").await;
        ids.push(id);
    }
    receiver.wait_for(1).await;
    assert!(
        model.requests().len() < 5,
        "a paused model is not asked for each run"
    );

    daemon.stop().await;
    // The start wakes the waiting runs, whose calls may pause the model before the next task.
    let asked = model.requests().len();
    daemon.start().await;
    ids.push(daemon.task("Answer.").await);
    model.wait_for(asked + 1).await;
    daemon
        .run_when(&ids[10], |run| run["status"] == "waiting")
        .await;

    is_paid.store(true, Ordering::SeqCst);
    daemon.reload().await;
    for id in &ids {
        daemon.ended(id, "done").await;
    }
    let told = eventually("the all-clear", async || {
        Some(alerts(&receiver)).filter(|told| told.len() > 1)
    })
    .await;
    assert!(
        told.len() == 2
            && told[0].contains("No credit is left")
            && told[1].contains("answers again"),
        "{told:?}"
    );
}

#[tokio::test]
async fn a_refused_request_fails_its_run_at_once_without_the_fallback() {
    let refusal = json!({"error": {"message": format!("Unknown parameter, dear {API_KEY}.")}});
    let model = FakeModel::script(vec![Answer::status(400, refusal)]).await;
    let backup = FakeModel::script(vec![Answer::text("Done.")]).await;
    let receiver = Server::answering("").await;
    let project = Project::basic(
        &model,
        &receiver,
        "",
        &format!("[models.backup]\n{}", backup.config()),
    );
    let daemon = project
        .with("models.default", "fallback = 'backup'")
        .serve()
        .await;
    let run = daemon.ended(&daemon.task("Answer.").await, "failed").await;

    receiver.wait_for(1).await;
    assert!(alerts(&receiver)[0].contains("Unknown parameter"));
    assert_eq!((model.requests().len(), backup.requests().len()), (1, 0));
    assert!(!format!("{run}{}", daemon.log()).contains(API_KEY));
}
