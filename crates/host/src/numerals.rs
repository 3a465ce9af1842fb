//! The ways in which the items of a list are numbered.

#[derive(Clone, Copy)]
pub enum Numerals {
    None,
    Arabic,
    /// After z come aa and bb, as in Word.
    Letters(Case),
    /// After z come aa and ab, as in a browser.
    Alphabetic(Case),
    Roman(Case),
}

#[derive(Clone, Copy)]
pub enum Case {
    Lower,
    Upper,
}

impl Numerals {
    pub fn spell(self, number: usize) -> String {
        let (lower, case) = match (self, number) {
            (Self::None, _) => return String::new(),
            (Self::Letters(case), 1..800) => (letter(number).repeat(number.div_ceil(26)), case),
            (Self::Alphabetic(case), 1..) => (alphabetic(number), case),
            (Self::Roman(case), 1..4000) => (roman(number), case),
            _ => return number.to_string(),
        };
        match case {
            Case::Lower => lower,
            Case::Upper => lower.to_uppercase(),
        }
    }
}

fn letter(number: usize) -> String {
    char::from(b'a' + ((number - 1) % 26) as u8).to_string()
}

fn alphabetic(number: usize) -> String {
    match number {
        0 => String::new(),
        _ => alphabetic((number - 1) / 26) + &letter(number),
    }
}

fn roman(mut number: usize) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut text = String::new();
    for (value, signs) in values
        .into_iter()
        .zip("m cm d cd c xc l xl x ix v iv i".split(' '))
    {
        text += &signs.repeat(number / value);
        number %= value;
    }
    text
}
