//! Someone who follows a page of the manual. They add each `toml` block to `agent.toml`, type each
//! command of a `console` block, and expect the lines below it, in which `…` stands for any text.

use std::path::Path;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use regex::Regex;

use super::pages::blocks;
use crate::support::model::{API_KEY, FakeModel};
use crate::support::{BINARY, Daemon, Project, repository};

/// The address of the daemon in the manual.
const DAEMON: &str = "http://127.0.0.1:8080";
/// These change nothing, so they are typed again until the daemon has got as far as the page.
const LOOKS: [&str; 5] = [
    "nightdesk approvals list",
    "nightdesk runs list",
    "nightdesk runs show",
    "nightdesk runs watch",
    "nightdesk status",
];
const PATIENCE: Duration = Duration::from_mins(2);

/// The id of a run, or of a request or a delivery, which start with their run's.
static ID: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\b[0-9A-Z]{26}(-\d+)*").unwrap());
static VARYING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"cli:\S+|\d[\d.]*").unwrap());

pub struct Reader {
    /// Until the daemon has it.
    project: Option<Project>,
    daemon: Option<Daemon>,
    model: FakeModel,
    /// What the manual has, and what stands for it here.
    stand_ins: Vec<(String, String)>,
}

impl Reader {
    pub fn new(model: FakeModel) -> Self {
        // With a key, `init` does not look for a server on this machine.
        let project = Project::new("").env("OPENAI_API_KEY", API_KEY);
        std::fs::remove_file(project.path("agent.toml")).unwrap();
        Self {
            project: Some(project),
            daemon: None,
            model,
            stand_ins: Vec::new(),
        }
    }

    pub fn folder(&self) -> &Project {
        self.project.as_ref().or(self.daemon.as_deref()).unwrap()
    }

    pub fn daemon(&self) -> &Daemon {
        self.daemon.as_ref().expect("no page has started it")
    }

    pub fn stand_in(&mut self, shown: &str, real: &str) {
        self.stand_ins.push((shown.to_owned(), real.to_owned()));
        // A request's id must be replaced before its run's.
        self.stand_ins
            .sort_by_key(|(shown, _)| std::cmp::Reverse(shown.len()));
    }

    pub async fn follow(&mut self, page: &str) {
        for block in blocks(&repository().join(page)) {
            match block.language.as_str() {
                "toml" => self.edit_config(|config| merge(config, block.code.parse().unwrap())),
                "console" => {
                    for (command, shown) in commands(&block.code) {
                        self.type_and_expect(&block.place, &command, &shown).await;
                    }
                }
                _ => {}
            }
        }
        assert_eq!(self.model.refusals(), [""; 0]);
    }

    fn edit_config(&self, edit: impl FnOnce(&mut toml::Table)) {
        let mut config = self.folder().read("agent.toml").parse().unwrap();
        edit(&mut config);
        self.folder().write("agent.toml", config.to_string());
    }

    async fn type_and_expect(&mut self, place: &str, command: &str, shown: &[&str]) {
        let is_look = LOOKS.iter().any(|look| command.starts_with(look));
        let began = Instant::now();
        loop {
            let printed = self.type_in(command).await;
            match find_lines(shown, &printed) {
                Ok(pairs) => return self.learn_ids(&pairs),
                Err(missing) => assert!(
                    is_look && began.elapsed() < PATIENCE,
                    "{place}: `{command}` did not print\n{missing}\nbut\n{printed}"
                ),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    fn learn_ids(&mut self, pairs: &[(&str, &str)]) {
        for (shown, printed) in pairs {
            for (shown, real) in ID.find_iter(shown).zip(ID.find_iter(printed)) {
                self.stand_in(shown.as_str(), real.as_str());
            }
        }
    }

    async fn type_in(&mut self, command: &str) -> String {
        match command {
            "nightdesk serve" | "sudo systemctl restart nightdesk" => {
                self.stop().await;
                self.start().await
            }
            "sudo systemctl start nightdesk" => self.start().await,
            "sudo systemctl stop nightdesk" => {
                self.stop().await;
                String::new()
            }
            "nightdesk init" => {
                let printed = self.shell(command).await;
                self.move_to_loopback();
                printed
            }
            _ => self.shell(command).await,
        }
    }

    /// Puts the fake model in place of the provider's, and has the daemon pick a free port.
    fn move_to_loopback(&self) {
        let tables = format!(
            "[daemon]\nlisten = '127.0.0.1:0'\n[models.default]\n{}price = {{ input = 3.0, output = 15.0 }}",
            self.model.config()
        );
        self.edit_config(|config| config.extend(tables.parse::<toml::Table>().unwrap()));
    }

    async fn start(&mut self) -> String {
        match self.project.take() {
            Some(project) => self.daemon = Some(project.serve().await),
            None => self.daemon.as_mut().unwrap().start().await,
        }
        self.daemon().log()
    }

    async fn stop(&mut self) {
        if let Some(daemon) = &mut self.daemon {
            assert!(daemon.stop().await.success());
        }
    }

    async fn shell(&self, command: &str) -> String {
        let mut script = command.to_owned();
        for (shown, real) in &self.stand_ins {
            script = script.replace(shown, real);
        }
        if script.contains(DAEMON) {
            script = script.replace(DAEMON, &self.daemon().url);
        }
        let installed = Path::new(BINARY).parent().unwrap().display();
        let path = format!("{installed}:{}", std::env::var("PATH").unwrap());
        let mut bash = self.folder().program("bash");
        bash.env("PATH", path)
            .args(["-euo", "pipefail", "-c", &format!("exec 2>&1\n{script}")]);
        let output = bash.output().await.unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success(), "`{script}` failed:\n{printed}");
        printed
    }
}

fn merge(config: &mut toml::Table, addition: toml::Table) {
    for (key, new) in addition {
        match (config.get_mut(&key), new) {
            (Some(toml::Value::Table(old)), toml::Value::Table(new)) => merge(old, new),
            (_, new) => drop(config.insert(key, new)),
        }
    }
}

/// Each command of a `console` block, with the lines below it.
fn commands(code: &str) -> Vec<(String, Vec<&str>)> {
    let mut found: Vec<(String, Vec<&str>)> = Vec::new();
    for line in code.lines() {
        if let Some(command) = line.strip_prefix("$ ") {
            found.push((command.to_owned(), Vec::new()));
            continue;
        }
        let (command, shown) = found.last_mut().expect("a block starts with a command");
        match command.ends_with('\\') {
            true => command.extend(["\n", line]),
            false => shown.push(line),
        }
    }
    found
}

/// Pairs each shown line with a printed one, in order, or gives the first that has none.
fn find_lines<'a>(shown: &[&'a str], printed: &'a str) -> Result<Vec<(&'a str, &'a str)>, &'a str> {
    let mut printed = printed.lines();
    let wanted = shown.iter().filter(|line| !matches!(line.trim(), "" | "…"));
    let pair = |&line: &&'a str| Ok((line, printed.find(|it| fits(line, it)).ok_or(line)?));
    wanted.map(pair).collect()
}

/// Ids, numbers, the user's name and the width of columns may differ.
fn fits(shown: &str, printed: &str) -> bool {
    let plain = |line: &str| {
        let line = ID.replace_all(line, "ID");
        let line = VARYING.replace_all(&line, "0");
        Vec::from_iter(line.split_whitespace()).join(" ")
    };
    let pattern = regex::escape(&plain(shown)).replace('…', ".*");
    let whole = Regex::new(&format!("^{pattern}$")).unwrap();
    whole.is_match(&plain(printed))
}

#[test]
fn output_that_differs_from_the_page_would_be_noticed() {
    let printed = "01MB5HMZ0E9X70M1ZA5MWSY6H1  tickets  waiting  410\nStatus: done (answered)";
    for (shown, is_found) in [
        (vec!["01AAAAAAAAAAAAAAAAAAAAAAAA tickets waiting 7"], true),
        (vec!["… waiting …", "", "…", "Status: done …"], true),
        (vec!["01AAAAAAAAAAAAAAAAAAAAAAAA tickets failed 7"], false),
        (vec!["Status: done"], false),
        (vec!["Status: done …", "… waiting …"], false),
    ] {
        assert_eq!(find_lines(&shown, printed).is_ok(), is_found, "{shown:?}");
    }
}
