//! The sample line that is being built.

use super::pace::Probe;
use crate::recording::Ticks;

pub struct PendingSample {
    pub probe: Probe,
    pub at: Ticks,
    /// The time since the probe's last sample; 0 if it has none to go on from.
    pub length: Ticks,
    /// `,id,value` for each series that has changed.
    values: String,
}

impl PendingSample {
    pub fn new() -> PendingSample {
        PendingSample {
            probe: Probe::Host,
            at: 0,
            length: 0,
            values: String::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Adds the value `steps / steps_per_unit`, whose divisor is a power of ten.
    pub fn add_value(&mut self, series_id: u32, steps: i64, steps_per_unit: i64) {
        let mut digits = itoa::Buffer::new();
        self.values.extend([",", digits.format(series_id), ","]);
        self.values.push_str(digits.format(steps / steps_per_unit));
        let fraction = steps % steps_per_unit;
        if fraction > 0 {
            // The leading 1 is cut off again. It keeps the zeros that follow the decimal point.
            let padded = digits.format(steps_per_unit + fraction);
            self.values.extend([".", &padded[1..]]);
        }
    }

    pub fn add_gap(&mut self, series_id: u32) {
        let mut digits = itoa::Buffer::new();
        self.values.extend([",", digits.format(series_id), ",null"]);
    }

    /// Appends the line to `text`, and empties the sample.
    pub fn move_to(&mut self, text: &mut String) {
        let mut digits = itoa::Buffer::new();
        text.extend(["[", digits.format(self.at), ","]);
        text.extend([digits.format(self.length), &self.values, "]\n"]);
        self.values.clear();
    }
}
