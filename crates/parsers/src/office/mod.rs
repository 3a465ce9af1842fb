//! Office and OpenDocument files: which one a container holds.

mod docx;
mod docx_styles;
mod numbering;
mod odf;
mod odf_styles;
mod ods;
mod package;
mod pptx;
mod xlsx;
mod xml;

use std::io::Cursor;

use anyhow::{Result, bail};
use cfb::CompoundFile;
use nightdesk_tools::documents::{Text, Unreadable};

use super::sheets;
use package::Package;

pub fn read_zip(content: &[u8]) -> Result<Text> {
    let mut package = Package::open(content)?;
    if package.has("encrypted-package") {
        bail!(Unreadable::Password);
    }
    if package.has("content.xml") {
        return open_document(&mut package);
    }
    let main = package.main_part()?.unwrap_or_default();
    match main.split_once('/') {
        Some(("word", _)) => docx::read(&mut package, &main),
        Some(("ppt", _)) => pptx::read(&mut package, &main),
        Some(("xl", part)) if part.ends_with(".bin") => sheets::xlsb(content),
        Some(("xl", _)) => xlsx::read(&mut package, &main, content),
        _ if package.has("Index/Document.iwa") || package.has("Index.zip") => {
            bail!(Unreadable::convertible(
                "a Pages, Numbers or Keynote file",
                "PDF"
            ))
        }
        _ => bail!(Unreadable::Unsupported("a zip archive".to_owned())),
    }
}

fn open_document(package: &mut Package) -> Result<Text> {
    if package
        .optional("META-INF/manifest.xml")?
        .contains("encryption-data")
    {
        bail!(Unreadable::Password);
    }
    let (content, styles) = (
        package.part("content.xml")?,
        package.optional("styles.xml")?,
    );
    let (content, styles) = (xml::parse(&content)?, xml::parse(&styles)?);
    let (content, styles) = (content.root_element(), styles.root_element());
    let mut reader = odf::Reader::new(odf_styles::Styles::of([styles, content]));
    match xml::child(content, "body").and_then(|body| body.first_element_child()) {
        Some(body) if xml::name(body) == "text" => Ok(reader.document(body, styles)),
        Some(body) if xml::name(body) == "spreadsheet" => ods::read(&mut reader, body),
        Some(body) => reader.slides(body),
        None => bail!("it has no body"),
    }
}

pub fn read_compound(content: &[u8]) -> Result<Text> {
    let file = CompoundFile::open(Cursor::new(content.to_vec()))?;
    if file.exists("EncryptedPackage") {
        bail!(Unreadable::Password);
    }
    if let Some(name) = ["Workbook", "Book"]
        .into_iter()
        .find(|name| file.exists(name))
    {
        return sheets::xls(file, name);
    }
    let known = [
        ("WordDocument", "an old Word file (.doc)", ".docx or PDF"),
        (
            "PowerPoint Document",
            "an old PowerPoint file (.ppt)",
            ".pptx or PDF",
        ),
        (
            "__properties_version1.0",
            "an Outlook message (.msg)",
            ".eml or PDF",
        ),
    ];
    bail!(
        match known.into_iter().find(|(stream, ..)| file.exists(stream)) {
            Some((_, found, wanted)) => Unreadable::convertible(found, wanted),
            None => Unreadable::Unsupported("a binary file of some Windows program".to_owned()),
        }
    )
}
