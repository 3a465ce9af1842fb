//! The `fetch` tool.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::tool::{Output, Reach, SideEffect, ToolError, ToolPolicy, spec_for};
use nightdesk_host::http::{self, describe, read_body};
use nightdesk_host::tool::{Call, Tool};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{Client, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

use crate::decode::cut_at;
use crate::documents::{self, Format, Kind, Reading, Slot, Source, Unreadable};
use crate::hosts::{HostPattern, Listing, is_public, listing};

pub const NAME: &str = "fetch";
const MAX_REDIRECTS: usize = 10;
/// Text and web pages are cut here. A document is of no use unless it is whole.
const MAX_PAGE: usize = 10 << 20;
const MAX_DOCUMENT: usize = 32 << 20;
const PRIVATE: &str = "it has a private or local address, and is not listed by name";

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// Starts with https:// or http://.
    url: String,
}

pub struct Fetch {
    spec: ToolSpec,
    hosts: Vec<HostPattern>,
    for_named: Client,
    for_public: Client,
}

impl Fetch {
    pub fn new(hosts: &[String]) -> Result<Self> {
        let description = format!(
            "Get a web page as Markdown, or the text of a document. Hosts it can reach: {}.",
            hosts.join(", ")
        );
        let patterns = hosts
            .iter()
            .map(|host| host.parse().map_err(anyhow::Error::msg));
        // A proxy would resolve names itself, so their addresses could not be checked.
        let client = || http::client().no_proxy();
        Ok(Self {
            spec: spec_for::<Arguments>(NAME, &description),
            hosts: patterns.collect::<Result<_>>()?,
            for_named: client().build()?,
            for_public: client().dns_resolver(PublicOnly).build()?,
        })
    }

    fn client_for(&self, url: &Url) -> Result<&Client> {
        ensure!(
            matches!(url.scheme(), "http" | "https"),
            "only http and https are allowed"
        );
        let literal: Option<IpAddr> = match url.host() {
            Some(Host::Ipv4(address)) => Some(address.into()),
            Some(Host::Ipv6(address)) => Some(address.into()),
            _ => None,
        };
        match listing(&self.hosts, url) {
            Listing::Unlisted => bail!("its host is not among this agent's `hosts`"),
            Listing::Covered if literal.is_some_and(|address| !is_public(address)) => {
                bail!(PRIVATE)
            }
            Listing::Covered => Ok(&self.for_public),
            Listing::Named => Ok(&self.for_named),
        }
    }

    /// Follows redirects itself, so that each is checked like the first address.
    async fn get(&self, url: &mut Url) -> Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            let request = self.client_for(url)?.get(url.clone());
            let sent = request
                .header(ACCEPT, "text/markdown, text/html;q=0.9, */*;q=0.8")
                .send();
            let response = sent.await.map_err(|error| anyhow!(describe(error)))?;
            match response.headers().get(LOCATION) {
                Some(next) if response.status().is_redirection() => {
                    let next = String::from_utf8_lossy(next.as_bytes());
                    *url = url.join(&next).context("it redirects to no valid URL")?;
                }
                _ => return Ok(response),
            }
        }
        bail!("it redirects more than {MAX_REDIRECTS} times")
    }
}

async fn text_of(response: Response) -> Result<Output> {
    let (name, declared) = (
        response.url().path().to_owned(),
        http::media_type(response.headers()),
    );
    let is_called_text = declared
        .as_ref()
        .is_some_and(|declared| declared.type_() == "text");
    let body = read_body(
        response,
        if is_called_text {
            MAX_PAGE
        } else {
            MAX_DOCUMENT
        },
    )
    .await;
    let body = body.map_err(|error| anyhow!(describe(error)))?;
    let (mut source, mut is_whole) = (
        Source {
            name,
            declared,
            content: body.bytes.into(),
        },
        body.is_whole,
    );
    match Kind::of(&source) {
        Kind::Picture(format) => bail!("it is not text but `{}`", format.media_type()),
        Kind::Text | Kind::Document(Format::Html) => {
            is_whole &= source.content.len() <= MAX_PAGE;
            source.content.truncate(MAX_PAGE);
        }
        Kind::Document(_) => ensure!(
            is_whole,
            "it is larger than {} MiB",
            source.content.len() >> 20
        ),
        Kind::Other(why) => bail!(why),
    }
    let Reading::Text(text) = documents::read_with(&source, &mut Slot::if_free()).await? else {
        bail!("it has no text, and may be a scan");
    };
    Ok(Output {
        extent: if is_whole {
            text.extent()
        } else {
            cut_at(MAX_PAGE)
        },
        ..Output::untrusted(&text.body)
    })
}

#[async_trait]
impl Tool for Fetch {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::new(SideEffect::Read, Reach::Outside)
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let asked: Url = call.parse::<Arguments>()?.url.parse().map_err(|error| {
            ToolError::failed(format!(
                "That is not a URL: {error}. Give a whole one, with https://."
            ))
        })?;
        let failure =
            |url: &Url, error| format!("Cannot fetch {url}: {error:#}. Use another source.");
        // This error holds no server's text, so it leaves the run trusted.
        self.client_for(&asked)
            .map_err(|error| ToolError::failed(failure(&asked, error)))?;

        let (mut url, mut retry_after) = (asked.clone(), None);
        let page = async {
            let response = self.get(&mut url).await?;
            retry_after = nightdesk_host::http::passing(&response);
            ensure!(response.status().is_success(), "HTTP {}", response.status());
            text_of(response).await
        };
        match page.await {
            Ok(page) if url == asked => Ok(page),
            Ok(page) => Ok(Output {
                text: format!("[Redirected to {url}]\n{}", page.text),
                ..page
            }),
            Err(error) if matches!(error.downcast_ref(), Some(Unreadable::Busy)) => {
                Err(Slot::put_off())
            }
            Err(error) => Err(ToolError::Failed(Output {
                retry_after,
                ..Output::untrusted(failure(&url, error))
            })),
        }
    }
}

/// The addresses that it checks are the ones connected to, so a name cannot change in between.
struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            match found.iter().all(|address| is_public(address.ip())) {
                true => Ok(Box::new(found.into_iter()) as Addrs),
                false => Err(PRIVATE.into()),
            }
        })
    }
}
