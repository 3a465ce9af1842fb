//! Notices a pooler that lends a server connection for less than a whole session.

use std::collections::HashSet;

use futures_util::FutureExt;
use nightdesk_host::task;
use tokio_postgres::{Client, SimpleQueryMessage};

use super::database::{Database, describe};

const ROUNDS: usize = 3;
const ADVICE: &str = "it is behind a pooler in transaction or statement mode, where LISTEN and a session's \
    settings do not hold; give this database or user `pool_mode = session`, use the host's \
    session port, or connect directly";

/// Two sessions must each keep a server process of their own. They change no setting, as behind
/// such a pooler that would reach other programs.
pub async fn require_sessions(database: &Database) -> Result<(), String> {
    let mut clients = Vec::new();
    for _ in 0..2 {
        let (client, connection) = database.connect_plainly().await?;
        task::spawn(connection.map(drop));
        clients.push(client);
    }
    let mut seen = HashSet::new();
    for _ in 0..ROUNDS {
        for (index, client) in clients.iter().enumerate() {
            seen.insert((index, server_process(client).await?));
        }
    }
    let processes = HashSet::<_>::from_iter(seen.iter().map(|(_, process)| process));
    match (seen.len(), processes.len()) {
        (2, 2) => Ok(()),
        _ => Err(ADVICE.to_owned()),
    }
}

async fn server_process(client: &Client) -> Result<Option<String>, String> {
    let answer = Database::in_time(client.simple_query("SELECT pg_backend_pid()")).await?;
    let answer = answer.map_err(|error| describe(&error))?;
    Ok(answer.iter().find_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.get(0).map(str::to_owned),
        _ => None,
    }))
}
