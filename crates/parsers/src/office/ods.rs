//! OpenDocument spreadsheets, which store each cell's text as it was shown.

use anyhow::Result;
use nightdesk_tools::documents::Text;
use roxmltree::Node;

use super::odf::{CELLS, Reader};
use super::xml::{attribute, child, children, name, number, outermost};
use crate::sheets::marks::Marks;
use crate::sheets::{Sheet, cell};

const DEFAULT_STYLE: &str = "default-cell-style-name";

pub fn read<'a>(reader: &mut Reader<'a>, body: Node<'a, 'a>) -> Result<Text> {
    let mut text = Text::default();
    for table in children(body, "table") {
        let is_hidden =
            reader.styles.property(table, "table-properties", "display") == Some("false");
        let mut sheet = Sheet::new(attribute(table, "name").unwrap_or_default(), is_hidden);
        let (mut top, mut marks, styles) = (0_usize, Marks::default(), column_styles(table));
        for row in outermost(table, &["table-row"]) {
            let rows = top..top.saturating_add(number(row, "number-rows-repeated").unwrap_or(1));
            let mut left = 0_usize;
            for node in outermost(row, &CELLS) {
                let columns =
                    left..left.saturating_add(number(node, "number-columns-repeated").unwrap_or(1));
                left = columns.end;
                let place = (rows.start, columns.start);
                marks.formula(place, attribute(node, "formula").unwrap_or_default());
                marks
                    .comments
                    .extend(child(node, "annotation").map(|it| (place, reader.apart(it))));
                let column = styles.get(styles.partition_point(|(end, _)| *end <= columns.start));
                let style = attribute(row, DEFAULT_STYLE).or(column.and_then(|it| it.1));
                // Empty cells are repeated to the sheet's far corner.
                let Some(shown) =
                    shown(node, reader.cell(node, style).trim()).filter(|_| !columns.is_empty())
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
        marks.add_to(&mut sheet)?;
        sheet.add_to(&mut text)?;
    }
    Ok(text)
}

/// For each stretch of columns, where it ends and the style of its cells.
fn column_styles<'a>(table: Node<'a, 'a>) -> Vec<(usize, Option<&'a str>)> {
    let mut end = 0_usize;
    let stretch = |column| {
        end = end.saturating_add(number(column, "number-columns-repeated").unwrap_or(1));
        (end, attribute(column, DEFAULT_STYLE))
    };
    let columns = outermost(table, &["table-column", "table-row"]).into_iter();
    columns
        .filter(|it| name(*it) == "table-column")
        .map(stretch)
        .collect()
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
