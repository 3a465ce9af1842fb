//! From Dovecot through the daemon to Mailpit.

use std::collections::HashSet;

use mail_parser::MimeHeaders;
use serde_json::json;

use super::letter::{ANN, Letter, SERVER};
use super::office::{Office, serve};
use super::sending::header;
use super::servers::Outgoing;
use crate::service::{rejections, runs, runs_when};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Server, eventually};

async fn saying_done() -> FakeModel {
    FakeModel::script(vec![Answer::text("Done.")]).await
}

pub fn text(mail: &Outgoing) -> String {
    mail.body_text(0).unwrap().trim().to_owned()
}

pub fn reply(sender: &str, to: &Outgoing, words: &str) -> Letter {
    let quote = text(to).replace('\r', "").replace('\n', "\n> ");
    Letter::from(sender, words)
        .with("Subject", &format!("Re: {}", to.subject().unwrap()))
        .answering(to.message_id().unwrap())
        .saying(&format!(
            "{words}\n\nOn 4 May 2026 at 08:00, Desk wrote:\n> {quote}"
        ))
}

#[tokio::test]
async fn two_hundred_mails_give_two_hundred_runs_through_kills_and_restarts() {
    let (mut office, model) = (Office::start().await, saying_done().await);
    let mut daemon = serve(office.project(&model, "", "")).await;
    let mut luck = fastrand::Rng::with_seed(7);
    for round in 0..8 {
        let before = runs(&daemon, "inbox").await.len();
        daemon.kill().await;
        for number in round * 25..(round + 1) * 25 {
            let sender = format!("person{}@example.test", number % 20);
            office
                .dovecot
                .deliver(&Letter::from(&sender, &format!("Mail {number}")))
                .await;
        }
        daemon.start().await;
        let some = before + luck.usize(1..20);
        runs_when(&daemon, "inbox", |runs| runs.len() >= some).await;
        if round % 3 == 1 {
            office.dovecot.restart().await;
        }
    }
    let is_finished = |runs: &[serde_json::Value]| {
        runs.len() >= 200 && runs.iter().all(|run| run["status"] == "done")
    };
    let all = runs_when(&daemon, "inbox", is_finished).await;
    let titles: HashSet<_> = all.iter().map(|run| &run["title"]).collect();
    assert_eq!((all.len(), titles.len()), (200, 200));

    daemon.outbox_settled().await;
    // A kill just after the handover sends a reply again, under the same id.
    let mails = office.mailpit.mails().await;
    let distinct = |name| {
        mails
            .iter()
            .map(|mail| header(mail, name))
            .collect::<HashSet<_>>()
            .len()
    };
    assert_eq!(
        (distinct("Message-ID"), distinct("In-Reply-To")),
        (200, 200)
    );
}

#[tokio::test]
async fn an_approval_asked_before_a_kill_is_granted_after_it_by_mail() {
    let (office, bank) = (Office::start().await, Server::answering("paid").await);
    let model = FakeModel::script(vec![
        Answer::call("refund", json!({})),
        Answer::text("Refunded."),
    ])
    .await;
    let agent = format!(
        "ask = ['refund']\napprovers = ['boss']\n\
        [tools.refund]\ntype = 'http'\nurl = '{}'\ndescription = 'Pay back.'",
        bank.url
    );
    let mut daemon = serve(office.project(&model, "", &agent)).await;
    office.dovecot.deliver(&Letter::from(ANN, "My money")).await;
    let request = office.mailpit.wait_for(1).await.remove(0);
    assert_eq!(header(&request, "To"), "boss@board.test");
    daemon.kill_and_restart().await;

    let approval = reply("Boss <boss@board.test>", &request, "Approve");
    for unfit in [
        reply(ANN, &request, "Approve"),
        approval.clone().verdict(&format!("{SERVER}; dmarc=fail")),
        approval.clone().with("Auto-Submitted", "auto-replied"),
        reply("boss@board.test", &request, "What is this?"),
    ] {
        office.dovecot.deliver(&unfit).await;
    }
    rejections(&daemon, "inbox", 4).await;
    assert!(bank.received().is_empty());

    office.dovecot.deliver(&approval).await;
    office.dovecot.deliver(&approval).await;
    rejections(&daemon, "inbox", 5).await;
    let to_ann = async || {
        office
            .mailpit
            .mails()
            .await
            .into_iter()
            .find(|mail| header(mail, "To") == ANN)
    };
    assert_eq!(text(&eventually("the answer", to_ann).await), "Refunded.");
    let all = runs(&daemon, "inbox").await;
    assert_eq!((all.len(), bank.received().len()), (1, 1));
    let journal = daemon.run(all[0]["id"].as_str().unwrap()).await["journal"].to_string();
    assert!(journal.contains("mail:boss@board.test"), "{journal}");
}

#[tokio::test]
async fn the_sender_answers_a_question_by_reply_and_gets_a_file() {
    let office = Office::start().await;
    let model = FakeModel::script(vec![
        Answer::call("ask_user", json!({"question": "Which size?"})),
        Answer::call(
            "write_file",
            json!({"path": "order.txt", "content": "one, large"}),
        ),
        Answer::call("attach", json!({"path": "order.txt"})),
        Answer::text("Ordered."),
    ]);
    let model = model.await;
    let daemon =
        serve(office.project(&model, "", "tools = ['ask_user', 'write_file', 'attach']")).await;
    office.dovecot.deliver(&Letter::from(ANN, "A shirt")).await;
    let question = office.mailpit.wait_for(1).await.remove(0);
    office
        .dovecot
        .deliver(&reply(ANN, &question, "Large"))
        .await;

    let answer = office.mailpit.wait_for(2).await.remove(1);
    let file = answer.attachment(0).unwrap();
    assert_eq!(
        (file.attachment_name(), file.contents()),
        (Some("order.txt"), &b"one, large"[..])
    );
    assert!(model.requests()[1].last.contains("Large"));
    assert_eq!(runs(&daemon, "inbox").await.len(), 1);
}

#[tokio::test]
async fn our_own_mail_starts_nothing_and_status_says_why() {
    let (office, model) = (Office::start().await, saying_done().await);
    let daemon = serve(office.project(&model, "", "")).await;
    office.dovecot.deliver(&Letter::from(ANN, "Hello")).await;
    let ours = office.mailpit.wait_for(1).await.remove(0);
    office
        .dovecot
        .deliver_text(str::from_utf8(ours.raw_message()).unwrap())
        .await;
    office
        .dovecot
        .deliver(&Letter::from("eve@evil.test", "Let me in"))
        .await;
    rejections(&daemon, "inbox", 2).await;
    let status = daemon.cli(&["status"]).await.stdout;
    assert!(
        status.contains("nightdesk sent it") && status.contains("not in `allow`"),
        "{status}"
    );
    assert_eq!(runs(&daemon, "inbox").await.len(), 1);
}

#[tokio::test]
async fn a_refused_reply_is_retried_or_dead_without_another_model_call() {
    let (office, model) = (Office::start().await, saying_done().await);
    let daemon = serve(office.project(&model, "", "")).await;
    let outbox_has = async |words: &str| {
        let has = async || {
            daemon
                .json(&["outbox", "list"])
                .await
                .to_string()
                .contains(words)
                .then_some(())
        };
        eventually(words, has).await;
    };
    office.mailpit.refuse(Some(550)).await;
    office.dovecot.deliver(&Letter::from(ANN, "Refused")).await;
    outbox_has("(550)").await;
    office.mailpit.refuse(Some(451)).await;
    office.dovecot.deliver(&Letter::from(ANN, "Delayed")).await;
    outbox_has("(451)").await;
    office.mailpit.refuse(None).await;
    assert_eq!(
        office.mailpit.wait_for(1).await[0].subject(),
        Some("Re: Delayed")
    );
    assert_eq!(daemon.api("status").await["dead_deliveries"], 1);
    assert_eq!(model.requests().len(), 2);
}

#[tokio::test]
async fn a_saved_mail_passes_every_filter_but_authentication() {
    let (office, model) = (Office::start().await, saying_done().await);
    let project = office.project(&model, "", "");
    let unproven = Letter::from(ANN, "Saved").without("Authentication-Results");
    for (letter, said) in [
        (Letter::from("eve@evil.test", "Saved"), "not in `allow`"),
        (unproven.clone().with("Precedence", "bulk"), "automatic"),
        (unproven, "Done."),
    ] {
        project.write("saved.eml", letter.text());
        let finished = project.cli(&["run", "inbox", "--event", "saved.eml"]).await;
        assert!(
            finished.code == 0 && format!("{finished:?}").contains(said),
            "{finished:?}"
        );
        assert_eq!(office.mailpit.mails().await.len(), 0);
    }
    project
        .json(&["run", "inbox", "--event", "saved.eml", "--live"])
        .await;
    assert_eq!(office.mailpit.mails().await.len(), 1);
}
