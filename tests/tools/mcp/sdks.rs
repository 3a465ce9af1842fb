//! Servers on old and new releases of the official SDKs, over each transport that they have.

use serde_json::json;
use tokio::process::Child;

use super::{installed, listen};
use crate::support::{cache, free_port, repository};
use crate::tools::puppet::Stage;

pub const STDIO: &str = "stdio";
pub const SSE: &str = "sse";
pub const HTTP: &str = "streamable-http";

#[derive(Clone, Copy, Debug)]
pub enum Sdk {
    Python(&'static str),
    TypeScript(&'static str),
}

pub const NEWEST_PYTHON: Sdk = Sdk::Python("2");

pub struct Sample {
    /// For the table `[mcp.NAME]`.
    pub keys: String,
    _process: Option<Child>,
}

impl Sdk {
    pub async fn serve(self, transport: &str) -> Sample {
        let port = free_port();
        let command = [self.command(), vec![transport.to_owned(), port.to_string()]].concat();
        let keys = match transport {
            STDIO => format!("command = {command:?}"),
            SSE => format!("url = 'http://127.0.0.1:{port}/sse'"),
            _ => format!("url = 'http://127.0.0.1:{port}/mcp'"),
        };
        let process = match transport {
            STDIO => None,
            _ => Some(listen(&command, port).await),
        };
        Sample {
            keys,
            _process: process,
        }
    }

    fn command(self) -> Vec<String> {
        let home = cache().join("mcp-sdks");
        assert!(home.exists(), "run tests/setup/mcp-sdks first");
        let home = home.display().to_string();
        let script =
            |name: &str| format!("{}/tests/tools/mcp/servers/{name}", repository().display());
        match self {
            Self::Python("2") => vec![installed("venv/bin/python"), script("python_2.py")],
            Self::Python(release) => vec![
                format!("{home}/{release}/bin/python"),
                script("python_1.py"),
            ],
            Self::TypeScript(release) => vec![
                "node".into(),
                script("typescript.mjs"),
                home,
                release.into(),
            ],
        }
    }
}

async fn is_usable(sdk: Sdk, transports: [&str; 2]) {
    let stage = Stage::new().await;
    for transport in transports {
        let server = sdk.serve(transport).await;
        let agent = format!(
            "tools = ['s__width']\n[mcp.s]\neffect = 'read'\n{}",
            server.keys
        );
        let daemon = stage.project("", &agent).serve().await;
        let steps = json!([["s__width", { "span": [3, 8] }], ["s__width", { "span": [1, 2] }]]);
        assert_eq!(
            daemon.perform(steps).await,
            ["worked: width 5", "worked: width 1"],
            "{sdk:?} over {transport}"
        );
    }
}

/// It crashes on the stateless revision's first request.
#[tokio::test]
async fn python_1_2() {
    is_usable(Sdk::Python("1.2.0"), [STDIO, SSE]).await;
}

/// It redirects `/mcp` to `/mcp/`.
#[tokio::test]
async fn python_1_9() {
    is_usable(Sdk::Python("1.9.4"), [STDIO, HTTP]).await;
}

#[tokio::test]
async fn python_1_30() {
    is_usable(Sdk::Python("1.30.0"), [SSE, HTTP]).await;
}

#[tokio::test]
async fn python_2() {
    is_usable(NEWEST_PYTHON, [STDIO, HTTP]).await;
}

#[tokio::test]
async fn typescript_1_0() {
    is_usable(Sdk::TypeScript("1.0.4"), [STDIO, SSE]).await;
}

/// Its schemas are in draft 7.
#[tokio::test]
async fn typescript_1_12() {
    is_usable(Sdk::TypeScript("1.12.3"), [STDIO, HTTP]).await;
}

#[tokio::test]
async fn typescript_1_32() {
    is_usable(Sdk::TypeScript("1.32.3"), [SSE, HTTP]).await;
}

#[tokio::test]
async fn typescript_2() {
    is_usable(Sdk::TypeScript("2.6.0"), [STDIO, HTTP]).await;
}
