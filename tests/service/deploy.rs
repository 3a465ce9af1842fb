//! The files in `deploy/`, each read by the program that it is for.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use super::plain;
use crate::mail::servers::{Process, make_certificate};
use crate::support::model::{API_KEY, Answer, FakeModel, Protocol};
use crate::support::{BINARY, Project, Server, free_port, repository};

fn shipped(name: &str) -> String {
    fs::read_to_string(repository().join("deploy").join(name)).unwrap()
}

/// What it printed, or if it failed, what it complained of.
fn run(command: &mut Command) -> Result<String, String> {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}; run tests/setup/systemd"));
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.success() {
        Ok(said)
    } else {
        Err(said)
    }
}

#[test]
fn the_unit_is_valid_and_hardened() {
    let dir = TempDir::new().unwrap();
    let file = dir.path().join("nightdesk.service");
    let unit = shipped("nightdesk.service").replace("/usr/local/bin/nightdesk", BINARY);
    let analyze = |unit: &str, arguments: &str| {
        fs::write(&file, unit).unwrap();
        run(Command::new("systemd-analyze")
            .args(arguments.split(' '))
            .arg(&file))
    };
    let (verify, security) = (
        "verify --recursive-errors=no",
        "security --offline=true --threshold=33",
    );
    assert_eq!(analyze(&unit, verify), Ok(String::new()));
    analyze(&unit.replace("ProtectHome", "ProtectHom"), verify).unwrap_err();
    analyze(&unit, security).unwrap();
    analyze(&unit.replace("\nCapabilityBoundingSet=", ""), security).unwrap_err();
}

#[tokio::test]
async fn the_debian_package_has_its_extras_and_a_binary_that_does_a_run() {
    let model = FakeModel::script(vec![Answer::text("Done.")]).await;
    let receiver = Server::answering("").await;
    let project = Project::basic(&model, &receiver, "", "");
    let mut build = Command::new(repository().join("deploy/deb/build"));
    let package = run(build
        .arg(BINARY)
        .arg(project.path(""))
        .env("COMPRESSION", "0"))
    .unwrap();
    let package = package.lines().find(|line| line.ends_with(".deb")).unwrap();
    run(Command::new("dpkg-deb")
        .args(["--extract", package])
        .arg(project.path("root")))
    .unwrap();

    assert!(
        project
            .read("root/usr/lib/systemd/system/nightdesk.service")
            .contains("ExecStart=/usr/bin/nightdesk")
    );
    assert!(
        project
            .read("root/usr/share/bash-completion/completions/nightdesk")
            .contains("approvals")
    );
    let page =
        run(Command::new("zcat").arg(project.path("root/usr/share/man/man1/nightdesk.1.gz")));
    assert!(page.unwrap().contains(".TH"));

    project.write("event.json", r#"{"text": "go"}"#);
    let mut nightdesk = project.program(project.path("root/usr/bin/nightdesk").to_str().unwrap());
    assert!(
        nightdesk
            .args(["run", "hook", "--event", "event.json"])
            .output()
            .await
            .unwrap()
            .status
            .success()
    );
    assert_eq!(receiver.of_kind("result")[0]["text"], "Done.");
}

/// Runs a script as root in a private copy of this machine's files, with a release's files in `/mnt`.
async fn in_a_copy_of_the_machine(project: &Project, script: &str) -> String {
    const ENTER: &str = r#"
        mkdir layer root && mount -t tmpfs none layer && mkdir layer/upper layer/work
        mount -t overlay -o lowerdir=/,upperdir=layer/upper,workdir=layer/work none root
        mount --rbind /dev root/dev && mount --rbind /proc root/proc && mount -t tmpfs none root/run
        COMPRESSION=1 "$1" "$2" root/mnt
        exec chroot root sh -euc "cd /mnt; $3"
    "#;
    let output = project
        .program("unshare")
        .args([
            "--mount",
            "--propagation=private",
            "sh",
            "-euc",
            ENTER,
            "sh",
        ])
        .arg(repository().join("deploy/release"))
        .args([BINARY, script])
        .output();
    let output = output.await.unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_release_installs_both_ways_and_the_services_user_can_use_its_starter() {
    let model = FakeModel::start(Protocol::Responses, |_| Answer::text("All is well.")).await;
    let table: toml::Table = model.config().parse().unwrap();
    let address = format!("base_url = {}", table["base_url"]);
    let project = (Project::new("").env("OPENAI_API_KEY", API_KEY)).env("ADDRESS", &address);
    let script = r#"
        sha256sum --check ./*.sha256
        try() {
            sed -i "/^\[models.default\]/a $ADDRESS" /etc/nightdesk/agent.toml
            for command in doctor 'run hello'; do
                setpriv --reuid nightdesk --regid nightdesk --clear-groups "$1" $command
            done
            rm -r /etc/nightdesk /var/lib/nightdesk
        }
        rm -rf /etc/nightdesk /var/lib/nightdesk
        dpkg --install ./*.deb
        try /usr/bin/nightdesk
        dpkg --purge nightdesk

        # No systemd runs in the copy.
        ln -sf /bin/true /usr/bin/systemctl
        tar --extract --file ./*.tar.gz --strip-components 1
        deploy/install ./nightdesk
        try /usr/local/bin/nightdesk
    "#;
    let shown = in_a_copy_of_the_machine(&project, script).await;
    let (package, archive) = shown.split_once("Removing nightdesk").unwrap();
    assert!(
        package.contains("All is well.") && archive.contains("All is well."),
        "{shown}"
    );
}

#[tokio::test]
async fn the_images_default_address_holds_unless_the_config_names_one() {
    const VARIABLE: &str = "NIGHTDESK_DEFAULT_LISTEN";
    assert!(shipped("Dockerfile").contains(&format!("ENV {VARIABLE}=0.0.0.0:8080")));

    let address = format!("127.0.0.1:{}", free_port());
    let project = Project::new("").env(VARIABLE, &address);
    project.write("agent.toml", "");
    let mut daemon = project.serve().await;
    assert_eq!(daemon.url, format!("http://{address}"));
    daemon.stop().await;

    let project = Project::new("").env(VARIABLE, "everywhere");
    assert_eq!(project.cli(&["check"]).await.code, 0);
    project.write("agent.toml", "");
    let shown = project.cli(&["check"]).await;
    assert!(
        shown.code == 2 && format!("{shown:?}").contains(VARIABLE),
        "{shown:#?}"
    );
}

#[test]
fn the_installer_lays_out_a_working_service_and_keeps_the_config() {
    let root = TempDir::new().unwrap();
    let at = |path: &str| root.path().join(path);
    let install = || {
        run(Command::new(repository().join("deploy/install"))
            .arg(BINARY)
            .env("DESTDIR", root.path()))
    };
    install().unwrap();
    let config = at("etc/nightdesk/agent.toml");
    run(Command::new(at("usr/local/bin/nightdesk"))
        .arg("--config")
        .arg(&config)
        .arg("status"))
    .unwrap();
    assert!(
        fs::read_dir(at("var/lib/nightdesk"))
            .unwrap()
            .next()
            .is_some()
    );
    run(Command::new("systemd-sysusers")
        .arg("--dry-run")
        .arg("--root")
        .arg(root.path()))
    .unwrap();

    let edited = fs::read_to_string(&config).unwrap() + "# mine\n";
    fs::write(&config, &edited).unwrap();
    install().unwrap();
    assert_eq!(fs::read_to_string(&config).unwrap(), edited);
    fs::write(&config, "nonsense = 1").unwrap();
    assert!(install().unwrap_err().contains("nothing was changed"));
}

/// The rule's verdict, from the JavaScript engine that polkit uses.
pub fn polkit_verdict(user: &str, action: &str, verb: &str, unit: &str) -> String {
    let (details, subject) = (json!({"verb": verb, "unit": unit}), json!({"user": user}));
    let script = format!(
        "var polkit = {{
            Result: {{ YES: 'yes', NO: 'no', NOT_HANDLED: 'not handled' }},
            addRule: function (rule) {{
                print(rule({{ id: 'org.freedesktop.systemd1.{action}', lookup: function (key) {{ return {details}[key]; }} }}, {subject}));
            }}
        }};\n{}",
        shipped("nightdesk.rules")
    );
    run(Command::new("duk").args(["-e", &script]))
        .unwrap()
        .trim()
        .to_owned()
}

#[test]
fn the_polkit_rule_lets_the_service_start_its_units_and_nothing_else() {
    for (user, action, verb, unit, verdict) in [
        (
            "nightdesk",
            "manage-units",
            "start",
            "logrotate.service",
            "yes",
        ),
        (
            "nightdesk",
            "manage-units",
            "stop",
            "logrotate.service",
            "no",
        ),
        ("nightdesk", "manage-units", "start", "ssh.service", "no"),
        (
            "nightdesk",
            "manage-unit-files",
            "start",
            "logrotate.service",
            "no",
        ),
        (
            "someone",
            "manage-units",
            "start",
            "logrotate.service",
            "not handled",
        ),
    ] {
        assert_eq!(
            polkit_verdict(user, action, verb, unit),
            verdict,
            "{user} {verb} {unit}"
        );
    }
}

fn nginx_config(dir: &Path, port: u16, upstream: &str) -> String {
    let environment = shipped("nginx.conf")
        .replace("listen 443", &format!("listen 127.0.0.1:{port}"))
        .replace("/etc/ssl/nightdesk", dir.to_str().unwrap())
        .replace("http://127.0.0.1:8080", upstream);
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path {name};"));
    let folders = folders.concat();
    format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}\nhttp {{ access_log access.log; {folders}\n{environment} }}"
    )
}

#[tokio::test]
async fn nginx_forwards_the_public_paths_over_tls() {
    let (project, _model, _receiver) = plain("", "").await;
    let (daemon, port) = (project.serve().await, free_port());
    let dir = daemon.path("");
    make_certificate(&dir);
    daemon.write("nginx.conf", nginx_config(&dir, port, &daemon.url));
    let mut nginx = Command::new("/usr/sbin/nginx");
    nginx
        .arg("-p")
        .arg(&dir)
        .args(["-c", "nginx.conf", "-e", "error.log"]);
    let _nginx = Process::listening(&mut nginx, &[port]).await;

    let root = reqwest::Certificate::from_pem(daemon.read("cert.pem").as_bytes()).unwrap();
    let client = nightdesk_host::http::client()
        .no_proxy()
        .tls_certs_only([root])
        .build()
        .unwrap();
    let url = |path| format!("https://127.0.0.1:{port}{path}");
    let hook = client.post(url("/hooks/hook")).json(&json!({"text": "Go"}));
    assert_eq!(hook.send().await.unwrap().status(), 202);
    for (path, is_forwarded) in [
        ("/approvals/token", true),
        ("/healthz", true),
        ("/api/status", false),
    ] {
        let page = client
            .get(url(path))
            .send()
            .await
            .unwrap()
            .text()
            .await
            .unwrap();
        assert_eq!(!page.contains("nginx"), is_forwarded, "{path}");
    }
    assert!(!daemon.read("access.log").contains("token"));
}
