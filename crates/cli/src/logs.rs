//! The log, with secrets masked.

use std::io::{self, Write};

use nightdesk_core::secrets::Secrets;
use tracing_subscriber::EnvFilter;

use super::args::{Command, LogFormat};
use super::print::{harmless, harmless_json};

pub fn start(command: &Command, json: bool, secrets: Secrets) {
    let (default, json) = match command {
        Command::Serve { log_format } => (
            "info,sled=warn,rmcp=warn,tokio_cron_scheduler=warn,tokio_postgres=warn",
            json || *log_format == LogFormat::Json,
        ),
        _ => ("warn,nightdesk_channels=info", false),
    };
    let wanted = ["NIGHTDESK_LOG", "RUST_LOG"]
        .iter()
        .find_map(|name| std::env::var(name).ok());
    // Below this level async-imap prints the password. rmcp's worker logs what it also returns.
    let filter = EnvFilter::new(format!(
        "{},async_imap=warn,rmcp::transport::worker=off",
        wanted.as_deref().unwrap_or(default)
    ));
    let log = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_target(false)
        .with_ansi(false)
        .with_writer(move || Masked {
            secrets: secrets.clone(),
            json,
        });
    if json {
        log.json().flatten_event(true).init()
    } else {
        log.init()
    }
}

/// Each write is one whole line of the log, so no secret is split between two.
struct Masked {
    secrets: Secrets,
    json: bool,
}

impl Write for Masked {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(line);
        let masked = self.secrets.mask(&text);
        let shown = if self.json {
            harmless_json(&masked)
        } else {
            harmless(&masked)
        };
        io::stderr().write_all(shown.as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
