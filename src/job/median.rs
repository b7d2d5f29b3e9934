//! Medians and other quantiles by selection, which takes linear time. That of nothing is 0.

pub fn median(values: &mut [i64]) -> i64 {
    if values.is_empty() {
        return 0;
    }
    let (_, middle, _) = values.select_nth_unstable(values.len() / 2);
    *middle
}

/// Of two values, the greater.
pub fn median_of(values: impl Iterator<Item = f64>) -> f64 {
    select(values, |count| count / 2)
}

/// Of two values, the lesser. Faults make times longer, so this is what is usual among peers.
pub fn lower_median(values: impl Iterator<Item = f64>) -> f64 {
    select(values, |count| (count - 1) / 2)
}

pub fn lower_quartile(values: impl Iterator<Item = f64>) -> f64 {
    select(values, |count| (count - 1) / 4)
}

pub fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / f64::max(count, 1.0)
}

fn select(given: impl Iterator<Item = f64>, position: impl Fn(usize) -> usize) -> f64 {
    let mut values = Vec::with_capacity(given.size_hint().1.unwrap_or(0));
    values.extend(given);
    if values.is_empty() {
        return 0.0;
    }
    let position = position(values.len());
    let (_, chosen, _) = values.select_nth_unstable_by(position, f64::total_cmp);
    *chosen
}
