//! Ten times the input costs about ten times as much, whatever its shape.

use std::hint::black_box;
use std::time::Duration;

use nightdesk_channels::markdown::{Dialect, Limit, Mentions, quotes_as_code, split, to_html};
use nightdesk_core::markdown::{blocks, literal};
use nightdesk_core::{json, layout::Noise};
use nightdesk_host::html::to_markdown;
use nightdesk_triggers::mail::message::{Content, Head, quotes};

use super::cpu_time;

const SMALL_BYTES: usize = 4_000;
/// A square would give a hundred.
const MOST: u32 = 30;
/// Below this, a measurement is mostly noise.
const LEAST: Duration = Duration::from_millis(1);

/// Pieces in order. One that starts with `…` is repeated to fill its share of the size.
type Shape = &'static [&'static str];
type Reader = (&'static str, fn(&str));

fn fill(shape: Shape, bytes: usize) -> String {
    let repeated = shape.iter().filter_map(|piece| piece.strip_prefix('…'));
    let times = bytes / repeated.map(str::len).sum::<usize>();
    let piece = |piece: &&str| {
        piece
            .strip_prefix('…')
            .map_or((*piece).to_owned(), |it| it.repeat(times))
    };
    shape.iter().map(piece).collect()
}

fn assert_linear(shapes: &[Shape], readers: &[Reader]) {
    let mut steep = Vec::new();
    for shape in shapes {
        for (name, read) in readers {
            let cost = |bytes| {
                let (input, began) = (fill(shape, bytes), cpu_time());
                read(&input);
                cpu_time() - began
            };
            // A second look rules out noise.
            let is_steep = |(one, ten): &(Duration, Duration)| *ten > MOST * LEAST.max(*one);
            let measure = || Some((cost(SMALL_BYTES), cost(10 * SMALL_BYTES))).filter(is_steep);
            steep.extend(
                measure()
                    .and_then(|_| measure())
                    .map(|it| format!("{name} of {shape:?}: {it:.0?}")),
            );
        }
    }
    assert!(steep.is_empty(), "{}", steep.join("\n"));
}

#[test]
fn markdown() {
    const LIMIT: Limit = Limit::Characters(3000);
    const SAFE: Mentions = Mentions::Neutralised;
    assert_linear(
        &[
            &["…*a ", "b", "… c*"],
            &["…**_", "b", "…_**"],
            &["…> ", "a"],
            &["…> ", "a\n", "…b\n"],
            &["…- ", "> a\n", "…b\n"],
            &["…[", "a", "…](http://b)"],
            &["…![", "a", "…](http://b)"],
            &["[a]: http://", "…b", "\n\n", "…[a] "],
            &["…`a` @b <c "],
            &["…<img "],
            &["```\n", "…a\n"],
            &["a", "… ", "b"],
            &["…|a", "|\n", "…|-", "|\n", "…|b\n"],
            &[
                "|aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa|b|c|d|e|f|g|h|i|j|k|l|m|n|o|p|q|r|s|t|\n",
                "|-|-|-|-|-|-|-|-|-|-|-|-|-|-|-|-|-|-|-|-|\n",
                "…|1|2|\n",
            ],
        ],
        &[
            ("Slack", |it| {
                drop(Dialect::Slack.parts(&quotes_as_code(it), LIMIT, SAFE))
            }),
            ("Telegram", |it| {
                drop(Dialect::Telegram.parts(it, LIMIT, SAFE))
            }),
            ("Markdown", |it| drop(split(it, LIMIT, SAFE))),
            ("HTML", |it| drop(to_html(it))),
            ("blocks", |it| drop(black_box((blocks(it), literal(it))))),
        ],
    );
}

#[test]
fn html() {
    assert_linear(
        &[
            &["…<div>", "a"],
            &["…<b><i>a"],
            &["…<table><tr><td>a"],
            &["…<ul><li>a"],
            &["…<blockquote>a<br>"],
            &["…<a href=http://b>a"],
            &["…<span hidden>", "…</p>"],
            &["…<span>", "…</b>"],
            &["<table><tr>", "…<td>a", "…<tr><td>b"],
            &["<style>", "….a{display:none}", "</style>", "…<p class=a>b"],
            &["…&amp"],
        ],
        &[("a page", |it| drop(to_markdown(it)))],
    );
}

#[test]
fn mail() {
    const FROM: &str = "From: ann@example.com\n";
    assert_linear(
        &[
            &[FROM, "…X: a\n", "\nb"],
            &[FROM, "To: ", "…a@example.com, ", "\n\nb"],
            &[FROM, "Subject: ", "…Re: =?utf-8?q?a?= ", "\n\nb"],
            &[FROM, "References: ", "…<a@b> ", "\n\nb"],
            &[FROM, "\n", "…>", " a"],
            &[FROM, "\n", "…On 1 May, Ann wrote:\n> a\nb\n"],
            &[FROM, "\n", "…From: Ann\n"],
            &[FROM, "\n", "…-- \n\n"],
            &[FROM, "…Content-Type: message/rfc822\n\n", "a"],
            &[
                FROM,
                "Content-Type: multipart/mixed; boundary=b\n\n",
                "…--b\nContent-Type: a/b\nContent-Disposition: attachment; filename=a.txt\n\na\n",
            ],
        ],
        &[("a mail", |it| {
            if let Some(Ok(content)) = Head::parse(it.as_bytes()).map(|head| Content::of(&head)) {
                black_box((
                    quotes::split(&content.text, true),
                    quotes::own_words(&content.text),
                ));
            }
        })],
    );
}

#[test]
fn json() {
    assert_linear(
        &[
            &["[", "…{\"a\":{\"b\":null}},", "0]"],
            &["[", "…123456789012345678901234567890,", "0]"],
            &["0.", "…1"],
            &["\"", "…\\ud83d", "\""],
            &["\"", "…</event>", "\""],
        ],
        &[("a payload", |it| {
            drop(Noise::default().strip(&json::parse(it).unwrap()))
        })],
    );
}
