//! Rate limits, outages and redirects.

use std::time::Duration;

use axum::http::Method;
use axum::response::{IntoResponse, Redirect, Response};
use nightdesk_core::permission::Permission;
use nightdesk_core::tool::ToolError;
use nightdesk_forges::ForgeError;
use nightdesk_host::clock::Clock;
use serde_json::json;

use super::bench::Bench;
use super::fake::{FakeGitHub, Kind, REPOSITORY, TOKEN, refusal};
use crate::harness::{Rig, assert_has};
use crate::support::model::Answer;
use crate::support::{Daemon, records};

fn limited(status: u16, message: &str, headers: &[(&'static str, String)]) -> Response {
    let mut response = refusal(status, message);
    for (name, value) in headers {
        response.headers_mut().insert(*name, value.parse().unwrap());
    }
    response
}

#[tokio::test]
async fn each_kind_of_rate_limit_stops_calls_until_it_ends() {
    let bench = Bench::with_token().await;
    let run = bench.run(json!({ "sender": { "login": "owner" } }));
    let ask = || bench.github.sender_has(&run.event, Permission::Read);
    let reset = (bench.clock.now().as_second() + 900).to_string();
    let spent = [
        ("x-ratelimit-remaining", "0".to_owned()),
        ("x-ratelimit-reset", reset),
    ];
    for (answer, seconds) in [
        (limited(403, "API rate limit exceeded", &spent), 900),
        (limited(429, "Slow down", &[("retry-after", "7".into())]), 7),
        (refusal(403, "You have exceeded a secondary rate limit"), 60),
    ] {
        let wait = Duration::from_secs(seconds);
        bench.fake.refuse(Method::GET, "/permission", answer);
        assert_eq!(ask().await, Err(ForgeError::RateLimited(wait)));

        let calls = bench.fake.server.received().len();
        assert_eq!(ask().await, Err(ForgeError::RateLimited(wait)));
        assert_eq!(bench.fake.server.received().len(), calls);

        bench.clock.advance(wait);
        assert_eq!(ask().await, Ok(true));
    }
}

#[tokio::test]
async fn a_tool_is_put_off_by_a_short_limit_and_reports_a_long_one() {
    let bench = Bench::with_token().await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    let for_seconds = |seconds: &str| limited(403, "Limited", &[("retry-after", seconds.into())]);

    bench
        .fake
        .refuse(Method::GET, "/issues/1", for_seconds("60"));
    let (outcome, minute) = (
        agent.call(&run, "github_issue", json!({})).await,
        Duration::from_mins(1),
    );
    assert!(
        matches!(outcome, Err(ToolError::Busy { at_least, .. }) if at_least == minute),
        "{outcome:?}"
    );
    bench.clock.advance(minute);

    bench
        .fake
        .refuse(Method::GET, "/search/issues", for_seconds("600"));
    let search = json!({ "query": "crashes" });
    agent
        .refuses(&run, "github_search", search, "next 10m")
        .await;
    let issue = agent.text(&run, "github_issue", json!({})).await;
    assert!(
        issue.contains("It crashes"),
        "searches have their own quota"
    );
}

#[tokio::test]
async fn a_write_that_an_outage_hides_is_unknown_and_safe_to_repeat() {
    let bench = Bench::with_token().await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    bench.fake.lose_answer(Method::POST, "/comments");
    for _ in 0..2 {
        bench.fake.lose_answer(Method::PATCH, "/comments/0");
    }
    let comment = json!({ "body": "Thanks." });
    let outcome = agent.call(&run, "github_comment", comment.clone()).await;
    assert!(matches!(outcome, Err(ToolError::Unknown(_))), "{outcome:?}");
    agent.text(&run, "github_comment", comment).await;
    assert_eq!(bench.fake.posts(1, Kind::Comment).len(), 1);
}

#[tokio::test]
async fn a_refusal_after_a_lost_answer_does_not_make_the_write_a_plain_failure() {
    let bench = Bench::with_token().await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    bench.fake.lose_answer(Method::POST, "/comments");
    let forbidden = axum::http::StatusCode::FORBIDDEN.into_response();
    bench.fake.refuse(Method::PATCH, "/comments/0", forbidden);
    let outcome = agent
        .call(&run, "github_comment", json!({ "body": "Thanks." }))
        .await;
    assert!(matches!(outcome, Err(ToolError::Unknown(_))), "{outcome:?}");
    assert_eq!(bench.fake.posts(1, Kind::Comment).len(), 1);
}

#[tokio::test]
async fn a_renamed_repository_is_followed_but_a_write_never_leaves_the_api() {
    let bench = Bench::with_token().await;
    bench.fake.open_issue("stranger", "Old", "");
    let agent = bench.agent(json!({ "repository": "acme/old-name" }));
    let (run, close) = (
        bench.scheduled_run(),
        json!({ "number": 1, "reason": "completed" }),
    );

    let elsewhere = Redirect::temporary(&bench.fake.storage.url).into_response();
    bench.fake.refuse(Method::PATCH, "/issues/1", elsewhere);
    agent
        .refuses(&run, "github_close", close.clone(), "another host")
        .await;
    assert!(bench.fake.storage.received().is_empty());

    agent.text(&run, "github_close", close).await;
    assert_eq!(bench.fake.issue(1).closed_as.unwrap(), "completed");
}

#[tokio::test]
async fn a_limit_after_a_write_that_may_have_happened_leaves_the_outcome_unknown() {
    let bench = Bench::with_token().await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    bench.fake.lose_answer(Method::POST, "/comments");
    bench
        .fake
        .refuse(Method::PATCH, "/comments/0", refusal(429, "Too many"));
    let outcome = agent
        .call(&run, "github_comment", json!({ "body": "Thanks." }))
        .await;
    let minute = Some(Duration::from_mins(1));
    assert!(
        matches!(&outcome, Err(ToolError::Unknown(it)) if it.retry_after == minute),
        "{outcome:?}"
    );
}

/// A daemon whose model reads an issue, which GitHub refuses so many times, for so many seconds.
async fn slowed_down(times: usize, seconds: &str) -> (FakeGitHub, Rig, Daemon) {
    let github = FakeGitHub::start().await;
    github.open_issue("stranger", "It crashes", "");
    for _ in 0..times {
        let slow_down = limited(429, "Slow down", &[("retry-after", seconds.into())]);
        github.refuse(Method::GET, "/issues/1", slow_down);
    }
    let read = Answer::call("github_issue", json!({ "number": 1 }));
    let rig = Rig::script([read, Answer::text("Fine.")]).await;
    let agent = format!(
        "tools = ['github_issue']\nrepository = '{REPOSITORY}'\nlimits.time = '4s'\n\
         [github]\napi_url = '{}'\ntoken = '{TOKEN}'",
        github.api_url()
    );
    let daemon = rig.project("", &agent).serve().await;
    (github, rig, daemon)
}

#[tokio::test]
async fn a_run_waits_for_a_short_limit_in_the_queue_and_spends_no_time_on_it() {
    let (_github, rig, daemon) = slowed_down(1, "4").await;
    let id = daemon.task("Read.").await;
    daemon.run_when(&id, |run| run["status"] == "waiting").await;
    let run = daemon.ended(&id, "done").await;
    assert_has(&rig.last().results[0], "It crashes");
    assert_eq!(records(&run, "call_deferred")[0]["millis"], 0);
}

#[tokio::test]
#[ignore = "takes seven minutes"]
async fn the_eleventh_wait_in_a_row_raises_an_alert() {
    let (_github, rig, daemon) = slowed_down(11, "0").await;
    let id = daemon.task("Read.").await;
    for waits in 1..=10 {
        daemon
            .run_when(&id, |run| records(run, "call_deferred").len() >= waits)
            .await;
    }
    daemon.outbox_settled().await;
    assert!(rig.ops.of_kind("alert").is_empty());
    let alerts = rig.ops.wait_for_kind("alert", 1).await;
    assert_has(&alerts[0].to_string(), "rate limit is used up");
    daemon.ended(&id, "done").await;
}

#[tokio::test]
async fn an_answer_has_32_mib() {
    let bench = Bench::with_token().await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    let huge = " ".repeat((32 << 20) + 1).into_response();
    bench.fake.refuse(Method::GET, "/issues/1", huge);
    agent
        .refuses(&run, "github_issue", json!({}), "larger than 32.0 MiB")
        .await;
}
