//! The mail channel.

use std::sync::Arc;

use mail_parser::MimeHeaders;
use nightdesk_channels::mail::MailSettings;
use nightdesk_core::event::Attachment;
use nightdesk_core::message::{Kind, Message, RequestRef, SendError};
use nightdesk_host::channel::{self, Channel, ChannelSettings, Sent};
use nightdesk_triggers::mail::OwnId;
use serde_json::{Value, json};

use super::inbox::{account, changed, sample};
use super::letter::{ANN, DESK, Letter};
use super::servers::{Dovecot, Mailpit, Outgoing, ScriptedSmtp};
use super::sign_in::Provider;
use crate::support::{TestEnvironment, problems};

fn settings(smtp: Value, keys: Value) -> MailSettings {
    let base = json!({"smtp": smtp, "from": format!("Help desk <{DESK}>")});
    serde_json::from_value(changed(base, keys)).unwrap()
}

fn channel(smtp: Value, keys: Value) -> Arc<dyn Channel> {
    settings(smtp, keys)
        .connect(&TestEnvironment::new().environment)
        .unwrap()
}

fn reporting(smtp: Value) -> Arc<dyn Channel> {
    channel(smtp, json!({"to": ANN}))
}

fn outgoing(message: &Message) -> channel::Outgoing<'_> {
    channel::Outgoing {
        id: "delivery-1",
        created: "2026-05-04T08:00Z".parse().unwrap(),
        message,
        files: &[],
        has_buttons: false,
    }
}

async fn report(channel: &dyn Channel, part: usize) -> Result<Sent, SendError> {
    let message = Message::new(Kind::Result, "Report", "All is well");
    channel.send(&outgoing(&message), part).await
}

async fn answer_to(letter: Letter, text: &str) -> Message {
    let run = sample(json!({"automatic": true}), letter.text()).await;
    Message {
        origin: run.unwrap().event.origin,
        ..Message::new(Kind::Result, "Result", text)
    }
}

pub fn header(mail: &Outgoing, name: &'static str) -> String {
    let words = mail.header_raw(name).unwrap_or_default().split_whitespace();
    words.collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn a_reply_stays_in_its_thread_and_goes_to_the_checked_sender() {
    let mailpit = Mailpit::start("none").await;
    let letter = Letter::from(ANN, "RE: Re: Größe")
        .with("Message-ID", "<c@example.test>")
        .with("References", "<a@example.test>\n <b@example.test>")
        .with("Reply-To", "eve@evil.test")
        .with("Cc", "bob@example.test");
    let text = "**Größe** M\n.\n<script>x</script> ![a](https://evil.test/a.png)";
    let mut message = answer_to(letter, text).await;
    message.request = Some(RequestRef {
        id: "Q-1".to_owned(),
        link: None,
    });
    let files = [Attachment {
        name: "größe \"m\".csv".to_owned(),
        media_type: "text/csv".to_owned(),
        content: "a,b\n1,2\n".into(),
    }];
    let outgoing = channel::Outgoing {
        files: &files,
        ..outgoing(&message)
    };
    let sent = channel(account(mailpit.port), json!({}))
        .send(&outgoing, 0)
        .await;
    assert_eq!(sent, Ok(Sent::Whole));

    let mail = &mailpit.wait_for(1).await[0];
    assert_eq!(mail.subject(), Some("Re: Größe"));
    let ours = OwnId::parse(mail.message_id().unwrap())
        .unwrap()
        .reference_at("example.test");
    for (name, value) in [
        ("To", ANN),
        ("Cc", ""),
        ("Bcc", ""),
        ("In-Reply-To", "<c@example.test>"),
        (
            "References",
            &format!("<a@example.test> <b@example.test> <c@example.test> <{ours}>"),
        ),
        ("Auto-Submitted", "auto-replied"),
    ] {
        assert_eq!(header(mail, name), value, "{name}");
    }
    assert_eq!(
        OwnId::parse(mail.message_id().unwrap()).unwrap().request,
        None
    );
    assert_eq!(mail.body_text(0).unwrap().trim().replace('\r', ""), text);
    let html = mail.body_html(0).unwrap();
    assert!(html.contains("<strong>Größe</strong>"), "{html}");
    assert!(
        !html.contains("<script") && !html.contains("<img"),
        "{html}"
    );
    let file = mail.attachment(0).unwrap();
    assert_eq!(file.attachment_name(), Some(files[0].name.as_str()));
    assert_eq!(file.contents(), files[0].content);
}

#[tokio::test]
async fn a_request_to_fixed_recipients_names_itself_in_its_id() {
    let mailpit = Mailpit::start("none").await;
    let keys = json!({"to": ["Boss <Boss@example.test>", "ops@example.test"]});
    let responders = settings(account(1), keys.clone()).responders();
    assert_eq!(
        responders,
        ["mail:boss@example.test", "mail:ops@example.test"]
    );
    let mut message = answer_to(Letter::from(ANN, "a"), "May I?").await;
    message.subject = "Refund\r\nBcc: eve@evil.test".to_owned();
    message.request = Some(RequestRef {
        id: "01ABC-2".to_owned(),
        link: None,
    });
    channel(account(mailpit.port), keys)
        .send(&outgoing(&message), 0)
        .await
        .unwrap();

    let mail = &mailpit.wait_for(1).await[0];
    assert_eq!(
        header(mail, "To"),
        "Boss <Boss@example.test>, ops@example.test"
    );
    assert_eq!(
        (mail.subject(), mail.bcc()),
        (Some("Refund Bcc: eve@evil.test [nightdesk 01ABC-2]"), None)
    );
    assert_eq!(header(mail, "Auto-Submitted"), "auto-generated");
    let id = OwnId::parse(mail.message_id().unwrap()).unwrap();
    assert_eq!(id.request.unwrap(), "01ABC-2");
}

#[tokio::test]
async fn a_signature_follows_the_text_in_both_versions() {
    let mailpit = Mailpit::start("none").await;
    let message = answer_to(Letter::from(ANN, "a"), "Run this:\n```\nreset").await;
    let keys = json!({"signature": "**Example Ltd**\nHigh Street 1\n"});
    channel(account(mailpit.port), keys)
        .send(&outgoing(&message), 0)
        .await
        .unwrap();
    let mail = &mailpit.wait_for(1).await[0];
    let text = mail.body_text(0).unwrap().replace('\r', "");
    assert!(
        text.trim()
            .ends_with("reset\n\n-- \n**Example Ltd**\nHigh Street 1"),
        "{text}"
    );
    assert!(
        mail.body_html(0)
            .unwrap()
            .contains("<strong>Example Ltd</strong><br")
    );
}

#[tokio::test]
async fn automatic_mail_gets_no_reply() {
    let server = ScriptedSmtp::start().await;
    let message = answer_to(Letter::from(ANN, "a").with("Precedence", "bulk"), "Hi").await;
    let smtp = changed(
        account(server.port),
        json!({"user": null, "password": null}),
    );
    assert!(!settings(smtp.clone(), json!({})).reaches(message.origin.as_ref()));
    let sent = channel(smtp, json!({})).send(&outgoing(&message), 0).await;
    assert!(matches!(sent, Err(SendError::Permanent(_))), "{sent:?}");
    assert!(server.script().mails.is_empty());
}

#[tokio::test]
async fn a_4xx_is_tried_again_and_a_5xx_is_not() {
    let mailpit = Mailpit::start("none").await;
    let channel = reporting(account(mailpit.port));
    mailpit.refuse(Some(451)).await;
    assert!(matches!(
        report(&*channel, 0).await,
        Err(SendError::Temporary { .. })
    ));
    mailpit.refuse(Some(550)).await;
    assert!(
        matches!(report(&*channel, 0).await, Err(SendError::Permanent(why)) if why.contains("550"))
    );
    mailpit.refuse(None).await;
    assert_eq!(report(&*channel, 0).await, Ok(Sent::Whole));
}

#[tokio::test]
async fn a_probe_tries_tls_and_the_password_and_sends_nothing() {
    for tls in ["starttls", "implicit"] {
        let mailpit = Mailpit::start(tls).await;
        let smtp = changed(
            account(mailpit.port),
            json!({"tls": tls, "ca_file": mailpit.ca_file()}),
        );
        for (wrong, words) in [
            (json!({"ca_file": null}), "certificate"),
            (json!({"password": "wrong"}), "535"),
        ] {
            let said = reporting(changed(smtp.clone(), wrong))
                .probe()
                .await
                .unwrap_err();
            assert!(said.to_string().contains(words), "{said}");
        }
        let channel = reporting(smtp);
        channel.probe().await.unwrap();
        assert!(mailpit.mails().await.is_empty());
        assert_eq!(report(&*channel, 0).await, Ok(Sent::Whole));
    }
}

#[tokio::test]
async fn a_silent_server_or_a_lost_handover_is_tried_again_with_the_same_mail() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let smtp = changed(
        account(silent.local_addr().unwrap().port()),
        json!({"timeout": "200ms"}),
    );
    let sent = report(&*reporting(smtp), 0).await;
    assert!(
        matches!(sent, Err(SendError::Temporary { reason, .. }) if reason.contains("timed out"))
    );

    let server = ScriptedSmtp::start().await;
    let channel = reporting(changed(
        account(server.port),
        json!({"user": null, "password": null}),
    ));
    server.script().hangs_up = true;
    assert!(matches!(
        report(&*channel, 0).await,
        Err(SendError::Temporary { .. })
    ));
    server.script().hangs_up = false;
    report(&*channel, 0).await.unwrap();
    let mails = &server.script().mails;
    assert!(mails[0].contains("<nightdesk.") && mails[0] == mails[1]);
}

#[tokio::test]
async fn an_access_token_is_used_until_it_is_refused() {
    let (server, provider) = (ScriptedSmtp::start().await, Provider::start("first").await);
    let channel = reporting(provider.account(server.port));
    for (token, refreshes) in [("first", 1), ("first", 1), ("second", 2)] {
        server.script().token = token.to_owned();
        provider.give(Some(token));
        assert_eq!(report(&*channel, 0).await, Ok(Sent::Whole));
        assert_eq!(provider.server.received().len(), refreshes);
    }
}

#[tokio::test]
async fn a_copy_is_filed_without_sending_twice() {
    let (mailpit, mut dovecot) = tokio::join!(Mailpit::start("none"), Dovecot::start());
    let keys = json!({"to": ANN, "sent": {"imap": account(dovecot.port)}});
    let channel = channel(account(mailpit.port), keys);
    dovecot.kill();
    assert_eq!(report(&*channel, 0).await, Ok(Sent::MoreParts));
    assert!(matches!(
        report(&*channel, 1).await,
        Err(SendError::Temporary { .. })
    ));
    dovecot.restart().await;
    assert_eq!(report(&*channel, 1).await, Ok(Sent::Whole));

    let mails = mailpit.mails().await;
    let search = format!(
        "SEARCH SEEN HEADER Message-ID {}",
        mails[0].message_id().unwrap()
    );
    let found = dovecot.ask(&["SELECT Sent", &search]).await;
    assert!(
        mails.len() == 1 && found.contains("SEARCH 1\r\n"),
        "{found}"
    );
}

#[test]
fn a_bad_address_is_refused_at_its_key() {
    for (key, value) in [
        ("from", json!("desk")),
        ("to", json!("a@a.test, b@b.test")),
        ("to", json!([])),
    ] {
        let found = problems(|problems| settings(account(25), json!({key: value})).check(problems));
        assert_eq!(found.len(), 1, "{found:?}");
        assert_eq!(found[0].path, [key]);
    }
}
