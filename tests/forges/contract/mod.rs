//! What holds on every forge. Each case runs on the real Gitea, and on fakes of the other two.

mod bench;
mod pulls;
mod reading;
mod writing;

pub use self::bench::Bench;

macro_rules! on_every_forge {
    ($($case:ident),* $(,)?) => {$(
        mod $case {
            use crate::forges::contract::Bench;
            use crate::forges::{gitea, github, gitlab};

            #[tokio::test]
            async fn on_a_fake_github() {
                super::$case(&Bench::on(github::site::FakeGitHub::start().await).await).await;
            }

            #[tokio::test]
            async fn on_a_fake_gitlab() {
                super::$case(&Bench::on(gitlab::FakeGitLab::start().await).await).await;
            }

            #[tokio::test]
            #[ignore = "needs micromamba"]
            async fn on_the_real_gitea() {
                super::$case(&Bench::on(gitea::Gitea::start().await).await).await;
            }
        }
    )*};
}
use on_every_forge;
