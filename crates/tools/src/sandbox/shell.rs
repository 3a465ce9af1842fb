//! The `shell` tool.

use std::path::Path;
use std::sync::Arc;

use anyhow::ensure;
use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::tool::{
    Extent, Lifespan, Output, Reader, SideEffect, ToolError, ToolPolicy, spec_for,
};
use nightdesk_core::units::Period;
use nightdesk_host::process::ProcessError;
use nightdesk_host::tool::{Call, Tool, Toolset};
use nightdesk_host::workspace::Workspace;
use schemars::JsonSchema;
use serde::Deserialize;

use super::network::Network;
use super::plan::Confinement;
use super::{GRACE, Grants, Sandbox};

pub const NAME: &str = "shell";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A shell command line, or a whole script.
    command: String,
}

#[derive(Clone)]
pub struct Shell(Arc<(Sandbox, ToolSpec)>);

impl Shell {
    pub fn new(sandbox: Sandbox) -> Self {
        let network = match &sandbox.network {
            Network::Unrestricted => String::new(),
            network if network.is_closed() => ", and has no network but its own loopback".into(),
            Network::Hosts(hosts) => format!(
                ", and reaches only these hosts, through $HTTPS_PROXY: {}",
                hosts.join(", ")
            ),
        };
        let bounds = match sandbox.confinement {
            Confinement::None => String::new(),
            _ => format!(" It can write only there and in $TMPDIR{network}."),
        };
        let description = format!(
            "Run a command in the workspace, to compute, run code or test.{bounds} Files last \
             between calls, and processes do not. It is stopped after {}.",
            Period(sandbox.quota.time)
        );
        Self(Arc::new((
            sandbox,
            spec_for::<Arguments>(NAME, &description),
        )))
    }

    fn sandbox(&self) -> &Sandbox {
        &self.0.0
    }
}

fn script(command: &str) -> [String; 3] {
    let shell = if Path::new("/bin/bash").exists() {
        "/bin/bash"
    } else {
        "/bin/sh"
    };
    // One stream keeps errors beside the output that they belong to.
    [shell.into(), "-c".into(), format!("exec 2>&1; {command}")]
}

#[async_trait]
impl Tool for Shell {
    fn spec(&self) -> &ToolSpec {
        &self.0.1
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy {
            timeout: self.sandbox().quota.time + GRACE,
            ..ToolPolicy::new(SideEffect::Once, self.sandbox().reach)
        }
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let (sandbox, Arguments { command }) = (self.sandbox(), call.parse()?);
        let output = |text: String| Output {
            untrusted: !sandbox.network.is_closed(),
            ..Output::trusted(text)
        };
        let finished = sandbox
            .run(&script(&command), &call.run.workspace, &Grants::default())
            .await
            .map_err(|error| match error.downcast_ref::<ProcessError>() {
                Some(cause) if cause.is_shortage() => ToolError::Shortage(cause.to_string()),
                _ => ToolError::Failed(output(format!("Cannot run it: {error:#}"))),
            })?;
        let text = finished.output();
        let extent = match finished.stdout.left_out() {
            0 => Extent::Whole,
            bytes => Extent::Partial(format!("{bytes} bytes in its middle were not kept")),
        };
        match finished.status {
            status if !status.success() => {
                let text = format!("{}\n[{status}]", text.trim_end());
                let output = output(text.trim_start_matches('\n').to_owned());
                Err(ToolError::Failed(output))
            }
            _ if text.is_empty() && call.run.reader != Reader::Workflow => {
                Ok(output("[It succeeded without output.]".to_owned()))
            }
            _ => Ok(Output {
                extent,
                ..output(text)
            }),
        }
    }
}

#[async_trait]
impl Toolset for Shell {
    async fn tools(&self) -> anyhow::Result<Vec<Arc<dyn Tool>>> {
        Ok(vec![Arc::new(self.clone())])
    }

    async fn probe(&self) -> anyhow::Result<()> {
        let grants = &self.sandbox().grants;
        for path in grants.readable.iter().chain(&grants.writable) {
            ensure!(
                path.exists(),
                "the sandbox is given {}, which does not exist",
                path.display()
            );
        }
        let folder = tempfile::tempdir()?;
        let workspace = Workspace::new(folder.path().join("trial"), Lifespan::PerRun);
        let trial = script(": > trial && chmod 600 trial");
        let finished = self
            .sandbox()
            .run(&trial, &workspace, &Grants::default())
            .await?;
        ensure!(
            finished.status.success(),
            "a trial command failed in the sandbox: {} {}",
            finished.complaint(),
            finished.stdout.text().trim()
        );
        Ok(())
    }
}
