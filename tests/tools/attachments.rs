//! A mail's files, from Dovecot through the daemon to the model.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use tokio::sync::Notify;

use crate::harness::{assert_has, assert_has_all};
use crate::mail::daemon::{reply, text};
use crate::mail::letter::{ANN, Letter};
use crate::mail::office::{Office, serve};
use crate::mail::relays::{GROUP, through_google_group};
use crate::mail::sending::header;
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Server, describe_jpeg, eventually, sample};

const UPRIGHT: &str = "1176x1568 blue red white lime";
const SEES_ALL: &str = "media = ['image', 'pdf']";

fn part(name: &str, media_type: &str, content: &[u8]) -> String {
    let encoded = BASE64_STANDARD.encode(content);
    let lines = Vec::from_iter(
        encoded
            .as_bytes()
            .chunks(76)
            .map(|line| str::from_utf8(line).unwrap()),
    );
    format!(
        "Content-Type: {media_type}\nContent-Disposition: attachment; filename={name}\n\
         Content-Transfer-Encoding: base64\n\n{}",
        lines.join("\n")
    )
}

/// Labelled as a sender's program does when it does not know the file.
fn made(name: &str) -> String {
    part(
        name,
        "application/octet-stream",
        &sample(&format!("made/{name}")),
    )
}

fn words(text: &str) -> String {
    format!("Content-Type: text/plain\n\n{text}")
}

fn jpeg(url: &str) -> String {
    let data = url.strip_prefix("data:image/jpeg;base64,").expect("a JPEG");
    describe_jpeg(&BASE64_STANDARD.decode(data).unwrap())
}

#[tokio::test]
async fn a_second_mail_asks_about_the_files_of_the_first_and_the_answer_cites_the_handbook() {
    let clerk = |seen: &Seen| match seen.turn {
        0 => Answer::text("We have your order."),
        1 => Answer::calls([
            ("read_file", json!({"path": "order.docx"})),
            ("search_knowledge", json!({"query": "broken"})),
        ]),
        _ => Answer::text(seen.results.join("\n\n")),
    };
    let (office, model) = (
        Office::start().await,
        FakeModel::start(Protocol::Chat, clerk).await,
    );
    let project = office.project(
        &model,
        &format!("via = ['{GROUP}']"),
        "tools = ['read_file']\nknowledge = ['handbook']",
    );
    project.write("handbook/returns.pdf", sample("made/handbook.pdf"));
    let _daemon = serve(project.with("models.default", SEES_ALL)).await;

    // As a phone's is with a moment of video behind it, the photo is too large for any provider.
    let photo = [sample("made/photo.jpg"), vec![0; 4_000_000]].concat();
    let files = [
        words("See the order and the photo."),
        made("order.docx"),
        part("photo.png", "image/png", &photo),
    ];
    office
        .dovecot
        .deliver(&through_google_group(ANN, "Order").parts(&files))
        .await;
    let first = office.mailpit.wait_for(1).await.remove(0);
    office
        .dovecot
        .deliver(&reply(
            ANN,
            &first,
            "The crate in the photo, for the dock, is broken.",
        ))
        .await;

    let second = office.mailpit.wait_for(2).await.remove(1);
    assert_eq!(header(&second, "To"), ANN);
    assert_has_all(
        &text(&second),
        &[
            "Send 40 crates",
            "| Dock | B7 | 30 |",
            "handbook/returns.pdf, page 2",
            "within 14 days",
        ],
    );
    for seen in model.requests() {
        assert_eq!(
            Vec::from_iter(seen.media.iter().map(|url| jpeg(url))),
            [UPRIGHT]
        );
    }
}

#[tokio::test]
async fn each_file_that_cannot_be_read_gets_a_line_and_the_run_goes_on() {
    let read = |path| ("read_file", json!({"path": path}));
    let model = FakeModel::script(vec![
        Answer::calls([read("page.html"), read("people.csv")]),
        Answer::text("Done."),
    ])
    .await;
    let office = Office::start().await;
    let project = office.project(&model, "", "tools = ['read_file']");
    let _daemon = serve(project.with("models.default", SEES_ALL)).await;
    let files = [
        words("See these."),
        made("photo.heic"),
        made("order.doc"),
        made("locked.pdf"),
        made("handbook.pdf"),
        part(
            "page.html",
            "text/html",
            b"<table><tr><td>Dock<td>B7</table>",
        ),
        part(
            "people.csv",
            "application/octet-stream",
            b"\xcd\xf5\xb7\xbc",
        ),
    ];
    office
        .dovecot
        .deliver(&Letter::from(ANN, "Files").parts(&files))
        .await;

    assert_eq!(text(&office.mailpit.wait_for(1).await[0]), "Done.");
    let seen = model.requests().pop().unwrap();
    assert_has_all(
        &seen.task,
        &[
            "Cannot read `photo.heic`: it is a picture in the HEIC format",
            "Cannot read `order.doc`: it is an old Word file",
            "Cannot read `locked.pdf`: it is protected by a password",
        ],
    );
    let handbook = BASE64_STANDARD.encode(sample("made/handbook.pdf"));
    assert_eq!(
        seen.media,
        [format!("data:application/pdf;base64,{handbook}")]
    );
    assert_eq!(seen.results[0], "| Dock | B7 |");
    assert_has(&seen.results[1], "not UTF-8");
}

#[tokio::test]
async fn a_mail_that_joins_a_run_has_its_files_shown_too() {
    let release = Arc::new(Notify::new());
    let released = release.clone();
    let slow = Server::start(move |_| {
        let released = released.clone();
        async move { released.notified().await }
    })
    .await;
    let clerk = |seen: &Seen| match seen.turn {
        0 if seen.task.contains("Wait") => Answer::call("wait", json!({})),
        _ => Answer::text("Done."),
    };
    let (office, model) = (
        Office::start().await,
        FakeModel::start(Protocol::Chat, clerk).await,
    );
    let agent = format!(
        "tools = ['wait']\n[tools.wait]\ntype = 'http'\nurl = '{}'\ndescription = 'Waits.'\neffect = 'read'",
        slow.url
    );
    let project = office.project(&model, "on_new = 'steer'", &agent);
    let _daemon = serve(project.with("models.default", SEES_ALL)).await;

    office.dovecot.deliver(&Letter::from(ANN, "Wait")).await;
    eventually("the call", async || slow.received().pop()).await;
    let further = Letter::from(ANN, "Photos").answering("Wait@example.test");
    office
        .dovecot
        .deliver(&further.parts(&[words("Here."), made("turned-6.jpg"), made("photo.heic")]))
        .await;
    // Mail is taken in order, so the answer to a later one shows that this one has joined.
    office
        .dovecot
        .deliver(&Letter::from("bob@example.test", "Hello"))
        .await;
    office.mailpit.wait_for(1).await;
    release.notify_one();

    office.mailpit.wait_for(2).await;
    let seen = model.requests().pop().unwrap();
    assert_has_all(&seen.last, &["A further event", "Cannot read `photo.heic`"]);
    assert_eq!(jpeg(&seen.media[0]), "32x64 blue red white lime");
}
