use std::time::Duration;

use axum::http::Method;
use futures_util::future::join_all;
use nightdesk_forges::{ForgeSettings, GitHubConfig};
use serde_json::json;

use super::bench::Bench;
use super::fake::{APP_ID, BOT, FakeGitHub, Kind, PRIVATE_KEY, TOKEN, openssl};
use crate::support::TestEnvironment;

#[tokio::test]
async fn an_installation_token_is_shared_narrowed_and_renewed() {
    let bench = Bench::with_app().await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    let read = || agent.text(&run, "github_issue", json!({}));
    let minted = || bench.fake.requests(Method::POST, "/access_tokens");

    join_all((0..8).map(|_| read())).await;
    bench.clock.advance(Duration::from_mins(45));
    read().await;
    assert_eq!(minted().len(), 1);
    assert_eq!(minted()[0].json(), json!({ "repositories": ["widgets"] }));

    bench.clock.advance(Duration::from_mins(10));
    read().await;
    assert_eq!(minted().len(), 2, "renewed before it ran out");

    bench.fake.state().grants[1].token = "revoked".to_owned();
    read().await;
    assert_eq!(minted().len(), 3);
}

#[tokio::test]
async fn an_installation_token_is_masked_for_as_long_as_it_lives() {
    let bench = Bench::with_app().await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    let is_masked = |index: usize| {
        let token = bench.fake.state().grants[index].token.clone();
        bench.environment.environment.secrets.mask(&token) == "[secret]"
    };
    for minutes in [55, 10] {
        agent.text(&run, "github_issue", json!({})).await;
        assert!(is_masked(0));
        bench.clock.advance(Duration::from_mins(minutes));
    }
    bench.clock.advance(Duration::from_mins(42));
    agent.text(&run, "github_issue", json!({})).await;
    assert_eq!([0, 1, 2].map(is_masked), [false, true, true]);
}

#[tokio::test]
async fn a_key_works_in_each_form_that_people_keep_it_in() {
    let pkcs8 = openssl(&["pkcs8", "-topk8", "-nocrypt"], &PRIVATE_KEY);
    for key in [
        PRIVATE_KEY.clone(),
        format!("\u{feff}{}", PRIVATE_KEY.replace('\n', "\r\n")),
        PRIVATE_KEY.replace('\n', "\\n"),
        String::from_utf8(pkcs8).unwrap(),
    ] {
        let app = json!({ "id": APP_ID, "private_key": key });
        let bench = Bench::with(|fake| json!({ "api_url": fake.api_url(), "app": app })).await;
        bench.github.probe().await.unwrap();
    }
}

#[test]
fn a_wrong_key_is_named_and_not_shown() {
    let table = json!({ "app": { "id": APP_ID, "private_key": "the-client-secret" } });
    let config: GitHubConfig = serde_json::from_value(table).unwrap();
    let error = format!(
        "{:#}",
        config
            .client(&TestEnvironment::new().environment)
            .err()
            .unwrap()
    );
    assert!(
        error.contains("private_key") && error.contains(".pem"),
        "{error}"
    );
    assert!(!error.contains("the-client-secret"));
}

#[tokio::test]
async fn a_probe_says_what_to_mend() {
    let complaint = async |bench: &Bench| format!("{:#}", bench.github.probe().await.unwrap_err());

    let bench = Bench::with_token().await;
    bench.github.probe().await.unwrap();
    assert_eq!(
        bench.environment.environment.secrets.mask(TOKEN),
        "[secret]"
    );

    let bench = Bench::with(|fake| json!({ "api_url": fake.api_url(), "token": "expired" })).await;
    assert!(complaint(&bench).await.contains("Bad credentials"));

    let bench = Bench::with_app().await;
    bench.fake.state().is_installed = false;
    assert!(complaint(&bench).await.contains("installed nowhere"));
    let agent = bench.agent(json!({ "repository": "acme/widgets" }));
    let error = format!("{:#}", agent.0.probe().await.unwrap_err());
    assert!(error.contains("not installed on acme/widgets"), "{error}");
}

#[tokio::test]
async fn an_actions_token_posts_once_it_is_told_its_own_name() {
    let with_login = |login: Option<&'static str>| {
        Bench::with(move |fake| {
            let token = fake.state().grant()["token"].clone();
            json!({ "api_url": fake.api_url(), "token": token, "login": login })
        })
    };
    let comment = || json!({ "body": "Hello." });

    let bench = with_login(None).await;
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    agent
        .refuses(&run, "github_comment", comment(), "set `login`")
        .await;

    let bench = with_login(Some(BOT)).await;
    bench.github.probe().await.unwrap();
    let (agent, run) = (bench.agent(json!({})), bench.run_on_new_issue());
    agent.text(&run, "github_comment", comment()).await;
    agent.text(&run, "github_comment", comment()).await;
    assert_eq!(bench.fake.posts(1, Kind::Comment).len(), 1);

    let table =
        |fake: &FakeGitHub| json!({ "api_url": fake.api_url(), "token": TOKEN, "login": BOT });
    let error = Bench::with(table).await.github.probe().await.unwrap_err();
    assert!(error.to_string().contains("remove `login`"), "{error}");
}
