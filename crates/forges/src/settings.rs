//! What the three forges' tables have in common.

use nightdesk_core::forge::ForgeKind;
use nightdesk_core::problems::Problems;
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;

use crate::forge::Forge;

/// A forge's table in the config file.
pub trait ForgeSettings {
    fn kind(&self) -> ForgeKind;

    /// Reports what can be known to be wrong without reading a secret or using the network.
    fn check_table(&self, problems: &mut Problems);

    /// Reads the secrets, and does not use the network.
    fn client(&self, environment: &Environment) -> anyhow::Result<Forge>;
}

/// For the address of a site whose API is at the path `api`.
pub(crate) fn check_site(url: &Setting, api: &str, problems: &mut Problems) {
    url.check_url(problems);
    if (url.literal()).is_some_and(|url| url.trim_end_matches('/').ends_with(api)) {
        problems.error(format!("give the site's own address, without /{api}"));
    }
}
