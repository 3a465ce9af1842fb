//! The real programs and libraries that `tests/setup/webhooks` installs.

use std::path::PathBuf;
use std::process::Stdio;

use tokio::process::{Child, Command};

use crate::support::eventually;

fn installed(path: &str) -> PathBuf {
    crate::support::cache().join("webhooks").join(path)
}

/// Not every machine can install it, so its test is marked `#[ignore = "needs micromamba"]`.
pub fn from_conda(name: &str) -> PathBuf {
    let program = installed("conda/bin").join(name);
    assert!(
        program.exists(),
        "install micromamba, then run tests/setup/webhooks"
    );
    program
}

pub fn alertmanager() -> Command {
    Command::new(installed("alertmanager/usr/bin/prometheus-alertmanager"))
}

/// What a script prints, given the vendors' libraries and `arguments` as `args`.
pub async fn python(script: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(installed("python/bin/python"));
    let script = format!("import sys\nargs = sys.argv[1:]\n{script}");
    output(command.arg("-c").arg(script).args(arguments)).await
}

pub async fn output(command: &mut Command) -> String {
    let output = command.output().await.expect("run tests/setup/webhooks");
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|o| String::from_utf8_lossy(o));
    assert!(output.status.success(), "{command:?}: {stdout}{stderr}");
    stdout.trim().to_owned()
}

/// Starts a server and waits until `url` answers. It ends when the child is dropped.
pub async fn serve(command: &mut Command, url: &str) -> Child {
    let command = command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = (command.kill_on_drop(true).spawn()).expect("run tests/setup/webhooks");
    eventually(url, async || {
        assert_eq!(child.try_wait().unwrap(), None, "{command:?} ended");
        let answer = super::rig::client().get(url).send().await.ok()?;
        answer.error_for_status().ok()
    })
    .await;
    child
}
