//! The values in a column. CSV has no types, and a spreadsheet saves numbers and dates as it shows them.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use jiff::civil::Date;
use nightdesk_core::json;
use regex::Regex;
use serde_json::{Value, json};

use super::row::LISTS;

/// Codes of ISO 4217. Any other letters, as in `INV-2041`, make a cell a text.
const CURRENCIES: &str = "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS \
    INR ISK JPY KES KRW KWD MAD MXN MYR NGN NOK NZD PEN PHP PKR PLN QAR RON RSD RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR";
/// Signs and currencies around digits and separators.
static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
    let around = format!(r"(?:[-−+()%\s\p{{Sc}}]|{})*", CURRENCIES.replace(' ', "|"));
    let digits = r"[0-9.,'’\s]*[0-9]";
    Regex::new(&format!(
        "^({around})({digits})([eE][-+]?[0-9]+)?({around})$"
    ))
    .expect("it is fixed")
});
const DAY_FIRST: [&str; 4] = ["%d/%m/%y", "%d/%m/%Y", "%d-%m-%y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 4] = ["%m/%d/%y", "%m/%d/%Y", "%m-%d-%y", "%m-%d-%Y"];
const PLAIN_DATES: [&str; 10] = [
    "%d.%m.%y",
    "%d.%m.%Y",
    "%d-%b-%y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%Y/%m/%d",
    "%Y-%m-%d",
];

/// What a cell is in English usage and in continental usage.
type Readings = [Option<Value>; 2];

pub struct Column<'a> {
    /// Each with its line.
    pub cells: Vec<(usize, &'a str)>,
    pub separator: u8,
}

impl Column<'_> {
    /// One for each cell. An empty cell gives none, except in the payload.
    pub fn values(&self, place: &[String]) -> Result<Vec<Option<Value>>> {
        let keys = Vec::from_iter(place.iter().map(String::as_str));
        let keys = match &keys[..] {
            ["event", "payload", ..] => return Ok(self.fields()),
            ["expect", "steps", _, rest @ ..] | ["expect", rest @ ..] => rest,
            all => all,
        };
        match keys {
            ["output", .., "near" | "within"] | ["max_steps" | "max_tokens" | "max_usd"] => {
                let numbers = self.numbers()?;
                self.each(|at, _| numbers[at].clone().context("is not a number"))
            }
            ["output", ..] => {
                let (numbers, dates) = (self.numbers()?, self.dates()?);
                self.each(|at, cell| Ok(expected(cell, [&numbers[at], &dates[at]])))
            }
            ["reserved" | "no_other_changes"] => {
                self.each(|_, cell| truth(cell).context("is neither true nor false"))
            }
            ["status"] => self.each(|_, cell| Ok(or_json(&cell.to_lowercase()))),
            ["recorded" | "files" | "steps"] => {
                self.each(|_, cell| json::parse(cell).context("is not JSON"))
            }
            [key] if LISTS.contains(key) => self.each(|_, cell| Ok(list(key, cell))),
            _ => self.each(|_, cell| Ok(cell.into())),
        }
    }

    fn each(&self, read: impl Fn(usize, &str) -> Result<Value>) -> Result<Vec<Option<Value>>> {
        let value = |(at, (line, cell)): (usize, &(usize, &str))| {
            let value = (!cell.is_empty()).then(|| read(at, cell)).transpose();
            value.with_context(|| format!("line {line}: `{cell}`"))
        };
        self.cells.iter().enumerate().map(value).collect()
    }

    fn filled(&self) -> impl Iterator<Item = &str> {
        (self.cells.iter().map(|(_, cell)| *cell)).filter(|cell| !cell.is_empty())
    }

    /// A payload's column is text, unless all of it is plain numbers, true or false, or JSON.
    fn fields(&self) -> Vec<Option<Value>> {
        let has_decimal_comma = self.separator == b';' && self.filled().any(|it| it.contains(','));
        let typed = |cell: &str| match &*cell.to_lowercase() {
            word @ ("true" | "false") => Some(json!(word == "true")),
            _ if cell.starts_with(['{', '[']) => json::parse(cell).ok(),
            _ if has_decimal_comma => decimal(cell, ',', ""),
            _ => json::parse(cell).ok().filter(Value::is_number),
        };
        let is_typed = self.filled().all(|cell| typed(cell).is_some());
        let value = |(_, cell): &(usize, &str)| match is_typed && self.filled().next().is_some() {
            true => Some(typed(cell).unwrap_or_default()),
            false => Some((*cell).into()),
        };
        self.cells.iter().map(value).collect()
    }

    fn numbers(&self) -> Result<Vec<Option<Value>>> {
        // Scripts write a decimal point. Only spreadsheets that write semicolons group with it.
        let is_plain = |cell: &str| self.separator != b';' && !cell.contains(',');
        self.settle(|cell| match [amount(cell, '.'), amount(cell, ',')] {
            [Some(number), Some(_)] if is_plain(cell) && self.filled().all(is_plain) => {
                [Some(number), None]
            }
            readings => readings,
        })
    }

    fn dates(&self) -> Result<Vec<Option<Value>>> {
        self.settle(|cell| {
            let cell = cell.trim_end_matches(" 00:00:00");
            let read = |formats: &[&str]| {
                let mut dates = formats
                    .iter()
                    .chain(&PLAIN_DATES)
                    .filter_map(|it| Date::strptime(it, cell).ok());
                dates
                    .find(|date| date.year() >= 1000)
                    .map(|date| date.to_string().into())
            };
            [read(&MONTH_FIRST), read(&DAY_FIRST)]
        })
    }

    /// Where a cell can be read in two ways, the column's other cells must show which is meant.
    fn settle(&self, read: impl Fn(&str) -> Readings) -> Result<Vec<Option<Value>>> {
        let all = Vec::from_iter(self.cells.iter().map(|(_, cell)| read(cell)));
        let readable = || all.iter().filter(|it| it.iter().any(Option::is_some));
        let fits = [0, 1].map(|usage| readable().all(|it| it[usage].is_some()));
        let is_of_this_kind = readable().count() == self.filled().count();
        let value = |(readings, (line, cell)): (&Readings, &(usize, &str))| {
            Ok(match (readings, fits) {
                ([one, None] | [None, one], _)
                | ([one, _], [true, false])
                | ([_, one], [false, true]) => one.clone(),
                ([Some(one), Some(other)], _) if one == other => Some(one.clone()),
                ([Some(one), Some(other)], _) if is_of_this_kind => bail!(
                    "line {line}: `{cell}` may be {one} or {other}; write numbers without thousands separators, and dates as 2026-11-03"
                ),
                _ => None,
            })
        };
        all.iter().zip(&self.cells).map(value).collect()
    }
}

/// The output's own type is not known, so a cell stands for its text and for whatever else it spells.
fn expected(cell: &str, readings: [&Option<Value>; 2]) -> Value {
    let mut choices = Vec::from_iter(readings.into_iter().flatten().cloned());
    choices.extend(truth(cell));
    choices.extend((cell == "null").then_some(Value::Null));
    choices.retain(|choice| choice != cell);
    match or_json(cell) {
        written if choices.is_empty() => written,
        written => json!({ "any_of": Vec::from_iter(choices.into_iter().chain([written])) }),
    }
}

fn list(key: &str, cell: &str) -> Value {
    match or_json(cell) {
        Value::Array(entries) if entries.iter().all(|it| it.is_string() || it.is_object()) => {
            entries.into()
        }
        call @ Value::Object(_) if !matches!(key, "contains" | "lacks") => call,
        _ => cell.into(),
    }
}

fn or_json(cell: &str) -> Value {
    let parsed = cell.starts_with(['{', '[']).then(|| json::parse(cell).ok());
    parsed.flatten().unwrap_or_else(|| cell.into())
}

fn truth(cell: &str) -> Option<Value> {
    match &*cell.to_lowercase() {
        "true" | "yes" | "1" => Some(true.into()),
        "false" | "no" | "0" => Some(false.into()),
        _ => None,
    }
}

/// Such as `-1,284.50`, `(1.284,50 €)` or `19%`.
fn amount(cell: &str, point: char) -> Option<Value> {
    let parts = AMOUNT.captures(cell)?;
    let around = format!("{}{}", &parts[1], &parts[4]);
    let sign = if around.contains(['-', '−', '(']) {
        "-"
    } else {
        ""
    };
    let exponent = match parts.get(3) {
        None if around.contains('%') => "e-2",
        given => given.map_or("", |it| it.as_str()),
    };
    decimal(&format!("{sign}{}", &parts[2]), point, exponent)
}

/// Any other separator must stand between thousands.
fn decimal(text: &str, point: char, exponent: &str) -> Option<Value> {
    let (sign, text) = text
        .strip_prefix('-')
        .map_or(("", text), |rest| ("-", rest));
    let (whole, fraction) = text.split_once(point).unwrap_or((text, ""));
    let groups = Vec::from_iter(whole.split(|c: char| ".,'’".contains(c) || c.is_whitespace()));
    let is_grouped_well = match &groups[..] {
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
        }
        _ => true,
    };
    let point = if fraction.is_empty() { "" } else { "." };
    let plain = format!("{sign}{}{point}{fraction}{exponent}", groups.concat());
    json::parse(&plain)
        .ok()
        .filter(|it| is_grouped_well && it.is_number())
}
