//! Where GitLab differs from the others.

use nightdesk_core::permission::Permission::{Admin, Maintain, Read, Triage, Write};
use nightdesk_core::tool::Extent;
use serde_json::json;

use super::fake::{BOT, FakeGitLab, Pipeline, TOKEN};
use super::site::hook;
use crate::forges::agent::file;
use crate::forges::contract::Bench;
use crate::forges::site::{Hook, Site, Ticket};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, eventually};

async fn with_merge_request() -> (Bench<FakeGitLab>, Ticket, Hook) {
    let bench = Bench::on(FakeGitLab::start().await).await;
    bench.site.commit("topic", &[("a.txt", "a\n")]).await;
    let (ticket, hook) = bench.site.open_pull("topic").await;
    (bench, ticket, hook)
}

#[tokio::test]
async fn no_posted_text_is_a_quick_action_and_code_stays_as_it_is() {
    let (bench, ticket, hook) = with_merge_request().await;
    let code = "```\n// A comment\n/* Another */\n/usr/bin/env sh\n```";
    let text =
        format!("/close\n{code}\n/MERGE\r\n\r/approve\n/cl\rose\n/label ~a/b\n/close\t\n/merge");
    let run = bench.edited(&hook, &[("b", "b")]).await;
    let comment = json!({ "path": "a.txt", "line": 1, "body": text });
    for _ in 0..2 {
        bench.deliver(&run, &text).await.unwrap();
        bench.text(&run, "comment", json!({ "body": text })).await;
        bench
            .text(
                &run,
                "review",
                json!({ "body": text, "verdict": "comment", "comments": [comment] }),
            )
            .await;
        bench
            .text(
                &run,
                "open_pull_request",
                json!({ "title": "More", "body": text }),
            )
            .await;
    }
    assert_eq!(bench.site.state().commands, [""; 0]);
    let view = bench.site.view(ticket).await;
    assert_eq!((view.said.len(), view.on_lines.len()), (3, 1));
    assert!(view.said.iter().all(|it| it.contains(code)), "{view:?}");
}

#[tokio::test]
async fn an_issue_and_a_merge_request_of_one_number_are_told_apart() {
    let (bench, request, on_request) = with_merge_request().await;
    let (issue, on_issue) = bench.site.open_issue("It crashes").await;
    assert_eq!(issue.number(), request.number());
    let (on_issue, on_request) = (bench.run(&on_issue), bench.run(&on_request));
    for (run, arguments, start) in [
        (&on_issue, json!({ "number": 1 }), "Issue #1"),
        (
            &on_issue,
            json!({ "number": 1, "merge_request": true }),
            "Pull request !1",
        ),
        (&on_request, json!({ "number": 1 }), "Pull request !1"),
        (
            &on_request,
            json!({ "number": 1, "merge_request": false }),
            "Issue #1",
        ),
    ] {
        assert!(bench.text(run, "issue", arguments).await.starts_with(start));
    }
    let review = json!({ "body": "Fine.", "verdict": "approve" });
    bench
        .refuses(&on_issue, "review", review, "this run is about #1")
        .await;
    bench
        .refuses(&on_issue, "diff", json!({}), "not a merge request")
        .await;
    bench
        .refuses(
            &on_request,
            "close",
            json!({ "merge_request": false }),
            "this run is about !1",
        )
        .await;
}

#[tokio::test]
async fn roles_count_through_groups_and_a_private_project_is_closed_to_others() {
    let (bench, ticket, _) = with_merge_request().await;
    bench.site.state().visibility = "private";
    for (login, role) in [
        ("lead", Some(Maintain)),
        ("reporter", Some(Triage)),
        ("guest", Some(Read)),
        ("stranger", None),
    ] {
        let run = bench.run(&bench.site.comment(ticket, login, "/fix").await);
        for least in [Read, Triage, Write, Maintain, Admin] {
            let has = bench.forge.sender_has(&run.event, least).await;
            assert_eq!(has, Ok(role >= Some(least)), "{login} for {least}");
        }
    }
    let mut unseen = bench.site.comment(ticket, "owner", "/fix").await;
    unseen.payload["project"]["path_with_namespace"] = "acme/payroll".into();
    let error = bench
        .forge
        .sender_has(&bench.run(&unseen).event, Read)
        .await
        .unwrap_err();
    assert!(error.to_string().contains("Project Not Found"), "{error}");
}

#[tokio::test]
async fn what_is_internal_or_confidential_reaches_no_public_run() {
    let bench = Bench::on(FakeGitLab::start().await).await;
    let site = &bench.site;
    let (issue, public) = site.open_issue("It crashes").await;
    let (hidden, on_hidden) = site.open_issue("It crashes on my key").await;
    site.state()
        .tickets
        .get_mut(&hidden)
        .unwrap()
        .is_confidential = true;
    let mut internal = site.comment(issue, "owner", "Between us").await;
    internal.payload["object_attributes"]["internal"] = true.into();
    site.state().notes.last_mut().unwrap().is_internal = true;
    let [public, internal, on_hidden] = [public, internal, on_hidden].map(|hook| bench.run(&hook));

    let output = bench.call(&public, "issue", json!({})).await.unwrap();
    assert!(!output.text.contains("Between us") && matches!(output.extent, Extent::Partial(_)));
    bench
        .refuses(&public, "issue", json!({ "number": 2 }), "confidential")
        .await;
    assert!(
        !bench
            .text(&public, "search", json!({ "query": "crashes" }))
            .await
            .contains("key")
    );
    assert!(
        bench
            .text(&on_hidden, "issue", json!({}))
            .await
            .contains("my key")
    );

    assert!(
        bench
            .text(&internal, "issue", json!({}))
            .await
            .contains("Between us")
    );
    for (run, is_internal) in [(&internal, true), (&public, false)] {
        bench.deliver(run, "Noted.").await.unwrap();
        assert_eq!(site.state().notes.last().unwrap().is_internal, is_internal);
    }
}

#[tokio::test]
async fn a_review_leaves_a_person_s_drafts_alone_and_approves_no_later_commit() {
    let (bench, ticket, hook) = with_merge_request().await;
    let (site, run) = (&bench.site, bench.run(&hook));
    site.state().note(ticket, BOT, "Not ready").is_draft = true;
    let comment = json!({ "path": "a.txt", "line": 1, "body": "Why?" });
    let review =
        json!({ "body": "One thing.", "verdict": "request_changes", "comments": [comment] });
    bench.despite_losses(&run, "review", review).await;
    let view = site.view(ticket).await;
    assert!(
        matches!(&view.said[..], [one] if one.ends_with("requested.**\n\nOne thing.")),
        "{view:?}"
    );
    assert_eq!(view.on_lines.len(), 1);

    site.commit("topic", &[("unseen.txt", "")]).await;
    bench
        .refuses(
            &run,
            "review",
            json!({ "body": "Fine.", "verdict": "approve" }),
            "has moved",
        )
        .await;
    let view = site.view(ticket).await;
    assert!(!view.is_approved && view.said.len() == 1, "{view:?}");
}

#[tokio::test]
async fn long_lists_are_read_to_their_end_and_a_diff_that_is_left_out_is_said_to_be() {
    let (bench, ticket, hook) = with_merge_request().await;
    let names: Vec<String> = (0..70).map(|n| format!("generated/{n}")).collect();
    let mut files: Vec<(&str, &str)> = names.iter().map(|name| (&**name, "x\n")).collect();
    let large = "line\n".repeat(50_000);
    files.push(("large", &large));
    bench.site.commit("topic", &files).await;
    let run = bench.run(&hook);
    bench.deliver(&run, "The answer.").await.unwrap();
    (0..250).for_each(|_| _ = bench.site.state().note(ticket, "stranger", "+1"));
    bench.deliver(&run, "The answer.").await.unwrap();

    let text = bench.text(&run, "issue", json!({})).await;
    assert_eq!(
        ["> +1", "The answer."].map(|it| text.matches(it).count()),
        [250, 1]
    );
    let diff = bench.call(&run, "diff", json!({})).await.unwrap();
    assert!(
        diff.text.starts_with("Files changed: 72\n") && matches!(diff.extent, Extent::Partial(_))
    );
}

#[tokio::test]
async fn a_merge_request_s_jobs_are_those_of_its_pipeline_and_that_one_s_children() {
    let (bench, _, hook) = with_merge_request().await;
    let of_merge = |is_in_fork| Pipeline {
        commit: "a".repeat(40),
        merge_request: Some(1),
        status: "success",
        is_in_fork,
        ..Pipeline::default()
    };
    let child = Pipeline {
        parent: Some(0),
        status: "failed",
        trace: "2026-05-04T02:59:00.123456Z 01E no such file\n".to_owned(),
        ..Pipeline::default()
    };
    bench
        .site
        .state()
        .pipelines
        .extend([of_merge(false), child]);
    let run = bench.run(&hook);
    let expected = "Job 1 failed: test\n\nThe log of job 1:\nno such file";
    assert_eq!(bench.text(&run, "job_log", json!({})).await, expected);

    bench.site.state().pipelines.push(of_merge(true));
    let output = bench.call(&run, "job_log", json!({})).await.unwrap();
    assert!(matches!(output.extent, Extent::Partial(why) if why.contains("fork")));
}

#[tokio::test]
async fn each_kind_of_event_gets_its_commit_and_only_a_branch_s_can_be_built_on() {
    let (bench, ticket, _) = with_merge_request().await;
    let site = &bench.site;
    site.state().ci_config_path = "ci/main.yml";
    let commit = site.commit("release", &[("version", "1")]).await;
    let pipeline = |is_tag: bool| {
        hook(
            "pipeline",
            "owner",
            json!({ "sha": commit, "ref": "release", "tag": is_tag }),
        )
    };
    let push = |kind: &str, reference: &str| {
        let mut hook = hook(kind, "owner", json!(null));
        (hook.payload["ref"], hook.payload["checkout_sha"]) = (reference.into(), json!(commit));
        hook
    };
    let mut of_merge = pipeline(false);
    of_merge.payload["merge_request"] = site.attributes(ticket);
    for (hook, present, refusal) in [
        (push("push", "refs/heads/release"), "version", "ci/main.yml"),
        (
            push("tag_push", "refs/tags/v1"),
            "version",
            "not from a branch",
        ),
        (pipeline(false), "version", "ci/main.yml"),
        (pipeline(true), "version", "not from a branch"),
        (of_merge, "a.txt", "ci/main.yml"),
    ] {
        let run = bench.edited(&hook, &[("ci/main.yml", "")]).await;
        assert!(file(&run, present).exists(), "{hook:?}");
        bench
            .refuses(
                &run,
                "open_pull_request",
                json!({ "title": "CI", "body": "" }),
                refusal,
            )
            .await;
    }
}

#[tokio::test]
async fn the_daemon_answers_a_developer_s_note_and_not_a_stranger_s() {
    let site = FakeGitLab::start().await;
    let label = Answer::call("gitlab_label", json!({ "add": ["bug"] }));
    let model = FakeModel::script(vec![label, Answer::text("Labelled.")]).await;
    let project = Project::new(&format!(
        "[models.default]\n{}\n[gitlab]\nurl = '{}'\ntoken = '{TOKEN}'\n[channels.gitlab]\ntype = 'gitlab'\n\
         [triggers.notes]\ntype = 'webhook'\nverify = 'gitlab'\nsecret = 'shared secret'\n\
         min_permission = 'write'\nagent = 'triage'\ndeliver = ['gitlab']\n\
         [agents.triage]\ninstructions = 'Label it.'\nlabels = ['bug']\n\
         tools = ['gitlab_label']\nallow_untrusted = ['gitlab_label']\n",
        model.config(),
        site.url()
    ));
    let daemon = project.serve().await;
    let (issue, _) = site.open_issue("It crashes").await;
    for (author, status) in [("stranger", "skipped"), ("maintainer", "done")] {
        let note = site.comment(issue, author, "Triage this.").await;
        let request = daemon
            .hook("notes")
            .header("x-gitlab-token", "shared secret");
        assert_eq!(
            request.json(&note.payload).send().await.unwrap().status(),
            202
        );
        let runs = daemon.json(&["runs", "list"]).await;
        daemon.ended(runs[0]["id"].as_str().unwrap(), status).await;
    }
    let answer = eventually("the answer", async || site.view(issue).await.said.pop()).await;
    assert!(answer.ends_with("Labelled."));
    assert_eq!(site.view(issue).await.labels, ["bug"]);
}
