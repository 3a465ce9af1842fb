//! Connections, headers and file descriptors.

use std::collections::BTreeSet;

use nightdesk_control::admin::socket::ControlSocket;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Duration, Instant};
use tokio_util::sync::CancellationToken;

use crate::harness::{Rig, assert_has, text};
use crate::support::model::Answer;
use crate::support::{Daemon, records};

fn limit_descriptors(daemon: &Daemon, most: u64) {
    let limit = Rlimit {
        current: Some(most),
        ..getrlimit(Resource::Nofile)
    };
    let pid = Pid::from_raw(daemon.pid().try_into().unwrap()).unwrap();
    prlimit(Some(pid), Resource::Nofile, limit).unwrap();
}

async fn send(daemon: &Daemon, bytes: &str) -> TcpStream {
    let address = daemon.url.trim_start_matches("http://");
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(bytes.as_bytes()).await.unwrap();
    stream
}

#[tokio::test]
async fn idle_connections_starve_neither_tools_nor_senders() {
    let rig = Rig::script([Answer::call("pay", json!({})), Answer::text("Paid.")]).await;
    let daemon = rig.serve("tools = ['pay']").await;
    limit_descriptors(&daemon, 100);
    let mut idle = Vec::new();
    let openings = [
        "",
        "POST /hooks/hook HT",
        "GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n",
    ];
    for opening in openings.iter().cycle().take(120) {
        idle.push(send(&daemon, opening).await);
    }
    let began = Instant::now();
    let id = daemon.task("Pay.").await;
    // Waiting for the idle ones to time out would take 40 seconds.
    assert!(began.elapsed() < Duration::from_secs(20));
    let run = daemon.ended(&id, "done").await;
    assert_eq!(rig.paths(), ["/pay"]);
    assert!(records(&run, "call_deferred").is_empty());
}

#[tokio::test]
async fn a_call_without_descriptors_waits_raises_one_alert_and_is_made_once_in_its_order() {
    let release = CancellationToken::new();
    let calls = Answer::calls([("pay", json!({})), ("put", json!({}))]);
    let rig = Rig::script([calls.after(release.clone()), Answer::text("Paid.")]).await;
    let daemon = rig.serve("tools = ['pay', 'put']").await;
    let id = daemon.task("Pay.").await;
    rig.model.wait_for(1).await;
    let open = std::fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
    let number = |entry: std::fs::DirEntry| entry.file_name().to_str()?.parse().ok();
    let open: BTreeSet<u64> = open.flatten().filter_map(number).collect();
    // That leaves enough to send an alert.
    let third_free = (0..).filter(|it| !open.contains(it)).nth(2).unwrap();
    limit_descriptors(&daemon, third_free + 1);
    release.cancel();

    let alerts = rig.ops.wait_for_kind("alert", 1).await;
    assert_has(text(&alerts[0]["text"]), "Too many open files");
    assert_eq!(rig.paths(), [""; 0]);
    limit_descriptors(&daemon, 1000);
    daemon.ended(&id, "done").await;
    assert_eq!(rig.paths(), ["/pay", "/put"]);
    assert_eq!(rig.last().results, ["/pay ran", "/put ran"]);
    daemon.outbox_settled().await;
    assert_eq!(rig.ops.of_kind("alert").len(), 1);
    assert_eq!(daemon.cli(&["runs", "replay", &id]).await.code, 0);
}

#[tokio::test]
async fn headers_have_64_kib_and_100_lines() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let daemon = rig.serve("").await;
    let head = |more: &str| format!("GET /healthz HTTP/1.1\r\nHost: x\r\n{more}\r\n");
    let of_bytes = |bytes: usize| {
        head(&format!(
            "X: {}\r\n",
            "x".repeat(bytes - head("X: \r\n").len())
        ))
    };
    let of_lines = |lines: usize| head(&"X: x\r\n".repeat(lines - 1));
    for (request, status) in [
        (of_bytes(64 << 10), "200"),
        (of_bytes((64 << 10) + 1), "431"),
        (of_bytes(100 << 10), "431"),
        (of_lines(100), "200"),
        (of_lines(101), "431"),
    ] {
        let (mut stream, mut line) = (send(&daemon, &request).await, [0; 12]);
        stream.read_exact(&mut line).await.unwrap();
        assert_eq!(str::from_utf8(&line[9..]), Ok(status), "{}", request.len());
    }
}

#[tokio::test]
async fn the_daemon_raises_its_limit_on_open_files_as_far_as_it_may() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let hard = getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX);
    for most in [900, hard] {
        let lowered = ["prlimit", &format!("--nofile=200:{most}"), "--"];
        let daemon = rig.project("", "").serve_under(&lowered).await;
        let limits = std::fs::read_to_string(format!("/proc/{}/limits", daemon.pid())).unwrap();
        let mut words = limits
            .split_once("Max open files")
            .unwrap()
            .1
            .split_whitespace();
        assert_eq!(words.next().unwrap(), most.min(65_536).to_string());
    }
}

#[tokio::test]
async fn each_route_of_the_control_api_takes_64_mib_and_names_that_limit() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let daemon = rig.serve("").await;
    let socket = ControlSocket::in_folder(&daemon.path("data")).unwrap();
    let client = reqwest::Client::builder().unix_socket(socket.path());
    let client = client.tls_certs_only([]).build().unwrap();
    let post = async |route: &str, bytes: usize| {
        let request = client.post(format!("http://nightdesk/api/{route}"));
        let request = request.header("content-type", "application/json");
        request.body(vec![0xff; bytes]).send().await.unwrap()
    };
    for route in ["triggers/hook/fire", "logins/mcp.a/grant"] {
        assert_ne!(post(route, 3 << 20).await.status(), 413, "{route}");
        let refused = post(route, (64 << 20) + 1).await;
        assert_eq!(refused.status(), 413, "{route}");
        assert_eq!(
            refused.json::<Value>().await.unwrap(),
            json!({ "error": "the body is larger than 64.0 MiB" })
        );
    }
    daemon.ended(&daemon.task("Go.").await, "done").await;
}
