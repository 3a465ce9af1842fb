//! TOML text as a JSON value that remembers its lines.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub struct Source {
    pub value: Value,
    pub places: Places,
    /// Mistakes of syntax, each with its line.
    pub errors: Vec<(usize, String)>,
    file: Arc<ConfigFile>,
    /// The offset of each line break.
    breaks: Vec<usize>,
}

#[derive(Debug, PartialEq)]
pub struct ConfigFile {
    /// As a person would type it here.
    pub shown: PathBuf,
    /// In a folder that has no link and no `..` in its path.
    pub absolute: PathBuf,
    pub is_included: bool,
}

impl ConfigFile {
    pub fn folder(&self) -> &Path {
        self.absolute.parent().unwrap_or(Path::new("/"))
    }
}

#[derive(Clone)]
pub struct Place {
    pub file: Arc<ConfigFile>,
    pub line: usize,
}

/// Where each key is written.
#[derive(Default)]
pub struct Places(BTreeMap<Vec<String>, Place>);

impl Places {
    /// For a key that is missing, the place of the nearest table around it.
    pub fn of(&self, path: &[String]) -> Option<&Place> {
        (1..=path.len())
            .rev()
            .find_map(|depth| self.0.get(&path[..depth]))
    }

    /// Those at `from` and below it, moved to `to`.
    pub fn copy(&self, from: &[String], to: &[String]) -> Self {
        let later = self.0.range(from.to_vec()..);
        let below = later.map_while(|(path, place)| Some((path.strip_prefix(from)?, place)));
        Self(
            below
                .map(|(rest, place)| ([to, rest].concat(), place.clone()))
                .collect(),
        )
    }

    /// A key that has a place keeps it.
    pub fn add(&mut self, more: Self) {
        for (path, place) in more.0 {
            self.0.entry(path).or_insert(place);
        }
    }
}

impl Source {
    pub fn parse(text: &str, file: Arc<ConfigFile>) -> Self {
        let (table, errors) = DeTable::parse_recoverable(text);
        let mut source = Self {
            value: Value::Null,
            places: Places::default(),
            errors: Vec::new(),
            breaks: text.match_indices('\n').map(|(offset, _)| offset).collect(),
            file,
        };
        for error in errors {
            let line = source.line_at(error.span().map_or(0, |span| span.start));
            source.errors.push((line, error.message().to_owned()));
        }
        source.errors.sort();
        source.errors.dedup_by_key(|(line, _)| *line);
        source.value = source.table(table.get_ref(), &[]);
        source
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.breaks.partition_point(|end| *end < offset)
    }

    fn table(&mut self, table: &DeTable, path: &[String]) -> Value {
        let field = |(key, value): (&Spanned<_>, _)| {
            let name = format!("{}", key.get_ref());
            let value = self.child(value, path, name.clone(), key.span().start);
            (name, value)
        };
        Value::Object(table.iter().map(field).collect())
    }

    fn child(
        &mut self,
        value: &Spanned<DeValue>,
        parent: &[String],
        key: String,
        offset: usize,
    ) -> Value {
        let path = [parent, &[key]].concat();
        let (line, file) = (self.line_at(offset), self.file.clone());
        self.places.0.insert(path.clone(), Place { file, line });
        let number = match value.get_ref() {
            DeValue::String(text) => return text.replace("\r\n", "\n").into(),
            DeValue::Boolean(answer) => return (*answer).into(),
            DeValue::Datetime(time) => return time.to_string().into(),
            DeValue::Table(table) => return self.table(table, &path),
            DeValue::Array(items) => {
                let item = |(index, item): (usize, &Spanned<_>)| {
                    self.child(item, &path, index.to_string(), item.span().start)
                };
                return items.iter().enumerate().map(item).collect();
            }
            DeValue::Integer(digits) => i64::from_str_radix(digits.as_str(), digits.radix())
                .ok()
                .map(Number::from),
            DeValue::Float(digits) => digits.as_str().parse().ok().and_then(Number::from_f64),
        };
        if number.is_none() {
            self.errors
                .push((line, "the number is out of range".to_owned()));
        }
        number.map_or(Value::Null, Value::Number)
    }
}
