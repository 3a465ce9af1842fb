//! Joins the glyphs of a page into phrases. A PDF knows no words or cells, only where each glyph is.

use pdf_extract::{MediaBox, OutputDev, OutputError, Transform};

// Gaps between glyphs, as multiples of the font's size.
const WORD_GAP: f64 = 0.12;
const CELL_GAP: f64 = 0.9;
/// A justified line stretches its spaces.
const CELL_GAP_AFTER_SPACE: f64 = 1.5;

/// Glyphs on one line with no wide gap among them. It is measured along its own direction of
/// writing, so a page that is turned reads like any other.
pub struct Phrase {
    pub text: String,
    pub left: f64,
    pub right: f64,
    /// It grows down the page.
    pub baseline: f64,
    pub size: f64,
}

#[derive(Default)]
pub struct Glyphs {
    phrases: Vec<Phrase>,
    is_after_space: bool,
    /// Some programs write no spaces, and only leave gaps.
    has_spaces: bool,
    known: usize,
    /// Those whose font does not say which letter they are.
    unknown: usize,
}

impl Glyphs {
    /// Nothing if so many letters are unknown that the rest would mislead.
    pub fn into_phrases(self) -> Option<Vec<Phrase>> {
        (self.unknown * 4 <= self.known).then_some(self.phrases)
    }

    fn add(&mut self, glyph: Phrase) {
        let is_after_space = std::mem::take(&mut self.is_after_space);
        let is_in_a_row = matches!(&self.phrases[..], [.., before, open] if (before.baseline - open.baseline).abs() < 1.0);
        let Some(open) = self.phrases.last_mut() else {
            return self.phrases.push(glyph);
        };
        let size = open.size.max(glyph.size);
        let (gap, rise) = (
            (glyph.left - open.right) / size,
            (open.baseline - glyph.baseline) / size,
        );
        let widest = match is_after_space {
            true => CELL_GAP_AFTER_SPACE,
            // Text at its cell's right edge nearly touches that of the next cell.
            false
                if gap > WORD_GAP
                    && self.has_spaces
                    && (is_in_a_row || open.text.ends_with(|c: char| c.is_ascii_digit())) =>
            {
                WORD_GAP
            }
            false => CELL_GAP,
        };
        if rise.abs() > 0.6 || gap > widest || gap < -1.5 {
            return self.phrases.push(glyph);
        }
        if is_after_space || gap > WORD_GAP {
            open.text.push(' ');
        } else if rise > 0.2
            && glyph.size < open.size
            && !open
                .text
                .rsplit(' ')
                .next()
                .is_some_and(|word| word.contains('^'))
        {
            open.text.push('^');
        }
        open.text += &glyph.text;
        open.right = open.right.max(glyph.right);
    }
}

/// Nobody searches for a ligature.
fn letters(glyph: &str) -> &str {
    match glyph {
        "ﬀ" => "ff",
        "ﬁ" => "fi",
        "ﬂ" => "fl",
        "ﬃ" => "ffi",
        "ﬄ" => "ffl",
        other => other,
    }
}

impl OutputDev for Glyphs {
    fn output_character(
        &mut self,
        at: &Transform,
        width: f64,
        spacing: f64,
        font_size: f64,
        glyph: &str,
    ) -> Result<(), OutputError> {
        let scale = at.m11.hypot(at.m12);
        match glyph {
            " " | "\u{a0}" | "\t" => (self.is_after_space, self.has_spaces) = (true, true),
            _ if scale * font_size == 0.0 => {}
            _ => {
                let is_known = !matches!(glyph, "" | "\0" | "\u{fffd}");
                (self.known, self.unknown) = (
                    self.known + usize::from(is_known),
                    self.unknown + usize::from(!is_known),
                );
                let (cos, sin) = (at.m11 / scale, at.m12 / scale);
                let (left, size) = (at.m31 * cos + at.m32 * sin, font_size.abs() * scale);
                self.add(Phrase {
                    text: if is_known { letters(glyph) } else { "\u{fffd}" }.to_owned(),
                    left,
                    // Wide spacing is also used to jump to the next cell.
                    right: left + width * size + (spacing * scale).min(size * 0.3),
                    baseline: at.m31 * sin - at.m32 * cos,
                    size,
                });
            }
        }
        Ok(())
    }

    fn begin_page(
        &mut self,
        _: u32,
        _: &MediaBox,
        _: Option<(f64, f64, f64, f64)>,
    ) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_page(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn begin_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_word(&mut self) -> Result<(), OutputError> {
        Ok(())
    }

    fn end_line(&mut self) -> Result<(), OutputError> {
        Ok(())
    }
}
