//! Mail that a group or a web form passes on.

use nightdesk_core::submission::Submission;
use nightdesk_triggers::mail::OwnId;
use serde_json::{Value, json};

use super::inbox::{Inbox, account, changed, origin};
use super::letter::{ANN, DESK, Letter, SERVER};
use super::servers::ScriptedImap;

pub const GROUP: &str = "help@company.test";
pub const FORM: &str = "no-reply@company.test";
const ORIGINAL_RESULTS: &str = "X-Original-Authentication-Results";

fn listed(letter: Letter, writer: &str) -> Letter {
    let domain = writer.rsplit('@').next().unwrap();
    letter
        .with("To", GROUP)
        .with("X-Original-Sender", writer)
        .with(
            ORIGINAL_RESULTS,
            &format!("mx.google.com; dmarc=pass header.from={domain}"),
        )
        .with("Precedence", "list")
        .with("List-ID", "<help.company.test>")
        .with(
            "List-Unsubscribe",
            "<mailto:manage+1+unsubscribe@groups.test>",
        )
}

/// From a domain with a strict DMARC policy, so that the group puts itself in From.
pub fn through_google_group(writer: &str, subject: &str) -> Letter {
    let letter = Letter::from(&format!("\"'Ann Lee' via Help\" <{GROUP}>"), subject)
        .with("X-Original-From", &format!("Ann Lee <{writer}>"))
        .with("Reply-To", &format!("Ann Lee <{writer}>"));
    listed(letter, writer)
}

/// From any other domain. The group's footer has broken the writer's signature.
fn with_from_kept(writer: &str) -> Letter {
    let results = format!("{SERVER}; dkim=pass header.i=@company.test; dmarc=fail (p=NONE)");
    listed(Letter::from(writer, "a").verdict(&results), writer)
}

fn through_exchange_list() -> Letter {
    (Letter::from(ANN, "a").with("To", GROUP))
        .with("X-Auto-Response-Suppress", "DR, OOF, AutoReply")
}

pub fn through_form(typed: &str, subject: &str) -> Letter {
    Letter::from(FORM, subject)
        .with("Reply-To", &format!("Ann Lee <{typed}>"))
        .with("Auto-Submitted", "auto-generated")
}

async fn run_with(keys: Value, letter: &Letter) -> Result<Submission, String> {
    let server = ScriptedImap::start().await;
    server.deliver(letter);
    let relays = json!({"via": [GROUP.to_uppercase()], "forms": [FORM], "backlog": true});
    let inbox = Inbox::open(account(server.port), changed(relays, keys)).await;
    let mut seen = inbox.ledger.read();
    assert!(seen.responses.is_empty());
    seen.runs.pop().ok_or_else(|| seen.rejections.remove(0))
}

async fn run(letter: &Letter) -> Result<Submission, String> {
    run_with(json!({}), letter).await
}

#[tokio::test]
async fn a_group_is_believed_about_who_wrote() {
    let direct = run(&Letter::from(ANN, "a")).await.unwrap();
    for letter in [
        through_google_group(ANN, "a"),
        with_from_kept(ANN),
        through_exchange_list(),
    ] {
        let passed_on = run(&letter).await.unwrap();
        let (event, origin) = (&passed_on.event, origin(&passed_on));
        assert_eq!(
            (&event.payload["from"], &event.payload["via"]),
            (&json!(ANN), &json!(GROUP))
        );
        assert_eq!(
            (&event.sender, &event.conversation),
            (&direct.event.sender, &direct.event.conversation)
        );
        assert!(origin.from == ANN && !origin.automatic && !origin.unverified);
        assert_eq!(passed_on.dedupe, direct.dedupe);

        let unlisted = run_with(json!({"via": []}), &letter).await.unwrap_err();
        assert!(unlisted.contains("automatic"), "{unlisted}");
    }
}

#[tokio::test]
async fn a_group_vouches_for_nobody_whom_it_could_not_verify() {
    let (failed, group) = ("mx.google.com; dmarc=fail", through_google_group(ANN, "a"));
    let forwarder = format!("{SERVER}; spf=pass smtp.mailfrom=bounces+srs@company.test");
    for (letter, reason) in [
        (
            group.clone().verdict(&format!("{SERVER}; spf=none")),
            "pass is for company.test",
        ),
        (group.clone().with(ORIGINAL_RESULTS, failed), "at the group"),
        (group.adding(ORIGINAL_RESULTS, failed), "at the group"),
        (through_google_group("eve@evil.test", "a"), "not in `allow`"),
        (
            with_from_kept(ANN).without(ORIGINAL_RESULTS),
            "DMARC failed",
        ),
        (
            with_from_kept(ANN).verdict(&forwarder),
            "pass is for example.test",
        ),
        (
            through_exchange_list().verdict(&forwarder),
            "pass is for example.test",
        ),
    ] {
        let said = run(&letter).await.unwrap_err();
        assert!(said.contains(reason), "{said}\n{}", letter.text());
    }
    // The group's own signature would pass for any colleague.
    let colleague = listed(Letter::from("boss@company.test", "a"), ANN);
    let said = run_with(json!({"allow": ["*"]}), &colleague)
        .await
        .unwrap_err();
    assert!(said.contains("at the group"), "{said}");
}

#[tokio::test]
async fn nobody_else_is_believed_about_who_wrote() {
    let claims = (Letter::from("bob@example.test", "a").with("To", GROUP))
        .with("X-Original-From", ANN)
        .with("Reply-To", ANN);
    for letter in [claims.clone(), listed(claims, "bob@example.test")] {
        assert_eq!(
            origin(&run(&letter).await.unwrap()).from,
            "bob@example.test"
        );
    }
    let from_bob = through_google_group("bob@example.test", "a");
    let twice = from_bob.clone().adding("X-Original-From", ANN);
    let by_mailman = (from_bob.with("X-Original-From", ANN)).with("X-Mailman-Version", "3.3");
    for letter in [twice, by_mailman] {
        let sender = run(&letter).await.unwrap().event.sender;
        assert_eq!(sender.unwrap(), "unverified:bob@example.test");
    }
}

#[tokio::test]
async fn nothing_automatic_gets_through_a_group_or_a_form() {
    let (group, form) = (through_google_group(ANN, "a"), through_form(ANN, "a"));
    let own_id = format!(
        "<{}>",
        OwnId::new("delivery", None, None).at("company.test")
    );
    for letter in [
        group.clone().with("Auto-Submitted", "auto-replied"),
        group.clone().with("Message-ID", &own_id),
        group.clone().adding("Precedence", "bulk"),
        group.clone().adding("List-Id", "<news.example.test>"),
        group.with("List-Unsubscribe-Post", "List-Unsubscribe=One-Click"),
        through_exchange_list().with("List-Unsubscribe", "<https://example.test/leave>"),
        through_google_group("mailer-daemon@example.test", "a"),
        through_google_group(DESK, "a"),
        Letter::from(GROUP, "Our news").with("Reply-To", ANN),
        form.clone().with("Auto-Submitted", "auto-replied"),
        form.without("Reply-To"),
        through_form(DESK, "a"),
        through_form(GROUP, "a"),
    ] {
        let said = run_with(json!({"allow": ["*"]}), &letter)
            .await
            .unwrap_err();
        assert!(said.contains("automatic"), "{said}\n{}", letter.text());
    }
}

#[tokio::test]
async fn no_request_is_answered_through_a_list_or_a_form() {
    let request = OwnId::new("delivery", None, Some("R-1")).at("company.test");
    for letter in [
        through_google_group(ANN, "a"),
        with_from_kept(ANN),
        through_form(ANN, "a"),
    ] {
        let said = run(&letter.answering(&request).saying("approve"))
            .await
            .unwrap_err();
        assert!(
            said.contains("not one that a group or form passed on"),
            "{said}"
        );
    }
}

#[tokio::test]
async fn the_writer_of_a_form_is_unverified_and_joins_no_thread() {
    let verified = run(&Letter::from(ANN, "a")).await.unwrap();
    let through_both = through_google_group(FORM, "a").with("Reply-To", ANN);
    for letter in [
        through_form(ANN, "a"),
        through_form(ANN, "b").answering("a@example.test"),
        through_both,
    ] {
        let form = run(&letter).await.unwrap();
        let event = &form.event;
        assert_eq!(event.sender.as_deref(), Some("unverified:ann@example.test"));
        assert_eq!(
            (&event.payload["unverified"], &event.payload["via"]),
            (&json!(true), &json!(FORM))
        );
        assert!(origin(&form).from == ANN && !origin(&form).automatic);
        assert_ne!(event.conversation, verified.event.conversation);

        let ours = OwnId::new("delivery", Some(&origin(&form).thread_token), None);
        let reply = run(&Letter::from(ANN, "c").answering(&ours.at("company.test"))).await;
        assert_eq!(reply.unwrap().event.conversation, event.conversation);
    }
    let forged = through_form(ANN, "a").verdict(&format!("{SERVER}; dmarc=fail"));
    assert!(
        run(&forged)
            .await
            .unwrap_err()
            .contains("not authenticated")
    );
}

#[tokio::test]
async fn a_form_that_names_nobody_or_several_gets_no_reply() {
    let plain = Letter::from("site@example.test", "a");
    for letter in [
        plain.clone(),
        plain.with("Reply-To", "ann@example.test, bob@example.test"),
    ] {
        let run = run_with(json!({"forms": ["site@example.test"]}), &letter)
            .await
            .unwrap();
        assert!(origin(&run).automatic && origin(&run).unverified);
    }
}
