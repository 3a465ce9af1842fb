/// Something wrong or doubtful in the configuration, at a path of keys.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    pub severity: Severity,
    pub path: Vec<String>,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

/// Collects problems below one key, so that a check need not know where its table is in the file.
pub struct Problems<'a> {
    path: Vec<String>,
    found: &'a mut Vec<Problem>,
}

impl<'a> Problems<'a> {
    pub fn new(found: &'a mut Vec<Problem>) -> Self {
        Self {
            path: Vec::new(),
            found,
        }
    }

    /// One level down: a key, or an index in a list.
    pub fn at(&mut self, key: impl ToString) -> Problems<'_> {
        self.at_path(&[key.to_string()])
    }

    pub fn at_path(&mut self, keys: &[String]) -> Problems<'_> {
        Problems {
            path: [&self.path, keys].concat(),
            found: self.found,
        }
    }

    pub fn error(&mut self, message: impl ToString) {
        self.add(Severity::Error, message.to_string());
    }

    pub fn warning(&mut self, message: impl ToString) {
        self.add(Severity::Warning, message.to_string());
    }

    /// Reports `name` unless it is among the `known` ones; `what` is a noun such as "channel".
    pub fn require_known(&mut self, what: &str, name: &str, known: &[impl AsRef<str>]) {
        if !known.iter().any(|valid| valid.as_ref() == name) {
            self.error(format!(
                "unknown {what} `{name}`; {}",
                suggestion(name, known)
            ));
        }
    }

    fn add(&mut self, severity: Severity, message: String) {
        self.found.push(Problem {
            severity,
            path: self.path.clone(),
            message,
        });
    }
}

/// Points from a wrong name to the nearest valid one.
pub fn suggestion(wrong: &str, known: &[impl AsRef<str>]) -> String {
    let likeness = |name: &str| strsim::normalized_damerau_levenshtein(wrong, name);
    let names: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let nearest = names
        .iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest {
        None => "none is defined".to_owned(),
        Some(name) if likeness(name) >= 0.5 => format!("did you mean `{name}`?"),
        Some(_) => format!("expected one of `{}`", names.join("`, `")),
    }
}

/// The known name that `wrong` is most likely a slip for, if it is that close to one.
pub fn misspelt<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let wrong = wrong.to_lowercase();
    let likeness =
        |name: &str| strsim::normalized_damerau_levenshtein(&wrong, &name.to_lowercase());
    let close = known.into_iter().filter(|name| likeness(name) >= 0.75);
    close.max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
