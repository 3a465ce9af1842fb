//! Documents as text. `samples/make.py` made the files in `samples/made`.

use std::io::{Cursor, Read, Write};
use std::sync::Arc;

use nightdesk_core::tool::Extent;
use nightdesk_host::html::to_markdown;
use nightdesk_tools::documents::{self, Reading, Source, Text};
use nightdesk_tools::files;
use serde_json::json;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::kit::{Kit, assert_has, put, read, refusal, sample};

fn made(name: &str) -> Vec<u8> {
    sample(&format!("made/{name}"))
}

/// Under a name that says nothing, since the bytes must decide.
async fn whole_text(content: impl AsRef<[u8]>) -> String {
    let output = read("attachment.bin", content).await.unwrap();
    assert_eq!(output.extent, Extent::Whole);
    output.text
}

async fn declared(media_type: &str, content: &[u8]) -> Arc<Text> {
    let source = Source {
        name: "file".to_owned(),
        declared: media_type.parse().ok(),
        content: content.to_vec().into(),
    };
    match documents::read(&source).await.unwrap() {
        Reading::Text(text) => text,
        other => panic!("expected text, not {other:?}"),
    }
}

/// A made file, with one of its parts changed.
pub(super) fn edited(name: &str, part: &str, change: impl Fn(String) -> String) -> Vec<u8> {
    let mut old = ZipArchive::new(Cursor::new(made(name))).unwrap();
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    let mut text = String::new();
    old.by_name(part)
        .unwrap()
        .read_to_string(&mut text)
        .unwrap();
    new.start_file(
        part,
        SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
    )
    .unwrap();
    new.write_all(change(text).as_bytes()).unwrap();
    for index in 0..old.len() {
        let entry = old.by_index_raw(index).unwrap();
        if entry.name_raw() != part.as_bytes() {
            new.raw_copy_file(entry).unwrap();
        }
    }
    new.finish().unwrap().into_inner()
}

fn docx(body: &str) -> Vec<u8> {
    edited("order.docx", "word/document.xml", |old| {
        format!(
            "{}<w:body>{body}</w:body></w:document>",
            old.split_once("<w:body>").unwrap().0
        )
    })
}

pub(super) fn xlsx(rows: &str) -> Vec<u8> {
    edited("stray.xlsx", "xl/worksheets/sheet1.xml", |_| {
        format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")
    })
}

#[tokio::test]
async fn a_letter_reads_the_same_as_docx_and_odt() {
    let expected = "# Order
Send 40 crates to Müller & Söhne.
It is urgent.[Footnote: By Friday.]
We pay ~~90~~ 80 for 10^3 nails.[Comment: Agreed by phone.]

| Place | Gate | Crates |
| Dock | B7 | 30 |
| Yard |  | 10 |
| In all |  | 40 |

1. Ring.
  a) Twice.
2. Unload.
See the map <https://example.com/map>.

Fragile

[Footer: Customer 7731]";
    for name in ["order.docx", "order.odt"] {
        assert_eq!(whole_text(made(name)).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_word_form_gives_its_answers_and_no_field_codes() {
    let field = |data: &str| {
        format!(
            "<w:r><w:fldChar><w:ffData>{data}</w:ffData></w:fldChar></w:r><w:r><w:instrText>FORMCHECKBOX</w:instrText></w:r>"
        )
    };
    let body = [
        field("<w:checkBox><w:default w:val='0'/><w:checked/></w:checkBox>")
            + "<w:r><w:t>Refund</w:t></w:r>",
        field("<w:checkBox><w:default w:val='0'/></w:checkBox>") + "<w:r><w:t>Repair</w:t></w:r>",
        field(
            "<w:ddList><w:result w:val='1'/><w:listEntry w:val='Post'/><w:listEntry w:val='Courier'/></w:ddList>",
        ),
        "<w:sdt><w:sdtContent><w:ins><w:r><w:t>Gate 4</w:t></w:r></w:ins></w:sdtContent></w:sdt>"
            .to_owned(),
    ];
    let text = whole_text(docx(&format!("<w:p>{}</w:p>", body.join("</w:p><w:p>")))).await;
    assert!(
        text.starts_with("[x] Refund\n[ ] Repair\nCourier\nGate 4\n"),
        "{text}"
    );
}

#[tokio::test]
async fn slides_read_the_same_as_pptx_and_odp() {
    for name in ["talk.pptx", "talk.odp"] {
        assert_eq!(
            whole_text(made(name)).await,
            "## Slide 1\nSpring sales\n[Notes: Thank the drivers.]\n## Slide 2\nBy region\n\n| Region | Crates |\n| North | 120 |\n"
        );
    }
}

#[tokio::test]
async fn a_cell_reads_as_it_was_shown_in_every_kind_of_workbook() {
    for (name, stock) in [
        ("prices.xlsx", "1,234"),
        ("prices.xls", "1,234"),
        ("prices.ods", "1.234 (1234)"),
    ] {
        let expected = format!(
            "## Sheet Prices\nDiscount\t15%\nPostcode\t01067\nPrice\t1,234.50 €\nLoss\t(20.00)\nHalf\t1.01\nTiny\t0.00\nSum\t0.3\n\
             Barcode\t4006381333931\nDue\t01/02/2026 (2026-02-01)\nOpens\t09:00\nWorked\t36:00\nShare\t#DIV/0!\n\
             Stock\t{stock}\n## Sheet Old\n[This sheet is hidden.]\nLast year\n"
        );
        assert_eq!(whole_text(made(name)).await, expected, "{name}");
    }
    assert_eq!(
        whole_text(sample("orders.xlsx")).await,
        "## Sheet Orders\nCustomer\tDue\tTotal\nMüller & Söhne\t2026-03-01\t1234.5\n\
         two lines\t2026-03-02 14:30:00\t7\n## Sheet Notes\npaid late\n"
    );
}

#[tokio::test]
async fn struck_text_links_and_comments_show_in_every_kind_of_workbook() {
    let expected = "~~Nails~~\t~~90~~\t80 [Comment: Only from 100 €. Ask first.]\n\
        Due\tGröße ~~30~~ 14 days\t~~May~~ June\n\n\
        Terms <https://example.com/terms?a=1&b#fees>\tMap <https://example.com/map>\n\n\
        \t[Comment: Nothing here yet.]\n";
    for name in ["offer.xlsx", "offer.xls", "offer.ods"] {
        let long = format!("## Sheet Offer\n{}€\n", "ä".repeat(9000));
        let text = declared("", &made(name)).await;
        assert_eq!(text.body.replace(&long, ""), expected, "{name}");
    }
}

/// Excel gives a cell the font of its first run, and writes none for that run.
#[tokio::test]
async fn a_run_without_a_font_has_that_of_its_cell() {
    let book = edited("offer.xlsx", "xl/worksheets/sheet1.xml", |old| {
        let struck = old
            .split_once(r#"<c r="B2" s=""#)
            .unwrap()
            .1
            .split('"')
            .next()
            .unwrap();
        format!(
            "<worksheet><sheetData><row><c s='{struck}' t='inlineStr'><is><r><t>a&amp;_x0062_😀</t></r>\
            <r><rPr><b/></rPr><t>10</t></r><r><rPr><vertAlign val='superscript'/></rPr><t>3</t></r></is></c>\
            </row></sheetData></worksheet>"
        )
    });
    assert_has(&whole_text(book).await, "\n~~a&b😀~~10^3\n");
}

#[tokio::test]
async fn struck_text_in_a_pdf_is_marked_and_other_lines_mark_nothing() {
    let expected = "## Page 1
Pay within ~~30~~14 days.
Delivery is ~~free of charge~~ extra.
This is underlined, overlined and marked.

| Nails | ~~90~~ 80 |
| Screws | 70 |
";
    assert_eq!(whole_text(made("terms.pdf")).await, expected);
}

/// One page. Each letter is 6 points wide.
fn pdf(content: &str, annotation: &str) -> String {
    let objects = [
        "<</Type/Catalog/Pages 2 0 R>>".to_owned(),
        "<</Type/Pages/Kids[3 0 R]/Count 1>>".to_owned(),
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R/Annots[6 0 R]/Resources<</Font<</F 5 0 R>>>>>>".to_owned(),
        format!("<</Length {}>>stream\n{content}\nendstream", content.len()),
        "<</Type/Font/Subtype/Type1/BaseFont/Courier>>".to_owned(),
        format!("<</Type/Annot{annotation}>>"),
    ];
    let (mut file, mut table) = (
        "%PDF-1.4\n".to_owned(),
        "xref\n0 7\n0000000000 65535 f \n".to_owned(),
    );
    for (number, object) in (1..).zip(objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    format!(
        "{file}{table}trailer\n<</Size 7/Root 1 0 R>>\nstartxref\n{}\n%%EOF\n",
        file.len()
    )
}

#[tokio::test]
async fn only_a_thin_line_that_ends_with_the_text_strikes_it() {
    let (text, turned) = ("BT /F 10 Tf 100 100 Td (3014) Tj ET", "0 1 -1 0 500 0 cm");
    let note = "/Subtype/StrikeOut/QuadPoints[100 108 106 108 100 98 106 98]";
    for (content, annotation, expected) in [
        (format!("{text} 100 102.5 12 0.6 re f*"), "", "~~30~~14"),
        (
            format!("q 2 0 0 2 0 0 cm 0.3 w 56 51.5 m 62 51.5 l S Q {text}"),
            "",
            "30~~14~~",
        ),
        (
            format!("{turned} {text} 100 102.5 12 0.6 re f"),
            "",
            "~~30~~14",
        ),
        (text.to_owned(), note, "~~3~~014"),
        (format!("{text} 50 103 m 300 103 l S"), "", "3014"),
        (format!("{text} 100 99 m 124 99 l S"), "", "3014"),
        (format!("100 98 24 10 re f {text}"), "", "3014"),
        (format!("100 102.5 12 0.6 re W n {text}"), "", "3014"),
    ] {
        assert_eq!(
            whole_text(pdf(&content, annotation)).await,
            format!("## Page 1\n{expected}\n"),
            "{content}"
        );
    }
}

#[tokio::test]
async fn a_stray_cell_costs_one_line() {
    let corner = xlsx(
        "<row r='1'><c r='A1'><v>1</v></c></row><row r='1048576'><c r='XFD1048576'><v>2</v></c></row>",
    );
    assert_eq!(whole_text(corner).await, "## Sheet Sheet1\n1\n\n\t2\n");
    for name in ["stray.xlsx", "stray.ods", "stray.xls"] {
        assert_eq!(
            whole_text(made(name)).await,
            "## Sheet Sheet1\nfirst\n\n\t\tfar\n\n\tlow\n"
        );
    }
}

#[tokio::test]
async fn a_formula_that_was_never_computed_is_not_an_empty_cell() {
    let book = xlsx(
        "<row><c r='A1'><v>2</v></c><c r='B1'><f>A1*2</f><v/></c><c r='C1'><f>A1*3</f><v>6</v></c></row>",
    );
    let output = read("book.xlsx", book).await.unwrap();
    assert_eq!(output.text, "## Sheet Sheet1\n2\t=A1*2\t6\n");
    assert_has(&format!("{:?}", output.extent), "without their results");
}

#[tokio::test]
async fn a_pdf_keeps_its_pages_and_each_cell_its_column() {
    let expected = "## Page 1
The office answers its mail on working days, in the order in which it arrives,
and notifies the warehouse of whatever concerns a shipment.
## Page 2
A crate that arrives broken is replaced within 14 days.
## Page 3
Fees

| Service | Charge | Credit |
| Delivery to an island or to a mountain hut | 45.00 |  |
| Empty pallet |  | 8.50 |

Tax is included.
";
    for name in ["handbook.pdf", "no-printing.pdf"] {
        assert_eq!(whole_text(made(name)).await, expected, "{name}");
    }
    let late = [b"\r\n".to_vec(), made("handbook.pdf")].concat();
    assert_eq!(read("late.pdf", late).await.unwrap().text, expected);
    assert_eq!(
        whole_text(sample("invoice.pdf")).await,
        "## Page 1\nInvoice 1042\n## Page 2\nTotal due: 318.40 EUR\n"
    );
}

#[tokio::test]
async fn a_filled_pdf_form_gives_its_answers() {
    assert_eq!(
        whole_text(made("form.pdf")).await,
        "## Page 1\nReturn slip\n[Field Reason: Too small]\n"
    );
}

#[tokio::test]
async fn a_match_and_a_later_part_name_their_page() {
    let kit = Kit::new(|_| files::toolset());
    put(kit.inside("handbook.pdf"), made("handbook.pdf"));
    assert_eq!(
        kit.text("search", json!({"pattern": "^Tax"})).await,
        "handbook.pdf:13:Tax is included. [page 3]\n"
    );
    assert_eq!(
        kit.text("read_file", json!({"path": "handbook.pdf", "offset": 13}))
            .await,
        "[In page 3:]\nTax is included.\n"
    );
}

#[tokio::test]
async fn a_document_is_parsed_once_until_it_changes() {
    let book = |number: u32| xlsx(&format!("<row><c><v>{number}</v></c></row>"));
    let (first, again) = (declared("", &book(1)).await, declared("", &book(1)).await);
    assert!(Arc::ptr_eq(&first, &again));
    assert_eq!(declared("", &book(2)).await.body, "## Sheet Sheet1\n2\n");
}

#[tokio::test]
async fn text_follows_the_charset_that_its_source_declares() {
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let cases: [(&str, &[u8], &str); 8] = [
        (
            "text/csv; charset=gbk",
            b"\xcd\xf5\xb7\xbc,\xba\xbc\xd6\xdd\r\n",
            "王芳,杭州\r\n",
        ),
        (
            "text/csv; charset=\"ISO-8859-1\"",
            b"Gr\xf6\xdfe;1,5",
            "Größe;1,5",
        ),
        ("text/csv; charset=us-ascii", "Größe".as_bytes(), "Größe"),
        ("text/csv; charset=gbk", "\u{feff}Größe".as_bytes(), "Größe"),
        (
            "application/octet-stream",
            &utf16("\u{feff}Größe;3\r\n"),
            "Größe;3\r\n",
        ),
        ("text/plain; charset=utf-16le", &utf16("Größe"), "Größe"),
        (
            "text/html",
            b"<meta charset='windows-1251'><p>\xc4\xe0",
            "Да",
        ),
        ("text/csv", b"a,b\r1,2\r", "a,b\n1,2\n"),
    ];
    for (media_type, content, expected) in cases {
        let text = declared(media_type, content).await;
        assert_eq!(
            (text.body.as_str(), text.extent()),
            (expected, Extent::Whole)
        );
    }
}

#[tokio::test]
async fn bytes_are_never_replaced_in_silence() {
    for (media_type, content, expected) in [
        (
            "application/octet-stream",
            &b"\xcd\xf5\xb7\xbc"[..],
            "not UTF-8",
        ),
        ("text/csv; charset=shift_jis", b"a\x81", "not Shift_JIS"),
        ("text/html", b"<p>Gr\xf6\xdfe", "not UTF-8"),
        (
            "text/plain; charset=utf-7",
            b"Gr+APYA3w-e",
            "`utf-7` is not known",
        ),
    ] {
        assert_has(
            &format!("{:?}", declared(media_type, content).await.extent()),
            expected,
        );
    }
}

#[tokio::test]
async fn html_is_source_in_a_workspace_but_a_table_under_a_workbooks_name() {
    let page = "<table><tr><td>Dock<td>B7</table>";
    assert_eq!(read("index.html", page).await.unwrap().text, page);
    assert_eq!(
        read("export.xls", page).await.unwrap().text,
        "| Dock | B7 |"
    );
    assert_eq!(read("export.xls", "a\tb\n").await.unwrap().text, "a\tb\n");
}

#[test]
fn html_that_is_hidden_is_not_shown() {
    for (page, expected) in [
        (
            "<table><tr><td>a<td style='display:none'>x<td>b</table>",
            "| a | b |",
        ),
        (
            "<table><tr><td>a<td>b<td style='DISPLAY : None !important'>x</table>c",
            "| a | b |\n\nc",
        ),
        (
            "<table><tr hidden><td>x<td><table><tr><td>y</table>z<tr><td>a<td>b</table>",
            "| a | b |",
        ),
        (
            "<table><tr><td><span style='display:none'>x<td>a<td>b</table>",
            "| | a | b |",
        ),
        (
            "<div style='color:red;display:none'><div>x</div></b>y</div>a",
            "a",
        ),
        (
            "<ul><li hidden>x<ul><li>y</ul>z<li>a</ul><p hidden>x<p>b",
            "- a\n\nb",
        ),
        ("<div><span hidden>x</div>a<img hidden alt=x>b", "ab"),
        ("<body hidden><p style='display:none;display:block'>a", "a"),
    ] {
        assert_eq!(to_markdown(page).unwrap(), expected, "{page}");
    }
}

#[tokio::test]
async fn what_cannot_be_read_is_named() {
    for name in ["locked.pdf", "locked.docx", "locked.odt", "locked.xls"] {
        assert_has(&refusal(name, made(name)).await, "protected by a password");
    }
    assert_has(
        &refusal("order.docx", made("order.doc")).await,
        "an old Word file (.doc)",
    );
    for name in ["handbook.pdf", "order.docx", "prices.xlsx", "prices.xls"] {
        assert_has(&refusal(name, &made(name)[..700]).await, "damaged");
    }
    assert_has(
        &refusal(
            "deep.docx",
            docx(&("<w:p>".repeat(100_000) + &"</w:p>".repeat(100_000))),
        )
        .await,
        "damaged",
    );
    assert_has(
        &refusal("a.bin", [0, 1, 2]).await,
        "a binary file of 3 bytes",
    );
}

#[tokio::test]
async fn a_file_past_a_limit_is_refused_by_that_limit() {
    let slides = edited("talk.pptx", "ppt/presentation.xml", |old| {
        old.replace(
            "<p:sldIdLst>",
            &format!("<p:sldIdLst>{}", "<p:sldId/>".repeat(2_000)),
        )
    });
    assert_has(&refusal("a.pptx", slides).await, "limit of 2000 slides");

    let cell = format!(
        "<table:table-cell table:number-columns-repeated='1000'><text:p>{}</text:p></table:table-cell>",
        "x".repeat(10_000)
    );
    let filled = edited("stray.ods", "content.xml", |old| {
        old.replace("</table:table>", &format!("<table:table-row table:number-rows-repeated='1000000'>{cell}</table:table-row></table:table>"))
    });
    assert_has(&refusal("a.ods", filled).await, "limit of 64 MiB of text");

    // The first entry of the archive's directory now says that its part has 1 GiB.
    let mut bomb = docx("");
    let entry = bomb
        .windows(4)
        .position(|bytes| bytes == b"PK\x01\x02")
        .unwrap();
    bomb[entry + 24..entry + 28].copy_from_slice(&(1_u32 << 30).to_le_bytes());
    assert_has(
        &refusal("a.docx", bomb).await,
        "limit of 256 MiB once unpacked",
    );
}
