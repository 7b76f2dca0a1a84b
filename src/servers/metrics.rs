//! A server's load, from the Prometheus text that it publishes.

use crate::snapshot::server::{ServerLoad, TokenCount};
use crate::text::bytes::{lines, number, words};
use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Instant;

const RUNNING: &[&str] = &[
    "llamacpp:requests_processing",
    "vllm:num_requests_running",
    "sglang:num_running_reqs",
    "tgi_batch_current_size",
];
const WAITING: &[&str] = &[
    "llamacpp:requests_deferred",
    "vllm:num_requests_waiting",
    "sglang:num_queue_reqs",
    "tgi_queue_size",
];
const KV_CACHE: &[&str] = &[
    "vllm:kv_cache_usage_perc",
    "vllm:gpu_cache_usage_perc",
    "sglang:token_usage",
];
const TOKENS: &[&str] = &[
    "llamacpp:tokens_predicted_total",
    "vllm:generation_tokens_total",
    "sglang:generation_tokens_total",
    "tgi_request_generated_tokens_sum",
];

const PLAUSIBLE_VALUES: Range<f64> = 0.0..1e18;

/// One line of the text.
struct MetricLine<'a> {
    name: &'a [u8],
    labels: &'a [u8],
    value: f64,
}

/// The requests in one state, over all of a server's engines.
#[derive(Default)]
struct RequestCount<'a> {
    by_engine: BTreeMap<&'a [u8], f64>,
}

impl<'a> RequestCount<'a> {
    /// SGLang repeats an engine's total by priority, and can do so for each of its tensor-parallel
    /// ranks. So there only the data-parallel rank names an engine, and its highest value counts.
    fn add(&mut self, line: &MetricLine<'a>) {
        let engine = if line.name.starts_with(b"sglang:") {
            data_parallel_rank(line.labels).unwrap_or_default()
        } else {
            line.labels
        };
        let count = self.by_engine.entry(engine).or_default();
        *count = count.max(line.value);
    }

    fn total(&self) -> Option<f64> {
        self.by_engine.values().copied().reduce(|a, b| a + b)
    }
}

fn data_parallel_rank(labels: &[u8]) -> Option<&[u8]> {
    labels
        .split(|byte| b"{,}".contains(byte))
        .find_map(|label| label.strip_prefix(b"dp_rank="))
}

pub fn load(text: &[u8]) -> ServerLoad {
    let mut running = RequestCount::default();
    let mut waiting = RequestCount::default();
    let mut tokens = None;
    let mut kv_cache = None;
    // A server with several engines has a series for each.
    for line in lines(text).filter_map(series) {
        let MetricLine { name, value, .. } = line;
        let is_one_of = |names: &[&str]| names.iter().any(|known| known.as_bytes() == name);
        if is_one_of(RUNNING) {
            running.add(&line);
        } else if is_one_of(WAITING) {
            waiting.add(&line);
        } else if is_one_of(TOKENS) {
            *tokens.get_or_insert(0.0) += value;
        } else if is_one_of(KV_CACHE) {
            kv_cache = Some(value.max(kv_cache.unwrap_or(0.0)));
        }
    }
    let whole = |sum: Option<f64>| sum.map(|sum| sum as u64);
    ServerLoad {
        running: whole(running.total()),
        waiting: whole(waiting.total()),
        kv_cache,
        tokens: whole(tokens).map(|count| TokenCount {
            total: count,
            read_at: Instant::now(),
        }),
    }
}

/// Reads `name{labels} value time`, in which the labels and the time may be left out.
fn series(line: &[u8]) -> Option<MetricLine<'_>> {
    if line.starts_with(b"#") {
        return None;
    }
    let name_end = line.iter().position(|&byte| byte == b'{' || byte == b' ')?;
    let labels_end = match line.iter().rposition(|&byte| byte == b'}') {
        Some(brace) => brace + 1,
        None => name_end,
    };
    let name = &line[..name_end];
    let labels = line.get(name_end..labels_end)?;
    let value = number(words(&line[labels_end..]).next()?)?;
    PLAUSIBLE_VALUES.contains(&value).then_some(MetricLine {
        name,
        labels,
        value,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_are_summed_and_infinities_dropped() {
        let text = "# HELP x\n\
            vllm:num_requests_running{m=\"a} b\"} 2.0\n\
            vllm:num_requests_running{e=\"1\"} 1 1700\n\
            tgi_queue_size inf\n\
            vllm:generation_tokens_total 1.5e+03\n\
            sglang:token_usage 0.25\n";
        let read = load(text.as_bytes());
        assert_eq!(read.running, Some(3));
        assert_eq!(read.waiting, None);
        assert_eq!(read.kv_cache, Some(0.25));
        assert_eq!(read.tokens.unwrap().total, 1500);
        crate::fuzz::check(&[text], load);
    }

    #[test]
    fn sglangs_breakdowns_are_not_added_to_its_totals() {
        let text = "sglang:num_running_reqs{dp_rank=\"0\",priority=\"1\",tp_rank=\"0\"} 3\n\
            sglang:num_running_reqs{dp_rank=\"0\",priority=\"\",tp_rank=\"0\"} 5\n\
            sglang:num_running_reqs{dp_rank=\"0\",priority=\"\",tp_rank=\"1\"} 5\n\
            sglang:num_running_reqs{priority=\"\",tp_rank=\"2\",dp_rank=\"1\"} 2\n\
            sglang:num_queue_reqs{priority=\"\"} 2\n\
            sglang:num_queue_reqs{priority=\"0\"} 2\n";
        let read = load(text.as_bytes());
        assert_eq!(read.running, Some(7));
        assert_eq!(read.waiting, Some(2));
        crate::fuzz::check(&[text], load);
    }
}
