//! Numbers the distinct pairs of an earlier key's id and an integer.
//!
//! Most keys in a profile are ids or small counts, in a first column or after a guid that does not
//! vary. Those index an array, which widens for as long as it stays well filled. Others are hashed.

use foldhash::HashMap;

/// The id of a key that was never added.
pub const UNKNOWN: u32 = u32::MAX;
/// The array may span this many integers for each key that it has or is about to get.
const SPAN_PER_KEY: i128 = 16;
const FREE_SPAN: i128 = 1 << 16;

pub type Pair = (u32, i64);

#[derive(Default)]
pub struct PairIds {
    /// The ids of `(0, first)`, `(0, first + 1)` and so on. The last entry is never used, and
    /// stands for all that lie outside.
    dense: Vec<u32>,
    first: i64,
    /// Set once a pair with 0 has been hashed, which a wider array would hide.
    is_span_final: bool,
    hashed: HashMap<Pair, u32>,
    len: u32,
    /// How many pairs the caller is about to add, at most.
    pub coming: usize,
}

impl PairIds {
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.dense[..]) + self.hashed.capacity() * size_of::<(Pair, u32)>()
    }

    #[inline(always)]
    fn place(&self, (earlier, number): Pair) -> Option<usize> {
        let distance = number.wrapping_sub(self.first) as usize;
        (earlier == 0 && distance < self.span()).then_some(distance)
    }

    #[inline(always)]
    fn span(&self) -> usize {
        self.dense.len().saturating_sub(1)
    }

    /// What the array alone has for each number with 0. It takes no branch that could be misjudged.
    fn in_array(&self, numbers: &[i64]) -> Vec<u32> {
        let Some(outside) = self.dense.len().checked_sub(1) else {
            return vec![UNKNOWN; numbers.len()];
        };
        let dense = &self.dense[..=outside];
        let first = self.first;
        let id_of = |number: &i64| dense[outside.min(number.wrapping_sub(first) as usize)];
        numbers.iter().map(id_of).collect()
    }

    /// [`Self::find`] for each number with 0.
    pub fn find_all(&self, numbers: &[i64]) -> Vec<u32> {
        if !self.is_span_final {
            return self.in_array(numbers);
        }
        numbers.iter().map(|each| self.find((0, *each))).collect()
    }

    /// [`Self::add`] for each number with 0.
    pub fn add_all(&mut self, numbers: &[i64]) -> Vec<u32> {
        let mut ids = self.in_array(numbers);
        if ids.contains(&UNKNOWN) {
            for (id, number) in ids.iter_mut().zip(numbers) {
                if *id == UNKNOWN {
                    *id = self.add((0, *number));
                }
            }
        }
        ids
    }

    #[inline(always)]
    pub fn find(&self, pair: Pair) -> u32 {
        match self.place(pair) {
            Some(place) => self.dense[place],
            None => self.hashed.get(&pair).copied().unwrap_or(UNKNOWN),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, pair: Pair) -> u32 {
        let id = match self.place(pair) {
            Some(place) => &mut self.dense[place],
            None if pair.0 == 0 && !self.is_span_final => return self.widen_and_add(pair.1),
            None => self.hashed.entry(pair).or_insert(UNKNOWN),
        };
        if *id == UNKNOWN {
            *id = self.len;
            self.len += 1;
        }
        *id
    }

    #[cold]
    fn widen_and_add(&mut self, number: i64) -> u32 {
        if self.dense.is_empty() {
            self.first = number;
        }
        let first = i128::from(self.first);
        let end = first + self.span() as i128;
        let span = end.max(i128::from(number) + 1) - first.min(number.into());
        let keys = i128::from(self.len) + self.coming as i128;
        // Room to spare keeps all the copying linear.
        let spare = span / 2;
        let wider = if number < self.first {
            i128::from(number) - spare..end
        } else {
            first..i128::from(number) + 1 + spare
        };
        let is_worthwhile = span <= FREE_SPAN + SPAN_PER_KEY * keys;
        match (i64::try_from(wider.start), i64::try_from(wider.end)) {
            (Ok(new_first), Ok(_)) if is_worthwhile => {
                let mut dense = vec![UNKNOWN; (wider.end - wider.start) as usize + 1];
                let old = (first - wider.start) as usize..(end - wider.start) as usize;
                dense[old].copy_from_slice(&self.dense[..self.span()]);
                self.dense = dense;
                self.first = new_first;
            }
            _ => self.is_span_final = true,
        }
        self.add((0, number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_are_those_of_a_plain_map() {
        let mut random = fastrand::Rng::with_seed(17);
        for _ in 0..300 {
            let middle = [0, -7, i64::MAX - 50, i64::MIN + 50][random.usize(..4)];
            let reach = 1 << random.u8(..20);
            let mut ours = PairIds::default();
            let mut plain = HashMap::default();
            for _ in 0..400 {
                let number = middle.wrapping_add(random.i64(-reach..reach));
                let pair = (u32::from(random.u8(..9) == 0), number);
                assert_eq!(ours.find(pair), *plain.get(&pair).unwrap_or(&UNKNOWN));
                assert_eq!(ours.find_all(&[number]), [ours.find((0, number))]);
                let next = plain.len() as u32;
                let id = match pair {
                    (0, _) if random.bool() => ours.add_all(&[number, number])[1],
                    _ => ours.add(pair),
                };
                assert_eq!(id, *plain.entry(pair).or_insert(next));
            }
            assert!(plain.iter().all(|(pair, id)| ours.find(*pair) == *id));
        }
    }
}
