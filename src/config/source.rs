//! TOML text as a JSON value that remembers its lines.

use std::collections::HashMap;

use serde_json::{Number, Value};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub struct Source {
    pub value: Value,
    pub lines: Lines,
    /// Mistakes of syntax, each with its line.
    pub errors: Vec<(usize, String)>,
}

pub struct Lines {
    /// The offset of each line break.
    breaks: Vec<usize>,
    by_path: HashMap<Vec<String>, usize>,
}

impl Lines {
    /// For a key that is missing, the line of the nearest table around it.
    pub fn of(&self, path: &[String]) -> Option<usize> {
        (1..=path.len())
            .rev()
            .find_map(|depth| self.by_path.get(&path[..depth]).copied())
    }

    fn at(&self, offset: usize) -> usize {
        1 + self.breaks.partition_point(|end| *end < offset)
    }
}

impl Source {
    pub fn parse(text: &str) -> Self {
        let (table, errors) = DeTable::parse_recoverable(text);
        let mut source = Self {
            value: Value::Null,
            lines: Lines {
                breaks: text.match_indices('\n').map(|(offset, _)| offset).collect(),
                by_path: HashMap::new(),
            },
            errors: Vec::new(),
        };
        for error in errors {
            let line = source.lines.at(error.span().map_or(0, |span| span.start));
            source.errors.push((line, error.message().to_owned()));
        }
        source.errors.sort();
        source.errors.dedup_by_key(|(line, _)| *line);
        source.value = source.table(table.get_ref(), &[]);
        source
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
        let line = self.lines.at(offset);
        self.lines.by_path.insert(path.clone(), line);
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
