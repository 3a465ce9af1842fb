//! Templates, which escape every value, and the words for numbers.

use std::sync::LazyLock;

use axum::Extension;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Value, context};
use nightdesk_control::api_error::ApiError;
use nightdesk_core::markdown::blocks;
use nightdesk_core::people::visible;
use nightdesk_core::text::cut_middle;
use nightdesk_core::usage::Usd;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

pub const STYLE: &str = include_str!("assets/style.css");
/// Of one text in a timeline. A prompt's page and the API show texts whole.
const SHOWN_BYTES: usize = 20_000;

macro_rules! embed {
    ($($name:literal),+ $(,)?) => { &[$(($name, include_str!(concat!("templates/", $name)))),+] };
}

/// Their names' ending turns escaping on.
const TEMPLATES: &[(&str, &str)] = embed![
    "again.html",
    "conversation.html",
    "correction.html",
    "corrections.html",
    "forget.html",
    "layout.html",
    "login.html",
    "notice.html",
    "outbox.html",
    "overview.html",
    "parts.html",
    "prompt.html",
    "report.html",
    "request.html",
    "run.html",
    "runs.html",
    "timeline.html",
    "triggers.html",
    "workflow.html",
];

static PAGES: LazyLock<Environment> = LazyLock::new(|| {
    let mut pages = Environment::new();
    let mut syntax = SyntaxConfig::builder();
    let syntax = syntax.trim_blocks(true).lstrip_blocks(true).build();
    pages.set_syntax(syntax.expect("the delimiters are the default ones"));
    pages.set_loader(|wanted| {
        let found = TEMPLATES.iter().find(|(name, _)| *name == wanted);
        Ok(found.map(|(_, source)| (*source).to_owned()))
    });
    super::visitor::add_functions(&mut pages);
    pages.add_filter("usd", |dollars: f64| Usd::from(dollars).to_string());
    pages.add_filter("blocks", |text: &str| Value::from(Serde(blocks(text))));
    pages.add_filter("visible", visible);
    pages.add_filter("count", count);
    pages.add_filter("millis", millis);
    pages.add_filter("cut", |text: &str| {
        cut_middle(text, SHOWN_BYTES).into_owned()
    });
    pages.add_filter("segment", |text: &str| {
        utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
    });
    pages
});

pub type Page = Result<Response, Refusal>;

/// An [`ApiError`] for a person.
pub struct Refusal(pub ApiError);

impl<E: Into<ApiError>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

/// Marks the response to a [`Refusal`], with its reason.
#[derive(Clone)]
pub struct Refused(pub String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let ApiError { status, message } = self.0;
        let page = refusal_page(status, &message, &[], "/");
        (Extension(Refused(message)), page).into_response()
    }
}

/// `typed` is what the person had written into the form.
pub fn refusal_page(status: StatusCode, why: &str, typed: &[String], back: &str) -> Response {
    let heading = match status {
        StatusCode::NOT_FOUND if typed.is_empty() && back == "/" => "Not found",
        _ => "That did not work",
    };
    let values = context! { heading, lines => Serde([why]), typed => Serde(typed), back };
    (status, render("notice.html", values)).into_response()
}

pub fn render(name: &str, values: Value) -> Response {
    match PAGES.get_template(name).and_then(|it| it.render(values)) {
        Ok(html) => Html(html).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// A page that loads nothing else. It gets the dashboard's filters, and its style sheet as `style`.
pub fn standalone_page(source: &str, values: Value) -> Result<String, minijinja::Error> {
    PAGES.render_named_str("page.html", source, context! { style => STYLE, ..values })
}

pub fn count(count: u64) -> String {
    let scaled = |unit: f64| (count as f64 / unit * 10.0).round() / 10.0;
    match count {
        0..1_000 => count.to_string(),
        1_000..999_950 => format!("{}k", scaled(1e3)),
        _ => format!("{}M", scaled(1e6)),
    }
}

fn millis(millis: u64) -> String {
    match millis / 1_000 {
        0 => format!("{millis} ms"),
        1..60 => format!("{:.1} s", millis as f64 / 1e3),
        seconds @ 60..3_600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", seconds / 3_600, seconds / 60 % 60),
    }
}
