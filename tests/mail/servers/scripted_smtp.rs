//! An SMTP server for what Mailpit cannot do: XOAUTH2, and losing the connection.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use crate::mail::letter::DESK;

#[derive(Default)]
pub struct Script {
    /// The one bearer token that it takes.
    pub token: String,
    /// Whether it hangs up after the final dot, without a word.
    pub hangs_up: bool,
    pub mails: Vec<String>,
}

pub struct ScriptedSmtp {
    pub port: u16,
    script: Arc<Mutex<Script>>,
    _task: AbortOnDropHandle<()>,
}

impl ScriptedSmtp {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, script) = (listener.local_addr().unwrap().port(), Arc::default());
        let shared = Arc::clone(&script);
        let _task = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let _ = serve(socket, &shared).await;
            }
        }));
        Self {
            port,
            script,
            _task,
        }
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }
}

async fn serve(socket: TcpStream, script: &Mutex<Script>) -> io::Result<()> {
    let (reader, mut writer) = socket.into_split();
    let mut lines = BufReader::new(reader).lines();
    writer.write_all(b"220 ready\r\n").await?;
    while let Some(line) = lines.next_line().await? {
        let token = script.lock().unwrap().token.clone();
        let bearer = BASE64_STANDARD.encode(format!("user={DESK}\x01auth=Bearer {token}\x01\x01"));
        let reply = match line.split(' ').collect::<Vec<_>>()[..] {
            ["EHLO", _] => "250-hello\r\n250 AUTH XOAUTH2",
            ["AUTH", "XOAUTH2", given] if given == bearer => "235 welcome",
            ["AUTH", ..] => "535 5.7.8 bad token",
            ["DATA"] => {
                writer.write_all(b"354 go on\r\n").await?;
                let mut mail = String::new();
                while let Some(line) = lines.next_line().await?.filter(|line| line != ".") {
                    mail += &(line + "\n");
                }
                let mut script = script.lock().unwrap();
                script.mails.push(mail);
                if script.hangs_up {
                    return Ok(());
                }
                "250 taken"
            }
            ["MAIL" | "RCPT" | "NOOP" | "QUIT", ..] => "250 fine",
            _ => "500 unknown command",
        };
        writer.write_all(format!("{reply}\r\n").as_bytes()).await?;
    }
    Ok(())
}
