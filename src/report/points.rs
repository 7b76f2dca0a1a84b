//! A series' points as text that needs no escaping in JSON or HTML. `web/series.js` reads it.
//!
//! Each number is written five bits a character, lowest first, in the base64url alphabet. The sixth
//! bit says that more follow.
//!
//! A point is two numbers. The first is the zigzagged change in the ticks between points. The
//! second is 0 for a gap, or else one more than the zigzagged change of the value in whole steps.

use crate::recording::{Point, Ticks};

const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
/// JavaScript counts exactly up to 2^53, and a zigzagged change can be four times a value.
const LARGEST: f64 = (1u64 << 50) as f64;
/// Series whose values stay below this keep three decimals. The others keep none.
const LARGEST_WITH_DECIMALS: f64 = 1e7;
const FINEST_RESOLUTION: f64 = 0.001;
/// A character holds one digit of this base, plus the base itself if more digits follow.
const BASE: u64 = 32;
const GAP: u64 = 0;
const USUAL_BYTES_PER_POINT: usize = 6;

/// The points of one series, as the page gets them.
pub struct Encoded {
    /// Every value is a whole multiple of this.
    pub step: f64,
    pub text: String,
}

/// Times count from `start`.
pub fn encode(points: &[Point], start: Ticks) -> Encoded {
    let resolution = resolution(points);
    let whole = |point: &Point| (point.value / resolution).round() as i64;
    // Memory pages and tenths of a percent have a large common divisor, which saves two characters
    // a point.
    let mut step = 0;
    for point in points {
        step = greatest_common_divisor(whole(point).abs(), step);
    }
    let step = step.max(1);

    let mut text = Vec::with_capacity(points.len() * USUAL_BYTES_PER_POINT);
    let mut last_at = start;
    let mut last_interval = 0;
    let mut last_steps = 0;
    for point in points {
        let interval = (point.at - last_at).max(0);
        push_number(&mut text, zigzag(interval - last_interval));
        last_at += interval;
        last_interval = interval;
        if point.value.is_nan() {
            push_number(&mut text, GAP);
        } else {
            let steps = whole(point) / step;
            push_number(&mut text, zigzag(steps - last_steps) + 1);
            last_steps = steps;
        }
    }
    Encoded {
        step: step as f64 * resolution,
        text: String::from_utf8(text).unwrap_or_default(),
    }
}

fn resolution(points: &[Point]) -> f64 {
    let largest = points
        .iter()
        .fold(0.0, |largest, point| point.value.abs().max(largest));
    if largest < LARGEST_WITH_DECIMALS {
        FINEST_RESOLUTION
    } else {
        (largest / LARGEST).ceil()
    }
}

fn greatest_common_divisor(mut number: i64, mut divisor: i64) -> i64 {
    while divisor != 0 {
        let remainder = number % divisor;
        number = divisor;
        divisor = remainder;
    }
    number
}

/// Maps 0, -1, 1, -2 and so on to 0, 1, 2, 3, so that small changes of either sign are short.
fn zigzag(number: i64) -> u64 {
    ((number << 1) ^ (number >> 63)) as u64
}

fn push_number(text: &mut Vec<u8>, mut number: u64) {
    while number >= BASE {
        text.push(ALPHABET[(BASE + number % BASE) as usize]);
        number /= BASE;
    }
    text.push(ALPHABET[number as usize]);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_are_the_common_divisor() {
        let points =
            [(10, 12288.0), (50, f64::NAN), (51, 8192.0)].map(|(at, value)| Point { at, value });
        let encoded = encode(&points, 10);
        assert_eq!(encoded.step, 4096.0);
        assert_eq!(encoded.text, "AHwCAtCC");
    }
}
