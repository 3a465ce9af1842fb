//! What Cargo says that each crate depends on.

use std::path::PathBuf;
use std::process::Command;

use serde::Deserialize;

use crate::support::repository;

/// Each library, and the others that it may use. The binary may use all.
#[rustfmt::skip]
const LAYERS: [(&str, &[&str]); 15] = [
    ("core", &[]),
    ("host", &["core"]),
    ("engine", &["core", "host"]),
    ("store", &["core", "host"]),
    ("models", &["core", "host"]),
    ("tools", &["core", "host"]),
    ("channels", &["core", "host", "triggers"]),
    ("triggers", &["core", "host"]),
    ("forges", &["core", "host", "tools", "channels"]),
    ("parsers", &["core", "host", "tools"]),
    ("config", &["core", "host", "models", "tools", "channels", "triggers", "forges"]),
    ("control", &["core", "host", "engine", "store", "models", "tools", "channels", "triggers", "forges", "config"]),
    ("dashboard", &["core", "host", "engine", "config", "control"]),
    ("cli", &["core", "host", "engine", "store", "models", "tools", "triggers", "config", "control", "dashboard"]),
    ("bench", &[]),
];

const RUNTIMES: &str = "tokio async-std async-io smol";
const NETWORK: &str = "mio socket2 hyper h2 reqwest ureq curl rustls native-tls hickory-resolver";
const C_BUILD: &str = "cc cmake pkg-config bindgen vcpkg";

#[derive(Deserialize)]
pub struct Package {
    pub name: String,
    manifest_path: PathBuf,
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    kind: Option<String>,
}

impl Package {
    pub fn src(&self) -> PathBuf {
        self.manifest_path.with_file_name("src")
    }
}

fn cargo(arguments: &str) -> String {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(repository()).args(arguments.split(' '));
    let output = command.args(["--offline", "--locked"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn workspace() -> Vec<Package> {
    #[derive(Deserialize)]
    struct Metadata {
        packages: Vec<Package>,
    }
    let metadata = cargo("metadata --no-deps --format-version 1");
    serde_json::from_str::<Metadata>(&metadata)
        .unwrap()
        .packages
}

#[test]
fn the_crates_depend_on_each_other_only_downwards() {
    let (mut allowed, mut forbidden) = (0, Vec::new());
    for package in workspace()
        .iter()
        .filter(|package| package.name != "nightdesk")
    {
        let name = package.name.trim_start_matches("nightdesk-");
        let layer = LAYERS.iter().find(|(known, _)| *known == name);
        let (_, below) = layer.unwrap_or_else(|| panic!("{name} has no place among the layers"));
        for used in &package.dependencies {
            if !used.name.starts_with("nightdesk") || used.kind.as_deref() == Some("dev") {
                continue;
            }
            if below.contains(&used.name.trim_start_matches("nightdesk-")) {
                allowed += 1;
            } else {
                forbidden.push(format!("{} -> {}", package.name, used.name));
            }
        }
    }
    assert!(allowed > 0 && forbidden.is_empty(), "{forbidden:?}");
}

#[test]
fn the_core_needs_no_runtime_no_network_and_no_c_compiler() {
    let among = |tree: &str, names: &'static str| {
        let is_used = |name: &&str| {
            tree.lines()
                .any(|line| line.split(' ').next() == Some(name))
        };
        Vec::from_iter(names.split(' ').filter(is_used))
    };
    let [core, host] = ["core", "host"].map(|name| {
        cargo(&format!(
            "tree --package nightdesk-{name} --edges normal,build --prefix none"
        ))
    });
    for names in [RUNTIMES, NETWORK, C_BUILD] {
        assert_eq!(among(&core, names), [""; 0]);
        assert_ne!(among(&host, names), [""; 0], "the host does need them");
    }
}
