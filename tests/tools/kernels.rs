//! The sandbox where the kernel offers less. strace makes this one answer as such a kernel would.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::net::UnixListener;
use std::process::Command;

use serde_json::{Value, json};

use super::kit::{assert_has, is_running, sample};
use super::layers::{Layers, python};
use super::puppet::{Stage, assert_results, orders, results, shell};
use crate::support::{BINARY, Project, repository};

/// `nightdesk` under `strace --inject=FAULT`, without root's powers.
fn under(project: &Project, fault: &str) -> tokio::process::Command {
    let mut command = project.program("setpriv");
    // Root needs this one to map itself into a user namespace, which other users can without.
    if rustix::process::geteuid().is_root() {
        command.args(["--bounding-set=-all,+setfcap", "--inh-caps=-all"]);
    }
    let inject = format!("--inject={fault}");
    command.args(["strace", "-f", "-o", "/dev/null", &inject, BINARY]);
    command
}

/// The results of one `nightdesk run`.
async fn perform(project: &Project, fault: &str, steps: Value) -> Vec<String> {
    project.write("event.json", json!({"text": orders(&steps)}).to_string());
    let ran = under(project, fault)
        .args(["run", "hook", "--event", "event.json"])
        .output()
        .await
        .unwrap();
    assert!(ran.status.success(), "{ran:?}");
    let runs = project.json(&["runs", "list"]).await;
    results(
        &project
            .json(&["runs", "show", runs[0]["id"].as_str().unwrap()])
            .await,
    )
}

#[tokio::test]
async fn without_landlock_or_seccomp_commands_are_refused_unless_the_config_says_none() {
    let stage = Stage::new().await;
    for (missing, sandbox, expected) in [
        (
            "landlock_create_ruleset",
            "{}",
            "failed: Landlock is not available",
        ),
        ("seccomp", "{}", "failed: seccomp is not available"),
        ("landlock_create_ruleset,seccomp", "'none'", "worked: ran"),
    ] {
        let project = stage.project(
            "trusted = true",
            &format!("tools = ['shell']\nsandbox = {sandbox}"),
        );
        let got = perform(
            &project,
            &format!("{missing}:error=ENOSYS"),
            json!([shell("echo ran")]),
        )
        .await;
        assert_results(&got, &[expected]);
    }
}

/// Landlock's second version, in Linux 5.19 to 6.1, guards neither truncation nor signals.
#[tokio::test]
async fn the_oldest_landlock_that_is_accepted_confines_as_well() {
    for layers in [Layers::Both, Layers::InnerOnly] {
        confine_with_the_oldest_landlock(layers).await;
    }
}

async fn confine_with_the_oldest_landlock(layers: Layers) {
    let stage = Stage::new().await;
    let project = layers.project(&stage, "tools = ['shell']\nsandbox.readable = ['kept']");
    project.write("kept", "content");
    let other = project.program("sleep").arg("100").spawn().unwrap();
    let pid = other.id().unwrap().to_string();
    let _socket = UnixListener::bind(project.path("socket")).unwrap();
    let steps = json!([
        shell(python(
            "socket.socket(socket.AF_UNIX).connect('../../../socket')"
        )),
        shell(python("os.truncate('../../../kept', 0)")),
        shell(python("os.open('../../../kept', os.O_TRUNC)")),
        shell(format!("kill {pid}")),
        shell("sleep 9 & kill $! && cat ../../../kept"),
    ]);
    let version = |number| format!("landlock_create_ruleset:retval={number}:when=1");
    let refused = "failed: PermissionError";
    let expected = [
        refused,
        refused,
        refused,
        "failed: No such process",
        "worked: content",
    ];
    assert_results(&perform(&project, &version(2), steps).await, &expected);
    assert!(is_running(&pid));
    assert_results(
        &perform(&project, &version(1), json!([shell("true")])).await,
        &["failed: Linux 5.19"],
    );
}

/// As in Docker, whose filter has neither of these calls.
#[tokio::test]
async fn where_namespaces_are_refused_commands_run_without_them_and_the_doctor_says_so() {
    let stage = Stage::new().await;
    let project = stage.project("", "tools = ['shell']");
    let serve =
        "s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())";
    let steps = json!([
        shell(python(serve)),
        shell("cat /proc/self/status"),
        shell("cat ../../../agent.toml")
    ]);
    for (fault, cause) in [
        ("mount,pidfd_getfd:error=EPERM", "Cause: bwrap: "),
        (
            "pidfd_getfd:error=EPERM",
            "Cause: pidfd_getfd is not allowed",
        ),
    ] {
        assert_results(
            &perform(&project, fault, steps.clone()).await,
            &[
                "worked: without output",
                "failed: without namespaces",
                "failed: Permission denied",
            ],
        );
        let doctor = under(&project, fault).arg("doctor").output().await.unwrap();
        let said = String::from_utf8_lossy(&doctor.stdout);
        assert_has(&said, "unsure  sandbox: commands run without namespaces");
        assert_has(&said, cause);
        assert!(doctor.status.success(), "{said}");
    }
}

#[tokio::test]
async fn the_tools_work_with_the_system_calls_that_the_shipped_unit_allows() {
    let mut allowed = expand("@default");
    let unit = fs::read_to_string(repository().join("deploy/nightdesk.service")).unwrap();
    for filter in unit
        .lines()
        .filter_map(|line| line.strip_prefix("SystemCallFilter="))
    {
        let named = filter
            .trim_start_matches('~')
            .split_whitespace()
            .flat_map(expand)
            .collect();
        allowed = if filter.starts_with('~') {
            &allowed - &named
        } else {
            &allowed | &named
        };
    }
    // These would take `openat2` or a new /proc from bubblewrap.
    for key in [
        "RestrictSUIDSGID",
        "ProtectKernelTunables",
        "ProtectKernelLogs",
        "ProtectHostname",
    ] {
        assert!(!unit.contains(&format!("\n{key}=")), "{key}");
    }
    let allowed: Vec<String> = allowed.iter().map(|call| format!("?{call}")).collect();

    let stage = Stage::new().await;
    let agent = "tools = ['shell', 'read_file', 'write_file']\nworkspace = 'desk'\nrollback = true";
    let project = stage.project("trusted = true", agent);
    project.write("desk/invoice.pdf", sample("invoice.pdf"));
    let steps = json!([
        ["write_file", {"path": "bin/tool", "content": "echo ran"}],
        shell("chmod +x bin/tool && touch bin/tool && bin/tool && ln -s ../agent.toml link"),
        shell("printf 'all:\\n\\t@echo made\\n' | make -f - && : < /proc/1/status"),
        shell("cat link"),
        ["read_file", {"path": "link"}],
        ["read_file", {"path": "invoice.pdf"}],
    ]);
    assert_results(
        &perform(
            &project,
            &format!("!{}:error=EPERM", allowed.join(",")),
            steps,
        )
        .await,
        &[
            "worked: Saved",
            "worked: ran",
            "worked: made",
            "failed: cat: link",
            "failed: outside the workspace",
            "worked: Invoice 1042",
        ],
    );
}

/// A system call, or all those of one of systemd's groups.
fn expand(name: &str) -> BTreeSet<String> {
    if !name.starts_with('@') {
        return [name.to_owned()].into();
    }
    let listing = Command::new("systemd-analyze")
        .args(["syscall-filter", name])
        .output()
        .unwrap();
    let listing = String::from_utf8(listing.stdout).unwrap();
    let members = listing.lines().skip(1).map(str::trim);
    members
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .flat_map(expand)
        .collect()
}
