//! The part of a recording that `--since`, `--until`, `--gpu`, `--pid`, `--user` and `--job` select.

use super::Series;
use crate::os::clock;
use crate::time::{Moment, Period, Timestamp};
use crate::units::{Pid, SECONDS_PER_DAY, span};

/// The GPUs and processes that the user has chosen. An empty list leaves all in.
#[derive(Clone, Default)]
pub struct Selection {
    /// Indexes or addresses, as typed.
    pub gpus: Vec<String>,
    /// Each stands for its descendants too.
    pub pids: Vec<Pid>,
    /// Names and ids, as typed.
    pub users: Vec<String>,
    pub jobs: Vec<String>,
}

impl Selection {
    pub fn chooses_processes(&self) -> bool {
        !self.pids.is_empty() || self.chooses_owners()
    }

    pub fn chooses_owners(&self) -> bool {
        !self.users.is_empty() || !self.jobs.is_empty()
    }

    pub fn admits_owner(&self, user: Option<&str>, job: Option<&str>) -> bool {
        let is_among = |typed: &[String], name: Option<&str>| {
            typed.is_empty()
                || name
                    .is_some_and(|name| typed.iter().any(|typed| typed.eq_ignore_ascii_case(name)))
        };
        // Some schedulers add their server or a task's number to the job's.
        let job_number = job.and_then(|job| job.split('.').next());
        is_among(&self.users, user)
            && (is_among(&self.jobs, job) || is_among(&self.jobs, job_number))
    }

    pub fn has_gpu_of(&self, series: &Series) -> bool {
        self.gpus.is_empty() || self.gpus.iter().any(|typed| names_gpu_of(typed, series))
    }
}

/// An address may be typed without its domain, or with the longer one of nvidia-smi.
pub fn names_gpu_of(typed: &str, series: &Series) -> bool {
    let typed = typed.to_ascii_lowercase();
    let is_address = |address: &str| {
        address == typed
            || (typed.matches(':').count() > 0
                && (address.ends_with(&typed) || typed.ends_with(address)))
    };
    series.label.split(' ').nth(1) == Some(&typed) || series.gpu.as_deref().is_some_and(is_address)
}

/// The limits are first as the user typed them, then Unix seconds, and in a run they are ticks.
#[derive(Clone, Copy)]
pub struct Window<Time> {
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl<Time> Window<Time> {
    pub fn is_unlimited(&self) -> bool {
        self.since.is_none() && self.until.is_none()
    }
}

impl<Time> Default for Window<Time> {
    fn default() -> Self {
        Window {
            since: None,
            until: None,
        }
    }
}

/// The time that a whole recording covers.
pub struct Coverage {
    pub origin: Timestamp,
    /// In Unix seconds, like the end.
    pub start: f64,
    pub end: f64,
}

impl Coverage {
    /// Turns what the user typed into Unix seconds. Fails if that leaves nothing of the recording;
    /// the error is meant to follow the recording's name.
    pub fn select(&self, typed: Window<&Moment>) -> Result<Window<f64>, String> {
        let since = typed.since.map(|moment| self.resolve(moment, None));
        let until = typed.until.map(|moment| self.resolve(moment, since));
        let first = since.unwrap_or(self.start).max(self.start);
        let last = until.unwrap_or(self.end).min(self.end);
        let window = Window { since, until };
        if first >= last {
            return Err(self.describe_miss(window));
        }
        Ok(window)
    }

    /// Otherwise a day's usage would pass for that of the week that was asked for.
    pub fn describe_shortfall(
        &self,
        typed: Window<&Moment>,
        window: Window<f64>,
    ) -> Option<String> {
        /// A live recording ends a moment ago, and a time of day is typed to the minute.
        const HARMLESS_SECONDS: f64 = 60.0;
        let since = window.since?;
        let reaches_now = matches!(typed.since, Some(Moment::Ago(_))).then(clock::unix_seconds);
        let until = window.until.or(reaches_now).unwrap_or(self.end);
        let (first, last) = (since.max(self.start), until.min(self.end));
        ((until - since) - (last - first) > HARMLESS_SECONDS).then(|| {
            format!(
                "The recording covers only {} of the {} that were asked for: {} to {}.",
                span(last - first),
                span(until - since),
                self.timestamp(first),
                self.timestamp(last)
            )
        })
    }

    /// A time of day means its first occurrence from `after` on. Without `after`, it means the
    /// occurrence within the recording, or else the one that is nearest to the recording.
    fn resolve(&self, moment: &Moment, after: Option<f64>) -> f64 {
        // Times of day are those of the machine that recorded.
        let utc_offset = |_| self.origin.offset_seconds;
        let now = clock::unix_seconds();
        let period = Period {
            start: self.start,
            // A file from a clock that was ahead must not move the day.
            end: if self.start < now {
                self.end.min(now)
            } else {
                self.end
            },
        };
        let time = moment.unix_seconds(now, period, &utc_offset);
        if !matches!(moment, Moment::OfDay(_)) {
            return time;
        }
        if let Some(after) = after {
            return after + (time - after).rem_euclid(SECONDS_PER_DAY as f64);
        }
        let next_day = time + SECONDS_PER_DAY as f64;
        if self.start - time > next_day - period.end {
            next_day
        } else {
            time
        }
    }

    fn describe_miss(&self, window: Window<f64>) -> String {
        let mut message = String::from("has nothing");
        if let Some(since) = window.since {
            message += &format!(" from {}", self.timestamp(since));
        }
        if let Some(until) = window.until {
            message += &format!(" up to {}", self.timestamp(until));
        }
        let start = self.timestamp(self.start);
        let end = self.timestamp(self.end);
        format!("{message}; it covers {start} to {end}")
    }

    fn timestamp(&self, unix_seconds: f64) -> Timestamp {
        Timestamp {
            unix_seconds,
            ..self.origin
        }
    }
}
