//! A real Gitea as the sender.

use std::fs;

use serde_json::{Value, json};
use tokio::process::Command;

use super::programs::{from_conda, output, serve};
use super::rig::{Rig, SECRET, Sending, client};
use crate::support::{eventually, free_port};

const NOBODY: u32 = 65534;
const PASSWORD: &str = "a-test-password";

#[tokio::test]
#[ignore = "needs micromamba"]
async fn a_new_issue_arrives_as_json_and_as_a_form() {
    let program = from_conda("gitea");
    let (home, port) = (tempfile::tempdir().unwrap(), free_port());
    let settings = format!(
        "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
         [database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n\
         [cron.update_checker]\nENABLED = false\n[webhook]\nALLOWED_HOST_LIST = loopback\n"
    );
    let (copy, ini) = (home.path().join("gitea"), home.path().join("app.ini"));
    // Gitea will not run as root, and root's home is closed to others.
    output(Command::new("cp").arg(program).arg(&copy)).await;
    fs::write(&ini, settings).unwrap();
    let is_root = rustix::process::getuid().is_root();
    for path in [home.path(), &ini].into_iter().filter(|_| is_root) {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let gitea = |arguments: &str| {
        let mut command = Command::new(&copy);
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", home.path());
        command
            .current_dir(&home)
            .args(arguments.split(' '))
            .arg("--config")
            .arg(&ini);
        if is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };
    output(&mut gitea("migrate")).await;
    let user = format!("--username owner --email owner@example.test --password {PASSWORD}");
    output(&mut gitea(&format!("admin user create {user}"))).await;
    let api = format!("http://127.0.0.1:{port}/api/v1");
    let _server = serve(&mut gitea("web"), &format!("{api}/version")).await;
    let create = async |path: &str, body: Value| {
        let request = client().post(format!("{api}/{path}")).json(&body);
        let answer = request.basic_auth("owner", Some(PASSWORD)).answer().await;
        assert_eq!(answer.0, 201, "{answer:?}");
    };

    let trigger = json!({ "verify": "gitea", "secret": SECRET });
    let rig = Rig::with(&[("json", trigger.clone()), ("form", trigger)]).await;
    create("user/repos", json!({ "name": "app" })).await;
    for format in ["json", "form"] {
        let config = json!({ "url": rig.url(format), "content_type": format, "secret": SECRET });
        let hook =
            json!({ "type": "gitea", "active": true, "events": ["issues"], "config": config });
        create("repos/owner/app/hooks", hook).await;
    }
    create(
        "repos/owner/app/issues",
        json!({ "title": "Größe & more + less" }),
    )
    .await;

    let arrived = eventually("two deliveries", async || {
        assert_eq!(rig.kept().rejections, [""; 0]);
        Some(rig.kept().submissions.clone()).filter(|all| all.len() == 2)
    });
    for submission in arrived.await {
        let event = submission.event;
        assert_eq!(
            (&*event.kind, event.sender.as_deref()),
            ("issues.opened", Some("gitea:owner"))
        );
        assert_eq!(event.payload["issue"]["title"], "Größe & more + less");
        assert_eq!(submission.dedupe.unwrap().key, event.id);
    }
}
