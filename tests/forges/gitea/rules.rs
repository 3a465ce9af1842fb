//! Where Gitea differs from the others.

use std::process::Command;

use axum::http::Method;
use nightdesk_core::permission::Permission;
use nightdesk_core::tool::Extent;
use serde_json::json;

use super::Gitea;
use super::server::{BOT, output};
use crate::forges::agent::file;
use crate::forges::contract::Bench;
use crate::forges::site::{Site, Ticket};
use crate::support::eventually;
use crate::webhook::rig::{Rig, SECRET};

#[tokio::test]
#[ignore = "needs micromamba"]
async fn a_new_issue_arrives_as_json_and_as_a_form() {
    let site = Gitea::start().await;
    let trigger = json!({ "verify": "gitea", "secret": SECRET });
    let rig = Rig::with(&[("json", trigger.clone()), ("form", trigger)]).await;
    for format in ["json", "form"] {
        site.add_webhook(&rig.url(format), format).await;
    }
    site.open_issue("Größe & more + less").await;

    let arrived = eventually("two deliveries", async || {
        assert_eq!(rig.kept().rejections, [""; 0]);
        Some(rig.kept().submissions.clone()).filter(|all| all.len() == 2)
    });
    for submission in arrived.await {
        let event = submission.event;
        assert_eq!(
            (&*event.kind, event.sender.as_deref()),
            ("issues.opened", Some("gitea:stranger"))
        );
        assert_eq!(event.payload["issue"]["title"], "Größe & more + less");
        assert_eq!(
            event.conversation,
            Some(format!("gitea:{}#1", site.repository()))
        );
        assert_eq!(submission.dedupe.unwrap().key, event.id);
    }
}

#[tokio::test]
#[ignore = "needs micromamba"]
async fn a_missing_label_and_a_missing_right_are_named() {
    let bench = Bench::on(Gitea::personal().await).await;
    let run = bench.run(&bench.site.open_issue("It crashes").await.1);
    bench
        .refuses(
            &run,
            "label",
            json!({ "add": ["unheard of"] }),
            "no such labels",
        )
        .await;
    let output = bench
        .call(&run, "label", json!({ "add": ["bug", "unheard of"] }))
        .await;
    assert!(
        matches!(output.unwrap().extent, Extent::Partial(why) if why.ends_with(": unheard of"))
    );

    bench.site.grant(BOT, "write").await;
    let error = bench
        .forge
        .sender_has(&run.event, Permission::Read)
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains("make the bot an administrator"),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs micromamba"]
async fn a_pending_review_is_never_published_and_a_review_past_the_first_page_is_found() {
    let bench = Bench::on(Gitea::start().await).await;
    let site = &bench.site;
    site.commit("topic", &[("a.txt", "a\n")]).await;
    let (pull, hook) = site.open_pull("topic").await;
    let (run, reviews) = (bench.run(&hook), "pulls/1/reviews");
    for number in 0..52 {
        site.post(
            "owner",
            reviews,
            json!({ "event": "COMMENT", "body": format!("Remark {number}") }),
        )
        .await;
    }
    let pending = |text: &str| {
        let comment = json!({ "path": "a.txt", "new_position": 1, "body": text });
        json!({ "event": "PENDING", "body": "Begun", "comments": [comment] })
    };
    let review = || json!({ "body": "Fine.", "verdict": "comment" });

    let by_hand = site.post(BOT, reviews, pending("Not ready")).await;
    bench
        .refuses(&run, "review", review(), "begun a review by hand")
        .await;
    site.call(
        BOT,
        Method::DELETE,
        &format!("{reviews}/{}", by_hand["id"]),
        json!(null),
    )
    .await;

    site.post(BOT, reviews, pending("<!-- nightdesk 1 -->\n\nLeft over"))
        .await;
    bench.text(&run, "review", review()).await;
    bench.text(&run, "review", review()).await;
    let text = bench
        .text(&run, "issue", json!({ "number": pull.number() }))
        .await;
    let counts = ["> Remark", "> Fine.", "Left over"].map(|it| text.matches(it).count());
    assert_eq!(counts, [52, 1, 0]);

    let objection = json!({ "event": "REQUEST_CHANGES", "body": "Rename it." });
    let objection = site.post("owner", reviews, objection).await;
    let dismissal = format!("{reviews}/{}/dismissals", objection["id"]);
    site.post("owner", &dismissal, json!({ "message": "Never mind." }))
        .await;
    let text = bench
        .text(&run, "issue", json!({ "number": pull.number() }))
        .await;
    assert!(text.contains("(dismissed):\n> Rename it."), "{text}");
}

#[tokio::test]
#[ignore = "needs micromamba"]
async fn a_pull_request_pushed_without_a_fork_is_foreign_and_its_odd_names_are_read() {
    let bench = Bench::on(Gitea::start().await).await;
    let site = &bench.site;
    site.commit("main", &[("old name", "kept\n"), ("gone", "gone\n")])
        .await;
    let (folder, mut url) = (
        tempfile::tempdir().unwrap(),
        url::Url::parse(&site.url()).unwrap(),
    );
    url.set_username(BOT).unwrap();
    url.set_password(Some(&site.server.token)).unwrap();
    let script = r#"git clone -q "$1" . && git mv 'old name' 'new name' && git rm -q gone &&
        echo 'diff --git a/x b/x' > 'größe "b".txt' && git add . &&
        git -c user.name=a -c user.email=a@example.com commit -qm Edit &&
        git push -q origin HEAD:refs/for/main/topic"#;
    let remote = format!("{url}{}.git", site.repository());
    output(
        Command::new("sh")
            .args(["-c", script, "sh", &remote])
            .current_dir(&folder),
    );

    let hook = site.comment(Ticket::Pull(1), "owner", "/fix").await;
    let run = bench.edited(&hook, &[("b", "b")]).await;
    assert!(file(&run, "new name").exists());
    let opening = json!({ "title": "More", "body": "" });
    bench
        .refuses(&run, "open_pull_request", opening, "fork's code")
        .await;
    let diff = bench.text(&run, "diff", json!({})).await;
    let list = "Files changed: 3\ngone (removed, +0 -1)\ngröße \"b\".txt (added, +1 -0)\n\
                new name (renamed from old name)\n";
    assert!(diff.starts_with(list), "{diff}");
}

#[tokio::test]
#[ignore = "needs micromamba"]
async fn a_bot_that_is_no_owner_says_which_teams_and_builds_it_cannot_see() {
    let bench = Bench::on(Gitea::start().await).await;
    let site = &bench.site;
    let (issue, _) = site.open_issue("It crashes").await;
    let may_write = async |login: &str| {
        let run = bench.run(&site.comment(issue, login, "/fix").await);
        bench.forge.sender_has(&run.event, Permission::Write).await
    };
    assert_eq!(
        may_write("reader").await,
        Ok(false),
        "though they can be assigned"
    );

    site.bot_among_owners(Method::DELETE).await;
    site.grant(BOT, "admin").await;
    assert_eq!(may_write("stranger").await, Ok(false));
    let error = may_write("maintainer").await.unwrap_err();
    assert!(
        error.to_string().contains("in the team maintainers"),
        "{error}"
    );

    let run = bench.run(&site.fail_build("main", &["no such file"]).await);
    assert!(
        bench
            .text(&run, "job_log", json!({}))
            .await
            .ends_with("no such file")
    );
    bench
        .refuses(&bench.scheduled_run(), "job_log", json!({}), "Owners team")
        .await;
}

#[tokio::test]
#[ignore = "needs micromamba"]
async fn a_branch_whose_build_failed_gets_a_pull_request() {
    let bench = Bench::on(Gitea::personal().await).await;
    let built = bench.site.fail_build("topic", &["no such file"]).await;
    let run = bench.edited(&built, &[("file", "")]).await;
    let opening = json!({ "title": "Add the file", "body": "", "draft": true });
    bench.text(&run, "open_pull_request", opening).await;
    let pull = bench.site.get("pulls/1").await;
    assert_eq!(
        (&pull["base"]["ref"], &pull["draft"]),
        (&json!("topic"), &json!(true))
    );
}
