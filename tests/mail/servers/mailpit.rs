use std::path::PathBuf;
use std::process::Command;

use mail_parser::{Message, MessageParser};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Process, make_certificate};
use crate::mail::letter::DESK;
use crate::support::{eventually, free_port};

/// An SMTP server that keeps what it is given. Its one account has the password "pass".
pub struct Mailpit {
    pub port: u16,
    api: String,
    http: reqwest::Client,
    _process: Process,
    dir: TempDir,
}

pub type Outgoing = Message<'static>;

impl Mailpit {
    /// `tls` is what it insists on: "none", "starttls" or "implicit".
    pub async fn start(tls: &str) -> Self {
        let (dir, port, api_port) = (TempDir::new().unwrap(), free_port(), free_port());
        let mut command = Command::new(program());
        command
            .args(["--smtp", &format!("127.0.0.1:{port}")])
            .args(["--listen", &format!("127.0.0.1:{api_port}")])
            .args(["--database", "mailpit.db", "--max", "0", "--enable-chaos"])
            .args(["--disable-version-check", "--smtp-disable-rdns"])
            .env("MP_SMTP_AUTH", format!("{DESK}:pass"))
            .current_dir(&dir);
        if tls != "none" {
            make_certificate(dir.path());
            command.args(["--smtp-tls-cert", "cert.pem", "--smtp-tls-key", "key.pem"]);
        }
        command.arg(match tls {
            "starttls" => "--smtp-require-starttls",
            "implicit" => "--smtp-require-tls",
            _ => "--smtp-auth-allow-insecure",
        });
        Self {
            port,
            api: format!("http://127.0.0.1:{api_port}/api/v1"),
            http: nightdesk_host::http::client().no_proxy().build().unwrap(),
            _process: Process::listening(&mut command, &[port, api_port]).await,
            dir,
        }
    }

    pub fn ca_file(&self) -> PathBuf {
        self.dir.path().join("cert.pem")
    }

    /// Answers every recipient with this code from now on, or with none accepts them again.
    pub async fn refuse(&self, code: Option<u16>) {
        let rule = code.map(|code| json!({"Recipient": {"ErrorCode": code, "Probability": 100}}));
        let request = self.http.put(format!("{}/chaos", self.api));
        let response = request.json(&rule.unwrap_or(json!({}))).send().await;
        response.unwrap().error_for_status().unwrap();
    }

    /// Oldest first.
    pub async fn mails(&self) -> Vec<Outgoing> {
        let mut mails = Vec::new();
        for entry in self.entries().await.iter().rev() {
            let path = format!("message/{}/raw", entry["ID"].as_str().unwrap());
            let raw = self.get(&path).await.bytes().await.unwrap();
            mails.push(MessageParser::new().parse(&raw[..]).unwrap().into_owned());
        }
        mails
    }

    /// Every mail, once there are at least `count`.
    pub async fn wait_for(&self, count: usize) -> Vec<Outgoing> {
        let are_there = async || (self.entries().await.len() >= count).then_some(());
        eventually(&format!("{count} mails"), are_there).await;
        self.mails().await
    }

    async fn entries(&self) -> Vec<Value> {
        let list: Value = self.get("messages?limit=1000").await.json().await.unwrap();
        list["messages"].as_array().unwrap().clone()
    }

    async fn get(&self, path: &str) -> reqwest::Response {
        let request = self.http.get(format!("{}/{path}", self.api));
        request.send().await.unwrap()
    }
}

/// From where `tests/setup/mail` puts it, or else from the PATH.
fn program() -> PathBuf {
    Some(crate::support::cache().join("mailpit"))
        .filter(|file| file.exists())
        .unwrap_or("mailpit".into())
}
