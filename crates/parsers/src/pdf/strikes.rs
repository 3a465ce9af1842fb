//! Finds struck text. A PDF knows no such thing, only a line that happens to lie across some glyphs.

use pdf_extract::{Document, Object, ObjectId, Transform};

// As multiples of the font's size.
/// Above the baseline. An underline is below this, and an overline above.
const HEIGHTS: std::ops::Range<f64> = 0.14..0.5;
const THICKEST: f64 = 0.15;
/// A stroke may cover a space at either end. A longer line is a border or part of a drawing.
const OVERHANG: f64 = 0.7;
/// In points. Only glyphs whose middle is so near to a line are looked at.
const NEAR: f64 = 8.0;

type Point = (f64, f64);

/// A straight line on the page.
pub struct Line {
    ends: [Point; 2],
    thickness: f64,
}

/// Where a glyph is, measured along its direction of writing.
pub struct Place {
    /// The cosine and the sine of that direction.
    pub direction: (f64, f64),
    pub left: f64,
    pub right: f64,
    /// It grows down the page.
    pub baseline: f64,
    pub size: f64,
}

/// For each glyph, whether one of the lines strikes it out.
pub fn struck(glyphs: &[&Place], lines: &[Line]) -> Vec<bool> {
    let mut struck = vec![false; glyphs.len()];
    let middle = |index: &usize| glyphs[*index].baseline - 0.3 * glyphs[*index].size;
    for (cos, sin) in [(1.0, 0.0), (0.0, 1.0), (-1.0, 0.0), (0.0, -1.0)] {
        let is_along = |index: &usize| {
            let own = glyphs[*index].direction;
            own.0 * cos + own.1 * sin > 0.9999
        };
        let mut along = Vec::from_iter((0..glyphs.len()).filter(is_along));
        along.sort_by(|one, other| middle(one).total_cmp(&middle(other)));
        for line in lines {
            let [(from, level), (to, other_level)] = line
                .ends
                .map(|(x, y)| (x * cos + y * sin, x * sin - y * cos));
            if (level - other_level).abs() > 0.5 {
                continue;
            }
            let span = from.min(to)..from.max(to);
            let near = along[along.partition_point(|it| middle(it) < level - NEAR)..]
                .iter()
                .take_while(|it| middle(it) <= level + NEAR);
            let crossed = Vec::from_iter(near.filter(|index| {
                let glyph = glyphs[**index];
                span.contains(&glyph.left.midpoint(glyph.right))
                    && HEIGHTS.contains(&((glyph.baseline - level) / glyph.size))
                    && line.thickness <= THICKEST * glyph.size
            }));
            let reaches = |end: f64, edge: fn(&Place) -> f64| {
                let mut crossed = crossed.iter().map(|index| glyphs[**index]);
                crossed.any(|glyph| (edge(glyph) - end).abs() <= OVERHANG * glyph.size)
            };
            if reaches(span.start, |it| it.left) && reaches(span.end, |it| it.right) {
                crossed.into_iter().for_each(|index| struck[*index] = true);
            }
        }
    }
    struck
}

/// Those that the page draws, and those that a reader's program added as annotations.
pub fn lines(document: &Document, page: ObjectId) -> Vec<Line> {
    let mut lines = drawn(document, page);
    for annotation in document.get_page_annotations(page).unwrap_or_default() {
        let get = |key: &[u8]| annotation.get_deref(key, document);
        if get(b"Subtype")
            .and_then(Object::as_name)
            .is_ok_and(|it| it == b"StrikeOut")
        {
            let corners = get(b"QuadPoints")
                .and_then(Object::as_array)
                .map_or(Vec::new(), |it| numbers(it));
            let boxes = corners
                .chunks_exact(8)
                .map(|it| [0, 2, 4, 6].map(|at| (it[at], it[at + 1])));
            lines.extend(boxes.map(across));
        }
    }
    lines
}

/// pdf-extract reports paths too, but not those that are filled as Word fills them, with `f*`.
fn drawn(document: &Document, page: ObjectId) -> Vec<Line> {
    let Ok(content) = document.get_and_decode_page_content(page) else {
        return Vec::new();
    };
    let (mut matrix, mut width, mut saved) = (Transform::identity(), 1.0, Vec::new());
    let (mut lines, mut paths) = (Vec::new(), Vec::<Vec<Point>>::new());
    for operation in content.operations {
        let place = |x: f64, y: f64| {
            (
                x * matrix.m11 + y * matrix.m21 + matrix.m31,
                x * matrix.m12 + y * matrix.m22 + matrix.m32,
            )
        };
        match (&*operation.operator, &numbers(&operation.operands)[..]) {
            ("q", _) => saved.push((matrix, width)),
            ("Q", _) => (matrix, width) = saved.pop().unwrap_or((matrix, width)),
            ("cm", &[a, b, c, d, e, f]) => {
                matrix = matrix.pre_transform(&Transform::row_major(a, b, c, d, e, f))
            }
            ("w", &[new]) => width = new,
            ("m", &[x, y]) => paths.push(vec![place(x, y)]),
            ("l" | "c" | "v" | "y", &[.., x, y]) => paths
                .last_mut()
                .into_iter()
                .for_each(|path| path.push(place(x, y))),
            ("re", &[x, y, wide, high]) => paths.push(vec![place(x, y), place(x + wide, y + high)]),
            ("f" | "F" | "f*", _) => {
                lines.extend(paths.drain(..).filter_map(|path| through(&path)))
            }
            ("S" | "s" | "B" | "B*" | "b" | "b*", _) => {
                let pen = width * matrix.m11.hypot(matrix.m12);
                let stroked = paths.drain(..).filter_map(|path| through(&path));
                lines.extend(stroked.map(|line| Line {
                    thickness: line.thickness + pen,
                    ..line
                }));
            }
            ("n", _) => paths.clear(),
            _ => {}
        }
    }
    lines
}

/// The first two corners of a marked stretch of text lie along it. Programs order the others as they like.
fn across([first, second, third, fourth]: [Point; 4]) -> Line {
    let shift = (
        (third.0 + fourth.0 - first.0 - second.0) / 4.0,
        (third.1 + fourth.1 - first.1 - second.1) / 4.0,
    );
    Line {
        ends: [first, second].map(|(x, y)| (x + shift.0, y + shift.1)),
        thickness: 0.0,
    }
}

/// The line along the middle of the box around some points.
fn through(points: &[Point]) -> Option<Line> {
    let (mut low, mut high) = (*points.first()?, *points.first()?);
    for (x, y) in points {
        (low, high) = (
            (low.0.min(*x), low.1.min(*y)),
            (high.0.max(*x), high.1.max(*y)),
        );
    }
    let (wide, tall) = (high.0 - low.0, high.1 - low.1);
    let (x, y) = (low.0.midpoint(high.0), low.1.midpoint(high.1));
    Some(Line {
        ends: if wide >= tall {
            [(low.0, y), (high.0, y)]
        } else {
            [(x, low.1), (x, high.1)]
        },
        thickness: wide.min(tall),
    })
}

fn numbers(objects: &[Object]) -> Vec<f64> {
    objects
        .iter()
        .filter_map(|it| it.as_float().ok().map(f64::from))
        .collect()
}
