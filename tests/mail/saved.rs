//! Folders and mboxes. `samples/make.py` wrote the mbox.

use std::fs;

use nightdesk_triggers::mail::saved::Collection;
use serde_json::json;

use super::inbox::sample;
use super::letter::{ANN, Letter};
use super::wrapped::path;

#[tokio::test]
async fn an_mbox_gives_the_same_mails_however_it_was_saved() {
    let (folder, mbox) = (
        tempfile::tempdir().unwrap(),
        fs::read_to_string(path("three.mbox")).unwrap(),
    );
    let utf16 = format!("\u{feff}{mbox}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for saved in [
        mbox.replace('\n', "\r\n").into(),
        mbox.replace('\n', "\r").into(),
        mbox.replace(">From", "From").into(),
        format!("\u{feff}\n{mbox}").into(),
        utf16,
        mbox.into_bytes(),
    ] {
        let file = folder.path().join("Inbox");
        fs::write(&file, saved).unwrap();
        let mails = Collection::open(&file).unwrap().unwrap().mails;
        assert_eq!(mails.len(), 3);
        let first = sample(json!({}), mails[0].read().unwrap()).await.unwrap();
        let text = "Where is parcel 31?\n\nFrom what I hear, it left at 8:00.\nNote: it is urgent.";
        assert_eq!(first.event.payload["text"], text);
    }
}

#[test]
fn a_folder_gives_its_mails_in_order_and_names_the_rest() {
    let (folder, mail) = (tempfile::tempdir().unwrap(), Letter::from(ANN, "a").text());
    let open = |name| Collection::open(&folder.path().join(name));
    assert!(open("").is_err());
    fs::create_dir(folder.path().join("May")).unwrap();
    for name in ["b.eml", "May/a.EML", "c.msg", "d.mbox"] {
        fs::write(folder.path().join(name), &mail).unwrap();
    }
    let found = open("").unwrap().unwrap();
    let names: Vec<_> = found.mails.iter().map(|mail| &mail.name).collect();
    assert_eq!(names, ["May/a.EML", "b.eml"]);
    assert_eq!(found.left_out, ["c.msg", "d.mbox"]);
    assert!(open("b.eml").unwrap().is_none());
    assert!(open("d.mbox").is_err());
}
