//! Cut, missing or changed data never passes for the whole.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::harness::{Rig, assert_has, assert_has_all, example, text};
use crate::mail::invoices::booked;
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Project, Server, pdf, sample};

const TOTAL: &str = "Total due: 4,876.50 EUR";

/// It reads the total if it is shown it, and otherwise guesses.
async fn bookkeeper() -> FakeModel {
    FakeModel::start(Protocol::Chat, |seen| {
        let total = if seen.text.contains(TOTAL) { 4876.5 } else { 1.0 };
        let invoice = json!({ "kind": "invoice", "vendor": "V", "number": "1", "date": "2026-11-03", "currency": "EUR", "net": total, "tax": 0, "total": total });
        let is_letter = seen.task.contains("text of the mail");
        Answer::text(json!({ "invoices": Vec::from_iter((!is_letter).then_some(invoice)) }).to_string())
    })
    .await
}

fn invoice_mail(project: &Project, media_type: &str, name: &str, content: &[u8]) {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let mail = format!(
        "From: billing@example.com\nSubject: Invoice\nContent-Type: multipart/mixed; boundary=b\n\n--b\n\nAttached.\n\
         --b\nContent-Type: {media_type}\nContent-Disposition: attachment; filename={name}\nContent-Transfer-Encoding: base64\n\n{}\n--b--\n",
        BASE64_STANDARD.encode(content)
    );
    project.write("invoice.eml", mail);
}

fn long_invoice(lines: usize) -> String {
    let half = "10 desk lamps, white, with cable            845.00 EUR\n".repeat(lines / 2);
    format!("{half}{TOTAL}\n{half}")
}

#[tokio::test]
async fn the_invoice_example_books_the_total_of_a_long_bill() {
    let model = bookkeeper().await;
    for lines in [800, 6_000] {
        let project = example("invoices", &model);
        invoice_mail(
            &project,
            "text/plain",
            "bill.txt",
            long_invoice(lines).as_bytes(),
        );
        project
            .json(&["run", "invoices", "--event", "invoice.eml"])
            .await;
        assert_eq!(booked(&project).await, ["1 4876.50"]);
    }
}

#[tokio::test]
async fn the_invoice_example_books_nothing_from_a_bill_that_it_cannot_read_whole() {
    let model = bookkeeper().await;
    let bills = [
        (
            "text/plain",
            "bill.txt",
            long_invoice(20_000).into_bytes(),
            "too long",
        ),
        ("application/pdf", "scan.pdf", sample("scan.pdf"), "no text"),
        (
            "application/pdf",
            "mixed.pdf",
            pdf(&["BT /F 12 Tf (Items) Tj ET", "0 0 9 9 re f"]),
            "page 2",
        ),
        ("image/png", "photo.png", sample("dot.png"), "no text"),
    ];
    for (media_type, name, content, why) in bills {
        let project = example("invoices", &model);
        invoice_mail(&project, media_type, name, &content);
        let ran = project
            .cli(&["run", "invoices", "--event", "invoice.eml"])
            .await;
        assert!(
            ran.code == 1 && booked(&project).await.is_empty(),
            "{name}: {ran:#?}"
        );
        assert_has(&(ran.stdout + &ran.stderr), why);
    }
}

#[tokio::test]
async fn a_workflow_computes_on_all_of_a_long_result() {
    let rig = Rig::script([Answer::text("Over.")]).await.with_tool(
        Server::start(async |request| match request.uri.path() {
            "/look" => format!(
                r#"{{"rows": "{}", "overdue": true, "sim": 89445001021983048261}}"#,
                "x".repeat(2 << 20)
            ),
            _ => String::new(),
        })
        .await,
    );
    let flow = "[workflows.flow]\nsteps = [{ name = 'get', tool = 'look' },\n\
        { name = 'dun', when = 'steps.get.output.overdue', tool = 'pay', arguments = { sim = '{{ steps.get.output.sim }}' } }]";
    let daemon = rig
        .project("workflow = 'flow'\ntrusted = true", flow)
        .serve()
        .await;
    daemon.ended(&daemon.task("Go.").await, "done").await;
    assert_eq!(rig.paths(), ["/look", "/pay"]);
    assert_has(
        &String::from_utf8_lossy(&rig.tool.received()[1].body),
        "89445001021983048261",
    );
}

/// Pages through the file that a cut text names, with whichever tool it has, until it meets the needle.
fn read_on(seen: &Seen) -> Answer {
    let words = seen
        .text
        .split([' ', ']', '\n', '"'])
        .map(|word| word.trim_end_matches('.'));
    let file = words
        .into_iter()
        .find(|word| word.starts_with(".nightdesk/"));
    let reader = seen.tools.iter().find(|tool| tool.starts_with("read_"));
    let offset = seen
        .last
        .split_once("offset=")
        .map(|(_, rest)| rest.trim_end_matches(['.', ']']).parse().unwrap());
    match (file, reader) {
        _ if seen.text.contains("NEEDLE") => Answer::text("Found."),
        (Some(path), Some(reader)) if offset.is_some() || !seen.text.contains("offset") => {
            Answer::call(
                reader,
                json!({ "path": path, "offset": offset.unwrap_or(1) }),
            )
        }
        _ => Answer::text("Not found."),
    }
}

#[tokio::test]
async fn a_model_without_file_tools_can_read_the_rest_of_whatever_was_cut() {
    let half = "hay hay hay\n".repeat(1_500);
    let haystack = format!("{half}NEEDLE\n{half}");
    for source in ["task", "tool", "child", "precheck"] {
        let own = haystack.clone();
        let rig = Rig::new(move |seen| match (source, seen.turn) {
            _ if seen.task.starts_with("Report.") => Answer::text(&own),
            ("tool", 0) => Answer::call("look", json!({})),
            ("child", 0) => {
                Answer::call("delegate", json!({ "agent": "other", "task": "Report." }))
            }
            _ => read_on(seen),
        });
        let own = haystack.clone();
        let rig = rig
            .await
            .with_tool(Server::start(move |_| std::future::ready(own.clone())).await);
        let trigger = if source == "precheck" {
            "precheck = ['cat', 'haystack']"
        } else {
            ""
        };
        let project = rig.project(
            trigger,
            "tools = ['look']\ndelegates = ['other']\n[agents.other]",
        );
        project.write("haystack", &haystack);
        let daemon = project
            .with("models.default", "context = 20000\nmax_output = 500")
            .serve()
            .await;
        let id = daemon
            .task(if source == "task" {
                &haystack
            } else {
                "Find it."
            })
            .await;
        assert_eq!(
            daemon.ended(&id, "done").await["text"],
            "Found.",
            "{source}"
        );
        assert_eq!(
            daemon.cli(&["runs", "replay", &id]).await.code,
            0,
            "{source}"
        );
    }
}

#[tokio::test]
async fn the_file_of_a_long_task_holds_all_of_it() {
    let search = Answer::call(
        "search",
        json!({ "pattern": "NEEDLE", "path": ".nightdesk" }),
    );
    let rig = Rig::script([search, Answer::text("Over.")]).await;
    let daemon = rig.serve("tools = ['search']").await;
    let hay = |bytes: usize| "hay\n".repeat(bytes / 4);
    let id = daemon
        .task(&format!("{}NEEDLE\n{}", hay(1_000_000), hay(500_000)))
        .await;
    daemon.ended(&id, "done").await;
    assert_has(&rig.last().last, "task.txt:250001:NEEDLE");
}

async fn results(calls: Vec<(&str, Value)>, files: &[(&str, Vec<u8>)]) -> Vec<String> {
    let rig = Rig::script([Answer::calls(calls), Answer::text("Over.")]).await;
    let project = rig.project("", "workspace = 'shelf'\ntools = ['search', 'read_file']");
    for (name, content) in files {
        project.write(&format!("shelf/{name}"), content);
    }
    let daemon = project.serve().await;
    daemon.ended(&daemon.task("Look.").await, "done").await;
    rig.last().results
}

#[tokio::test]
async fn search_reads_documents_and_names_what_it_could_not_search() {
    let files = [
        ("bill.pdf", pdf(&["BT /F 12 Tf (Zebra feed) Tj ET"])),
        ("orders.xlsx", sample("orders.xlsx")),
        ("broken.pdf", b"%PDF-1.4 and no more".to_vec()),
        ("photo.png", sample("dot.png")),
        ("node_modules/notes.txt", b"Okapi".to_vec()),
    ];
    let search = |pattern| ("search", json!({ "pattern": pattern }));
    let results = results(vec![search("Zebra|## Sheet"), search("Okapi")], &files).await;
    assert_has_all(
        &results[0],
        &["bill.pdf:2:Zebra feed", "orders.xlsx:1:## Sheet"],
    );
    assert_has_all(&results[1], &["broken.pdf", "photo.png", "node_modules"]);
    assert!(!results[1].contains("Nothing matches"));
}

#[tokio::test]
async fn read_file_marks_pages_without_text_and_bytes_that_are_not_utf_8() {
    let pages = [
        "BT /F 12 Tf (One) Tj ET",
        "0 0 9 9 re f",
        "",
        "BT /F 12 Tf (Four) Tj ET",
    ];
    let files = [
        ("bill.pdf", pdf(&pages)),
        ("names.csv", b"M\xfcller".to_vec()),
    ];
    let read = |path| ("read_file", json!({ "path": path }));
    let results = results(vec![read("bill.pdf"), read("names.csv")], &files).await;
    assert_has_all(
        &results[0],
        &[
            "Page 2\n[This page has no text",
            "Page 3\n[This page has no text",
            "Four",
            "not whole",
        ],
    );
    assert_has(&results[1], "not UTF-8");
}

#[tokio::test]
async fn the_mask_is_never_written_or_sent_where_a_value_was() {
    let rig = Rig::new(|seen| match seen.turn {
        0 => Answer::call("read_file", json!({ "path": "app.yaml" })),
        1 => Answer::calls([
            (
                "write_file",
                json!({ "path": "app.yaml", "content": seen.last.replace("port: 1", "port: 2") }),
            ),
            ("put", json!({ "config": seen.last })),
            (
                "edit_file",
                json!({ "path": "app.yaml", "old": "port: 1", "new": "port: 3" }),
            ),
        ]),
        _ => Answer::text("Over."),
    });
    let rig = rig.await;
    let agent = "workspace = 'app'\ntools = ['read_file', 'write_file', 'edit_file', 'put']";
    let project = rig.project("trusted = true", agent);
    let project = project
        .with("tools.put", "headers = { X-Token = { env = 'TOKEN' } }")
        .env("TOKEN", "t0ps3cr3t-value");
    project.write("app/app.yaml", "token: t0ps3cr3t-value\nport: 1\n");
    let daemon = project.serve().await;
    daemon
        .ended(&daemon.task("Change the port.").await, "done")
        .await;
    assert_eq!(
        daemon.read("app/app.yaml"),
        "token: t0ps3cr3t-value\nport: 3\n"
    );
    assert!(rig.paths().is_empty());
}

#[tokio::test]
async fn a_text_that_only_spells_the_mask_can_be_written() {
    let rig = Rig::new(|seen| match seen.turn {
        0 => Answer::call("read_file", json!({ "path": "manual.md" })),
        1 => Answer::call(
            "write_file",
            json!({ "path": "manual.md", "content": format!("{}!", seen.last) }),
        ),
        _ => Answer::text("Over."),
    });
    let rig = rig.await;
    let project = rig.project(
        "trusted = true",
        "workspace = 'app'\ntools = ['read_file', 'write_file']",
    );
    project.write("app/manual.md", "Keys show as [secret]");
    let daemon = project.serve().await;
    daemon.ended(&daemon.task("Edit.").await, "done").await;
    assert_eq!(daemon.read("app/manual.md"), "Keys show as [secret]!");
}

#[tokio::test]
async fn a_long_number_in_an_answer_keeps_its_digits() {
    let rig = Rig::script([Answer::text(r#"{"sim": 89445001021983048261}"#)]).await;
    let daemon = rig
        .serve("output = { type = 'object', properties = { sim = { type = 'integer' } } }")
        .await;
    let run = daemon.ended(&daemon.task("Which?").await, "done").await;
    assert_eq!(text(&run["output"]["sim"]), "89445001021983048261");
}

#[test]
fn a_long_number_is_held_to_the_whole_schema() {
    const LONG: &str = "89445001021983048261";
    for (field, number, fits) in [
        (json!({ "type": "integer", "minimum": 0 }), LONG, true),
        (json!({ "type": "string", "maxLength": 20 }), LONG, true),
        (
            json!({ "type": "number", "maximum": 100 }),
            "1.23456789012345678901",
            true,
        ),
        (
            json!({ "type": "number", "maximum": 100 }),
            "900.00000000000000000001",
            false,
        ),
        (json!({ "type": "integer", "maximum": 100 }), LONG, false),
        (
            json!({ "type": "integer", "minimum": 0 }),
            "-89445001021983048261",
            false,
        ),
        (
            json!({ "type": "integer" }),
            "1.23456789012345678901",
            false,
        ),
        (json!({ "type": "boolean" }), LONG, false),
        (json!({ "type": "object" }), LONG, false),
    ] {
        let schema = json!({ "properties": { "a/b": { "items": field } } });
        let value = nightdesk_core::json::parse(&format!(r#"{{"a/b":[{number}]}}"#)).unwrap();
        let validator = jsonschema::validator_for(&schema).unwrap();
        let errors = nightdesk_core::run::schema_errors(&validator, &value);
        assert_eq!(errors.is_none(), fits, "{number} as {field}: {errors:?}");
    }
}

#[tokio::test]
async fn the_model_is_told_the_day_in_the_schedules_zone_or_else_the_machines() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    // These two zones are 25 hours apart, so they never share a date.
    let schedule = "[triggers.nightly]\ntype = 'schedule'\ncron = '@yearly'\ntimezone = 'Pacific/Pago_Pago'\nagent = 'worker'";
    let project = rig.project("", schedule).env("TZ", "Pacific/Kiritimati");
    project.write("event.json", r#"{"text": "Go."}"#);
    let runs = [
        (vec!["run", "nightly"], "Pacific/Pago_Pago"),
        (
            vec!["run", "hook", "--event", "event.json"],
            "Pacific/Kiritimati",
        ),
    ];
    for (command, zone) in runs {
        let hour = || {
            Timestamp::now()
                .in_tz(zone)
                .unwrap()
                .strftime("It is %A, %Y-%m-%d %H:")
                .to_string()
        };
        let before = hour();
        project.json(&command).await;
        let task = rig.last().task;
        assert!(task.contains(&before) || task.contains(&hour()), "{task}");
    }
}

#[tokio::test]
async fn a_warning_on_stderr_does_not_spoil_a_commands_result_for_a_workflow() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    let flow = "[workflows.flow]\nsteps = [{ name = 'get', tool = 'ledger' }, { name = 'dun', when = 'steps.get.output.overdue', tool = 'pay' }]\n\
        [tools.ledger]\ntype = 'command'\ncommand = ['./ledger']\ndescription = 'Looks.'\neffect = 'read'\ntrusted = true";
    let project = rig.project("workflow = 'flow'\ntrusted = true", flow);
    project.write_script(
        "ledger",
        "#!/bin/sh\necho deprecated >&2\necho '{\"overdue\": true}'",
    );
    let daemon = project.serve().await;
    daemon.ended(&daemon.task("Go.").await, "done").await;
    assert_eq!(rig.paths(), ["/pay"]);
}

#[tokio::test]
async fn the_research_example_reviews_all_of_a_long_finding() {
    let model = FakeModel::start(Protocol::Chat, |seen| {
        match seen.instructions.split(' ').nth(1) {
            Some("research") => Answer::text(format!("{0}UNSOURCED {0}", "fact ".repeat(600))),
            Some("check") => {
                let verdict = json!({ "approve": !seen.text.contains("UNSOURCED"), "feedback": "A claim has no source." });
                Answer::text(verdict.to_string())
            }
            _ if seen.turn == 0 => Answer::call(
                "delegate",
                json!({ "agent": "researcher", "task": "Look." }),
            ),
            _ => Answer::text("All is well."),
        }
    });
    let model = model.await;
    let ran = example("research", &model)
        .cli(&["run", "questions", "--event", "question.json"])
        .await;
    assert_eq!(ran.code, 1, "{ran:#?}");
    assert_has(&(ran.stdout + &ran.stderr), "review did not pass");
}

#[tokio::test]
async fn the_long_task_example_fails_and_delivers_no_result_when_its_plan_never_gets_done() {
    let model = FakeModel::start(Protocol::Chat, |seen| {
        match seen.instructions.starts_with("You plan") {
            true => Answer::text(r#"{"tasks": ["One"]}"#),
            false if !seen.tools_allowed => Answer::text("Not there yet."),
            false => Answer::call(
                "plan",
                json!({ "items": [{ "task": format!("Try {}", seen.index), "done": false }] }),
            ),
        }
    });
    let model = model.await;
    let ran = example("long-task", &model)
        .cli(&["run", "goals", "--event", "goal.json"])
        .await;
    assert_eq!(ran.code, 1, "{ran:#?}");
    assert_has(&(ran.stdout + &ran.stderr), "limit of 5 steps");
    assert_eq!(model.requests().len(), 1 + 6 * 6);
}
