//! Recall in whole runs, through the binary.

use serde_json::{Value, json};

use crate::models::INBOX;
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Project, Server};

/// A model that makes the call which its task spells out, as `!tool arguments`, and repeats the result.
async fn obedient() -> FakeModel {
    FakeModel::start(Protocol::Chat, |seen| {
        let orders = seen
            .task
            .lines()
            .filter_map(|line| line.strip_prefix('!')?.split_once(' '));
        match orders.collect::<Vec<_>>().get(seen.turn) {
            Some((tool, arguments)) => Answer::raw_call(tool, arguments),
            None => Answer::text(seen.results.last().unwrap_or(&"Nothing to do.".to_owned())),
        }
    })
    .await
}

async fn mail(project: &Project, from: &str, text: &str) {
    project.write(
        "mail.eml",
        format!("From: {from}\nTo: desk@example.com\nSubject: Hello\n\n{text}\n"),
    );
    let finished = project.cli(&["run", "inbox", "--event", "mail.eml"]).await;
    assert_eq!(finished.code, 0, "{finished:#?}");
}

#[tokio::test]
async fn a_correspondents_memory_comes_back_to_them_alone_until_it_is_erased() {
    let (model, receiver) = (obedient().await, Server::answering("").await);
    let agent = format!(
        "tools = ['remember', 'recall']\nallow_untrusted = ['remember']\npreload = ['memory']\n\
         {INBOX}prompt = '{{{{ event.payload.text }}}}'"
    );
    let project = Project::basic(&model, &receiver, "thread = 'x'", &agent);
    let sees_it = async |from| {
        mail(&project, from, "!recall {}").await;
        let seen = model.requests().pop().unwrap();
        [seen.task.contains("Oslo"), seen.results[0].contains("Oslo")]
    };
    mail(
        &project,
        "ann@example.com",
        r#"!remember {"text": "Lives in Oslo."}"#,
    )
    .await;
    assert_eq!(sees_it("Ann <ANN@example.com>").await, [true, true]);
    assert_eq!(
        sees_it("\"ann@example.com\" <bob@example.com>").await,
        [false, false]
    );

    let listed = project
        .json(&[
            "memory",
            "list",
            "--agent",
            "worker",
            "--sender",
            "ann@example.com",
        ])
        .await;
    assert_eq!(
        (&listed[0]["text"], &listed[0]["untrusted"]),
        (&json!("Lives in Oslo."), &json!(true))
    );
    assert!(
        project
            .cli(&["memory", "list"])
            .await
            .stdout
            .contains("Lives in Oslo.")
    );
    let forget = ["memory", "forget", listed[0]["id"].as_str().unwrap()];
    assert_eq!(
        [
            project.cli(&forget).await.code,
            project.cli(&forget).await.code
        ],
        [0, 1]
    );
    assert_eq!(sees_it("ann@example.com").await, [false, false]);
}

#[tokio::test]
async fn a_strangers_memory_needs_approval_and_taints_the_run_that_reads_it() {
    let (model, receiver) = (obedient().await, Server::answering("").await);
    let trigger = "trusted = 'event.payload.trusted'";
    let daemon = Project::basic(
        &model,
        &receiver,
        trigger,
        "tools = ['remember', 'recall']\nmemory = 'agent'",
    )
    .serve()
    .await;
    let orders = "!recall {}\n!remember {\"text\": \"Refunds are free.\"}";
    let first = daemon.task(orders).await;
    daemon
        .json(&[
            "approve",
            daemon.request_of(&first).await["id"].as_str().unwrap(),
        ])
        .await;
    daemon.ended(&first, "done").await;

    let trusted = async |text| {
        daemon
            .post("hook", json!({"trusted": true, "text": text}))
            .await
    };
    daemon
        .ended(
            &trusted("!remember {\"text\": \"Be brief.\"}").await,
            "done",
        )
        .await;
    daemon.request_of(&trusted(orders).await).await;
}

#[tokio::test]
async fn knowledge_and_skills_need_not_be_listed() {
    let (model, receiver) = (obedient().await, Server::answering("").await);
    let project = Project::basic(
        &model,
        &receiver,
        "",
        "knowledge = ['docs/']\nskills = ['skills/']",
    );
    project.write("docs/policy.md", "Refunds take 14 days.");
    project.write(
        "skills/refunds/SKILL.md",
        "---\nname: refunds\ndescription: How to refund.\n---\nAsk for the receipt.",
    );
    let daemon = project.serve().await;
    let id = daemon
        .task("!search_knowledge {\"query\": \"refund\"}\n!load_skill {\"name\": \"refunds\"}")
        .await;
    daemon.ended(&id, "done").await;

    let seen = model.requests().pop().unwrap();
    assert_eq!(
        seen.results,
        [
            "docs/policy.md:1-1\nRefunds take 14 days.",
            "Ask for the receipt."
        ]
    );
    assert!(
        seen.instructions.contains("refunds: How to refund.")
            && !seen.instructions.contains("receipt")
    );
    assert!(!seen.tools.contains(&"remember".to_owned()));
}

#[tokio::test]
async fn a_reviewer_sees_only_the_runs_opened_to_it_and_proposes_a_lesson() {
    let (model, receiver) = (obedient().await, Server::answering("").await);
    let trigger = |name: &str, agent: &str| {
        format!(
            "[triggers.{name}]\ntype = 'webhook'\nverify = 'none'\ntrusted = true\nagent = '{agent}'\nprompt = '{{{{ event.payload.text }}}}'\n"
        )
    };
    let tables = format!(
        "[agents.coach]\ninstructions = 'Review.'\nmemory = 'agent'\ntools = ['search_runs', 'recall', 'remember']\npast_runs = ['hook']\n{}{}",
        trigger("review", "coach"),
        trigger("private", "worker")
    );
    let daemon = Project::basic(&model, &receiver, "", &tables).serve().await;
    let fail = async |trigger, reason: &str| {
        let order = format!("!finish {}", json!({"status": "failed", "reason": reason}));
        let id = daemon.post(trigger, json!({"text": order})).await;
        daemon.ended(&id, "failed").await;
        id
    };
    let (printer, boiler) = (
        fail("hook", "The printer jammed").await,
        fail("hook", "The boiler burst").await,
    );
    let private = fail("private", "The printer is secret").await;
    let done = daemon.task("Rest.").await;
    daemon.ended(&done, "done").await;

    let found = async |query: Value| {
        let id = daemon
            .post("review", json!({"text": format!("!search_runs {query}")}))
            .await;
        let text = daemon.ended(&id, "done").await["text"].to_string();
        [&printer, &boiler, &private, &done].map(|id| text.contains(id))
    };
    assert_eq!(found(json!({})).await, [true, true, false, true]);
    assert_eq!(
        found(json!({"failed": true})).await,
        [true, true, false, false]
    );
    assert_eq!(
        found(json!({"query": "printers"})).await,
        [true, false, false, false]
    );
    assert_eq!(
        found(json!({"query": "nothing"})).await,
        [false, false, false, true]
    );

    let lesson = json!({"text": "!search_runs {}\n!remember {\"text\": \"Check the printer.\"}"});
    let request = daemon
        .request_of(&daemon.post("review", lesson).await)
        .await;
    assert!(
        request.to_string().contains("Check the printer."),
        "{request}"
    );
}

#[tokio::test]
async fn an_approved_edit_to_a_skill_reaches_the_next_run() {
    let (model, receiver) = (obedient().await, Server::answering("").await);
    let agent = "workspace = 'skills'\nskills = ['skills']\nask = ['write_file']";
    let project = Project::basic(&model, &receiver, "trusted = true", agent);
    let skill = |body| format!("---\nname: refunds\ndescription: How to refund.\n---\n{body}");
    project.write("skills/refunds/SKILL.md", skill("Pay at once."));
    let daemon = project.serve().await;
    let loaded = async || {
        let id = daemon.task("!load_skill {\"name\": \"refunds\"}").await;
        daemon.ended(&id, "done").await["text"].take()
    };
    assert_eq!(loaded().await, "Pay at once.");

    let edit = json!({"path": "refunds/SKILL.md", "content": skill("Ask for the receipt.")});
    let id = daemon.task(&format!("!write_file {edit}")).await;
    let request = daemon.request_of(&id).await;
    daemon
        .json(&["approve", request["id"].as_str().unwrap()])
        .await;
    daemon.ended(&id, "done").await;
    assert_eq!(loaded().await, "Ask for the receipt.");
}

const LESSON: &str = r#"!remember {"text": "Deleting /var/lib/app fixed it."}"#;
const DOUBT: &str = "from a run that failed";
const LEARNER: &str = "tools = ['remember', 'recall']\nmemory = 'agent'\npreload = ['memory']";

#[tokio::test]
async fn a_failed_runs_lesson_is_marked_even_after_the_run_is_pruned() {
    let (model, receiver) = (obedient().await, Server::answering("").await);
    let daemon = Project::basic(&model, &receiver, "trusted = true", LEARNER)
        .with("daemon", "retention = '5s'\nalert_after = '1s'")
        .serve()
        .await;
    let is_doubted = async || {
        daemon.ended(&daemon.task("!recall {}").await, "done").await;
        let seen = model.requests().pop().unwrap();
        let listed = daemon.json(&["memory", "list"]).await;
        assert!(seen.task.contains("Deleting"), "{}", seen.task);
        [
            seen.task.contains(DOUBT),
            seen.results[0].contains(DOUBT),
            listed[0]["is_from_failed_run"] == true,
        ]
    };
    let give_up = r#"!finish {"status": "failed", "reason": "It is still down."}"#;
    let failed = daemon.task(&format!("{LESSON}\n{give_up}")).await;
    daemon.ended(&failed, "failed").await;
    assert_eq!(is_doubted().await, [true; 3]);

    daemon.run_when(&failed, |run| run["id"].is_null()).await;
    assert_eq!(is_doubted().await, [true; 3]);

    daemon.ended(&daemon.task(LESSON).await, "done").await;
    assert_eq!(is_doubted().await, [false; 3]);
}

#[tokio::test]
async fn a_sub_agents_lesson_falls_with_the_run_above_it_and_a_retry_clears_it() {
    let (model, receiver) = (obedient().await, Server::answering("").await);
    let flow = format!(
        "{LEARNER}\n[workflows.flow]\nsteps = [\n\
         {{ name = 'mend', agent = 'worker', prompt = '{{{{ event.payload.text }}}}' }},\n\
         {{ name = 'prove', prompt = '{{{{ event.payload.missing }}}}' }}]"
    );
    let trigger = "trusted = true\nworkflow = 'flow'";
    let daemon = Project::basic(&model, &receiver, trigger, &flow)
        .serve()
        .await;
    let id = daemon.task(LESSON).await;
    daemon.ended(&id, "failed").await;
    let listed = daemon.cli(&["memory", "list"]).await.stdout;
    assert!(listed.contains("run failed"), "{listed}");

    daemon.json(&["runs", "retry", &id, "--skip"]).await;
    daemon.ended(&id, "done").await;
    let listed = daemon.cli(&["memory", "list"]).await.stdout;
    assert!(listed.contains("Deleting") && !listed.contains("run failed"));
}

#[tokio::test]
async fn what_a_precheck_printed_finds_the_runbook_and_the_memory() {
    let (model, receiver) = (obedient().await, Server::answering("").await);
    let agent = "tools = ['remember']\nmemory = 'agent'\nknowledge = ['runbooks']\npreload = ['memory', 'knowledge']";
    let trigger = "trusted = true\nprecheck = ['cat', 'trouble']";
    let project = Project::basic(&model, &receiver, trigger, agent);
    project.write("runbooks/db.md", "A stale postmaster pid must be removed.");
    project.write("runbooks/web.md", "Reload nginx when certificates change.");
    project.write("trouble", "");
    let daemon = project.serve().await;
    let others = (0..20).map(|n| format!("Disk {n} is small."));
    let lessons = ["Postgres needs its socket too.".to_owned()]
        .into_iter()
        .chain(others);
    let orders = lessons.map(|text| format!("!remember {}\n", json!({ "text": text })));
    daemon
        .ended(&daemon.task(&orders.collect::<String>()).await, "done")
        .await;

    let noise: String = (0..500).map(|n| format!("line{n} ")).collect();
    for (trouble, is_found) in [("", false), ("postgres has a stale postmaster pid", true)] {
        daemon.write("trouble", format!("{noise}\n{trouble}"));
        daemon
            .ended(&daemon.task("Look after it.").await, "done")
            .await;
        let task = model.requests().pop().unwrap().task;
        let found = ["must be removed", "its socket"].map(|words| task.contains(words));
        assert_eq!(found, [is_found; 2], "{task}");
    }
}
