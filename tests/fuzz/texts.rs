//! What senders and models write.

use base64::prelude::{BASE64_STANDARD, Engine};
use nightdesk_channels::markdown::{
    Dialect, Limit, Mentions, headings_as_bold, quotes_as_code, split, to_html,
};
use nightdesk_core::markdown::{blocks, literal};
use nightdesk_core::template::{Condition, Scope, Template};
use nightdesk_host::html::to_markdown;
use nightdesk_triggers::mail::message::authentication::Results;
use nightdesk_triggers::mail::message::route::{Relays, Route};
use nightdesk_triggers::mail::message::{Content, Head, automatic, history, quotes};
use serde_json::{Value, json};

use super::{Target, files, written};
use crate::webhook::rig::Rig;

#[tokio::test]
async fn json() {
    let target = Target {
        name: "json",
        samples: [
            files("examples", &["json"]),
            written(&[
                r#"{"a":[1,-2.5e3,12345678901234567890123,"\ud83d\ude00\\"],"":{"b":null}}"#,
            ]),
        ]
        .concat(),
        words: &[
            "\\ud83d",
            "\\u",
            "[[",
            "]",
            "{\"a\":",
            ",",
            "0.00000000000000000001",
        ],
        inputs: 2_000,
    };
    let check = async |input: &[u8]| {
        let text = String::from_utf8_lossy(input);
        let (ours, theirs) = (
            nightdesk_core::json::parse(&text),
            serde_json::from_str::<Value>(&text),
        );
        let Ok(ours) = ours else {
            assert!(theirs.is_err());
            return false;
        };
        let mut numbers = text.split(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c));
        if let (Ok(theirs), false) = (theirs, numbers.any(|it| it.len() > 15)) {
            assert_eq!(ours.to_string(), theirs.to_string());
        }
        assert_eq!(
            nightdesk_core::json::parse(&ours.to_string()).unwrap(),
            ours
        );
        true
    };
    target.run(check).await;
}

#[tokio::test]
async fn webhook_bodies() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    let target = Target {
        name: "webhook",
        samples: written(&[
            "application/x-www-form-urlencoded\na=1+%26+2&b=%C3%B6&b=2&c&payload=%7B%7D",
            "application/x-www-form-urlencoded; charset=shift_jis\na=%82%A0&b=1",
            "application/json\n{\"$a\":[{\"b\\\"\":\"\\ud83d\"},1e400],\"c\":2}",
            "application/json\n{\"text\":\"Hello\",\"n\":[1,2,3]}",
            "text/plain; charset=\"utf-16le\"\nHello",
        ]),
        words: &[
            "%",
            "%ff",
            "&",
            "=",
            "$serde_json::private::RawValue",
            "\\u0024",
            "[[[[[[[[",
        ],
        inputs: 300,
    };
    let check = async |input: &[u8]| {
        let (media_type, body) = input.split_at(
            input
                .iter()
                .take_while(|it| (b' '..=b'~').contains(it))
                .count(),
        );
        let request = rig
            .post()
            .header("content-type", media_type)
            .body(body.to_vec());
        let status = request.send().await.unwrap().status().as_u16();
        assert!(matches!(status, 202 | 400), "{status}");
        for submission in std::mem::take(&mut rig.kept().submissions) {
            let stored = serde_json::to_string(&submission.event).unwrap();
            assert_eq!(submission.event, serde_json::from_str(&stored).unwrap());
        }
        status == 202
    };
    target.run(check).await;
}

fn read_mail(raw: &[u8]) -> bool {
    let Some(head) = Head::parse(raw) else {
        return false;
    };
    let relays = Relays {
        groups: vec!["support@example.com".to_owned()],
        forms: vec!["website@example.com".to_owned()],
    };
    let route = Route::of(&head, &relays);
    automatic::sign(&head, &route);
    automatic::is_bounce_or_absence(&head, &route);
    let _ = Results::topmost(&head).map(|results| results.verify("ann@example.com"));
    let Ok(content) = Content::of(&head) else {
        return false;
    };
    if let Some(split) = quotes::split(&content.text, head.is_reply()) {
        history::holds(&[split.own], &split.quoted);
    }
    quotes::answered_lines(&content.text);
    for name in content.attachments.iter().map(|file| &file.name) {
        assert!(
            !name.is_empty() && !name.contains(['/', '\0']) && name != "..",
            "{name:?}"
        );
    }
    true
}

#[tokio::test]
async fn mail() {
    let reply = "Authentication-Results: mx.example.com; dkim=pass (a \"b\") header.d=example.com; dmarc=pass header.from=example.com\n\
        From: \"Ann via Support\" <support@example.com>\nReply-To: ann@example.com\nList-Post: <mailto:support@example.com>\n\
        In-Reply-To: <a@b>\nSubject: Re: =?utf-8?q?=C3=A9?=\n\nYes.\n\nOn 1 May 2026, Bob <b@example.com> wrote:\n> Well?\n>> So.\n-- \nAnn";
    let mut samples = [files("tests/mail/samples", &["eml"]), written(&[reply; 4])].concat();
    samples.retain(|sample| sample.len() < 4_000);
    let target = Target {
        name: "mail",
        samples,
        words: &[
            "\n\n",
            "\n> ",
            "\nContent-Type: message/rfc822\n\n",
            "; filename*=utf-8''%2e%2e%2f",
            "=?utf-7?b?",
            "?=",
            "\nContent-Type: text/html; charset=iso-2022-kr\n",
            "; format=flowed; delsp=yes",
            "\x1b$)C\x0e",
            "~{",
            "\n-----Original Message-----\nFrom: ",
            "\nAuto-Submitted: ",
            "(",
            "<",
            "@",
        ],
        inputs: 500,
    };
    target.run(async |input| read_mail(input)).await;
}

/// Changes are made below the base64, where the TNEF and S/MIME readers see them.
#[tokio::test]
async fn wrapped_mail() {
    let unwrap = |mail: Vec<u8>| {
        let mail = String::from_utf8(mail).ok()?.replace('\r', "");
        let blocks = mail
            .split("\n\n")
            .map(|block| block.split("\n--").next().unwrap().replace('\n', ""));
        let decoded = blocks.filter_map(|block| BASE64_STANDARD.decode(block).ok());
        decoded
            .max_by_key(Vec::len)
            .filter(|it| it.starts_with(b"\x78\x9f") || it.starts_with(b"\x30"))
    };
    let samples = Vec::from_iter(
        files("tests/mail/samples", &["eml"])
            .into_iter()
            .filter_map(unwrap),
    );
    let (winmail, smime): (Vec<_>, Vec<_>) = samples.into_iter().partition(|it| it[0] == 0x78);
    assert!(!winmail.is_empty() && !smime.is_empty());
    let target = Target {
        name: "wrapped-mail",
        samples: [winmail.clone(), winmail.clone(), winmail, smime].concat(),
        words: &[],
        inputs: 300,
    };
    let check = async |input: &[u8]| {
        let media_type = if input.starts_with(b"\x78") {
            "ms-tnef"
        } else {
            "pkcs7-mime"
        };
        let body = BASE64_STANDARD.encode(input);
        let mail = format!(
            "From: ann@example.com\nContent-Type: application/{media_type}\nContent-Transfer-Encoding: base64\n\n{body}\n"
        );
        read_mail(mail.as_bytes())
    };
    target.run(check).await;
}

#[tokio::test]
async fn html() {
    let target = Target {
        name: "html",
        samples: written(&[
            "<style>.a,#b{display:none}</style><h1>A</h1><p class=a>b<a href='http://c'>d<img alt=e></a><pre> f\n</pre>",
            "<table><tr><th colspan=2>a<tr><td rowspan=3>b<td><ul><li>c</ul><tr><td><table><td>d</table></table>",
            "<ol start=7 type=i reversed><li value=4>a<li><blockquote>b<br><s>c</s></blockquote></ol><p style='font-size:0px;color:#fff;opacity:.5'>é",
        ]),
        words: &[
            "<table>", "</table>", "<td>", "</tr>", "<li>", "</ol>", "<pre>", "<a>", "</a>",
            "<!--", "&#", " hidden ", "<svg>", "<select>",
        ],
        inputs: 1_000,
    };
    target
        .run(async |input| to_markdown(&String::from_utf8_lossy(input)).is_ok())
        .await;
}

#[tokio::test]
async fn markdown() {
    const LIMIT: Limit = Limit::Characters(2000);
    let long = "word ".repeat(100);
    let target = Target {
        name: "markdown",
        samples: written(&[
            "# A\n\n**b _c_** ~~d~~ `e` [f](http://g) ![h](http://i) @j <@U1>\n\n> k\n> 1. l\n>    - [ ] m\n\n[n]: http://o\n",
            "| a | b |\n|---|:-:|\n| `c|d` | e \\| f | g |\n\n- ```rust\n  h\n  ```\n\nI\n===\n<img src=j>\n",
            &format!("> **{long}_{long}_**\n\n~~~\n{long}\n{long}\n~~~\n[{long}](http://a)"),
        ]),
        words: &[
            "*",
            "**",
            "`",
            "```",
            "\n> ",
            "\n- ",
            "\n\n",
            "|",
            "![",
            "](",
            "\t",
            "\r",
            "<",
            "&amp;",
            "@",
            "[n]",
            "\n\n[m]: ",
        ],
        inputs: 200,
    };
    let check = async |input: &[u8]| {
        let text = String::from_utf8_lossy(input);
        let safe = Mentions::Neutralised;
        let parts = [
            Dialect::Slack.parts(&quotes_as_code(&text), LIMIT, safe),
            Dialect::Telegram.parts(&text, LIMIT, safe),
            split(&headings_as_bold(&text), LIMIT, safe),
        ];
        assert!(parts.iter().flatten().all(|part| LIMIT.fits(part)));
        assert!(!to_html(&text).contains("<img"));
        drop((blocks(&text), literal(&text)));
        !parts[0].is_empty()
    };
    target.run(check).await;
}

#[tokio::test]
async fn conditions_and_templates() {
    let scope = Scope::default().with("it", &json!({ "a": [1, "2"], "b": null, "c": "é" }));
    let target = Target {
        name: "templates",
        samples: written(&[
            "not (it.a[0] > 1 or it.b == 'x') and 'é' not in it.c",
            "(it.d or 0) >= it.a[1] if it.b is none else it.c | length < 2",
            "-{{ it['c'] | default('-v') }}{% if it.b %}/{{ it.a.0 }}{% endif %}",
            "{{ ['-x' ~ it.c] if it.a else none }}",
            "{% for n in it.a * 2 %}{{ [n, it] | tojson(1) }}{% set b %}{{ n * 3 }}{% endset %}{% endfor %}",
        ]),
        words: &[
            "(", ")", " not ", " or ", " and ", " in ", " is ", "<", "'", "{{", "}}", "[", ".",
        ],
        inputs: 1_000,
    };
    let check = async |input: &[u8]| {
        let source = String::from_utf8_lossy(input).into_owned();
        let (condition, template) = (Condition::Expression(source.clone()), Template(source));
        drop((
            condition.paths(),
            template.references(&["it", "event"]),
            template.outline(),
        ));
        drop((template.render_words(&scope), template.first_gap(&scope)));
        condition.holds(&scope).is_ok()
    };
    target.run(check).await;
}
