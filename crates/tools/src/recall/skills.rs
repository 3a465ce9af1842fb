//! Skills in the Agent Skills format. They are read afresh each time, so an edit applies at once.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use cap_std::ambient_authority;
use cap_std::fs::Dir;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::problems::suggestion;
use nightdesk_core::text::{decode, excerpt};
use nightdesk_core::tool::{Output, Reach, SideEffect, ToolError, ToolPolicy, spec_for};
use nightdesk_host::task;
use nightdesk_host::tool::{Call, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use walkdir::WalkDir;

use super::knowledge::is_hidden;

pub const TOOL: &str = nightdesk_core::run::LOAD_SKILL;
const MANIFEST: &str = "SKILL.md";
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;
const MAX_LISTED_FILES: usize = 100;

pub struct Skills {
    spec: ToolSpec,
    roots: Vec<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// The skill's name.
    name: String,
    /// One of its further files, to read that instead of its instructions.
    file: Option<String>,
}

#[derive(Deserialize)]
struct FrontMatter {
    name: String,
    description: String,
}

struct Skill {
    folder: PathBuf,
    description: String,
    body: String,
}

/// One broken skill does not take the others with it.
#[derive(Default)]
struct Found {
    skills: BTreeMap<String, Skill>,
    faults: Vec<String>,
}

impl Skills {
    pub fn new(roots: Vec<PathBuf>) -> Self {
        let spec = spec_for::<Arguments>(TOOL, "Read the instructions of one of your skills.");
        Self { spec, roots }
    }

    /// Names and descriptions, for the prompt.
    pub async fn catalogue(&self) -> Result<String> {
        let Found { skills, faults } = self.find().await?;
        for fault in faults {
            tracing::warn!("a skill is left out: {fault}");
        }
        let line = |(name, skill): (&String, &Skill)| format!("\n- {name}: {}", skill.description);
        let lines: String = skills.iter().map(line).collect();
        if lines.is_empty() {
            return Ok(lines);
        }
        Ok(format!(
            "You have these skills. When one fits the task, read it with {TOOL} first.{lines}"
        ))
    }

    pub async fn probe(&self) -> Result<()> {
        let Found { skills, faults } = self.find().await?;
        ensure!(faults.is_empty(), "{}", faults.join("; "));
        ensure!(!skills.is_empty(), "no folder in `skills` has a {MANIFEST}");
        Ok(())
    }

    async fn find(&self) -> Result<Found> {
        let roots = self.roots.clone();
        let search = move || {
            let mut found = Found::default();
            // A root is one skill, or a folder of them.
            let walk = |root| WalkDir::new(root).max_depth(1).sort_by_file_name();
            for entry in roots.iter().flat_map(walk) {
                let added = entry
                    .map_err(Into::into)
                    .and_then(|entry| found.add(entry.path()));
                found
                    .faults
                    .extend(added.err().map(|error| format!("{error:#}")));
            }
            found
        };
        Ok(task::spawn_blocking(search).await?)
    }

    async fn load(&self, Arguments { name, file }: Arguments) -> Result<String> {
        let mut skills = self.find().await?.skills;
        let Some(skill) = skills.remove(&name) else {
            let known: Vec<_> = skills.keys().collect();
            bail!("there is no such skill; {}", suggestion(&name, &known));
        };
        let load = move || match file.filter(|file| !file.is_empty()) {
            Some(file) => {
                read(&skill.folder, &file).context("name one of the files that the skill lists")
            }
            None => Ok(skill.instructions()),
        };
        task::spawn_blocking(load).await?
    }
}

impl Found {
    fn add(&mut self, folder: &Path) -> Result<()> {
        let manifest = folder.join(MANIFEST);
        if fs::metadata(&manifest).is_ok() {
            let (name, skill) =
                Skill::read(folder).with_context(|| manifest.display().to_string())?;
            ensure!(
                !self.skills.contains_key(&name),
                "{}: another skill is named {name}",
                manifest.display()
            );
            self.skills.insert(name, skill);
        }
        Ok(())
    }
}

impl Skill {
    fn read(folder: &Path) -> Result<(String, Self)> {
        let text = read(folder, MANIFEST)?;
        let mut lines = text.trim_start().lines();
        let is_fence = |line: &str| line.trim_end() == "---";
        ensure!(
            lines.next().is_some_and(is_fence) && lines.clone().any(is_fence),
            "it must begin with `name` and `description` between two lines of ---"
        );
        let front: Vec<_> = lines.by_ref().take_while(|line| !is_fence(line)).collect();
        let FrontMatter { name, description } = serde_saphyr::from_str(&front.join("\n"))?;
        let skill = Self {
            folder: folder.to_owned(),
            description: excerpt(&description, MAX_DESCRIPTION_CHARS),
            body: lines.collect::<Vec<_>>().join("\n").trim().to_owned(),
        };
        let name = excerpt(&name, MAX_NAME_CHARS);
        ensure!(
            !name.is_empty() && !skill.description.is_empty(),
            "`name` and `description` must not be empty"
        );
        Ok((name, skill))
    }

    fn instructions(self) -> String {
        let walk = WalkDir::new(&self.folder).sort_by_file_name().into_iter();
        let files = walk.filter_entry(|entry| !is_hidden(entry)).flatten();
        let names: Vec<_> = files
            .filter(|entry| entry.file_type().is_file())
            .filter_map(|entry| {
                Some(
                    entry
                        .path()
                        .strip_prefix(&self.folder)
                        .ok()?
                        .display()
                        .to_string(),
                )
            })
            .filter(|name| name != MANIFEST)
            .take(MAX_LISTED_FILES)
            .collect();
        if names.is_empty() {
            return self.body;
        }
        format!(
            "{}\n\nFurther files, which {TOOL} reads with `file`: {}",
            self.body,
            names.join(", ")
        )
    }
}

/// No path or link leads out of `folder`.
fn read(folder: &Path, file: &str) -> Result<String> {
    let file = Dir::open_ambient_dir(folder, ambient_authority())?.open(file)?;
    ensure!(
        file.metadata()?.len() <= MAX_FILE_BYTES,
        "the file is larger than 1 MiB"
    );
    let mut content = Vec::new();
    file.take(MAX_FILE_BYTES).read_to_end(&mut content)?;
    Ok(decode(&content)
        .context("the file is not UTF-8 text")?
        .into_owned())
}

#[async_trait]
impl Tool for Skills {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::new(SideEffect::Read, Reach::Outside)
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let loaded = self.load(call.parse()?).await;
        loaded
            .map(Output::trusted)
            .map_err(|error| ToolError::failed(format!("Not loaded: {error:#}")))
    }
}
