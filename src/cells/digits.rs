//! Writes integers as text, for CSV files and `group_concat`, where that is the inner loop.
//!
//! Most have at most eight digits. Those are worked out side by side in one word, and appended as
//! one, which takes no branch on their number and no call to copy them.

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

#[inline(always)]
pub fn append_integer(number: i64, out: &mut Vec<u8>) {
    let Ok(small @ ..100_000_000) = u64::try_from(number) else {
        return out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    };
    // Each step halves the fields. The products and shifts divide each by 100, and then by 10.
    let fours = (small / 10_000) | ((small % 10_000) << 32);
    let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
    let twos = hundreds | ((fours - 100 * hundreds) << 16);
    let tens = ((twos * 103) >> 10) & 0x000f_000f_000f_000f;
    let digits = tens | ((twos - 10 * tens) << 8);
    let leading_zeros = (digits | (1 << 56)).trailing_zeros() as usize / 8;
    out.extend_from_slice(&((digits | ZEROS) >> (8 * leading_zeros)).to_le_bytes());
    out.truncate(out.len() - leading_zeros);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_is_that_of_the_formatter() {
        let mut random = fastrand::Rng::with_seed(17);
        let scattered = (0..20_000).map(|_| random.i64(..) >> random.u8(..64));
        let each_field = (0..10_000).flat_map(|four| [four, four * 10_001]);
        for number in each_field.chain([100_000_000, i64::MIN]).chain(scattered) {
            let mut out = b"x".to_vec();
            append_integer(number, &mut out);
            assert_eq!(out, format!("x{number}").as_bytes());
        }
    }
}
