//! Medians by selection, which takes linear time. That of nothing is 0.

pub fn median(values: &mut [i64]) -> i64 {
    if values.is_empty() {
        0
    } else {
        *values.select_nth_unstable(values.len() / 2).1
    }
}

pub fn median_of(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    let middle = values.len() / 2;
    if values.is_empty() {
        0.0
    } else {
        *values.select_nth_unstable_by(middle, f64::total_cmp).1
    }
}
