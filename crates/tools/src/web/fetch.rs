//! The `fetch` tool.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::tool::{Extent, Output, Reach, SideEffect, ToolError, ToolPolicy, spec_for};
use nightdesk_host::http::{self, describe, read_body};
use nightdesk_host::tool::{Call, Tool};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, LOCATION};
use reqwest::{Client, Response};
use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

use super::hosts::{HostPattern, Listing, is_public, listing};
use crate::decode::{cut_at, decode};
use crate::files::convert::{self, Format};

pub const NAME: &str = "fetch";
const MAX_REDIRECTS: usize = 10;
const MAX_PAGE: usize = 10 << 20;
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
            "Get a web page as Markdown, or a PDF's or text file's text. Hosts it can reach: {}.",
            hosts.join(", ")
        );
        let patterns = hosts
            .iter()
            .map(|host| host.parse().map_err(anyhow::Error::msg));
        // A proxy would look names up itself, out of our sight.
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
    let media = http::media_type(response.headers());
    let declared = media.as_ref().map_or("", |media| media.essence_str());
    let charset = http::charset(response.headers());
    let body = read_body(response, MAX_PAGE)
        .await
        .map_err(|error| anyhow!(describe(error)))?;
    if body.bytes.starts_with(b"%PDF-") {
        ensure!(body.is_whole, "it is larger than {} MiB", MAX_PAGE >> 20);
        let (text, extent) = convert::to_text(Format::Pdf, &body.bytes).await?;
        return Ok(Output {
            extent,
            ..Output::untrusted(text)
        });
    }
    let mut page = decode(&body.bytes, charset);
    let is_called_text = ["text/", "json", "xml"]
        .iter()
        .any(|kind| declared.contains(kind));
    ensure!(
        is_called_text || page.extent == Extent::Whole,
        "it is not text but `{declared}`"
    );
    if declared.contains("html") {
        let extent;
        (page.text, extent) = convert::to_text(Format::Html, page.text.as_bytes()).await?;
        if extent != Extent::Whole {
            page.extent = extent;
        }
    }
    if !body.is_whole {
        page.extent = cut_at(MAX_PAGE);
    }
    Ok(page)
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
        // Until a request is sent, no stranger has had a say.
        self.client_for(&asked)
            .map_err(|error| ToolError::failed(failure(&asked, error)))?;

        let mut url = asked.clone();
        let page = async {
            let response = self.get(&mut url).await?;
            ensure!(response.status().is_success(), "HTTP {}", response.status());
            text_of(response).await
        };
        match page.await {
            Ok(page) if url == asked => Ok(page),
            Ok(page) => Ok(Output {
                text: format!("[Redirected to {url}]\n{}", page.text),
                ..page
            }),
            Err(error) => Err(ToolError::Failed(Output::untrusted(failure(&url, error)))),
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
