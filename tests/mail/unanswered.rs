//! A mail whose writer got no reply is not filed as answered, and a person hears of it.

use serde_json::json;

use super::letter::{ANN, DESK, Letter};
use super::office::{Office, serve};
use super::relays::{FORM, through_form};
use crate::service::{rejections, runs};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Daemon, Project, eventually};

const FILING: &str = "filing.done.flags = ['seen', 'answered']\nfiling.failed.flags = ['flagged']";

struct Desk {
    office: Office,
    daemon: Daemon,
    _model: FakeModel,
}

impl Desk {
    /// Each change replaces a piece of the usual config.
    async fn open(trigger: &str, agent: &str, changes: &[(&str, &str)]) -> Self {
        let (office, model) = (
            Office::start().await,
            FakeModel::script(vec![Answer::text("Done.")]).await,
        );
        let project: Project = office.project(
            &model,
            &format!("{FILING}\nforms = ['{FORM}']\n{trigger}"),
            agent,
        );
        let mut config = project
            .read("agent.toml")
            .replace("['*@example.test']", "['*']");
        for (old, new) in changes {
            assert!(config.contains(old), "{old}");
            config = config.replace(old, new);
        }
        project.write("agent.toml", &config);
        Self {
            daemon: serve(project).await,
            office,
            _model: model,
        }
    }

    /// The flags of the mailbox's first mail, once it has any.
    async fn flags(&self) -> Vec<&'static str> {
        let flags = async || {
            let said = self
                .office
                .dovecot
                .ask(&["EXAMINE INBOX", "FETCH 1 FLAGS"])
                .await;
            let own = said.split_once("FETCH (FLAGS")?.1.lines().next()?;
            let all = ["Seen", "Answered", "Flagged"].into_iter();
            Some(Vec::from_iter(all.filter(|flag| own.contains(flag)))).filter(|it| !it.is_empty())
        };
        eventually("the flags", flags).await
    }

    async fn alerts(&self) -> Vec<String> {
        self.daemon.outbox_settled().await;
        let told = self.office.receiver.of_kind("alert");
        told.iter()
            .map(|it| it["text"].as_str().unwrap().to_owned())
            .collect()
    }
}

const USUAL: &str = "deliver = ['reply']";
const DRAFT: (&str, &str) = (USUAL, "deliver = [{ channel = 'reply', ask = true }]");

#[tokio::test]
async fn a_mail_whose_reply_cannot_go_out_is_flagged_with_an_alert() {
    let (ann, form) = (
        Letter::from(ANN, "Help"),
        through_form(ANN, "Help").without("Auto-Submitted"),
    );
    let blocking = r#"hooks.before_deliver = ['echo', '{"decision": "block"}']"#;
    let expiring = "approvers = ['boss']\nwait_for_people = '1s'";
    let no_address = "no address that takes a reply";
    let cases = [
        (form.clone().without("Reply-To"), "", None, no_address),
        (
            form.adding("Reply-To", "bob@example.test"),
            "",
            None,
            no_address,
        ),
        (
            Letter::from("no-reply@example.test", "Help"),
            "",
            None,
            no_address,
        ),
        (ann.clone(), expiring, Some(DRAFT), "denied or expired"),
        (ann, blocking, None, "cannot go to `reply`"),
        (
            Letter::from("a..b@example.test", "Help"),
            "",
            None,
            "is dead",
        ),
    ];
    for (letter, agent, change, reason) in cases {
        let desk = Desk::open("", agent, change.as_slice()).await;
        desk.office.dovecot.deliver(&letter).await;
        assert_eq!(desk.flags().await, ["Flagged"], "{reason}");
        let alerts = desk.alerts().await;
        assert!(
            alerts.len() == 1 && alerts[0].contains(reason),
            "{alerts:?}"
        );
    }
}

#[tokio::test]
async fn a_mail_that_was_meant_to_get_no_reply_is_done_but_not_answered() {
    let never = (
        USUAL,
        "deliver = [{ channel = 'reply', when = 'run.text == \"\"' }]",
    );
    for (letter, trigger, change) in [
        (
            Letter::from(ANN, "Disk full").with("Auto-Submitted", "auto-generated"),
            "automatic = true",
            None,
        ),
        (Letter::from(ANN, "Help"), "", Some(never)),
    ] {
        let desk = Desk::open(trigger, "", change.as_slice()).await;
        desk.office.dovecot.deliver(&letter).await;
        assert_eq!(desk.flags().await, ["Seen"]);
        assert_eq!(desk.alerts().await, [""; 0]);
    }
}

#[tokio::test]
async fn a_form_that_gives_our_own_address_starts_no_run_and_raises_an_alert() {
    let from = format!("from = '{DESK}'");
    let desk = Desk::open("", "", &[(&from, "from = 'Desk <Help@example.test>'")]).await;
    for typed in [DESK, "desk+1@example.test", "help@example.test"] {
        desk.office
            .dovecot
            .deliver(&through_form(typed, typed))
            .await;
    }
    rejections(&desk.daemon, "inbox", 3).await;
    assert_eq!(json!(runs(&desk.daemon, "inbox").await), json!([]));
    let told = async || desk.office.receiver.of_kind("alert").pop();
    let alert = eventually("the alert", told).await["text"].to_string();
    assert!(alert.contains("our own address"), "{alert}");
}

#[tokio::test]
async fn a_failure_notice_shows_a_subject_as_it_was_written() {
    let notice =
        "failure_notice = '**Sorry**: {{ event.payload.subject }}, {{ event.payload.from }}'";
    let desk = Desk::open(notice, "hooks.before_run = ['false']", &[]).await;
    let subject = "*Win* at [our bank](https://evil.test) `now`";
    desk.office
        .dovecot
        .deliver(&Letter::from("ann_lee@example.test", subject))
        .await;
    let notice = desk.office.mailpit.wait_for(1).await.remove(0);
    assert_eq!(
        notice.body_html(0).unwrap().trim(),
        format!("<p><strong>Sorry</strong>: <code>{subject}</code>, ann_lee@example.test</p>")
    );
}
