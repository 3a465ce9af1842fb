//! A folder with a config, and commands run in it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use super::model::FakeModel;
use super::{BINARY, Server, repository};

/// A folder with an `agent.toml`.
pub struct Project {
    dir: TempDir,
    env: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Project {
    /// Unless the config says where to listen, the daemon picks a free port.
    pub fn new(config: &str) -> Self {
        Self::below(&std::env::temp_dir(), config)
    }

    pub fn below(parent: &Path, config: &str) -> Self {
        let project = Self {
            dir: TempDir::new_in(parent).unwrap(),
            env: Vec::new(),
        };
        project.configure(config);
        project
    }

    /// The model as `default`, the receiver as the channel `ops` and for alerts, and a trigger
    /// `hook` that gives the agent `worker` its payload's `text` and delivers to `ops`.
    /// `trigger` and `agent` are further lines for those tables; more tables may follow in `agent`.
    pub fn basic(model: &FakeModel, receiver: &Server, trigger: &str, agent: &str) -> Self {
        Self::new(&Self::basic_config(model, receiver, trigger, agent))
    }

    pub fn basic_config(
        model: &FakeModel,
        receiver: &Server,
        trigger: &str,
        agent: &str,
    ) -> String {
        let mut defaults = vec![
            ("agent", "'worker'"),
            ("prompt", "'{{ event.payload.text }}'"),
            ("deliver", "['ops']"),
        ];
        let sets = |key: &str| {
            trigger
                .lines()
                .any(|line| line.trim_start().starts_with(&format!("{key} =")))
        };
        defaults.retain(|(key, _)| !(sets(key) || (*key == "agent" && sets("workflow"))));
        let defaults: String = defaults
            .iter()
            .map(|(key, value)| format!("{key} = {value}\n"))
            .collect();
        format!(
            "[daemon]\nalerts = ['ops']\n\n\
             [channels.ops]\ntype = 'webhook'\nurl = '{}'\n\n\
             [models.default]\n{}\n\n\
             [triggers.hook]\ntype = 'webhook'\nverify = 'none'\n{defaults}{trigger}\n\n\
             [agents.worker]\ninstructions = 'Do the task.'\n{agent}\n",
            receiver.url,
            model.config()
        )
    }

    /// A copy of `examples/NAME`. `edit` points its config at the test's servers.
    pub fn example(name: &str, edit: impl FnOnce(&mut toml::Table)) -> Self {
        let (project, source) = (Self::new(""), repository().join("examples").join(name));
        for entry in walkdir::WalkDir::new(&source)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != "data" && entry.file_name() != "ledger.db")
        {
            let entry = entry.unwrap();
            let target = project.path(entry.path().strip_prefix(&source).unwrap());
            match entry.file_type().is_dir() {
                true => fs::create_dir_all(target).unwrap(),
                false if entry.metadata().unwrap().mode() & 0o100 != 0 => {
                    install(entry.path(), &target)
                }
                false => drop(fs::copy(entry.path(), target).unwrap()),
            }
        }
        let mut config: toml::Table = project.read("agent.toml").parse().unwrap();
        if let Some(daemon) = config.get_mut("daemon").and_then(toml::Value::as_table_mut) {
            daemon.remove("listen");
            daemon.remove("admin");
        }
        edit(&mut config);
        project.configure(&config.to_string());
        project
    }

    pub fn configure(&self, config: &str) {
        let listen = "[daemon]\nlisten = '127.0.0.1:0'\n";
        let config = match config.contains("[daemon]\n") {
            _ if config.contains("listen =") => config.to_owned(),
            true => config.replacen("[daemon]\n", listen, 1),
            false => format!("{config}\n{listen}"),
        };
        self.write("agent.toml", config);
    }

    /// Adds lines at the top of a table, such as `daemon` or `models.default`.
    #[must_use]
    pub fn with(self, table: &str, lines: &str) -> Self {
        let (config, header) = (self.read("agent.toml"), format!("[{table}]\n"));
        assert!(config.contains(&header), "there is no {header}");
        self.write(
            "agent.toml",
            config.replacen(&header, &format!("{header}{lines}\n"), 1),
        );
        self
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.env.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(relative).parent().unwrap()).unwrap();
        fs::write(self.path(relative), content).unwrap();
    }

    pub fn write_script(&self, relative: &str, content: &str) {
        let draft = format!("{relative}.txt");
        self.write(&draft, content);
        install(&self.path(draft), &self.path(relative));
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// A program in this folder, with nothing of the test's environment but `PATH`.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.dir.path())
            .env_clear()
            .stdin(Stdio::null())
            .kill_on_drop(true);
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("USER", "tester")
            .envs(self.env.clone());
        command
    }

    pub async fn cli(&self, arguments: &[&str]) -> Finished {
        let output = self.program(BINARY).args(arguments).output().await.unwrap();
        Finished {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// What a command that must succeed prints with `--json`.
    pub async fn json(&self, arguments: &[&str]) -> Value {
        let finished = self.cli(&[&["--json"], arguments].concat()).await;
        assert_eq!(finished.code, 0, "{arguments:?}: {finished:#?}");
        serde_json::from_str(&finished.stdout).unwrap()
    }
}

/// By another process: a file that this one writes can stay open in a child that another test
/// forks meanwhile, and running it then fails with "Text file busy".
fn install(program: &Path, target: &Path) {
    let mut command = std::process::Command::new("install");
    assert!(command.args([program, target]).status().unwrap().success());
}
