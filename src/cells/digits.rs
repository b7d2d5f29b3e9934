//! Writes integers as text, for CSV files and `group_concat`, where that is the inner loop.
//!
//! Eight digits are worked out side by side in one word, and appended as one, which takes no branch
//! on their number and no call to copy them. Most integers need one word, and times two or three.

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);
/// The least number that one word has no room for.
const WORD: u64 = 100_000_000;

#[inline(always)]
pub fn append_integer(number: i64, out: &mut Vec<u8>) {
    match u64::try_from(number) {
        Ok(small @ ..WORD) => append_first_word(small, out),
        _ => append_long(number, out),
    }
}

fn append_long(number: i64, out: &mut Vec<u8>) {
    if number < 0 {
        out.push(b'-');
    }
    let size = number.unsigned_abs();
    let words = [size / WORD / WORD, size / WORD % WORD, size % WORD];
    let first = words.iter().position(|word| *word > 0).unwrap_or(0);
    append_first_word(words[first], out);
    for word in &words[first + 1..] {
        out.extend_from_slice(&(digits(*word) | ZEROS).to_le_bytes());
    }
}

#[inline(always)]
fn append_first_word(number: u64, out: &mut Vec<u8>) {
    let digits = digits(number);
    let leading_zeros = (digits | (1 << 56)).trailing_zeros() as usize / 8;
    out.extend_from_slice(&((digits | ZEROS) >> (8 * leading_zeros)).to_le_bytes());
    out.truncate(out.len() - leading_zeros);
}

/// One in each byte, the first in the lowest.
#[inline(always)]
fn digits(number: u64) -> u64 {
    // Each step halves the fields. The products and shifts divide each by 100, and then by 10.
    let fours = (number / 10_000) | ((number % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((twos - 10 * tens) << 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_is_that_of_the_formatter() {
        let mut random = fastrand::Rng::with_seed(17);
        let scattered = (0..20_000).map(|_| random.i64(..) >> random.u8(..64));
        let each_field = (0..10_000).flat_map(|four| [four, four * 10_001]);
        for number in each_field
            .chain([100_000_000, 10_000_000_000_000_000, i64::MIN])
            .chain(scattered)
        {
            let mut out = b"x".to_vec();
            append_integer(number, &mut out);
            assert_eq!(out, format!("x{number}").as_bytes());
        }
    }
}
