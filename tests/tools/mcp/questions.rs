//! A server's questions go to a person.

use std::sync::{Arc, Mutex};

use nightdesk_core::tool::{Input, Resumption, ToolError};
use nightdesk_host::tool::Call;
use serde_json::{Value, json};

use super::connect;
use super::fake::{Revision, answer, text, tools};
use super::sdks::{HTTP, NEWEST_PYTHON, STDIO, Sample, Sdk};
use crate::support::{Daemon, Server, eventually, records};
use crate::tools::kit::assert_has;
use crate::tools::puppet::{Stage, assert_results, results};

async fn desk(stage: &Stage, server: &Sample, keys: &str) -> Daemon {
    let agent = format!(
        "tools = ['s__book']\nallow_untrusted = ['s__book']\napprovers = ['ops']\n{keys}\n[mcp.s]\n{}",
        server.keys
    );
    stage.project("", &agent).serve().await
}

async fn book(daemon: &Daemon, table: &str) -> String {
    daemon.order(json!([["s__book", { "table": table }]])).await
}

/// Answers the run's next question, and gives its text.
async fn reply(daemon: &Daemon, run: &str, answer: &str) -> String {
    let request = daemon.request_of(run).await;
    assert_eq!(request["kind"], "question");
    daemon
        .json(&["answer", request["id"].as_str().unwrap(), answer])
        .await;
    request["text"].as_str().unwrap().to_owned()
}

async fn assert_ends(daemon: &Daemon, run: &str, expected: &str) {
    assert_results(&results(&daemon.ended(run, "done").await), &[expected]);
}

async fn is_answered(sdk: Sdk, transport: &str) {
    let (stage, server) = (Stage::new().await, sdk.serve(transport).await);
    let daemon = desk(&stage, &server, "").await;
    let first = book(&daemon, "T1").await;
    daemon.request_of(&first).await;
    let (second, third) = (book(&daemon, "T2").await, book(&daemon, "T3").await);

    let question = reply(&daemon, &second, "name = Bo; seats = many").await;
    for part in [
        "Who sits at T2?",
        "seats (a whole number; default 2)",
        "`s__book`",
    ] {
        assert_has(&question, part);
    }
    assert_has(
        &reply(&daemon, &second, "name = Bo; seats = 5").await,
        "does not fit",
    );
    assert_ends(&daemon, &second, "worked: T2: 5 for Bo").await;
    reply(&daemon, &first, "Ann").await;
    assert_ends(&daemon, &first, "worked: T1: 2 for Ann").await;
    daemon.settle(&third, "deny").await;
    assert_ends(&daemon, &third, "worked: They declined").await;

    assert_has(
        &stage.ops.wait_for_kind("question", 1).await[0].to_string(),
        "Who sits at T1?",
    );
    daemon.json(&["runs", "replay", &second]).await;
    assert_has(
        &daemon.cli(&["runs", "show", &first]).await.stdout,
        "Who sits at T1?",
    );
}

#[tokio::test]
async fn of_stateless_servers() {
    is_answered(NEWEST_PYTHON, HTTP).await;
    is_answered(Sdk::TypeScript("2.6.0"), STDIO).await;
}

#[tokio::test]
async fn of_an_older_python_server() {
    is_answered(Sdk::Python("1.30.0"), STDIO).await;
    is_answered(Sdk::Python("1.30.0"), HTTP).await;
}

/// It asks on a stream that belongs to no call.
#[tokio::test]
async fn of_an_older_typescript_server() {
    is_answered(Sdk::TypeScript("1.32.3"), HTTP).await;
}

#[tokio::test]
async fn a_question_outlasts_the_daemon() {
    let (stage, server) = (Stage::new().await, NEWEST_PYTHON.serve(HTTP).await);
    let mut daemon = desk(&stage, &server, "").await;
    let run = book(&daemon, "T1").await;
    daemon.request_of(&run).await;
    daemon.kill_and_restart().await;
    reply(&daemon, &run, "Ann").await;
    assert_ends(&daemon, &run, "worked: T1: 2 for Ann").await;
}

/// These servers end with the daemon, and take their state with them.
#[tokio::test]
async fn a_call_that_its_server_has_forgotten_is_made_again_only_if_a_person_says_so() {
    for sdk in [NEWEST_PYTHON, Sdk::Python("1.30.0")] {
        let (stage, server) = (Stage::new().await, sdk.serve(STDIO).await);
        let mut daemon = desk(&stage, &server, "").await;
        let mut runs = Vec::new();
        for table in ["T1", "T2"] {
            runs.push(book(&daemon, table).await);
            daemon.request_of(runs.last().unwrap()).await;
        }
        daemon.kill_and_restart().await;
        for (run, word, expected) in [
            (&runs[0], "ok", "worked: T1: 2 for Ann"),
            (&runs[1], "no", "unknown: had stopped waiting"),
        ] {
            reply(&daemon, run, "Ann").await;
            assert_has(&reply(&daemon, run, word).await, "no longer waits");
            assert_ends(&daemon, run, expected).await;
        }
    }
}

#[tokio::test]
async fn a_question_that_expires_is_cancelled_and_takes_no_default() {
    let (stage, server) = (Stage::new().await, NEWEST_PYTHON.serve(STDIO).await);
    let daemon = desk(&stage, &server, "wait_for_people = '1s'").await;
    let run = book(&daemon, "T1").await;
    let run = eventually("the end", async || {
        Some(daemon.run(&run).await).filter(|it| it["ended"].is_string())
    })
    .await;
    assert_results(&results(&run), &["worked: cancel"]);
    assert_eq!(records(&run, "requested").len(), 1);
}

#[tokio::test]
async fn an_answer_is_read_into_the_form() {
    let form = Arc::new(Mutex::new(Value::Null));
    let asked = form.clone();
    let server = Server::start(move |request| {
        std::future::ready(answer(&request, Revision::Stateless, |method, params| {
            let question =
                json!({ "method": "elicitation/create", "params": *asked.lock().unwrap() });
            Some(match (method, params.get("inputResponses")) {
                ("tools/list", _) => tools(&["ask"]),
                (_, Some(responses)) => text(&responses["q"]),
                (_, None) => {
                    json!({ "resultType": "input_required", "inputRequests": { "q": question } })
                }
            })
        }))
    })
    .await;
    let kit = connect(&format!("url = '{}'", server.url));
    let tool = kit.tool("s__ask").await;
    let of = |properties: Value, required: &[&str]| json!({ "message": "?", "requestedSchema": { "type": "object", "properties": properties, "required": required } });
    let confirm = of(
        json!({ "sure": { "type": "boolean", "default": false } }),
        &[],
    );
    let note = of(json!({ "note": { "type": "string" } }), &["note"]);
    let colours = json!([{ "const": "r", "title": "Red" }, { "const": "g", "title": "Green" }]);
    let many = of(
        json!({
            "colour": { "type": "string", "oneOf": colours, "default": "g" },
            "size": { "type": "integer", "maximum": 9, "default": 3 },
            "tags": { "type": "array", "items": { "type": "string", "enum": ["a", "b"] } },
        }),
        &[],
    );
    let page = json!({ "mode": "url", "message": "?", "url": "https://example.com/pay" });
    let accept = |content: Value| Some(json!({ "action": "accept", "content": content }));
    let decline = Some(json!({ "action": "decline" }));
    for (question, said, expected) in [
        (&confirm, "Yes.", accept(json!({ "sure": true }))),
        (&confirm, "no", accept(json!({ "sure": false }))),
        (&confirm, "defaults", accept(json!({ "sure": false }))),
        (&confirm, "yes, but only the first", None),
        (
            &note,
            "Call at 9:30; ask for Bo",
            accept(json!({ "note": "Call at 9:30; ask for Bo" })),
        ),
        (&note, "note = a; b", accept(json!({ "note": "a; b" }))),
        (&note, "42", accept(json!({ "note": "42" }))),
        (&note, "no", decline.clone()),
        (&note, "ok", None),
        (&many, "ok", accept(json!({ "colour": "g", "size": 3 }))),
        (
            &many,
            "Colour: red\ntags = a, b",
            accept(json!({ "colour": "r", "size": 3, "tags": ["a", "b"] })),
        ),
        (
            &many,
            "{\"size\": 4}",
            accept(json!({ "colour": "g", "size": 4 })),
        ),
        (&many, "size = 10", None),
        (&many, "sise = 4", None),
        (&many, "red", None),
        (&page, "ok", Some(json!({ "action": "accept" }))),
        (&page, "no", decline.clone()),
    ] {
        *form.lock().unwrap() = question.clone();
        let Err(ToolError::Input(needed)) = kit.call("s__ask", json!({})).await else {
            panic!("nobody was asked {question}");
        };
        let call = Call {
            arguments: &json!({}),
            idempotency_key: "key-1",
            run: &kit.run,
        };
        let with = Resumption {
            progress: needed.progress,
            input: Input::Given(said.to_owned()),
        };
        let response = match tool.resume(call, &with).await {
            Ok(output) => serde_json::from_str(output.text.lines().next().unwrap()).unwrap(),
            Err(ToolError::Input(again)) if again.question.contains("does not fit") => None,
            Err(other) => panic!("{said}: {other:?}"),
        };
        assert_eq!(response, expected, "{said}");
    }
}

#[tokio::test]
async fn a_call_is_given_up_after_twenty_questions() {
    let server = Server::start(|request| {
        std::future::ready(answer(&request, Revision::Stateless, |method, _| {
            let form = json!({ "type": "object", "properties": {} });
            let params = json!({ "message": request.index.to_string(), "requestedSchema": form });
            let question = json!({ "method": "elicitation/create", "params": params });
            Some(match method {
                "tools/list" => tools(&["ask"]),
                _ => json!({ "resultType": "input_required", "inputRequests": { "q": question } }),
            })
        }))
    })
    .await;
    let kit = connect(&format!("url = '{}'", server.url));
    let (tool, arguments) = (kit.tool("s__ask").await, json!({}));
    let call = Call {
        arguments: &arguments,
        idempotency_key: "key-1",
        run: &kit.run,
    };
    let (mut outcome, mut asked) = (tool.call(call).await, 0);
    while let Err(ToolError::Input(needed)) = outcome {
        asked += 1;
        assert!(asked <= 20);
        let with = Resumption {
            progress: needed.progress,
            input: Input::Given("ok".to_owned()),
        };
        outcome = tool.resume(call, &with).await;
    }
    assert_eq!(asked, 20);
    assert_has(&format!("{outcome:?}"), "more than 20 questions");
}
