//! Reads a config file and those that it includes, as one value.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::MatchOptions;
use nightdesk_core::text::decode;
use serde_json::{Map, Value};

use super::Finding;
use super::source::{ConfigFile, Place, Places, Source};

/// An entry of `include`, made absolute.
#[derive(Clone, Debug)]
pub struct Pattern(String);

impl Pattern {
    fn new(folder: &Path, written: &str) -> Self {
        let folder = glob::Pattern::escape(&folder.to_string_lossy());
        Self(Path::new(&folder).join(written).display().to_string())
    }

    pub fn as_path(&self) -> &Path {
        Path::new(&self.0)
    }

    /// In the order of their names. A wildcard passes over hidden files, such as an editor's.
    pub fn files(&self) -> Result<Vec<PathBuf>, String> {
        let options = MatchOptions {
            require_literal_leading_dot: true,
            ..MatchOptions::new()
        };
        let found = glob::glob_with(&self.0, options).map_err(|error| error.msg)?;
        let found = found.map(|path| absolute(&path.map_err(|error| error.to_string())?));
        found
            .filter(|path| !path.as_ref().is_ok_and(|it| it.is_dir()))
            .collect()
    }
}

#[derive(Default)]
pub struct Merged {
    pub tables: Map<String, Value>,
    pub places: Places,
    /// The first is the one that was named.
    pub files: Vec<PathBuf>,
    pub patterns: Vec<Pattern>,
}

pub fn read(file: &Path, schema: &Value) -> Result<Merged, Vec<Finding>> {
    match read_despite_errors(file, schema)? {
        (merged, errors) if errors.is_empty() => Ok(merged),
        (_, errors) => Err(errors),
    }
}

/// As much as can be made out, and what is wrong with the rest.
pub fn read_despite_errors(
    file: &Path,
    schema: &Value,
) -> Result<(Merged, Vec<Finding>), Vec<Finding>> {
    let main = match file.metadata().map_err(|error| error.kind()) {
        Err(ErrorKind::NotFound) => {
            Err("there is no such file; `nightdesk init` writes one".to_owned())
        }
        _ => absolute(file),
    };
    let main = Arc::new(ConfigFile {
        shown: file.to_owned(),
        absolute: main.map_err(|why| vec![Finding::error(file, None, why)])?,
        is_included: false,
    });
    let mut reader = Reader {
        schema,
        main: main.clone(),
        merged: Merged::default(),
        errors: Vec::new(),
    };
    reader.add(&main);
    Ok((reader.merged, reader.errors))
}

struct Reader<'a> {
    schema: &'a Value,
    main: Arc<ConfigFile>,
    merged: Merged,
    errors: Vec<Finding>,
}

impl Reader<'_> {
    fn add(&mut self, file: &Arc<ConfigFile>) {
        self.merged.files.push(file.absolute.clone());
        let source = match text_of(&file.absolute) {
            Ok(text) => Source::parse(&text, file.clone()),
            Err(why) => return self.errors.push(Finding::error(&file.shown, None, why)),
        };
        let error = |(line, why)| Finding::error(&file.shown, Some(line), why);
        self.errors.extend(source.errors.into_iter().map(error));
        let Value::Object(mut tables) = source.value else {
            return;
        };
        let include = tables.shift_remove("include");
        for (section, table) in tables {
            self.merge(section, table, &source.places);
        }
        let place = source.places.of(&["include".to_owned()]).cloned();
        self.merged.places.add(source.places);
        if let Some((include, place)) = include.zip(place)
            && let Err(why) = self.include(include, &place)
        {
            (self.errors).push(Finding::error(&file.shown, Some(place.line), why));
        }
    }

    fn merge(&mut self, section: String, table: Value, places: &Places) {
        let has_names = self.schema["properties"][&section]["additionalProperties"].is_object();
        let mut repeated = Vec::new();
        match (self.merged.tables.get_mut(&section), table) {
            (None, table) => _ = self.merged.tables.insert(section, table),
            (Some(Value::Object(known)), Value::Object(more)) if has_names => {
                for (name, table) in more {
                    if known.insert(name.clone(), table).is_some() {
                        repeated.push(vec![section.clone(), name]);
                    }
                }
            }
            _ => repeated.push(vec![section]),
        }
        for path in repeated {
            if let Some((first, again)) = self.merged.places.of(&path).zip(places.of(&path)) {
                let (name, file) = (path.join("."), first.file.shown.display());
                let why = format!("`{name}` is defined already, at {file}:{}", first.line);
                (self.errors).push(Finding::error(&again.file.shown, Some(again.line), why));
            }
        }
    }

    /// A file that is named twice, or that includes its includer, is read once.
    fn include(&mut self, list: Value, place: &Place) -> Result<(), String> {
        let list: Vec<String> = serde_json::from_value(list)
            .map_err(|_| r#"`include` is a list of paths, such as ["conf.d/*.toml"]"#)?;
        for written in list {
            let pattern = Pattern::new(place.file.folder(), &written);
            let cannot = |why: &str| format!("cannot include `{written}`: {why}");
            let files = pattern.files().map_err(|why| cannot(&why))?;
            // A folder may be empty, but one that is missing is a slip of the pen.
            let steps = Path::new(&written).iter();
            let is_fixed = |step: &&_| !Path::new(step).to_string_lossy().contains(['*', '?', '[']);
            let fixed = place
                .file
                .folder()
                .join(PathBuf::from_iter(steps.take_while(is_fixed)));
            if files.is_empty() && fixed == place.file.folder().join(&written) {
                return Err(cannot("there is no such file"));
            }
            if files.is_empty() {
                std::fs::read_dir(&fixed).map_err(|error| cannot(&error.to_string()))?;
            }
            self.merged.patterns.push(pattern);
            for absolute in files {
                if !self.merged.files.contains(&absolute) {
                    let own = absolute
                        .strip_prefix(self.main.folder())
                        .unwrap_or(&absolute);
                    self.add(&Arc::new(ConfigFile {
                        shown: self.main.shown.with_file_name(own),
                        absolute,
                        is_included: true,
                    }));
                }
            }
        }
        Ok(())
    }
}

pub fn text_of(file: &Path) -> Result<String, String> {
    let bytes = std::fs::read(file).map_err(|error| format!("cannot read it: {error}"))?;
    let text = decode(&bytes).ok_or("it is not UTF-8; save it in that encoding")?;
    Ok(text.into_owned())
}

/// A file that is a link stays one, so that its paths start where the link is.
fn absolute(file: &Path) -> Result<PathBuf, String> {
    let folder = file
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new(".")).canonicalize();
    let folder = folder.map_err(|error| format!("cannot read it: {error}"))?;
    Ok(folder.join(file.file_name().unwrap_or_default()))
}
