//! The programs that `tests/setup/dashboard` installs.

use std::process::Stdio;

use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use crate::support::repository;

/// It runs in the repository's folder.
fn installed(path: &str) -> Command {
    let script = r#". deploy/packages.sh && exec "$NIGHTDESK_CACHE/dashboard/$0" "$@""#;
    let mut command = Command::new("bash");
    command.current_dir(repository()).args(["-c", script, path]);
    command
}

pub fn promtool() -> Command {
    installed("prometheus/usr/bin/promtool")
}

pub fn python() -> Command {
    installed("python/bin/python")
}

/// What a command that must succeed prints, given `input`.
pub async fn filter(command: &mut Command, input: impl AsRef<[u8]>) -> String {
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let child = command.stderr(Stdio::piped()).spawn();
    let mut child = child.expect("run tests/setup/dashboard");
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(input.as_ref()).await.unwrap();
    drop(stdin);
    let output = child.wait_with_output().await.unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    assert!(output.status.success(), "{command:?}: {stdout}{stderr}");
    stdout.into_owned()
}
