//! Pictures as a model is shown them. Each sample has red and lime above, and blue and white below.

use nightdesk_core::event::Attachment;

use super::kit::{assert_has, read, refusal, sample};
use crate::support::describe_jpeg;

async fn shown(name: &str) -> Attachment {
    read("misnamed.png", sample(name))
        .await
        .unwrap()
        .media
        .remove(0)
}

async fn scaled(name: &str) -> String {
    let picture = shown(&format!("made/{name}")).await;
    assert_eq!(picture.media_type, "image/jpeg");
    describe_jpeg(&picture.content)
}

#[tokio::test]
async fn a_large_picture_is_scaled_with_white_behind_it() {
    for name in ["screen.png", "wide.webp"] {
        assert_eq!(scaled(name).await, "1568x392 red lime blue white");
    }
    assert_eq!(scaled("photo.jpg").await, "1176x1568 blue red white lime");
}

#[tokio::test]
async fn a_photo_is_turned_upright_however_the_camera_was_held() {
    // As ImageMagick's `-auto-orient` shows them.
    for (orientation, expected) in (2..).zip([
        "64x32 lime red white blue",
        "64x32 white blue lime red",
        "64x32 blue white red lime",
        "32x64 red blue lime white",
        "32x64 blue red white lime",
        "32x64 white lime blue red",
        "32x64 lime white red blue",
    ]) {
        assert_eq!(scaled(&format!("turned-{orientation}.jpg")).await, expected);
    }
}

#[tokio::test]
async fn a_picture_for_print_keeps_its_colours() {
    assert_eq!(scaled("print.jpg").await, "64x32 red lime blue white");
}

#[tokio::test]
async fn small_pictures_and_scans_go_unchanged_as_what_their_bytes_say() {
    for (name, media_type) in [
        ("dot.png", "image/png"),
        ("made/small.jpg", "image/jpeg"),
        ("made/small.gif", "image/gif"),
        ("made/small.webp", "image/webp"),
        ("scan.pdf", "application/pdf"),
    ] {
        let picture = shown(name).await;
        assert_eq!(
            (picture.media_type.as_str(), &picture.content[..]),
            (media_type, &sample(name)[..])
        );
    }
}

#[tokio::test]
async fn a_picture_that_cannot_be_shown_says_why() {
    assert_has(&refusal("a.jpg", sample("made/photo.heic")).await, "HEIC");
    assert_has(&refusal("a.jpg", sample("made/scan.tiff")).await, "TIFF");
    assert_has(
        &refusal("a.jpg", &sample("made/photo.jpg")[..2000]).await,
        "damaged",
    );

    let mut huge = sample("made/small.jpg");
    let frame = huge
        .windows(2)
        .position(|marker| marker == [0xff, 0xc0])
        .unwrap();
    huge[frame + 5..frame + 9].fill(0xf0);
    assert_has(&refusal("a.jpg", huge).await, "limit of 210 megapixels");
}
