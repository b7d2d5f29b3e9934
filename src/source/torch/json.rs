//! A scanner for JSON that borrows from its text, and that may stop at any byte.
//!
//! No JSON library serves here. Times need their digits and not a float, a file is read in pieces
//! that start in its middle, and released profilers wrote JSON that is invalid. This scanner lets
//! pass what is invalid but clear: any byte in a string, `nan` and `inf`, and a missing value.

use std::borrow::Cow;

use memchr::memchr2;

/// Far deeper than any trace nests.
pub const MAX_DEPTH: usize = 128;
/// For eight bytes at once.
const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = ONES << 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The text ends, and more of it may mend that.
    Cut,
    Invalid,
    TooDeep,
}

pub type Scanned<T> = Result<T, Fault>;

/// One whole value as it is written. It is empty where the value is missing.
#[derive(Clone, Copy, Default)]
pub struct Raw<'a>(pub &'a [u8]);

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: &'a [u8],
    pub at: usize,
}

impl<'a> Cursor<'a> {
    /// Moves past any blanks, to the byte that it returns.
    #[inline(always)]
    pub fn peek(&mut self) -> Scanned<u8> {
        while let Some(&byte) = self.text.get(self.at) {
            if byte > b' ' || !byte.is_ascii_whitespace() {
                return Ok(byte);
            }
            self.at += 1;
        }
        Err(Fault::Cut)
    }

    /// Moves past the byte if it is next.
    #[inline(always)]
    pub fn take(&mut self, byte: u8) -> Scanned<bool> {
        let is_next = self.peek()? == byte;
        if is_next {
            self.at += 1;
        }
        Ok(is_next)
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Scanned<()> {
        if self.take(byte)? {
            Ok(())
        } else {
            Err(Fault::Invalid)
        }
    }

    /// What lies between the quotes, with its escapes. The cursor is at the first quote.
    #[inline(always)]
    fn string(&mut self) -> Scanned<&'a [u8]> {
        self.at += 1;
        let start = self.at;
        loop {
            let rest = self.text.get(self.at..).ok_or(Fault::Cut)?;
            let found = quote_or_backslash(rest).ok_or(Fault::Cut)?;
            self.at += found + 1;
            if rest[found] == b'"' {
                return Ok(&self.text[start..self.at - 1]);
            }
            self.at += 1;
        }
    }

    /// Moves past these two bytes if they are next, with no blank before them.
    #[inline(always)]
    fn take_pair(&mut self, pair: &[u8; 2]) -> bool {
        let is_next = self.text.get(self.at..self.at + 2) == Some(pair);
        if is_next {
            self.at += 2;
        }
        is_next
    }

    /// The next key of an object, or `None` at its end. `is_first` is true just after its `{`.
    #[inline(always)]
    pub fn key(&mut self, is_first: bool) -> Scanned<Option<&'a [u8]>> {
        match self.next_item(is_first, b'}')? {
            None => return Ok(None),
            Some(b'"') => {}
            Some(_) => return Err(Fault::Invalid),
        }
        let key = self.string()?;
        if !self.take_pair(b": ") {
            self.expect(b':')?;
        }
        Ok(Some(key))
    }

    /// Moves past a comma, to the byte that it returns, or else past the end of the object or list.
    #[inline(always)]
    fn next_item(&mut self, is_first: bool, closing: u8) -> Scanned<Option<u8>> {
        let is_separated = is_first || self.take_pair(b", ") || self.take(b',')?;
        match self.peek()? {
            byte if byte == closing => {
                self.at += 1;
                Ok(None)
            }
            byte if is_separated => Ok(Some(byte)),
            _ => Err(Fault::Invalid),
        }
    }

    #[inline(always)]
    pub fn value(&mut self) -> Scanned<Raw<'a>> {
        let opening = self.peek()?;
        let start = self.at;
        self.skip(opening, MAX_DEPTH)?;
        Ok(Raw(&self.text[start..self.at]))
    }

    /// Moves past the value whose first byte, `opening`, the cursor is at.
    #[inline(always)]
    fn skip(&mut self, opening: u8, levels_left: usize) -> Scanned<()> {
        match opening {
            b'"' => drop(self.string()?),
            b'[' => self.at = self.end_of_list(levels_left)?,
            b'{' => self.at = self.end_of_object(levels_left)?,
            _ => {
                let mut rest = self.text[self.at..].iter();
                let length = rest.position(|byte| !IS_IN_WORD[usize::from(*byte)]);
                self.at += length.ok_or(Fault::Cut)?;
            }
        }
        Ok(())
    }

    /// Takes a copy, so that the caller's cursor can stay in registers.
    fn end_of_list(mut self, levels_left: usize) -> Scanned<usize> {
        let levels_left = levels_left.checked_sub(1).ok_or(Fault::TooDeep)?;
        self.at += 1;
        let mut is_first = true;
        while let Some(opening) = self.next_item(is_first, b']')? {
            self.skip(opening, levels_left)?;
            is_first = false;
        }
        Ok(self.at)
    }

    fn end_of_object(mut self, levels_left: usize) -> Scanned<usize> {
        let levels_left = levels_left.checked_sub(1).ok_or(Fault::TooDeep)?;
        self.at += 1;
        let mut is_first = true;
        while self.key(is_first)?.is_some() {
            let opening = self.peek()?;
            self.skip(opening, levels_left)?;
            is_first = false;
        }
        Ok(self.at)
    }
}

/// The bytes of a number, or of a word such as `true`.
static IS_IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'+');
        byte += 1;
    }
    table
};

/// The lowest bit that this sets is in the first byte of `word` that equals `byte`.
#[inline(always)]
fn marks_of(word: u64, byte: u8) -> u64 {
    let difference = word ^ (ONES * u64::from(byte));
    difference.wrapping_sub(ONES) & !difference & HIGH_BITS
}

/// Most strings are keys, which end before a call of `memchr2` would have begun to search. So
/// their first bytes are searched here, eight at a time.
#[inline(always)]
fn quote_or_backslash(text: &[u8]) -> Option<usize> {
    let (words, _) = text.as_chunks::<8>();
    for (number, word) in words.iter().take(3).enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = marks_of(word, b'"') | marks_of(word, b'\\');
        if found != 0 {
            return Some(8 * number + found.trailing_zeros() as usize / 8);
        }
    }
    memchr2(b'"', b'\\', text)
}

/// `None` unless all is ASCII without a backslash, as nearly every text of a trace is.
#[inline(always)]
#[expect(unsafe_code, reason = "`from_utf8` is slow to start on short texts")]
fn plain_text(bytes: &[u8]) -> Option<&str> {
    let marks = |word: &[u8; 8]| {
        let word = u64::from_le_bytes(*word);
        word & HIGH_BITS | marks_of(word, b'\\')
    };
    let is_plain = match bytes.last_chunk() {
        Some(last) => {
            let (words, _) = bytes.as_chunks();
            marks(last) == 0 && words.iter().all(|word| marks(word) == 0)
        }
        None => bytes.iter().all(|byte| byte.is_ascii() && *byte != b'\\'),
    };
    // SAFETY: the words and the last eight bytes cover all bytes, and ASCII is valid UTF-8.
    is_plain.then(|| unsafe { std::str::from_utf8_unchecked(bytes) })
}

/// A string with an invalid escape, as in a Windows path, is taken as it stands.
#[inline(always)]
pub fn unescape(contents: &[u8]) -> Cow<'_, str> {
    plain_text(contents).map_or_else(|| unescape_any(contents), Cow::Borrowed)
}

#[cold]
fn unescape_any(contents: &[u8]) -> Cow<'_, str> {
    let text = String::from_utf8_lossy(contents);
    if !contents.contains(&b'\\') {
        return text;
    }
    serde_json::from_str::<String>(&format!("\"{text}\"")).map_or(text, Cow::Owned)
}

impl<'a> Raw<'a> {
    pub fn is_missing(self) -> bool {
        self.0.is_empty()
    }

    /// Without its quotes, if it is a string.
    #[inline]
    pub fn contents(self) -> &'a [u8] {
        match self.0 {
            [b'"', contents @ .., b'"'] => contents,
            other => other,
        }
    }

    /// A string's text, or else the value as it is written.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        match self.0 {
            [b'"', contents @ .., b'"'] => unescape(contents),
            other => {
                plain_text(other).map_or_else(|| String::from_utf8_lossy(other), Cow::Borrowed)
            }
        }
    }

    pub fn kind(self) -> &'static str {
        match self.0 {
            [b'"', ..] => "string",
            [b'[', ..] => "list",
            [b'{', ..] => "object",
            b"true" | b"false" => "boolean",
            b"null" => "null",
            _ => "number",
        }
    }

    /// Also from a string. `None` unless it is whole and fits.
    #[inline]
    pub fn integer(self) -> Option<i64> {
        let (sign, digits) = split_sign(self.contents());
        Some(sign * number_of(digits)?)
    }

    /// A number of microseconds, exactly. What is below a nanosecond is rounded.
    #[inline]
    pub fn nanoseconds(self) -> Option<i64> {
        let (sign, number) = split_sign(self.contents());
        if let [whole @ .., b'.', _, _, _] = number
            && let (Some(microseconds), Some(rest)) =
                (number_of(whole), number_of(&number[whole.len() + 1..]))
        {
            return Some(sign * microseconds.checked_mul(1000)?.checked_add(rest)?);
        }
        let (mantissa, exponent) = split_at(number, |byte| byte | 0x20 == b'e');
        let (whole, fraction) = split_at(mantissa, |byte| byte == b'.');
        let fraction = fraction.unwrap_or_default();
        let exponent = match exponent {
            Some(digits) => Raw(digits.strip_prefix(b"+").unwrap_or(digits)).integer()?,
            None => 0,
        };
        // How many digits lie before the point, once the unit is a nanosecond.
        let length = exponent
            .checked_add(whole.len() as i64 + 3)
            .filter(|length| *length < 64)?;
        let mut digits = whole.iter().chain(fraction);
        if whole.is_empty() || !digits.clone().all(u8::is_ascii_digit) {
            return None;
        }
        let mut nanoseconds: i64 = 0;
        for _ in 0..length {
            let digit = digits.next().map_or(0, |digit| digit - b'0');
            nanoseconds = nanoseconds.checked_mul(10)?.checked_add(digit.into())?;
        }
        let rounds_up = length >= 0 && digits.next().is_some_and(|digit| *digit >= b'5');
        Some(sign * nanoseconds.checked_add(rounds_up.into())?)
    }

    /// A list of up to three whole numbers. Those that it lacks are 1.
    pub fn triple(self) -> Option<[i64; 3]> {
        let [b'[', items @ .., b']'] = self.contents() else {
            return None;
        };
        let mut triple = [1; 3];
        for (position, item) in items.split(|byte| *byte == b',').enumerate() {
            *triple.get_mut(position)? = number_of(item.trim_ascii())?;
        }
        Some(triple)
    }
}

#[inline]
fn split_sign(number: &[u8]) -> (i64, &[u8]) {
    number
        .strip_prefix(b"-")
        .map_or((1, number), |digits| (-1, digits))
}

#[inline]
fn split_at(text: &[u8], is_mark: impl Fn(u8) -> bool) -> (&[u8], Option<&[u8]>) {
    match text.iter().position(|byte| is_mark(*byte)) {
        Some(mark) => (&text[..mark], Some(&text[mark + 1..])),
        None => (text, None),
    }
}

#[inline]
fn number_of(digits: &[u8]) -> Option<i64> {
    if !(1..=19).contains(&digits.len()) {
        return None;
    }
    let mut number = 0u64;
    for digit in digits {
        number = 10 * number + u64::from(char::from(*digit).to_digit(10)?);
    }
    i64::try_from(number).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_exact() {
        let cases = [
            ("4458676983543.183", Some(4_458_676_983_543_183)),
            ("1716423322422880.181", Some(1_716_423_322_422_880_181)),
            ("6520618853994.64", Some(6_520_618_853_994_640)),
            ("1695835573023613", Some(1_695_835_573_023_613_000)),
            ("\"12.5\"", Some(12_500)),
            ("-1.5", Some(-1500)),
            ("0.30000000000000004", Some(300)),
            ("2.9999999", Some(3000)),
            ("1.5e+3", Some(1_500_000)),
            ("5E-05", Some(0)),
            ("1e99", None),
            ("9223372036854775807", None),
            ("nan", None),
            ("", None),
        ];
        for (text, expected) in cases {
            assert_eq!(Raw(text.as_bytes()).nanoseconds(), expected, "{text}");
        }
    }

    #[test]
    fn no_odd_byte_passes_for_plain_text() {
        for length in 1..30 {
            let plain = vec![b'a'; length];
            assert!(plain_text(&plain).is_some());
            for (position, odd) in (0..length).flat_map(|at| [(at, b'\\'), (at, 0x80)]) {
                let mut bytes = plain.clone();
                bytes[position] = odd;
                assert_eq!(plain_text(&bytes), None);
            }
        }
    }

    fn any_json(random: &mut fastrand::Rng, depth: usize) -> serde_json::Value {
        let text = |random: &mut fastrand::Rng| -> String {
            (0..random.usize(..30))
                .filter_map(|_| random.choice("a\"\\\n}],é\u{1}".chars().collect::<Vec<_>>()))
                .collect()
        };
        match random.usize(..if depth == 0 { 4 } else { 6 }) {
            0 => random.i64(..).into(),
            1 => (random.f64() * 1e-9).into(),
            2 => random.bool().into(),
            3 => text(random).into(),
            4 => (0..random.usize(..4))
                .map(|_| any_json(random, depth - 1))
                .collect(),
            _ => (0..random.usize(..4))
                .map(|_| (text(random), any_json(random, depth - 1)))
                .collect(),
        }
    }

    #[test]
    fn valid_json_is_scanned_as_serde_reads_it_and_any_start_of_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(14);
        for round in 0..500 {
            let value = any_json(&mut random, 3);
            let json = if round % 2 == 0 {
                format!("{value}")
            } else {
                format!("{value:#}")
            };
            let text = format!("{json},").into_bytes();
            let raw = Cursor { text: &text, at: 0 }.value().unwrap();
            assert_eq!(raw.text(), value.as_str().unwrap_or(&json));
            for length in 0..json.len() {
                let scanned = Cursor {
                    text: &text[..length],
                    at: 0,
                }
                .value();
                assert_eq!(scanned.err(), Some(Fault::Cut), "{length} bytes of {json}");
            }
        }
    }
}
