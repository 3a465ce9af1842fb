//! A table, with every cell in its column.

use super::flow::Flow;

/// In a whole page, with those that spans cover.
pub const MAX_CELLS: usize = 1_000_000;

#[derive(Default)]
struct Cell {
    text: String,
    has_structure: bool,
}

#[derive(Clone, Copy)]
pub struct Span {
    pub columns: usize,
    pub rows: usize,
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<Cell>>,
    row: Vec<Cell>,
    pub open_cell: Option<(Flow, Span)>,
    /// For each column, the first row that no cell above reaches into.
    free_from: Vec<usize>,
    cells_in_row: usize,
    has_columns: bool,
    /// The first row that has a `th`.
    header: Option<usize>,
}

impl Table {
    /// Says how many places the cell takes or passes over.
    pub fn start_cell(&mut self, flow: Flow, span: Span, is_header: bool) -> usize {
        self.end_cell();
        let before = self.row.len();
        while (self.free_from.get(self.row.len())).is_some_and(|row| *row > self.rows.len()) {
            self.row.push(Cell::default());
        }
        self.cells_in_row += 1;
        self.has_columns |= self.cells_in_row > 1;
        self.header = self.header.or(is_header.then_some(self.rows.len()));
        self.open_cell = Some((flow, span));
        self.row.len() - before + span.columns
    }

    pub fn end_cell(&mut self) {
        let Some((flow, span)) = self.open_cell.take() else {
            return;
        };
        let columns = self.row.len()..self.row.len() + span.columns;
        self.row.push(Cell {
            has_structure: flow.has_structure,
            text: flow.finish(),
        });
        self.row.resize_with(columns.end, Cell::default);
        if self.free_from.len() < columns.end {
            self.free_from.resize(columns.end, 0);
        }
        self.free_from[columns].fill(self.rows.len().saturating_add(span.rows));
    }

    pub fn end_row(&mut self) {
        self.end_cell();
        if std::mem::take(&mut self.cells_in_row) > 0 {
            self.rows.push(std::mem::take(&mut self.row));
        }
    }

    /// A row that has no cell of its own still counts for those that span it.
    pub fn close_row(&mut self) {
        self.end_cell();
        self.cells_in_row = 0;
        self.rows.push(std::mem::take(&mut self.row));
    }

    /// No cell reaches out of its `thead`, `tbody` or `tfoot`.
    pub fn end_section(&mut self) {
        self.end_row();
        self.free_from.clear();
    }

    pub fn write_to(mut self, flow: &mut Flow) {
        self.end_row();
        let has_pairs = self.rows.iter().any(|row| filled(row).count() > 1);
        // Mail is often laid out with tables, whose cells hold whole passages.
        let is_passage = |cell: &Cell| {
            self.header.is_none() && cell.text.contains('\n') && (cell.has_structure || !has_pairs)
        };
        flow.end_paragraph();
        for (index, row) in self.rows.iter().enumerate() {
            if !self.has_columns || row.iter().any(is_passage) {
                for cell in filled(row) {
                    flow.verbatim(&cell.text);
                    flow.end_line();
                    flow.has_structure |= cell.has_structure;
                }
            } else if filled(row).next().is_some() {
                write_row(row.iter().map(on_one_line), flow);
                if index == 0 && self.header == Some(0) {
                    write_row(row.iter().map(|_| "---".to_owned()), flow);
                }
            }
        }
        flow.end_paragraph();
    }
}

fn filled(row: &[Cell]) -> impl Iterator<Item = &Cell> {
    row.iter().filter(|cell| !cell.text.is_empty())
}

fn on_one_line(cell: &Cell) -> String {
    let lines = cell.text.lines().map(str::trim);
    let lines: Vec<&str> = lines.filter(|line| !line.is_empty()).collect();
    lines.join("<br>").replace('|', "\\|")
}

fn write_row(cells: impl Iterator<Item = String>, flow: &mut Flow) {
    for cell in cells {
        flow.words(&format!("| {cell} "));
    }
    flow.words("|");
    flow.end_line();
    flow.has_structure = true;
}
