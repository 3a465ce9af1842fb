//! Groups, forms and approvers' replies, from Dovecot through the daemon to Mailpit.

use serde_json::json;

use super::daemon::{reply, text};
use super::letter::{ANN, Letter};
use super::office::{Office, serve};
use super::relays::{FORM, GROUP, through_form, through_google_group};
use super::sending::header;
use super::servers::Outgoing;
use crate::service::{rejections, runs};
use crate::support::Server;
use crate::support::model::{Answer, FakeModel, Protocol};

const BOSS: &str = "boss@board.test";

fn relays() -> String {
    format!("via = ['{GROUP}']\nforms = ['{FORM}']")
}

/// As if Amazon SES had replaced the Message-ID of the mail that it answers.
fn after_ses(reply: Letter, to: &Outgoing) -> Letter {
    let references = format!("{} <0100@ses.test>", header(to, "References"));
    reply
        .answering("0100@ses.test")
        .with("References", &references)
}

fn outlook_reply(to: &Outgoing, above: &str, after_line: &str, typed: &str) -> Letter {
    let quote = text(to).replace('\r', "").replace("> ", "");
    assert!(quote.contains(after_line), "{quote}");
    let quote = quote.replace(after_line, &format!("{after_line}\n{typed}"));
    let headers = format!(
        "From: Desk\nSent: Monday\nTo: Boss\nSubject: {}",
        to.subject().unwrap()
    );
    reply(BOSS, to, typed).saying(&format!("{above}\n\n________\n{headers}\n\n{quote}"))
}

#[tokio::test]
async fn a_writer_to_a_group_gets_a_signed_answer_and_goes_on_in_the_thread() {
    let (office, model) = (
        Office::start().await,
        FakeModel::script(vec![Answer::text("It is on its way.")]).await,
    );
    let project = office.project(&model, &relays(), "");
    let daemon = serve(project.with("channels.reply", "signature = 'Example Ltd'")).await;
    office
        .dovecot
        .deliver(&through_google_group(ANN, "Parcel").saying("Where is parcel 31?"))
        .await;
    let answer = office.mailpit.wait_for(1).await.remove(0);
    assert_eq!(header(&answer, "To"), ANN);

    let thanks = reply(ANN, &answer, "And parcel 32?");
    office.dovecot.deliver(&after_ses(thanks, &answer)).await;
    let second = model.wait_for(2).await.remove(1);
    assert!(
        second.text.contains("Where is parcel 31?"),
        "{}",
        second.text
    );
    assert!(
        second.last.contains("parcel 32") && !second.last.contains("Example Ltd"),
        "{}",
        second.last
    );
    assert_eq!(runs(&daemon, "inbox").await.len(), 2);
}

#[tokio::test]
async fn a_form_gets_a_reply_and_nothing_that_belongs_to_the_address() {
    let (office, shop) = (Office::start().await, Server::answering("order 7").await);
    let model = FakeModel::start(Protocol::Chat, |seen| match seen.results.len() {
        0 => Answer::call("orders", json!({})),
        1 => Answer::call("remember", json!({"text": "The door code is 4711."})),
        _ => Answer::text("Done."),
    });
    let model = model.await;
    let trigger = format!(
        "{}\nthread = '{{{{ event.payload.from }}}}'\ntrusted = true",
        relays()
    );
    let agent = format!(
        "tools = ['orders', 'remember']\nallow_untrusted = ['remember']\npreload = ['memory']\n\
        [tools.orders]\ntype = 'http'\nurl = '{}'\ndescription = 'List them.'\n\
        effect = 'read'\nbind = {{ customer = '{{{{ event.payload.from }}}}' }}",
        shop.url
    );
    let project = office.project(&model, &trigger, &agent);
    let daemon = serve(project.with("triggers.hook", "sender = 'nobody'")).await;
    office
        .dovecot
        .deliver(&Letter::from(ANN, "Mine").saying("My secret plan"))
        .await;
    office.mailpit.wait_for(1).await;
    let before = model.requests().len();

    office.dovecot.deliver(&through_form(ANN, "Contact")).await;
    assert_eq!(header(&office.mailpit.wait_for(2).await[1], "To"), ANN);
    let seen = model.requests().split_off(before);
    let opening = seen[0].body.to_string();
    assert!(
        !opening.contains("secret plan") && !opening.contains("4711"),
        "{opening}"
    );
    assert!(
        seen[1].results[0].contains("unverified"),
        "{:?}",
        seen[1].results
    );
    assert_eq!(shop.received().len(), 1);
    let id = &runs(&daemon, "inbox").await[0]["id"];
    assert_eq!(
        daemon.run(id.as_str().unwrap()).await["journal"][0]["untrusted"],
        true
    );

    // The form's writer has memories of their own.
    let before = model.requests().len();
    office
        .dovecot
        .deliver(&through_form(ANN, "The door code"))
        .await;
    assert!(
        model.wait_for(before + 1).await[before]
            .body
            .to_string()
            .contains("4711")
    );
}

#[tokio::test]
async fn the_owner_of_the_address_answers_a_question_about_a_form() {
    let office = Office::start().await;
    let script = vec![
        Answer::call("ask_user", json!({"question": "Which size?"})),
        Answer::text("Ordered."),
    ];
    let model = FakeModel::script(script).await;
    let daemon = serve(office.project(&model, &relays(), "tools = ['ask_user']")).await;
    office.dovecot.deliver(&through_form(ANN, "A shirt")).await;
    let question = office.mailpit.wait_for(1).await.remove(0);
    office
        .dovecot
        .deliver(&reply(ANN, &question, "Large"))
        .await;
    assert_eq!(text(&office.mailpit.wait_for(2).await[1]), "Ordered.");
    assert_eq!(runs(&daemon, "inbox").await.len(), 1);
}

#[tokio::test]
async fn what_an_approver_types_into_the_quote_is_a_note_and_never_a_decision() {
    let (office, bank) = (Office::start().await, Server::answering("paid").await);
    let model = FakeModel::script(vec![
        Answer::call("refund", json!({})),
        Answer::text("Refunded."),
    ])
    .await;
    let agent = format!(
        "ask = ['refund']\napprovers = ['boss']\n[tools.refund]\ntype = 'http'\nurl = '{}'\ndescription = 'Pay back.'",
        bank.url
    );
    let daemon = serve(office.project(&model, "", &agent)).await;
    office.dovecot.deliver(&Letter::from(ANN, "My money")).await;
    let request = office.mailpit.wait_for(1).await.remove(0);
    office
        .dovecot
        .deliver(&outlook_reply(&request, "", "with:", "approve"))
        .await;
    rejections(&daemon, "inbox", 1).await;
    assert!(bank.received().is_empty());

    let approval = outlook_reply(&request, "Approve", "with:", "Tell her it is the last time");
    office.dovecot.deliver(&after_ses(approval, &request)).await;
    let told = model.wait_for(2).await.remove(1).text;
    assert!(
        told.contains("the last time") && !told.contains("waits until"),
        "{told}"
    );
    assert_eq!(bank.received().len(), 1);
}
