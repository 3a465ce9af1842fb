//! How each system is set up and started.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nightdesk_core::text::cut_middle;
use nightdesk_host::process;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::fakes::Fakes;
use crate::processes::Processes;
use crate::{Options, load};

const CONFIG: &str = include_str!("../agent.toml");
const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/bench/peers");
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum System {
    Floor,
    Nightdesk,
    /// nightdesk, with many runs in its store already.
    NightdeskStored,
    Langgraph,
    DbosSqlite,
    DbosPostgres,
    Restate,
}

impl System {
    pub fn is_peer(self) -> bool {
        !matches!(self, Self::Floor | Self::Nightdesk | Self::NightdeskStored)
    }
}

/// One system's folder and ports, which stay the same from one start to the next.
pub struct Installation<'a> {
    system: System,
    options: &'a Options,
    fakes: &'a Fakes,
    dir: TempDir,
    /// Where runs are posted.
    intake: u16,
    /// PostgreSQL's, or that of the service behind Restate.
    behind: u16,
    admin: u16,
    cluster: u16,
}

impl<'a> Installation<'a> {
    pub async fn new(system: System, options: &'a Options, fakes: &'a Fakes) -> Result<Self> {
        let [intake, behind, admin, cluster] = free_ports()?;
        let installation = Self {
            system,
            options,
            fakes,
            dir: TempDir::with_prefix_in("nightdesk-bench-", &options.dir)?,
            intake,
            behind,
            admin,
            cluster,
        };
        fs::create_dir(installation.path("data"))?;
        if system == System::DbosPostgres {
            installation.make_database().await?;
        }
        Ok(installation)
    }

    pub fn url(&self) -> String {
        let path = match self.system {
            System::Restate => "desk/run/send",
            _ => "hooks/runs",
        };
        format!("http://127.0.0.1:{}/{path}", self.intake)
    }

    pub async fn start(&self) -> Result<Processes> {
        let mut processes = Processes::default();
        let mut spawn = |command| processes.spawn(command, &self.path("log"));
        match self.system {
            System::Floor => spawn(self.command(&std::env::current_exe()?, &["--serve-floor"])?),
            System::Nightdesk | System::NightdeskStored => {
                let config = CONFIG.replace(":8080", &format!(":{}", self.intake));
                fs::write(self.path("agent.toml"), config)?;
                spawn(self.command(&self.options.nightdesk.canonicalize()?, &["serve"])?)
            }
            System::Langgraph => spawn(self.python("with_langgraph.py", "")?),
            System::DbosSqlite => spawn(self.python("with_dbos.py", "sqlite:///data/dbos.sqlite")?),
            System::DbosPostgres => {
                let port = self.behind.to_string();
                spawn(self.postgres("postgres", &["-D", "data", "-k", "", "-p", &port])?)?;
                let probe = ["-q", "-h", "127.0.0.1", "-p", &port];
                for _ in 0..1000 {
                    if self
                        .postgres("pg_isready", &probe)?
                        .status()
                        .await?
                        .success()
                    {
                        break;
                    }
                }
                let url = format!("postgresql://desk@127.0.0.1:{port}/postgres");
                spawn(self.python("with_dbos.py", &url)?)
            }
            System::Restate => self.restate()?.into_iter().try_for_each(spawn),
        }?;
        Ok(processes)
    }

    /// What has to be done once, after the first start.
    pub async fn register(&self) -> Result<()> {
        if self.system != System::Restate {
            return Ok(());
        }
        let (client, url) = (
            load::client()?,
            format!("http://127.0.0.1:{}/deployments", self.admin),
        );
        let service = json!({ "uri": format!("http://127.0.0.1:{}", self.behind) });
        load::insist(|| client.post(&url).json(&service)).await
    }

    /// Neither holes nor space reserved ahead count, nor PostgreSQL's log, which is recycled.
    pub fn bytes_stored(&self) -> u64 {
        walkdir::WalkDir::new(self.path("data"))
            .into_iter()
            .filter_entry(|entry| entry.file_name() != "pg_wal")
            .filter_map(|entry| entry.ok()?.metadata().ok())
            .map(|file| file.len().min(file.blocks() * 512))
            .sum()
    }

    pub fn log(&self) -> String {
        cut_middle(
            &fs::read_to_string(self.path("log")).unwrap_or_default(),
            6000,
        )
        .into_owned()
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn peer(&self, path: &str) -> Result<PathBuf> {
        let peers = self.options.peers.as_ref();
        Ok(peers
            .context("the peers are run through bench/run")?
            .join(path))
    }

    fn command(&self, program: &Path, arguments: &[&str]) -> Result<Command> {
        let program = program.to_str().context("a path is not UTF-8")?;
        let mut command = process::command(&[&[program], arguments].concat(), self.dir.path());
        command
            .envs(self.fakes.addresses())
            .env("PORT", self.intake.to_string())
            .env("REQUEST", opening_request()?.to_string());
        Ok(command)
    }

    fn python(&self, script: &str, database: &str) -> Result<Command> {
        let script = format!("{PEERS}/{script}");
        let mut command = self.command(&self.peer("venv/bin/python")?, &[&script])?;
        command.env("DATABASE_URL", database);
        Ok(command)
    }

    fn restate(&self) -> Result<[Command; 2]> {
        let script = self.peer("restate/restate.js")?;
        let mut service = self.command(Path::new("node"), &[&script.to_string_lossy()])?;
        service
            .env("PORT", self.behind.to_string())
            .env("RESTATE_LOGGING", "WARN");

        let arguments = ["--base-dir=data", "--listen-mode=tcp", "--log-filter=warn"];
        let mut server = self.command(&self.peer("restate/restate-server")?, &arguments)?;
        let local = |port| format!("127.0.0.1:{port}");
        server
            .env("RESTATE_DISABLE_TELEMETRY", "true")
            .env("RESTATE_ADVERTISED_HOST", "127.0.0.1")
            .env("RESTATE_BIND_ADDRESS", local(self.cluster))
            .env("RESTATE_ADMIN__BIND_ADDRESS", local(self.admin))
            .env("RESTATE_INGRESS__BIND_ADDRESS", local(self.intake));
        Ok([service, server])
    }

    async fn make_database(&self) -> Result<()> {
        if rustix::process::geteuid().is_root() {
            fs::set_permissions(self.dir.path(), Permissions::from_mode(0o755))?;
            chown(self.path("data"), Some(NOBODY), Some(NOBODY))?;
        }
        let arguments = [
            "--auth=trust",
            "--username=desk",
            "--encoding=UTF8",
            "--locale=C",
            "data",
        ];
        let made = self.postgres("initdb", &arguments)?.output().await?;
        ensure!(
            made.status.success(),
            "initdb: {}",
            String::from_utf8_lossy(&made.stderr)
        );
        Ok(())
    }

    fn postgres(&self, program: &str, arguments: &[&str]) -> Result<Command> {
        let versions = fs::read_dir("/usr/lib/postgresql")
            .into_iter()
            .flatten()
            .flatten();
        let newest = versions.map(|version| version.path()).max();
        let program = newest
            .context("PostgreSQL is not installed")?
            .join("bin")
            .join(program);
        let mut command = self.command(&program, arguments)?;
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        Ok(command)
    }
}

/// What the other systems send to the model before the task: nightdesk's instructions and tool.
fn opening_request() -> Result<Value> {
    let config: Value = toml::from_str(CONFIG)?;
    let tool = &config["tools"]["lookup"];
    let function = json!({
        "name": "lookup",
        "description": tool["description"],
        "parameters": tool["parameters"],
    });
    Ok(json!({
        "model": config["models"]["default"]["model"],
        "messages": [{ "role": "system", "content": config["agents"]["desk"]["instructions"] }],
        "tools": [{ "type": "function", "function": function }],
    }))
}

/// Each is held until all are found, so that they differ.
fn free_ports<const N: usize>() -> Result<[u16; N]> {
    let (mut ports, mut held) = ([0; N], Vec::new());
    for port in &mut ports {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        *port = listener.local_addr()?.port();
        held.push(listener);
    }
    Ok(ports)
}
