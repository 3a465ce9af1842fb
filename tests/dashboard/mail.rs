//! A conversation by mail, through Dovecot and Mailpit, that a person takes over in the dashboard.

use serde_json::json;

use super::browser::Browser;
use crate::mail::daemon::{reply, text};
use crate::mail::letter::{ANN, Letter};
use crate::mail::office::{Office, serve};
use crate::mail::sending::header;
use crate::mail::servers::Outgoing;
use crate::service::runs_when;
use crate::support::eventually;
use crate::support::model::{Answer, FakeModel, Protocol};

async fn mails_to_ann(office: &Office, count: usize) -> Vec<Outgoing> {
    eventually(&format!("{count} mails to Ann"), async || {
        let mut mails = office.mailpit.mails().await;
        mails.retain(|mail| header(mail, "To") == ANN);
        Some(mails).filter(|mails| mails.len() >= count)
    })
    .await
}

fn answer(to: &Outgoing, words: &str) -> Letter {
    let references = format!(
        "{} <{}>",
        header(to, "References"),
        to.message_id().unwrap()
    );
    reply(ANN, to, words)
        .with("Subject", "Re: Kettle")
        .with("References", &references)
}

async fn a_person_takes_over_replies_and_resumes(has_scripts: bool, daemon: &str) {
    let office = Office::start().await;
    let model = FakeModel::start(Protocol::Chat, |seen| match &seen.last {
        last if last.contains("my lawyer") => {
            Answer::call("hand_off", json!({ "reason": "Ann is angry." }))
        }
        last if last.contains("A person has been told") => Answer::text("A colleague will write."),
        _ => Answer::text("You are welcome."),
    })
    .await;
    let agent = "tools = ['hand_off']\napprovers = ['boss']\n[people.bo]\nrole = 'approver'";
    let project = office
        .project(&model, "", agent)
        .with("daemon", &format!("admin = '127.0.0.1:0'\n{daemon}"));
    let daemon = serve(project).await;
    let browser = Browser::start().await;
    if !has_scripts {
        browser.without_scripts().await;
    }
    // Without its script, a page is as old as its last load.
    let sees = async |words: &str| {
        eventually(words, async || {
            if !has_scripts {
                browser.reload().await;
            }
            Some(browser.text().await).filter(|text| text.contains(words))
        })
        .await
    };
    browser
        .open(daemon.cli(&["dashboard", "--as", "bo"]).await.stdout.trim())
        .await;

    let opening = Letter::from(ANN, "Kettle").with("Message-ID", "<kettle@example.test>");
    office
        .dovecot
        .deliver(&opening.saying("My <b>kettle</b> broke. I am calling my lawyer."))
        .await;
    let colleague = mails_to_ann(&office, 1).await.remove(0);
    sees("Ann is angry.").await;
    browser.photograph("overview-handed-over").await;
    browser.click("A conversation needs a person: Kettle").await;
    let shown = browser.sees("A colleague will write.").await;
    assert!(
        shown.contains("My <b>kettle</b> broke.") && shown.contains("a stranger's text"),
        "{shown}"
    );

    office
        .dovecot
        .deliver(&answer(&colleague, "Is anybody there?"))
        .await;
    sees("Is anybody there?").await;
    browser
        .fill_in("reply", "text", "Sorry.\nA new kettle is on its way.")
        .await;
    browser.click("Send reply").await;
    browser.sees("bo replied").await;
    browser.photograph("run-taken-over").await;
    let personal = mails_to_ann(&office, 2).await.remove(1);

    browser.click("Resume").await;
    browser.sees("The agent answers new messages").await;
    office
        .dovecot
        .deliver(&answer(&personal, "Thank you."))
        .await;
    let welcome = mails_to_ann(&office, 3).await.remove(2);
    sees("You are welcome.").await;

    browser.click("Take over").await;
    browser.sees("Taken over by bo").await;
    office
        .dovecot
        .deliver(&answer(&welcome, "One more thing."))
        .await;
    sees("One more thing.").await;
    let is_held = |run: &serde_json::Value| {
        run["reason"]
            .as_str()
            .is_some_and(|it| it.contains("is paused"))
    };
    runs_when(&daemon, "inbox", |runs| runs.iter().any(is_held)).await;
    daemon.outbox_settled().await;
    let mails = mails_to_ann(&office, 3).await;
    assert_eq!(
        Vec::from_iter(mails.iter().map(|mail| text(mail).replace('\r', ""))),
        [
            "A colleague will write.",
            "Sorry.\nA new kettle is on its way.",
            "You are welcome."
        ]
    );
    assert!(
        mails
            .iter()
            .all(|mail| header(mail, "References").contains("<kettle@example.test>"))
    );
    assert_eq!(json!(browser.complaints().await), json!([]));
}

#[tokio::test]
async fn a_conversation_is_taken_over_on_a_live_page() {
    a_person_takes_over_replies_and_resumes(true, "").await;
}

#[tokio::test]
async fn a_conversation_is_taken_over_without_javascript_on_postgres() {
    let url = crate::store::postgres::fresh_database().await;
    a_person_takes_over_replies_and_resumes(false, &format!("database = '{url}'")).await;
}
