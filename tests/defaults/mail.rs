//! Mail is read whole, and none is dropped unseen.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::mail::daemon::reply;
use crate::mail::letter::{ANN, DESK, Letter, SERVER};
use crate::mail::office::{Office, serve};
use crate::mail::servers::ScriptedImap;
use crate::mail::sign_in::Provider;
use crate::service::{alerts, rejections, runs, runs_when, trigger_when};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Daemon, Project, Server, eventually, records};

/// One window for the whole test.
const ONE_WINDOW: &str = "rate_limit = { window = '3650d' }";

/// A daemon on a scripted mailbox, whose results and alerts go to `ops`.
struct Desk {
    imap: ScriptedImap,
    ops: Server,
    daemon: Daemon,
    _model: FakeModel,
}

impl Desk {
    async fn open(trigger: &str) -> Self {
        let (imap, ops) = (ScriptedImap::start().await, Server::answering("").await);
        let model = FakeModel::script(vec![Answer::text("Done.")]).await;
        let table = format!(
            "[triggers.inbox]\ntype = 'mail'\nallow = ['*@example.test']\nauthserv_id = '{SERVER}'\n\
            imap = {{ host = '127.0.0.1', port = {}, tls = 'none', user = '{DESK}', password = 'pass' }}\n\
            poll = '100ms'\nagent = 'worker'\ndeliver = ['ops']\n{trigger}",
            imap.port
        );
        Self {
            daemon: serve(Project::basic(&model, &ops, "", &table)).await,
            imap,
            ops,
            _model: model,
        }
    }

    /// The event that the mail becomes.
    async fn event(&self, letter: &Letter) -> Value {
        let before = runs(&self.daemon, "inbox").await.len();
        self.imap.deliver(letter);
        let run = eventually("a run", async || {
            let inbox = trigger_when(&self.daemon, "inbox", |_| true).await;
            assert_eq!(inbox["rejections"], json!([]));
            let all = runs(&self.daemon, "inbox").await;
            (all.len() > before).then(|| all[0].clone())
        });
        event_of(&self.daemon, &run.await).await
    }

    async fn statuses(&self, count: usize, is_settled: fn(&Value) -> bool) -> Vec<Value> {
        let are_settled = |all: &[Value]| all.len() == count && all.iter().all(is_settled);
        let all = runs_when(&self.daemon, "inbox", are_settled).await;
        all.iter().rev().map(|run| run["status"].clone()).collect()
    }
}

async fn event_of(daemon: &Daemon, run: &Value) -> Value {
    let run = daemon.run(run["id"].as_str().unwrap()).await;
    records(&run, "arrived")[0]["event"].clone()
}

fn has_ended(run: &Value) -> bool {
    run["ended"].is_string()
}

fn rests(run: &Value) -> bool {
    has_ended(run) || run["status"] == "waiting"
}

#[tokio::test]
async fn a_quote_is_left_out_only_if_the_thread_has_seen_all_of_it() {
    let office = Office::start().await;
    let model = FakeModel::script(vec![Answer::text("**Which plan?** Team or Solo.")]).await;
    let daemon = serve(office.project(&model, "", "")).await;
    let text_of = async |letter: Letter| {
        let before = runs(&daemon, "inbox").await.len();
        office.dovecot.deliver(&letter).await;
        let all = runs_when(&daemon, "inbox", |all| {
            all.len() > before && has_ended(&all[0])
        })
        .await;
        event_of(&daemon, &all[0]).await["payload"]["text"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let first =
        "Adding the desk. Please book this.\n\nOn Monday, Bob wrote:\n> Flight LH 454\n> on 4 May";
    let added = Letter::from(ANN, "Re: Trip").answering("earlier@example.test");
    assert_eq!(text_of(added.saying(first)).await, first);

    let answer = office.mailpit.wait_for(1).await.remove(0);
    assert_eq!(text_of(reply(ANN, &answer, "Team")).await, "Team");
    let outlook = "Done\n\n________\nFrom: Desk\nSent: Monday\nTo: Ann\nSubject: Re: Trip\n\n\
        Which plan? Team\nor Solo.\n\nOn Monday, Bob wrote:\n> Flight LH 454 on 4 May";
    assert_eq!(
        text_of(reply(ANN, &answer, "b").saying(outlook)).await,
        "Done"
    );
    let typed = outlook.replace("Solo.", "Solo. Team");
    assert_eq!(
        text_of(reply(ANN, &answer, "c").saying(&typed)).await,
        typed
    );
    let of_bob = text_of(reply("bob@example.test", &answer, "Solo")).await;
    assert!(of_bob.contains("Which plan?"), "{of_bob}");
}

#[tokio::test]
async fn an_answer_to_a_question_keeps_only_a_quote_that_is_news() {
    let office = Office::start().await;
    let ask = |question| Answer::call("ask_user", json!({ "question": question }));
    let model = FakeModel::script(vec![
        ask("Which size?"),
        ask("Which colour?"),
        Answer::text("Ordered."),
    ])
    .await;
    let _daemon = serve(office.project(&model, "", "tools = ['ask_user']")).await;
    office.dovecot.deliver(&Letter::from(ANN, "A shirt")).await;
    let question = office.mailpit.wait_for(1).await.remove(0);
    office
        .dovecot
        .deliver(&reply(ANN, &question, "Large"))
        .await;
    let question = office.mailpit.wait_for(2).await.remove(1);
    let typed =
        "Here\n\nFrom: Desk\nSent: Monday\nTo: Ann\nSubject: Re: A shirt\n\nWhich colour? Green";
    office
        .dovecot
        .deliver(&reply(ANN, &question, "b").saying(typed))
        .await;
    let results = model.wait_for(3).await.remove(2).results;
    assert!(
        results[0].contains("Large") && !results[0].contains("size"),
        "{results:?}"
    );
    assert!(results[1].contains("Green"), "{results:?}");
}

#[tokio::test]
async fn a_long_body_and_long_address_lists_arrive_whole() {
    let desk = Desk::open("prompt = 'Read it.'").await;
    let body = "word ".repeat(60_000) + "end";
    let cc: Vec<String> = (0..601)
        .map(|number| format!("p{number}@example.test"))
        .collect();
    let letter = Letter::from(ANN, "Long").saying(&body);
    let letter = letter
        .adding("Cc", &cc[..600].join(",\n "))
        .adding("Cc", &cc[600]);
    let payload = &desk.event(&letter).await["payload"];
    assert!(payload["text"] == body && payload["full_text"] == body);
    assert_eq!(payload["cc"], json!(cc));
}

#[tokio::test]
async fn an_empty_cell_of_an_html_table_keeps_its_place() {
    let table = "<table><tr><td>Debit<td>Credit<tr><td></td><td>75</td></tr></table>";
    let letter = Letter::from(ANN, "Account").with("Content-Type", "text/html");
    let event = Desk::open("").await.event(&letter.saying(table)).await;
    assert_eq!(event["payload"]["text"], "| Debit | Credit |\n| | 75 |");
}

#[tokio::test]
async fn a_pasted_log_has_no_mime_parts() {
    let log = "Content-Type: message/rfc822\n\n--not-a-boundary\n".repeat(1_500) + "end";
    let desk = Desk::open("prompt = 'Read it.'").await;
    let letter = Letter::from(ANN, "Log").parts(&[format!("\n{log}")]);
    assert!(desk.event(&letter).await["payload"]["text"] == log);
}

#[tokio::test]
async fn a_mails_time_is_its_arrival_at_the_server() {
    let desk = Desk::open("").await;
    let arrival: Timestamp = "2020-05-04T08:00:00Z".parse().unwrap();
    (desk.imap.script().mails).insert(1, (Letter::from(ANN, "Late").text(), arrival));
    let all = runs_when(&desk.daemon, "inbox", |all| !all.is_empty()).await;
    assert_eq!(
        event_of(&desk.daemon, &all[0]).await["time"],
        json!(arrival)
    );
}

#[tokio::test]
async fn new_conversations_over_the_rate_limit_wait_with_one_alert() {
    let desk = Desk::open(ONE_WINDOW).await;
    for number in 0..23 {
        desk.imap
            .deliver(&Letter::from(ANN, &format!("Invoice {number}")));
    }
    desk.imap
        .deliver(&Letter::from("bob@example.test", "Another sender"));
    let expected = [&["done"; 20][..], &["waiting"; 3], &["done"]].concat();
    assert_eq!(desk.statuses(24, rests).await, expected);
    desk.daemon.outbox_settled().await;
    let told = alerts(&desk.ops, 1).await;
    assert!(
        told.len() == 1 && told[0].contains("wait until there is room"),
        "{told:?}"
    );
}

#[tokio::test]
async fn mail_that_waits_runs_in_windows_that_have_room() {
    let desk = Desk::open("rate_limit = { per_sender = 2, window = '1s' }").await;
    for number in 0..9 {
        desk.imap
            .deliver(&Letter::from(ANN, &format!("Invoice {number}")));
    }
    assert_eq!(desk.statuses(9, has_ended).await, ["done"; 9]);
    let mut windows = Vec::new();
    for run in runs(&desk.daemon, "inbox").await {
        let run = desk.daemon.run(run["id"].as_str().unwrap()).await;
        windows.extend(records(&run, "arrived")[0].get("not_before").cloned());
    }
    assert!(
        windows.chunk_by(|a, b| a == b).all(|same| same.len() <= 2),
        "{windows:?}"
    );
}

#[tokio::test]
async fn a_loop_within_one_thread_is_ended() {
    let desk = Desk::open(ONE_WINDOW).await;
    for number in 0..22 {
        let letter = Letter::from(ANN, &format!("Away {number}"));
        desk.imap.deliver(&letter.answering("root@example.test"));
    }
    let expected = [&["done"; 20][..], &["skipped"; 2]].concat();
    assert_eq!(desk.statuses(22, rests).await, expected);
}

#[tokio::test]
async fn mail_of_an_allowed_sender_that_starts_no_run_raises_an_alert() {
    let invoice = || Letter::from(ANN, "Invoice 7");
    let trials = [
        (invoice().saying(&"x".repeat(5_000)), "too large"),
        (
            invoice().with("Auto-Submitted", "auto-generated"),
            "Auto-Submitted",
        ),
        (
            invoice().with("List-Unsubscribe", "<https://a.test>"),
            "List-Unsubscribe",
        ),
        (
            invoice().verdict(&format!("{SERVER}; dmarc=fail")),
            "DMARC failed",
        ),
    ];
    let trials = trials.map(async |(missed, reason)| {
        let desk = Desk::open("max_size = '4KiB'").await;
        for unwanted in [
            Letter::from("eve@evil.test", "Heavy").saying(&"x".repeat(5_000)),
            Letter::from(ANN, "Away").with("Auto-Submitted", "auto-replied"),
            Letter::from(ANN, "Automatic reply: Hi").with("Auto-Submitted", "auto-generated"),
            Letter::from(ANN, "Automatic reply: Ho").answering("ours@example.test"),
            Letter::from(ANN, "Bounce").with("Return-Path", "<>"),
        ] {
            desk.imap.deliver(&unwanted);
        }
        desk.imap.deliver(&missed);
        rejections(&desk.daemon, "inbox", 6).await;
        desk.daemon.outbox_settled().await;
        let told = desk.ops.of_kind("alert");
        assert_eq!(told.len(), 1, "{reason}: {told:?}");
        let text = told[0]["text"].as_str().unwrap();
        assert!(
            text.contains("Invoice 7") && text.contains(reason),
            "{text}"
        );
    });
    futures_util::future::join_all(trials).await;
}

#[tokio::test]
async fn a_new_name_or_user_skips_no_waiting_mail_and_repeats_none() {
    let renamed = ("triggers.inbox", "triggers.post");
    let other_user = ("user = 'desk@example.test'", "user = 'desk'");
    for (changes, name) in [
        (&[renamed][..], "post"),
        (&[other_user], "inbox"),
        (&[renamed, other_user], "post"),
    ] {
        let mut desk = Desk::open("").await;
        desk.imap.deliver(&Letter::from(ANN, "Handled"));
        desk.statuses(1, has_ended).await;
        desk.daemon.stop().await;
        desk.imap.deliver(&Letter::from(ANN, "Waiting"));
        let config = desk.daemon.read("agent.toml");
        let config = (changes.iter()).fold(config, |config, (old, new)| config.replace(old, new));
        desk.daemon.configure(&config);
        let waits = desk.imap.count("IDLE");
        desk.daemon.start().await;
        eventually("a session", async || {
            (desk.imap.count("IDLE") > waits).then_some(())
        })
        .await;
        desk.imap.deliver(&Letter::from(ANN, "Handled"));
        desk.imap.deliver(&Letter::from(ANN, "New"));
        runs_when(&desk.daemon, name, |all| {
            all.iter().any(|run| run["title"] == "New")
        })
        .await;
        let all = desk.daemon.api("runs").await;
        let titles: Vec<_> = all
            .as_array()
            .unwrap()
            .iter()
            .map(|run| &run["title"])
            .collect();
        assert_eq!(titles, ["New", "Waiting", "Handled"], "{changes:?}");
    }
}

#[tokio::test]
async fn tokens_that_a_provider_gives_are_masked() {
    let provider = Provider::start("an-access-token").await;
    let (imap, ops) = (ScriptedImap::start().await, Server::answering("").await);
    let model = FakeModel::script(vec![Answer::text("Done.")]).await;
    imap.on(
        "AUTHENTICATE",
        crate::mail::servers::Trick::Answer("OK Welcome"),
        usize::MAX,
    );
    let table = format!(
        "[triggers.inbox]\ntype = 'mail'\nallow = []\nauthenticate = false\nagent = 'worker'\n\
        [triggers.inbox.imap]\nhost = '127.0.0.1'\nport = {}\ntls = 'none'\nuser = '{DESK}'\n\
        oauth = {{ token_url = '{}', client_id = 'client', refresh_token = 'refresh-0' }}",
        imap.port, provider.server.url
    );
    let daemon = serve(Project::basic(&model, &ops, "", &table)).await;
    daemon.task("Leaked: an-access-token refresh-1").await;
    let task = model.wait_for(1).await.remove(0).task;
    assert!(task.contains("Leaked: [secret] [secret]"), "{task}");
}
