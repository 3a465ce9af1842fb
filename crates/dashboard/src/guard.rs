//! Finds out who is asking, and turns away what another site has made their browser send.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use nightdesk_control::admin::access::{self, Keyring, Pass};
use nightdesk_control::admin::{Access, Caller};
use nightdesk_control::api_error::ApiError;
use nightdesk_control::app::App;
use url::{Position, Url};

use super::visitor::VISITOR;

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

    /// Cookies do not tell ports apart, so each store names its own. All of its nodes then know it.
    pub fn cookie_name(&self) -> String {
        let hash = digest(&SHA256, self.own_token.as_bytes());
        format!("nightdesk-{}", hex::encode(&hash.as_ref()[..4]))
    }

    /// The cookie whose name has this ending.
    pub fn cookie<'a>(&self, ending: &str, headers: &'a HeaderMap) -> Option<&'a str> {
        let start = format!("{}{ending}=", self.cookie_name());
        let mut cookies = text(headers, "cookie")?.split(';');
        cookies.find_map(|cookie| cookie.trim().strip_prefix(&start))
    }

    pub fn session<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        self.cookie("", headers)
    }

    async fn identify(
        &self,
        method: &Method,
        headers: &HeaderMap,
    ) -> Result<Option<(Caller, Access)>, ApiError> {
        let (admin_url, session) = (self.admin_url()?, self.session(headers));
        if !method.is_safe() && !is_same_origin(headers, admin_url.as_ref(), session.is_some()) {
            let why = "the request did not come from the dashboard's own pages";
            return Err(ApiError::new(StatusCode::FORBIDDEN, why));
        }
        let credentials = text(headers, "authorization").and_then(|it| it.split_once(' '));
        if let Some((_, token)) = credentials.filter(|it| it.0.eq_ignore_ascii_case("bearer")) {
            let keyring = self.keyring()?;
            match keyring.token_holder(token, "api").await? {
                Some(holder) => return Ok(keyring.admit(&holder).await?),
                None if session.is_none() => return Ok(None),
                // With a session beside it, a wrong one is a proxy's own.
                None => {}
            }
        }
        if !is_own_host(headers, admin_url.as_ref()) {
            let why = "the dashboard is not served under this host name; use its IP address, or set `admin_url`";
            return Err(ApiError::new(StatusCode::MISDIRECTED_REQUEST, why));
        }
        let Some(session) = session else {
            return Ok(None);
        };
        let keyring = self.keyring()?;
        match keyring.holder(Pass::Session, session).await? {
            Some(holder) => Ok(keyring.admit(&holder).await?),
            None => Ok(None),
        }
    }
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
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

/// For every request. It leaves a [`Caller`] and an [`Access`] in those of someone whom it knows.
pub async fn screen(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    let (mut head, body) = request.into_parts();
    let mut response = match guard.identify(&head.method, &head.headers).await {
        Ok(Some((caller, access))) => {
            head.extensions.insert(caller.clone());
            head.extensions.insert(access.clone());
            let served = next.run(Request::from_parts(head, body));
            VISITOR.scope((caller, access), served).await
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
