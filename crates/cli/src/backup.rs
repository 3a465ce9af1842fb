//! Gets a backup's bytes from whoever has the store, and saves them as the user who asked.

use std::io::Write;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use nightdesk_host::task;
use nightdesk_store::backup::{self, Summary};
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;

use super::client::other_owner;
use super::{Failed, Invocation};

pub async fn write(cli: &Invocation, file: &Path) -> Result<Summary> {
    let (sender, chunks) = mpsc::channel(1);
    let sent = async {
        match cli
            .config()
            .map_or(Ok(None), |config| other_owner(&config))?
        {
            None => send(cli, sender).await,
            Some(_) => send_from_child(cli, sender).await,
        }
    };
    let (sent, saved) = tokio::join!(sent, backup::save(chunks, file));
    sent.and(saved)
}

async fn send(cli: &Invocation, chunks: mpsc::Sender<Bytes>) -> Result<()> {
    let client = cli.client().await?;
    if let Some(app) = client.app() {
        return Ok(backup::send(&*app.store, chunks).await?);
    }
    let mut response = client.download("backup").await?;
    // Whatever ends this early, `save` finds the copy incomplete.
    while let Ok(Some(chunk)) = response.chunk().await
        && chunks.send(chunk).await.is_ok()
    {}
    Ok(())
}

/// Root cannot open the store without becoming its owner, who may have no right to write the file.
async fn send_from_child(cli: &Invocation, chunks: mpsc::Sender<Bytes>) -> Result<()> {
    let mut child = tokio::process::Command::new("/proc/self/exe");
    child.args(["print-backup", "--config"]).arg(&cli.file);
    let mut child = child.stdout(Stdio::piped()).spawn()?;
    let mut output = child.stdout.take().context("it has no output")?;
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = output.read(&mut buffer).await?
        && chunks.send(buffer[..length].to_vec().into()).await.is_ok()
    {}
    drop(output);
    // It has said why.
    ensure!(child.wait().await?.success(), Failed);
    Ok(())
}

pub async fn print(cli: &Invocation) -> Result<()> {
    let (sender, mut chunks) = mpsc::channel::<Bytes>(1);
    let print = task::spawn_blocking(move || {
        let mut chunks = std::iter::from_fn(|| chunks.blocking_recv());
        chunks.try_for_each(|chunk| std::io::stdout().write_all(&chunk))
    });
    send(cli, sender).await?;
    // If nobody reads any more, the parent says why.
    drop(print.await?);
    Ok(())
}
