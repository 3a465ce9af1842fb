//! What a node says when its database goes away.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::shop::{Shop, Step};
use crate::service::alerts;
use crate::store::postgres::{Postgres, fresh_database};
use crate::support::{Daemon, eventually};

/// A way to the database on which, while it is cut, nothing arrives and nothing is reset.
struct Cable {
    url: String,
    is_cut: watch::Sender<bool>,
    _carrier: AbortOnDropHandle<()>,
}

impl Cable {
    async fn to(url: &str) -> Self {
        let server = url.split(['@', '/']).nth(3).unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let (is_cut, state) = watch::channel(false);
        let carrier = tokio::spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let (mut far, mut state) =
                    (TcpStream::connect(&server).await.unwrap(), state.clone());
                tokio::spawn(async move {
                    tokio::select! {
                        biased;
                        _ = state.wait_for(|is_cut| *is_cut) => {}
                        _ = copy_bidirectional(&mut near, &mut far) => return,
                    }
                    // The connection stays open and dead, even once new ones work.
                    while state.changed().await.is_ok() {}
                });
            }
        });
        Self {
            url,
            is_cut,
            _carrier: AbortOnDropHandle::new(carrier),
        }
    }
}

async fn health_becomes(node: &Daemon, status: u16) {
    let look = async || {
        let answer = node.http.get(format!("{}/healthz", node.url)).send().await;
        (answer.unwrap().status() == status).then_some(())
    };
    eventually(&format!("a health check that says {status}"), look).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_silent_database_gives_503_within_seconds_and_an_alert_that_names_the_node() {
    let shop = Shop::open(Duration::ZERO).await;
    let cable = Cable::to(&fresh_database().await).await;
    let node = shop.project(Some(&cable.url), 2, "").serve().await;
    node.post("hook", Shop::event(1, 1)).await;
    shop.wait_for(1, Step::Delivery).await;

    cable.is_cut.send_replace(true);
    // A query's own deadline is 30 seconds. Once the silence is known, none waits at all.
    for patience in [20, 5].map(Duration::from_secs) {
        let began = Instant::now();
        let refused = node.hook("hook").json(&Shop::event(2, 2)).send().await;
        assert_eq!(refused.unwrap().status(), 503);
        assert!(began.elapsed() < patience, "{:?}", began.elapsed());
    }
    health_becomes(&node, 503).await;
    alerts(&shop.receiver, 1).await;

    cable.is_cut.send_replace(false);
    health_becomes(&node, 200).await;
    node.post("hook", Shop::event(3, 3)).await;
    shop.wait_for(3, Step::Delivery).await;
    let port = node.url.rsplit(':').next().unwrap();
    let [failing, mended] = &alerts(&shop.receiver, 2).await[..] else {
        panic!("there should be two alerts");
    };
    let cause = format!(":{port}: the database is failing: it does not answer\n");
    assert!(failing.contains(&cause), "{failing}");
    assert!(
        mended.contains(&format!(":{port}, and runs go on")),
        "{mended}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_restart_of_the_database_alerts_nobody() {
    let (shop, mut server) = (
        Shop::open(Duration::ZERO).await,
        Postgres::start(&["fsync=off"]).await,
    );
    let url = server.database().await;
    let nodes = join_all((0..2).map(|_| shop.project(Some(&url), 2, "").serve())).await;
    server.crash().await;
    join_all(nodes.iter().map(|node| health_becomes(node, 503))).await;
    server.resume().await;
    for node in &nodes {
        let has_logged = async || node.log().contains("failed for a moment").then_some(());
        eventually("the outage to be logged", has_logged).await;
    }
    nodes[0].outbox_settled().await;
    assert_eq!(alerts(&shop.receiver, 0).await, [""; 0]);
}
