//! Reads the database's URL, and decides on TLS.
//!
//! TLS is on unless the URL says `sslmode=disable`, or says nothing and names only this machine.

use std::net::IpAddr;
use std::sync::Arc;

use anyhow::{Context, bail};
use percent_encoding::percent_decode_str;
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_rustls::rustls::ClientConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;

use super::certificates::{Trust, Verifier};
use super::tls::Tls;

pub fn parse(url: &str) -> anyhow::Result<(Config, Tls)> {
    let url = url.trim();
    if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
        bail!("its URL must look like postgres://USER:PASSWORD@HOST/NAME");
    }
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut mode, mut root_file, mut others) = (None, None, Vec::new());
    for pair in query.split('&') {
        match pair.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", value)) => {
                root_file = Some(percent_decode_str(value).decode_utf8()?)
            }
            _ => others.push(pair),
        }
    }
    let mut config: Config = format!("{base}?{}", others.join("&")).parse()?;
    let is_encrypted = match mode {
        Some("disable") => false,
        Some("require" | "verify-ca" | "verify-full" | "no-verify") => true,
        None | Some("prefer" | "allow") => root_file.is_some() || !is_local(&config),
        Some(other) => bail!(
            "`sslmode={other}` is unknown; write `verify-full`, `verify-ca`, `no-verify` or `disable`"
        ),
    };
    config.ssl_mode(if is_encrypted {
        SslMode::Require
    } else {
        SslMode::Disable
    });

    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let tls =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let trust = match root_file.as_deref() {
        _ if !is_encrypted || mode == Some("no-verify") => None,
        // Anyone can get a certificate from a public CA, so here the name is always checked.
        None | Some("system") => {
            let tls = tls.with_platform_verifier()?.with_no_client_auth();
            return Ok((config, Tls::new(tls)));
        }
        Some(file) => Some(
            Trust::read(file, mode != Some("verify-ca"))
                .with_context(|| format!("cannot read `sslrootcert` {file}"))?,
        ),
    };
    let verifier = Arc::new(Verifier { trust, algorithms });
    let tls = tls.dangerous().with_custom_certificate_verifier(verifier);
    Ok((config, Tls::new(tls.with_no_client_auth())))
}

/// Such as `db.example.com:5432/desk`, with no password.
pub fn place(url: &str) -> anyhow::Result<String> {
    let (config, _) = parse(url)?;
    let host = match config.get_hosts().first() {
        Some(Host::Tcp(name)) => name.clone(),
        Some(Host::Unix(folder)) => folder.display().to_string(),
        None => String::new(),
    };
    let port = config.get_ports().first().unwrap_or(&5432);
    let name = config.get_dbname().or(config.get_user());
    Ok(format!("{host}:{port}/{}", name.unwrap_or_default()))
}

fn is_local(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
    };
    config.get_hosts().iter().all(is_here) && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}
