//! Parquet's packed integers: groups of eight, the least significant bit first.
//!
//! Each common width gets a loop of its own, in which every shift is a constant.

pub const GROUP: usize = 8;
/// A value is cut from a whole word, so a page must be followed by this many bytes.
pub const PADDING: usize = size_of::<u128>();

/// Visits `groups` groups of values with `width` bits. `None` if `bytes` are too few.
#[inline(always)]
pub fn unpack(
    bytes: &[u8],
    width: usize,
    groups: usize,
    visit: impl FnMut([u64; GROUP]),
) -> Option<()> {
    macro_rules! by_width {
        ($($narrow:literal)*) => {
            match width {
                $($narrow => unpack_narrow::<$narrow>(bytes, groups, visit),)*
                ..=64 => unpack_wide(bytes, width, groups, visit),
                _ => None,
            }
        };
    }
    by_width!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30)
}

fn unpack_narrow<const WIDTH: usize>(
    bytes: &[u8],
    groups: usize,
    mut visit: impl FnMut([u64; GROUP]),
) -> Option<()> {
    for group in 0..groups {
        let packed = bytes
            .get(group * WIDTH..)?
            .get(..WIDTH + size_of::<u64>())?;
        visit(std::array::from_fn(|place| {
            let bit = place * WIDTH;
            let word = packed[bit / 8..].first_chunk().copied().unwrap_or_default();
            (u64::from_le_bytes(word) >> (bit % 8)) & ((1 << WIDTH) - 1)
        }));
    }
    Some(())
}

fn unpack_wide(
    bytes: &[u8],
    width: usize,
    groups: usize,
    mut visit: impl FnMut([u64; GROUP]),
) -> Option<()> {
    let mask = (1u128 << width) - 1;
    for group in 0..groups {
        let packed = bytes.get(group * width..)?.get(..width + PADDING)?;
        visit(std::array::from_fn(|place| {
            let bit = place * width;
            let word = packed[bit / 8..].first_chunk().copied().unwrap_or_default();
            ((u128::from_le_bytes(word) >> (bit % 8)) & mask) as u64
        }));
    }
    Some(())
}

/// Reads an unsigned LEB128 number, and moves `at` past it.
pub fn varint(bytes: &[u8], at: &mut usize) -> Option<u64> {
    let mut rest = bytes.get(*at..)?;
    let number = prost::encoding::decode_varint(&mut rest).ok()?;
    *at = bytes.len() - rest.len();
    Some(number)
}
