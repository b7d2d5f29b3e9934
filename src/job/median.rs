//! Medians by selection, which takes linear time. That of nothing is 0.

pub fn median(values: &mut [i64]) -> i64 {
    if values.is_empty() {
        return 0;
    }
    let (_, middle, _) = values.select_nth_unstable(values.len() / 2);
    *middle
}

pub fn median_of(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    if values.is_empty() {
        return 0.0;
    }
    let position = values.len() / 2;
    let (_, middle, _) = values.select_nth_unstable_by(position, f64::total_cmp);
    *middle
}
