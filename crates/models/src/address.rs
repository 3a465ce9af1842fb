//! Where a provider's API is.

use std::env;

use anyhow::{Context, Result};

use crate::provider::Provider;

pub const NO_ADDRESS: &str =
    r#"name a `provider`, such as "openai", or give the server's `base_url`"#;

/// The clouds give each account or region its own address, which their SDKs read from these variables.
pub fn usual(provider: Option<Provider>) -> Result<String> {
    let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    let needed = |name: &str| variable(name).with_context(|| format!("set {name}, or `base_url`"));
    Ok(match provider.context(NO_ADDRESS)? {
        Provider::Azure => needed("AZURE_OPENAI_ENDPOINT")?,
        Provider::Bedrock => {
            let region =
                needed("AWS_REGION").or_else(|e| variable("AWS_DEFAULT_REGION").ok_or(e))?;
            format!("https://bedrock-mantle.{region}.api.aws")
        }
        Provider::Vertex => {
            let project = needed("GOOGLE_CLOUD_PROJECT")?;
            let location = variable("GOOGLE_CLOUD_LOCATION").unwrap_or("global".to_owned());
            let host = match location.as_str() {
                "global" => "aiplatform.googleapis.com".to_owned(),
                region => format!("{region}-aiplatform.googleapis.com"),
            };
            format!("https://{host}/v1/projects/{project}/locations/{location}/endpoints/openapi")
        }
        other => other.preset().base_url.context(NO_ADDRESS)?.to_owned(),
    })
}

/// People paste a base URL with a trailing slash, or with some or all of `path` already on it.
pub fn joined(base: &str, path: &str) -> String {
    let base = base.trim_end_matches('/');
    let ends = path
        .match_indices('/')
        .map(|(end, _)| end)
        .chain([path.len()]);
    let shared = ends.filter(|end| base.ends_with(&path[..*end])).max();
    format!("{base}{}", &path[shared.unwrap_or(0)..])
}
