//! Works out a command's files, variables, network and limits from the settings.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nightdesk_host::workspace::Workspace;

use super::paths::{Paths, TMP};
use super::plan::{Confinement, Plan, Quota};
use super::scratch::Scratch;
use super::toolchains::Toolchains;
use super::{Grants, Sandbox};

impl Sandbox {
    /// A plan that lacks only its command.
    pub(super) fn plan(
        &self,
        confinement: Confinement,
        at: &Workspace,
        grants: Grants,
    ) -> Result<Plan> {
        let root = at.path().context("cannot make the workspace")?;
        let own_files = at.link_own_files().context("cannot link the run's files")?;
        let scratch = at.scratch().and_then(|root| Scratch::make(&root));
        let scratch = scratch.context("cannot make the run's temporary folder")?;

        let writable = [&grants.writable[..], &own_files, &[root.to_owned()]].concat();
        let toolchains = Toolchains::on_path(&[&writable[..], &self.hidden].concat());
        let mut readable = [
            &grants.readable[..],
            std::slice::from_ref(&scratch.git_config),
        ]
        .concat();
        readable.extend(toolchains.readable.iter().cloned());
        let mut paths = Paths::granting(&readable, &writable, &self.hidden);
        let workspace = root.canonicalize()?;
        for folder in [&workspace, &scratch.tmp, &scratch.home] {
            paths.add_own(folder.clone());
        }
        paths.listable.extend(toolchains.listable.iter().cloned());
        if confinement == Confinement::Namespaces {
            paths.add_namespaced();
            paths.private.push(scratch.tmp.clone());
        }

        let has_own_tmp = paths.private.iter().any(|path| path == TMP);
        let tmp = if has_own_tmp {
            TMP.as_ref()
        } else {
            &*scratch.tmp
        };
        let mut env = vec![("TMPDIR".to_owned(), tmp.display().to_string())];
        if confinement != Confinement::None {
            env.extend(variables(&workspace, &scratch, &paths, toolchains)?);
        }
        let (network, network_key) = match grants.network {
            true => (self.network.and(&self.setup_network), "setup_network"),
            false => (self.network.clone(), "network"),
        };
        Ok(Plan {
            arguments: Vec::new(),
            input: String::new(),
            workspace,
            scratch,
            env: [env, grants.env].concat(),
            confinement,
            paths,
            network,
            network_key: format!("sandbox.{network_key}"),
            quota: Quota {
                time: grants.time.unwrap_or(self.quota.time),
                is_time_configured: grants.time.is_none(),
                ..self.quota
            },
        })
    }
}

fn variables(
    workspace: &Path,
    scratch: &Scratch,
    paths: &Paths,
    toolchains: Toolchains,
) -> Result<Vec<(String, String)>> {
    // A shell would pick a program that it cannot run over a later one that it can.
    let is_usable = |folder: &PathBuf| {
        toolchains.search.contains(folder)
            || folder.canonicalize().is_ok_and(|it| paths.can_read(&it))
    };
    let search = env::var_os("PATH").unwrap_or_default();
    let search = env::split_paths(&search).filter(is_usable);
    let search = env::join_paths(search.chain(["/usr/bin".into(), "/bin".into()]))?;
    let home = Some(workspace.join(Workspace::HOME)).filter(|home| home.is_dir());
    let own = [
        ("PATH", search.into()),
        ("HOME", home.unwrap_or_else(|| scratch.home.clone())),
        ("GIT_CONFIG_SYSTEM", scratch.git_config.clone()),
    ];
    let own = own.map(|(name, path)| (name.to_owned(), path.display().to_string()));
    Ok([&own[..], &toolchains.env].concat())
}
