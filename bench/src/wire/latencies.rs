//! How long requests took.

use std::fmt;
use std::time::Duration;

#[derive(Default)]
pub struct Latencies(Vec<Duration>);

impl Latencies {
    pub fn push(&mut self, latency: Duration) {
        self.0.push(latency);
    }

    /// The least of the times, in seconds, that `share` of them do not exceed.
    fn quantile(&self, share: f64) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();
        let within = (sorted.len() as f64 * share).ceil() as usize;
        sorted.get(within.saturating_sub(1)).map_or(f64::NAN, Duration::as_secs_f64)
    }

    pub fn p99(&self) -> f64 {
        self.quantile(0.99)
    }

    pub fn longest(&self) -> f64 {
        self.quantile(1.0)
    }
}

impl fmt::Display for Latencies {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [median, worst] = [0.5, 1.0].map(|share| self.quantile(share) * 1e3);
        write!(f, "{} samples, median {median:.1} ms, worst {worst:.1} ms", self.0.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn p99_of_few_samples_is_the_worst() {
        let seconds = |count| Latencies((1..=count).rev().map(Duration::from_secs).collect());
        assert_eq!([seconds(20).p99(), seconds(200).p99()], [20.0, 198.0]);
    }
}
