//! CSV as spreadsheets save it: with any usual separator, titles above the header, and empty rows.

use anyhow::{Context, Result, ensure};
use csv::ReaderBuilder;

use super::cell::Column;
use super::row::{Row, place_of};

const SEPARATORS: [u8; 4] = *b"|\t;,";
/// Read as a last row. A quote that is never closed swallows it, as it does all rows after it.
const END: &str = "\u{0}end";

struct Line {
    number: usize,
    cells: Vec<String>,
}

struct Table {
    separator: u8,
    header: Line,
    lines: Vec<Line>,
}

pub fn rows(text: &str) -> Result<Vec<Row>> {
    let text = format!("{}\n{END}", text.replace("\r\n", "\n").replace('\r', "\n"));
    let tables = SEPARATORS.into_iter().filter_map(|it| Table::of(&text, it));
    let table = tables.max_by_key(|table| table.header.cells.len());
    let Table { separator, header, mut lines } = table.context(
        "no column says what to expect; name one such as `expect.output.label` or `expect.contains`",
    )?;
    if let Some(last) = lines.pop() {
        ensure!(
            last.cells == [END],
            "line {}: a quote is never closed",
            last.number
        );
    }
    lines.retain(|line| line.cells != header.cells && line.cells.iter().any(|it| !it.is_empty()));

    let mut rows = Vec::from_iter(lines.iter().map(|line| Row {
        line: line.number,
        cells: Vec::new(),
    }));
    let width = lines.iter().map(|line| line.cells.len()).max();
    for index in 0..width.unwrap_or_default().max(header.cells.len()) {
        let cells = Vec::from_iter(lines.iter().map(|line| (line.number, line.cell(index))));
        let name = header.cell(index);
        if name.is_empty() {
            // A first column without a name is the row numbers that pandas and R write.
            if let Some((line, cell)) = cells.iter().find(|(_, cell)| index > 0 && !cell.is_empty())
            {
                anyhow::bail!(
                    "line {line}: `{cell}` is in a column without a name; a text with a `{}` in it needs quotes",
                    char::from(separator)
                );
            }
            continue;
        }
        let place = place_of(name)?;
        let column = Column { cells, separator };
        let values = column
            .values(&place)
            .with_context(|| format!("the column `{name}`"))?;
        for (row, value) in rows.iter_mut().zip(values) {
            row.cells.extend(value.map(|value| (place.clone(), value)));
        }
    }
    Ok(rows)
}

impl Line {
    fn cell(&self, index: usize) -> &str {
        self.cells.get(index).map_or("", String::as_str)
    }
}

impl Table {
    /// The header is the first row that names an expectation.
    fn of(text: &str, separator: u8) -> Option<Self> {
        let reader = ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let mut lines = reader.into_records().flatten().map(|record| {
            // A record's position is that of the blank lines before it.
            let (line, byte) = (record.position()).map_or((0, 0), |it| (it.line(), it.byte()));
            let blank = text.as_bytes()[byte as usize..]
                .iter()
                .take_while(|it| **it == b'\n');
            Line {
                number: line as usize + blank.count(),
                cells: record.iter().map(|cell| cell.trim().to_owned()).collect(),
            }
        });
        let expects = |cell: &String| cell.to_lowercase().starts_with("expect.");
        let header = lines.find(|line| line.cells.iter().any(expects))?;
        Some(Self {
            separator,
            header,
            lines: lines.collect(),
        })
    }
}
