//! Writing families of metrics from figures that are already at hand.

use std::{fmt, time::Duration};

use prometheus_client::{
    encoding::{DescriptorEncoder, EncodeCounterValue, EncodeGaugeValue, MetricEncoder, NoLabelSet},
    metrics::MetricType,
};
use wharfie_model::usage::Durations;

/// Histograms' bounds in milliseconds. Each is one that [`Durations`] counts exactly.
const BOUNDS: [u64; 11] = [1, 5, 25, 100, 250, 1_000, 5_000, 25_000, 100_000, 500_000, 2_500_000];

pub struct Sheet<'a>(pub DescriptorEncoder<'a>);

/// A sample's labels, and its value.
pub type Sample<'a, const N: usize, V> = ([(&'static str, &'a str); N], V);

impl Sheet<'_> {
    pub fn counter<'a, const N: usize, V: EncodeCounterValue>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = Sample<'a, N, V>>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Counter, samples, |encoder, value| {
            encoder.encode_counter::<NoLabelSet, V, u64>(&value, None)
        })
    }

    pub fn gauge<'a, const N: usize, V: EncodeGaugeValue>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = Sample<'a, N, V>>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Gauge, samples, |encoder, value| encoder.encode_gauge(&value))
    }

    pub fn histogram<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = Sample<'a, N, &'a Durations>>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Histogram, samples, |encoder, durations| {
            let bounds = BOUNDS.map(Duration::from_millis);
            let within = bounds.into_iter().map(|bound| (bound.as_secs_f64(), durations.count_within(bound)));
            // The encoder adds the buckets up again.
            let buckets = (within.chain([(f64::INFINITY, durations.count())]))
                .scan(0, |below, (bound, count)| Some((bound, count - std::mem::replace(below, count))));
            let (sum, buckets) = (durations.total().as_secs_f64(), Vec::from_iter(buckets));
            encoder.encode_histogram::<NoLabelSet>(sum, durations.count(), &buckets, None)
        })
    }

    fn family<'a, const N: usize, V>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        samples: impl IntoIterator<Item = Sample<'a, N, V>>,
        write: impl Fn(&mut MetricEncoder<'_>, V) -> fmt::Result,
    ) -> fmt::Result {
        let mut samples = samples.into_iter().peekable();
        if samples.peek().is_none() {
            return Ok(());
        }
        let mut family = self.0.encode_descriptor(name, help, None, kind)?;
        samples.try_for_each(|(labels, value)| write(&mut family.encode_family(&labels)?, value))
    }
}
