//! The daemon's own secrets, and the signatures on links to requests.

use aws_lc_rs::hmac;
use nightdesk_core::{operator, people, store::StoreError};

use crate::Decider;

/// 256 random bits, in hex.
pub fn fresh_secret() -> Result<String, StoreError> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes)
        .map_err(|_| StoreError::Failing("the system gave no random bytes".to_owned()))?;
    Ok(hex::encode(bytes))
}

/// It is made on first use, is the same on every node, and is masked from now on.
pub async fn own_secret(decider: &Decider, name: &str) -> Result<String, StoreError> {
    let fresh = fresh_secret()?;
    let secret = decider
        .transact(|facts, _| operator::own_secret(name, &fresh, facts))
        .await?;
    decider.secrets.add(&secret);
    Ok(secret)
}

pub async fn sign(decider: &Decider, request: &str) -> Result<String, StoreError> {
    Ok(hex::encode(hmac::sign(
        &key(decider).await?,
        request.as_bytes(),
    )))
}

pub async fn is_signed(
    decider: &Decider,
    request: &str,
    signature: &str,
) -> Result<bool, StoreError> {
    let signature = hex::decode(signature).unwrap_or_default();
    Ok(hmac::verify(&key(decider).await?, request.as_bytes(), &signature).is_ok())
}

async fn key(decider: &Decider) -> Result<hmac::Key, StoreError> {
    Ok(hmac::Key::new(
        hmac::HMAC_SHA256,
        own_secret(decider, people::LINK_SECRET).await?.as_bytes(),
    ))
}
