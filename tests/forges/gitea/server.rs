//! One Gitea process, which the tests that run at the same time share.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use axum::http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::support::{eventually, free_port};
use crate::webhook::programs::from_conda;
use crate::webhook::rig::client;

const NOBODY: u32 = 65534;
const PASSWORD: &str = "a-test-password";
pub const BOT: &str = "desk-bot";

pub struct Server {
    pub url: String,
    /// The bot's, with the scopes that the docs name.
    pub token: String,
    admin_token: String,
    repositories: AtomicU64,
    process: Child,
    home: TempDir,
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Server {
    pub async fn shared() -> Arc<Self> {
        static RUNNING: Mutex<Weak<Server>> = Mutex::const_new(Weak::new());
        let mut running = RUNNING.lock().await;
        if let Some(server) = running.upgrade() {
            return server;
        }
        let server = Arc::new(Self::start().await);
        *running = Arc::downgrade(&server);
        server
    }

    async fn start() -> Self {
        let (home, port) = (TempDir::new().unwrap(), free_port());
        let settings = format!(
            "[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = https://git.example.com/\n\
             LOCAL_ROOT_URL = http://127.0.0.1:{port}/\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 60000\n\
             [security]\nINSTALL_LOCK = true\n[repository]\nROOT = repositories\n[queue]\nTYPE = channel\n\
             [cron.update_checker]\nENABLED = false\n\
             [webhook]\nALLOWED_HOST_LIST = loopback\nDELIVER_TIMEOUT = 60\n"
        );
        let (copy, ini) = (home.path().join("gitea"), home.path().join("app.ini"));
        // Gitea will not run as root, and root's home is closed to others.
        output(Command::new("cp").arg(from_conda("gitea")).arg(&copy));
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
        output(&mut gitea("migrate"));
        let admin = format!("--username root --email root@example.test --password {PASSWORD}");
        let made = output(&mut gitea(&format!(
            "admin user create --admin --access-token {admin}"
        )));
        let admin_token = made.split_whitespace().find(|word| word.len() == 40);
        let process = gitea("web")
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        let mut server = Self {
            url: format!("http://127.0.0.1:{port}"),
            token: String::new(),
            admin_token: admin_token.expect(&made).to_owned(),
            repositories: AtomicU64::new(1),
            process: process.unwrap(),
            home,
        };
        eventually("Gitea", async || {
            assert_eq!(server.process.try_wait().unwrap(), None, "Gitea ended");
            let answer = client()
                .get(format!("{}/api/v1/version", server.url))
                .send()
                .await;
            answer.ok()?.error_for_status().ok()
        })
        .await;
        server.add_people().await;
        server
    }

    async fn add_people(&mut self) {
        for name in ["owner", "maintainer", "reader", "stranger", BOT] {
            let user = json!({
                "username": name,
                "email": format!("{name}@example.test"),
                "password": PASSWORD,
                "must_change_password": false,
            });
            self.api("root", Method::POST, "admin/users", user).await;
        }
        let scopes = [
            "read:user",
            "read:organization",
            "write:issue",
            "write:repository",
        ];
        let request = client().post(format!("{}/api/v1/users/{BOT}/tokens", self.url));
        let request = request.json(&json!({ "name": "nightdesk", "scopes": scopes }));
        let answer = request
            .basic_auth(BOT, Some(PASSWORD))
            .send()
            .await
            .unwrap();
        let token: Value = answer.json().await.unwrap();
        self.token = token["sha1"].as_str().unwrap().to_owned();
    }

    /// A call as `user` that must succeed.
    pub async fn api(&self, user: &str, method: Method, path: &str, body: Value) -> Value {
        let request = client().request(method, format!("{}/api/v1/{path}", self.url));
        let mut request = request.bearer_auth(&self.admin_token).header("sudo", user);
        if !body.is_null() {
            request = request.json(&body);
        }
        let answer = request.send().await.unwrap();
        let (status, text) = (answer.status(), answer.text().await.unwrap());
        assert!(status.is_success(), "{path}: {status} {text}");
        serde_json::from_str(&text).unwrap_or_default()
    }

    pub fn new_name(&self) -> String {
        format!(
            "widgets-{}",
            self.repositories.fetch_add(1, Ordering::Relaxed)
        )
    }

    pub fn git_dir(&self, repository: &str) -> PathBuf {
        self.home
            .path()
            .join(format!("repositories/{repository}.git"))
    }
}

pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}
