//! The client and the server of the driver and the floors.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::serve::ListenerExt;
use reqwest::{Client, RequestBuilder};
use tokio::net::TcpSocket;

/// A system that takes longer over one run has failed.
pub const PATIENCE: Duration = Duration::from_mins(2);
const BETWEEN_TRIES: Duration = Duration::from_millis(5);

pub fn client() -> Result<Client> {
    Ok(Client::builder().no_proxy().tls_certs_only([]).build()?)
}

/// On loopback, with a queue that holds a whole burst of connections.
pub fn serve(
    port: u16,
    router: Router,
) -> Result<(u16, impl Future<Output = std::io::Result<()>>)> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(([127, 0, 0, 1], port).into())?;
    let port = socket.local_addr()?.port();
    let listener = socket
        .listen(4096)?
        .tap_io(|stream| _ = stream.set_nodelay(true));
    let router = router.layer(DefaultBodyLimit::max(64 << 20));
    Ok((port, axum::serve(listener, router).into_future()))
}

/// Tries again, as a sender would, while the server is starting or busy.
pub async fn insist(request: impl Fn() -> RequestBuilder) -> Result<()> {
    let tries = async {
        loop {
            if let Ok(response) = request().send().await
                && !response.status().is_server_error()
            {
                let (status, text) = (response.status(), response.text().await?);
                ensure!(status.is_success(), "it answered {status}: {text}");
                return Ok(());
            }
            tokio::time::sleep(BETWEEN_TRIES).await;
        }
    };
    tokio::time::timeout(PATIENCE, tries)
        .await
        .context("it never took the request")?
}
