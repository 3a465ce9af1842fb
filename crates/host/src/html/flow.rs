//! The lines of a page or of one table cell.

const MAX_QUOTE_DEPTH: usize = 8;

#[derive(Default)]
pub struct Flow {
    text: String,
    line: String,
    quote_depth: usize,
    /// Of the flows around it, which add their own marks later.
    outer_quote_depth: usize,
    /// Whether it holds a quote or a table, which would be hard to read on one line.
    pub has_structure: bool,
}

impl Flow {
    /// For a cell of a table in this flow.
    pub fn inner(&self) -> Self {
        Self {
            outer_quote_depth: self.outer_quote_depth + self.quote_depth,
            ..Self::default()
        }
    }

    pub fn line(&self) -> &str {
        &self.line
    }

    /// Each stretch of white space becomes one space.
    pub fn words(&mut self, text: &str) {
        for character in text.chars() {
            match character {
                '\u{a0}' => self.line.push(' '),
                _ if !character.is_ascii_whitespace() => self.line.push(character),
                _ if self.line.is_empty() || self.line.ends_with(' ') => {}
                _ => self.line.push(' '),
            }
        }
    }

    pub fn verbatim(&mut self, text: &str) {
        for character in text.chars() {
            match character {
                '\n' => self.break_line(),
                '\u{a0}' => self.line.push(' '),
                _ => self.line.push(character),
            }
        }
    }

    /// Adds a mark to the last word, before any space that follows it.
    pub fn attach(&mut self, mark: &str) {
        self.line.insert_str(self.line.trim_end().len(), mark);
    }

    pub fn break_line(&mut self) {
        let room = MAX_QUOTE_DEPTH.saturating_sub(self.outer_quote_depth);
        let line = "> ".repeat(self.quote_depth.min(room)) + &std::mem::take(&mut self.line);
        let line = line.trim_end();
        if !(line.is_empty() && (self.text.is_empty() || self.text.ends_with("\n\n"))) {
            self.text.extend([line, "\n"]);
        }
    }

    pub fn end_line(&mut self) {
        if !self.line.is_empty() {
            self.break_line();
        }
    }

    pub fn end_paragraph(&mut self) {
        self.end_line();
        if self.quote_depth == 0 {
            self.break_line();
        }
    }

    pub fn quote(&mut self, opens: bool) {
        self.end_line();
        self.has_structure = true;
        self.quote_depth = (self.quote_depth).saturating_add_signed(if opens { 1 } else { -1 });
    }

    pub fn finish(mut self) -> String {
        self.end_line();
        self.text.truncate(self.text.trim_end().len());
        self.text
    }
}
