//! Serves HTTP to senders who may be slow, many or rude.

use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use nightdesk_host::descriptors;
use socket2::SockRef;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

/// How long a connection is left in peace while there is no room for another.
const TURN: Duration = Duration::from_millis(500);
const MAX_HEADERS_BYTES: usize = 64 << 10;
/// Also how long an idle connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client may leave what is sent to it unread.
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
const LINGER: Duration = Duration::from_secs(5);
const DRAIN_DEADLINE: Duration = Duration::from_secs(5);
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// Runs until `stop`, then lets the requests under way finish within a deadline.
pub async fn serve(listener: TcpListener, router: Router, stop: CancellationToken) {
    let (mut connections, is_full) = (JoinSet::new(), watch::Sender::new(false));
    loop {
        // Further connections wait in the kernel's queue.
        let has_room = connections.len() < descriptors::connections_per_listener();
        is_full.send_if_modified(|is_full| std::mem::replace(is_full, !has_room) == has_room);
        tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(_) = connections.join_next() => {}
            stream = accept(&listener), if has_room => {
                connections.spawn(converse(stream, router.clone(), is_full.subscribe(), stop.child_token()));
            }
        }
    }
    drop(listener);
    let drain = async { while connections.join_next().await.is_some() {} };
    if timeout(DRAIN_DEADLINE, drain).await.is_err() {
        let unfinished = connections.len();
        tracing::warn!(unfinished, "closed connections that would not finish");
    }
}

async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => return stream,
            // Most likely no file descriptor is free, which passes as connections close.
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}

async fn converse(
    mut stream: TcpStream,
    router: Router,
    mut is_full: watch::Receiver<bool>,
    stop: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let _ = SockRef::from(&stream).set_tcp_user_timeout(Some(WRITE_TIMEOUT));
    let (routes, has_asked) = (TowerToHyperService::new(router), AtomicBool::new(false));
    let service = service_fn(|request| {
        has_asked.store(true, Ordering::Relaxed);
        routes.call(request)
    });
    let outcome = {
        // hyper's own limit of 100 header lines applies too.
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HEADER_TIMEOUT)
                .max_header_size(MAX_HEADERS_BYTES)
                .max_buf_size(2 * MAX_HEADERS_BYTES)
                // A sender that stops waiting must not cancel the storing of its event.
                .half_close(true)
                .serve_connection(TokioIo::new(&mut stream), service)
        );
        tokio::select! {
            biased;
            outcome = connection.as_mut() => outcome,
            _ = stop.run_until_cancelled(must_make_room(&mut is_full)) => {
                if !stop.is_cancelled() && !has_asked.load(Ordering::Relaxed) {
                    return;
                }
                connection.as_mut().graceful_shutdown();
                connection.await
            }
        }
    };
    if !outcome.is_err_and(|error| error.is_timeout()) {
        tokio::select! {
            _ = timeout(LINGER, linger(stream)) => {}
            _ = stop.run_until_cancelled(must_make_room(&mut is_full)) => {}
        }
    }
}

/// Idle connections must not keep out those that have something to send.
async fn must_make_room(is_full: &mut watch::Receiver<bool>) {
    sleep(TURN).await;
    let _ = is_full.wait_for(|is_full| *is_full).await;
}

/// Closing with bytes unread resets the connection, and a sender still in the middle of a refused
/// body would never see why it was refused.
async fn linger(mut stream: TcpStream) -> std::io::Result<u64> {
    stream.shutdown().await?;
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
