//! `checkout` and `setup`.

use std::fs;

use axum::http::Method;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nightdesk_core::tool::Lifespan;
use nightdesk_host::tool::RunContext;
use serde_json::{Value, json};

use super::bench::{Agent, Bench, file};
use super::fake::{REPOSITORY, TOKEN, refusal};
use crate::support::{Server, corpus};

fn read(run: &RunContext, path: &str) -> String {
    fs::read_to_string(file(run, path)).unwrap()
}

fn with_setup(bench: &Bench, script: &str) -> Agent {
    bench.agent(json!({ "checkout": true, "setup": ["sh", "-c", script] }))
}

#[tokio::test]
async fn each_kind_of_event_gets_its_own_commit() {
    let bench = Bench::with_app().await;
    let (fake, remote) = (&bench.fake, &bench.fake.remote);
    let version = |branch: &str, name: &str| remote.commit(branch, &[("version", name)]);
    let pushed = version("main", "pushed");
    version("main", "latest");
    version("topic", "at the event");
    let pull = fake.open_pull("developer", "topic", false);
    let opened = fake.opened(pull);
    version("topic", "head");
    version("theirs", "fork");
    let fork = fake.open_pull("stranger", "theirs", true);
    let build = json!({ "head_sha": pushed, "head_repository": { "full_name": REPOSITORY } });

    let agent = bench.agent(json!({ "checkout": true, "repository": REPOSITORY }));
    for (run, expected) in [
        (bench.run_on_new_issue(), "latest"),
        (bench.scheduled_run(), "latest"),
        (bench.run(opened), "at the event"),
        (bench.run(fake.comment(pull, "owner", "/fix")), "head"),
        (bench.run_on(fork), "fork"),
        (
            bench.run(json!({ "ref": "refs/heads/main", "head_commit": { "id": pushed } })),
            "pushed",
        ),
        (bench.run(json!({ "workflow_run": build })), "pushed"),
    ] {
        let briefing = agent.0.prepare(&run, "").await.unwrap();
        assert_eq!(read(&run, "version"), expected);
        assert!(briefing.untrusted && briefing.notes.contains(read(&run, ".git/HEAD").trim()));
    }
}

/// Uses the corpus `octokit-webhooks`.
#[tokio::test]
#[ignore = "needs the corpus"]
async fn github_s_own_payloads_name_the_commit_that_is_read() {
    let folder = corpus("octokit-webhooks");
    let bench = Bench::with_token().await;
    let agent = bench.agent(json!({}));
    let main = bench.fake.remote.tip("main");
    let mut seen = 0;
    for (event, pointer) in [
        ("pull_request", "/pull_request/head/sha"),
        ("pull_request_review", "/pull_request/head/sha"),
        ("pull_request_review_comment", "/pull_request/head/sha"),
        ("workflow_run", "/workflow_run/head_sha"),
        ("check_run", "/check_run/head_sha"),
        ("check_suite", "/check_suite/head_sha"),
        ("push", "/head_commit/id"),
        ("issues", "/none"),
    ] {
        for entry in fs::read_dir(folder.join(event)).unwrap() {
            let path = entry.unwrap().path();
            let payload: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            if payload["issue"]["pull_request"].is_object() {
                continue;
            }
            let commit = payload
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or(&main);
            let run = bench.run(payload.clone());
            let text = agent.text(&run, "github_job_log", json!({})).await;
            assert!(text.contains(commit), "{}: {text}", path.display());
            seen += 1;
        }
    }
    assert!(seen > 40, "{seen}");
}

#[tokio::test]
async fn setup_has_the_network_and_the_token_is_nowhere_in_its_reach() {
    let bench = Bench::with_token().await;
    let registry = Server::answering("a package").await;
    let script = format!(
        "env > environment && curl -fsS {} > fetched && git status -s > status",
        registry.url
    );
    let run = bench.run_on_new_issue();
    let sandbox = json!({ "setup_network": [registry.url.strip_prefix("http://")] });
    let keys = json!({ "checkout": true, "setup": ["sh", "-c", script], "sandbox": sandbox });
    bench.agent(keys).prepare(&run).await;
    assert_eq!(read(&run, "fetched"), "a package");
    assert_eq!(
        read(&run, "status"),
        "?? environment\n?? fetched\n?? status\n"
    );

    let encoded = STANDARD.encode(format!("x-access-token:{TOKEN}"));
    for entry in walkdir::WalkDir::new(&bench.environment.environment.data_dir) {
        let content = fs::read(entry.unwrap().path()).unwrap_or_default();
        let content = String::from_utf8_lossy(&content);
        assert!(!content.contains(TOKEN) && !content.contains(&encoded));
    }
}

#[tokio::test]
async fn a_fork_reads_the_cache_and_neither_it_nor_an_agent_writes_to_it() {
    let bench = Bench::with_token().await;
    bench.fake.remote.commit("main", &[("who", "main\n")]);
    bench.fake.remote.commit("theirs", &[("who", "fork\n")]);
    let fork = bench.fake.open_pull("stranger", "theirs", true);
    let agent = with_setup(&bench, "cat who >> ~/log && cp ~/log seen");

    for (run, expected) in [
        (bench.run_on_new_issue(), "main\n"),
        (bench.run_on(fork), "main\nfork\n"),
        (
            bench.run(bench.fake.comment(fork, "owner", "/test")),
            "main\nfork\n",
        ),
        (bench.run_on_new_issue(), "main\nmain\n"),
    ] {
        agent.prepare(&run).await;
        assert_eq!(read(&run, "seen"), expected);
        assert_eq!(read(&run, ".nightdesk/home/log"), expected);
        fs::write(file(&run, ".nightdesk/home/log"), "agent\n").unwrap();
    }
    let caches = fs::read_dir(bench.environment.environment.data_dir.join("forges/caches"));
    assert_eq!(caches.unwrap().count(), 1);
}

#[tokio::test]
async fn a_failed_setup_says_why_and_its_git_folder_is_not_used_again() {
    let bench = Bench::with_token().await;
    let outside = bench.environment.environment.path("hook-ran");
    let script = format!(
        "mkdir .git/hooks; printf '#!/bin/sh\\ntouch {}' > .git/hooks/post-checkout; \
         chmod +x .git/hooks/*; echo spoilt > README.md; echo no such package >&2; exit 3",
        outside.display()
    );
    let run = bench.run_on_new_issue();
    let error = with_setup(&bench, &script)
        .0
        .prepare(&run, "")
        .await
        .unwrap_err();
    assert!(
        format!("{error:#}").contains("no such package"),
        "{error:#}"
    );
    assert!(file(&run, ".git/hooks/post-checkout").exists());

    with_setup(&bench, "true").prepare(&run).await;
    assert_eq!(read(&run, "README.md"), "# Widgets\n");
    assert!(!outside.exists());
}

#[tokio::test]
async fn a_finished_checkout_is_kept_until_its_workspace_goes() {
    let bench = Bench::with_token().await;
    let (agent, run) = (
        bench.agent(json!({ "checkout": true })),
        bench.run_on_new_issue(),
    );
    bench
        .fake
        .refuse(Method::GET, "/info/refs", refusal(503, "Busy"));
    agent.prepare(&run).await;
    fs::write(file(&run, "README.md"), "edited").unwrap();
    agent.prepare(&run).await;
    assert_eq!(read(&run, "README.md"), "edited");

    fs::remove_dir_all(file(&run, "")).unwrap();
    let scratch = bench
        .environment
        .environment
        .data_dir
        .join("forges/scratch");
    let [abandoned, in_use] = ["abandoned", "in-use"].map(|name| scratch.join(name));
    for folder in [&abandoned, &in_use] {
        fs::create_dir_all(folder.join("objects")).unwrap();
    }
    let folder = fs::File::open(&abandoned).unwrap();
    folder.set_modified(std::time::UNIX_EPOCH).unwrap();
    agent.prepare(&run).await;
    assert_eq!(read(&run, "README.md"), "# Widgets\n");
    assert!(!abandoned.exists() && in_use.exists());
}

#[tokio::test]
async fn what_cannot_be_checked_out_is_refused_with_its_reason() {
    let bench = Bench::with_token().await;
    let agent = bench.agent(json!({ "checkout": true }));
    let at = |commit: &str| bench.run(json!({ "check_suite": { "head_sha": commit } }));
    let mut lasting = bench.run_on_new_issue();
    lasting.workspace.lifespan = Lifespan::Lasting;
    for (run, reason) in [
        (lasting, "remove the agent's `workspace`"),
        (at("--version"), "not a commit id"),
        (at(&"a".repeat(40)), "cannot check out acme/widgets"),
    ] {
        let error = format!("{:#}", agent.0.prepare(&run, "").await.unwrap_err());
        assert!(error.contains(reason), "{error}");
    }
}
