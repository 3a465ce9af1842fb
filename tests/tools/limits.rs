//! The limits on files, documents and commands that no other test here meets.

use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::http::StatusCode;
use axum::response::Html;
use nightdesk_tools::documents::{self, Source};
use nightdesk_tools::files;
use serde_json::json;

use super::documents::{edited, xlsx};
use super::kit::{Kit, assert_has, put, refusal, sample};
use super::layers::{Layers, python};
use super::puppet::{Stage, assert_results, results, shell};
use super::web::{fetcher, searcher};
use crate::support::{Daemon, Server, endless_pdf, eventually, pdf, records};

const MIB: usize = 1 << 20;

#[tokio::test]
async fn the_file_tools_neither_open_nor_make_a_file_past_32_mib() {
    let kit = Kit::new(|_| files::toolset());
    let large = File::create(put(kit.inside("large.txt"), "")).unwrap();
    large.set_len(32 * MIB as u64 + 1).unwrap();
    put(kit.inside("small.txt"), "a".repeat(33));
    for (tool, arguments) in [
        ("read_file", json!({ "path": "large.txt" })),
        (
            "edit_file",
            json!({ "path": "large.txt", "old": "a", "new": "b" }),
        ),
        (
            "edit_file",
            json!({ "path": "small.txt", "old": "a", "new": "b".repeat(MIB), "replace_all": true }),
        ),
        (
            "write_file",
            json!({ "path": "small.txt", "content": "b".repeat(32 * MIB + 1) }),
        ),
    ] {
        assert_has(&kit.failure(tool, arguments).await, "33554432");
    }
    let found = kit.call("search", json!({ "pattern": "a" })).await.unwrap();
    assert_has(&format!("{:?}", found.extent), "33554432");
    assert_eq!(
        kit.text("read_file", json!({ "path": "small.txt" })).await,
        "a".repeat(33)
    );
}

#[tokio::test]
async fn a_document_from_fetch_has_32_mib_and_a_searchs_answer_4() {
    let server =
        Server::start(async |_| [b"%PDF-1.4\n".to_vec(), vec![0; 32 * MIB]].concat()).await;
    let kit = fetcher(&[&server.url["http://".len()..]]);
    assert_has(
        &kit.failure("fetch", json!({ "url": server.url })).await,
        "larger than 32 MiB",
    );
    let kit = searcher(&format!("type = 'searxng'\nurl = '{}'", server.url));
    assert_has(
        &kit.failure("web_search", json!({ "query": "a" })).await,
        "larger than 4 MiB",
    );
}

fn ods_of(rows: usize, columns: usize) -> Vec<u8> {
    let cells = format!(
        "<table:table-row table:number-rows-repeated='{rows}'>\
         <table:table-cell table:number-columns-repeated='{columns}'><text:p>x</text:p></table:table-cell>\
         </table:table-row></table:table>"
    );
    edited("stray.ods", "content.xml", |old| {
        old.replace("</table:table>", &cells)
    })
}

#[tokio::test]
async fn each_limit_of_a_document_or_a_picture_is_named() {
    let mut png = Vec::new();
    let mut writer = png::Encoder::new(&mut png, 10_000, 5_001)
        .write_header()
        .unwrap();
    writer.write_chunk(png::chunk::IDAT, &[0]).unwrap();
    drop(writer);
    // A lossless picture's header: 14 bits for each side, less one.
    let sides = (9_999_u32 | 5_000 << 14).to_le_bytes();
    let webp = [
        &b"RIFF\x16\0\0\0WEBPVP8L\x0a\0\0\0\x2f"[..],
        &sides,
        &[0; 5],
    ]
    .concat();
    let gif = [
        &b"GIF89a"[..],
        &8_001_u16.to_le_bytes(),
        &[1, 0, 0, 0, 0, b';'],
    ]
    .concat();
    for (file, limit) in [
        (pdf(&[""; 2_001]), "2000 pages"),
        (ods_of(1, 16_385), "16384 columns"),
        (png, "50 megapixels"),
        (webp, "50 megapixels"),
        (gif, "8000 pixels a side"),
    ] {
        assert_has(
            &refusal("file", file).await,
            &format!("past the limit of {limit}"),
        );
    }
    let attachment = Source {
        name: "file".to_owned(),
        declared: None,
        content: vec![0; 128 * MIB + 1].into(),
    };
    let why = documents::read(&attachment).await.unwrap_err();
    assert_has(&why.to_string(), "limit of 128 MiB for one file");
}

#[tokio::test]
#[ignore = "takes a minute and a gigabyte"]
async fn a_parser_is_stopped_at_its_time_its_memory_and_five_million_cells() {
    let operands = format!("{}m", "1 ".repeat(15 * MIB));
    for (file, limit) in [
        (ods_of(5_001, 1_000), "5000000 cells in a sheet"),
        (pdf(&[&operands]), "1 GiB of memory"),
        (endless_pdf(""), "50 seconds"),
    ] {
        assert_has(
            &refusal("file", file).await,
            &format!("past the limit of {limit}"),
        );
    }
}

fn parsed(daemon: &Daemon) -> usize {
    daemon.log().matches(" parsing ").count()
}

#[tokio::test]
async fn a_call_that_finds_the_four_parsers_busy_waits_without_time_or_a_worker() {
    let flaky_visits = AtomicUsize::new(0);
    let site = Server::start(move |request| {
        let fails = request.uri.path() == "/flaky" && flaky_visits.fetch_add(1, SeqCst) == 1;
        let status = if fails { 503 } else { 200 };
        std::future::ready((StatusCode::from_u16(status).unwrap(), Html("<h1>Prices")))
    })
    .await;
    let (stage, host) = (Stage::new().await, &site.url["http://".len()..]);
    let agent = format!(
        "tools = ['read_file', 'search', 'fetch']\nworkspace = 'work'\nhosts = ['{host}']\n\
         [triggers.flow]\ntype = 'webhook'\nverify = 'none'\nworkflow = 'flow'\n\
         [workflows.flow]\nhosts = ['{host}']\n\
         steps = [{{ name = 'get', tool = 'fetch', arguments.url = 'http://{host}/flaky', retries = 1 }}]"
    );
    let project = stage
        .project("trusted = true", &agent)
        .with("daemon", "workers = 5");
    let daemon = project
        .env("NIGHTDESK_LOG", "info,nightdesk_tools=debug")
        .serve()
        .await;
    daemon.write("work/short/a.pdf", sample("invoice.pdf"));
    let mut slow = Vec::new();
    for name in ["1", "2", "3", "4"] {
        daemon.write(&format!("work/{name}"), endless_pdf(name));
        slow.push(daemon.order(json!([["read_file", { "path": name }]])).await);
    }
    eventually("four parsers", async || {
        (parsed(&daemon) == 4).then_some(())
    })
    .await;

    let mut waiting = Vec::new();
    for call in [
        json!(["read_file", { "path": "short/a.pdf" }]),
        json!(["search", { "pattern": "(?i)total", "path": "short" }]),
        json!(["fetch", { "url": site.url }]),
    ] {
        let id = daemon.order(json!([call])).await;
        daemon.run_when(&id, |run| run["status"] == "waiting").await;
        waiting.push(id);
    }
    let flow = daemon.post("flow", json!({})).await;
    daemon
        .run_when(&flow, |run| run["status"] == "waiting")
        .await;
    daemon.perform(json!([])).await;
    assert_eq!(parsed(&daemon), 4);
    for id in &slow {
        daemon.json(&["runs", "cancel", id]).await;
    }
    for (id, expected) in waiting
        .iter()
        .zip(["worked: otal", "worked: a.pdf", "worked: Prices"])
    {
        let run = daemon.ended(id, "done").await;
        assert_results(&results(&run), &[expected]);
        assert!(
            records(&run, "call_deferred")
                .iter()
                .all(|it| it["millis"] == 0)
        );
    }
    // Its wait has left it its one retry.
    daemon.ended(&flow, "done").await;
    let shown = daemon.cli(&["runs", "show", &waiting[0]]).await.stdout;
    assert_has(&shown, "all 4 document parsers are in use");
    daemon.json(&["runs", "replay", &waiting[0]]).await;
}

#[tokio::test]
#[ignore = "parses 258 files"]
async fn the_last_256_documents_stay_parsed() {
    let stage = Stage::new().await;
    let project = stage.project("", "tools = ['read_file', 'search']\nworkspace = 'work'");
    for number in 0..257 {
        let book = xlsx(&format!("<row><c><v>{number}</v></c></row>"));
        project.write(&format!("work/{number:03}.xlsx"), book);
    }
    let daemon = project
        .env("NIGHTDESK_LOG", "info,nightdesk_tools=debug")
        .serve()
        .await;
    for (call, count) in [
        (json!(["search", { "pattern": "nothing" }]), 257),
        (json!(["read_file", { "path": "001.xlsx" }]), 257),
        (json!(["read_file", { "path": "000.xlsx" }]), 258),
    ] {
        daemon.perform(json!([call])).await;
        assert_eq!(parsed(&daemon), count);
    }
}

#[tokio::test]
async fn a_command_cannot_make_a_file_past_4_gib() {
    let kit = Layers::Both.shell("");
    let write_at = |offset: u64| {
        python(&format!(
            "os.pwrite(os.open('holes', os.O_WRONLY | os.O_CREAT), b'x', {offset})"
        ))
    };
    kit.succeeds(&write_at((4 << 30) - 1)).await;
    assert_has(&kit.fails(&write_at(4 << 30)).await, "File too large");
}

#[tokio::test]
async fn the_proxy_has_256_connections_and_a_further_one_waits() {
    let kit = Layers::Both.shell("sandbox.network = ['localhost:9']");
    // A request that is not HTTP gets the proxy's own answer, and goes nowhere.
    let script = python(
        r#"import select
host, port = os.environ["http_proxy"][7:].split(":")
connect = lambda: socket.create_connection((host, int(port)))
def ask():
    asking = connect()
    asking.sendall(b"?\n\n")
    return asking
idle = [connect() for _ in range(255)]
print(ask().recv(12))
idle.append(connect())
further = ask()
print(select.select([further], [], [], 0.5)[0])
idle.pop().close()
print(further.recv(12))"#,
    );
    assert_eq!(
        kit.succeeds(&script).await,
        "b'HTTP/1.1 400'\n[]\nb'HTTP/1.1 400'\n"
    );
}

#[tokio::test]
async fn a_tenth_of_a_small_disk_stays_free() {
    let stage = Stage::new().await;
    let agent = "tools = ['shell', 'write_file', 'edit_file']\nworkspace = 'work'";
    let project = stage.project("trusted = true", agent);
    let daemon = project.serve_with_small_disk("work", 20).await;
    let write = json!(["write_file", { "path": "note", "content": "a" }]);
    let steps = json!([
        write,
        shell("head -c 19M /dev/zero > big; sleep 100"),
        ["write_file", { "path": "other", "content": "a" }],
        ["edit_file", { "path": "note", "old": "a", "new": "b" }],
        shell("echo more > more"),
        shell("rm big"),
        write,
    ]);
    let full = "failed: the disk is nearly full";
    let stopped = "failed: left less than 2.0 MiB free on the disk";
    let expected = [
        "worked: ", stopped, full, full, full, "worked: ", "worked: ",
    ];
    assert_results(&daemon.perform(steps).await, &expected);
}
