//! What the parser's process answers: a line of JSON, then the text or the picture.

use std::io::Write;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::text::Text;
use super::unreadable::Unreadable;

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Text(Text),
    /// A PDF that has no text on any page.
    Scan,
    /// A picture that a model can be shown as it is.
    FitPicture,
    /// The picture upright and scaled.
    Jpeg(#[serde(skip)] Vec<u8>),
    Unreadable(Unreadable),
}

impl Reply {
    pub fn payload(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.body.as_bytes(),
            Self::Jpeg(jpeg) => jpeg,
            _ => &[],
        }
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{}", serde_json::to_string(self)?)?;
        out.write_all(self.payload())?;
        Ok(out.flush()?)
    }

    pub fn parse(mut output: Vec<u8>) -> Result<Self> {
        let end = output.iter().position(|byte| *byte == b'\n');
        let payload = output.split_off(end.context("there is no answer")? + 1);
        let mut reply = serde_json::from_slice(&output)?;
        match &mut reply {
            Self::Text(text) => text.body = String::from_utf8(payload)?,
            Self::Jpeg(jpeg) => *jpeg = payload,
            _ => {}
        }
        Ok(reply)
    }
}
