//! An IMAP server that fails on cue.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::mail::letter::Letter;

#[derive(Clone, Copy, Debug)]
pub enum Trick {
    /// Keeps the connection open, and never sends another byte.
    Stall,
    /// Ends the command with this status and no data.
    Answer(&'static str),
    Bye,
}

pub struct Script {
    pub capabilities: &'static str,
    pub validity: u32,
    pub mails: BTreeMap<u32, (String, Timestamp)>,
    /// A command that holds the text gets the trick, so many times.
    pub tricks: Vec<(String, Trick, usize)>,
    pub commands: Vec<String>,
    pub sessions: usize,
    pub announces_mail: bool,
}

pub struct ScriptedImap {
    pub port: u16,
    script: Arc<Mutex<Script>>,
    arrivals: watch::Sender<()>,
    _task: AbortOnDropHandle<()>,
}

impl ScriptedImap {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let script = Arc::new(Mutex::new(Script {
            capabilities: "IDLE",
            validity: 100,
            mails: BTreeMap::new(),
            tricks: Vec::new(),
            commands: Vec::new(),
            sessions: 0,
            announces_mail: true,
        }));
        let (arrivals, shared) = (watch::Sender::new(()), script.clone());
        let announcer = arrivals.clone();
        let task = tokio::spawn(async move {
            let mut sessions = JoinSet::new();
            while let Ok((socket, _)) = listener.accept().await {
                let (script, arrivals) = (shared.clone(), announcer.subscribe());
                sessions.spawn(async move {
                    script.lock().unwrap().sessions += 1;
                    let _ = serve(socket, &script, arrivals).await;
                    script.lock().unwrap().sessions -= 1;
                });
            }
        });
        Self {
            port,
            script,
            arrivals,
            _task: AbortOnDropHandle::new(task),
        }
    }

    pub fn script(&self) -> MutexGuard<'_, Script> {
        self.script.lock().unwrap()
    }

    /// The greeting counts as the command "GREETING".
    pub fn on(&self, command: &str, trick: Trick, times: usize) {
        self.script()
            .tricks
            .push((command.to_owned(), trick, times));
    }

    pub fn deliver(&self, letter: &Letter) {
        let mut script = self.script();
        let uid = script.mails.keys().last().unwrap_or(&0) + 1;
        script.mails.insert(uid, (letter.text(), Timestamp::now()));
        self.arrivals.send_replace(());
    }

    pub fn count(&self, command: &str) -> usize {
        let script = self.script();
        let commands = script.commands.iter();
        commands.filter(|line| line.contains(command)).count()
    }
}

async fn serve(
    socket: TcpStream,
    script: &Mutex<Script>,
    mut arrivals: watch::Receiver<()>,
) -> io::Result<()> {
    let (reader, mut writer) = socket.into_split();
    let mut lines = BufReader::new(reader).lines();
    let (mut tag, mut command) = ("*".to_owned(), "GREETING".to_owned());
    loop {
        let trick = script.lock().unwrap().trick_for(&command);
        let reply = match trick {
            None => script.lock().unwrap().reply(&tag, &command),
            Some(Trick::Answer(status)) => format!("{tag} {status}\r\n"),
            Some(Trick::Bye) => return writer.write_all(b"* BYE Session expired\r\n").await,
            Some(Trick::Stall) => {
                while lines.next_line().await?.is_some() {}
                return Ok(());
            }
        };
        writer.write_all(reply.as_bytes()).await?;
        let announces = reply.starts_with("+ ") && script.lock().unwrap().announces_mail;
        let line = loop {
            tokio::select! {
                line = lines.next_line() => break line?.ok_or(io::ErrorKind::UnexpectedEof)?,
                Ok(()) = arrivals.changed(), if announces => {
                    let count = script.lock().unwrap().mails.len();
                    writer.write_all(format!("* {count} EXISTS\r\n").as_bytes()).await?;
                }
            }
        };
        (tag, command) = match line.split_once(' ') {
            Some((tag, command)) => (tag.to_owned(), command.to_owned()),
            None => (tag, line),
        };
    }
}

impl Script {
    fn trick_for(&mut self, command: &str) -> Option<Trick> {
        self.commands.push(command.to_owned());
        let mut tricks = self.tricks.iter_mut();
        let (_, trick, times) =
            tricks.find(|(cue, _, times)| *times > 0 && command.contains(cue))?;
        *times -= 1;
        Some(*trick)
    }

    fn reply(&self, tag: &str, command: &str) -> String {
        let data = match command.split(' ').collect::<Vec<_>>()[..] {
            ["IDLE"] if self.capabilities.contains("IDLE") => return "+ idling\r\n".to_owned(),
            ["GREETING" | "DONE" | "NOOP" | "LOGOUT"] | ["LOGIN", _, "\"pass\""] => String::new(),
            ["CAPABILITY"] => format!("* CAPABILITY IMAP4rev1 {}\r\n", self.capabilities),
            ["SELECT", "\"INBOX\""] => format!("* OK [UIDVALIDITY {}] valid\r\n", self.validity),
            ["UID", "SEARCH", "UID", set] => {
                let uids = self.matching(set).map(|uid| format!(" {uid}"));
                let (uids, count) = (uids.collect::<String>(), self.mails.len());
                format!("* {count} EXISTS\r\n* SEARCH{uids}\r\n")
            }
            ["UID", "FETCH", set, .., item] => self
                .matching(set)
                .map(|uid| self.fetch(uid, item))
                .collect(),
            ["UID", "STORE" | "COPY", ..] => String::new(),
            ["UID", "EXPUNGE", _] if self.capabilities.contains("UIDPLUS") => String::new(),
            _ => return format!("{tag} BAD Unknown command\r\n"),
        };
        format!("{data}{tag} OK Done\r\n")
    }

    /// As on a real server, "9:*" also matches a highest UID below nine.
    fn matching(&self, set: &str) -> impl Iterator<Item = u32> {
        let highest = self.mails.keys().last().copied().unwrap_or(0);
        let (from, to) = set.split_once(':').unwrap_or((set, set));
        let [from, to] = [from, to].map(|end| end.parse().unwrap_or(highest));
        self.mails
            .range(from.min(to)..=from.max(to))
            .map(|(uid, _)| *uid)
    }

    fn fetch(&self, uid: u32, item: &str) -> String {
        let (text, time) = &self.mails[&uid];
        let (size, date) = (text.len(), time.strftime("%e-%b-%Y %T +0000"));
        match item.split_inclusive(']').next() {
            Some("BODY.PEEK[HEADER]") => {
                let head = text.split_inclusive("\r\n\r\n").next().unwrap_or_default();
                format!(
                    "* {uid} FETCH (UID {uid} BODY[HEADER]<0> {{{}}}\r\n{head})\r\n",
                    head.len()
                )
            }
            Some("BODY.PEEK[]") => {
                format!("* {uid} FETCH (BODY[] {{{size}}}\r\n{text} UID {uid})\r\n")
            }
            _ => {
                format!("* {uid} FETCH (UID {uid} RFC822.SIZE {size} INTERNALDATE \"{date}\")\r\n")
            }
        }
    }
}
