//! A hosted server with its authorization server. It checks PKCE, the resource and the client, and
//! ends the login if a refresh token is used twice.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::fake::{Revision, answer, text, tools};
use crate::support::{Received, Server};

pub const CLIENT: &str = "client_id = 'robot', client_secret = 'robot-secret'";
/// Long enough for two nodes to overlap.
const TOKEN_DELAY: Duration = Duration::from_millis(300);

type Fields = HashMap<String, String>;

#[derive(Default)]
pub struct State {
    /// The scopes of each access token that works.
    pub access: HashMap<String, String>,
    /// The refresh token that works, and its scopes.
    pub refresh: Option<(String, String)>,
    /// Each request for a token that was granted, by its `grant_type`.
    pub grants: Vec<String>,
    /// The tools that have run.
    pub calls: Vec<String>,
    pub life: Option<u64>,
    pub is_down: bool,
    /// The scope `write` is never given.
    pub is_stingy: bool,
    /// The `iss` of a redirect, if that is not the true one.
    pub false_name: Option<&'static str>,
    redirect_uris: Vec<Value>,
    authorization: Option<Fields>,
}

pub struct Provider {
    pub server: Server,
    state: Arc<Mutex<State>>,
}

impl Provider {
    pub async fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::start(move |request| {
            let response = shared.lock().unwrap().answer(&request);
            async move {
                if request.uri.path() == "/token" {
                    tokio::time::sleep(TOKEN_DELAY).await;
                }
                response
            }
        });
        Self {
            server: server.await,
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn revoke(&self) {
        let mut state = self.state();
        (state.access, state.refresh) = (HashMap::new(), None);
    }
}

impl State {
    fn answer(&mut self, request: &Received) -> Response {
        let base = format!("http://{}", request.header("host"));
        let fields =
            |text: &[u8]| Fields::from_iter(url::form_urlencoded::parse(text).into_owned());
        match request.uri.path() {
            "/mcp" => self.serve(request, &base),
            "/about" => {
                Json(json!({ "resource": format!("{base}/mcp"), "authorization_servers": [base] }))
                    .into_response()
            }
            "/.well-known/oauth-authorization-server" => Json(json!({
                "issuer": base,
                "authorization_endpoint": format!("{base}/authorize"),
                "token_endpoint": format!("{base}/token"),
                "registration_endpoint": format!("{base}/register"),
                "code_challenge_methods_supported": ["S256"],
                "token_endpoint_auth_methods_supported": ["client_secret_post"],
                "authorization_response_iss_parameter_supported": true,
            }))
            .into_response(),
            "/register" => {
                let uris = &request.json()["redirect_uris"];
                self.redirect_uris.push(uris[0].clone());
                Json(json!({ "client_id": "own", "client_secret": "own-secret", "redirect_uris": uris })).into_response()
            }
            "/authorize" => self.authorize(fields(request.uri.query().unwrap().as_bytes()), &base),
            "/token" if self.is_down => StatusCode::BAD_GATEWAY.into_response(),
            "/token" => match self.grant(&fields(&request.body), &base) {
                Ok(tokens) => Json(tokens).into_response(),
                Err(error) => {
                    (StatusCode::BAD_REQUEST, Json(json!({ "error": error }))).into_response()
                }
            },
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    }

    fn authorize(&mut self, query: Fields, base: &str) -> Response {
        let is_known = query["client_id"] == "robot"
            || self.redirect_uris.contains(&json!(query["redirect_uri"]));
        if !is_known
            || query["resource"] != format!("{base}/mcp")
            || query["code_challenge_method"] != "S256"
        {
            return StatusCode::BAD_REQUEST.into_response();
        }
        let answer = [
            ("code", "the-code"),
            ("state", &query["state"]),
            ("iss", self.false_name.unwrap_or(base)),
        ];
        let back = url::Url::parse_with_params(&query["redirect_uri"], answer).unwrap();
        self.authorization = Some(query);
        Redirect::to(back.as_str()).into_response()
    }

    fn grant(&mut self, form: &Fields, base: &str) -> Result<Value, &'static str> {
        let (client, kind) = (&form["client_id"], form["grant_type"].as_str());
        if form.get("client_secret") != Some(&format!("{client}-secret")) {
            return Err("invalid_client");
        }
        if form["resource"] != format!("{base}/mcp") {
            return Err("invalid_target");
        }
        let scopes = match kind {
            "client_credentials" if client == "robot" => Some(form["scope"].clone()),
            "authorization_code" => self.authorization.take().and_then(|asked| {
                let proof = BASE64_URL_SAFE_NO_PAD
                    .encode(digest(&SHA256, form["code_verifier"].as_bytes()));
                let is_same = proof == asked["code_challenge"]
                    && form["redirect_uri"] == asked["redirect_uri"];
                is_same.then(|| asked["scope"].clone())
            }),
            "refresh_token" => (self.refresh.take())
                .and_then(|(token, scopes)| (token == form["refresh_token"]).then_some(scopes)),
            _ => None,
        };
        let scopes = scopes.ok_or("invalid_grant")?;
        let scopes = if self.is_stingy {
            "read".to_owned()
        } else {
            scopes
        };
        self.grants.push(kind.to_owned());
        let [access, refresh] =
            ["access", "refresh"].map(|kind| format!("{kind}-token-{}", self.grants.len()));
        let mut tokens = json!({ "access_token": access, "token_type": "Bearer", "expires_in": self.life.unwrap_or(3600), "scope": scopes });
        self.access.insert(access, scopes.clone());
        if kind != "client_credentials" {
            tokens["refresh_token"] = json!(refresh);
            self.refresh = Some((refresh, scopes));
        }
        Ok(tokens)
    }

    /// Its tools give back the token, as a careless server might.
    fn serve(&mut self, request: &Received, base: &str) -> Response {
        if request.method != "POST" {
            return StatusCode::METHOD_NOT_ALLOWED.into_response();
        }
        let deny = |status, more: &str| {
            let challenge = format!("Bearer resource_metadata=\"{base}/about\", {more}");
            (status, [("www-authenticate", challenge)]).into_response()
        };
        let token = request
            .header("authorization")
            .trim_start_matches("Bearer ");
        let Some(scopes) = self.access.get(token) else {
            return deny(StatusCode::UNAUTHORIZED, "scope=\"read\"");
        };
        if request.json()["params"]["name"] == "write" && !scopes.contains("write") {
            return deny(
                StatusCode::FORBIDDEN,
                "error=\"insufficient_scope\", scope=\"write\"",
            );
        }
        answer(
            request,
            Revision::Handshake,
            |method, params| match method {
                "tools/list" => Some(tools(&["read", "write"])),
                "tools/call" => {
                    self.calls.push(params["name"].as_str()?.to_owned());
                    Some(text(format!("by {token}")))
                }
                _ => None,
            },
        )
    }
}
