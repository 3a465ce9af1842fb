//! Checks a database's certificate against a private CA, as libpq does.

use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

#[derive(Debug)]
pub struct Trust {
    roots: RootCertStore,
    listed: Vec<CertificateDer<'static>>,
    checks_name: bool,
}

impl Trust {
    pub fn read(file: &str, checks_name: bool) -> anyhow::Result<Self> {
        let listed: Vec<_> = CertificateDer::pem_file_iter(file)?.collect::<Result<_, _>>()?;
        anyhow::ensure!(!listed.is_empty(), "it holds no certificate in PEM form");
        let mut roots = RootCertStore::empty();
        listed.iter().try_for_each(|it| roots.add(it.clone()))?;
        Ok(Self {
            roots,
            listed,
            checks_name,
        })
    }
}

#[derive(Debug)]
pub struct Verifier {
    /// `None` for `sslmode=no-verify`.
    pub trust: Option<Trust>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trust) = &self.trust {
            let (parsed, all) = (ParsedCertificate::try_from(own)?, self.algorithms.all);
            // A self-signed certificate usually calls itself a CA, which no chain may end in.
            if !trust.listed.iter().any(|listed| listed[..] == own[..]) {
                verify_server_cert_signed_by_trust_anchor(&parsed, &trust.roots, chain, now, all)?;
            }
            if trust.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
