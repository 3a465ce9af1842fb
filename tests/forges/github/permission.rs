use std::sync::Arc;

use axum::http::Method;
use nightdesk_core::permission::Permission::{Admin, Maintain, Read, Triage, Write};
use serde_json::json;

use super::bench::Bench;
use super::fake::refusal;

#[tokio::test]
async fn a_sender_has_their_role_and_those_below_it() {
    let bench = Bench::with_app().await;
    for (login, role) in [
        ("owner", Some(Admin)),
        ("maintainer", Some(Maintain)),
        ("developer", Some(Write)),
        ("releaser", Some(Write)),
        ("triager", Some(Triage)),
        ("stranger", Some(Read)),
        ("blocked", None),
        ("deleted", None),
    ] {
        let comment = json!({ "author_association": "OWNER" });
        let run = bench.run(json!({ "sender": { "login": login }, "comment": comment }));
        for least in [Read, Triage, Write, Maintain, Admin] {
            let has = bench.github.sender_has(&run.event, least).await;
            assert_eq!(has, Ok(role >= Some(least)), "{login} for {least}");
        }
    }
}

#[tokio::test]
async fn a_name_from_another_service_has_no_permission() {
    let bench = Bench::with_token().await;
    let mut run = bench.run(json!({}));
    Arc::make_mut(&mut run.event).sender = Some("gitea:owner".to_owned());
    assert_eq!(bench.github.sender_has(&run.event, Read).await, Ok(false));
}

#[tokio::test]
async fn not_knowing_is_an_error_rather_than_a_no() {
    let bench = Bench::with_token().await;
    let run = bench.run(json!({ "sender": { "login": "owner" } }));
    for (status, is_temporary) in [(503, true), (404, false), (403, false)] {
        let answer = refusal(status, "No");
        bench.fake.refuse(Method::GET, "/permission", answer);
        let error = bench
            .github
            .sender_has(&run.event, Write)
            .await
            .unwrap_err();
        assert_eq!(error.is_temporary(), is_temporary, "{error}");
    }
}
