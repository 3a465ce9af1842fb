use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use axum::Router;
use nightdesk::listener::serve;
use nightdesk_host::descriptors::MAX_CONNECTIONS;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::limits::rest_of;
use crate::support::eventually;

/// A server that holds every request until `release`.
struct Holding {
    address: SocketAddr,
    begun: Arc<AtomicUsize>,
    finished: Arc<AtomicUsize>,
    release: CancellationToken,
    stop: CancellationToken,
    served: JoinHandle<()>,
}

impl Holding {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (begun, finished) = (Arc::<AtomicUsize>::default(), Arc::<AtomicUsize>::default());
        let (release, stop) = (CancellationToken::new(), CancellationToken::new());
        let state = (begun.clone(), finished.clone(), release.clone());
        let router = Router::new().fallback(move || async move {
            let (begun, finished, release) = state;
            begun.fetch_add(1, SeqCst);
            release.cancelled().await;
            finished.fetch_add(1, SeqCst);
            "released"
        });
        Self {
            address: listener.local_addr().unwrap(),
            served: tokio::spawn(serve(listener, router, stop.clone())),
            begun,
            finished,
            release,
            stop,
        }
    }

    async fn request(&self) -> TcpStream {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        let request = b"GET / HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n";
        stream.write_all(request).await.unwrap();
        stream
    }
}

async fn reach(counter: &AtomicUsize, count: usize) {
    eventually("requests", async || {
        (counter.load(SeqCst) >= count).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_stop_closes_the_port_and_lets_requests_finish() {
    let server = Holding::start().await;
    let idle = TcpStream::connect(server.address).await.unwrap();
    let under_way = server.request().await;
    reach(&server.begun, 1).await;
    server.stop.cancel();
    assert_eq!(rest_of(idle).await, "");
    eventually("the port to close", async || {
        TcpStream::connect(server.address).await.err()
    })
    .await;
    assert!(!server.served.is_finished());
    server.release.cancel();
    assert!(rest_of(under_way).await.ends_with("released"));
    server.served.await.unwrap();
}

#[tokio::test]
async fn a_stop_does_not_wait_for_ever() {
    let server = Holding::start().await;
    let stuck = server.request().await;
    reach(&server.begun, 1).await;
    server.stop.cancel();
    server.served.await.unwrap();
    assert_eq!(rest_of(stuck).await, "");
}

#[tokio::test]
async fn a_sender_that_hangs_up_does_not_cancel_its_request() {
    let server = Holding::start().await;
    drop(server.request().await);
    reach(&server.begun, 1).await;
    // The server has seen the hang-up by the time that it has read a later request.
    let _later = server.request().await;
    reach(&server.begun, 2).await;
    server.release.cancel();
    reach(&server.finished, 2).await;
}

#[tokio::test]
async fn connections_past_the_cap_wait_their_turn() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
    let server = Holding::start().await;
    let mut streams = Vec::new();
    for _ in 0..MAX_CONNECTIONS + 20 {
        streams.push(server.request().await);
    }
    reach(&server.begun, MAX_CONNECTIONS).await;
    assert_eq!(server.begun.load(SeqCst), MAX_CONNECTIONS);
    server.release.cancel();
    for stream in streams {
        assert!(rest_of(stream).await.ends_with("released"));
    }
}

#[tokio::test]
async fn a_client_that_never_reads_is_cut_off() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut stream = TcpStream::connect(listener.local_addr().unwrap())
        .await
        .unwrap();
    let router = Router::new().fallback(async || vec![0_u8; 64 << 20]);
    tokio::spawn(serve(listener, router, CancellationToken::new()));
    stream
        .write_all(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
        .await
        .unwrap();
    eventually("a reset", async || stream.write_all(b"\r\n").await.err()).await;
}
