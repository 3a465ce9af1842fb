//! Bars for each day. Every length is a percentage of the plot, so a chart fits any width.

use nightdesk_control::admin::days::Day;
use nightdesk_core::budget::Unit;
use nightdesk_core::run::Limits;
use nightdesk_core::store::Status;
use nightdesk_core::usage::Usd;
use serde::Serialize;

use super::render::count;

/// A budget further above the tallest bar than this would flatten the bars, and is only named.
const BUDGET_IN_VIEW: i64 = 5;

#[derive(Serialize)]
pub struct Chart {
    title: String,
    today: String,
    /// The labels of the lines at the top and half-way.
    scale: [String; 2],
    /// From the top.
    budget_y: Option<f64>,
    columns: Vec<Column>,
    legend: Vec<String>,
}

#[derive(Serialize)]
struct Column {
    date: String,
    /// Its figures, in words.
    tip: String,
    bars: Vec<Bar>,
}

#[derive(Serialize)]
struct Bar {
    series: String,
    y: f64,
    height: f64,
}

impl Chart {
    pub fn of_runs(days: &[Day]) -> Self {
        let total = |day: &Day| day.runs.values().sum::<u64>();
        let top = round_up(days.iter().map(total).max().unwrap_or(0).cast_signed());
        let column = |day: &Day| {
            let runs = day.runs.iter().filter(|(_, runs)| **runs > 0);
            let words = runs.clone().map(|(status, n)| format!("{n} {status}"));
            let tip = words.reduce(|all, next| format!("{all}, {next}"));
            let wiring = runs.map(|(status, runs)| (status.to_string(), runs.cast_signed()));
            Column::new(
                day,
                tip.unwrap_or_else(|| "no runs".to_owned()),
                wiring,
                top,
            )
        };
        let series = [
            Status::Done,
            Status::Failed,
            Status::Skipped,
            Status::Cancelled,
        ];
        Self {
            title: "Runs".to_owned(),
            today: format!("{} ended today", days.last().map_or(0, total)),
            scale: [top, top / 2].map(|line| count(line.unsigned_abs())),
            budget_y: None,
            columns: days.iter().map(column).collect(),
            legend: series.map(|status| status.to_string()).into(),
        }
    }

    /// In dollars if the agent's model has a price, or else in tokens. `None` if it spent nothing.
    pub fn of_spend(days: &[Day], agent: &str, limits: &Limits) -> Option<Self> {
        let spent = |day: &Day, unit| day.spend.get(agent).map_or(0, |it| it.in_unit(unit));
        let most = |unit| days.iter().map(|day| spent(day, unit)).max().unwrap_or(0);
        let unit = [Unit::Usd, Unit::Tokens]
            .into_iter()
            .find(|it| most(*it) > 0)?;
        let (figure, word): (fn(i64) -> String, _) = match unit {
            Unit::Usd => (|amount| Usd(amount).to_string(), ""),
            Unit::Tokens => (|amount| count(amount.unsigned_abs()), " tokens"),
        };
        let budget = unit.daily_limit(limits);
        let line = budget.filter(|budget| budget / BUDGET_IN_VIEW <= most(unit));
        let top = round_up(most(unit).max(line.unwrap_or(0)));
        let column = |day: &Day| {
            let amount = spent(day, unit);
            Column::new(
                day,
                figure(amount) + word,
                [("spend".to_owned(), amount)],
                top,
            )
        };
        let today = figure(days.last().map_or(0, |day| spent(day, unit)));
        let legend = ["spend"].into_iter().chain(line.map(|_| "budget"));
        Some(Self {
            title: format!("Spend of {agent}"),
            today: match budget {
                Some(budget) => format!("{today} of {}{word} today", figure(budget)),
                None => format!("{today}{word} today, with no dollar limit"),
            },
            scale: [top, top / 2].map(figure),
            budget_y: line.map(|budget| 100.0 - percent(budget, top)),
            columns: days.iter().map(column).collect(),
            legend: legend.map(str::to_owned).collect(),
        })
    }
}

impl Column {
    fn new(
        day: &Day,
        tip: String,
        wiring: impl IntoIterator<Item = (String, i64)>,
        top: i64,
    ) -> Self {
        let mut y = 100.0;
        let stack = |(series, amount)| {
            let height = percent(amount, top);
            y -= height;
            Bar { series, y, height }
        };
        Self {
            date: day.date.strftime("%b %-d").to_string(),
            tip,
            bars: wiring.into_iter().map(stack).collect(),
        }
    }
}

fn percent(part: i64, whole: i64) -> f64 {
    part as f64 * 100.0 / whole as f64
}

/// To a round number whose half is round too.
fn round_up(most: i64) -> i64 {
    let power = 10_i64.pow(most.max(1).ilog10());
    let steps = [1, 2, 4, 6, 8, 10].map(|step| power.saturating_mul(step));
    let fitting = steps.into_iter().find(|top| *top >= most.max(2));
    fitting.unwrap_or(most)
}
