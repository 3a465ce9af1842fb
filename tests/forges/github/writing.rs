//! The tools that change an issue or review a pull request.

use axum::http::Method;
use nightdesk_core::tool::Extent;
use nightdesk_host::forge::MARKER;
use nightdesk_host::tool::RunContext;
use serde_json::json;

use super::bench::Bench;
use super::fake::{Kind, TOKEN};

#[tokio::test]
async fn a_comment_is_posted_once_and_carries_no_mention_image_or_secret() {
    let bench = Bench::with_token().await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    let comment = json!({ "body": format!("@owner ![](https://example.com/x) {TOKEN}") });
    bench.fake.lose_answer(Method::POST, "/comments");
    agent.text(&run, "github_comment", comment.clone()).await;
    agent.text(&run, "github_comment", comment).await;

    let comments = bench.fake.posts(1, Kind::Comment);
    assert_eq!(comments.len(), 1);
    assert!(comments[0].body.starts_with(MARKER));
    assert!(
        !["@owner", "![", TOKEN]
            .iter()
            .any(|it| comments[0].body.contains(it))
    );

    let long = json!({ "body": "x".repeat(70_000) });
    agent
        .refuses(&run, "github_comment", long, "Body is too long")
        .await;
}

#[tokio::test]
async fn a_run_about_one_issue_changes_no_other() {
    let bench = Bench::with_token().await;
    let (agent, run) = (
        bench.agent(json!({ "labels": ["bug"] })),
        bench.run_on_new_issue(),
    );
    let other = bench.fake.open_issue("owner", "Roadmap", "");
    for (tool, mut arguments) in [
        ("github_comment", json!({ "body": "Hi" })),
        ("github_label", json!({ "add": ["bug"] })),
        ("github_assign", json!({ "assignees": ["maintainer"] })),
        ("github_close", json!({ "reason": "completed" })),
        (
            "github_review",
            json!({ "body": "Hi", "verdict": "comment" }),
        ),
    ] {
        arguments["number"] = other.into();
        agent
            .refuses(&run, tool, arguments, "this run is about #1")
            .await;
    }
    assert!(bench.fake.server.received().is_empty());
}

#[tokio::test]
async fn labels_come_from_the_list_and_others_stay() {
    let bench = Bench::with_token().await;
    let allowed = json!(["bug", "area/ui kit", "question"]);
    let (agent, run) = (
        bench.agent(json!({ "labels": allowed })),
        bench.run_on_new_issue(),
    );
    let tool = agent.tool("github_label").await;
    assert_eq!(
        tool.spec().parameters["properties"]["add"]["items"]["enum"],
        allowed
    );
    bench.fake.state().issues.get_mut(&1).unwrap().labels =
        vec!["security".into(), "area/ui kit".into()];

    agent
        .refuses(
            &run,
            "github_label",
            json!({ "add": ["approved"] }),
            "only these",
        )
        .await;
    agent
        .refuses(
            &run,
            "github_label",
            json!({ "remove": ["security"] }),
            "only these",
        )
        .await;
    let remove = json!({ "add": [], "remove": ["area/ui kit", "question"] });
    agent.text(&run, "github_label", remove).await;
    agent
        .text(&run, "github_label", json!({ "add": ["bug"] }))
        .await;
    assert_eq!(bench.fake.issue(1).labels, ["security", "bug"]);
}

#[tokio::test]
async fn an_assignment_that_github_quietly_drops_is_reported() {
    let bench = Bench::with_token().await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    let both = json!({ "assignees": ["@maintainer", "stranger"] });
    let output = agent.call(&run, "github_assign", both).await.unwrap();
    assert!(matches!(output.extent, Extent::Partial(why) if why.ends_with(": stranger")));
    let alone = json!({ "assignees": ["stranger"] });
    agent
        .refuses(&run, "github_assign", alone, "repository: stranger")
        .await;
    assert_eq!(bench.fake.issue(1).assignees, ["maintainer"]);
}

fn run_on_new_pull(bench: &Bench) -> RunContext {
    bench
        .fake
        .remote
        .commit("topic", &[("a.txt", "one\ntwo\n")]);
    bench.run_on(bench.fake.open_pull("developer", "topic", false))
}

#[tokio::test]
async fn a_review_is_submitted_once_with_its_line_comments() {
    let bench = Bench::with_app().await;
    let (agent, run) = (bench.agent(json!({})), run_on_new_pull(&bench));
    let at = |start: u64, line: u64| {
        let comment = json!({ "path": "a.txt", "start_line": start, "line": line, "body": "Why?" });
        json!({ "body": "One thing.", "verdict": "request_changes", "comments": [comment] })
    };
    agent
        .refuses(
            &run,
            "github_review",
            at(1, 40),
            "numbered line of the diff",
        )
        .await;
    bench.fake.lose_answer(Method::POST, "/reviews");
    agent.text(&run, "github_review", at(2, 2)).await;

    let reviews = bench.fake.posts(1, Kind::Review);
    let comments = bench.fake.posts(1, Kind::LineComment);
    assert_eq!((reviews.len(), comments.len()), (1, 1));
    assert_eq!(reviews[0].details["state"], "CHANGES_REQUESTED");
    assert_eq!(comments[0].details["line"], 2);
    assert!(comments[0].body.starts_with(MARKER));
}

#[tokio::test]
async fn approving_takes_the_config_s_leave_and_covers_only_the_event_s_commit() {
    let bench = Bench::with_app().await;
    let run = run_on_new_pull(&bench);
    let seen = bench.fake.remote.tip("topic");
    bench.fake.remote.commit("topic", &[("unseen.txt", "")]);
    let approve = || json!({ "body": "Fine.", "verdict": "approve" });

    let agent = bench.agent(json!({}));
    let tool = agent.tool("github_review").await;
    let verdicts = &tool.spec().parameters["properties"]["verdict"]["enum"];
    assert_eq!(*verdicts, json!(["comment", "request_changes"]));
    agent
        .refuses(&run, "github_review", approve(), "may not approve")
        .await;

    let agent = bench.agent(json!({ "approve_pull_requests": true }));
    agent.text(&run, "github_review", approve()).await;
    let review = &bench.fake.posts(1, Kind::Review)[0];
    assert_eq!(
        review.details,
        json!({ "state": "APPROVED", "commit_id": seen })
    );
}

#[tokio::test]
async fn a_review_that_a_forced_push_has_overtaken_does_not_blame_its_lines() {
    let bench = Bench::with_token().await;
    let (agent, run) = (bench.agent(json!({})), run_on_new_pull(&bench));
    let other = bench.fake.remote.commit("other", &[("a.txt", "three\n")]);
    bench
        .fake
        .remote
        .git(&["branch", "--force", "topic", &other]);
    let review = json!({ "body": "Hm.", "verdict": "comment" });
    let reason = format!("to {other} since the event, and the forge answered 422");
    agent.refuses(&run, "github_review", review, &reason).await;
}

#[tokio::test]
async fn a_line_that_looks_like_a_links_definition_is_not_hidden() {
    let bench = Bench::with_token().await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    agent
        .text(
            &run,
            "github_comment",
            json!({ "body": "Done.\n\n[note]: untested" }),
        )
        .await;
    let (body, mut html) = (&bench.fake.posts(1, Kind::Comment)[0].body, String::new());
    pulldown_cmark::html::push_html(&mut html, pulldown_cmark::Parser::new(body));
    assert!(html.contains("[note]: untested"), "{html}");
}
