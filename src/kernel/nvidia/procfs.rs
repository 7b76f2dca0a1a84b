//! `/proc/driver/nvidia/gpus/*/information`: `Key: value` lines.
//! kernel-open/nvidia/nv-procfs.c of NVIDIA's open module.

use crate::text::bytes::{field, lines, number};
use crate::text::clean_name;

/// What that file says about one card.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Information {
    pub model: Option<String>,
    pub uuid: Option<String>,
    /// The N of `/dev/nvidiaN`, which is not nvidia-smi's index.
    pub minor: Option<u32>,
    /// The administrator has told the driver to leave it alone.
    pub is_excluded: bool,
}

pub fn information(bytes: &[u8]) -> Information {
    // Before a GPU is initialised, the driver prints `Unknown` and question marks.
    let text = |key| {
        field(bytes, key, b':')
            .map(clean_name)
            .filter(|t| !t.is_empty() && t != "Unknown" && !t.contains('?'))
    };
    Information {
        model: text("Model"),
        uuid: text("GPU UUID"),
        minor: field(bytes, "Device Minor", b':').and_then(number),
        is_excluded: field(bytes, "GPU Excluded", b':') == Some(b"Yes"),
    }
}

/// The first word of digits and dots in `/proc/driver/nvidia/version`, or what a library's name
/// ends in.
pub fn version(text: &str) -> Option<String> {
    let is_version =
        |word: &&str| word.contains('.') && word.chars().all(|c| c == '.' || c.is_ascii_digit());
    text.split_whitespace()
        .filter_map(|word| word.rsplit(".so.").next())
        .find(is_version)
        .map(clean_name)
}

/// A release such as 535.113.01, for comparing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub branch: u32,
    pub minor: u32,
}

impl Release {
    pub fn parse(version: &str) -> Option<Release> {
        let mut numbers = version.split('.').map(str::parse);
        Some(Release {
            branch: numbers.next()?.ok()?,
            minor: numbers.next()?.ok()?,
        })
    }

    /// Its lists of processes have the caller's PIDs, and leave out other PID namespaces. Before,
    /// they have the host's.
    pub fn lists_callers_pids(self) -> bool {
        self >= Release {
            branch: 535,
            minor: 113,
        }
    }

    /// The same, for its samples of the load.
    pub fn samples_callers_pids(self) -> bool {
        self.branch >= 570
    }
}

/// The N of `/dev/nvidia-caps/nvidia-capN`, from a file under `/proc/driver/nvidia/capabilities`.
pub fn capability_minor(bytes: &[u8]) -> Option<u32> {
    field(bytes, "DeviceFileMinor", b':').and_then(number)
}

/// The major number of those nodes, from `/proc/devices`.
pub fn capability_major(devices: &[u8]) -> Option<u32> {
    lines(devices).find_map(|line| number(line.strip_suffix(b" nvidia-caps")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "Model: \t\t NVIDIA T4\nGPU UUID: \t GPU-????????-????\n\
                        Bus Location: \t 0000:70:00.0\nDevice Minor: \t 3\n";

    #[test]
    fn a_placeholder_is_no_uuid() {
        assert_eq!(
            information(TEXT.as_bytes()),
            Information {
                model: Some("NVIDIA T4".into()),
                uuid: None,
                minor: Some(3),
                is_excluded: false,
            }
        );
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&[TEXT], information);
    }

    #[test]
    fn releases_and_capabilities_are_read() {
        let lists_callers = |version| Release::parse(version).unwrap().lists_callers_pids();
        assert!(
            !lists_callers("535.104.05") && lists_callers("535.113.01") && lists_callers("565.77")
        );
        let devices = "195 nvidia\n236 nvidia-caps-imex-channels\n237 nvidia-caps\n";
        assert_eq!(capability_major(devices.as_bytes()), Some(237));
        crate::fuzz::check_text(&[devices, "DeviceFileMinor: 12", "580.142"], |text| {
            (
                capability_major(text.as_bytes()),
                capability_minor(text.as_bytes()),
                Release::parse(text),
            )
        });
    }
}
