//! The filled cells of one sheet. Its cost follows their number, and not how far apart they lie.

use std::collections::BTreeMap;

use anyhow::Result;
use nightdesk_tools::documents::{Text, Unreadable, limits};

pub struct Sheet {
    pub name: String,
    is_hidden: bool,
    /// By row, each cell's column and text.
    rows: BTreeMap<usize, Vec<(usize, String)>>,
    is_column_used: Vec<bool>,
    cells: usize,
    bytes: usize,
}

impl Sheet {
    /// As many as Excel has.
    const MAX_COLUMNS: usize = 16_384;

    pub fn new(name: &str, is_hidden: bool) -> Self {
        Self {
            name: name.to_owned(),
            is_hidden,
            rows: BTreeMap::new(),
            is_column_used: Vec::new(),
            cells: 0,
            bytes: 0,
        }
    }

    pub fn put(&mut self, row: usize, column: usize, shown: &str) -> Result<()> {
        if shown.is_empty() {
            return Ok(());
        }
        (self.cells, self.bytes) = (self.cells + 1, self.bytes + shown.len());
        Unreadable::past(limits::CELLS, "cells in a sheet", self.cells)?;
        Unreadable::past(Self::MAX_COLUMNS, "columns", column.saturating_add(1))?;
        Unreadable::past_bytes(limits::TEXT, "of text", self.bytes)?;
        if self.is_column_used.len() <= column {
            self.is_column_used.resize(column + 1, false);
        }
        self.is_column_used[column] = true;
        let cells = self.rows.entry(row).or_default();
        let at = cells.partition_point(|(before, _)| *before < column);
        cells.insert(at, (column, on_one_line(shown)));
        Ok(())
    }

    /// The cells that are filled, in the rectangle between two.
    pub fn filled(&self, first: (usize, usize), last: (usize, usize)) -> Vec<(usize, usize)> {
        let rows = self
            .rows
            .range(first.0..)
            .take_while(|(row, _)| **row <= last.0);
        let places = rows.flat_map(|(row, cells)| cells.iter().map(|(column, _)| (*row, *column)));
        places
            .filter(|(_, column)| (first.1..=last.1).contains(column))
            .collect()
    }

    /// The cell may be empty.
    pub fn change(
        &mut self,
        row: usize,
        column: usize,
        change: impl Fn(String) -> String,
    ) -> Result<()> {
        let old = self.rows.get_mut(&row).and_then(|cells| {
            let at = cells.binary_search_by_key(&column, |(own, _)| *own).ok()?;
            Some(cells.remove(at).1)
        });
        if let Some(old) = &old {
            (self.cells, self.bytes) = (self.cells - 1, self.bytes - old.len());
        }
        self.put(row, column, &change(old.unwrap_or_default()))
    }

    /// Empty columns are left out, and empty rows in a row become one.
    pub fn add_to(self, text: &mut Text) -> Result<()> {
        let (mut tabs_before, mut used) = (Vec::new(), 0);
        for is_used in self.is_column_used {
            tabs_before.push(used);
            used += usize::from(is_used);
        }
        let mut lines = String::from(if self.is_hidden {
            "[This sheet is hidden.]\n"
        } else {
            ""
        });
        let mut last_row = None;
        for (row, cells) in self.rows {
            if last_row.replace(row).is_some_and(|last| last + 1 < row) {
                lines.push('\n');
            }
            let mut tabs = 0;
            for (column, shown) in cells {
                while tabs < tabs_before[column] {
                    lines.push('\t');
                    tabs += 1;
                }
                lines += &shown;
            }
            lines.push('\n');
            Unreadable::past_bytes(limits::TEXT, "of text", text.body.len() + lines.len())?;
        }
        text.add("Sheet", &self.name, &lines);
        Ok(())
    }
}

fn on_one_line(shown: &str) -> String {
    // Looking for one byte at a time is many times faster than looking for any of three.
    match b"\t\r\n".iter().any(|byte| shown.as_bytes().contains(byte)) {
        true => shown.replace("\r\n", " ").replace(['\t', '\r', '\n'], " "),
        false => shown.to_owned(),
    }
}
