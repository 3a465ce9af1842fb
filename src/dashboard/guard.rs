//! Finds out who is asking, and turns away what another site has made their browser send.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use url::{Position, Url};

use super::render::login_page;
use crate::admin::Caller;
use crate::admin::access::{self, Keyring, Pass};
use crate::api_error::ApiError;
use crate::app::App;

/// How long someone without a token may take over a request.
const SLOW_STRANGER: Duration = Duration::from_secs(10);
const SAFETY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

#[derive(Clone)]
pub struct Guard {
    app: Arc<App>,
    /// Read once, so that `/metrics` still answers when the store does not.
    own_token: Arc<str>,
}

impl Guard {
    pub async fn new(app: Arc<App>) -> anyhow::Result<Self> {
        let own_token = access::own_token(&app).await?.into();
        Ok(Self { app, own_token })
    }

    pub fn keyring(&self) -> anyhow::Result<Keyring<'_>> {
        Keyring::new(&self.app, &self.own_token)
    }

    pub fn admin_url(&self) -> anyhow::Result<Option<Url>> {
        access::configured_url(&self.app.environment, &self.app.wiring().config.daemon)
    }

    /// Cookies do not tell ports apart, so each daemon on a host names its own.
    pub fn cookie_name(&self) -> String {
        let address = self.app.addresses.get().and_then(|it| it.admin);
        format!("nightdesk-{}", address.map_or(0, |it| it.port()))
    }

    pub fn session<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let start = format!("{}=", self.cookie_name());
        let mut cookies = text(headers, "cookie")?.split(';');
        cookies.find_map(|cookie| cookie.trim().strip_prefix(&start))
    }

    async fn identify(
        &self,
        method: &Method,
        headers: &HeaderMap,
    ) -> Result<Option<Caller>, ApiError> {
        let (admin_url, session) = (self.admin_url()?, self.session(headers));
        if !method.is_safe() && !is_same_origin(headers, admin_url.as_ref(), session.is_some()) {
            let why = "the request did not come from the dashboard's own pages";
            return Err(ApiError::new(StatusCode::FORBIDDEN, why));
        }
        let credentials = text(headers, "authorization").and_then(|it| it.split_once(' '));
        if let Some((_, token)) = credentials.filter(|it| it.0.eq_ignore_ascii_case("bearer")) {
            let is_right = self.keyring()?.is_token(token);
            // With a session beside it, a wrong one is a proxy's own.
            if is_right || session.is_none() {
                return Ok(is_right.then(|| Caller("api".to_owned())));
            }
        }
        if !is_own_host(headers, admin_url.as_ref()) {
            let why = "the dashboard is not served under this host name; use its IP address, or set `admin_url`";
            return Err(ApiError::new(StatusCode::MISDIRECTED_REQUEST, why));
        }
        let Some(session) = session else {
            return Ok(None);
        };
        let holder = self.keyring()?.holder(Pass::Session, session).await?;
        Ok(holder.map(Caller))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// DNS rebinding needs a name that the attacker controls; an address is never one.
fn is_own_host(headers: &HeaderMap, admin_url: Option<&Url>) -> bool {
    let authority = text(headers, "host").and_then(|host| host.parse::<Authority>().ok());
    authority.is_some_and(|authority| {
        let host = authority.host().to_ascii_lowercase();
        host == "localhost"
            || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || admin_url.is_some_and(|url| url.host_str() == Some(&host))
    })
}

fn is_same_origin(headers: &HeaderMap, admin_url: Option<&Url>, has_cookie: bool) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(environment), _) => environment == "same-origin",
        (None, Some(origin)) => Url::parse(origin).is_ok_and(|origin| {
            text(headers, "host") == Some(&origin[Position::BeforeHost..Position::AfterPort])
                || admin_url.is_some_and(|url| url.origin() == origin.origin())
        }),
        // No browser sent it. A script needs the token, and has no use for a cookie.
        (None, None) => !has_cookie,
    }
}

/// For every request. It leaves a [`Caller`] in those of an operator.
pub async fn screen(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let mut response = match guard.identify(&head.method, &head.headers).await {
        Ok(Some(caller)) => {
            head.extensions.insert(caller);
            next.run(Request::from_parts(head, body)).await
        }
        Ok(None) => tokio::time::timeout(SLOW_STRANGER, next.run(Request::from_parts(head, body)))
            .await
            .unwrap_or_else(|_| StatusCode::REQUEST_TIMEOUT.into_response()),
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in SAFETY_HEADERS {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}

pub async fn require_caller(request: Request, next: Next) -> Response {
    if request.extensions().get::<Caller>().is_some() {
        return next.run(request).await;
    }
    let wants_page = text(request.headers(), "accept").is_some_and(|it| it.contains("text/html"));
    let response = match wants_page {
        true => login_page(None),
        false => {
            let why = "this needs `Authorization: Bearer TOKEN`; `nightdesk dashboard --token` prints the token";
            ApiError::new(StatusCode::UNAUTHORIZED, why).into_response()
        }
    };
    ([(header::WWW_AUTHENTICATE, "Bearer")], response).into_response()
}
