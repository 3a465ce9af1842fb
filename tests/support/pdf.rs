//! PDF files, made by hand.

use std::fmt::Write;

/// With one content stream for each page.
pub fn pdf(pages: &[&str]) -> Vec<u8> {
    let kids =
        Vec::from_iter((0..pages.len()).map(|page| format!("{} 0 R", 4 + 2 * page))).join(" ");
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} >>", pages.len()),
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".to_owned(),
    ];
    for content in pages {
        objects.push(format!(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Resources << /Font << /F 3 0 R >> >> /Contents {} 0 R >>",
            objects.len() + 2
        ));
        objects.push(format!(
            "<< /Length {} >>\nstream\n{content}\nendstream",
            content.len()
        ));
    }
    pdf_of(&objects)
}

/// Its page draws a form, which draws another 100 times, and so on for longer than anyone waits.
pub fn endless_pdf(title: &str) -> Vec<u8> {
    let resources = |next| format!("/Resources << /XObject << /X {next} 0 R >> >>");
    let stream = |keys: &str, content: &str| {
        format!(
            "<< {keys} /Length {} >>\nstream\n{content}\nendstream",
            content.len()
        )
    };
    let mut objects = vec![
        format!("<< /Type /Catalog /Pages 2 0 R /Title ({title}) >>"),
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>".to_owned(),
        format!(
            "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 9 9] {} /Contents 4 0 R >>",
            resources(5)
        ),
        stream("", "/X Do"),
    ];
    let form = "/Subtype /Form /BBox [0 0 9 9]";
    let drawing = |next| {
        stream(
            &format!("{form} {}", resources(next)),
            &"/X Do ".repeat(100),
        )
    };
    objects.extend((6..12).map(drawing));
    objects.push(stream(form, "q Q"));
    pdf_of(&objects)
}

fn pdf_of(objects: &[String]) -> Vec<u8> {
    let (mut file, mut places) = ("%PDF-1.4\n".to_owned(), String::new());
    for (number, object) in (1..).zip(objects) {
        writeln!(places, "{:010} 00000 n ", file.len()).unwrap();
        writeln!(file, "{number} 0 obj\n{object}\nendobj").unwrap();
    }
    let (size, start) = (objects.len() + 1, file.len());
    format!("{file}xref\n0 {size}\n0000000000 65535 f \n{places}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n").into_bytes()
}
