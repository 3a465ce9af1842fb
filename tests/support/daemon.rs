//! The real binary, in a folder of its own.

use std::fs::{self, File};
use std::process::ExitStatus;

use nightdesk_control::admin::socket::ControlSocket;
use rustix::process::{
    Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions, getrlimit, kill_process, prlimit, waitid,
};
use serde_json::Value;
use tokio::process::Child;

use super::{BINARY, Project, eventually};

impl Project {
    pub async fn serve(self) -> Daemon {
        self.serve_under(&[]).await
    }

    /// `wrapper` is a command that runs the daemon, such as `strace`.
    pub async fn serve_under(self, wrapper: &[&str]) -> Daemon {
        self.serve_binary(BINARY.to_owned(), wrapper).await
    }

    /// With `folder` on a disk of its own, which only the daemon sees.
    pub async fn serve_with_small_disk(self, folder: &str, megabytes: u32) -> Daemon {
        let mount = format!(
            r#"mkdir -p {folder} && mount -t tmpfs -o size={megabytes}m tmpfs {folder} && exec "$@""#
        );
        let wrapper = [
            "unshare",
            "--map-root-user",
            "--mount",
            "sh",
            "-c",
            &mount,
            "sh",
        ];
        self.serve_under(&wrapper).await
    }

    /// For a measurement: the build that `NIGHTDESK_BIN` names, if it is set, at every start.
    pub async fn serve_measured(self) -> Daemon {
        let binary = std::env::var("NIGHTDESK_BIN").unwrap_or(BINARY.to_owned());
        let binary = std::path::absolute(binary).unwrap();
        self.serve_binary(binary.display().to_string(), &[]).await
    }

    async fn serve_binary(self, binary: String, wrapper: &[&str]) -> Daemon {
        let mut daemon = Daemon {
            binary,
            child: None,
            project: self,
            url: String::new(),
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()
                .unwrap(),
            control: None,
        };
        daemon.start_under(wrapper).await;
        daemon
    }
}

/// Killed on drop. If the test has failed, the end of its log is shown.
pub struct Daemon {
    binary: String,
    child: Option<Child>,
    project: Project,
    /// Such as `http://127.0.0.1:4321`. It may change with each start.
    pub url: String,
    pub http: reqwest::Client,
    control: Option<(reqwest::Client, ControlSocket)>,
}

impl std::ops::Deref for Daemon {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Daemon {
    pub async fn start(&mut self) {
        self.start_under(&[]).await;
    }

    async fn start_under(&mut self, wrapper: &[&str]) {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path("daemon.log"))
            .unwrap();
        let from = log.metadata().unwrap().len() as usize;
        let words = [wrapper, &[&self.binary, "serve"]].concat();
        let mut child = self
            .program(words[0])
            .args(&words[1..])
            .stderr(log)
            .spawn()
            .unwrap();
        let address = eventually("the daemon to start", async || {
            let log = self.log().split_off(from);
            assert!(
                child.try_wait().unwrap().is_none(),
                "the daemon has exited:\n{log}"
            );
            let line = log
                .split_inclusive('\n')
                .find(|line| line.contains("nightdesk is ready") && line.ends_with('\n'))?;
            let address = &line[line.find("127.0.0.1:")?..];
            address.split([' ', '"', '\n']).next().map(str::to_owned)
        })
        .await;
        let data_dir = nightdesk_config::load(&self.path("agent.toml"))
            .unwrap()
            .config
            .data_dir();
        let socket = ControlSocket::in_folder(&data_dir).unwrap();
        let client = reqwest::Client::builder()
            .unix_socket(socket.path())
            .tls_certs_only([])
            .build()
            .unwrap();
        (self.child, self.url, self.control) = (
            Some(child),
            format!("http://{address}"),
            Some((client, socket)),
        );
    }

    pub fn pid(&self) -> u32 {
        self.child
            .as_ref()
            .and_then(Child::id)
            .expect("the daemon is not running")
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.pid().try_into().unwrap()).filter(|pid| !pid.is_init());
        let pid = pid.unwrap();
        kill_process(pid, signal).unwrap();
        // Its threads go on until one of them has taken the signal.
        if signal == Signal::STOP {
            let until = WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            waitid(WaitId::Pid(pid), until).unwrap();
        }
    }

    /// With SIGKILL.
    pub async fn kill(&mut self) {
        self.child.take().unwrap().kill().await.unwrap();
    }

    /// With SIGTERM.
    pub async fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    pub async fn exited(&mut self) -> ExitStatus {
        let mut child = self.child.take().unwrap();
        eventually("the daemon to exit", async || child.try_wait().unwrap()).await
    }

    pub async fn kill_and_restart(&mut self) {
        self.kill().await;
        self.start().await;
    }

    /// Sends SIGHUP, and waits until the daemon has taken or refused the config file.
    pub async fn reload(&self) {
        let reloads = || self.log().matches(" reloaded").count();
        let before = reloads();
        self.signal(Signal::HUP);
        eventually("the reload", async || (reloads() > before).then_some(())).await;
    }

    /// Makes the store fail for good, by an event for `hook` that is past a limit on files' size.
    pub async fn fail_writes(&self) {
        let small = Rlimit {
            current: Some(100_000),
            ..getrlimit(Resource::Fsize)
        };
        let pid = Pid::from_raw(self.pid().try_into().unwrap()).unwrap();
        prlimit(Some(pid), Resource::Fsize, small).unwrap();
        let noise = String::from_iter((0..150_000).map(|_| fastrand::alphanumeric()));
        let event = serde_json::json!({ "text": noise, "thread": 0 });
        let refused = self.hook("hook").json(&event).send().await.unwrap();
        assert_eq!(refused.status(), 503);
    }

    /// Of all starts.
    pub fn log(&self) -> String {
        self.read("daemon.log")
    }

    pub fn resident_kb(&self) -> u64 {
        self.status_kb("VmRSS")
    }

    pub fn status_kb(&self, field: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// A POST to `/hooks/NAME`, to be finished by the test.
    pub fn hook(&self, name: &str) -> reqwest::RequestBuilder {
        self.http.post(format!("{}/hooks/{name}", self.url))
    }

    /// Posts an event that must be stored, and gives its run's id.
    pub async fn post(&self, name: &str, body: Value) -> String {
        let response = self.hook(name).json(&body).send().await.unwrap();
        assert_eq!(response.status(), 202, "{:?}", response.text().await);
        response.json::<Value>().await.unwrap()["runs"][0]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Gives a task to a [`Project::basic`].
    pub async fn task(&self, text: &str) -> String {
        self.post("hook", serde_json::json!({ "text": text })).await
    }

    /// A GET of the control API, which is much cheaper than a command. `path` follows `/api/`.
    pub async fn api(&self, path: &str) -> Value {
        let (client, _) = self.control.as_ref().unwrap();
        client
            .get(format!("http://nightdesk/api/{path}"))
            .send()
            .await
            .unwrap()
            .json()
            .await
            .unwrap()
    }

    /// As `runs show --json` prints it.
    pub async fn run(&self, id: &str) -> Value {
        self.api(&format!("runs/{id}")).await
    }

    pub async fn run_when(&self, id: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("run {id}"), async || {
            Some(self.run(id).await).filter(&holds)
        })
        .await
    }

    /// Waits for the run to end, which must be with this status.
    pub async fn ended(&self, id: &str, status: &str) -> Value {
        let run = self.run_when(id, |run| run["ended"].is_string()).await;
        assert_eq!(
            run["status"],
            status,
            "{}",
            self.cli(&["runs", "show", id]).await.stdout
        );
        run
    }

    /// Waits until no delivery is pending. One that a receiver has seen is still pending for a
    /// moment, and a kill then sends it again.
    pub async fn outbox_settled(&self) {
        let is_settled = async || {
            let status = self.api("status").await;
            (status["pending_deliveries"] == 0 && status["queued_alerts"] == 0).then_some(())
        };
        eventually("the outbox to settle", is_settled).await;
    }

    /// Waits for the run to put an approval, question or draft to a person.
    pub async fn request_of(&self, id: &str) -> Value {
        eventually(&format!("a request of run {id}"), async || {
            let run = self.run(id).await;
            assert!(
                run["ended"].is_null(),
                "the run has ended: {} {}",
                run["status"],
                run["reason"]
            );
            let all = self.api("approvals").await;
            all.as_array()
                .unwrap()
                .iter()
                .find(|request| request["run"] == id)
                .cloned()
        })
        .await
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.path("daemon.log")).unwrap_or_default();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "the daemon's log:\n{}",
                lines[lines.len().saturating_sub(15)..].join("\n")
            );
        }
    }
}

/// A run's journal records of one type, such as `replied`.
pub fn records<'a>(run: &'a Value, kind: &str) -> Vec<&'a Value> {
    run["journal"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|record| record["type"] == kind)
        .collect()
}
