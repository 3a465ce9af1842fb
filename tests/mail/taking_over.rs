//! Approvers who do everything from their mail program.

use mail_parser::MimeHeaders;
use serde_json::json;

use super::daemon::{reply, text};
use super::letter::{ANN, Letter};
use super::office::{Office, serve};
use super::sending::header;
use super::servers::Outgoing;
use crate::harness::{assert_has, assert_has_all};
use crate::service::{rejections, runs_when};
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Daemon, Server, eventually};

const BOSS: &str = "boss@board.test";

struct Desk {
    office: Office,
    bank: Server,
    model: FakeModel,
    daemon: Daemon,
}

impl Desk {
    async fn open() -> Self {
        let (office, bank) = (Office::start().await, Server::answering("paid").await);
        let model = FakeModel::start(Protocol::Chat, |seen| match &seen.last {
            last if last.contains("My kettle broke") => {
                Answer::call("refund", json!({ "amount": 490 })).saying("It is under warranty.")
            }
            last if last.contains("\"amount\":49}") => Answer::text("We have refunded 49."),
            last if last.contains("my lawyer") => {
                Answer::call("hand_off", json!({ "reason": "Ann is angry." }))
            }
            last if last.contains("A person has been told") => {
                Answer::text("A colleague will write.")
            }
            _ => Answer::text("You are welcome."),
        })
        .await;
        let agent = format!(
            "tools = ['hand_off']\nask = ['refund']\napprovers = ['boss']\n\
            [tools.refund]\ntype = 'http'\nurl = '{}'\ndescription = 'Pay back.'\n\
            parameters = {{ type = 'object', properties = {{ amount = {{ type = 'number' }} }} }}",
            bank.url
        );
        let daemon = serve(office.project(&model, "", &agent)).await;
        Self {
            office,
            bank,
            model,
            daemon,
        }
    }

    async fn send(&self, letter: Letter) {
        self.office.dovecot.deliver(&letter).await;
    }

    async fn mails_to(&self, address: &str) -> Vec<Outgoing> {
        let mut mails = self.office.mailpit.mails().await;
        mails.retain(|mail| header(mail, "To") == address);
        mails
    }

    async fn mail(&self, to: &str, with: &str) -> Outgoing {
        let has_it = |mail: &Outgoing| text(mail).contains(with);
        eventually(with, async || {
            self.mails_to(to).await.into_iter().find(has_it)
        })
        .await
    }
}

#[tokio::test]
async fn a_refund_is_changed_a_person_takes_over_and_the_agent_goes_on_after_a_kill() {
    let mut desk = Desk::open().await;
    let opening = Letter::from(ANN, "Kettle").with("Message-ID", "<kettle@example.test>");
    desk.send(opening.saying("My kettle broke.")).await;
    let request = desk.mail(BOSS, "wants to call").await;
    assert_has_all(
        &text(&request),
        &[ANN, "My kettle broke.", "under warranty", "490"],
    );
    desk.send(reply(BOSS, &request, "approve\namount = 49"))
        .await;
    let refunded = desk.mail(ANN, "refunded 49").await;

    let in_thread = |to: &Outgoing, words| {
        let references = format!(
            "{} <{}>",
            header(to, "References"),
            to.message_id().unwrap()
        );
        reply(ANN, to, words)
            .with("Subject", "Re: Kettle")
            .with("References", &references)
    };
    desk.send(in_thread(&refunded, "Too little. I am calling my lawyer."))
        .await;
    let hand_over = desk.mail(BOSS, "Ann is angry.").await;
    let conversation = ["My kettle broke.", "We have refunded 49.", "Too little."];
    assert_has_all(&text(&hand_over), &conversation);
    let colleague = desk.mail(ANN, "A colleague will write.").await;
    desk.send(in_thread(&colleague, "Is anybody there?")).await;
    let forwarded = desk.mail(BOSS, "Is anybody there?").await;
    desk.send(reply(
        BOSS,
        &forwarded,
        "Sorry. A new kettle is on its way.",
    ))
    .await;
    let personal = desk.mail(ANN, "A new kettle").await;

    desk.daemon.outbox_settled().await;
    desk.daemon.kill_and_restart().await;
    desk.send(in_thread(&personal, "Thank you.")).await;
    desk.mail(BOSS, "Thank you.").await;
    desk.send(reply(BOSS, &hand_over, "resume")).await;
    desk.mail(ANN, "You are welcome.").await;
    let have_ended = |all: &[serde_json::Value]| all.iter().all(|run| run["ended"].is_string());
    runs_when(&desk.daemon, "inbox", have_ended).await;
    desk.daemon.outbox_settled().await;

    let mails = desk.mails_to(ANN).await;
    assert_eq!(
        Vec::from_iter(mails.iter().map(text)),
        [
            "We have refunded 49.",
            "A colleague will write.",
            "Sorry. A new kettle is on its way.",
            "You are welcome."
        ]
    );
    for mail in &mails {
        assert_eq!(mail.subject(), Some("Re: Kettle"));
        assert_has(&header(mail, "References"), "<kettle@example.test>");
    }
    let paid = Vec::from_iter(desk.bank.received().iter().map(|it| it.json()));
    assert_eq!(paid, [json!({ "amount": 49 })]);
    let known = desk.model.requests().pop().unwrap().text;
    assert_has_all(
        &known,
        &["Is anybody there?", "A new kettle is on its way."],
    );
}

#[tokio::test]
async fn a_reply_to_an_outdated_request_or_with_a_bad_change_pays_nothing() {
    let desk = Desk::open().await;
    desk.send(Letter::from(ANN, "Kettle").saying("My kettle broke."))
        .await;
    let request = desk.mail(BOSS, "wants to call").await;
    desk.send(reply(BOSS, &request, "approve\namont = 49"))
        .await;
    desk.mail(BOSS, "no argument `amont`").await;

    desk.send(Letter::from(ANN, "Oops").saying("Never mind, it works again."))
        .await;
    desk.mail(BOSS, "Never mind").await;
    desk.send(reply(BOSS, &request, "approve")).await;
    let advice = desk.mail(BOSS, "before a further message came").await;
    assert_has(&text(&advice), "Never mind");
    assert!(desk.bank.received().is_empty());

    desk.send(reply(BOSS, &advice, "Approve")).await;
    assert_eq!(
        desk.bank.wait_for(1).await[0].json(),
        json!({ "amount": 490 })
    );
}

#[tokio::test]
async fn only_an_approvers_own_words_and_files_reach_the_sender() {
    let desk = Desk::open().await;
    desk.send(Letter::from(ANN, "Kettle").saying("I am calling my lawyer."))
        .await;
    let hand_over = desk.mail(BOSS, "Ann is angry.").await;
    let unmarked_quote = format!("Dear Ann\n\n{}", text(&hand_over));
    for unfit in [
        reply("bob@example.test", &hand_over, "Go away."),
        reply(BOSS, &hand_over, "I am on holiday.").with("Auto-Submitted", "auto-replied"),
        reply(BOSS, &hand_over, "Unmarked").saying(&unmarked_quote),
    ] {
        desk.send(unfit).await;
    }
    rejections(&desk.daemon, "inbox", 3).await;
    desk.mail(BOSS, "Nothing was sent").await;

    let parts = [
        "Content-Type: text/plain\n\nHere is your label.",
        "Content-Type: text/plain\nContent-Disposition: attachment; filename=label.txt\n\nRMA 7",
    ];
    desk.send(reply(BOSS, &hand_over, "Label").parts(&parts))
        .await;
    let sent = desk.mail(ANN, "Here is your label.").await;
    assert_eq!(
        sent.attachment(0).unwrap().attachment_name(),
        Some("label.txt")
    );
    desk.daemon.outbox_settled().await;
    assert_eq!(desk.mails_to(ANN).await.len(), 2);
}
