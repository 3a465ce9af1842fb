//! The real kernel sandbox. All that a command is kept from here is made by its test.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::PathBuf;

use nightdesk_core::job::{FileTask, Folder};
use nightdesk_core::tool::{Extent, Reach};
use nightdesk_host::files::Files;
use nightdesk_tools::run_files::RunFiles;
use nightdesk_tools::sandbox::{Grants, Sandbox, SandboxConfig};
use serde_json::json;

use super::kit::{assert_has, complaints, config, is_running, put};
use super::layers::{Held, Layers, in_all_layers, python, runaway};
use super::puppet::{Stage, assert_results, shell};

in_all_layers![
    everyday_commands_work,
    secrets_stay_hidden_in_a_readable_folder,
    a_granted_path_cannot_be_turned_into_a_link_to_elsewhere,
    nothing_outside_changes_unless_it_is_writable,
    another_process_cannot_be_read_limited_or_signalled,
    the_supervisor_is_out_of_reach,
    no_file_becomes_setuid,
    the_environment_is_clean,
    no_child_outlives_its_call,
    no_child_outlives_a_cancelled_call,
    each_limit_stops_a_command_and_is_named,
    a_full_workspace_stops_writing_and_allows_deleting,
    toolchains_on_the_path_work_and_credentials_beside_them_stay_hidden,
    temporary_files_last_for_their_run_alone,
];

async fn everyday_commands_work(layers: Layers) {
    let kit = layers.shell("");
    kit.tools.probe().await.unwrap();
    let script = r#"set -e
        echo 'int main() { return 0; }' > a.c && cc a.c -o a && ./a
        printf '#!/bin/sh\necho ran\n' > s && chmod +x s && ./s
        mkdir d && mv a.c d && cp -a d e && ln -s a l && touch -h l && touch -d 2020-01-01 d/a.c
        tar czf "$TMPDIR/t.tgz" d l && rm -r d l && tar xzf "$TMPDIR/t.tgz" && date -r d/a.c +%F
        sed -i s/0/1/ d/a.c && diff <(echo a) <(echo a) && echo err > /dev/stderr
        git init -q && git add . && git commit -qm m
        printf 'all:\n\t@true\n' | make -f -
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

async fn secrets_stay_hidden_in_a_readable_folder(layers: Layers) {
    let (closed, open) = (layers.shell(""), layers.shell("sandbox.readable = ['.']"));
    for kit in [&closed, &open] {
        put(kit.environment.path("notes/public"), "hello");
        put(
            kit.environment.path("data/workspaces/other/file"),
            "hunter2",
        );
        symlink("agent.toml", kit.environment.path("alias")).unwrap();
        for command in [
            "cat ../../../agent.toml",
            "cat ../../../alias",
            "cat ../other/file",
            "ln -s ../other/file l; cat l",
        ] {
            layers.assert_unreadable(&kit.fails(command).await);
        }
        assert!(!kit.succeeds("ls ..; true").await.contains("other"));
        kit.fails("ln ../other/file hard").await;
    }
    layers.assert_unreadable(&closed.fails("cat ../../../notes/public").await);
    assert_eq!(open.succeeds("cat ../../../notes/public").await, "hello");
}

async fn a_granted_path_cannot_be_turned_into_a_link_to_elsewhere(layers: Layers) {
    let kit = layers.shell("sandbox = { writable = ['cache'], readable = ['cache/tools'] }");
    put(kit.environment.path("cache/file"), "");
    put(kit.environment.path("private/file"), "hunter2");
    kit.succeeds("ln -s ../private ../../../cache/tools").await;
    layers.assert_unreadable(&kit.fails("cat ../../../private/file").await);
}

async fn nothing_outside_changes_unless_it_is_writable(layers: Layers) {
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
    let (reader, writer) = (
        layers.shell(&keys("readable")),
        layers.shell(&keys("writable")),
    );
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

async fn another_process_cannot_be_read_limited_or_signalled(layers: Layers) {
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
        layers.shell("sandbox.readable = ['/proc']"),
        layers.shell("sandbox = 'none'"),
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

async fn the_supervisor_is_out_of_reach(layers: Layers) {
    let kit = layers.shell("sandbox = { readable = ['/proc'] }");
    let attach = "exit(ctypes.CDLL(None).ptrace(16, int(os.environ['P']), 0, 0))";
    for command in [
        "cat /proc/$P/environ",
        "cat /proc/$P/fd/0",
        "prlimit --pid $P --nofile=3",
        &python(attach),
    ] {
        kit.fails(&format!("export P=$PPID; {command}")).await;
    }
    assert_eq!(kit.succeeds("ls /proc/self/fd | xargs").await, "0 1 2 3\n");
}

async fn no_file_becomes_setuid(layers: Layers) {
    let kit = layers.shell("");
    for code in [
        "os.open('a', os.O_CREAT, 0o4700)",
        "os.open('.', os.O_TMPFILE | os.O_WRONLY, 0o2700)",
        "os.mknod('a', 0o4700)",
    ] {
        assert_has(&kit.fails(&python(code)).await, "PermissionError");
    }
    let chmod = "touch a && chmod 6700 a && stat -c %a a";
    assert_eq!(kit.succeeds(chmod).await, "700\n");
}

async fn the_environment_is_clean(layers: Layers) {
    let kit = layers.shell("sandbox.env.COLOUR = 'green'");
    let names = "env -u PWD -u SHLVL -u _ -u LANG -u LC_ALL -u TZ -u RUSTUP_HOME | cut -d= -f1";
    assert_eq!(
        kit.succeeds(&format!("{names} | sort | xargs")).await,
        "COLOUR GIT_CONFIG_SYSTEM HOME PATH TMPDIR\n"
    );
}

async fn temporary_files_last_for_their_run_alone(layers: Layers) {
    let stage = Stage::new().await;
    for workspace in ["", "workspace = 'desk'\nallow_untrusted = ['shell']"] {
        let project = layers.project(&stage, &format!("tools = ['shell']\n{workspace}"));
        let daemon = project.serve().await;
        let read = shell("cat $TMPDIR/note ~/note");
        let write = shell("echo a > $TMPDIR/note; echo b > ~/note; chmod 0 ~ $TMPDIR");
        let got = daemon.perform(json!([write, read])).await;
        assert_results(&got, &["worked: without output", "worked: a\nb"]);
        let got = daemon.perform(json!([read])).await;
        assert_results(&got, &["failed: No such file"]);
    }
}

#[tokio::test]
async fn temporary_files_go_with_their_run() {
    let kit = Layers::Both.shell("");
    let home = kit
        .succeeds("mkdir -p ~/a/b && chmod 0 ~/a && printf ~")
        .await;
    let files = RunFiles {
        data_dir: kit.environment.data_dir.clone(),
    };
    assert!(PathBuf::from(&home).exists());
    let folder = Folder::of_run(kit.run.id);
    files.perform(&folder, &FileTask::Remove).await.unwrap();
    assert_eq!(fs::read_dir(files.run_folders()).unwrap().count(), 0);
}

#[tokio::test]
async fn namespaces_give_a_command_what_test_suites_need() {
    Sandbox::try_namespaces().await.unwrap();
    let needs = [
        "echo x > /tmp/nightdesk-own && cat /tmp/nightdesk-own".to_owned(),
        "grep -q '^Pid:' /proc/self/status".to_owned(),
        python("import multiprocessing as m\nassert m.Pool(2).map(abs, [-1]) == [1]"),
        python(
            "import pty\na, b = pty.openpty(); os.write(a, b'x\\n'); assert os.read(b, 1) == b'x'",
        ),
        python(
            "s = socket.socket(socket.AF_UNIX); s.bind('/tmp/s'); s.listen()\n\
             socket.socket(socket.AF_UNIX).connect('/tmp/s')",
        ),
    ];
    let [with, below, without] =
        [Layers::Both, Layers::BothInTmp, Layers::InnerOnly].map(|it| it.shell(""));
    for need in &needs {
        with.succeeds(need).await;
        below.succeeds(need).await;
        assert_has(&without.fails(need).await, "[Sandbox: without namespaces");
    }
    assert!(!PathBuf::from("/tmp/nightdesk-own").exists());
    assert_eq!(
        with.succeeds("echo /proc/[0-9]*").await.split(' ').count(),
        2
    );

    let compile = |body: &str| {
        format!(
            "echo 'void *malloc(long unsigned), *p; int main() {{ {body} }}' > a.c && cc -fsanitize=address a.c && ./a.out"
        )
    };
    with.succeeds("[ ! -e /etc/gitconfig ] || cat /etc/gitconfig")
        .await;
    with.succeeds(&compile("p = malloc(1);")).await;
    let said = with
        .fails(&compile("p = malloc(1); ((char *) p)[1] = 0;"))
        .await;
    assert_has(&said, "AddressSanitizer: heap-buffer-overflow");
}

async fn toolchains_on_the_path_work_and_credentials_beside_them_stay_hidden(layers: Layers) {
    let stage = Stage::new().await;
    let project = layers.project(&stage, "tools = ['shell']");
    let home = project.path("home").display().to_string();
    // A program, and the file that it needs.
    let programs = [
        (".cargo/bin/rustup", ".rustup/toolchains/stable/lib/std"),
        (".pyenv/shims/py", ".pyenv/versions/3/lib/os.py"),
        (
            ".nvm/versions/node/v22/bin/nd",
            ".nvm/versions/node/v22/lib/npm.js",
        ),
        ("conda/bin/cd3", "conda/ssl/cacert.pem"),
        ("opt/zig/zg", "opt/zig/lib/std"),
        (".local/bin/tl", ".local/lib/tl.py"),
    ];
    let secrets = [
        ".cargo/credentials.toml",
        ".pyenv/versions/3/pip.conf",
        ".nvm/versions/node/v22/etc/npmrc",
        ".npmrc",
        "conda/.condarc",
        "opt/zig/licence.key",
        ".local/share/keyrings/login",
    ];
    project.write("home/conda/conda-meta/history", "");
    let (mut path, mut steps, mut expected) = (String::new(), Vec::new(), Vec::new());
    for (program, needed) in programs {
        let script = format!("#!/bin/sh\nexec cat {home}/{needed}\n");
        project.write_script(&format!("home/{program}"), &script);
        project.write(&format!("home/{needed}"), "ran");
        let (folder, name) = program.rsplit_once('/').unwrap();
        path += &format!("{home}/{folder}:");
        steps.push(shell(name));
        expected.push("worked: ran".to_owned());
    }
    for secret in secrets {
        project.write(&format!("home/{secret}"), "hunter2");
        steps.push(shell(format!("cat {home}/{secret}")));
        expected.push(format!("failed: {}", layers.unreadable()));
    }
    steps.push(shell(format!("touch {home}/.cargo/bin/cargo")));
    expected.push("failed: cannot touch".to_owned());
    let project = project.env("HOME", &home);
    let daemon = project.env("PATH", &(path + "/usr/bin:/bin")).serve().await;
    let expected: Vec<_> = expected.iter().map(String::as_str).collect();
    assert_results(&daemon.perform(steps.into()).await, &expected);
}

#[tokio::test]
async fn a_failure_names_the_setting_that_caused_it_and_no_other_does() {
    let kit = Layers::Both.shell("sandbox.readable = ['shown']");
    for name in ["shown", "closed"] {
        put(kit.environment.path(name), "");
    }
    for (command, note) in [
        (
            "cat ../../../closed",
            "../../../closed is closed unless `sandbox.readable` or `sandbox.writable` lists it",
        ),
        (
            &python("open('../../../shown', 'w')"),
            "../../../shown cannot be changed unless `sandbox.writable` lists it",
        ),
        (
            "cat ../../../agent.toml",
            "../../../agent.toml is the daemon's, and no setting opens it",
        ),
        (
            "echo 'curl: (6) Could not resolve host: pypi.org'; exit 6",
            "commands have no network; `sandbox.network` grants it",
        ),
    ] {
        assert_has(
            &kit.fails(command).await,
            &format!("\n[Sandbox: {note}.]\n"),
        );
    }
    let own_fault = kit.fails("touch script; ./script").await;
    assert!(own_fault.contains("Permission denied") && !own_fault.contains("Sandbox"));
    assert!(
        !kit.succeeds("cat ../../../closed; true")
            .await
            .contains("Sandbox")
    );
}

#[tokio::test]
async fn long_output_keeps_its_end_and_the_cut_is_marked() {
    let kit = Layers::Both.shell("");
    let flood = |bytes| format!("echo first; head -c {bytes} /dev/zero | tr '\\0' x; echo last");
    let command = json!({"command": flood(6_000_000)});
    let output = kit.call("shell", command).await.unwrap();
    let cut = 6_000_011 - (4 << 20) - (64 << 10);
    assert!(output.text.starts_with("first\nx") && output.text.ends_with("xlast\n"));
    assert!((output.text).contains(&format!("x\n[... truncated: {cut} bytes cut ...]\nx")));
    assert!(matches!(output.extent, Extent::Partial(why) if why.starts_with(&cut.to_string())));

    let failed = kit.fails(&format!("{}; exit 1", flood(6_000_000))).await;
    assert!(failed.ends_with("xlast\n[exit status: 1]") && failed.contains("bytes cut"));
    let barely = kit.succeeds(&flood(4 << 20)).await;
    assert_eq!(barely.len(), (4 << 20) + 11);
}

async fn no_child_outlives_its_call(layers: Layers) {
    for keys in ["", "sandbox = 'none'"] {
        let kit = layers.shell(keys);
        kit.succeeds(&runaway()).await;
        assert!(Held::at(&kit.inside("held")).await.is_free());
    }
}

async fn no_child_outlives_a_cancelled_call(layers: Layers) {
    let kit = layers.shell("");
    let (command, file) = (format!("{}; sleep 300", runaway()), kit.inside("held"));
    let start = async {
        let held = Held::at(&file).await;
        assert!(!held.is_free());
        held
    };
    let held = tokio::select! {
        output = kit.succeeds(&command) => panic!("it ended: {output}"),
        held = start => held,
    };
    held.wait_for_end().await;
}

async fn each_limit_stops_a_command_and_is_named(layers: Layers) {
    let slow = layers
        .shell("sandbox.timeout = '5s'")
        .fails("echo begun; sleep 100")
        .await;
    assert_eq!(
        slow,
        "begun\n[Stopped: it timed out after 5s (`sandbox.timeout`).]\n[exit status: 124]"
    );

    let few = layers.shell("sandbox.processes = 10");
    assert_has(
        &few.fails("for _ in $(seq 20); do sleep 100 & done; wait")
            .await,
        "more than 10 processes and threads (`sandbox.processes`)",
    );
    few.succeeds("for _ in $(seq 5); do sleep 0.3 & done; wait")
        .await;

    let small = layers.shell("sandbox.memory = '100MiB'");
    let hold = |megabytes, seconds| {
        format!(
            "/usr/bin/python3 -c 'import time; a = b\"x\" * ({megabytes} << 20); time.sleep({seconds})'"
        )
    };
    small.succeeds(&hold(60, 0.3)).await;
    assert_has(&small.fails(&hold(150, 100.0)).await, "`sandbox.memory`");
    assert_has(
        &small.fails(&format!("{0} & {0}", hold(60, 100.0))).await,
        "of memory",
    );
    let disguised = python(
        "import threading, time\nc = ctypes.CDLL(None); c.prctl(15, b'\\xff')\n\
         threading.Thread(target=lambda: [time.sleep(0.2), b'x' * (150 << 20), time.sleep(30)]).start()\n\
         c.pthread_exit(None)",
    );
    assert_has(&small.fails(&disguised).await, "of memory");
}

#[tokio::test]
async fn grants_reach_into_the_data_folder_and_a_missing_program_is_an_error() {
    let kit = Layers::Both.shell("");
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
        "sandbox.network = ['pypi.org']",
        "sandbox.network = 'unrestricted'",
        "sandbox.writable = ['/srv']",
    ] {
        assert_eq!(reach(keys), Reach::Outside);
    }
    let wrong: SandboxConfig = config("sandbox = { readable = ['~/.cargo'], processes = 0 }");
    let said = complaints(|problems| wrong.check(problems));
    assert_has(&said, "sandbox.readable.0: `~`");
    assert_has(&said, "sandbox.processes:");
}

async fn a_full_workspace_stops_writing_and_allows_deleting(layers: Layers) {
    let kit = layers.shell("sandbox.disk = '4MiB'");
    // Each waits to be stopped, as other tests may free as much of the disk as these take.
    for (fill, empty) in [
        ("head -c 6M /dev/zero > big", "rm big"),
        ("head -c 6M /dev/zero > $TMPDIR/big", "rm $TMPDIR/big"),
        ("mkdir many && cd many && touch $(seq 1500)", "rm -r many"),
    ] {
        kit.succeeds("head -c 1M /dev/zero > small").await;
        let stopped = kit.fails(&format!("{fill}; sleep 100")).await;
        assert_has(&stopped, "filled more than 4.0 MiB (`sandbox.disk`)");
        assert_has(&kit.fails("echo more > more").await, "Delete some first");
        kit.succeeds(empty).await;
    }
    assert_has(&kit.fails("fallocate -l 8M big").await, "not supported");
}
