use nightdesk_core::message::SendError;
use nightdesk_core::tool::Extent;
use nightdesk_host::channel::Sent;
use nightdesk_host::forge::MARKER;
use serde_json::json;

use super::Bench;
use crate::forges::site::Ticket;

super::on_every_forge!(
    an_answer_and_a_comment_are_each_posted_once,
    labels_assignees_and_closing_are_safe_to_repeat,
    a_review_is_published_once_with_its_comments_on_their_lines,
    a_review_posts_nothing_on_a_line_or_a_commit_that_it_has_not_seen,
);

async fn an_answer_and_a_comment_are_each_posted_once(bench: &Bench) {
    let (issue, hook) = bench.site.open_issue("It crashes").await;
    let (other, _) = bench.site.open_issue("Roadmap").await;
    let run = bench.run(&hook);
    bench.front.lose_answers();
    let mut attempts = 0;
    while let Err(error) = bench.deliver(&run, "The answer, @owner.").await {
        attempts += 1;
        assert!(
            matches!(error, SendError::Temporary { .. }) && attempts < 3,
            "{error:?}"
        );
    }
    assert_eq!(
        bench.deliver(&run, "The answer, @owner.").await,
        Ok(Sent::Whole)
    );
    let said = bench
        .despite_losses(&run, "comment", json!({ "body": "Größe\n/close" }))
        .await;
    assert!(said.starts_with("Commented: http"), "{said}");

    let view = bench.site.view(issue).await;
    assert!(view.is_open && view.said.len() == 2, "{view:?}");
    assert!(
        view.said
            .iter()
            .all(|it| it.starts_with(MARKER) && !it.contains("@owner"))
    );
    assert!(view.said[1].contains("Größe") && view.said[1].ends_with("/close"));

    let elsewhere = json!({ "body": "Hi", "number": other.number() });
    bench
        .refuses(&run, "comment", elsewhere.clone(), "this run is about #1")
        .await;
    bench
        .text(&bench.scheduled_run(), "comment", elsewhere)
        .await;
    assert_eq!(bench.site.view(other).await.said.len(), 1);
}

async fn labels_assignees_and_closing_are_safe_to_repeat(bench: &Bench) {
    bench.site.commit("topic", &[("a.txt", "a\n")]).await;
    let both = [
        bench.site.open_issue("It crashes").await,
        bench.site.open_pull("topic").await,
    ];
    for (ticket, hook) in both {
        let run = bench.run(&hook);
        assert!(bench.site.view(ticket).await.labels.is_empty());
        bench
            .text(&run, "label", json!({ "add": ["area/ui kit"] }))
            .await;
        bench
            .refuses(&run, "label", json!({ "add": ["release"] }), "only these")
            .await;
        let swap = json!({ "add": ["bug"], "remove": ["area/ui kit"] });
        bench.despite_losses(&run, "label", swap).await;

        let people = json!({ "assignees": ["@maintainer", "deleted"] });
        let outcome = bench.call(&run, "assign", people).await;
        assert!(
            matches!(outcome.unwrap().extent, Extent::Partial(why) if why.ends_with(": deleted"))
        );
        bench.despite_losses(&run, "close", json!({})).await;

        let mut view = bench.site.view(ticket).await;
        view.assignees.dedup();
        assert_eq!(
            (view.labels, view.assignees),
            (vec!["bug".into()], vec!["maintainer".into()])
        );
        assert!(!view.is_open);
    }
}

async fn pull_that_changes_line_12(bench: &Bench) -> (Ticket, nightdesk_host::tool::RunContext) {
    let before: String = (1..=20).map(|n| format!("line {n}\n")).collect();
    bench.site.commit("main", &[("a.txt", &before)]).await;
    let after = before.replace("line 12\n", "twelve\nand a half\n");
    bench.site.commit("topic", &[("a.txt", &after)]).await;
    let (pull, hook) = bench.site.open_pull("topic").await;
    (pull, bench.run(&hook))
}

async fn a_review_is_published_once_with_its_comments_on_their_lines(bench: &Bench) {
    let (pull, run) = pull_that_changes_line_12(bench).await;
    let comments = json!([
        { "path": "a.txt", "start_line": 12, "line": 13, "body": "Added." },
        { "path": "a.txt", "line": 15, "body": "Unchanged." },
    ]);
    let review =
        json!({ "body": "Two things.", "verdict": "request_changes", "comments": comments });
    bench.despite_losses(&run, "review", review).await;
    let view = bench.site.view(pull).await;
    assert!(
        matches!(&view.said[..], [one] if one.ends_with("Two things.")),
        "{view:?}"
    );
    let placed = view.on_lines.iter();
    let placed = placed.map(|(path, line, text)| (&**path, *line, text.lines().last().unwrap()));
    assert_eq!(
        Vec::from_iter(placed),
        [("a.txt", 13, "Added."), ("a.txt", 15, "Unchanged.")]
    );
    assert!(!view.is_approved);

    bench
        .despite_losses(
            &run,
            "review",
            json!({ "body": "Fine.", "verdict": "approve" }),
        )
        .await;
    let view = bench.site.view(pull).await;
    assert_eq!(
        (view.is_approved, view.said.len(), view.on_lines.len()),
        (true, 2, 2)
    );
}

async fn a_review_posts_nothing_on_a_line_or_a_commit_that_it_has_not_seen(bench: &Bench) {
    let (pull, run) = pull_that_changes_line_12(bench).await;
    let on = |path: &str, start: u64, line: u64| {
        let comment = json!({ "path": path, "start_line": start, "line": line, "body": "Why?" });
        json!({ "body": "One thing.", "verdict": "comment", "comments": [comment] })
    };
    for review in [
        on("a.txt", 2, 2),
        on("a.txt", 2, 12),
        on("a.txt", 13, 12),
        on("b.txt", 12, 12),
    ] {
        bench
            .refuses(&run, "review", review, "numbered line of the diff")
            .await;
    }
    let head = bench.site.commit("topic", &[("unseen.txt", "new")]).await;
    bench
        .refuses(
            &run,
            "review",
            on("a.txt", 12, 12),
            &format!("to {head} since"),
        )
        .await;
    let view = bench.site.view(pull).await;
    assert!(view.said.is_empty() && view.on_lines.is_empty(), "{view:?}");

    let text = bench
        .text(
            &run,
            "review",
            json!({ "body": "Hm.", "verdict": "comment" }),
        )
        .await;
    assert!(
        text.contains("the review is of the earlier commit"),
        "{text}"
    );
}
