//! Trimming takes the quoted tail and nothing that the sender wrote.

use nightdesk_triggers::mail::message::history::holds;
use nightdesk_triggers::mail::message::quotes::{answered_lines, own_words, split};
use serde_json::json;

use super::inbox::sample;
use super::letter::{ANN, Letter};
use nightdesk_core::people::typed_lines;

const OUTLOOK: &str = "________\nFrom: Desk\nSent: Monday\nTo: Ann\nSubject: Plan\n\nWhich plan?";

/// What is left of a reply whose quote the thread has seen.
pub fn trim(text: &str) -> String {
    split(text, true).map_or(text.to_owned(), |split| split.own)
}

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
        assert_eq!(trim(text), kept);
    }
}

#[tokio::test]
async fn an_attribution_inside_the_quote_belongs_to_it() {
    let wrote = "On 4 May 2026, at 8:00\u{202f}AM, Desk <desk@example.test> wrote:";
    let (in_html, wrapped) = (
        wrote.replace('<', "&lt;"),
        wrote.replace("Desk ", "Desk\n> "),
    );
    for own in ["Team", "On Monday, please", "2 seats", "My choice is this:"] {
        for (kind, body) in [
            (
                "plain",
                format!("{own}\n\n> {wrote}\n> \n> \u{feff}Which plan?"),
            ),
            ("plain", format!("{own}\n> {wrote}\n> \n> Which plan?")),
            ("plain", format!("{own}\n\n> {wrapped}\n>\n> Which plan?")),
            (
                "html",
                format!(
                    "{own}<br><div><blockquote type=cite><div>{in_html}</div><br><div>Which plan?</div></blockquote></div>"
                ),
            ),
            (
                "html",
                format!(
                    "<div>{own}</div><div><br><blockquote type=cite>{in_html}<br><br></blockquote></div><blockquote type=cite><div>\u{feff}Which plan?</div></blockquote>"
                ),
            ),
        ] {
            let mail = (Letter::from(ANN, "Re: Plan").saying(&body))
                .with("Content-Type", &format!("text/{kind}"));
            let run = sample(json!({}), mail.text()).await.unwrap();
            let quote = run.quote.unwrap_or_else(|| panic!("no quote in {body}"));
            assert_eq!(quote.rest, own, "{body}");
            assert!(holds(&["Which plan?".to_owned()], &quote.quoted), "{body}");
            assert_eq!(
                own_words(run.event.payload["text"].as_str().unwrap()),
                own,
                "{body}"
            );
        }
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
    ] {
        assert_eq!(trim(text), text);
    }
}

#[tokio::test]
async fn a_forward_or_a_first_mail_keeps_what_looks_like_history() {
    for (subject, is_kept) in [("FW: Plan", true), ("Plan", true), ("AW: Plan", false)] {
        let mail = Letter::from(ANN, subject).saying(&format!("please handle\n\n{OUTLOOK}"));
        let quote = sample(json!({}), mail.text()).await.unwrap().quote;
        assert_eq!(quote.is_none(), is_kept, "{subject}");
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

#[test]
fn an_answer_that_is_typed_into_the_quote_is_found() {
    let sent = "`desk` asks:\n\n> Which plan, **Team** or Solo?\n\nTo decide: open <https://a.test/R-1/key>, or use `nightdesk`.";
    let outlook = |typed: &str| {
        format!(
            "See below\n\n________\nFrom: Desk\nSent: Monday\nTo: Ann\nSubject: Plan\n\ndesk asks:\n\nWhich plan, Team or\nSolo?{typed}\n\n\
To decide: open https://filter.test/?url=a.test%2FR-1%2Fkey, or use nightdesk.\n\n{OUTLOOK} Earlier words"
        )
    };
    for (reply, typed) in [
        (outlook(""), None),
        (outlook("\nSolo"), Some("Solo")),
        (outlook("\n✓"), Some("✓")),
        (outlook(" The first"), Some("Solo? The first")),
        (
            "On Monday, Desk wrote:\n> Which plan, Team or Solo?\n> Team".to_owned(),
            Some("Team"),
        ),
    ] {
        assert_eq!(
            typed_lines(sent, &answered_lines(&reply), "R-1"),
            Vec::from_iter(typed),
            "{reply}"
        );
    }
}

#[test]
fn a_quote_is_known_only_if_the_history_has_all_of_it_in_order() {
    let history = [
        r#"{"text":"Say yes to the Team plan.\nIt costs \"49\" \u003c 50, in C:\\new"}"#,
        "**Which plan?** See [the list](https://a.test/plans).",
        "会议在星期一举行",
    ]
    .map(str::to_owned);
    for (quoted, is_known) in [
        (
            "On Monday, Desk wrote:\n> Which\n> plan? See the list <https://a.test/plans>.",
            true,
        ),
        (
            "> Which plan?\n>\n> On 4 May, Ann <\n> ann@a.test> wrote:\n>> say yes to the team plan. It\n>> costs \"49\" < 50, in C:\\new",
            true,
        ),
        (OUTLOOK, true),
        ("> 会议在星\n> 期一举行", true),
        ("> 会议在星期二举行", false),
        (&format!("{OUTLOOK} Team"), false),
        (&format!("{OUTLOOK}\n\nyes"), false),
        (&format!("{OUTLOOK} ✓"), false),
        ("> Say yes to the Team plan. It costs 50", false),
        ("> Flight LH 454", false),
    ] {
        assert_eq!(holds(&history, quoted), is_known, "{quoted}");
    }
    assert!(!holds(&[], "On Monday, Desk wrote:\n>"));
}
