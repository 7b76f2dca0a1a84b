//! The exact steps that bring a device back.

use crate::kernel::fault::Remedy;
use crate::kernel::gpu_driver::Driver;
use crate::kernel::pci;
use crate::snapshot::Snapshot;
use crate::snapshot::finding::{Code, Finding, Severity};
use crate::snapshot::gpu::Gpu;

/// The precondition and the command. The command comes last, so that it can be copied.
pub fn reset_step(driver: Driver, address: &str) -> Option<String> {
    let reset = driver.reset(address).filter(|_| pci::is_address(address))?;
    let caution = reset.caution.map(|text| format!("{text} "));
    Some(format!(
        "{}To reset it, end what `gpuwho ps --holders --gpu {address}` lists, then run as root: {}",
        caution.unwrap_or_default(),
        reset.command
    ))
}

pub fn driver_of(gpu: &Gpu) -> Driver {
    let name = gpu.driver.as_deref();
    name.and_then(Driver::named).unwrap_or_default()
}

/// Makes `remedy` the next step of a finding about a device of `driver`.
pub fn with_remedy(finding: Finding, remedy: Remedy, driver: Driver) -> Finding {
    match remedy {
        Remedy::General => finding,
        Remedy::Advice(text) => finding.advising(text),
        Remedy::Reboot => finding.advising("End all jobs, and reboot."),
        Remedy::PowerCycle => finding.advising(Code::OffBus.next_step()),
        Remedy::Reset => {
            let address = finding.gpu.as_deref();
            match address.and_then(|address| reset_step(driver, address)) {
                Some(step) => {
                    finding.advising(format!("It needs a reset or a power cycle. {step}"))
                }
                None => finding.advising("End its jobs, then reset it or reboot."),
            }
        }
    }
}

/// Fits the general advice of other rules to the GPU at hand. A second call changes nothing.
pub fn advise(snapshot: &mut Snapshot) {
    for finding in &mut snapshot.findings {
        let is_its = |gpu: &&Gpu| finding.gpu.as_ref() == Some(&gpu.address);
        if std::mem::take(&mut finding.needs_reset_command)
            && finding.severity >= Severity::Warning
            && let Some(gpu) = snapshot.gpus.iter().find(is_its)
            && let Some(step) = reset_step(driver_of(gpu), &gpu.address)
            && let Some(advice) = &finding.next_step
        {
            finding.next_step = Some(format!("{advice} {step}").into());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advice(driver: &str, severity: Severity, code: Code) -> String {
        let gpu = Gpu {
            address: "0000:03:00.0".into(),
            driver: Some(driver.into()),
            ..Gpu::default()
        };
        let mut snapshot = Snapshot {
            findings: vec![Finding::about(&gpu, severity, code, "is ill.").needing_reset()],
            gpus: vec![gpu],
            ..Snapshot::default()
        };
        advise(&mut snapshot);
        advise(&mut snapshot);
        snapshot.findings[0].next_step.as_deref().unwrap().into()
    }

    #[test]
    fn a_reset_gets_its_drivers_command_once() {
        for (driver, code, command) in [
            (
                "amdgpu",
                Code::MemoryErrors,
                "--gpureset --gpu 0000:03:00.0",
            ),
            ("nvidia", Code::HolderGone, "--gpu-reset -i 0000:03:00.0"),
            ("xe", Code::ReadHung, "> /sys/bus/pci/drivers/xe/bind"),
        ] {
            let advice = advice(driver, Severity::Critical, code);
            assert!(advice.ends_with(command), "{advice}");
            assert_eq!(advice.matches(command).count(), 1);
        }
    }

    #[test]
    fn what_needs_no_reset_gets_no_command() {
        let corrected = advice("amdgpu", Severity::Info, Code::MemoryErrors);
        assert_eq!(corrected, Code::MemoryErrors.next_step());
        let unknown_driver = advice("v3d", Severity::Critical, Code::ReadHung);
        assert_eq!(unknown_driver, Code::ReadHung.next_step());
    }
}
