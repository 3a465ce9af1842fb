//! TLS for a connection to the database.

use std::sync::Arc;

use postgres_rustls::{MakeTlsConnector, TlsConnector, TlsStream};
use tokio_postgres::Socket;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::pki_types::InvalidDnsNameError;

/// It is a reserved name, so no public certificate has it.
const NAMELESS: &str = "host.invalid";

#[derive(Clone)]
pub struct Tls(MakeTlsConnector);

impl Tls {
    pub fn new(config: ClientConfig) -> Self {
        Self(MakeTlsConnector::new(Arc::new(config).into()))
    }
}

impl MakeTlsConnect<Socket> for Tls {
    type Stream = TlsStream<Socket>;
    type TlsConnect = TlsConnector<'static>;
    type Error = InvalidDnsNameError;

    /// The driver asks even if it will not encrypt, and for a Unix socket, which has no name.
    fn make_tls_connect(&mut self, host: &str) -> Result<Self::TlsConnect, Self::Error> {
        let mut make = |name| MakeTlsConnect::<Socket>::make_tls_connect(&mut self.0, name);
        make(host).or_else(|_| make(NAMELESS))
    }
}
