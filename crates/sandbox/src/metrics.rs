//! Reads Prometheus's text format.

/// One scrape of a `/metrics` page.
#[derive(Debug, Clone)]
pub struct Metrics(pub String);

impl Metrics {
    /// The values of the series of `name` that have all of `labels`.
    pub fn values(&self, name: &str, labels: &[(&str, &str)]) -> Vec<f64> {
        let value_of = |line: &str| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ','].iter().any(|before| series.contains(&format!("{before}{key}=\"{value}\"")))
            };
            let matches = (series.is_empty() || series.starts_with('{')) && labels.iter().all(has);
            value.parse().ok().filter(|_| matches)
        };
        self.0.lines().filter_map(value_of).collect()
    }

    /// The sum of [`Self::values`]: 0 if there is no such series.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.values(name, labels).iter().sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_picked_by_whole_names_and_labels() {
        let page = "# TYPE calls counter\ncalls{op=\"a b\",code=\"200\"} 2\ncalls{top=\"a b\"} 4\ncalls_slow 8\nup 1\n";
        let metrics = Metrics(page.to_owned());
        assert_eq!(metrics.sum("calls", &[]), 6.0);
        assert_eq!(metrics.values("calls", &[("op", "a b"), ("code", "200")]), [2.0]);
        assert_eq!(metrics.values("calls", &[("op", "a b")]), [2.0]);
        assert_eq!(metrics.values("up", &[]), [1.0]);
    }
}
