//! Mail as a person's program and the receiving server would write it.

pub const DESK: &str = "desk@example.test";
pub const ANN: &str = "ann@example.test";
pub const SERVER: &str = "mx.example.test";

#[derive(Clone)]
pub struct Letter {
    headers: Vec<(String, String)>,
    body: String,
}

impl Letter {
    /// Authenticated, and with a Message-ID made from its subject.
    pub fn from(sender: &str, subject: &str) -> Self {
        let domain = sender.rsplit('@').next().unwrap().trim_end_matches('>');
        let id = subject.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let blank = Self {
            headers: Vec::new(),
            body: "Hello".to_owned(),
        };
        blank
            .verdict(&format!("{SERVER}; dmarc=pass header.from={domain}"))
            .with("From", sender)
            .with("To", DESK)
            .with("Subject", subject)
            .with("Message-ID", &format!("<{id}@example.test>"))
    }

    /// Sets a header in the place of any with that name.
    pub fn with(self, name: &str, value: &str) -> Self {
        self.without(name).adding(name, value)
    }

    /// Adds a header at the bottom.
    pub fn adding(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(other, _)| other != name);
        self
    }

    pub fn verdict(self, results: &str) -> Self {
        self.with("Authentication-Results", results)
    }

    pub fn answering(self, id: &str) -> Self {
        self.with("In-Reply-To", &format!("<{id}>"))
    }

    pub fn saying(mut self, body: &str) -> Self {
        body.clone_into(&mut self.body);
        self
    }

    /// Each part is its headers, an empty line and its body.
    pub fn parts(self, parts: &[impl AsRef<str>]) -> Self {
        let parts = parts
            .iter()
            .map(|part| format!("--cut\n{}\n", part.as_ref()));
        self.with("Content-Type", "multipart/mixed; boundary=cut")
            .saying(&(parts.collect::<String>() + "--cut--"))
    }

    pub fn text(&self) -> String {
        let lines = self
            .headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\n"));
        format!("{}\n{}\n", lines.collect::<String>(), self.body).replace('\n', "\r\n")
    }
}
