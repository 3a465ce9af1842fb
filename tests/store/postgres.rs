//! A real PostgreSQL server, started for the tests.

use std::fs;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;
use tokio::sync::OnceCell;
use tokio_postgres::{Client, NoTls};

use crate::support::{eventually, free_port};

/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Ends the server when its input closes, so that it cannot outlive the tests. SIGQUIT makes it
/// stop as in a crash. Its files go too, unless it was told to keep them.
const GUARD: &str =
    r#"dir=$1; shift; "$@" & read -r keep; kill -QUIT $!; wait; [ -n "$keep" ] || rm -rf "$dir""#;

pub struct Postgres {
    dir: TempDir,
    port: u16,
    settings: Vec<String>,
    guard: Option<Child>,
}

/// The URL of a new, empty database on a server that tests share.
pub async fn fresh_database() -> String {
    static SHARED: OnceCell<Postgres> = OnceCell::const_new();
    let start = || Postgres::start(&["fsync=off", "max_connections=300"]);
    SHARED.get_or_init(start).await.database().await
}

pub async fn connect(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// As plain SQL, without the commands that only `psql` knows.
pub async fn dump(url: &str) -> String {
    let mut command = tokio::process::Command::new(program("pg_dump"));
    let dumped = command
        .args(["--inserts", "--no-owner", url])
        .output()
        .await
        .unwrap();
    assert!(dumped.status.success(), "{dumped:?}");
    let text = String::from_utf8(dumped.stdout).unwrap();
    let lines = text.split_inclusive('\n');
    lines.filter(|line| !line.starts_with('\\')).collect()
}

impl Postgres {
    pub async fn start(settings: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        give_to_server(dir.path());
        let mut initdb = unprivileged(program("initdb"));
        initdb.args([
            "--no-sync",
            "--auth=trust",
            "--username=desk",
            "--encoding=UTF8",
            "--locale=C",
        ]);
        initdb.arg(dir.path().join("data"));
        let made = tokio::process::Command::from(initdb)
            .output()
            .await
            .unwrap();
        assert!(made.status.success(), "{made:?}");
        let mut server = Self {
            dir,
            port: free_port(),
            settings: settings.iter().map(ToString::to_string).collect(),
            guard: None,
        };
        server.resume().await;
        server
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://desk@127.0.0.1:{}/{database}", self.port)
    }

    /// The URL of a new, empty database.
    pub async fn database(&self) -> String {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{}", MADE.fetch_add(1, Ordering::Relaxed));
        let client = connect(&self.url("postgres")).await.unwrap();
        client
            .batch_execute(&format!("CREATE DATABASE {name}"))
            .await
            .unwrap();
        self.url(&name)
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.path().join("data")
    }

    /// Puts a file into the server's data directory, for the next `resume`.
    pub fn install(&self, name: &str, content: &[u8]) {
        let path = self.data_dir().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        give_to_server(&path);
    }

    pub async fn crash(&mut self) {
        let mut guard = self.guard.take().unwrap();
        std::io::Write::write_all(&mut guard.stdin.take().unwrap(), b"keep\n").unwrap();
        tokio::task::spawn_blocking(move || guard.wait())
            .await
            .unwrap()
            .unwrap();
    }

    pub async fn resume(&mut self) {
        let log = self.dir.path().join("log");
        let mut guard = unprivileged("sh".into());
        guard.args(["-c", GUARD, "sh"]).arg(self.dir.path());
        guard
            .arg(program("postgres"))
            .arg("-D")
            .arg(self.data_dir());
        guard.args(["-h", "127.0.0.1", "-k", "", "-p", &self.port.to_string()]);
        guard.args(self.settings.iter().flat_map(|setting| ["-c", setting]));
        guard
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(fs::File::create(&log).unwrap());
        self.guard = Some(guard.spawn().unwrap());
        eventually("PostgreSQL to start", async || {
            let log = fs::read_to_string(&log).unwrap();
            assert!(!log.contains("database system is shut down"), "{log}");
            connect(&self.url("postgres")).await.ok()
        })
        .await;
    }
}

/// A real PgBouncer in front of a server.
pub struct Bouncer {
    _dir: TempDir,
    server_port: u16,
    port: u16,
    guard: Child,
}

impl Bouncer {
    pub async fn before(server: &Postgres, settings: &str) -> Self {
        let (dir, port, server_port) = (TempDir::new().unwrap(), free_port(), server.port);
        give_to_server(dir.path());
        let (config, users) = (dir.path().join("pgbouncer.ini"), dir.path().join("users"));
        fs::write(&users, "\"desk\" \"\"\n").unwrap();
        let text = format!(
            "[databases]\n* = host=127.0.0.1 port={server_port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {}\n\
             default_pool_size = 40\nserver_login_retry = 1\n{settings}\n",
            users.display()
        );
        fs::write(&config, text).unwrap();
        let mut guard = unprivileged("sh".into());
        let script = r#"/usr/sbin/pgbouncer "$1" & read -r _; kill -KILL $!"#;
        guard.args(["-c", script, "sh"]).arg(config);
        let guard = guard.stdin(Stdio::piped()).stderr(Stdio::null());
        let bouncer = Self {
            guard: guard.spawn().unwrap(),
            _dir: dir,
            server_port,
            port,
        };
        let url = bouncer.url(&server.url("postgres"));
        eventually("PgBouncer to start", async || connect(&url).await.ok()).await;
        bouncer
    }

    /// The same database, through it.
    pub fn url(&self, direct: &str) -> String {
        let [from, to] = [self.server_port, self.port].map(|port| format!(":{port}/"));
        direct.replace(&from, &to)
    }
}

impl Drop for Bouncer {
    fn drop(&mut self) {
        let _ = self.guard.wait();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        drop(self.guard.as_mut().map(Child::wait));
    }
}

fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let installed = versions.map(|version| version.path().join("bin").join(name));
    installed
        .filter(|path| path.exists())
        .max()
        .expect("run tests/setup/postgres first")
}

fn unprivileged(program: PathBuf) -> Command {
    let mut command = Command::new(program);
    if rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.current_dir("/");
    command
}

fn give_to_server(path: &Path) {
    if rustix::process::geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}
