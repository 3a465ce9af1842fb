//! Mail whose content is wrapped, signed, encrypted or mislabelled. `samples/make.py` wrote the files.

use std::path::PathBuf;

use nightdesk_core::submission::Submission;
use proptest::prelude::*;
use serde_json::json;

use super::inbox::sample;
use super::letter::{ANN, Letter};
use nightdesk_triggers::mail::message::{Content, Head};

const QUESTION: &str = "Where is parcel 31?";

pub fn path(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/mail/samples", name]
        .iter()
        .collect()
}

async fn saved(name: &str) -> Submission {
    let mail = std::fs::read(path(&format!("{name}.eml"))).unwrap();
    sample(json!({}), mail).await.unwrap()
}

async fn with_body(headers: &str, body: &[u8]) -> Submission {
    let head = format!("From: {ANN}\r\n{headers}\r\n\r\n");
    sample(json!({}), [head.as_bytes(), body].concat())
        .await
        .unwrap()
}

fn text(run: &Submission) -> &str {
    run.event.payload["text"].as_str().unwrap()
}

fn files(run: &Submission) -> Vec<&str> {
    run.attachments.iter().map(|file| &*file.name).collect()
}

#[tokio::test]
async fn rare_charsets_give_their_text_in_body_and_subject() {
    for (name, expected) in [
        ("iso-2022-kr", "소포 31은 어디에 있습니까?"),
        ("hz-gb-2312", "包裹 31 在哪里~?"),
        ("cp932", "荷物①はどこですか?"),
    ] {
        let run = saved(name).await;
        assert_eq!(text(&run), expected);
        assert_eq!(run.event.payload["subject"], expected);
    }
    let subject = &saved("long-subject").await.event.payload["subject"];
    assert_eq!(subject, "Größe und Gewicht ".repeat(6).trim());
}

#[tokio::test]
async fn no_byte_is_replaced_in_silence() {
    for (headers, body, note) in [
        (
            "Subject: a",
            &b"caf\xe9"[..],
            "declares no charset and is not UTF-8",
        ),
        (
            "Content-Type: text/plain; charset=us-ascii",
            b"\xc4\xc1",
            "declares no charset",
        ),
        (
            "Content-Type: text/plain; charset=utf-8",
            b"caf\xe9",
            "is not valid utf-8",
        ),
        (
            "Content-Type: text/plain; charset=x-odd",
            b"caf\xe9",
            "unknown charset x-odd",
        ),
        (
            "Content-Type: text/plain; charset=iso-2022-cn",
            b"\x1b$)A\x0e0|\x0f",
            "characters are lost",
        ),
        (
            "Content-Type: text/html",
            b"<p>caf\xe9</p>",
            "declares no charset",
        ),
        (
            "Subject: =?x-odd?q?caf=E9?=",
            b"Hello",
            "characters of the subject",
        ),
    ] {
        let run = with_body(headers, body).await;
        assert!(text(&run).contains(note), "{headers}: {}", text(&run));
    }
}

#[tokio::test]
async fn a_text_file_follows_the_charset_that_its_mail_declares() {
    let run = saved("gbk-attachment").await;
    assert_eq!(run.attachments[0].content, "name,city\n王芳,杭州\n");
    let named = "Content-Type: application/pdf; name=\"=?cp932?b?ideVqC5wZGY=?=\"";
    assert_eq!(files(&with_body(named, b"%PDF").await), ["荷物.pdf"]);
}

#[tokio::test]
async fn a_wrong_label_hides_no_text() {
    for (headers, body, expected) in [
        (
            "Content-Type: text/plain; charset=iso-8859-1",
            "Größe".as_bytes(),
            "Größe",
        ),
        (
            "Content-Type: text/html",
            b"<meta charset=koi8-r><p>\xc4\xc1",
            "да",
        ),
        (
            "Content-Type: text/plain",
            b"<html><body>1 &lt; 2</body></html>",
            "1 < 2",
        ),
        ("Content-Type: application/octet-stream", b"Hello", "Hello"),
        ("Content-Type: text/markdown", b"Hello", "Hello"),
        (
            "Content-Type: multipart/mixed; boundary=lost",
            b"Hello",
            "Hello",
        ),
        ("Content-Transfer-Encoding: Base64; x", b"SGVsbG8=", "Hello"),
        (
            "Content-Type: text/plain; format=flowed",
            b"One \r\nline\r\n>Two \r\n>more",
            "One line\n> Two more",
        ),
        (
            "Content-Type: text/plain; format=flowed; delsp=yes",
            b"Par \r\ncel",
            "Parcel",
        ),
    ] {
        assert_eq!(text(&with_body(headers, body).await), expected, "{headers}");
    }
    let with_footer = b"V2hlcmUgaXMgcGFyY2VsIDMxPw==\r\n\r\n-- \r\nThe help list: leave!";
    let run = with_body("Content-Transfer-Encoding: base64", with_footer).await;
    assert!(
        text(&run).starts_with(QUESTION) && text(&run).contains("damaged"),
        "{}",
        text(&run)
    );

    let enclosed = Letter::from("shop@other.test", "Invoice")
        .saying("Pay up")
        .text();
    let as_file = "Content-Type: application/octet-stream; name=Invoice.eml";
    assert!(text(&with_body(as_file, enclosed.as_bytes()).await).ends_with("Invoice\n\nPay up"));
}

#[tokio::test]
async fn the_html_is_read_where_the_plain_text_says_less() {
    assert_eq!(text(&saved("alternative-stub").await), QUESTION);
    assert_eq!(
        text(&saved("alternative-same").await),
        format!("*{QUESTION}*")
    );
}

#[tokio::test]
async fn a_signed_mail_gives_its_text_and_files() {
    for name in [
        "smime-signed",
        "smime-signed-opaque",
        "smime-signed-streamed",
    ] {
        let run = saved(name).await;
        assert_eq!(
            (text(&run), files(&run)),
            (QUESTION, vec!["order.pdf"]),
            "{name}"
        );
        assert_eq!(run.attachments[0].content, "%PDF-1.4\n".repeat(500));
    }
}

#[tokio::test]
async fn winmail_gives_its_text_and_files() {
    let run = saved("winmail").await;
    assert_eq!(text(&run), format!("{QUESTION} 5 €"));
    let attachment = json!([{"name": "Größen.csv", "media_type": "text/csv", "size": 5}]);
    assert_eq!(run.event.payload["attachments"], attachment);
}

#[tokio::test]
async fn what_cannot_be_read_says_why() {
    for (name, note) in [
        ("smime-encrypted", "encrypted with S/MIME"),
        ("pgp-encrypted", "encrypted with PGP"),
        ("pgp-inline", "encrypted with PGP"),
    ] {
        assert!(text(&saved(name).await).contains(note), "{name}");
    }
    for (headers, body, note) in [
        ("Subject: Call me", &b""[..], "no text beside its subject."),
        ("Content-Type: image/png", b"\x89PNG", "and its attachments"),
        (
            "Content-Type: application/pkcs7-mime",
            b"\x30\x82",
            "damaged",
        ),
        (
            "Content-Type: application/ms-tnef",
            b"\x78\x9f\x3e\x22\0\0\x01\x02",
            "winmail.dat",
        ),
        (
            "Content-Type: application/x-microsoft-rpmsg-message",
            b"v",
            "Purview",
        ),
    ] {
        let run = with_body(headers, body).await;
        assert!(text(&run).contains(note), "{headers}: {}", text(&run));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: prop::test_runner::RngSeed::Fixed(5),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_wrapping_never_panics_or_gives_an_empty_task(
        name in prop::sample::select(vec!["winmail", "smime-signed-streamed", "hz-gb-2312", "iso-2022-kr"]),
        changes in prop::collection::vec((0..700_usize, prop::sample::select(b"A/f0=\n".to_vec())), 1..6),
    ) {
        let mut mail = std::fs::read(path(&format!("{name}.eml"))).unwrap();
        for (at, byte) in changes {
            let at = (at + 150) % mail.len();
            mail[at] = byte;
        }
        if let Some(Ok(content)) = Head::parse(&mail).map(|head| Content::of(&head)) {
            prop_assert!(!(content.text + &content.appendix).is_empty());
        }
    }
}
