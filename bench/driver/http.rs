//! The client and the server of the driver and the floors.

use anyhow::Result;
use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::serve::ListenerExt;
use reqwest::Client;
use tokio::net::TcpSocket;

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
