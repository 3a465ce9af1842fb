//! Opening a pull request, and pushing to one.

use std::fs;
use std::process::Command;

use axum::http::Method;
use nightdesk_core::tool::Lifespan;
use nightdesk_host::forge::MARKER;
use nightdesk_host::tool::RunContext;
use nightdesk_host::workspace::Workspace;
use serde_json::{Value, json};

use super::bench::{Agent, Bench, file};
use super::fake::{BOT, USER};

const OPEN: &str = "github_open_pull_request";
const PUSH: &str = "github_push";

fn opening() -> Value {
    json!({ "title": "Mend the crash", "body": "Fixes #1." })
}

fn pushing() -> Value {
    json!({ "message": "Mend it further" })
}

/// Checks out, and then changes the workspace as an agent's shell would.
async fn edited(bench: &Bench, run: &RunContext, script: &str) -> Agent {
    let agent = bench.agent(json!({ "checkout": true }));
    agent.prepare(run).await;
    let mut shell = Command::new("sh");
    let output = shell
        .args(["-ec", script])
        .current_dir(file(run, ""))
        .output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
    agent
}

fn head_of(bench: &Bench, number: u64) -> String {
    bench.fake.issue(number).branches.unwrap().head
}

fn changes(bench: &Bench, number: u64) -> String {
    let range = format!("main...{}", head_of(bench, number));
    bench.fake.remote.git(&["diff", "--name-status", &range])
}

#[tokio::test]
async fn a_pull_request_holds_the_workspace_s_changes_and_nothing_else() {
    let bench = Bench::with_app().await;
    let remote = &bench.fake.remote;
    let files = [
        (".gitignore", "*.log\n"),
        (".gitattributes", "* text=auto\n"),
        ("kept.log", "tracked though ignored"),
        ("windows.txt", "a\r\n"),
        ("old.txt", "old"),
        ("lib/a.txt", "a"),
    ];
    let start = remote.commit("main", &files);
    let run = bench.run_on_new_issue();
    let script = "echo more >> README.md; rm old.txt; echo new > 'ü *.sh'; chmod +x ü*; touch x.log
        rm -r lib; ln -s .. lib; mkdir -p .nightdesk; touch .nightdesk/spilled";
    let agent = edited(&bench, &run, script).await;
    let moved = remote.commit("main", &[("meanwhile.txt", "")]);
    let said = agent.text(&run, OPEN, opening()).await;
    assert!(
        said.contains("/pull/2") && said.ends_with(": x.log"),
        "{said}"
    );

    let expected = "M\tREADME.md\nA\tlib\nD\tlib/a.txt\nD\told.txt\nA\t\"\\303\\274 *.sh\"";
    assert_eq!(changes(&bench, 2), expected);
    let branch = head_of(&bench, 2);
    let tree = remote.git(&["ls-tree", &branch]);
    assert!(tree.contains("100755") && tree.contains("120000"), "{tree}");
    let commit = remote.git(&["log", "-1", "--format=%P %an: %s", &branch]);
    assert_eq!(commit, format!("{start} {BOT}: Mend the crash"));
    assert_eq!(remote.tip("main"), moved);
    let pull = bench.fake.issue(2);
    assert!(pull.body.starts_with(MARKER));
    assert_eq!(pull.branches.unwrap().base, "main");
}

#[tokio::test]
async fn lost_answers_and_repeats_make_one_commit_and_one_pull_request() {
    let bench = Bench::with_app().await;
    let run = bench.run_on_new_issue();
    let agent = edited(&bench, &run, "echo more >> README.md").await;
    bench.fake.lose_answer(Method::POST, "/git-receive-pack");
    bench.fake.lose_answer(Method::POST, "/pulls");
    let first = agent.text(&run, OPEN, opening()).await;
    let restarted = bench.agent(json!({ "checkout": true }));
    assert_eq!(restarted.text(&run, OPEN, opening()).await, first);

    let range = format!("main..{}", head_of(&bench, 2));
    let commits = || bench.fake.remote.git(&["rev-list", "--count", &range]);
    assert_eq!((bench.fake.state().issues.len()), 2);
    assert_eq!(commits(), "1");

    fs::write(file(&run, "second.txt"), "").unwrap();
    agent.text(&run, PUSH, pushing()).await;
    agent.text(&run, PUSH, pushing()).await;
    assert_eq!(commits(), "2");
}

#[tokio::test]
async fn no_hook_or_setting_that_the_agent_wrote_is_run() {
    let bench = Bench::with_token().await;
    let submodule = format!("M 160000 {} vendor\n", "1".repeat(40));
    bench.fake.remote.import("main", &submodule);
    let run = bench.run_on_new_issue();
    let witness = bench.environment.environment.path("witness");
    let script = format!(
        r#"for repository in . vendor nested; do
            git init -q $repository
            (cd $repository
            echo '* filter=note' > .gitattributes
            git add .gitattributes
            git -c user.name=a -c user.email=a@example.com commit -qm edit
            touch -d yesterday .gitattributes
            mkdir -p .git/hooks
            printf '#!/bin/sh\ntouch {witness}' > .git/hooks/pre-push
            chmod +x .git/hooks/pre-push
            git config core.fsmonitor 'touch {witness}'
            git config filter.note.clean 'touch {witness}; cat')
        done"#,
        witness = witness.display()
    );
    let agent = edited(&bench, &run, &script).await;
    assert!(!witness.exists());
    agent.text(&run, OPEN, opening()).await;
    assert!(!witness.exists());
    assert_eq!(changes(&bench, 2), "A\t.gitattributes");

    let mut ordinary = Command::new("git");
    let ordinary = ordinary.args(["add", "--all"]).current_dir(file(&run, ""));
    ordinary.output().unwrap();
    assert!(witness.exists(), "the settings were live");
}

#[tokio::test]
async fn what_must_not_be_pushed_is_refused_with_its_reason() {
    let bench = Bench::with_token().await;
    bench.fake.remote.commit("theirs", &[("a", "a")]);
    let fork = bench.run_on(bench.fake.open_pull("stranger", "theirs", true));
    let workflow = "mkdir -p .github/workflows; touch .github/workflows/ci.yml";
    for (run, script, reason) in [
        (bench.run_on_new_issue(), "true", "no file has changed"),
        (
            bench.run_on_new_issue(),
            workflow,
            ".github/workflows/ci.yml",
        ),
        (
            bench.run_on_new_issue(),
            "rm -r .git README.md",
            "holds no checkout",
        ),
        (fork, "touch b", "fork's code"),
    ] {
        let agent = edited(&bench, &run, script).await;
        agent.refuses(&run, OPEN, opening(), reason).await;
    }
    assert_eq!(bench.fake.remote.branches(), ["main"]);
}

#[tokio::test]
async fn a_person_s_pull_request_is_not_pushed_to_but_gets_one_of_its_own() {
    let bench = Bench::with_token().await;
    let mut last = None;
    for (author, branch) in [(USER, "own-work"), ("developer", "nightdesk/lookalike")] {
        let tip = bench.fake.remote.commit(branch, &[("a", "a")]);
        let run = bench.run_on(bench.fake.open_pull(author, branch, false));
        let agent = edited(&bench, &run, "touch b").await;
        agent.refuses(&run, PUSH, pushing(), "someone else's").await;
        assert_eq!(bench.fake.remote.tip(branch), tip);
        last = Some((agent, run));
    }
    let (agent, run) = last.unwrap();
    agent.text(&run, OPEN, opening()).await;
    assert_eq!(
        bench.fake.issue(3).branches.unwrap().base,
        "nightdesk/lookalike"
    );
}

#[tokio::test]
async fn a_later_run_adds_to_the_bot_s_pull_request_and_undoes_nobody_s_work() {
    let bench = Bench::with_app().await;
    let first = bench.run_on_new_issue();
    let agent = edited(&bench, &first, "echo a > a").await;
    agent
        .refuses(&first, PUSH, pushing(), "open a pull request first")
        .await;
    agent.text(&first, OPEN, opening()).await;

    let later = bench.run(bench.fake.comment(2, "owner", "/fix also b"));
    edited(&bench, &later, "echo b > b")
        .await
        .text(&later, PUSH, pushing())
        .await;
    assert_eq!(changes(&bench, 2), "A\ta\nA\tb");

    let branch = head_of(&bench, 2);
    let theirs = bench.fake.remote.commit(&branch, &[("c", "c")]);
    agent
        .refuses(&later, PUSH, pushing(), "someone else has pushed")
        .await;
    assert_eq!(bench.fake.remote.tip(&branch), theirs);

    bench.fake.state().issues.get_mut(&2).unwrap().closed_as = Some("completed".into());
    agent.refuses(&later, PUSH, pushing(), "#2 is closed").await;
    agent.refuses(&first, OPEN, opening(), "#2 is closed").await;
}

#[tokio::test]
async fn a_workspace_that_has_moved_to_another_node_still_opens_its_pull_request() {
    let mut bench = Bench::with_token().await;
    let mut run = bench.run_on_new_issue();
    edited(&bench, &run, "echo a > a").await;

    let other_node = bench.environment.environment.path("other-node");
    fs::create_dir(&other_node).unwrap();
    let moved = other_node.join(run.id.to_string());
    fs::rename(file(&run, ""), &moved).unwrap();
    run.workspace = Workspace::new(moved, Lifespan::PerRun);
    bench.environment.environment.data_dir = other_node;
    let agent = bench.agent(json!({ "checkout": true }));
    agent.text(&run, OPEN, opening()).await;
    assert_eq!(changes(&bench, 2), "A\ta");
}
