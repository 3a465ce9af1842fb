//! The zip archive that an Office file is, and the relationships between its parts.

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use nightdesk_tools::documents::{Unreadable, limits};
use roxmltree::Node;
use zip::ZipArchive;

use super::xml;

pub struct Package<'a> {
    archive: ZipArchive<Cursor<&'a [u8]>>,
    /// Names ignore case, so these are in lower case.
    indexes: BTreeMap<String, usize>,
}

/// What one part refers to, by id.
pub struct Relationships(BTreeMap<String, Relationship>);

struct Relationship {
    /// The last word of its type, such as `footer`.
    kind: String,
    /// A part's name, or an address outside.
    target: String,
}

impl<'a> Package<'a> {
    pub fn open(content: &'a [u8]) -> Result<Self> {
        let mut archive = ZipArchive::new(Cursor::new(content))?;
        let (mut indexes, mut unpacked) = (BTreeMap::new(), 0_usize);
        for index in 0..archive.len() {
            let entry = archive.by_index_raw(index)?;
            let name = String::from_utf8_lossy(entry.name_raw())
                .to_lowercase()
                .replace('\\', "/");
            if entry.encrypted() {
                bail!(Unreadable::Password);
            }
            if name.ends_with(".xml") || name.ends_with(".bin") {
                unpacked = unpacked.saturating_add(entry.size() as usize);
            }
            indexes.insert(name, index);
        }
        Unreadable::past_bytes(limits::UNPACKED, "once unpacked", unpacked)?;
        Ok(Self { archive, indexes })
    }

    pub fn has(&self, name: &str) -> bool {
        self.indexes.contains_key(&name.to_lowercase())
    }

    pub fn part(&mut self, name: &str) -> Result<String> {
        let index = self.indexes.get(&name.to_lowercase());
        let entry = self
            .archive
            .by_index(*index.with_context(|| format!("{name} is missing"))?)?;
        let mut bytes = Vec::new();
        // The size that the archive states may be a lie.
        entry
            .take(limits::UNPACKED as u64 + 1)
            .read_to_end(&mut bytes)?;
        Unreadable::past_bytes(limits::UNPACKED, "once unpacked", bytes.len())?;
        let (text, charset, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        ensure!(!is_malformed, "{name} is not {}", charset.name());
        Ok(text.into_owned())
    }

    /// Empty if the part is absent.
    pub fn optional(&mut self, name: &str) -> Result<String> {
        match self.has(name) {
            true => self.part(name),
            false => Ok(String::new()),
        }
    }

    pub fn main_part(&mut self) -> Result<Option<String>> {
        let relationships = self.relationships("")?;
        let usual = [
            "word/document.xml",
            "ppt/presentation.xml",
            "xl/workbook.xml",
            "xl/workbook.bin",
        ];
        let mut candidates = relationships
            .of_kind("officeDocument")
            .into_iter()
            .chain(usual);
        Ok(candidates
            .find(|name| self.has(name))
            .map(str::to_lowercase))
    }

    pub fn relationships(&mut self, part: &str) -> Result<Relationships> {
        let (folder, file) = part.rsplit_once('/').unwrap_or(("", part));
        let text = self.optional(&resolve(folder, &format!("_rels/{file}.rels")))?;
        let mut found = BTreeMap::new();
        for node in xml::children(xml::parse(&text)?.root_element(), "Relationship") {
            let get = |name| xml::attribute(node, name).unwrap_or_default();
            let kind = get("Type")
                .rsplit('/')
                .next()
                .unwrap_or_default()
                .to_owned();
            let target = match get("TargetMode") {
                "External" => get("Target").to_owned(),
                _ => resolve(folder, get("Target")),
            };
            found.insert(get("Id").to_owned(), Relationship { kind, target });
        }
        Ok(Relationships(found))
    }
}

impl Relationships {
    pub fn of_kind(&self, kind: &str) -> Vec<&str> {
        let found = self.0.values().filter(|found| found.kind == kind);
        found.map(|found| found.target.as_str()).collect()
    }

    /// What an element's `r:id` names. It may have a plain `id` too, which means something else.
    pub fn target(&self, node: Node) -> Option<&str> {
        let id = node
            .attributes()
            .find(|found| found.name() == "id" && found.namespace().is_some())?;
        self.by_id(id.value())
    }

    pub fn by_id(&self, id: &str) -> Option<&str> {
        Some(&self.0.get(id)?.target)
    }
}

fn resolve(folder: &str, target: &str) -> String {
    let folder = if target.starts_with('/') { "" } else { folder };
    let mut steps = Vec::new();
    for step in folder.split('/').chain(target.split('/')) {
        match step {
            "" | "." => {}
            ".." => _ = steps.pop(),
            name => steps.push(name),
        }
    }
    steps.join("/")
}
