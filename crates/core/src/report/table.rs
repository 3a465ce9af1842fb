//! The report as text, for a terminal or a message.

use std::fmt::Write;

use super::{AgentReport, Figures, Report, Reviews, Share};

/// From 0% to 100%, in steps of five.
const PLOT_WIDTH: usize = 21;
const LEGEND: &str = "`unchanged` is the share that people approved as it was, with its 95% interval. \
    The plot runs from 0% to 100%. Days end at midnight UTC.";

impl Report {
    pub fn title(&self) -> String {
        format!("Report from {} to {}", self.from, self.to)
    }

    /// Markdown that also reads well as it is.
    pub fn text(&self) -> String {
        let mut text = format!("{}\n", self.title());
        for agent in &self.agents {
            let _ = match tables(agent) {
                Some(tables) => write!(text, "\n`{}`\n```\n{tables}```\n", agent.agent),
                None => write!(text, "\n`{}` did nothing.\n", agent.agent),
            };
        }
        let reviews = self
            .agents
            .iter()
            .flat_map(|it| [&it.total.drafts, &it.total.calls]);
        if reviews.into_iter().any(|it| it.unchanged.is_some()) {
            let _ = writeln!(text, "\n{LEGEND}");
        }
        text
    }
}

fn tables(agent: &AgentReport) -> Option<String> {
    let is_idle = |it: &Figures| it.runs + it.tokens + it.requests == 0;
    let weeks = agent.weeks.iter().skip_while(|it| is_idle(&it.figures));
    let mut rows = Vec::from_iter(weeks.map(|week| (week.from.to_string(), &week.figures)));
    match rows.len() {
        0 => return None,
        1 => {}
        _ => rows.push(("all".to_owned(), &agent.total)),
    }
    let mut text = "week of       runs  failed      tokens       cost  mean wait\n".to_owned();
    for (week, it) in &rows {
        let (cost, wait) = (it.usd.to_string(), it.mean_wait());
        let _ = writeln!(
            text,
            "{week:<10} {:>7} {:>7} {:>11} {cost:>10} {wait:>10}",
            it.runs, it.failed, it.tokens
        );
    }
    let drafts = Vec::from_iter(rows.iter().map(|(week, it)| (week, &it.drafts)));
    let calls = Vec::from_iter(rows.iter().map(|(week, it)| (week, &it.calls)));
    Some(text + &reviews("drafts", &drafts) + &reviews("calls", &calls))
}

fn reviews(what: &str, rows: &[(&String, &Reviews)]) -> String {
    if rows
        .iter()
        .all(|(_, it)| it.unchanged.is_none() && it.expired == 0)
    {
        return String::new();
    }
    let mut text = format!("\n{what:<10} approved changed refused expired  unchanged\n");
    for (week, it) in rows {
        let share = (it.unchanged).map(|it| format!("{:<16} {}", it.words(), it.plot()));
        let _ = writeln!(
            text,
            "{week:<10} {:>8} {:>7} {:>7} {:>7}  {}",
            it.approved,
            it.changed,
            it.refused,
            it.expired,
            share.as_deref().unwrap_or("-")
        );
    }
    text
}

impl Figures {
    /// For a person, by one request.
    pub fn mean_wait(&self) -> String {
        match self.waited_seconds.checked_div(self.requests) {
            None => "-".to_owned(),
            Some(seconds @ 0..120) => format!("{seconds} s"),
            Some(seconds @ 120..7_200) => format!("{} min", seconds / 60),
            Some(seconds) => format!("{:.1} h", seconds as f64 / 3_600.0),
        }
    }
}

impl Share {
    /// Rounded so that it never claims more: 199 of 200 is not 100%.
    pub fn words(self) -> String {
        let down = |share: f64| (share * 100.0 + 1e-9).floor();
        let high = (self.high * 100.0 - 1e-9).ceil();
        format!("{}% ({} to {high})", down(self.share), down(self.low))
    }

    fn plot(self) -> String {
        let place = |share: f64| (share * (PLOT_WIDTH - 1) as f64).round() as usize;
        let mark = |at| match at {
            _ if at == place(self.share) => 'o',
            _ if (place(self.low)..=place(self.high)).contains(&at) => '-',
            _ => ' ',
        };
        format!("|{}|", String::from_iter((0..PLOT_WIDTH).map(mark)))
    }
}
