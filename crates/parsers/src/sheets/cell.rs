//! A cell as the person saw it, and without what could be read in two ways.

use calamine::{Data, DataRef, ExcelDateTime};
use ssfmt::ast::FormatPart;
use ssfmt::{DateSystem, FormatOptions};

/// By default, Excel's "General".
#[derive(Default)]
pub struct NumberFormat {
    code: Option<ssfmt::NumberFormat>,
    /// Whether it shows a day or a month, and not only a time.
    has_date: bool,
    options: FormatOptions,
}

impl NumberFormat {
    pub fn new(id: Option<u32>, code: &str, is_1904: bool) -> Self {
        let code = match (id, code) {
            // How these look depends on the country of whoever opens the file.
            (Some(14 | 22), _) | (_, "" | "General" | "GENERAL" | "@") => None,
            _ => ssfmt::NumberFormat::parse(code).ok(),
        };
        let mut parts = code
            .iter()
            .flat_map(|code| code.sections())
            .flat_map(|section| &section.parts);
        let date_system = if is_1904 {
            DateSystem::Date1904
        } else {
            DateSystem::Date1900
        };
        Self {
            has_date: parts.any(is_of_a_date),
            code,
            options: FormatOptions {
                date_system,
                ..FormatOptions::default()
            },
        }
    }

    /// Nothing for a format that fails or shows nothing.
    fn apply(&self, value: f64) -> Option<String> {
        let code = self.code.as_ref()?;
        // 1.005 is stored as a little less, yet a spreadsheet rounds it up.
        let is_rounded = !code.is_date_format() && value.abs() < 1e12;
        let value = if is_rounded {
            value * (1.0 + 4.0 * f64::EPSILON)
        } else {
            value
        };
        let shown = code.try_format(value, &self.options).ok()?;
        // Accounting formats pad with spaces.
        let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
        let is_minus_zero = value < 0.0 && !shown.contains(|c| matches!(c, '1'..='9'));
        let shown = if is_minus_zero {
            shown.replacen('-', "", 1)
        } else {
            shown
        };
        Some(shown).filter(|shown| shown.contains(|c| c != '.'))
    }
}

fn is_of_a_date(part: &FormatPart) -> bool {
    use ssfmt::ast::DatePart::{Day, Day2, Month, Month2, MonthAbbr, MonthFull, Year2, Year4};
    matches!(
        part,
        FormatPart::DatePart(Day | Day2 | Month | Month2 | MonthAbbr | MonthFull | Year2 | Year4)
    )
}

pub fn show(value: &DataRef, format: Option<&NumberFormat>) -> String {
    let number = |value| {
        format
            .and_then(|format| format.apply(value))
            .unwrap_or_else(|| general(value))
    };
    match value {
        DataRef::Int(value) => number(*value as f64),
        DataRef::Float(value) => number(*value),
        DataRef::DateTime(time) => {
            match format.and_then(|format| Some((format.apply(time.as_f64())?, format.has_date))) {
                Some((shown, true)) => with_date(&shown, &iso_date(time)),
                Some((shown, false)) => shown,
                None => iso_time(time),
            }
        }
        DataRef::SharedString(text) => (*text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.clone()
        }
        DataRef::Bool(value) => value.to_string().to_uppercase(),
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

pub fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(value) => DataRef::Int(*value),
        Data::Float(value) => DataRef::Float(*value),
        Data::DateTime(time) => DataRef::DateTime(*time),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => {
            DataRef::SharedString(text)
        }
        Data::Bool(value) => DataRef::Bool(*value),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}

/// 01/02/2026 is a different day in different countries, so the ISO date follows it.
pub fn with_date(shown: &str, iso: &str) -> String {
    match shown.contains(iso) {
        true => shown.to_owned(),
        false => format!("{shown} ({iso})"),
    }
}

/// The value follows a German 1.234 or 1,234, which in English is a thousand times less or more.
/// It also follows a number that a narrow column had no room for.
pub fn with_value(shown: &str, value: f64) -> String {
    let digits = String::from_iter(shown.chars().filter(|c| matches!(c, '0'..='9' | '.' | ',')));
    let is_misleading = match digits.trim_end_matches('.').split_once(['.', ',']) {
        _ if shown.starts_with("##") || shown.contains("E+") => true,
        Some((whole, rest)) if rest.len() == 3 && !shown.contains('%') => {
            let in_english = digits.trim_end_matches('.').replace(',', "").parse::<f64>();
            whole.len() <= 3 && in_english.is_ok_and(|read| (read - value.abs()).abs() > 1.0)
        }
        _ => false,
    };
    match is_misleading {
        true => format!("{shown} ({})", general(value)),
        false => shown.to_owned(),
    }
}

/// With the 15 digits that a spreadsheet keeps, so that 0.1 + 0.2 is 0.3.
fn general(value: f64) -> String {
    match value.fract() == 0.0 {
        true => value.to_string(),
        false => format!("{value:.14e}").parse().unwrap_or(value).to_string(),
    }
}

fn iso_date(time: &ExcelDateTime) -> String {
    let (year, month, day, ..) = time.to_ymd_hms_milli();
    format!("{year}-{month:02}-{day:02}")
}

fn iso_time(time: &ExcelDateTime) -> String {
    let seconds = (time.as_f64() * 86_400.0).round() as i64;
    let clock = |seconds: i64| {
        format!(
            "{:02}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        )
    };
    match seconds {
        ..0 => general(time.as_f64()),
        _ if time.is_duration() || seconds < 86_400 => clock(seconds),
        _ if seconds % 86_400 == 0 => iso_date(time),
        _ => format!("{} {}", iso_date(time), clock(seconds % 86_400)),
    }
}
