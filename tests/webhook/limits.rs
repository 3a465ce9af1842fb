//! Senders that are too large, too slow or too many, on raw sockets.

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::rig::{Rig, SECRET, Sending};
use crate::harness::{assert_has, text};
use crate::support::eventually;

const MIB: usize = 1 << 20;

async fn begin(rig: &Rig, header: &str) -> TcpStream {
    let mut stream = TcpStream::connect(&rig.address).await.unwrap();
    let head =
        format!("POST /hooks/in HTTP/1.1\r\nHost: x\r\nConnection: close\r\n{header}\r\n\r\n");
    stream.write_all(head.as_bytes()).await.unwrap();
    stream
}

pub async fn rest_of(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    stream.read_to_string(&mut answer).await.unwrap();
    answer
}

async fn status_of(stream: TcpStream) -> u16 {
    rest_of(stream).await[9..12].parse().unwrap()
}

#[tokio::test]
async fn githubs_largest_body_is_taken_and_a_byte_more_is_refused_unread() {
    let rig = Rig::new(json!({ "verify": "github", "secret": SECRET })).await;
    let body = format!(r#"{{"a":"{}"}}"#, "x".repeat(25 * MIB - 8));
    assert_eq!(rig.post().github("push", "d1", body).status().await, 202);
    let header = format!(
        "X-Hub-Signature-256: sha256=00\r\nContent-Length: {}",
        25 * MIB + 1
    );
    assert_eq!(status_of(begin(&rig, &header).await).await, 413);
}

#[tokio::test]
async fn a_request_without_credentials_is_refused_before_its_body() {
    let rig = Rig::new(json!({ "verify": "bearer", "secret": SECRET })).await;
    assert_eq!(
        status_of(begin(&rig, "Content-Length: 1000").await).await,
        401
    );
}

#[tokio::test]
async fn a_sender_that_writes_all_before_it_reads_still_sees_the_refusal() {
    let rig = Rig::new(json!({ "verify": "none", "max_body": "1KiB" })).await;
    let size = 20 * MIB;
    let announced = format!("Content-Length: {size}");
    for (header, chunk_head) in [
        (&*announced, String::new()),
        ("Transfer-Encoding: chunked", format!("{size:x}\r\n")),
    ] {
        let mut stream = begin(&rig, header).await;
        stream.write_all(chunk_head.as_bytes()).await.unwrap();
        stream.write_all(&vec![b'x'; size]).await.unwrap();
        let answer = rest_of(stream).await;
        assert!(
            answer.starts_with("HTTP/1.1 413") && answer.contains("1.0 KiB"),
            "{answer}"
        );
    }
    assert_eq!(rig.post().body("x".repeat(1024)).status().await, 202);
}

#[tokio::test]
async fn a_body_that_breaks_off_starts_nothing() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    let mut stream = begin(&rig, "Content-Length: 10").await;
    stream.write_all(b"half").await.unwrap();
    stream.shutdown().await.unwrap();
    assert_eq!(status_of(stream).await, 400);
    assert!(rig.kept().submissions.is_empty());
}

#[tokio::test]
async fn large_bodies_share_a_bounded_memory_and_cannot_crowd_small_ones_out() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    let (most, mut stalled) = (vec![b'x'; 24 * MIB], Vec::new());
    let large = async || rig.post().body("x".repeat(8 * MIB)).status().await;
    // Eight fill the memory, but only once the listener has read what the kernel holds for it.
    while large().await != 503 {
        assert!(stalled.len() < 16, "the memory has no bound");
        let mut stream = begin(&rig, &format!("Content-Length: {}", 25 * MIB)).await;
        stream.write_all(&most).await.unwrap();
        stalled.push(stream);
    }
    assert!(stalled.len() >= 8, "refused after {}", stalled.len());
    let (_, refusal) = rig.post().body("x".repeat(25 * MIB)).answer().await;
    assert_has(text(&refusal["error"]), "192.0 MiB together");
    assert_eq!(rig.post().body("x".repeat(30_000)).status().await, 202);
    drop(stalled);
    eventually("the memory to be given back", async || {
        (large().await == 202).then_some(())
    })
    .await;
}

#[tokio::test]
async fn slow_senders_are_cut_off_while_others_are_served() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    let silent = TcpStream::connect(&rig.address).await.unwrap();
    let mut in_headers = TcpStream::connect(&rig.address).await.unwrap();
    in_headers.write_all(b"POST /hooks/in HT").await.unwrap();
    let in_body = begin(&rig, "Content-Length: 10").await;
    assert_eq!(rig.post().status().await, 202);
    assert_eq!([rest_of(silent).await, rest_of(in_headers).await], ["", ""]);
    let answer = rest_of(in_body).await;
    assert!(
        answer.starts_with("HTTP/1.1 408") && answer.contains("within 30s"),
        "{answer}"
    );
}

#[tokio::test]
async fn endless_headers_are_refused() {
    let rig = Rig::new(json!({ "verify": "none" })).await;
    let header = format!("X-Long: {}", "x".repeat(MIB));
    assert_eq!(status_of(begin(&rig, &header).await).await, 431);
}
