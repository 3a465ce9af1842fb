//! Marked-up text that knows where it may be cut. A span that crosses a cut is closed before it
//! and opened again after it, so each part stands alone.

use std::ops::Range;

use unicode_segmentation::UnicodeSegmentation;

/// A longer word may be cut.
const WORD_BYTES: usize = 32;
/// The most that a piece which cannot be cut may take, and the markers of all open spans together.
/// Twice this, with a word, must fit in the smallest limit.
pub const MAX_UNCUT_BYTES: usize = 600;
/// Deeper markers stay in the text, and are not repeated at a cut.
const MAX_SPANS: usize = 16;

/// The size of one message: 2,000 or more.
#[derive(Clone, Copy, Debug)]
pub enum Limit {
    Bytes(usize),
    /// Counted in UTF-16 units, as the strictest services do.
    Characters(usize),
}

impl Limit {
    pub fn fits(self, text: &str) -> bool {
        self.measure(text) <= self.size()
    }

    fn size(self) -> usize {
        let (Self::Bytes(size) | Self::Characters(size)) = self;
        size
    }

    fn measure(self, text: &str) -> usize {
        match self {
            Self::Bytes(_) => text.len(),
            Self::Characters(_) => text.encode_utf16().count(),
        }
    }
}

/// How a span is ended before a cut and begun again after it.
pub struct Span {
    pub reopen: String,
    pub close: String,
    /// Whether spaces at the start of its lines matter, as in a code block.
    pub keeps_indent: bool,
}

impl Span {
    pub fn inline(open: impl Into<String>, close: impl Into<String>) -> Self {
        Self {
            reopen: open.into(),
            close: close.into(),
            keeps_indent: false,
        }
    }

    fn bytes(&self) -> usize {
        self.reopen.len() + self.close.len()
    }
}

enum Role {
    Word,
    Space,
    Newline,
    Open(Box<Span>),
    Close,
}

struct Piece {
    range: Range<usize>,
    role: Role,
}

impl Piece {
    fn is_blank(&self) -> bool {
        matches!(self.role, Role::Space | Role::Newline)
    }

    fn apply<'a>(&'a self, open: &mut Vec<&'a Span>) {
        match &self.role {
            Role::Open(span) => open.push(span),
            Role::Close => _ = open.pop(),
            _ => {}
        }
    }
}

/// What lies at a possible cut, from the worst place to the best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    /// Between a marker and the text that it marks.
    Marker,
    None,
    Space,
    Line,
    Paragraph,
}

#[derive(Default)]
pub struct Layout {
    text: String,
    pieces: Vec<Piece>,
    /// Where each line but the first starts.
    lines: Vec<usize>,
    /// The size of each open span's markers.
    open: Vec<usize>,
}

impl Layout {
    pub fn text(&mut self, text: &str) {
        for grapheme in text.graphemes(true) {
            match grapheme {
                "\n" | "\r\n" | "\r" => self.push(grapheme, Role::Newline),
                _ if grapheme.trim().is_empty() => self.push(grapheme, Role::Space),
                _ if grapheme.len() <= WORD_BYTES * 2 => self.extend_word(grapheme),
                _ => (grapheme.chars()).for_each(|c| self.extend_word(c.encode_utf8(&mut [0; 4]))),
            }
        }
    }

    /// Text that is cut only if it is too long to keep whole.
    pub fn whole(&mut self, text: &str) {
        if text.len() <= MAX_UNCUT_BYTES {
            self.push(text, Role::Word);
        } else {
            self.text(text);
        }
    }

    /// Whether the span's markers leave a part enough room for text.
    pub fn has_room_for(&self, span: &Span) -> bool {
        self.open.len() < MAX_SPANS
            && self.open.iter().sum::<usize>() + span.bytes() <= MAX_UNCUT_BYTES
    }

    pub fn open(&mut self, marker: &str, span: Span) {
        self.open.push(span.bytes());
        self.push(marker, Role::Open(Box::new(span)));
    }

    pub fn close(&mut self, marker: &str) {
        self.open.pop();
        self.push(marker, Role::Close);
    }

    fn extend_word(&mut self, text: &str) {
        match self.pieces.last_mut() {
            Some(Piece {
                range,
                role: Role::Word,
            }) if range.len() < WORD_BYTES => {
                self.text.push_str(text);
                range.end = self.text.len();
            }
            _ => self.push(text, Role::Word),
        }
    }

    fn push(&mut self, text: &str, role: Role) {
        let range = self.text.len()..self.text.len() + text.len();
        let breaks = text.match_indices('\n');
        self.lines
            .extend(breaks.map(|(at, _)| range.start + at + 1));
        self.text.push_str(text);
        self.pieces.push(Piece { range, role });
    }

    /// Leaves out parts that would show nothing.
    pub fn parts(&self, limit: Limit) -> Vec<String> {
        let (mut parts, mut open, mut next) = (Vec::new(), Vec::new(), 0);
        while let Some(first) = self.start_of_part(next, &open, limit) {
            let pieces = &self.pieces[first..=self.end_of_part(first, open.clone(), limit)];
            let mut part = self.reopening(first, &open);
            for piece in pieces {
                part.push_str(&self.text[piece.range.clone()]);
                piece.apply(&mut open);
            }
            part.extend(open.iter().rev().map(|span| span.close.as_str()));
            if pieces.iter().any(|piece| matches!(piece.role, Role::Word)) {
                parts.push(part);
            }
            next = first + pieces.len();
        }
        parts
    }

    /// What a part begins with. The rest of a quoted line must not read as if it were not quoted.
    fn reopening(&self, first: usize, open: &[&Span]) -> String {
        let at = self.pieces[first].range.start;
        let begun = &self.lines[..self.lines.partition_point(|start| *start <= at)];
        let is_quoted = self.text[begun.last().copied().unwrap_or(0)..at].starts_with('>')
            && !open.iter().any(|span| span.reopen.contains('\n'));
        let markers = open.iter().map(|span| span.reopen.as_str());
        is_quoted
            .then_some("> ")
            .into_iter()
            .chain(markers)
            .collect()
    }

    /// Passes over the blank at a cut, but not over the next line's indentation.
    fn start_of_part(&self, from: usize, open: &[&Span], limit: Limit) -> Option<usize> {
        let blank = self.blank_from(from);
        let word = Some(from + blank.len()).filter(|word| *word < self.pieces.len())?;
        let is_space = |piece: &&Piece| matches!(piece.role, Role::Space);
        let indent = blank.iter().rev().take_while(is_space).count();
        let is_kept = (from == 0 || indent < blank.len())
            && open.iter().all(|span| span.keeps_indent)
            && indent < limit.size() / 20;
        Some(if is_kept { word - indent } else { word })
    }

    /// The last piece of the part: the best cut in its second half, or else the best at all.
    fn end_of_part<'a>(&'a self, first: usize, mut open: Vec<&'a Span>, limit: Limit) -> usize {
        let mut used = limit.measure(&self.reopening(first, &open));
        let mut best = None;
        for (index, piece) in self.pieces.iter().enumerate().skip(first) {
            used += limit.measure(&self.text[piece.range.clone()]);
            piece.apply(&mut open);
            let closing: usize = open.iter().map(|span| limit.measure(&span.close)).sum();
            if used + closing > limit.size() {
                break;
            }
            if piece.is_blank() {
                continue;
            }
            let Some(gap) = self.gap_after(index) else {
                return index;
            };
            let is_good = gap >= Gap::Space && used >= limit.size() / 2;
            let rank = if is_good {
                (true, open.is_empty(), gap)
            } else {
                (false, false, gap.min(Gap::None))
            };
            best = best.max(Some((rank, index)));
        }
        best.map_or(first, |(_, index)| index)
    }

    /// `None` at the end of the text.
    fn gap_after(&self, index: usize) -> Option<Gap> {
        let blank = self.blank_from(index + 1);
        let next = self.pieces.get(index + 1 + blank.len())?;
        let is_newline = |piece: &&Piece| matches!(piece.role, Role::Newline);
        let newlines = blank.iter().filter(is_newline).count();
        Some(match (&self.pieces[index].role, &next.role, newlines) {
            (Role::Open(_), _, _) | (_, Role::Close, _) => Gap::Marker,
            _ if blank.is_empty() => Gap::None,
            (_, _, 0) => Gap::Space,
            (_, _, 1) => Gap::Line,
            _ => Gap::Paragraph,
        })
    }

    fn blank_from(&self, index: usize) -> &[Piece] {
        let rest = &self.pieces[index..];
        &rest[..rest.iter().take_while(|piece| piece.is_blank()).count()]
    }
}
