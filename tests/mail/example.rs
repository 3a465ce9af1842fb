//! `examples/inbox`

use serde_json::json;

use super::daemon::{reply, text};
use super::letter::Letter;
use super::office::{Office, serve};
use super::sending::header;
use crate::support::eventually;
use crate::support::model::{Answer, FakeModel, Protocol, Seen};

const COLLEAGUE: &str = "colleague@example.com";

/// Reads the file and the handbook, and answers with what they say.
fn clerk(seen: &Seen) -> Answer {
    let file = seen
        .last
        .split_whitespace()
        .find(|word| word.ends_with("/trip.csv") || *word == "trip.csv");
    match file {
        _ if seen.last.contains("Break down") => Answer::status(400, "refused"),
        Some(path) if seen.results.is_empty() => Answer::calls([
            ("read_file", json!({"path": path})),
            ("search_knowledge", json!({"query": "hotel"})),
        ]),
        _ => Answer::text(format!("I found: {}", seen.results.join(" "))),
    }
}

fn genuine(letter: Letter) -> Letter {
    letter.verdict("mx.example.com; dmarc=pass header.from=example.com")
}

#[tokio::test]
async fn a_mail_with_a_file_gets_a_threaded_answer_that_only_its_sender_can_continue() {
    let (office, model) = (
        Office::start().await,
        FakeModel::start(Protocol::Chat, clerk).await,
    );
    let daemon = serve(office.example("inbox", &model)).await;
    let verdict = "Authentication-Results: mx.example.com; dmarc=pass header.from=example.com\n";
    let question = (verdict.to_owned() + &daemon.read("question.eml")).replace('\n', "\r\n");
    office.dovecot.deliver_text(&question).await;
    let answer = office.mailpit.wait_for(1).await.remove(0);
    assert_eq!(header(&answer, "To"), COLLEAGUE);
    assert_eq!(header(&answer, "In-Reply-To"), "<trip-1@example.com>");
    assert_eq!(answer.subject(), Some("Re: Expenses for my trip"));
    assert!(
        text(&answer).contains("night,185") && text(&answer).contains("140 euros"),
        "{}",
        text(&answer)
    );

    for (count, sender, has_history) in [(2, COLLEAGUE, true), (3, "other@example.com", false)] {
        office
            .dovecot
            .deliver(&genuine(reply(sender, &answer, "And a taxi?")))
            .await;
        assert_eq!(office.mailpit.wait_for(count).await.len(), count);
        let seen = model.requests().pop().unwrap();
        assert!(seen.text.contains("And a taxi?"));
        assert_eq!(
            seen.text.contains("within the rules"),
            has_history,
            "{sender}"
        );
    }

    office
        .dovecot
        .deliver(&genuine(Letter::from(COLLEAGUE, "Break down")))
        .await;
    let told: Vec<_> = office.mailpit.wait_for(5).await[3..]
        .iter()
        .map(|mail| header(mail, "To"))
        .collect();
    assert!(
        told.contains(&COLLEAGUE.into()) && told.contains(&"staff@example.com".into()),
        "{told:?}"
    );
    let is_filed = async || {
        let found = office
            .dovecot
            .ask(&["SELECT INBOX", "SEARCH ANSWERED", "SEARCH FLAGGED UNSEEN"])
            .await;
        (found.contains("SEARCH 1 2 3\r\n") && found.contains("SEARCH 4\r\n")).then_some(())
    };
    eventually("the flags", is_filed).await;
}

#[tokio::test]
async fn the_first_steps_of_the_how_to_work() {
    let (office, model) = (
        Office::start().await,
        FakeModel::start(Protocol::Chat, clerk).await,
    );
    let project = office.example("inbox", &model);
    assert_eq!(project.json(&["check"]).await["problems"], json!([]));
    project.json(&["doctor"]).await;
    let finished = project
        .cli(&["run", "inbox", "--event", "question.eml", "--dry-run"])
        .await;
    assert!(
        finished.code == 0 && finished.stdout.contains("night,185"),
        "{finished:?}"
    );
    assert!(office.mailpit.mails().await.is_empty());
}

#[tokio::test]
async fn an_awkward_mail_reaches_the_model_whole_or_staff_hear_of_it() {
    let (office, model) = (
        Office::start().await,
        FakeModel::start(Protocol::Chat, clerk).await,
    );
    let _daemon = serve(office.example("inbox", &model)).await;
    let html = "<p>Adding the desk. Is this allowed?</p><div>On Monday, Bob wrote:</div><blockquote>\
        <table><tr><th>Train<th>Hotel<tr><td><td>185</table></blockquote>";
    let letter = Letter::from(COLLEAGUE, "Re: Trip").answering("earlier@example.com");
    let letter = letter.with("Content-Type", "text/html").saying(html);
    office.dovecot.deliver(&genuine(letter)).await;
    office.mailpit.wait_for(1).await;
    let task = model.requests().remove(0).task;
    assert!(
        task.contains("| Train | Hotel |") && task.contains("| | 185 |"),
        "{task}"
    );

    let invoice = Letter::from(COLLEAGUE, "Invoice 7").with("Auto-Submitted", "auto-generated");
    office.dovecot.deliver(&genuine(invoice)).await;
    let alert = office.mailpit.wait_for(2).await.remove(1);
    assert_eq!(header(&alert, "To"), "staff@example.com");
    assert!(text(&alert).contains("Invoice 7"), "{}", text(&alert));
}
