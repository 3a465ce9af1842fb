//! Excel's workbooks: each sheet under a heading, with tabs between cells.

mod biff;
mod biff_marks;
pub mod cell;
pub mod marks;
mod sheet;

use std::io::{Cursor, Read, Write};

use anyhow::{Result, bail};
use calamine::{DataRef, Reader, SheetType, SheetVisible, Xls, XlsError, Xlsb, Xlsx};
use cfb::CompoundFile;
use nightdesk_tools::documents::{Text, Unreadable};

use super::markdown::Looks;
use cell::NumberFormat;
use marks::Marks;

pub use sheet::Sheet;

/// `marks_of` takes a sheet's name, and `looks` has those of each of the workbook's styles.
pub fn xlsx(
    content: &[u8],
    looks: &[Looks],
    mut marks_of: impl FnMut(&str) -> Result<Marks>,
) -> Result<Text> {
    let mut book = Xlsx::new(Cursor::new(content))?;
    let (mut text, is_1904) = (Text::default(), book.has_1904_epoch());
    for (_, mut sheet) in worksheets(book.sheets_metadata()) {
        let marks = marks_of(&sheet.name)?;
        let mut cells = book.worksheet_cells_reader(&sheet.name)?;
        let formats = Vec::from_iter(cells.styles().iter().map(
            |style| match &style.number_format {
                Some(format) => NumberFormat::new(format.format_id, &format.format_code, is_1904),
                None => NumberFormat::default(),
            },
        ));
        let mut empty = Vec::new();
        while let Some((found, style)) = cells.next_cell_with_style_id()? {
            let (row, column) = found.get_position();
            match found.get_value() {
                DataRef::Empty => empty.push((row, column)),
                value => {
                    let (row, column) = (row as usize, column as usize);
                    let shown = cell::show(value, formats.get(style));
                    let looks = looks.get(style).copied().unwrap_or_default();
                    sheet.put(row, column, &marks.style((row, column), shown, looks))?;
                }
            }
        }
        drop(cells);
        if !empty.is_empty() && put_bare_formulas(&mut book, &mut sheet, empty)? {
            text.lacks(format!(
                "sheet {} has formulas that were saved without their results",
                sheet.name
            ));
        }
        marks.add_to(&mut sheet)?;
        sheet.add_to(&mut text)?;
    }
    Ok(text)
}

/// Libraries that write workbooks compute nothing, and such a cell must not pass for an empty one.
fn put_bare_formulas(
    book: &mut Xlsx<Cursor<&[u8]>>,
    sheet: &mut Sheet,
    mut empty: Vec<(u32, u32)>,
) -> Result<bool> {
    empty.sort_unstable();
    let (mut cells, mut has_any) = (book.worksheet_cells_reader(&sheet.name)?, false);
    while let Some(found) = cells.next_formula()? {
        let (row, column) = found.get_position();
        if !found.get_value().is_empty() && empty.binary_search(&(row, column)).is_ok() {
            sheet.put(
                row as usize,
                column as usize,
                &format!("={}", found.get_value()),
            )?;
            has_any = true;
        }
    }
    Ok(has_any)
}

/// `stream` is the name of the workbook in its container.
pub fn xls(mut file: CompoundFile<Cursor<Vec<u8>>>, stream: &str) -> Result<Text> {
    let mut records = Vec::new();
    file.open_stream(stream)?.read_to_end(&mut records)?;
    let records = biff::without_gaps(&records);
    let mut rewritten = file.open_stream(stream)?;
    rewritten.write_all(&records)?;
    rewritten.flush()?;
    drop(rewritten);
    let content = file.into_inner().into_inner();
    let mut book = match Xls::new(Cursor::new(&content[..])) {
        Err(XlsError::Password) => bail!(Unreadable::Password),
        book => book?,
    };
    let (mut text, formats) = (
        Text::default(),
        biff::Formats::of(&records, book.has_1904_epoch()),
    );
    let fonts = biff_marks::Fonts::of(&records);
    for (index, mut sheet) in worksheets(book.sheets_metadata()) {
        let (mut marks, looks) = fonts.of_sheet(&formats.records_of(index));
        let formulas = book.worksheet_formula(&sheet.name)?;
        let (top, left) = formulas.start().unwrap_or_default();
        for (row, column, formula) in formulas.used_cells() {
            marks.formula((top as usize + row, left as usize + column), formula);
        }
        let (cells, formats) = (book.worksheet_range(&sheet.name)?, formats.of_sheet(index));
        let (top, left) = cells.start().unwrap_or_default();
        for (row, column, value) in cells.used_cells() {
            let (row, column) = (top as usize + row, left as usize + column);
            let shown = cell::show(&cell::borrowed(value), formats.get(&(row, column)).copied());
            let looks = looks.get(&(row, column)).copied().unwrap_or_default();
            sheet.put(row, column, &marks.style((row, column), shown, looks))?;
        }
        marks.add_to(&mut sheet)?;
        sheet.add_to(&mut text)?;
    }
    Ok(text)
}

pub fn xlsb(content: &[u8]) -> Result<Text> {
    let mut book = Xlsb::new(Cursor::new(content))?;
    let mut text = Text::default();
    for (_, mut sheet) in worksheets(book.sheets_metadata()) {
        let mut cells = book.worksheet_cells_reader(&sheet.name)?;
        while let Some(found) = cells.next_cell()? {
            let (row, column) = found.get_position();
            sheet.put(
                row as usize,
                column as usize,
                &cell::show(found.get_value(), None),
            )?;
        }
        sheet.add_to(&mut text)?;
    }
    text.body += "[Numbers are given without their formats: 15% reads as 0.15. Comments and links are left out, and struck text is not marked.]\n";
    Ok(text)
}

/// Those that have cells, each with its place among all sheets.
fn worksheets(all: &[calamine::Sheet]) -> Vec<(usize, Sheet)> {
    let with_cells = all
        .iter()
        .enumerate()
        .filter(|(_, sheet)| sheet.typ == SheetType::WorkSheet);
    with_cells
        .map(|(index, sheet)| {
            (
                index,
                Sheet::new(&sheet.name, sheet.visible != SheetVisible::Visible),
            )
        })
        .collect()
}
