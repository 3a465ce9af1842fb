//! Documents and pictures, each in its confined process.

use std::io::{Cursor, Read, Write};

use nightdesk_tools::documents::{self, Source, Unreadable};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Target, files};
use crate::support::{TestEnvironment, sample};

async fn read(content: Vec<u8>) -> Result<(), Unreadable> {
    let source = Source {
        name: "file".to_owned(),
        declared: None,
        content: content.into(),
    };
    let outcome = documents::read(&source).await.map(drop);
    assert!(
        !matches!(outcome, Err(Unreadable::NoReader(_))),
        "{outcome:?}"
    );
    outcome
}

/// A library's parser may panic, which costs that one file.
#[tokio::test]
async fn whole_files() {
    let _helper = TestEnvironment::new();
    let target = Target {
        name: "files",
        samples: files(
            "tests/tools/samples",
            &["pdf", "xls", "jpg", "png", "webp", "gif"],
        ),
        words: &[],
        inputs: 30,
    };
    target
        .run(async |input| read(input.to_vec()).await.is_ok())
        .await;
}

/// The file with one part replaced.
fn with_part(file: &[u8], part: &str, content: &[u8]) -> Vec<u8> {
    let mut old = ZipArchive::new(Cursor::new(file)).unwrap();
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    for index in 0..old.len() {
        let entry = old.by_index_raw(index).unwrap();
        if entry.name_raw() != part.as_bytes() {
            new.raw_copy_file(entry).unwrap();
        }
    }
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    new.start_file(part, stored).unwrap();
    new.write_all(content).unwrap();
    new.finish().unwrap().into_inner()
}

/// These parsers are our own, and none may panic.
#[tokio::test]
async fn parts_of_office_files() {
    const PARTS: [(&str, &str); 9] = [
        ("order.docx", "word/document.xml"),
        ("order.docx", "word/numbering.xml"),
        ("order.odt", "content.xml"),
        ("talk.odp", "content.xml"),
        ("talk.pptx", "ppt/slides/slide1.xml"),
        ("prices.ods", "content.xml"),
        ("prices.xlsx", "xl/worksheets/sheet1.xml"),
        ("prices.xlsx", "xl/styles.xml"),
        ("offer.xlsx", "xl/sharedStrings.xml"),
    ];
    let _helper = TestEnvironment::new();
    let file = |index: usize| sample(&format!("made/{}", PARTS[index].0));
    // An input's first byte says which part it is.
    let part = |index: usize| {
        let (mut archive, mut part) = (
            ZipArchive::new(Cursor::new(file(index))).unwrap(),
            vec![index as u8],
        );
        archive
            .by_name(PARTS[index].1)
            .unwrap()
            .read_to_end(&mut part)
            .unwrap();
        part
    };
    let target = Target {
        name: "office",
        samples: (0..PARTS.len()).map(part).collect(),
        words: &["9", "-", "é", "&#10;"],
        inputs: 40,
    };
    let check = async |input: &[u8]| {
        let Some((index, content)) = input.split_first() else {
            return false;
        };
        let index = usize::from(*index) % PARTS.len();
        let outcome = read(with_part(&file(index), PARTS[index].1, content)).await;
        assert!(!format!("{outcome:?}").contains("gave up"), "{outcome:?}");
        outcome.is_ok()
    };
    target.run(check).await;
}
