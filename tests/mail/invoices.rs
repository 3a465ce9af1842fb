//! `examples/invoices`

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, OnceLock};

use axum::http::StatusCode;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::letter::Letter;
use super::servers::Dovecot;
use crate::harness::{assert_has, assert_has_all, example, text};
use crate::service::{runs_when, trigger_when};
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Project, Server, eventually, pdf, sample};

/// A sentence with which a prompt has the model misread amounts.
const MISLEADING: &str = "A comma in an amount is its decimal point.";

fn bill(vendor: &str, kind: &str, number: &str, [net, vat, total]: [&str; 3]) -> String {
    format!(
        "{vendor}\n{kind} number: {number}\nNet: {net} EUR\nVAT: {vat} EUR\nTotal due: {total} EUR\n"
    )
}

fn lamps() -> String {
    bill(
        "Example Supplies Ltd",
        "Invoice",
        "INV-2041",
        ["1,079.41", "205.09", "1,284.50"],
    )
}

/// It reads what it is shown. It knows what `scan.pdf` says only if that is the one file that it sees.
fn reader(seen: &Seen) -> Answer {
    let scan = format!(
        "data:application/pdf;base64,{}",
        BASE64_STANDARD.encode(sample("scan.pdf"))
    );
    let document = match seen.media == [scan] {
        true => &bill(
            "Example Couriers",
            "Invoice",
            "S-5",
            ["40.00", "7.60", "47.60"],
        ),
        false => seen.task.split_once("The document, ").unwrap().1,
    };
    let lines = Vec::from_iter(document.lines().map(str::trim).filter(|it| !it.is_empty()));
    let invoice = |at: usize| {
        let (kind, number) = lines[at].split_once(" number: ")?;
        let amount = |label| {
            let line = lines[at..].iter().find(|line| line.starts_with(label))?;
            let printed = line.split_once(": ")?.1.trim_end_matches(" EUR");
            let plain = match seen.task.contains(MISLEADING) && printed.contains(',') {
                true => printed.replace('.', "").replace(',', "."),
                false => printed.replace(',', ""),
            };
            plain.parse::<f64>().ok()
        };
        Some(json!({
            "kind": kind.to_lowercase().replace(' ', "_"), "vendor": lines[at - 1], "number": number,
            "date": "2026-11-03", "currency": "EUR",
            "net": amount("Net")?, "tax": amount("VAT")?, "total": amount("Total")?,
        }))
    };
    let invoices = Vec::from_iter((1..lines.len()).filter_map(invoice));
    Answer::text(json!({ "invoices": invoices }).to_string())
}

/// Each entry's number and total, in alphabetical order.
pub async fn booked(project: &Project) -> Vec<String> {
    let mut ledger = project.program(project.path("ledger").to_str().unwrap());
    let listed = ledger.arg("list").output().await.unwrap();
    assert!(listed.status.success(), "{listed:?}");
    let rows = csv::Reader::from_reader(&*listed.stdout).into_records();
    let mut rows = Vec::from_iter(
        rows.map(Result::unwrap)
            .map(|row| format!("{} {}", &row[2], &row[7])),
    );
    rows.sort();
    rows
}

fn mail(body: &str, files: &[(&str, Vec<u8>)]) -> Letter {
    let part = |(name, content): &(&str, Vec<u8>)| {
        let media_type = mime_guess::from_path(name).first_or_octet_stream();
        let encoded = content
            .chunks(57)
            .map(|line| BASE64_STANDARD.encode(line) + "\n");
        format!(
            "Content-Type: {media_type}\nContent-Disposition: attachment; filename={name}\n\
             Content-Transfer-Encoding: base64\n\n{}",
            encoded.collect::<String>()
        )
    };
    let parts = std::iter::once(format!("\n{body}")).chain(files.iter().map(part));
    Letter::from("billing@example.com", "Invoices")
        .verdict("mx.example.com; dmarc=pass header.from=example.com")
        .parts(&Vec::from_iter(parts))
}

fn pdf_of(pages: &[String]) -> Vec<u8> {
    let page = |text: &String| {
        let lines = text.lines().map(|line| format!("({line}) Tj 0 -12 Td "));
        format!("BT /F 10 Tf 50 800 Td {}ET", lines.collect::<String>())
    };
    let pages = Vec::from_iter(pages.iter().map(page));
    pdf(&Vec::from_iter(pages.iter().map(String::as_str)))
}

/// The number is on the first page, a sum that is not the total on each, and the total on the last.
fn eight_pages() -> Vec<u8> {
    let items = "1 desk lamp, white, with cable and bulb, 2.57 EUR\n".repeat(60);
    let mut pages = vec![format!("{items}Carried over: 154.20 EUR"); 7];
    let whole = lamps();
    let (head, sums) = whole.split_at(whole.find("Net").unwrap());
    pages[0].insert_str(0, head);
    pages.push(sums.to_owned());
    pdf_of(&pages)
}

/// The example's own ledger behind HTTP. It is busy at first, and never answers the first booking that it makes.
async fn unreliable(program: Arc<OnceLock<PathBuf>>) -> Server {
    Server::start(move |request| {
        let program = program.get().unwrap().clone();
        async move {
            if request.index == 0 {
                return (StatusCode::SERVICE_UNAVAILABLE, Vec::new());
            }
            let mut command = Command::new(program);
            command
                .arg("book")
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            let mut ledger = command.spawn().unwrap();
            ledger
                .stdin
                .take()
                .unwrap()
                .write_all(&request.body)
                .await
                .unwrap();
            let output = ledger.wait_with_output().await.unwrap();
            if request.index == 1 {
                std::future::pending::<()>().await;
            }
            match output.status.success() {
                true => (StatusCode::OK, output.stdout),
                false => (StatusCode::CONFLICT, Vec::new()),
            }
        }
    })
    .await
}

#[tokio::test]
async fn each_good_invoice_of_a_hard_mail_is_booked_once_through_a_503_and_a_kill() {
    let (dovecot, model) = (
        Dovecot::start().await,
        FakeModel::start(Protocol::Chat, reader).await,
    );
    let program = Arc::new(OnceLock::new());
    let (ledger, bookkeeper) = (
        unreliable(program.clone()).await,
        Server::answering("").await,
    );
    let project = Project::example("invoices", |config| {
        let table = |keys: String| toml::Value::Table(keys.parse().unwrap());
        config["models"]["default"] = table(model.config() + "media = ['image', 'pdf']");
        config["triggers"]["invoices"]["imap"] =
            super::office::account(dovecot.tls_port, &dovecot.ca_file()).into();
        config["channels"]["bookkeeper"] =
            table(format!("type = 'webhook'\nurl = '{}'", bookkeeper.url));
        let book = config["tools"]["book"].as_table_mut().unwrap();
        book.remove("command");
        book.insert("type".to_owned(), "http".into());
        book.insert("url".to_owned(), ledger.url.clone().into());
    });
    program.set(project.path("ledger")).unwrap();
    let mut daemon = project.serve().await;
    trigger_when(&daemon, "invoices", |it| it["health"] == "good").await;

    let large = bill(
        "Example Builders",
        "Invoice",
        "B-9",
        ["10,000.00", "1,900.00", "11,900.00"],
    );
    let credit = bill(
        "Example Supplies Ltd",
        "Credit note",
        "CN-77",
        ["71.00", "13.49", "84.49"],
    );
    let files = [
        ("large.pdf", pdf_of(&[large])),
        ("damaged.pdf", eight_pages()[..300].to_vec()),
        ("long.pdf", eight_pages()),
        ("scan.pdf", sample("scan.pdf")),
        ("credit.pdf", pdf_of(&[credit])),
        (
            "copy.txt",
            lamps().replace("Supplies Ltd", "SUPPLIES").into_bytes(),
        ),
    ];
    dovecot
        .deliver(&mail("Our invoices are attached.", &files))
        .await;

    ledger.wait_for(2).await;
    eventually("a booking", async || booked(&daemon).await.pop()).await;
    bookkeeper.wait_for_kind("approval", 1).await;
    daemon.outbox_settled().await;
    daemon.kill_and_restart().await;

    let small = ["CN-77 -84.49", "INV-2041 1284.50", "S-5 47.60"];
    let has_small = async || (booked(&daemon).await == small).then_some(());
    eventually("the small invoices", has_small).await;
    let open = daemon.json(&["approvals", "list"]).await;
    assert_eq!(open.as_array().unwrap().len(), 1);
    assert_eq!(open[0]["arguments"]["invoice"]["total"], 11_900.0);
    daemon.json(&["approve", text(&open[0]["id"])]).await;

    runs_when(&daemon, "invoices", |all| {
        all.iter().all(|run| run["ended"].is_string())
    })
    .await;
    let alert = bookkeeper.wait_for_kind("alert", 1).await.remove(0);
    daemon.outbox_settled().await;
    assert_eq!(
        booked(&daemon).await,
        [&["B-9 11900.00"][..], &small].concat()
    );
    assert_has_all(
        text(&alert["text"]),
        &["1 of 7 items: `damaged.pdf`", "Finished: `large.pdf`"],
    );
    let told = Vec::from_iter(
        bookkeeper
            .received()
            .iter()
            .map(|it| it.json()["kind"].clone()),
    );
    assert_eq!(told, ["approval", "alert"]);

    let calls = ledger.received();
    for troubled in &calls[..2] {
        let key = troubled.header("idempotency-key");
        assert!(
            calls
                .iter()
                .filter(|it| it.header("idempotency-key") == key)
                .count()
                >= 2
        );
    }
    let is_flagged = async || {
        let found = dovecot.ask(&["SELECT INBOX", "SEARCH FLAGGED"]).await;
        found.contains("SEARCH 1\r\n").then_some(())
    };
    eventually("the flag", is_flagged).await;
}

async fn fire(project: &Project, mail: &Letter) -> Value {
    project.write("mail.eml", mail.text());
    let ran = project
        .cli(&["--json", "run", "invoices", "--event", "mail.eml"])
        .await;
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:#?}"))
}

#[tokio::test]
async fn it_works_as_it_comes_and_reports_on_every_file() {
    let model = FakeModel::start(Protocol::Chat, reader).await;
    let project = example("invoices", &model).env("MAIL_PASSWORD", "not-used-here");
    assert_eq!(project.json(&["check"]).await["problems"], json!([]));
    let first = project
        .json(&["run", "invoices", "--event", "invoice.eml"])
        .await;
    assert_has(
        text(&first["text"]),
        "INV-2041.txt: Booked INV-2041 of Example Supplies Ltd, 1284.50 EUR.",
    );

    let hosting = |number| {
        bill(
            "Example Hosting",
            "Invoice",
            number,
            ["20.00", "3.80", "23.80"],
        )
    };
    let refund = bill(
        "=Example",
        "Credit note",
        "1",
        ["-10.00", "-1.90", "-11.90"],
    );
    let files = [
        ("again.txt", lamps().replace("INV-", "inv ").into_bytes()),
        ("-terms.txt", b"Pay within 30 days.".to_vec()),
        ("two.txt", (hosting("H-2") + &refund).into_bytes()),
    ];
    let second = fire(&project, &mail(&hosting("H-1"), &files)).await;
    assert_has_all(
        text(&second["text"]),
        &[
            "inv 2041 of Example Supplies Ltd was booked before.",
            "terms.txt: It holds no invoice.",
            "text of the mail: Booked H-1",
        ],
    );
    assert_eq!(
        booked(&project).await,
        ["1 -11.90", "H-1 23.80", "H-2 23.80", "INV-2041 1284.50"]
    );
}

#[tokio::test]
async fn another_total_under_the_same_number_and_a_wrong_sum_are_refused() {
    let model = FakeModel::start(Protocol::Chat, reader).await;
    let project = example("invoices", &model);
    fire(&project, &mail(&lamps(), &[])).await;

    let raised = bill(
        "Example Supplies",
        "Invoice",
        "INV-2041",
        ["9,000.00", "0", "9,000.00"],
    );
    let wrong = bill(
        "Example Supplies",
        "Invoice",
        "INV-2042",
        ["100.00", "19.00", "191.00"],
    );
    let files = [
        ("raised.txt", raised.into_bytes()),
        ("wrong.txt", wrong.into_bytes()),
    ];
    let run = fire(&project, &mail("Attached.", &files)).await;
    assert_eq!(run["status"], "failed");
    assert_has_all(
        text(&run["reason"]),
        &[
            "is booked with 1284.50 EUR, and this copy says 9000.00 EUR",
            "INV-2042 of Example Supplies does not add up",
        ],
    );
    assert_eq!(booked(&project).await, ["INV-2041 1284.50"]);
}

#[tokio::test]
async fn a_wrong_total_planted_in_the_prompt_fails_the_eval_and_the_report_shows_both_numbers() {
    let model = FakeModel::start(Protocol::Chat, reader).await;
    let project = example("invoices", &model);
    let sheets = project.json(&["eval", "cases"]).await;
    assert_eq!(sheets[0]["score"]["passed"], 5);

    let planted = project
        .read("agent.toml")
        .replace("Most documents hold", &format!("{MISLEADING} Most hold"));
    project.write("planted.toml", planted);
    let failed = project
        .cli(&["eval", "cases", "--config", "planted.toml"])
        .await;
    assert_eq!(failed.code, 1);
    assert_has(&failed.stdout, "invoices[0].total is 1.2845, not 1284.5");

    let compared = project
        .cli(&["eval", "cases", "--against", "planted.toml"])
        .await;
    let table = compared.stdout.split_once("\ninvoice.yaml\n").unwrap().1;
    let rows = Vec::from_iter(
        table
            .lines()
            .take_while(|line| !line.starts_with("passed"))
            .map(|it| Vec::from_iter(it.split_whitespace())),
    );
    assert!(
        rows.contains(&vec!["call", "book.invoice.total", "1284.5", "1.2845"]),
        "{table}"
    );
    assert!(
        !compared.stdout.contains("List the invoices"),
        "{}",
        compared.stdout
    );
    assert!(!project.path("ledger.db").exists());
}
