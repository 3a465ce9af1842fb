//! What an exported case brings along, and what an eval leaves alone.

use serde_json::json;

use super::shop::{ORDER, RECEIPT, Shop, case, eval, instructed, run};
use crate::support::model::Answer;

#[tokio::test]
async fn an_exported_run_passes_until_the_config_gets_worse_and_nothing_is_touched() {
    let shop = Shop::start().await;
    let hook = "['sh', '-c', 'echo >> commands']";
    let project = shop.project(
        "precheck = ['sh', '-c', 'echo >> commands; echo 3 are open']",
        &format!("hooks = {{ before_run = {hook}, before_tool = {hook}, after_tool = {hook} }}"),
    );
    let (id, _) = run(&project, "Refund order 7").await;
    let export = ["runs", "export", &id, "--to", "cases/refund.yaml"];
    project.json(&export).await;
    let commands = project.read("commands");

    let passed = project.cli(&["eval", "cases"]).await;
    assert_eq!(passed.code, 0, "{passed:#?}");
    let requests = shop.model.requests();
    assert_eq!(requests.len(), 6);
    for (real, tried) in requests.iter().zip(&requests[3..]) {
        assert_eq!(real.instructions, tried.instructions);
        assert_eq!(real.body["tools"], tried.body["tools"]);
        assert_eq!(real.results, tried.results);
        assert!(
            tried
                .task
                .starts_with("Refund order 7\n\nThe precheck printed:\n3 are open\n\n(")
        );
    }

    project.write("agent.toml", instructed(&project, "Be lazy."));
    let failed = project.cli(&["eval", "cases"]).await;
    assert_eq!(failed.code, 1, "{failed:#?}");
    assert!(failed.stdout.contains("it did not call `refund`"));

    assert_eq!(shop.touched(), [1; 3]);
    assert_eq!(project.read("commands"), commands);
    let runs = project.json(&["runs", "list"]).await;
    assert_eq!(runs.as_array().unwrap().len(), 1);
    assert_eq!(project.cli(&export).await.code, 1, "it overwrote the case");
}

#[tokio::test]
async fn without_a_recording_a_read_fails_and_a_change_is_stubbed() {
    let shop = Shop::with(|seen| match seen.turn {
        0 => Answer::calls([
            ("lookup", json!({ "order": 9 })),
            ("refund", json!({ "order": 9 })),
            ("lookup", json!({ "order": 1.0 })),
            ("lookup", json!({ "order": 1 })),
            ("lookup", json!({ "order": 1 })),
        ]),
        _ => Answer::text("Over."),
    })
    .await;
    let project = shop.project("", "");
    project.write(
        "one.yaml",
        "trigger: hook\nevent: { time: '2020-02-03T04:05:00Z', payload: { text: Go } }\nrecorded:\n\
         - { tool: lookup, arguments: { order: 1 }, result: first }\n\
         - { tool: lookup, arguments: { order: 1 }, result: second }\n",
    );

    let (code, sheets) = eval(&project, &["one.yaml"]).await;
    let last = shop.model.requests().pop().unwrap();
    assert!(last.results[0].contains("No result is available"));
    assert_eq!(last.results[1..], ["Done.", "first", "second", "second"]);
    assert!(
        last.task.contains("Monday, 2020-02-03 04:0"),
        "{}",
        last.task
    );
    let trial = &sheets[0]["cases"]["one.yaml"][0];
    assert_eq!(trial["unrecorded"], json!([r#"lookup {"order":9}"#]));
    assert_eq!((code, shop.touched()), (0, [0; 3]));
    assert!(!project.path("data").exists());
}

#[tokio::test]
async fn no_secret_server_memory_or_lasting_folder_is_used() {
    let shop = Shop::with(|seen| match seen.turn {
        0 => Answer::calls([
            (
                "write_file",
                json!({ "path": "note.txt", "content": "new" }),
            ),
            ("remember", json!({ "text": "A fact." })),
            ("crm__find", json!({})),
            ("notify", json!({ "text": "Soon." })),
            ("follow_up", json!({ "after": "1h", "note": "Again." })),
            ("private", json!({})),
        ]),
        _ => Answer::text("Over."),
    })
    .await;
    let project = shop.project(
        "",
        "tools = ['refund', 'write_file', 'remember', 'recall', 'crm__*', 'notify', 'follow_up', 'private', 'github_comment']\nmemory = 'agent'\n\
         workspace = 'work'\n\
         [github]\ntoken = { env = 'UNSET' }\n\
         [mcp.crm]\ncommand = ['touch', 'started']\n\
         [tools.private]\ntype = 'http'\nurl = { env = 'UNSET' }\ndescription = 'Private.'\n",
    );
    project.write("work/note.txt", "old");
    project.write(
        "one.yaml",
        "trigger: hook\nevent: { payload: { text: Go } }\nrecorded: [{ tool: crm__find, result: Found }]\n\
         mcp_tools: [{ name: crm__find, description: Finds., parameters: { type: object } }]\n",
    );

    assert_eq!(eval(&project, &["one.yaml"]).await.0, 0);
    let last = shop.model.requests().pop().unwrap();
    let done = "Done.";
    assert_eq!(last.results, [done, done, "Found", done, done, done]);
    assert!(last.tools.contains(&"github_comment".to_owned()));
    assert_eq!(project.read("work/note.txt"), "old");
    assert!(!project.path("started").exists() && !project.path("data").exists());
    assert_eq!(shop.touched(), [0; 3]);
}

#[tokio::test]
async fn a_fresh_workspace_and_the_knowledge_are_real() {
    let shop = Shop::with(|seen| match seen.turn {
        0 => Answer::calls([
            (
                "write_file",
                json!({ "path": "a.txt", "content": "written" }),
            ),
            ("read_file", json!({ "path": "a.txt" })),
            ("read_file", json!({ "path": "invoice.txt" })),
            ("search_knowledge", json!({ "query": "refunds" })),
        ]),
        _ => Answer::text(&seen.last),
    })
    .await;
    let agent = "tools = ['refund', 'read_file', 'write_file']\nknowledge = ['rules.md']";
    let project = shop.project("", agent);
    project.write("rules.md", "Refunds take nine days.");
    let expect = case("contains: [written, 12 EUR, nine days]");
    let files = "files: [{ name: invoice.txt, text: 12 EUR }]\n";
    project.write("one.yaml", expect + files);

    let (code, sheets) = eval(&project, &["one.yaml"]).await;
    assert_eq!(code, 0, "{sheets:#}");
}

#[tokio::test]
async fn a_case_keeps_the_thread_the_answers_and_the_sub_agents_calls() {
    let shop = Shop::with(|seen| match seen.turn {
        0 if seen.task.starts_with("Look") => Answer::call("lookup", json!({ "order": 7 })),
        _ if seen.task.starts_with("Look") => Answer::text(&seen.last),
        0 => Answer::text("Hello, Ann."),
        1 => Answer::call(
            "ask_user",
            json!({ "question": format!("Which ({})?", seen.index) }),
        ),
        2 => Answer::call("delegate", json!({ "agent": "aide", "task": "Look" })),
        3 => Answer::call("refund", json!({ "order": 7 })),
        _ => Answer::text(seen.results.join("|")),
    })
    .await;
    let agent = "tools = ['ask_user']\nask = ['refund']\ndelegates = ['aide']\n[agents.aide]\ntools = ['lookup']";
    let daemon = shop.project("thread = 'one'", agent).serve().await;
    daemon.task("I am Ann").await;
    let id = daemon.task("Refund my order").await;
    for command in ["answer", "deny"] {
        let request = daemon.request_of(&id).await;
        let request = request["id"].as_str().unwrap();
        daemon.json(&[command, request, "Seven"]).await;
    }
    let real = daemon.ended(&id, "done").await;
    daemon.write(
        "one.yaml",
        daemon.cli(&["runs", "export", &id]).await.stdout,
    );

    let (code, sheets) = eval(&daemon, &["one.yaml"]).await;
    let text = sheets[0]["cases"]["one.yaml"][0]["text"].as_str().unwrap();
    assert_eq!((code, text), (0, real["text"].as_str().unwrap()));
    assert!(text.starts_with(&format!("Seven|{ORDER}|")) && text.contains("denied"));
    assert!(!text.contains(RECEIPT) && shop.orders.received().len() == 1);

    let child = real["children"][0]["id"].as_str().unwrap();
    let refused = daemon.cli(&["runs", "export", child]).await;
    assert!(refused.code == 2 && refused.stderr.contains("another run started this one"));
}

#[tokio::test]
async fn a_workflow_is_replayed_exported_and_tried() {
    let shop = Shop::with(|seen| Answer::text(seen.task.lines().next().unwrap())).await;
    let steps = "[workflows.flow]\nsteps = [\n\
        { name = 'order', tool = 'lookup', arguments = { order = 7 } },\n\
        { name = 'say', prompt = 'Said: {{ steps.order.text }}' }]";
    let project = shop.project("workflow = 'flow'", steps);
    let (id, _) = run(&project, "Go").await;
    project.json(&["runs", "replay", &id]).await;
    project
        .json(&["runs", "export", &id, "--to", "one.yaml"])
        .await;

    let (code, sheets) = eval(&project, &["one.yaml"]).await;
    let trial = &sheets[0]["cases"]["one.yaml"][0];
    assert_eq!(trial["text"], format!("Said: {ORDER}"));
    assert_eq!((code, shop.touched()), (0, [1, 0, 1]));
}
