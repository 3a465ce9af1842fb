//! What tests of several areas share.

mod daemon;
mod environment;
pub mod model;
mod pdf;
mod project;
mod server;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::net::TcpSocket;

pub use daemon::{Daemon, records};
pub use environment::{TestClock, TestEnvironment, problems};
pub use pdf::{endless_pdf, pdf};
pub use project::Project;
pub use server::{Received, Server};

pub const BINARY: &str = env!("CARGO_BIN_EXE_nightdesk");
/// Only a hung test waits this long; a busy machine must not fail a sound one.
const PATIENCE: Duration = Duration::from_mins(2);

/// Polls until `look` finds something.
pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let search = async {
        let mut pause = Duration::from_millis(5);
        loop {
            if let Some(found) = look().await {
                return found;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(200));
        }
    };
    let found = tokio::time::timeout(PATIENCE, search).await;
    found.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// For a test of what is counted by the UTC day: waits out the day's last 100 seconds.
pub async fn clear_of_midnight() {
    const DAY: i64 = 24 * 60 * 60;
    let is_clear = || jiff::Timestamp::now().as_second() % DAY < DAY - 100;
    eventually("the next day", async || is_clear().then_some(())).await;
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Where the scripts in `tests/setup` put what they download.
pub fn cache() -> PathBuf {
    let folder = |name| std::env::var_os(name).map(PathBuf::from);
    folder("NIGHTDESK_CACHE")
        .or_else(|| Some(folder("XDG_CACHE_HOME")?.join("nightdesk")))
        .unwrap_or_else(|| folder("HOME").unwrap().join(".cache/nightdesk"))
}

/// A folder of public sample files. Its tests are marked `#[ignore = "needs the corpus"]`, and
/// `tests/run` runs them where it finds the corpus.
pub fn corpus(name: &str) -> PathBuf {
    let root = std::env::var_os("NIGHTDESK_CORPUS")
        .map_or_else(|| repository().join("../shared/corpus"), PathBuf::from);
    let folder = root.join(name);
    assert!(
        folder.is_dir(),
        "{} is missing; set NIGHTDESK_CORPUS",
        folder.display()
    );
    folder
}

/// For a program that cannot be told to pick a port itself, or as one that refuses connections.
/// It stays reserved until the tests end.
pub fn free_port() -> u16 {
    let socket = reserve_port(0).unwrap();
    let port = socket.local_addr().unwrap().port();
    std::mem::forget(socket);
    port
}

/// Bound but not listening: the kernel picks the port for nobody else, yet a server that names it
/// and sets `SO_REUSEADDR` can have it. Fails while a server listens there.
pub fn reserve_port(port: u16) -> std::io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(SocketAddr::from(([127, 0, 0, 1], port)))?;
    Ok(socket)
}

/// A file in `tests/tools/samples`.
pub fn sample(name: &str) -> Vec<u8> {
    std::fs::read(repository().join("tests/tools/samples").join(name)).unwrap()
}

/// Its size and the colours of its quarters, from the top left: `64x32 red lime blue white`.
pub fn describe_jpeg(jpeg: &[u8]) -> String {
    let mut decoder = jpeg_decoder::Decoder::new(jpeg);
    let (pixels, info) = (decoder.decode().unwrap(), decoder.info().unwrap());
    let (width, height) = (usize::from(info.width), usize::from(info.height));
    let colours = [(1, 1), (3, 1), (1, 3), (3, 3)].map(|(x, y)| {
        match pixels[(height * y / 4 * width + width * x / 4) * 3..][..3] {
            [220..=255, ..40, ..40] => "red",
            [..40, 220..=255, ..40] => "lime",
            [..40, ..40, 220..=255] => "blue",
            [220..=255, 220..=255, 220..=255] => "white",
            _ => "another",
        }
    });
    format!("{width}x{height} {}", colours.join(" "))
}
