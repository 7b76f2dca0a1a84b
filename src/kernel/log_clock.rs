//! The clock of the kernel log, which stands still while the machine sleeps, unlike the uptime.

use super::log_line::LogTime;

/// A log whose first line is this early has lost none, and so shows every sleep.
const START_OF_BOOT_SECONDS: f64 = 1.0;

/// kernel/power/suspend.c and hibernate.c.
const SLEEP_PHRASES: [&str; 6] = [
    "PM: suspend entry",
    "PM: suspend exit",
    "PM: hibernation: hibernation entry",
    "PM: hibernation: hibernation exit",
    "PM: hibernation entry",
    "PM: hibernation exit",
];

/// All in the log's own seconds.
#[derive(Clone, Default)]
pub struct LogClock {
    first_line: Option<f64>,
    last_line: f64,
    first_sleep: Option<f64>,
}

/// Whether the text of a line says that the machine went to sleep or woke.
pub fn tells_of_sleep(text: &str) -> bool {
    SLEEP_PHRASES.iter().any(|phrase| text.starts_with(phrase))
}

impl LogClock {
    pub fn observe(&mut self, time: LogTime, text: &str) {
        if let LogTime::SinceBoot(seconds) = time {
            self.first_line.get_or_insert(seconds);
            self.last_line = seconds;
            if tells_of_sleep(text) {
                self.first_sleep.get_or_insert(seconds);
            }
        }
    }

    /// Whether the log goes back to the boot, so that it has lost no line.
    pub fn reaches_boot(&self) -> bool {
        self.first_line
            .is_some_and(|first| first <= START_OF_BOOT_SECONDS)
    }

    /// The stamp that a line written `age` seconds ago would have. Where that is uncertain it errs
    /// early, so that no recent fault is left out. Only a live machine gives `seconds_awake`.
    pub fn stamp_at(&self, age: f64, uptime: f64, seconds_awake: Option<f64>) -> f64 {
        let Some(first_sleep) = self.first_sleep else {
            return seconds_awake.unwrap_or(uptime) - age;
        };
        let if_no_sleep_since = seconds_awake.unwrap_or(self.last_line) - age;
        if !self.reaches_boot() {
            return if_no_sleep_since;
        }
        // Up to the first sleep, the two clocks agree.
        if_no_sleep_since.max(first_sleep.min(uptime - age))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_is_placed_after_during_or_before_the_sleep() {
        // It was awake for 100 s, slept for 800 s, and has been awake for 100 s since.
        let mut clock = LogClock::default();
        clock.observe(LogTime::SinceBoot(0.0), "Linux");
        clock.observe(LogTime::SinceBoot(100.0), "PM: suspend entry (deep)");
        clock.observe(LogTime::SinceBoot(150.0), "x");
        let stamp_at = |age| clock.stamp_at(age, 1000.0, Some(200.0));
        assert_eq!([30.0, 500.0, 960.0].map(stamp_at), [170.0, 100.0, 40.0]);
    }
}
