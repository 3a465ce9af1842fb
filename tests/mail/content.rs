//! From MIME to a payload and files.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nightdesk_core::submission::Submission;
use nightdesk_triggers::mail::message::{Content, Head};
use proptest::prelude::*;
use serde_json::json;

use super::inbox::sample;
use super::letter::{ANN, Letter};

fn letter() -> Letter {
    Letter::from(ANN, "a")
}

async fn read(letter: Letter) -> Submission {
    sample(json!({}), letter.text()).await.unwrap()
}

fn text(run: &Submission) -> &str {
    run.event.payload["text"].as_str().unwrap()
}

fn file(headers: &str, content: impl AsRef<[u8]>) -> String {
    let content = BASE64_STANDARD.encode(content);
    format!("{headers}\nContent-Transfer-Encoding: base64\n\n{content}")
}

#[tokio::test]
async fn the_payload_has_the_documented_fields() {
    let mail = Letter::from(
        "=?utf-8?q?Ann_M=C3=BCller?= <Ann@Example.test>",
        "=?iso-8859-1?q?Gr=F6=DFe?=",
    )
    .with("Cc", "Team: b@example.test, c@example.test;")
    .parts(&[
        "\nYes.\n\nOn Monday, Desk wrote:\n> Sure?".to_owned(),
        file("Content-Type: text/csv; name=größe.csv", b"Gr\xf6\xdfe\n"),
    ]);
    let payload = json!({
        "from": ANN, "from_name": "Ann Müller", "subject": "Größe", "automatic": false,
        "to": ["desk@example.test"], "cc": ["b@example.test", "c@example.test"],
        "text": "Yes.\n\nOn Monday, Desk wrote:\n> Sure?",
        "full_text": "Yes.\n\nOn Monday, Desk wrote:\n> Sure?",
        "attachments": [{"name": "größe.csv", "media_type": "text/csv", "size": 6}],
    });
    let wire = mail.text();
    let envelope = "From ann@example.test Mon May  4 08:00:00 2026\n";
    for saved in [
        wire.replace('\r', ""),
        format!("\u{feff}{wire}"),
        format!("{envelope}{wire}"),
        wire,
    ] {
        let run = sample(json!({}), saved).await.unwrap();
        assert_eq!(run.event.payload, payload);
        assert_eq!(run.event.sender.unwrap(), "mail:ann@example.test");
        assert_eq!(run.attachments[0].content, &b"Gr\xf6\xdfe\n"[..]);
    }
}

#[tokio::test]
async fn any_charset_gives_text() {
    for (charset, bytes, expected) in [
        ("windows-1252", &b"5 \x80"[..], "5 €"),
        ("ks_c_5601-1987", b"\xc7\xd1\xb1\xdb", "한글"),
        ("koi8-r", b"\xc4\xc1", "да"),
        ("utf-7", b"Gr+APYA3w-e", "Größe"),
        ("x-unknown", b"caf\xc3\xa9", "café"),
    ] {
        let part = file(
            &format!("Content-Type: text/plain; charset={charset}"),
            bytes,
        );
        assert_eq!(text(&read(letter().parts(&[part])).await), expected);
    }
}

#[tokio::test]
async fn a_text_file_follows_its_charset_whatever_its_type_and_no_other_file_changes() {
    let (excel, page) = ("application/vnd.ms-excel", b"<table><td>\x80");
    let cases: [(&str, &[u8], Option<&str>); 7] = [
        (excel, b"Gr\xf6\xdfe;5 \x80\r\n", Some("Größe;5 €\r\n")),
        ("application/octet-stream", b"Gr\xf6\xdfe", Some("Größe")),
        (excel, page, Some("\u{feff}<table><td>€")),
        (excel, b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\0", None),
        (
            excel,
            b"<?xml version='1.0' encoding='latin1'?><a>\xf6</a>",
            None,
        ),
        ("application/pdf", b"%PDF-1.4\n%\xe2\xe3\n", None),
        ("image/jpeg", b"\xff\xd8\xff\xe0\0\x10JFIF", None),
    ];
    for (media_type, sent, converted) in cases {
        let headers = format!("Content-Type: {media_type}; charset=windows-1252; name=a.csv");
        let run = read(letter().parts(&["\nHello".to_owned(), file(&headers, sent)])).await;
        assert_eq!(
            run.attachments[0].content,
            converted.map_or(sent, str::as_bytes)
        );
    }
}

#[tokio::test]
async fn the_html_is_read_where_the_plain_text_has_its_words_but_not_its_meaning() {
    for (plain, html, expected) in [
        ("Pay 90 80", "Pay <s>90</s> 80", "Pay ~~90~~ 80"),
        (
            "Debit Credit\n75",
            "<table><tr><td>Debit<td>Credit<tr><td><td>75</table>",
            "| Debit | Credit |\n| | 75 |",
        ),
        ("Send 10 3", "Send 10<sup>3</sup>", "Send 10^3"),
        (
            "1. Pay a b\n2. Go",
            "<ol type=a><li>Pay a b<li>Go</ol>",
            "a. Pay a b\nb. Go",
        ),
        (
            "*Pay* ~~90~~ 80",
            "<b>Pay</b> <s>90</s> 80",
            "*Pay* ~~90~~ 80",
        ),
    ] {
        let parts = [
            format!("Content-Type: text/plain\n\n{plain}"),
            format!("Content-Type: text/html\n\n{html}"),
        ];
        let both =
            (letter().parts(&parts)).with("Content-Type", "multipart/alternative; boundary=cut");
        assert_eq!(text(&read(both).await), expected);
    }
}

#[tokio::test]
async fn a_subject_alone_can_mark_an_auto_reply() {
    for (subject, is_automatic) in [
        ("Automatic reply: Your order", true),
        ("[EXTERNAL] Automatische Antwort: Hallo", true),
        ("Out of Office AutoReply: Hi", true),
        ("Re: Automatic reply: Your order", false),
        ("Automatic reply does not work", false),
        ("Abwesenheit: Urlaub im Mai", false),
    ] {
        let judged = sample(json!({}), Letter::from(ANN, subject).text()).await;
        assert_eq!(
            judged.is_err_and(|why| why.contains("automatic mail")),
            is_automatic,
            "{subject}"
        );
    }
}

#[tokio::test]
async fn html_reads_as_text_without_its_quote() {
    let html = "<html><head><title>t</title><style>p { color: red }</style></head><!-- <b> -->\
        <div>1 &lt; 2 &amp;&nbsp;3 < 4,\n  <b>bold</b><br clear=all>see <a href=\"https://a.test/?a=1&amp;b\">this</a></div>\
        <ul><li>one<li>two</ul><table><tr><td>a</td><td>b</td></tr></table><pre>  x\n  y</pre>\
        <div>On Monday, Desk wrote:</div><blockquote><p>Earlier</p></blockquote>";
    let run = read(letter().with("Content-Type", "text/html").saying(html)).await;
    let expected = "1 < 2 & 3 < 4, bold\nsee this <https://a.test/?a=1&b>\n- one\n- two\n\n| a | b |\n\n  x\n  y";
    assert_eq!(run.quote.unwrap().rest, expected);
}

#[tokio::test]
async fn file_names_are_safe_and_keep_their_script() {
    let long = format!("{}.pdf", "請".repeat(200));
    let names = [
        ("../../etc/passwd", "passwd"),
        ("C:\\Users\\résumé.pdf", "résumé.pdf"),
        ("RÉSUMÉ.pdf", "RÉSUMÉ-2.pdf"),
        ("請求書.xlsx", "請求書.xlsx"),
        ("Rechnung März 1/2.txt", "Rechnung März 1_2.txt"),
        ("a/../../b\\c.txt", "a_.._.._b_c.txt"),
        (".bashrc", "bashrc"),
        ("..", "attachment"),
        ("-rf $(x)\n.txt", "rf _(x).txt"),
        ("a\u{202e}fdp.exe", "afdp.exe"),
        (&long, &long[420..]),
    ];
    let parts = names.map(|(name, _)| {
        let name = BASE64_STANDARD.encode(name);
        file(
            &format!("Content-Disposition: attachment; filename=\"=?utf-8?b?{name}?=\""),
            "x",
        )
    });
    let run = read(letter().parts(&parts)).await;
    let given: Vec<_> = run.attachments.iter().map(|file| &file.name).collect();
    assert_eq!(given, names.map(|(_, safe)| safe));
}

#[tokio::test]
async fn an_enclosed_mail_gives_its_text_and_files() {
    let invoice = file(
        "Content-Type: text/plain\nContent-Disposition: attachment; filename=invoice.txt",
        "42",
    );
    let inner = Letter::from("shop@other.test", "Invoice").parts(&["\nPay up", &invoice]);
    let inner = inner.text().replace("cut", "inner").replace('\r', "");
    let kind = "Content-Type: message/rfc822";
    for enclosure in [format!("{kind}\n\n{inner}"), file(kind, &inner)] {
        let run = read(letter().parts(&["\nPlease handle", &enclosure, "\nThanks"])).await;
        let forwarded = "---------- Forwarded message ----------\nFrom: shop@other.test\nSubject: Invoice\n\nPay up";
        assert_eq!(text(&run), format!("Please handle\nThanks\n\n{forwarded}"));
        assert_eq!(run.attachments.len(), 1);
        assert_eq!(run.attachments[0].content, "42");
    }
}

#[tokio::test]
async fn an_empty_mail_within_an_enclosed_mail_hides_no_later_file() {
    let empty = "Content-Type: message/rfc822\n\nContent-Type: message/rfc822\n";
    let table = file("Content-Type: text/csv; name=table.csv", "1,2");
    let run = read(letter().parts(&["\nHello", empty, &table])).await;
    assert!(text(&run).starts_with("Hello"));
    assert_eq!(run.attachments[0].content, "1,2");
}

#[tokio::test]
async fn deep_nesting_is_refused_or_read() {
    let nested = |levels| "Content -Type: message/rfc822\n\n".repeat(levels) + "\ncore";
    let encoded = |levels| file("Content-Type: message/rfc822", nested(levels));
    let untyped = "--cut\n\n".repeat(200_000);
    let digest =
        "Content-Type: multipart/digest; boundary=d\n\n--d\n\n".to_owned() + &nested(20_000);
    for part in [nested(20_000), encoded(20_000), untyped, digest] {
        let reason = sample(json!({}), letter().parts(&[part]).text()).await;
        assert!(reason.unwrap_err().contains("more than 1000 parts"));
    }
    for part in [nested(990), encoded(990)] {
        let run = read(letter().parts(&[part])).await;
        assert_eq!(run.attachments[0].name, "attachment.eml");
    }
    let html = "<blockquote><div>".repeat(20_000) + "core";
    let run = read(letter().with("Content-Type", "text/html").saying(&html)).await;
    assert_eq!(text(&run), "> > > > > > > > core");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: prop::test_runner::RngSeed::Fixed(5),
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_jumble_of_mail_pieces_panics(pieces in prop::collection::vec(prop::sample::select(vec![
        "\n", "\r\n", "\n\n", "--b\n", "--b--\n", "Content-Type: multipart/mixed; boundary=b\n",
        "Content-Type: multipart/digest; boundary=b\n", "Content-Type: message/rfc822\n",
        "Content-Type: text/html\n", "Content-Transfer-Encoding: base64\n", "> é\n", "<a href=", "&#x;",
        "Content-Disposition: attachment; filename=é.\n", "On 1 May, é wrote:\n", "From: é\n", "-- \n",
    ]), 0..30)) {
        let mail = format!("From: {ANN}\n{}", pieces.concat());
        if let Some(Ok(content)) = Head::parse(mail.as_bytes()).map(|head| Content::of(&head)) {
            let kept = super::quotes::trim(&content.text);
            nightdesk_triggers::mail::message::history::holds(std::slice::from_ref(&kept), &content.text);
            prop_assert!(kept.lines().all(|line| content.text.contains(line)));
        }
    }
}

#[tokio::test]
async fn five_levels_of_enclosed_mails_are_read_and_a_sixth_stays_a_file() {
    for (levels, files) in [(5, 0), (6, 1)] {
        let enclose = |mail: String, level| {
            format!(
                "From: bo@other.test\nContent-Type: multipart/mixed; boundary=b{level}\n\n\
                 --b{level}\n\nSee below\n--b{level}\nContent-Type: message/rfc822\n\n{mail}\n--b{level}--"
            )
        };
        let mail = (1..levels).fold("From: cy@other.test\n\ncore".to_owned(), enclose);
        let run = read(letter().parts(&[format!("Content-Type: message/rfc822\n\n{mail}")])).await;
        assert_eq!(text(&run).matches("Forwarded message").count(), 5);
        assert_eq!(text(&run).contains("core"), files == 0);
        assert_eq!(run.attachments.len(), files);
    }
}
