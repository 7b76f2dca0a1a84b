//! GPUs of systems on a chip, which need nothing beyond the kernel's common interfaces.

use super::interface;
use super::interface::{Driver, Vendor};
use crate::collect::device::{Device, Reading};
use crate::os::reader::Reader;

/// The [`Vendor`] for all such GPUs.
pub struct Soc;

static DRIVERS: [Driver; 3] = [
    Driver {
        names: &["panfrost", "panthor", "lima"],
        vendor: Some("Arm Mali"),
        ..Driver::GENERIC
    },
    Driver {
        names: &["msm", "adreno", "msm_dpu"],
        vendor: Some("Qualcomm"),
        sensors: msm_sensors,
        ..Driver::GENERIC
    },
    Driver {
        names: &["v3d"],
        vendor: Some("Broadcom"),
        ..Driver::GENERIC
    },
];

impl Vendor for Soc {
    fn drivers(&self) -> &'static [Driver] {
        &DRIVERS
    }
}

/// msm's DRM device is the display controller, with the GPU beside it.
fn msm_sensors(reader: &mut Reader, device: &Device, reading: &mut Reading) {
    interface::generic_sensors(reader, device, reading);
    if reading.sensors.clock_mhz.is_none() {
        reading.sensors.clock_mhz = interface::devfreq_mhz(reader, &|name| name.ends_with(".gpu"));
    }
}
