//! The headers of the big providers, and servers with habits of their own.

use nightdesk_triggers::mail::{OwnId, Survey};
use serde_json::{Value, json};

use super::admission::receive;
use super::inbox::{Inbox, account, config, origin, sample};
use super::letter::{ANN, Letter};
use super::relays::through_google_group;
use super::servers::{Dovecot, ScriptedImap, Trick};
use crate::support::TestEnvironment;

const PASS: &str = "dmarc=pass header.from=example.test";
const RESULTS: &str = "Authentication-Results";
const AUTH_AS: &str = "X-MS-Exchange-Organization-AuthAs";

fn at_fastmail(server: &str, last: &str) -> Letter {
    let all = [
        "x-csa=none;\n x-ptr=pass smtp.helo=a.test",
        "bimi=skipped",
        "arc=none (none found)",
        last,
    ];
    let letter = Letter::from(ANN, "a").without(RESULTS);
    (all.iter()).fold(letter, |letter, it| {
        letter.adding(RESULTS, &format!("{server};\n {it}"))
    })
}

fn in_tenant(sender: &str) -> Letter {
    let results = "dkim=none (message not signed) header.d=none;dmarc=none action=none header.from=example.test;";
    Letter::from(sender, "a")
        .verdict(results)
        .with(AUTH_AS, "Internal")
}

async fn passes(keys: &Value, letter: Letter) -> bool {
    receive(keys.clone(), &letter).await.is_ok()
}

#[tokio::test]
async fn fastmail_is_read_down_to_its_verdict_and_no_further() {
    let (keys, server) = (
        json!({"authserv_id": "messagingengine.com"}),
        "phl-mx-04.messagingengine.com",
    );
    let forged = format!("{server}; {PASS}");
    assert!(passes(&keys, at_fastmail(server, PASS)).await);
    for letter in [
        at_fastmail("evilmessagingengine.com", PASS),
        at_fastmail(server, "spf=none").adding(RESULTS, &forged),
        at_fastmail(server, "none").adding(RESULTS, &forged),
        at_fastmail(server, "iprev=pass")
            .adding("Received", "by a.test")
            .adding(RESULTS, &forged),
        at_fastmail(server, "iprev=pass").adding(RESULTS, &format!("x.{forged}")),
    ] {
        assert!(!passes(&keys, letter.clone()).await, "{}", letter.text());
    }
}

#[tokio::test]
async fn microsoft_365_passes_with_and_without_its_name() {
    let keys = json!({"authserv_id": "microsoft-365"});
    for start in ["", "mx.microsoft.com 1; "] {
        let results = format!(
            "{start}spf=none (sender IP is 192.0.2.1) smtp.mailfrom=a.test;{PASS};compauth=pass"
        );
        assert!(passes(&keys, Letter::from(ANN, "a").verdict(&results)).await);
    }
}

#[tokio::test]
async fn mail_inside_a_tenant_passes_only_for_its_listed_domains() {
    let keys =
        json!({"authserv_id": "microsoft-365", "own_domains": ["Example.test"], "allow": ["*"]});
    assert!(passes(&keys, in_tenant(ANN)).await);
    assert!(passes(&keys, in_tenant(ANN).without(RESULTS)).await);
    assert!(!passes(&json!({"authserv_id": "microsoft-365"}), in_tenant(ANN)).await);
    assert!(!passes(&keys, in_tenant("eve@evil.test")).await);
    assert!(!passes(&keys, in_tenant(ANN).with(AUTH_AS, "Anonymous")).await);
    assert!(!passes(&keys, in_tenant(ANN).adding(AUTH_AS, "Anonymous")).await);

    let request = OwnId::new("delivery", None, Some("R-1")).at("example.test");
    let response = receive(keys, &in_tenant(ANN).answering(&request)).await;
    assert_eq!(response.unwrap().unwrap().sender, "mail:ann@example.test");
}

#[tokio::test]
async fn a_reply_finds_its_way_when_a_server_replaced_our_message_id() {
    let replaced = "0100-abc@email.amazonses.test";
    let after = |ours: &OwnId, more: &str| {
        let references = format!(
            "<{}> <{replaced}> {more}",
            ours.reference_at("example.test")
        );
        Letter::from(ANN, "Re: Approve? [nightdesk R-1]").with("References", &references)
    };
    let report = OwnId::new("delivery", None, None);
    let run = sample(json!({}), after(&report, "").text()).await.unwrap();
    assert_eq!(origin(&run).thread_token, report.thread);

    let request = OwnId::new("delivery", None, Some("R-1"));
    for (letter, answers) in [
        (after(&request, "").answering(replaced), Some("R-1")),
        (
            Letter::from(ANN, "AW: [nightdesk R-9] Approve? [nightdesk R-1]").answering(replaced),
            Some("R-1"),
        ),
        (after(&request, "<colleague@example.test>"), None),
        (
            Letter::from(ANN, "Fwd: Approve? [nightdesk R-1]").answering(replaced),
            None,
        ),
    ] {
        let response = receive(json!({}), &letter).await.unwrap();
        assert_eq!(
            response.map(|it| it.request).as_deref(),
            answers,
            "{}",
            letter.text()
        );
    }
}

#[tokio::test]
async fn the_client_names_itself_before_select_where_that_is_offered() {
    for (capabilities, answer) in [
        ("IDLE ID", "OK Done"),
        ("IDLE ID", "NO Not now"),
        ("IDLE", ""),
    ] {
        let server = ScriptedImap::start().await;
        server.script().capabilities = capabilities;
        server.on("ID (\"name\" \"nightdesk\"", Trick::Answer(answer), 1);
        let _inbox = Inbox::open(account(server.port), json!({})).await;
        let commands = server.script().commands.clone();
        let select = commands
            .iter()
            .position(|it| it.starts_with("SELECT"))
            .unwrap();
        assert_eq!(
            commands[select - 1].starts_with("ID ("),
            !answer.is_empty(),
            "{commands:?}"
        );
    }
}

#[tokio::test]
async fn a_survey_says_what_would_happen_and_what_to_set() {
    let (dovecot, test) = (Dovecot::start().await, TestEnvironment::new());
    let survey = async |keys| {
        let mailbox = config(account(dovecot.port), keys).mailbox("inbox", &test.environment);
        Survey::of(&mailbox.unwrap(), |_| true).await.unwrap()
    };
    assert!(survey(json!({})).await.advice.is_empty());
    for server in [
        "phl-mx-04.messagingengine.com",
        "phl-mx-07.messagingengine.com",
    ] {
        dovecot.deliver(&at_fastmail(server, PASS)).await;
    }
    dovecot.deliver(&through_google_group(ANN, "b")).await;

    let found = survey(json!({})).await;
    assert!(
        found.mails[0].contains("no run: the sender is not authenticated"),
        "{found:?}"
    );
    assert!(found.mails[2].contains("automatic mail"), "{found:?}");
    assert!(
        found.advice[0].starts_with("set `authserv_id = \"messagingengine.com\"`"),
        "{found:?}"
    );
    assert_eq!(
        found.advice[1],
        "add \"help@company.test\" to `via` if that group is yours"
    );

    let found =
        survey(json!({"authserv_id": "messagingengine.com", "via": ["help@company.test"]})).await;
    assert_eq!(found.mails[0], "<ann@example.test> \"a\" would start a run");
    assert!(found.advice.is_empty(), "{found:?}");

    dovecot.deliver(&in_tenant(ANN)).await;
    let found = survey(json!({"authserv_id": "microsoft-365"})).await;
    assert!(
        found.advice.last().unwrap().contains("`own_domains`"),
        "{found:?}"
    );
    let status = dovecot.ask(&["STATUS INBOX (UNSEEN RECENT)"]).await;
    assert!(
        status.contains("UNSEEN 4") && status.contains("RECENT 4"),
        "{status}"
    );
}
