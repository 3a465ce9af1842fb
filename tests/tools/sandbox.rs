//! The real kernel sandbox. All that a command is kept from here is made by its test.

use std::fs;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};
use std::path::PathBuf;

use nightdesk_core::tool::Reach;
use nightdesk_tools::sandbox::{Grants, SandboxConfig};
use serde_json::json;

use super::kit::{Kit, assert_has, complaints, config, is_running, pid_in, put, wait_for_end};
use crate::support::Server;

fn sandbox(keys: &str) -> Kit {
    Kit::new(|environment| {
        let hidden = [put(environment.path("agent.toml"), "hunter2")];
        config::<SandboxConfig>(keys)
            .connect(environment, &hidden)
            .unwrap()
            .toolset()
    })
}

impl Kit {
    async fn succeeds(&self, command: &str) -> String {
        self.text("shell", json!({"command": command})).await
    }

    async fn fails(&self, command: &str) -> String {
        self.failure("shell", json!({"command": command})).await
    }
}

pub fn python(code: &str) -> String {
    format!("python3 - <<'END'\nimport ctypes, os, resource, socket\n{code}\nEND")
}

#[tokio::test]
async fn everyday_commands_work() {
    let kit = sandbox("");
    kit.tools.probe().await.unwrap();
    let script = r#"set -e
        echo 'int main() { return 0; }' > a.c && cc a.c -o a && ./a
        printf '#!/bin/sh\necho ran\n' > s && chmod +x s && ./s
        mkdir d && mv a.c d && cp -a d e && ln -s a l && touch -h l && touch -d 2020-01-01 d/a.c
        tar czf "$TMPDIR/t.tgz" d l && rm -r d l && tar xzf "$TMPDIR/t.tgz" && date -r d/a.c +%F
        sed -i s/0/1/ d/a.c && diff <(echo a) <(echo a) && echo err > /dev/stderr
        git init -q && git add . && git -c user.name=n -c user.email=n@example.test commit -qm m
        timeout 0.1 sleep 9 || echo "timeout $?"
        sleep 9 & kill $! && { wait $! || echo "killed $?"; } 2>/dev/null
        node -e 'require("fs").promises.chmod("s", 0o700).then(() => console.log(6 * 7))'
        python3 -c 'import asyncio, os; os.truncate("s", 1); asyncio.run(asyncio.to_thread(print, 2 ** 70))'
        stat -c '%a %s' s"#;
    let output = kit.call("shell", json!({"command": script})).await.unwrap();
    assert_eq!(
        output.text,
        "ran\n2020-01-01\nerr\ntimeout 124\nkilled 143\n42\n1180591620717411303424\n700 1\n"
    );
    assert!(!output.untrusted);
    assert_eq!(
        kit.fails("echo out; echo err >&2; exit 3").await,
        "out\nerr\n[exit status: 3]"
    );
}

#[tokio::test]
async fn secrets_stay_hidden_in_a_readable_folder() {
    let (closed, open) = (sandbox(""), sandbox("sandbox.readable = ['.']"));
    for kit in [&closed, &open] {
        put(kit.environment.path("notes/public"), "hello");
        put(
            kit.environment.path("data/workspaces/other/file"),
            "hunter2",
        );
        std::os::unix::fs::symlink("agent.toml", kit.environment.path("alias")).unwrap();
        for command in [
            "cat ../../../agent.toml",
            "cat ../../../alias",
            "cat ../other/file",
            "ls ..",
            "ln -s ../other/file l; cat l",
        ] {
            assert_has(&kit.fails(command).await, "Permission denied");
        }
        assert_has(&kit.fails("ln ../other/file hard").await, "cross-device");
    }
    assert_has(
        &closed.fails("cat ../../../notes/public").await,
        "Permission denied",
    );
    assert_eq!(open.succeeds("cat ../../../notes/public").await, "hello");
}

#[tokio::test]
async fn a_granted_path_cannot_be_turned_into_a_link_to_elsewhere() {
    let kit = sandbox("sandbox = { writable = ['cache'], readable = ['cache/tools'] }");
    put(kit.environment.path("cache/file"), "");
    put(kit.environment.path("private/file"), "hunter2");
    kit.succeeds("ln -s ../private ../../../cache/tools").await;
    assert_has(
        &kit.fails("cat ../../../private/file").await,
        "Permission denied",
    );
}

#[tokio::test]
async fn nothing_outside_changes_unless_it_is_writable() {
    let changes = [
        "echo x >> $F",
        "chmod 604 $F",
        "ln -sf $F l; chmod 606 l",
        "touch -c -d 2001-01-01 $F",
        &python("os.truncate(os.environ['F'], 3)"),
        &python("os.fchmod(os.open(os.environ['F'], os.O_RDONLY), 0o666)"),
        "echo x > $F.new",
        "mv $F.new $F",
        "rm $F",
    ];
    let look = |file: &PathBuf| {
        file.metadata()
            .ok()
            .map(|it| (it.len(), it.mode(), it.mtime()))
    };
    let keys =
        |grant| format!("sandbox = {{ {grant} = ['shared'], env.F = '../../../shared/file' }}");
    let (reader, writer) = (sandbox(&keys("readable")), sandbox(&keys("writable")));
    let [kept, changed] =
        [&reader, &writer].map(|kit| put(kit.environment.path("shared/file"), "content"));
    let before = look(&kept);
    for change in changes {
        reader.fails(change).await;
        assert_eq!(look(&kept), before, "{change}");
        writer.succeeds(change).await;
    }
    assert_eq!(look(&changed), None);
    assert_has(
        &reader
            .fails(&python("os.open(os.environ['F'], os.O_TRUNC)"))
            .await,
        "PermissionError",
    );
    assert_has(
        &reader
            .fails(&python("os.setxattr(os.environ['F'], 'user.a', b'')"))
            .await,
        "not supported",
    );
}

#[tokio::test]
async fn the_network_is_closed_until_it_is_granted() {
    let server = Server::answering("hello").await;
    let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
    let send = python(&format!(
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {}))",
        udp.local_addr().unwrap().port()
    ));
    let get = json!({"command": format!("curl -sS {}", server.url)});

    let closed = sandbox("");
    closed.failure("shell", get.clone()).await;
    assert_has(&closed.fails(&send).await, "PermissionError");
    assert!(server.received().is_empty());

    let open = sandbox("sandbox.network = true");
    let output = open.call("shell", get).await.unwrap();
    assert_eq!((output.text.as_str(), output.untrusted), ("hello", true));
    open.succeeds(&send).await;
}

#[tokio::test]
async fn no_unix_socket_can_be_reached_even_with_network() {
    let (confined, free) = (
        sandbox("sandbox.network = true"),
        sandbox("sandbox = 'none'"),
    );
    let (stream, datagram) = (confined.inside("s"), confined.inside("d"));
    let name = format!("{}", stream.display());
    let _listeners = (
        UnixListener::bind(&stream).unwrap(),
        UnixDatagram::bind(&datagram).unwrap(),
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap(),
    );
    for code in [
        format!("socket.socket(socket.AF_UNIX).connect({stream:?})"),
        format!("socket.socket(socket.AF_UNIX).connect('\\0{name}')"),
        format!("socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {datagram:?})"),
    ] {
        assert_has(&confined.fails(&python(&code)).await, "PermissionError");
        free.succeeds(&python(&code)).await;
    }
}

#[tokio::test]
async fn another_process_cannot_be_read_limited_or_signalled() {
    let mut other = tokio::process::Command::new("sleep");
    let other = other
        .arg("100")
        .env_clear()
        .env("TOKEN", "hunter2")
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let pid = other.id().unwrap();
    let (confined, free) = (
        sandbox("sandbox.readable = ['/proc']"),
        sandbox("sandbox = 'none'"),
    );
    for command in [
        format!("grep -q hunter2 /proc/{pid}/environ"),
        python(&format!(
            "resource.prlimit({pid}, resource.RLIMIT_NOFILE, (9, 9))"
        )),
        python(&format!("os.setpriority(os.PRIO_PROCESS, {pid}, 19)")),
        format!("kill {pid}"),
    ] {
        confined.fails(&command).await;
        assert!(is_running(&pid.to_string()));
        free.succeeds(&command).await;
    }
    assert_has(
        &confined.succeeds("cat /proc/self/status").await,
        "CapPrm:\t0000000000000000",
    );
}

#[tokio::test]
async fn the_environment_is_clean_and_the_temporary_folder_goes() {
    let kit = sandbox("sandbox.env.COLOUR = 'green'");
    let listing = kit
        .succeeds("env -u PWD -u SHLVL -u _ -u LANG -u LC_ALL -u TZ | cut -d= -f1 | sort | xargs")
        .await;
    assert_eq!(listing, "COLOUR GIT_CONFIG_NOSYSTEM HOME PATH TMPDIR\n");
    let scratch = kit
        .succeeds("mkdir -p ~/a/b && chmod 0 ~/a && printf $TMPDIR")
        .await;
    assert!(!PathBuf::from(scratch).exists());
}

/// Leaves a child in a session of its own, whose parent has gone.
pub const RUNAWAY: &str =
    "(setsid sh -c 'echo $$ > pid; exec sleep 300' &); until [ -s pid ]; do sleep 0.01; done";

#[tokio::test]
async fn no_child_outlives_its_call() {
    for keys in ["", "sandbox = 'none'"] {
        let kit = sandbox(keys);
        kit.succeeds(RUNAWAY).await;
        assert!(!is_running(&pid_in(&kit.inside("pid")).await));
    }
}

#[tokio::test]
async fn no_child_outlives_a_cancelled_call() {
    let kit = sandbox("");
    let (command, file) = (format!("{RUNAWAY}; sleep 300"), kit.inside("pid"));
    let pid = tokio::select! {
        output = kit.succeeds(&command) => panic!("it ended: {output}"),
        pid = pid_in(&file) => pid,
    };
    wait_for_end(&pid).await;
}

#[tokio::test]
async fn each_limit_stops_a_command_and_is_named() {
    let slow = sandbox("sandbox.timeout = '5s'")
        .fails("echo begun; sleep 100")
        .await;
    assert_eq!(
        slow,
        "begun\n[Stopped: it timed out after 5s.]\n[exit status: 124]"
    );

    let few = sandbox("sandbox.processes = 10");
    assert_has(
        &few.fails("for _ in $(seq 20); do sleep 100 & done; wait")
            .await,
        "more than 10 processes",
    );
    few.succeeds("for _ in $(seq 5); do sleep 0.3 & done; wait")
        .await;

    let small = sandbox("sandbox.memory = '100MiB'");
    let hold = |megabytes, seconds| {
        format!("python3 -c 'import time; a = b\"x\" * ({megabytes} << 20); time.sleep({seconds})'")
    };
    small.succeeds(&hold(60, 0.3)).await;
    assert_has(&small.fails(&hold(150, 0.0)).await, "MemoryError");
    assert_has(
        &small.fails(&format!("{0} & {0}", hold(60, 100.0))).await,
        "of memory",
    );

    let flood = sandbox("")
        .succeeds("head -c 6000000 /dev/zero | tr '\\0' x")
        .await;
    assert!(flood.len() < 4_200_000 && flood.ends_with("more bytes ...]"));
}

#[tokio::test]
async fn grants_reach_into_the_data_folder_and_a_missing_program_is_an_error() {
    let kit = sandbox("");
    let cache = put(kit.environment.data_dir.join("cache/file"), "cached");
    let plain = SandboxConfig::default()
        .connect(&kit.environment, &[])
        .unwrap();
    let grants = Grants {
        readable: vec![cache.parent().unwrap().to_owned()],
        ..Grants::default()
    };
    let cat = ["cat".to_owned(), cache.display().to_string()];
    let run = async |arguments, grants| plain.run(arguments, &kit.run.workspace, grants).await;
    let none = Grants::default();
    assert_eq!(
        run(&cat[..], &grants).await.unwrap().stdout.text(),
        fs::read_to_string(&cache).unwrap()
    );
    assert!(!run(&cat[..], &none).await.unwrap().status.success());
    let absent = ["no-such-program".to_owned()];
    assert_has(
        &run(&absent[..], &none).await.unwrap_err().to_string(),
        "cannot start `no-such-program`",
    );
}

#[test]
fn only_a_confined_shell_without_network_stays_in_the_workspace() {
    let reach = |keys| config::<SandboxConfig>(keys).offers()[0].reach;
    assert_eq!(reach("sandbox.readable = ['/opt']"), Reach::Workspace);
    for keys in [
        "sandbox = 'none'",
        "sandbox.network = true",
        "sandbox.writable = ['/srv']",
    ] {
        assert_eq!(reach(keys), Reach::Outside);
    }
    let wrong: SandboxConfig = config("sandbox = { readable = ['~/.cargo'], processes = 0 }");
    let said = complaints(|problems| wrong.check(problems));
    assert_has(&said, "sandbox.readable.0: `~`");
    assert_has(&said, "sandbox.processes:");
}
