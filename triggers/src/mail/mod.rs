//! Events from an IMAP mailbox, and what the mail channel shares with them: accounts and our ids.

mod account;
mod admission;
mod allow;
mod config;
mod cursor;
mod event;
mod fault;
mod filing;
mod imap;
pub mod message;
mod oauth;
mod own_id;
mod preview;
mod provider;
mod reader;
pub mod saved;
mod survey;
mod thread;
mod watcher;

pub use account::{Account, AccountConfig, Login, Protocol, Tls};
pub use config::MailConfig;
pub use fault::Fault;
pub use imap::Imap;
pub use own_id::OwnId;
pub use preview::{Mailbox, Newest, Preview};
pub use survey::Survey;

/// A short name for some parts, which differs when any of them does.
pub fn fingerprint(parts: &[&[u8]]) -> String {
    use aws_lc_rs::digest::{Context, SHA256};

    let mut digest = Context::new(&SHA256);
    for part in parts {
        digest.update(&(part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    hex::encode(&digest.finish().as_ref()[..12])
}
