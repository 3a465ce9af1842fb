//! Which mail starts a run, and in which thread.

use nightdesk_core::submission::{Response, Submission};
use nightdesk_triggers::mail::OwnId;
use serde_json::{Value, json};

use super::inbox::{Inbox, account, changed, config, origin, sample};
use super::letter::{ANN, DESK, Letter, SERVER};
use super::servers::ScriptedImap;
use crate::support::problems;

/// What a live trigger makes of one mail.
pub async fn receive(keys: Value, letter: &Letter) -> Result<Option<Response>, String> {
    let server = ScriptedImap::start().await;
    server.deliver(letter);
    let inbox = Inbox::open(
        account(server.port),
        changed(keys, json!({"backlog": true})),
    )
    .await;
    let mut seen = inbox.ledger.read();
    assert_eq!(
        seen.runs.len() + seen.responses.len() + seen.rejections.len(),
        1
    );
    seen.rejections.pop().map_or(Ok(seen.responses.pop()), Err)
}

async fn run_of(letter: &Letter) -> Submission {
    sample(json!({}), letter.text()).await.unwrap()
}

#[tokio::test]
async fn allow_matches_the_parsed_address() {
    let allow = json!({"allow": ["Kay@Example.test", "*@corp.test", "*@*.branch.test"]});
    for (from, is_allowed) in [
        ("Kay <KAY@example.TEST>", true),
        ("any@corp.test", true),
        ("any@east.branch.test", true),
        ("\"kay@example.test\" <eve@evil.test>", false),
        ("kay@example.test <eve@evil.test>", false),
        ("\"any@corp.test\"@evil.test", false),
        ("\u{212a}ay@example.test", false),
        ("any@notcorp.test", false),
        ("any@corp.test.evil.test", false),
        ("any@notbranch.test", false),
        ("kay@example.test, eve@evil.test", false),
        ("", false),
    ] {
        let taken = sample(allow.clone(), Letter::from(from, "a").text()).await;
        assert_eq!(taken.is_ok(), is_allowed, "{from}: {taken:?}");
    }
    let twice = Letter::from("eve@evil.test", "a").adding("From", ANN);
    let reason = sample(json!({}), twice.text()).await.unwrap_err();
    assert!(reason.contains("more than one From"), "{reason}");
}

#[tokio::test]
async fn only_an_aligned_pass_authenticates() {
    for (results, passes) in [
        (
            " 1;\n\tDMARC=Pass (p=REJECT; sp=none) header.from=Example.test",
            true,
        ),
        (
            "; spf=fail; dkim=pass header.d=mail.example.test; dmarc=none",
            true,
        ),
        ("; dkim=pass header.i=@example.test header.b=\"a/b=\"", true),
        ("; spf=pass smtp.mailfrom=bounce@example.test", true),
        ("; none", false),
        (
            "; dkim=pass header.d=example.test; dmarc=fail header.from=example.test",
            false,
        ),
        ("; dmarc=pass header.from=evil.test", false),
        ("; dmarc=bestguesspass header.from=example.test", false),
        (
            "; spf=pass smtp.mailfrom=evil.test; dkim=pass header.d=evil.test",
            false,
        ),
        ("; spf=pass; dkim=pass", false),
        ("; spf=pass smtp.helo=example.test", false),
        (
            "; spf=pass smtp.mailfrom=\"a@example.test\"@evil.test",
            false,
        ),
        (
            "; spf=pass smtp.mailfrom=\"a\\\"; dmarc=pass \"@evil.test",
            false,
        ),
        (
            "; spf=none (of (a); dmarc=pass ) smtp.mailfrom=evil.test",
            false,
        ),
    ] {
        let letter = Letter::from(ANN, "a").verdict(&format!("{SERVER}{results}"));
        let taken = receive(json!({}), &letter).await;
        assert_eq!(taken.is_ok(), passes, "{results}: {taken:?}");
    }
    let neighbour =
        Letter::from("ann@a.co.uk", "a").verdict(&format!("{SERVER}; dkim=pass header.d=b.co.uk"));
    receive(json!({"allow": ["*"]}), &neighbour)
        .await
        .unwrap_err();
}

#[tokio::test]
async fn only_the_topmost_header_of_the_named_server_counts() {
    let (letter, pass) = (
        Letter::from(ANN, "a"),
        "dmarc=pass header.from=example.test",
    );
    let below = |top: &str| {
        (letter.clone().verdict(top)).adding("Authentication-Results", &format!("{SERVER}; {pass}"))
    };
    let nameless = letter.clone().verdict(&format!(
        "spf=none (no record) smtp.mailfrom=a.test; a.test; {pass}"
    ));
    for (forged, reason) in [
        (
            letter.clone().without("Authentication-Results"),
            "no Authentication-Results",
        ),
        (
            letter.clone().verdict(&format!("evil.test; {pass}")),
            "is from `evil.test`",
        ),
        (
            below(&format!("{SERVER}; spf=none")),
            "no DMARC, DKIM or SPF pass",
        ),
        (nameless.clone(), "is from `microsoft-365`"),
    ] {
        let said = receive(json!({}), &forged).await.unwrap_err();
        assert!(said.contains(reason) && said.contains(ANN), "{said}");
        assert_eq!(
            receive(json!({"authenticate": false}), &forged).await,
            Ok(None)
        );
        sample(json!({}), forged.text()).await.unwrap();
    }
    assert_eq!(
        receive(json!({"authserv_id": "microsoft-365"}), &nameless).await,
        Ok(None)
    );
}

#[tokio::test]
async fn automatic_mail_runs_only_by_choice_and_is_never_answerable() {
    let own_id = format!(
        "<{}>",
        OwnId::new("delivery", None, None).at("example.test")
    );
    for (name, value, is_automatic) in [
        ("Auto-Submitted", "auto-replied", true),
        ("auto-submitted", "(vacation) Auto-Generated; x=1", true),
        ("X-Auto-Response-Suppress", "DR, OOF", true),
        ("Precedence", "Bulk", true),
        ("Return-Path", "<>", true),
        (
            "Content-Type",
            "multipart/report; report-type=delivery-status",
            true,
        ),
        ("List-Id", "<news.example.test>", true),
        ("From", "MAILER-DAEMON@example.test", true),
        ("From", DESK, true),
        ("Message-ID", &own_id, true),
        ("Auto-Submitted", "No (a person)", false),
        ("X-Auto-Response-Suppress", "None", false),
        ("Precedence", "first-class", false),
        ("From", "feature-request@example.test", false),
    ] {
        let mail = Letter::from(ANN, "a").with(name, value).text();
        let by_default = sample(json!({}), mail.clone()).await;
        assert_eq!(
            by_default.is_err_and(|why| why.contains("automatic")),
            is_automatic,
            "{name}: {value}"
        );
        let event = sample(json!({"automatic": true}), mail)
            .await
            .unwrap()
            .event;
        assert_eq!(event.payload["automatic"], is_automatic);
        assert_eq!(event.origin.unwrap().is_answerable(), !is_automatic);
    }
}

#[tokio::test]
async fn a_no_reply_address_starts_a_run_and_gets_no_reply() {
    let event = run_of(&Letter::from("No-Reply@example.test", "a"))
        .await
        .event;
    assert_eq!(event.payload["automatic"], false);
    assert!(!event.origin.unwrap().is_answerable());
}

#[tokio::test]
async fn a_thread_follows_references_and_belongs_to_its_sender() {
    let first = run_of(&Letter::from(ANN, "first")).await;
    let ours = OwnId::new("delivery", Some(&origin(&first).thread_token), None).at("example.test");
    for (letter, is_same) in [
        (Letter::from(ANN, "b").answering(&ours), true),
        (Letter::from(ANN, "c").answering("first@example.test"), true),
        (
            Letter::from(ANN, "d")
                .answering("c@example.test")
                .with("References", &format!("<{ours}>")),
            true,
        ),
        (Letter::from(ANN, "Re: first"), false),
        (
            Letter::from("bob@example.test", "e").answering(&ours),
            false,
        ),
        (Letter::from("bob@example.test", "first"), false),
    ] {
        let conversation = run_of(&letter).await.event.conversation;
        assert_eq!(
            conversation == first.event.conversation,
            is_same,
            "{}",
            letter.text()
        );
    }
}

#[tokio::test]
async fn a_borrowed_message_id_hides_no_other_mail() {
    let server = ScriptedImap::start().await;
    let inbox = Inbox::open(account(server.port), json!({})).await;
    let original = Letter::from(ANN, "a");
    server.deliver(&Letter::from("bob@example.test", "a"));
    server.deliver(&original);
    server.deliver(&original.clone().with("Received", "by another way"));
    server.deliver(&original.saying("Something else"));
    server.deliver(&Letter::from(ANN, "last"));
    assert_eq!(inbox.runs_up_to("last").await, ["a", "a", "a", "last"]);
}

#[tokio::test]
async fn a_reply_to_a_request_needs_authentication_and_a_person() {
    let request = OwnId::new("delivery", None, Some("01ABC-2")).at("example.test");
    let reply = Letter::from("Boss <Boss@other.test>", "Re: Approve?")
        .answering(&request)
        .saying("On Monday, Desk wrote:\n> Reply approve or deny.\n\nDeny, too costly");
    let response = receive(json!({}), &reply).await.unwrap().unwrap();
    assert_eq!(
        [response.request, response.sender, response.text],
        ["01ABC-2", "mail:boss@other.test", "Deny, too costly"]
    );

    let forged = reply.clone().verdict(&format!("{SERVER}; dmarc=fail"));
    assert!(
        receive(json!({}), &forged)
            .await
            .unwrap_err()
            .contains("DMARC failed")
    );
    receive(json!({"authenticate": false}), &reply)
        .await
        .unwrap_err();
    let away = reply.with("Auto-Submitted", "auto-replied");
    assert_eq!(
        receive(json!({"automatic": true, "allow": ["*"]}), &away).await,
        Ok(None)
    );
}

#[test]
fn a_bad_trigger_is_refused_at_its_key() {
    let imap = |keys| json!({"imap": changed(account(143), keys)});
    for (keys, path, words) in [
        (json!({"authserv_id": null}), "", "`authenticate = false`"),
        (
            json!({"allow": ["*", "example.test"]}),
            "allow.1",
            "matches nobody",
        ),
        (
            json!({"allow": ["*example.test"]}),
            "allow.0",
            "matches nobody",
        ),
        (
            json!({"via": ["*@example.test"]}),
            "via.0",
            "one bare address",
        ),
        (
            json!({"forms": ["Site <site@example.test>"]}),
            "forms.0",
            "one bare address",
        ),
        (
            json!({"own_domains": ["example.test"]}),
            "own_domains",
            "microsoft-365",
        ),
        (json!({"poll": "0s"}), "poll", "more than zero"),
        (
            json!({"filing": {"done": {"flags": ["a b"]}}}),
            "filing.done.flags",
            "not a flag",
        ),
        (
            json!({"filing": {"done": {"move_to": "inbox"}}}),
            "filing.done.move_to",
            "other than",
        ),
        (
            imap(json!({"password": null})),
            "imap",
            "needs a `password`",
        ),
        (
            imap(json!({"host": "imap.example.test"})),
            "imap.tls",
            "unencrypted",
        ),
        (
            imap(json!({"host": "imaps://a.test", "tls": null})),
            "imap.host",
            "bare host name",
        ),
    ] {
        let found = problems(|problems| config(account(143), keys).check(problems));
        assert_eq!(found.len(), 1, "{found:?}");
        assert!(
            found[0].path.join(".") == path && found[0].message.contains(words),
            "{found:?}"
        );
    }
}
