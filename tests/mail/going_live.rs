//! `doctor`, `login`, and dry runs of many mails.

use std::collections::HashMap;
use std::process::Stdio;

use aws_lc_rs::digest::{SHA256, digest};
use axum::Json;
use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use url::Url;

use super::letter::{ANN, Letter, SERVER};
use super::office::{Office, serve};
use super::relays::through_google_group;
use super::wrapped::path;
use crate::service::trigger_when;
use crate::support::model::{Answer, FakeModel};
use crate::support::{Project, Server};

fn refund_tool(bank: &Server) -> String {
    format!(
        "tools = ['refund']\nask = ['refund']\napprovers = ['boss']\n\
        [tools.refund]\ntype = 'http'\nurl = '{}'\ndescription = 'Pay back.'",
        bank.url
    )
}

async fn refunding() -> FakeModel {
    FakeModel::script(vec![
        Answer::call("refund", json!({})),
        Answer::text("<b>Refunded.</b>"),
    ])
    .await
}

#[tokio::test]
async fn doctor_says_what_would_happen_and_proposes_the_authserv_id() {
    let (office, model) = (
        Office::start().await,
        FakeModel::script(vec![Answer::text("Hi")]).await,
    );
    office.dovecot.deliver(&Letter::from(ANN, "Parcel")).await;
    let project = office.project(&model, "", "");
    let said = project.cli(&["doctor"]).await.stdout;
    assert!(said.contains("ok      triggers.inbox\n"), "{said}");
    assert!(
        said.contains("<ann@example.test> \"Parcel\" would start a run"),
        "{said}"
    );

    let (right, config) = (
        format!("authserv_id = '{SERVER}'"),
        project.read("agent.toml"),
    );
    for wrong in ["authserv_id = 'mx.example.com'", ""] {
        project.write("agent.toml", config.replace(&right, wrong));
        let said = project.cli(&["doctor"]).await.stdout;
        assert!(
            said.contains("would start no run: the sender is not authenticated"),
            "{said}"
        );
        assert!(
            said.contains(&format!("set `authserv_id = \"{SERVER}\"`")),
            "{said}"
        );
    }
}

#[tokio::test]
async fn a_dry_run_of_an_mbox_or_a_folder_writes_one_page_and_does_nothing() {
    let (office, bank) = (Office::start().await, Server::answering("paid").await);
    let model = refunding().await;
    let project = office.project(&model, "", &refund_tool(&bank));
    let mbox = path("three.mbox").display().to_string();
    let refused = project.cli(&["run", "inbox", "--event", &mbox]).await;
    assert!(
        refused.code == 2 && refused.stderr.contains("--dry-run"),
        "{refused:?}"
    );

    let report = project
        .json(&["run", "inbox", "--event", &mbox, "--dry-run"])
        .await;
    let first = &report["mails"][0]["result"];
    assert_eq!(
        (&first["status"], &first["calls"][0]["is_held_back"]),
        (&json!("done"), &json!(true))
    );
    let page = project.read("dry-run.html");
    for shown in [
        "Where is parcel 31?",
        "refund",
        "would be made",
        "&lt;b&gt;Refunded.",
        "&lt;script&gt;",
        "automatic mail",
    ] {
        assert!(page.contains(shown), "{shown}");
    }

    project.write("saved/1.eml", Letter::from(ANN, "First").text());
    project.write("saved/2.eml", Letter::from(ANN, "Second").text());
    project.write("saved/notes.txt", "");
    let arguments = [
        "run",
        "inbox",
        "--event",
        "saved",
        "--last",
        "1",
        "--dry-run",
        "--report",
        "two.html",
    ];
    assert_eq!(project.cli(&arguments).await.code, 0);
    let page = project.read("two.html");
    assert!(page.contains("Second") && !page.contains("First") && page.contains("notes.txt"));
    assert!(bank.received().is_empty() && office.mailpit.mails().await.is_empty());
}

#[tokio::test]
async fn a_dry_run_of_the_newest_mail_changes_nothing_with_or_without_a_daemon() {
    let (office, bank) = (Office::start().await, Server::answering("paid").await);
    let model = refunding().await;
    let trigger =
        "via = ['help@company.test']\nfiling.done = { flags = ['seen'], move_to = 'Done' }";
    let project = office.project(&model, trigger, &refund_tool(&bank));
    let forged = Letter::from(ANN, "Forged").verdict(&format!("{SERVER}; dmarc=fail"));
    for letter in [
        Letter::from(ANN, "Too old"),
        forged,
        through_google_group(ANN, "Group"),
    ] {
        office.dovecot.deliver(&letter).await;
    }
    let try_newest = async |project: &Project| {
        let report = project
            .json(&["run", "inbox", "--last", "2", "--dry-run"])
            .await;
        let [forged, group] = &report["mails"].as_array().unwrap()[..] else {
            panic!("{report}");
        };
        assert!(
            forged["unwanted"]
                .as_str()
                .unwrap()
                .contains("DMARC failed")
        );
        assert_eq!(
            (&group["from"], &group["result"]["answer"]),
            (&json!(ANN), &json!("<b>Refunded.</b>"))
        );
    };
    try_newest(&project).await;
    let daemon = serve(project).await;
    try_newest(&daemon).await;
    let status = office
        .dovecot
        .ask(&["STATUS INBOX (MESSAGES UNSEEN)"])
        .await;
    assert!(status.contains("MESSAGES 3 UNSEEN 3"), "{status}");
    assert!(bank.received().is_empty() && office.mailpit.mails().await.is_empty());
}

/// The code that it takes is the challenge that the client sent, so a wrong verifier is refused.
async fn token_endpoint() -> Server {
    Server::start(|request| {
        let form: HashMap<_, _> = url::form_urlencoded::parse(&request.body).collect();
        let is_valid = match &*form["grant_type"] {
            "refresh_token" => form["refresh_token"] == "granted-refresh-token",
            _ => {
                let challenge = digest(&SHA256, form["code_verifier"].as_bytes());
                form["code"] == BASE64_URL_SAFE_NO_PAD.encode(challenge)
                    && form["redirect_uri"].starts_with("http://localhost:")
            }
        };
        let answer = match is_valid && form["client_id"] == "client" {
            true => (
                StatusCode::OK,
                json!({"access_token": "pass", "refresh_token": "granted-refresh-token"}),
            ),
            false => (StatusCode::BAD_REQUEST, json!({"error": "invalid_grant"})),
        };
        async move { (answer.0, Json(answer.1)) }
    })
    .await
}

enum Browser {
    Here,
    Elsewhere,
    Refusing,
}

async fn log_in(project: &Project, part: &str, browser: Browser) -> std::process::Output {
    let mut command = project.program(env!("CARGO_BIN_EXE_nightdesk"));
    command
        .args(["login", part])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut printed = BufReader::new(child.stdout.take().unwrap()).lines();
    let address = Url::parse(&printed.next_line().await.unwrap().unwrap()).unwrap();
    assert_eq!(address.path(), "/authorize");
    let asked: HashMap<_, _> = address.query_pairs().collect();
    assert_eq!(
        (&*asked["code_challenge_method"], &*asked["scope"]),
        ("S256", "mail offline_access")
    );
    let back =
        |answer: &str, state: &str| format!("{}/?{answer}&state={state}", asked["redirect_uri"]);
    let granted = back(
        &format!("code={}", asked["code_challenge"]),
        &asked["state"],
    );

    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    let visit = async |address: String| http.get(address).send().await.unwrap().status();
    assert_eq!(visit(back("code=planted", "other")).await, 400);
    match browser {
        Browser::Here => assert_eq!(visit(granted).await, 200),
        Browser::Refusing => assert_eq!(
            visit(back("error=access_denied", &asked["state"])).await,
            200
        ),
        Browser::Elsewhere => {
            let pasted = format!("something else\n{granted}\n");
            child
                .stdin
                .as_mut()
                .unwrap()
                .write_all(pasted.as_bytes())
                .await
                .unwrap();
        }
    }
    child.wait_with_output().await.unwrap()
}

#[tokio::test]
async fn login_gets_the_token_that_a_mailbox_lacks() {
    let (office, provider) = (Office::start().await, token_endpoint().await);
    let model = FakeModel::script(vec![Answer::text("Hi")]).await;
    let project = office.project(&model, "", "");
    let refused = project.cli(&["login", "triggers.inbox"]).await;
    assert!(
        refused.code == 2 && refused.stderr.contains("`oauth`"),
        "{refused:?}"
    );

    let oauth = format!(
        "oauth = {{ token_url = '{}/token', client_id = 'client', scopes = ['mail', 'offline_access'] }}",
        provider.url
    );
    let config = project
        .read("agent.toml")
        .replace("password = \"pass\"", &oauth);
    project.write("agent.toml", config);
    let denied = log_in(&project, "triggers.inbox", Browser::Refusing).await;
    assert!(
        !denied.status.success()
            && String::from_utf8_lossy(&denied.stderr).contains("access_denied")
    );

    let mut daemon = project.serve().await;
    let inbox = trigger_when(&daemon, "inbox", |inbox| inbox["health"] == "broken").await;
    assert!(
        inbox.to_string().contains("nightdesk login triggers.inbox"),
        "{inbox}"
    );
    assert!(
        log_in(&daemon, "triggers.inbox", Browser::Here)
            .await
            .status
            .success()
    );
    trigger_when(&daemon, "inbox", |inbox| inbox["health"] == "good").await;

    daemon.stop().await;
    assert!(
        log_in(&daemon, "channels.reply", Browser::Elsewhere)
            .await
            .status
            .success()
    );
    let said = daemon.cli(&["doctor"]).await.stdout;
    assert!(said.contains("ok      triggers.inbox"), "{said}");
}
