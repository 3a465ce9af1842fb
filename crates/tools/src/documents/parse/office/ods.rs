//! OpenDocument spreadsheets, which store each cell's text as it was shown.

use anyhow::Result;
use roxmltree::Node;

use super::odf::{CELLS, Reader};
use super::xml::{attribute, children, number, outermost};
use crate::documents::parse::sheets::{Sheet, cell};
use crate::documents::text::Text;

pub fn read<'a>(reader: &mut Reader<'a>, body: Node<'a, 'a>) -> Result<Text> {
    let mut text = Text::default();
    for table in children(body, "table") {
        let is_hidden =
            reader.styles.property(table, "table-properties", "display") == Some("false");
        let mut sheet = Sheet::new(attribute(table, "name").unwrap_or_default(), is_hidden);
        let mut top = 0_usize;
        for row in outermost(table, &["table-row"]) {
            let rows = top..top.saturating_add(number(row, "number-rows-repeated").unwrap_or(1));
            let mut left = 0_usize;
            for node in outermost(row, &CELLS) {
                let columns =
                    left..left.saturating_add(number(node, "number-columns-repeated").unwrap_or(1));
                left = columns.end;
                // Empty cells are repeated to the sheet's far corner.
                let Some(shown) =
                    shown(node, reader.cell(node).trim()).filter(|_| !columns.is_empty())
                else {
                    continue;
                };
                for row in rows.clone() {
                    for column in columns.clone() {
                        sheet.put(row, column, &shown)?;
                    }
                }
            }
            top = rows.end;
        }
        sheet.add_to(&mut text)?;
    }
    Ok(text)
}

fn shown(node: Node, words: &str) -> Option<String> {
    let (date, value) = (attribute(node, "date-value"), attribute(node, "value"));
    match (date, value.and_then(|value| value.parse().ok())) {
        // Programs other than a spreadsheet may leave the text out.
        _ if words.is_empty() => date
            .or(value)
            .or(attribute(node, "formula"))
            .map(str::to_owned),
        (Some(date), _) => Some(cell::with_date(words, date.split('T').next()?)),
        (_, Some(value)) => Some(cell::with_value(words, value)),
        _ => Some(words.to_owned()),
    }
}
