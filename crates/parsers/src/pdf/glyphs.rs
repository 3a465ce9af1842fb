//! Joins the glyphs of a page into phrases. A PDF knows no words or cells, only where each glyph is.

use pdf_extract::{MediaBox, OutputDev, OutputError, Transform};

use super::strikes::{self, Line, Place};

// Gaps between glyphs, as multiples of the font's size.
const WORD_GAP: f64 = 0.12;
const CELL_GAP: f64 = 0.9;
/// A justified line stretches its spaces.
const CELL_GAP_AFTER_SPACE: f64 = 1.5;
const STRUCK: &str = "~~";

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

struct Glyph {
    text: String,
    place: Place,
    is_after_space: bool,
}

#[derive(Default)]
pub struct Glyphs {
    glyphs: Vec<Glyph>,
    is_after_space: bool,
    /// Those whose font does not say which letter they are.
    unknown: usize,
}

impl Glyphs {
    /// Nothing if so many letters are unknown that the rest would mislead.
    pub fn into_phrases(self, lines: &[Line]) -> Option<Vec<Phrase>> {
        if self.unknown * 5 > self.glyphs.len() {
            return None;
        }
        let places = Vec::from_iter(self.glyphs.iter().map(|glyph| &glyph.place));
        let (struck, mut joiner) = (strikes::struck(&places, lines), Joiner::default());
        for (
            Glyph {
                text,
                place,
                is_after_space,
            },
            is_struck,
        ) in self.glyphs.into_iter().zip(struck)
        {
            let glyph = Phrase {
                text: if is_struck {
                    format!("{STRUCK}{text}{STRUCK}")
                } else {
                    text
                },
                left: place.left,
                right: place.right,
                baseline: place.baseline,
                size: place.size,
            };
            joiner.add(glyph, is_after_space);
        }
        Some(joiner.phrases)
    }
}

#[derive(Default)]
struct Joiner {
    phrases: Vec<Phrase>,
    /// Some programs write no spaces, and only leave gaps.
    has_spaces: bool,
}

impl Joiner {
    fn add(&mut self, glyph: Phrase, is_after_space: bool) {
        self.has_spaces |= is_after_space;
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
                    && (is_in_a_row
                        || open
                            .text
                            .trim_end_matches(STRUCK)
                            .ends_with(|c: char| c.is_ascii_digit())) =>
            {
                WORD_GAP
            }
            false => CELL_GAP,
        };
        if rise.abs() > 0.6 || gap > widest || gap < -1.5 {
            return self.phrases.push(glyph);
        }
        let mut text = glyph.text.as_str();
        if let (Some(before), Some(rest)) =
            (open.text.strip_suffix(STRUCK), text.strip_prefix(STRUCK))
        {
            open.text.truncate(before.len());
            text = rest;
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
        open.text += text;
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
            " " | "\u{a0}" | "\t" => self.is_after_space = true,
            _ if scale * font_size == 0.0 => {}
            _ => {
                let is_known = !matches!(glyph, "" | "\0" | "\u{fffd}");
                self.unknown += usize::from(!is_known);
                let (cos, sin) = (at.m11 / scale, at.m12 / scale);
                let (left, size) = (at.m31 * cos + at.m32 * sin, font_size.abs() * scale);
                self.glyphs.push(Glyph {
                    text: if is_known { letters(glyph) } else { "\u{fffd}" }.to_owned(),
                    is_after_space: std::mem::take(&mut self.is_after_space),
                    place: Place {
                        direction: (cos, sin),
                        left,
                        // Wide spacing is also used to jump to the next cell.
                        right: left + width * size + (spacing * scale).min(size * 0.3),
                        baseline: at.m31 * sin - at.m32 * cos,
                        size,
                    },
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
