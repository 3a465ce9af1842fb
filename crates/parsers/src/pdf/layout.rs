//! Finds a page's paragraphs and tables from where its phrases lie, in the order that they were written.

use super::glyphs::Phrase;
use crate::markdown;

/// Lines further apart than this many font sizes are not of one paragraph.
const LINE_GAP: f64 = 1.7;
/// Longer blocks side by side are the columns of a page, and not the cells of a table.
const MAX_CELL_LINES: usize = 10;
/// In points. Text at the edges of two neighbouring columns may overlap by so much.
const TOUCH: f64 = 2.0;

/// Lines below each other: a paragraph or a cell.
type Block = Vec<Phrase>;
/// Blocks beside each other.
type Row = Vec<Block>;

#[derive(Clone, Copy)]
struct Span {
    left: f64,
    right: f64,
}

pub fn text(phrases: Vec<Phrase>) -> String {
    let mut rows: Vec<Row> = Vec::new();
    for phrase in phrases {
        place(phrase, &mut rows);
    }
    let mut text = String::new();
    for group in rows.chunk_by(|above, below| is_of_a_table(above) && is_of_a_table(below)) {
        let gap = match group {
            [row] if is_list_item(row) => " ",
            // One row is no table, and may be a line whose spaces were stretched.
            [row] if is_of_a_table(row) => "\t",
            [_] => "\n",
            rows => {
                text += &table(rows);
                continue;
            }
        };
        text += &Vec::from_iter(group[0].iter().map(|block| joined(block, "\n"))).join(gap);
        text += "\n\n";
    }
    markdown::tidy(&text)
}

fn place(phrase: Phrase, rows: &mut Vec<Row>) {
    let Some(row) = rows.last_mut() else {
        return rows.push(vec![vec![phrase]]);
    };
    let last = row.len() - 1;
    if continues(row, &phrase) {
        row[last].push(phrase);
    } else if let Some(level) = line_beside(row, &phrase) {
        if last == 0 && level > 0 {
            // The lines above were a paragraph before the table.
            let first_cell = row[0].split_off(level);
            rows.push(vec![first_cell, vec![phrase]]);
        } else {
            row.push(vec![phrase]);
        }
    } else {
        rows.push(vec![vec![phrase]]);
    }
}

/// Whether a phrase is the next line of a row's last block.
fn continues(row: &[Block], phrase: &Phrase) -> bool {
    let [before @ .., block] = row else {
        return false;
    };
    let above = &block[block.len() - 1];
    let step = (phrase.baseline - above.baseline) / above.size.max(phrase.size);
    let is_in_its_column = before
        .last()
        .is_none_or(|neighbour| span(neighbour).right <= phrase.left);
    (0.5..LINE_GAP).contains(&step)
        && phrase.left < above.right
        && above.left < phrase.right
        && is_in_its_column
}

/// If a phrase starts the next cell of a row: the first line of the last block that is not above it.
fn line_beside(row: &[Block], phrase: &Phrase) -> Option<usize> {
    let block = &row[row.len() - 1];
    let lowest = row
        .iter()
        .map(|block| block[block.len() - 1].baseline)
        .fold(f64::MIN, f64::max);
    let level = block.partition_point(|line| line.baseline < phrase.baseline - 0.8 * phrase.size);
    let is_beside = phrase.baseline < lowest + 0.8 * phrase.size
        && phrase.baseline > block[0].baseline - MAX_CELL_LINES as f64 * phrase.size / 2.0
        && span(&block[level.min(block.len() - 1)..]).right <= phrase.left + TOUCH;
    is_beside.then_some(level)
}

fn is_of_a_table(row: &Row) -> bool {
    row.len() > 1 && !is_list_item(row) && row.iter().all(|block| block.len() <= MAX_CELL_LINES)
}

/// A bullet or a number such as `2.` or `b)`, and its text.
fn is_list_item(row: &Row) -> bool {
    let [first, _] = &row[..] else { return false };
    let label = first[0].text.trim_matches('~');
    let length = label.chars().count();
    first.len() == 1
        && ((length == 1 && !label.contains(char::is_alphanumeric))
            || (length <= 4 && label.ends_with(['.', ')'])))
}

/// The fullest rows say where the columns are, and so which cells the others leave empty.
fn table(rows: &[Row]) -> String {
    let count = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut columns = vec![Span::NONE; count];
    for row in rows.iter().filter(|row| row.len() == count) {
        for (column, cell) in columns.iter_mut().zip(row) {
            *column = column.with(span(cell));
        }
    }
    let mut lines = Vec::new();
    for row in rows {
        let (mut cells, mut free) = (vec![String::new(); count], 0);
        for (index, cell) in row.iter().enumerate() {
            let column = column_of(span(cell), &columns).clamp(free, count - row.len() + index);
            cells[column] = joined(cell, " ");
            free = column + 1;
        }
        lines.push(cells);
    }
    markdown::table(&lines)
}

/// The first column that a cell overlaps. Between two it belongs to the left one, as a number that
/// is aligned right does under a heading that is aligned left.
fn column_of(cell: Span, columns: &[Span]) -> usize {
    let overlapped = columns
        .iter()
        .position(|column| column.left + TOUCH < cell.right && cell.left + TOUCH < column.right);
    overlapped
        .or_else(|| columns.iter().rposition(|column| column.left <= cell.left))
        .unwrap_or(0)
}

fn joined(block: &Block, gap: &str) -> String {
    Vec::from_iter(block.iter().map(|line| line.text.as_str())).join(gap)
}

fn span(lines: &[Phrase]) -> Span {
    lines.iter().fold(Span::NONE, |span, line| {
        span.with(Span {
            left: line.left,
            right: line.right,
        })
    })
}

impl Span {
    const NONE: Self = Self {
        left: f64::MAX,
        right: f64::MIN,
    };

    fn with(self, other: Self) -> Self {
        Self {
            left: self.left.min(other.left),
            right: self.right.max(other.right),
        }
    }
}
