use axum::http::HeaderName;
use nightdesk_core::forge::ForgeKind;
use nightdesk_core::problems::Problems;
use nightdesk_core::template::Template;
use nightdesk_core::units::{Period, Size};
use nightdesk_host::setting::Setting;
use schemars::JsonSchema;
use serde::Deserialize;

use super::StandardKey;
use crate::chat::allow::{self, Service, UserId};
use crate::chat::filter::Filter;

const ROOT: &str = "/hooks/";
/// The largest body that GitHub sends.
const DEFAULT_MAX_BODY: Size = Size(25 << 20);
/// A larger body might never find room in the memory that bodies share.
const LARGEST_MAX_BODY: Size = Size(64 << 20);
const LONGEST_WAIT: Period = Period::seconds(10 * 60);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct WebhookConfig {
    /// How the sender proves who it is; required, and "none" must be written out.
    pub(super) verify: Scheme,
    /// The secret shared with the sender, or a list of two while one replaces the other.
    pub(super) secret: Option<SharedSecret>,
    /// The part of the URL after /hooks/, which triggers may share; default: the trigger's name.
    path: Option<String>,
    /// A template over `event` whose result names repeats; default: the sender's delivery id, else the Idempotency-Key header.
    pub(super) dedupe: Option<Template>,
    /// How long a key made by `dedupe` holds repeats back; default "1h".
    dedupe_for: Option<Period>,
    /// How long the answer waits for the run to end, up to "10m"; default: it does not wait.
    pub wait: Option<Period>,
    /// Where the signature is and what it covers; required with `verify = "hmac"`.
    pub(super) hmac: Option<HmacConfig>,
    /// The largest body accepted, up to "64MiB"; default "25MiB".
    max_body: Option<Size>,
    /// The ids of the users who may start runs, or ["*"] for anyone; required for Slack and Telegram.
    #[serde(default)]
    allow: Vec<UserId>,
    /// Whether a Slack channel's messages start runs only if they mention the bot or follow a mention in its thread; default false.
    #[serde(default)]
    mentions_only: bool,
    /// Whether what GitHub's bot accounts write or push starts runs; default false.
    #[serde(default)]
    pub(super) allow_bots: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Scheme {
    None,
    Bearer,
    GitHub,
    GitLab,
    Gitea,
    Forgejo,
    Slack,
    Stripe,
    Standard,
    Telegram,
    Hmac,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum SharedSecret {
    // First, because serde would also read a list of one as `{ env = }`.
    Rotating(Vec<Setting>),
    One(Setting),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub(super) struct HmacConfig {
    /// The header that holds the signature, or several separated by commas; required.
    pub header: String,
    /// What stands before the signature in that header, such as "sha256="; default: nothing.
    #[serde(default)]
    pub prefix: String,
    /// The hash function; default "sha256".
    #[serde(default)]
    pub algorithm: Algorithm,
    /// How the signature is written; default "hex".
    #[serde(default)]
    pub encoding: Encoding,
    /// A header with the time of signing in Unix seconds, which must be within five minutes; default: none.
    pub timestamp_header: Option<String>,
    /// The signed text, ending in {body}; default "{body}", or "{timestamp}:{body}" with `timestamp_header`.
    signed: Option<String>,
    /// The header that holds the delivery id; default "Idempotency-Key".
    pub id_header: Option<String>,
    /// The header that becomes `event.type`; default: none.
    pub type_header: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Algorithm {
    Sha1,
    #[default]
    Sha256,
    Sha512,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Encoding {
    #[default]
    Hex,
    Base64,
}

impl WebhookConfig {
    /// The full URL path of the trigger called `name`.
    pub fn path(&self, name: &str) -> String {
        let path = self.path.as_deref().unwrap_or(name);
        format!("{ROOT}{}", path.strip_prefix(ROOT).unwrap_or(path))
    }

    /// Whether the service says who caused each event.
    pub fn names_senders(&self) -> bool {
        self.forge().is_some() || matches!(self.verify, Scheme::Slack | Scheme::Telegram)
    }

    /// The forge that sends its events, if one does.
    pub fn forge(&self) -> Option<ForgeKind> {
        match self.verify {
            Scheme::GitHub => Some(ForgeKind::GitHub),
            Scheme::Gitea | Scheme::Forgejo => Some(ForgeKind::Gitea),
            Scheme::GitLab => Some(ForgeKind::GitLab),
            _ => None,
        }
    }

    pub fn check(&self, problems: &mut Problems) {
        self.check_secret(problems);
        self.check_senders(problems);
        if let Some(path) = &self.path
            && !is_plain_path(path.strip_prefix(ROOT).unwrap_or(path))
        {
            problems.at("path").error(format!(
                "`{path}` is not a path under {ROOT}; write it like \"github\" or \"{ROOT}github\", \
                 with letters, digits, `-`, `_` and `.`"
            ));
        }
        match (&self.dedupe, self.dedupe_for) {
            (Some(dedupe), _) => dedupe.check(&["event"], &mut problems.at("dedupe")),
            (None, Some(_)) => problems.at("dedupe_for").error("it needs `dedupe`"),
            (None, None) => {}
        }
        match (&self.hmac, self.verify) {
            (Some(hmac), Scheme::Hmac) => hmac.check(&mut problems.at("hmac")),
            (Some(_), _) => problems.at("hmac").error(r#"it needs `verify = "hmac"`"#),
            (None, Scheme::Hmac) => problems
                .at("verify")
                .error(r#"say where the signature is: `hmac = { header = "X-Signature" }`"#),
            (None, _) => {}
        }
        if self.wait.is_some_and(|wait| wait.0 > LONGEST_WAIT.0) {
            let message = format!("it must be at most {LONGEST_WAIT}; `deliver` takes longer work");
            problems.at("wait").error(message);
        } else if self.wait.is_some() && self.names_senders() {
            let message = "this sender does not read the answer, and gives up on a slow one";
            problems.at("wait").error(message);
        }
        if !(Size(1)..=LARGEST_MAX_BODY).contains(&self.max_body()) {
            let message = format!("it must be between one byte and {LARGEST_MAX_BODY}");
            problems.at("max_body").error(message);
        }
    }

    fn check_secret(&self, problems: &mut Problems) {
        match (self.verify, self.secrets().len()) {
            (Scheme::None, 0) => {}
            (Scheme::None, _) => problems
                .at("secret")
                .error(r#"`verify = "none"` would never look at it; "bearer" does"#),
            (_, 0) => problems
                .at("verify")
                .error(r#"it needs a secret, such as `secret = { env = "WEBHOOK_SECRET" }`"#),
            (_, 1 | 2) => {}
            _ => problems.at("secret").error("list one secret, or two"),
        }
        for secret in self.secrets().iter().filter_map(Setting::literal) {
            if secret.trim().is_empty() {
                problems.at("secret").error("it is empty");
            } else if self.verify == Scheme::Standard
                && let Err(error) = StandardKey::new(secret.trim())
            {
                problems.at("secret").error(error);
            }
        }
    }

    fn check_senders(&self, problems: &mut Problems) {
        if self.allow_bots && self.verify != Scheme::GitHub {
            let message = r#"it needs `verify = "github"`"#;
            problems.at("allow_bots").error(message);
        }
        if self.mentions_only && self.verify != Scheme::Slack {
            let message = r#"it needs `verify = "slack"`"#;
            problems.at("mentions_only").error(message);
        }
        match self.verify {
            Scheme::Slack => allow::check(&self.allow, Service::Slack, "verify", problems),
            Scheme::Telegram => allow::check(&self.allow, Service::Telegram, "verify", problems),
            _ if self.allow.is_empty() => {}
            _ => {
                let message = "it is for Slack and Telegram; filter other senders with `when`";
                problems.at("allow").error(message);
            }
        }
    }

    pub(super) fn secrets(&self) -> &[Setting] {
        match &self.secret {
            None => &[],
            Some(SharedSecret::One(secret)) => std::slice::from_ref(secret),
            Some(SharedSecret::Rotating(secrets)) => secrets,
        }
    }

    pub(super) fn max_body(&self) -> Size {
        self.max_body.unwrap_or(DEFAULT_MAX_BODY)
    }

    pub(super) fn dedupe_for(&self) -> Period {
        self.dedupe_for.unwrap_or(Period::seconds(60 * 60))
    }

    pub(super) fn filter(&self) -> Filter<'_> {
        Filter {
            allow: &self.allow,
            mentions_only: self.mentions_only,
        }
    }
}

fn is_plain_path(path: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    path.split('/')
        .all(|segment| !matches!(segment, "" | "." | "..") && segment.chars().all(is_plain))
}

impl HmacConfig {
    /// The signed text that comes before the body.
    pub fn preamble(&self, timestamp: &str) -> String {
        let before_body = self.signed().trim_end_matches("{body}");
        before_body.replace("{timestamp}", timestamp)
    }

    fn signed(&self) -> &str {
        match (&self.signed, &self.timestamp_header) {
            (Some(signed), _) => signed,
            (None, Some(_)) => "{timestamp}:{body}",
            (None, None) => "{body}",
        }
    }

    fn check(&self, problems: &mut Problems) {
        for (key, name) in [
            ("header", Some(&self.header)),
            ("timestamp_header", self.timestamp_header.as_ref()),
            ("id_header", self.id_header.as_ref()),
            ("type_header", self.type_header.as_ref()),
        ] {
            if let Some(name) = name.filter(|name| HeaderName::try_from(*name).is_err()) {
                let message = format!("`{name}` is not a header's name");
                problems.at(key).error(message);
            }
        }
        if !self.signed().ends_with("{body}") || self.preamble("").contains('{') {
            let message = "it must end in {body}, and only {timestamp} may be filled in before it";
            problems.at("signed").error(message);
        } else if self.signed().contains("{timestamp}") != self.timestamp_header.is_some() {
            let message = "{timestamp} and `timestamp_header` need each other";
            problems.at("signed").error(message);
        }
    }
}
