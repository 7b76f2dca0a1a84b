//! The drivers whose messages are read, and the command that resets a device of each.
//! The manuals of nvidia-smi and amd-smi, and "Device Wedging" in Documentation/gpu/drm-uapi.rst.

/// A kernel driver for GPUs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Driver {
    /// The code that all DRM drivers share, which does not say whom it works for.
    #[default]
    Drm,
    Amdgpu,
    Radeon,
    I915,
    Xe,
    Nvidia,
    Nouveau,
    NvSwitch,
    Amdxdna,
    IntelVpu,
    /// Qualcomm's, whose one GPU logs under the names of several devices.
    Msm,
    /// The other drivers of systems on a chip. A machine has only one of them.
    Soc,
}

/// The names of modules, and the other tags that start their messages.
const NAMES: &[(&str, Driver)] = &[
    ("amdgpu", Driver::Amdgpu),
    ("kfd", Driver::Amdgpu),
    ("radeon", Driver::Radeon),
    ("i915", Driver::I915),
    ("drm/i915", Driver::I915),
    ("xe", Driver::Xe),
    ("nvidia", Driver::Nvidia),
    ("NVRM", Driver::Nvidia),
    ("nvidia-drm", Driver::Nvidia),
    ("nvidia_drm", Driver::Nvidia),
    ("nvidia-modeset", Driver::Nvidia),
    ("nvidia_modeset", Driver::Nvidia),
    ("nvidia-uvm", Driver::Nvidia),
    ("nvidia_uvm", Driver::Nvidia),
    ("nvidia-nvlink", Driver::Nvidia),
    ("nvidia-vgpu-vfio", Driver::Nvidia),
    ("nvidia_vgpu_vfio", Driver::Nvidia),
    ("nouveau", Driver::Nouveau),
    ("amdxdna", Driver::Amdxdna),
    ("intel_vpu", Driver::IntelVpu),
    ("msm", Driver::Msm),
    ("msm_dpu", Driver::Msm),
    ("msm_mdp", Driver::Msm),
    ("adreno", Driver::Msm),
    ("panfrost", Driver::Soc),
    ("panthor", Driver::Soc),
    ("lima", Driver::Soc),
    ("v3d", Driver::Soc),
    ("etnaviv", Driver::Soc),
    ("etnaviv-gpu", Driver::Soc),
    ("asahi", Driver::Soc),
    ("mali", Driver::Soc),
    ("powervr", Driver::Soc),
    ("nvgpu", Driver::Soc),
    ("gk20a", Driver::Soc),
];

impl Driver {
    pub fn named(name: &str) -> Option<Driver> {
        // Each switch adds its number.
        if name.starts_with("nvidia-nvswitch") {
            return Some(Driver::NvSwitch);
        }
        let (_, driver) = NAMES.iter().find(|(known, _)| *known == name)?;
        Some(*driver)
    }

    /// What its devices are called in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Driver::Amdxdna | Driver::IntelVpu => "NPU",
            Driver::NvSwitch => "NVSwitch",
            _ => "GPU",
        }
    }

    pub fn is_of_soc(self) -> bool {
        matches!(self, Driver::Msm | Driver::Soc)
    }

    /// Whether messages of the two can be about one device.
    pub fn may_be(self, other: Driver) -> bool {
        self == other || (self == Driver::Drm && other.noun() == "GPU")
    }

    /// Whether the two compete for the same cards, so that one may leave a card to the other.
    pub fn is_rival_of(self, other: Driver) -> bool {
        use Driver::*;
        [[Nvidia, Nouveau], [Amdgpu, Radeon], [I915, Xe]]
            .iter()
            .any(|pair| *pair == [self, other] || *pair == [other, self])
    }

    /// How root resets the PCI device at `address`, once nothing holds it.
    pub fn reset(self, address: &str) -> Option<Reset> {
        let (command, caution) = match self {
            Driver::Drm | Driver::NvSwitch | Driver::Msm | Driver::Soc => return None,
            Driver::Nvidia => (
                format!("nvidia-smi --gpu-reset -i {address}"),
                Some("GPUs that NVLink joins may have to be reset together."),
            ),
            Driver::Amdgpu => (
                format!("amd-smi reset --gpureset --gpu {address}"),
                Some("A reset can disturb every GPU of its XGMI hive."),
            ),
            _ => {
                let (module, _) = NAMES.iter().find(|(_, driver)| *driver == self)?;
                let folder = format!("/sys/bus/pci/drivers/{module}");
                let rebind =
                    format!("echo {address} > {folder}/unbind; echo {address} > {folder}/bind");
                (rebind, None)
            }
        };
        Some(Reset { command, caution })
    }
}

/// How to reset one device.
pub struct Reset {
    pub command: String,
    /// What else the command touches.
    pub caution: Option<&'static str>,
}
