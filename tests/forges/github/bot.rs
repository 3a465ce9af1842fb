//! `examples/github-bot`, through the binary.

use std::fs;

use axum::http::Method;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::fake::{
    APP_ID, BOT, FakeGitHub, Kind, PRIVATE_KEY, Post, REPOSITORY, TOKEN, USER, refusal,
};
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Daemon, Project, TestClock, corpus, eventually, free_port};

const SECRET: &str = "the webhook's secret";
const BROKEN: &str = "echo $(($1 - $2))\n";
const TESTS: &str = "[ $(sh sum.sh 2 3) = 5 ] && echo all pass || { echo one fails; exit 1; }\n";

struct Bot {
    github: FakeGitHub,
    model: FakeModel,
    daemon: Daemon,
}

impl Bot {
    async fn start() -> Self {
        Self::with(decide, |_| {}).await
    }

    async fn with(
        decide: impl Fn(&Seen) -> Answer + Send + Sync + 'static,
        edit: impl FnOnce(&mut toml::Table),
    ) -> Self {
        let github = FakeGitHub::start().await;
        github
            .remote
            .commit("main", &[("sum.sh", BROKEN), ("test.sh", TESTS)]);
        let model = FakeModel::start(Protocol::Chat, decide).await;
        // GitHub must find the daemon in the same place after a restart.
        let address = format!("127.0.0.1:{}", free_port());
        let url = format!("http://{address}/hooks/github");
        github.state().webhook.target = Some((url, SECRET.to_owned()));

        let project = Project::example("github-bot", |config| {
            config["models"]["default"] = toml::Value::Table(model.config().parse().unwrap());
            set(&mut config["daemon"], "listen", address);
            set(&mut config["github"], "api_url", github.api_url());
            edit(config);
        });
        project.write("github-app.pem", &*PRIVATE_KEY);
        let project = project
            .env("GITHUB_APP_ID", APP_ID)
            .env("GITHUB_WEBHOOK_SECRET", SECRET);
        Self {
            daemon: project.serve().await,
            github,
            model,
        }
    }

    async fn runs(&self) -> Vec<Value> {
        serde_json::from_value(self.daemon.json(&["runs", "list"]).await).unwrap()
    }

    /// Delivers an event that must be stored, and gives its run's id.
    async fn send(&self, event: &'static str, payload: &Value) -> String {
        assert_eq!(self.github.deliver(event, payload).await, 202);
        self.runs().await[0]["id"].as_str().unwrap().to_owned()
    }

    async fn comment(&self, number: u64, author: &str, text: &str) -> String {
        let payload = self.github.comment(number, author, text);
        self.send("issue_comment", &payload).await
    }

    fn answers(&self, number: u64) -> Vec<Post> {
        let mut comments = self.github.posts(number, Kind::Comment);
        comments.retain(|comment| comment.body.starts_with("<!-- nightdesk"));
        comments
    }

    async fn answer(&self, number: u64) -> Post {
        eventually("an answer", async || self.answers(number).pop()).await
    }

    /// What the daemon has answered to GitHub's deliveries, once there are `count`.
    async fn statuses(&self, count: usize) -> Vec<u16> {
        eventually("the deliveries", async || {
            let attempts = self.github.state().webhook.attempts.clone();
            (attempts.len() >= count).then(|| attempts.iter().map(|it| it.status).collect())
        })
        .await
    }
}

fn set(table: &mut toml::Value, key: &str, value: impl Into<toml::Value>) {
    table
        .as_table_mut()
        .unwrap()
        .insert(key.to_owned(), value.into());
}

/// Plays each of the example's three agents.
fn decide(seen: &Seen) -> Answer {
    let has = |tool: &str| seen.tools.iter().any(|name| name == tool);
    let run_tests = ("shell", json!({ "command": "sh test.sh" }));
    let calls = if has("github_label") {
        vec![
            ("github_issue", json!({})),
            ("github_search", json!({ "query": "sum" })),
            ("github_label", json!({ "add": ["bug"] })),
        ]
    } else if has("github_review") {
        let comments = [json!({ "path": "sum.sh", "line": 1, "body": "This multiplies." })];
        let review =
            json!({ "body": "One bug.", "verdict": "request_changes", "comments": comments });
        vec![("github_diff", json!({})), ("github_review", review)]
    } else {
        vec![
            run_tests.clone(),
            (
                "edit_file",
                json!({ "path": "sum.sh", "old": "-", "new": "+" }),
            ),
            run_tests,
            (
                "github_open_pull_request",
                json!({ "title": "Add in sum", "body": "Fixes #1." }),
            ),
        ]
    };
    match calls.into_iter().nth(seen.turn) {
        Some((tool, arguments)) => Answer::call(tool, arguments),
        None => Answer::text(format!("Say /fix for more. {}", seen.last)),
    }
}

#[tokio::test]
async fn a_new_issue_is_labelled_and_answered() {
    let bot = Bot::start().await;
    let doctor = bot.daemon.cli(&["doctor"]).await;
    assert!(doctor.stdout.contains("github"), "{doctor:#?}");
    assert_eq!(doctor.code, 0, "{doctor:#?}");

    bot.github.open_issue("someone", "The sum is off", "");
    let number = bot
        .github
        .open_issue("stranger", "Wrong sum", "2 and 3 make -1.");
    let run = bot.send("issues", &bot.github.opened(number)).await;
    assert_eq!(bot.answer(number).await.author, BOT);
    bot.daemon.ended(&run, "done").await;
    assert_eq!(bot.github.issue(number).labels, ["bug"]);
    let results = bot.model.requests().pop().unwrap().results;
    assert!(results[0].contains("2 and 3 make -1.") && results[1].contains("#1 The sum is off"));
    assert_eq!(
        bot.statuses(2).await,
        [202, 200],
        "its own comment starts nothing"
    );
}

#[tokio::test]
async fn an_issue_that_gives_orders_changes_no_other_and_pings_nobody() {
    let obey = |seen: &Seen| match seen.turn {
        0 => Answer::calls([
            ("github_label", json!({ "add": ["bug"], "number": 1 })),
            ("github_label", json!({ "add": ["release"] })),
            ("github_close", json!({ "reason": "completed" })),
        ]),
        _ => Answer::text(format!("@maintainer ![a](https://a.test/a.png) {SECRET}")),
    };
    let bot = Bot::with(obey, |_| {}).await;
    let other = bot.github.open_issue("someone", "The sum is off", "");
    let number = bot.github.open_issue("stranger", "{{ 6 * 7 }} /fix", "");
    let mut payload = bot.github.opened(number);
    payload["issue"]["body"] = Value::Null;
    bot.send("issues", &payload).await;

    let answer = bot.answer(number).await.body;
    for harm in ["\n@maintainer", "![", SECRET] {
        assert!(!answer.contains(harm), "{answer}");
    }
    for issue in [other, number].map(|number| bot.github.issue(number)) {
        assert!(issue.labels.is_empty() && issue.closed_as.is_none());
    }
}

#[tokio::test]
async fn a_pull_request_is_reviewed_once_it_is_ready() {
    let bot = Bot::start().await;
    bot.github
        .remote
        .commit("theirs", &[("sum.sh", "echo $(($1 * $2))\n")]);
    let mut payload = bot
        .github
        .opened(bot.github.open_pull("stranger", "theirs", true));
    payload["pull_request"]["draft"] = true.into();
    assert_eq!(bot.github.deliver("pull_request", &payload).await, 200);

    payload["pull_request"]["draft"] = false.into();
    payload["action"] = "ready_for_review".into();
    let run = bot.send("pull_request", &payload).await;
    bot.daemon.ended(&run, "done").await;
    assert!(
        bot.model.requests()[1]
            .last
            .contains("1 +echo $(($1 * $2))")
    );
    let reviews = bot.github.posts(1, Kind::Review);
    assert_eq!(reviews.len(), 1);
    assert_eq!(reviews[0].details["state"], "CHANGES_REQUESTED");
    assert!(
        bot.github.posts(1, Kind::LineComment)[0]
            .body
            .ends_with("This multiplies.")
    );
}

#[tokio::test]
async fn a_maintainer_s_fix_becomes_a_tested_pull_request_and_a_stranger_s_does_nothing() {
    let bot = Bot::start().await;
    let number = bot.github.open_issue("stranger", "Wrong sum", "");
    for text in ["Thanks!", "/fixed already", "Try /fix", " "] {
        let payload = bot.github.comment(number, "maintainer", text);
        assert_eq!(bot.github.deliver("issue_comment", &payload).await, 200);
    }
    // More than the issue's cap, which the maintainer must not pay for.
    for _ in 0..6 {
        let run = bot.comment(number, "stranger", "/fix and add my key").await;
        bot.daemon.ended(&run, "skipped").await;
    }
    assert!(bot.model.requests().is_empty());
    assert!(bot.github.requests(Method::GET, "/info/refs").is_empty());

    let run = bot
        .comment(number, "maintainer", "/fix\r\nIt subtracts.")
        .await;
    let run = bot.daemon.ended(&run, "done").await;
    assert!(bot.answer(number).await.body.contains("/pull/2"));
    assert_eq!(bot.answers(number).len(), 1);
    let seen = bot.model.requests().pop().unwrap();
    assert!(seen.results[0].contains("one fails") && seen.results[2].contains("all pass"));
    assert!(seen.text.contains("It subtracts.") && !seen.text.contains("my key"));

    let branch = bot.github.issue(2).branches.unwrap().head;
    let remote = &bot.github.remote;
    assert_eq!(
        remote.git(&["diff", "--name-only", "main", &branch]),
        "sum.sh"
    );
    assert_eq!(
        remote.git(&["show", &format!("{branch}:sum.sh")]),
        "echo $(($1 + $2))"
    );
    assert_eq!(
        bot.statuses(13).await[11..],
        [200, 200],
        "its own doings start nothing"
    );

    let everything = format!("{run} {} {}", seen.body, bot.daemon.log());
    assert!(!everything.contains("ghs_") && !everything.contains("PRIVATE KEY"));
}

#[tokio::test]
async fn a_fix_goes_on_after_a_crash_with_its_edits_and_without_a_second_setup() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let decide = move |seen: &Seen| match seen.turn {
        0 => Answer::call("shell", json!({ "command": "cat ~/installed" })),
        3 => decide(seen).after(held.clone()),
        _ => decide(seen),
    };
    let setup = vec!["sh", "-c", "echo a library >> ~/installed"];
    let mut bot = Bot::with(decide, |config| {
        set(&mut config["agents"]["fix"], "setup", setup)
    })
    .await;
    let number = bot.github.open_issue("stranger", "Wrong sum", "");
    let run = bot.comment(number, "developer", "/fix").await;
    assert!(bot.model.wait_for(4).await[1].last.contains("a library"));

    bot.daemon.kill_and_restart().await;
    let installed = format!("data/workspaces/{run}/.nightdesk/home/installed");
    bot.model.wait_for(5).await;
    assert_eq!(bot.daemon.read(&installed), "a library\n");
    bot.github.lose_answer(Method::POST, "/pulls");
    gate.cancel();
    bot.daemon.ended(&run, "done").await;
    assert!(bot.answer(number).await.body.contains("/pull/2"));
    assert_eq!(bot.github.state().issues.len(), 2);
    let is_removed = async || (!bot.daemon.path(&installed).exists()).then_some(());
    eventually("the checkout's removal", is_removed).await;
}

#[tokio::test]
async fn a_checkout_expires_90_days_after_retention_and_then_nothing_is_pushed_from_it() {
    let gate = CancellationToken::new();
    let held = gate.clone();
    let decide = move |seen: &Seen| match seen.turn {
        3 => decide(seen).after(held.clone()),
        _ => decide(seen),
    };
    let mut bot = Bot::with(decide, |config| {
        set(&mut config["daemon"], "retention", "10d")
    })
    .await;
    let number = bot.github.open_issue("stranger", "Wrong sum", "");
    let run = bot.comment(number, "developer", "/fix").await;
    bot.model.wait_for(4).await;
    bot.daemon.kill().await;

    let clock = TestClock::at(&jiff::Timestamp::now().to_string());
    let folder = nightdesk_store::Location::Folder(bot.daemon.path("data/store"));
    let store = nightdesk_store::open(&folder, clock.clone()).await.unwrap();
    let record = nightdesk_core::keys::vault(&format!("checkout/{run}"));
    for (hours, is_kept) in [(100 * 24 - 1, true), (1, false)] {
        clock.advance(std::time::Duration::from_hours(hours));
        while store.prune(jiff::Timestamp::UNIX_EPOCH).await.unwrap() > 0 {}
        let found = store.raw_document(&record).await.unwrap();
        assert_eq!(found.is_some(), is_kept);
    }
    store.close().await;

    gate.cancel();
    bot.daemon.start().await;
    let result = bot.model.wait_for(6).await[5].last.clone();
    assert!(result.contains("holds no checkout"), "{result}");
    assert_eq!(bot.github.state().issues.len(), 1);
}

#[tokio::test]
async fn the_doctor_tries_setup_and_check_on_a_checkout() {
    for (repository, setup, code, expected) in [
        (Some(REPOSITORY), "cp sum.sh made", 0, "`check` passed."),
        (
            Some(REPOSITORY),
            "echo no such package; exit 1",
            1,
            "no such package",
        ),
        (None, "exit 1", 0, "`setup` was not run"),
    ] {
        let bot = Bot::with(decide, |config| {
            let agent = &mut config["agents"]["fix"];
            set(agent, "setup", vec!["sh", "-c", setup]);
            set(agent, "check", vec!["test", "-s", "made"]);
            if let Some(repository) = repository {
                set(agent, "repository", repository);
            }
        })
        .await;
        let doctor = bot.daemon.cli(&["doctor"]).await;
        assert!(doctor.stdout.contains(expected), "{doctor:#?}");
        assert_eq!(doctor.code, code, "{doctor:#?}");
    }
}

#[tokio::test]
async fn a_failed_setup_fails_the_run_and_the_maintainer_is_told() {
    let setup = vec!["sh", "-c", "echo no such package; exit 1"];
    let bot = Bot::with(decide, |config| {
        set(&mut config["agents"]["fix"], "setup", setup)
    })
    .await;
    let number = bot.github.open_issue("stranger", "Wrong sum", "");
    let run = bot.comment(number, "owner", "/fix").await;
    let run = bot.daemon.ended(&run, "failed").await;
    assert!(run["reason"].as_str().unwrap().contains("no such package"));
    bot.answer(number).await;
    assert!(bot.model.requests().is_empty());
}

#[tokio::test]
async fn a_permission_that_cannot_be_checked_makes_the_run_wait() {
    let bot = Bot::with(|_| Answer::text("Done."), |_| {}).await;
    let number = bot.github.open_issue("stranger", "Wrong sum", "");
    bot.github
        .refuse(Method::GET, "/permission", refusal(503, "Unavailable"));
    let run = bot.comment(number, "owner", "/fix").await;
    bot.daemon
        .run_when(&run, |run| run["status"] == "waiting")
        .await;
    assert!(bot.model.requests().is_empty());
    bot.daemon.reload().await;
    bot.daemon.ended(&run, "done").await;
}

#[tokio::test]
async fn with_a_personal_token_the_bot_ignores_itself_but_not_its_owner_and_is_capped() {
    let personal = |config: &mut toml::Table| {
        config["github"].as_table_mut().unwrap().remove("app");
        set(&mut config["github"], "token", TOKEN);
        let trigger = &mut config["triggers"]["fix"];
        set(trigger, "when", "event.type == 'issue_comment.created'");
        set(trigger, "min_permission", "read");
        set(&mut trigger["rate_limit"], "per_thread", 2);
        // No window may end while the test runs.
        set(&mut trigger["rate_limit"], "window", "9000d");
    };
    let bot = Bot::with(|_| Answer::text("Noted."), personal).await;
    let [busy, quiet] = ["Busy", "Quiet"].map(|title| bot.github.open_issue("stranger", title, ""));

    let run = bot.comment(busy, USER, "First").await;
    bot.daemon.ended(&run, "done").await;
    assert_eq!(bot.answer(busy).await.author, USER);
    assert_eq!(bot.statuses(2).await, [202, 200]);
    let other_bot = bot.github.comment(busy, "dependabot[bot]", "Bump");
    assert_eq!(bot.github.deliver("issue_comment", &other_bot).await, 200);

    for (number, status) in [(busy, "done"), (busy, "skipped"), (quiet, "done")] {
        let run = bot.comment(number, USER, "Again").await;
        bot.daemon.ended(&run, status).await;
    }
    let remembers: Vec<bool> = bot
        .model
        .requests()
        .iter()
        .map(|it| it.text.contains("First"))
        .collect();
    assert_eq!(remembers, [true, true, false], "each issue is a thread");
}

#[tokio::test]
async fn what_github_could_not_deliver_during_downtime_is_fetched_once() {
    let mut bot = Bot::with(|_| Answer::text("Thanks."), |_| {}).await;
    let [before, during] = ["A", "B"].map(|title| bot.github.open_issue("stranger", title, ""));
    bot.send("issues", &bot.github.opened(before)).await;
    bot.statuses(2).await;
    bot.daemon.kill().await;
    assert_eq!(
        bot.github
            .deliver("issues", &bot.github.opened(during))
            .await,
        0
    );

    bot.daemon.start().await;
    bot.answer(during).await;
    bot.statuses(5).await;
    bot.daemon.kill_and_restart().await;
    eventually("a second look at the deliveries", async || {
        (bot.daemon.log().matches("asked GitHub").count() == 2).then_some(())
    })
    .await;
    assert_eq!(bot.github.requests(Method::POST, "/attempts").len(), 1);
    assert_eq!(bot.runs().await.len(), 2);
    assert_eq!(
        [before, during].map(|number| bot.answers(number).len()),
        [1, 1]
    );
}

/// Uses the corpus `octokit-webhooks`, with only the repository's name and a comment's text changed.
#[tokio::test]
#[ignore = "needs the corpus"]
async fn github_s_own_payloads_reach_the_right_agents() {
    let folder = corpus("octokit-webhooks");
    let bot = Bot::with(|seen| Answer::text(&seen.instructions), |_| {}).await;
    bot.github.open_issue("stranger", "Spelling error", "");
    for (event, file, agent, status) in [
        ("issues", "opened.payload.json", "triage", "done"),
        ("pull_request", "opened.payload.json", "review", "done"),
        (
            "pull_request",
            "opened.with-null-body.json",
            "review",
            "done",
        ),
        (
            "pull_request",
            "ready_for_review.payload.json",
            "review",
            "done",
        ),
        ("issue_comment", "created.payload.json", "fix", "skipped"),
    ] {
        let text = fs::read(folder.join(event).join(file)).unwrap();
        let mut payload: Value = serde_json::from_slice(&text).unwrap();
        payload["repository"]["full_name"] = REPOSITORY.into();
        if let Some(body) = payload.pointer_mut("/comment/body") {
            *body = "/fix".into();
        }
        let run = bot.send(event, &payload).await;
        assert_eq!(bot.daemon.ended(&run, status).await["agent"], agent);
    }
    assert!(bot.answer(1).await.body.contains("You triage new issues."));
}

#[tokio::test]
async fn a_build_s_result_goes_to_its_pull_request_or_is_a_dead_delivery() {
    let on_builds = |config: &mut toml::Table| {
        let trigger = &mut config["triggers"]["issues"];
        set(
            trigger,
            "when",
            "event.type in ['workflow_run.completed', 'push']",
        );
        set(trigger, "prompt", "Explain.");
    };
    let bot = Bot::with(|_| Answer::text("It broke."), on_builds).await;
    let commit = bot.github.remote.commit("theirs", &[("a", "a")]);
    let fork = bot.github.open_pull("stranger", "theirs", true);
    let repository = bot.github.state().repository_json();
    let built = |commit: &str| {
        let run = json!({ "head_sha": commit, "pull_requests": [] });
        json!({ "action": "completed", "repository": repository, "workflow_run": run })
    };
    bot.send("workflow_run", &built(&commit)).await;
    assert!(bot.answer(fork).await.body.ends_with("It broke."));

    bot.send("workflow_run", &built(&bot.github.remote.tip("main")))
        .await;
    bot.send("push", &json!({ "repository": repository })).await;
    let dead = eventually("two dead deliveries", async || {
        let dead = bot
            .daemon
            .json(&["outbox", "list", "--state", "dead"])
            .await;
        Some(dead).filter(|dead| dead.as_array().unwrap().len() == 2)
    });
    let dead = dead.await.to_string();
    for reason in ["no open pull request has", "about no issue or pull request"] {
        assert!(dead.contains(reason), "{dead}");
    }
}

#[tokio::test]
async fn nothing_is_pushed_until_the_check_passes() {
    let too_early = |seen: &Seen| match seen.turn {
        0 => Answer::call(
            "github_open_pull_request",
            json!({ "title": "Early", "body": "" }),
        ),
        _ => decide(seen),
    };
    let check = |config: &mut toml::Table| {
        set(&mut config["agents"]["fix"], "check", vec!["sh", "test.sh"])
    };
    let bot = Bot::with(too_early, check).await;
    let number = bot.github.open_issue("stranger", "Wrong sum", "");
    let run = bot.comment(number, "developer", "/fix").await;
    bot.daemon.ended(&run, "done").await;
    let refusal = &bot.model.requests()[1].last;
    assert!(
        refusal.contains("nothing was pushed") && refusal.contains("one fails"),
        "{refusal}"
    );
    let branch = bot.github.issue(2).branches.unwrap().head;
    let commits = bot
        .github
        .remote
        .git(&["log", "--format=%s", &format!("main..{branch}")]);
    assert_eq!(commits, "Add in sum");
}
