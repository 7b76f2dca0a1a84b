//! What keeps a GPU driver from loading: the kernel's command line, and `modprobe.d`.
//! Documentation/admin-guide/kernel-parameters.txt and modprobe.d(5).

use super::pci;
use crate::text::clean_name;

/// The modules that drive a vendor's GPUs, the usual one first.
pub fn for_vendor(vendor: Option<u16>) -> &'static [&'static str] {
    match vendor {
        Some(pci::AMD) => &["amdgpu", "radeon"],
        Some(pci::NVIDIA) => &["nvidia", "nouveau"],
        Some(pci::INTEL) => &["i915", "xe"],
        Some(pci::VIRTIO) => &["virtio_gpu"],
        _ => &[],
    }
}

/// A setting that keeps a driver from loading.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    /// `None` for `nomodeset`, which stops them all but NVIDIA's own.
    pub module: Option<&'static str>,
    /// The setting, without anything about other modules.
    pub setting: String,
}

impl Obstacle {
    pub fn stops(&self, module: &str) -> bool {
        match self.module {
            Some(named) => named == module,
            None => module != "nvidia",
        }
    }
}

/// The GPU module of that name, in which a dash may stand for an underscore.
fn gpu_module(name: &str) -> Option<&'static str> {
    let name = name.replace('-', "_");
    [pci::AMD, pci::NVIDIA, pci::INTEL, pci::VIRTIO]
        .into_iter()
        .flat_map(|vendor| for_vendor(Some(vendor)))
        .copied()
        .find(|&module| module == name)
}

pub fn on_command_line(text: &str) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    let mut add = |module, setting: String| obstacles.push(Obstacle { module, setting });
    // What follows `--` is for init.
    for word in text.split_whitespace().take_while(|word| *word != "--") {
        let (key, value) = word.split_once('=').unwrap_or((word, ""));
        match key {
            "nomodeset" => add(None, "nomodeset".into()),
            "modprobe.blacklist" | "module_blacklist" | "rd.driver.blacklist" => {
                for module in value.split(',').filter_map(gpu_module) {
                    add(Some(module), format!("{key}={module}"));
                }
            }
            _ if value == "0" => {
                if let Some(module) = key.strip_suffix(".modeset").and_then(gpu_module) {
                    add(Some(module), word.into());
                }
            }
            _ => {}
        }
    }
    obstacles
}

pub fn in_configuration(text: &str) -> Vec<Obstacle> {
    text.lines().filter_map(in_configuration_line).collect()
}

fn in_configuration_line(line: &str) -> Option<Obstacle> {
    let words = Vec::from_iter(line.split_whitespace());
    let setting = match words[..] {
        ["blacklist", _, ..] => &words[..2],
        ["install", _, command, ..] if does_nothing(command) => &words[..3],
        ["alias", _, "off", ..] | ["options", _, "modeset=0", ..] => &words[..3],
        _ => return None,
    };
    let module_name = setting[1];
    Some(Obstacle {
        module: Some(gpu_module(module_name)?),
        setting: clean_name(setting.join(" ")),
    })
}

fn does_nothing(command: &str) -> bool {
    command.ends_with("/false") || command.ends_with("/true")
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMAND_LINE: &str =
        "ro nomodeset modprobe.blacklist=pcspkr,amdgpu i915.modeset=0 xe.modeset=1 -- nomodeset";
    const CONFIGURATION: &str = "# blacklist xe\r\nblacklist\tnvidia # why\r\n\
        blacklist nvidiafb\ninstall amdgpu /bin/false\n";

    #[test]
    fn only_what_stops_a_gpu_driver_is_kept() {
        let settings = |obstacles: Vec<Obstacle>| {
            Vec::from_iter(obstacles.into_iter().map(|found| found.setting))
        };
        assert_eq!(
            settings(on_command_line(COMMAND_LINE)),
            ["nomodeset", "modprobe.blacklist=amdgpu", "i915.modeset=0"]
        );
        assert_eq!(
            settings(in_configuration(CONFIGURATION)),
            ["blacklist nvidia", "install amdgpu /bin/false"]
        );
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check_text(&[COMMAND_LINE, CONFIGURATION], |text| {
            (on_command_line(text), in_configuration(text))
        });
    }
}
