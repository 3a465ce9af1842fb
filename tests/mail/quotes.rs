//! Trimming takes the quoted tail and nothing that the sender wrote.

use nightdesk_triggers::mail::message::quotes::{own_words, trim};
use serde_json::json;

use super::inbox::sample;
use super::letter::{ANN, Letter};

const OUTLOOK: &str = "________\nFrom: Desk\nSent: Monday\nTo: Ann\nSubject: Plan\n\nWhich plan?";

#[test]
fn a_trailing_quote_goes() {
    for (text, kept) in [
        ("Team\n\nOn Monday, Desk wrote:\n> Which plan?\n>\n", "Team"),
        (
            "Team\nAm 4. Mai 2026 schrieb Desk <\ndesk@example.test>:\n\n> Welcher?",
            "Team",
        ),
        ("Team\n\n> Which plan?", "Team"),
        (
            "Team\n\nOn Monday, Desk wrote:\n> Which plan?\n\n-- \nAnn",
            "Team\n\n-- \nAnn",
        ),
        ("> Which region?\nEU\n\n> Regards", "> Which region?\nEU"),
        (&format!("Team\n\n{OUTLOOK}"), "Team"),
    ] {
        assert_eq!(trim(text, true), kept);
    }
}

#[test]
fn what_the_sender_wrote_stays() {
    for text in [
        "On Monday, Agent wrote:\n> Which region?\nEU\n> Which plan?\nTeam",
        "Hi\n\nOn 4 May, Desk wrote:\n> Which region?\n\nEU",
        "Hi\n\n-----Original Message-----\nFrom: Desk\nSent: Monday\n\n> Which region?\nEU",
        "I get this:\n> connection refused",
        "> Nothing but a quote",
        "On 4 May I wrote the following:\nthe tap leaks",
        "Hello,\n\nOn 4 May I wrote to you about this:\nthe tap leaks",
        "please handle\n\n---------- Forwarded message ---------\nFrom: a\nDate: b\nSubject: c\n\nPay\n> up",
        "please handle\n\n> Begin forwarded message:\n>\n> Pay up",
        &format!("My answers are below.\n\n{OUTLOOK} Team"),
    ] {
        assert_eq!(trim(text, true), text);
    }
}

#[tokio::test]
async fn a_forward_or_a_first_mail_keeps_what_looks_like_history() {
    for (subject, is_kept) in [("FW: Plan", true), ("Plan", true), ("AW: Plan", false)] {
        let mail = Letter::from(ANN, subject).saying(&format!("please handle\n\n{OUTLOOK}"));
        let payload = sample(json!({}), mail.text()).await.unwrap().event.payload;
        assert_eq!(
            payload["text"] == payload["full_text"],
            is_kept,
            "{subject}"
        );
    }
}

#[test]
fn a_decision_is_never_read_from_a_quote() {
    assert_eq!(own_words("On Monday, Desk wrote:\n> approve"), "");
    assert_eq!(own_words(OUTLOOK), "");
    assert_eq!(
        own_words(&format!("deny, see below\n\n{OUTLOOK}")),
        "deny, see below"
    );
}
