//! The wall clock with its local offset, and the units of process times.

use crate::time::Timestamp;
use std::ffi::{c_char, c_int, c_long};
use std::time::{SystemTime, UNIX_EPOCH};

#[repr(C)]
struct BrokenDownTime {
    fields: [c_int; 9],
    offset_seconds: c_long,
    zone: *const c_char,
}

unsafe extern "C" {
    fn localtime_r(time: *const i64, result: *mut BrokenDownTime) -> *mut BrokenDownTime;
}

/// The local zone's offset from UTC at a Unix time; 0 on a machine without zone data.
pub fn local_offset(unix_seconds: f64) -> i32 {
    let mut local = BrokenDownTime { fields: [0; 9], offset_seconds: 0, zone: std::ptr::null() };
    // SAFETY: both pointers are valid, and the struct has the layout of `struct tm` on 64-bit Linux.
    unsafe { localtime_r(&(unix_seconds as i64), &mut local) };
    local.offset_seconds as i32
}

pub fn now() -> Timestamp {
    let unix_seconds = SystemTime::now().duration_since(UNIX_EPOCH).map_or(0.0, |since| since.as_secs_f64());
    Timestamp { unix_seconds, offset_seconds: local_offset(unix_seconds) }
}

/// `USER_HZ`, the unit of the times in `/proc/PID/stat`.
pub fn ticks_per_second() -> f64 {
    rustix::param::clock_ticks_per_second().max(1) as f64
}
