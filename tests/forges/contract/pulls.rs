use nightdesk_core::forge::ForgeKind;
use serde_json::{Value, json};

use super::Bench;
use crate::forges::agent::file;

super::on_every_forge!(
    a_fix_is_one_pull_request_and_each_remark_on_it_one_more_commit,
    a_person_s_pull_request_gets_one_into_its_branch_and_no_push,
    neither_a_fork_s_code_nor_the_ci_s_definition_is_pushed,
);

const OPEN: &str = "open_pull_request";

fn opening() -> Value {
    json!({ "title": "Mend the crash", "body": "Fixes #1.\n/merge" })
}

fn pushing(message: &str) -> Value {
    json!({ "message": message })
}

async fn a_fix_is_one_pull_request_and_each_remark_on_it_one_more_commit(bench: &Bench) {
    let site = &bench.site;
    let (issue, _) = site.open_issue("It crashes").await;
    let run = bench
        .edited(
            &site.comment(issue, "owner", "/fix").await,
            &[("a.txt", "a\n")],
        )
        .await;
    assert!(file(&run, "README.md").exists());
    let opened = bench.despite_losses(&run, OPEN, opening()).await;
    let pulls = site.pulls().await;
    let [(pull, branch, base)] = &pulls[..] else {
        panic!("{pulls:?}");
    };
    assert!(
        opened.ends_with(&format!("/{}", pull.number())) && base == "main",
        "{opened}"
    );

    // Both are sent before the first is acted on.
    let remarks = [
        site.review(*pull, "a.txt", 1, "Add b.").await,
        site.review(*pull, "a.txt", 1, "Add c.").await,
    ];
    for (remark, name) in remarks.iter().zip(["b", "c"]) {
        let run = bench.edited(remark, &[(name, "more\n")]).await;
        bench.despite_losses(&run, "push", pushing(name)).await;
    }
    let log = site.git(&["log", "--format=%an: %s", &format!("main..{branch}")]);
    let bot = site.bot();
    assert_eq!(log, format!("{bot}: c\n{bot}: b\n{bot}: Mend the crash"));
    assert_eq!(
        site.git(&["diff", "--name-only", "main", branch]),
        "a.txt\nb\nc"
    );
    assert!(site.view(*pull).await.is_open);

    let late = bench
        .edited(&site.comment(*pull, "owner", "/fix").await, &[("d", "d")])
        .await;
    let theirs = site.commit(branch, &[("e", "e")]).await;
    bench
        .refuses(&late, "push", pushing("d"), "someone else has pushed")
        .await;
    bench.text(&late, "close", json!({})).await;
    bench
        .refuses(&late, "push", pushing("d"), "is closed")
        .await;
    bench.refuses(&run, OPEN, opening(), "is closed").await;
    assert_eq!(site.git(&["rev-parse", branch]), theirs);
}

async fn a_person_s_pull_request_gets_one_into_its_branch_and_no_push(bench: &Bench) {
    let (site, branch) = (&bench.site, "nightdesk/look/alike");
    let tip = site.commit(branch, &[("a.txt", "a\n")]).await;
    let run = bench
        .edited(&site.open_pull(branch).await.1, &[("b.txt", "b\n")])
        .await;
    bench
        .refuses(&run, "push", pushing("b"), "someone else's")
        .await;
    bench.despite_losses(&run, OPEN, opening()).await;
    let pulls = site.pulls().await;
    assert_eq!((pulls.len(), &*pulls[1].2), (2, branch));
    assert_eq!(site.git(&["rev-parse", branch]), tip);
}

async fn neither_a_fork_s_code_nor_the_ci_s_definition_is_pushed(bench: &Bench) {
    let site = &bench.site;
    let (fork, opened) = site.open_fork_pull("theirs.txt").await;
    for hook in [opened, site.comment(fork, "owner", "/fix").await] {
        let run = bench.edited(&hook, &[("b.txt", "b\n")]).await;
        assert!(file(&run, "theirs.txt").exists());
        bench.refuses(&run, OPEN, opening(), "fork's code").await;
    }
    let definition = match site.kind() {
        ForgeKind::GitHub => ".github/workflows/ci.yml",
        ForgeKind::Gitea => ".gitea/workflows/ci.yml",
        ForgeKind::GitLab => ".gitlab-ci.yml",
    };
    let run = bench
        .edited(&site.open_issue("CI").await.1, &[(definition, "")])
        .await;
    bench.refuses(&run, OPEN, opening(), definition).await;
    assert_eq!(site.git(&["branch", "--format=%(refname:short)"]), "main");
}
