//! How each system is set up and started.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::fakes::Fakes;
use crate::job::Job;
use crate::processes::Processes;
use crate::{Options, http};

const CONFIG: &str = include_str!("../../agent.toml");
const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../peers");
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
const DATABASE: &str = "data/postgres";
const LOG_LINES: usize = 30;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum System {
    /// The exchanges alone.
    Floor,
    /// The exchanges, with each step synced to a file.
    DurableFloor,
    Nightdesk,
    /// nightdesk, with many runs in its store already.
    NightdeskStored,
    NightdeskPostgres,
    /// Three daemons on one PostgreSQL.
    NightdeskThreeNodes,
    Langgraph,
    DbosSqlite,
    DbosPostgres,
    Restate,
}

impl System {
    pub fn is_peer(self) -> bool {
        use System::{DbosPostgres, DbosSqlite, Langgraph, Restate};
        matches!(self, Langgraph | DbosSqlite | DbosPostgres | Restate)
    }

    /// How many processes take runs.
    pub fn nodes(self) -> usize {
        match self {
            Self::NightdeskThreeNodes => 3,
            _ => 1,
        }
    }

    fn has_postgres(self) -> bool {
        use System::{DbosPostgres, NightdeskPostgres, NightdeskThreeNodes};
        matches!(self, NightdeskPostgres | NightdeskThreeNodes | DbosPostgres)
    }
}

/// One system's folder and ports, which stay the same from one start to the next.
pub struct Installation<'a> {
    system: System,
    options: &'a Options,
    fakes: &'a Fakes,
    dir: TempDir,
    /// Where runs are posted, for each node.
    intakes: Vec<u16>,
    /// PostgreSQL's, or that of the service behind Restate.
    behind: u16,
    admin: u16,
    cluster: u16,
}

impl<'a> Installation<'a> {
    pub async fn new(system: System, options: &'a Options, fakes: &'a Fakes) -> Result<Self> {
        let [behind, admin, cluster, intakes @ ..] = free_ports::<6>()?;
        let installation = Self {
            system,
            options,
            fakes,
            dir: TempDir::with_prefix_in("nightdesk-bench-", &options.dir)?,
            intakes: intakes[..system.nodes()].to_vec(),
            behind,
            admin,
            cluster,
        };
        fs::create_dir(installation.path("data"))?;
        if system.has_postgres() {
            installation.make_database().await?;
        }
        Ok(installation)
    }

    /// The nodes take turns.
    pub fn url(&self, job: Job) -> String {
        let port = self.intakes[job.number % self.intakes.len()];
        match self.system {
            System::Restate => format!("http://127.0.0.1:{port}/desk/run/send"),
            _ => format!("http://127.0.0.1:{port}/hooks/{}", job.trigger()),
        }
    }

    pub async fn start(&self) -> Result<Processes> {
        let mut processes = Processes::default();
        if self.system.has_postgres() {
            self.start_database(&mut processes).await?;
        }
        let commands = match self.system {
            System::Floor | System::DurableFloor => vec![self.floor()?],
            System::Nightdesk
            | System::NightdeskStored
            | System::NightdeskPostgres
            | System::NightdeskThreeNodes => {
                let nodes = self.intakes.iter().map(|&port| self.nightdesk(port));
                nodes.collect::<Result<_>>()?
            }
            System::Langgraph => vec![self.python("with_langgraph.py", "")?],
            System::DbosSqlite => vec![self.python("with_dbos.py", "sqlite:///data/dbos.sqlite")?],
            System::DbosPostgres => vec![self.python("with_dbos.py", &self.database_url())?],
            System::Restate => self.restate()?.into(),
        };
        for command in commands {
            processes.spawn(command, &self.path("log"))?;
        }
        Ok(processes)
    }

    /// What has to be done once, after the first start.
    pub async fn register(&self) -> Result<()> {
        if self.system != System::Restate {
            return Ok(());
        }
        let (client, url) = (
            http::client()?,
            format!("http://127.0.0.1:{}/deployments", self.admin),
        );
        let service = json!({ "uri": format!("http://127.0.0.1:{}", self.behind) });
        http::insist(|| client.post(&url).json(&service)).await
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

    pub fn end_of_log(&self) -> String {
        let log = fs::read_to_string(self.path("log")).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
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
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(self.dir.path())
            .env_clear()
            .envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "HOME"))
            .envs(self.fakes.addresses())
            .env("PORT", self.intakes[0].to_string())
            .env("REQUEST", opening_request()?.to_string());
        Ok(command)
    }

    fn floor(&self) -> Result<Command> {
        let mut command = self.command(&std::env::current_exe()?, &["--serve-floor"])?;
        if self.system == System::DurableFloor {
            command.env("JOURNAL", "data/journal");
        }
        Ok(command)
    }

    fn nightdesk(&self, port: u16) -> Result<Command> {
        let mut config: toml::Table = CONFIG.parse()?;
        let daemon = config["daemon"].as_table_mut().context("no [daemon]")?;
        daemon.insert("listen".into(), format!("127.0.0.1:{port}").into());
        daemon.insert("data_dir".into(), format!("data/{port}").into());
        if self.system.has_postgres() {
            daemon.insert("database".into(), self.database_url().into());
        }
        let file = format!("{port}.toml");
        fs::write(self.path(&file), config.to_string())?;
        let binary = self.options.nightdesk.canonicalize();
        let binary = binary.context("nightdesk's binary is missing")?;
        self.command(&binary, &["--config", &file, "serve"])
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
            .env("RESTATE_INGRESS__BIND_ADDRESS", local(self.intakes[0]));
        Ok([service, server])
    }

    async fn make_database(&self) -> Result<()> {
        fs::create_dir(self.path(DATABASE))?;
        if rustix::process::geteuid().is_root() {
            for folder in ["", "data"] {
                fs::set_permissions(self.path(folder), Permissions::from_mode(0o755))?;
            }
            chown(self.path(DATABASE), Some(NOBODY), Some(NOBODY))?;
        }
        let arguments = [
            "--auth=trust",
            "--username=desk",
            "--encoding=UTF8",
            "--locale=C",
            DATABASE,
        ];
        let made = self.postgres("initdb", &arguments)?.output().await?;
        ensure!(
            made.status.success(),
            "initdb: {}",
            String::from_utf8_lossy(&made.stderr)
        );
        Ok(())
    }

    async fn start_database(&self, processes: &mut Processes) -> Result<()> {
        let port = self.behind.to_string();
        let server = self.postgres("postgres", &["-D", DATABASE, "-k", "", "-p", &port])?;
        processes.spawn(server, &self.path("log"))?;
        let mut probe = self.postgres("pg_isready", &["-q", "-h", "127.0.0.1", "-p", &port])?;
        for _ in 0..1000 {
            if probe.status().await?.success() {
                return Ok(());
            }
        }
        bail!("PostgreSQL did not start")
    }

    fn database_url(&self) -> String {
        format!("postgresql://desk@127.0.0.1:{}/postgres", self.behind)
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
