use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use axum::Json;
use axum::http::StatusCode;
use serde_json::json;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::{Process, make_certificate};
use crate::mail::letter::{DESK, Letter};
use crate::support::{Server, eventually, free_port, reserve_port};

const PROGRAM: &str = "/usr/sbin/dovecot";

pub struct Dovecot {
    /// Plain, or with STARTTLS.
    pub port: u16,
    pub tls_port: u16,
    lmtp_port: u16,
    process: Option<Process>,
    /// Where Dovecot 2.4 asks whose a bearer token is.
    introspection: Server,
    dir: TempDir,
}

impl Dovecot {
    pub async fn start() -> Self {
        let introspection = Server::start(async |request| match request.header("authorization") {
            "Bearer pass" => Ok(Json(json!({"email": DESK}))),
            _ => Err(StatusCode::UNAUTHORIZED),
        });
        let mut dovecot = Self {
            port: free_port(),
            tls_port: free_port(),
            lmtp_port: free_port(),
            process: None,
            introspection: introspection.await,
            // Short, because it holds sockets.
            dir: TempDir::new_in("/tmp").unwrap(),
        };
        dovecot.configure();
        dovecot.restart().await;
        dovecot
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub async fn restart(&mut self) {
        self.kill();
        // A killed server leaves its locks behind, and the next would wait for them to go stale.
        let _ = fs::remove_dir_all(self.dir.path().join("run"));
        let files = walkdir::WalkDir::new(self.dir.path().join("mail"));
        for file in files.into_iter().flatten() {
            if file.path().extension().is_some_and(|end| end == "lock") {
                let _ = fs::remove_file(file.path());
            }
        }
        let ports = [self.port, self.tls_port, self.lmtp_port];
        for port in ports {
            let is_free = async || reserve_port(port).ok();
            eventually("the last server to end", is_free).await;
        }
        let mut command = Command::new(PROGRAM);
        command
            .arg("-F")
            .arg("-c")
            .arg(self.dir.path().join("dovecot.conf"));
        self.process = Some(Process::listening(&mut command, &ports).await);
    }

    pub fn ca_file(&self) -> PathBuf {
        self.dir.path().join("cert.pem")
    }

    /// Delivers over LMTP, as a mail server would.
    pub async fn deliver(&self, letter: &Letter) {
        self.deliver_text(&letter.text()).await;
    }

    pub async fn deliver_text(&self, mail: &str) {
        let data = mail.replace("\r\n.", "\r\n..") + ".";
        let to = format!("RCPT TO:<{DESK}>");
        let lines = [
            "LHLO test",
            "MAIL FROM:<sender@example.test>",
            &to,
            "DATA",
            &data,
        ];
        let steps = lines
            .into_iter()
            .zip(["250 ", "250 ", "250 ", "354 ", "250 "]);
        converse(self.lmtp_port, steps).await;
    }

    /// What the server says to IMAP commands from someone who shares the mailbox.
    pub async fn ask(&self, commands: &[&str]) -> String {
        let login = format!("LOGIN {DESK} pass");
        let all = std::iter::once(login.as_str()).chain(commands.iter().copied());
        let lines: Vec<String> = all.map(|command| format!("tag {command}")).collect();
        converse(self.port, lines.iter().map(|line| (line.as_str(), "tag "))).await
    }

    fn configure(&self) {
        let dir = self.dir.path();
        make_certificate(dir);
        fs::create_dir(dir.join("mail")).unwrap();
        fs::set_permissions(dir, Permissions::from_mode(0o755)).unwrap();
        fs::set_permissions(dir.join("mail"), Permissions::from_mode(0o777)).unwrap();
        let (user, group) = match output("id", "-un").as_str() {
            // Dovecot keeps no mail as root.
            "root" => ("nobody".to_owned(), "nogroup".to_owned()),
            user => (user.to_owned(), output("id", "-gn")),
        };
        let of_version = match output(PROGRAM, "--version").starts_with("2.3") {
            true => include_str!("dovecot-2.3.conf"),
            false => include_str!("dovecot-2.4.conf"),
        };
        let config = [of_version, include_str!("dovecot.conf")]
            .concat()
            .replace("@DIR@", dir.to_str().unwrap())
            .replace("@INTROSPECTION@", &self.introspection.url)
            .replace("@USER@", &user)
            .replace("@GROUP@", &group)
            .replace("@IMAP@", &self.port.to_string())
            .replace("@IMAPS@", &self.tls_port.to_string())
            .replace("@LMTP@", &self.lmtp_port.to_string());
        fs::write(dir.join("dovecot.conf"), config).unwrap();
    }
}

fn output(program: &str, argument: &str) -> String {
    let output = Command::new(program).arg(argument).output();
    let output = output.unwrap_or_else(|error| panic!("{program}: {error}; run tests/setup/mail"));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Sends each line, and reads up to the line that starts as expected.
async fn converse(port: u16, steps: impl Iterator<Item = (&str, &str)>) -> String {
    let socket = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let (mut socket, mut heard) = (BufReader::new(socket), String::new());
    socket.read_line(&mut heard).await.unwrap();
    for (line, expected) in steps {
        socket
            .write_all(format!("{line}\r\n").as_bytes())
            .await
            .unwrap();
        loop {
            let start = heard.len();
            let read = socket.read_line(&mut heard).await.unwrap();
            let is_refusal = expected != "tag " && heard[start..].starts_with(['4', '5']);
            assert!(read > 0 && !is_refusal, "the server said: {heard}");
            if heard[start..].starts_with(expected) {
                break;
            }
        }
    }
    heard
}
