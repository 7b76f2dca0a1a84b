//! What differs between the branches of NVIDIA's driver, from the headers of its open module.
//!
//! A new branch is one row. `tests/system/nvidia_headers.rs` checks the rows against those headers,
//! and prints the row for a branch that has none.

/// The layouts and numbers of one branch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Branch {
    pub number: u32,
    pub sizes: Sizes,
    /// `None` where the shared page has no sensors.
    pub page: Option<PageLayout>,
}

/// Of the controls' parameters, in bytes. The driver refuses a wrong size, so for a branch that has
/// no row, those of the others can be tried in turn.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizes {
    pub memory: usize,
    pub gpu_info: usize,
    pub name: usize,
    /// One sample of the load.
    pub sample: usize,
    /// Where a sample has the load of the graphics and compute engine.
    pub sample_load_at: usize,
}

/// Where each block of the shared page begins. Nothing checks this layout, so it must never be
/// guessed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PageLayout {
    pub size: usize,
    pub clocks: usize,
    /// From one clock to the next.
    pub clock_stride: usize,
    pub throttle: usize,
    pub load: usize,
    /// Of each percentage in the load's block.
    pub load_width: usize,
    pub ecc: usize,
    pub power_limit: usize,
    pub temperature: usize,
    /// Where the memory's temperature has a block of its own. Otherwise it follows the GPU's.
    pub memory_temperature: Option<usize>,
    pub row_remap: usize,
    pub mean_power: usize,
}

/// Older branches put a request's status elsewhere, and are left to nvidia-smi.
pub const OLDEST: u32 = 535;

pub const BRANCHES: &[Branch] = &[
    Branch {
        number: 535,
        sizes: Sizes {
            memory: 436,
            gpu_info: 516,
            name: 132,
            sample: 472,
            sample_load_at: 124,
        },
        page: None,
    },
    Branch {
        number: 545,
        sizes: Sizes {
            memory: 444,
            gpu_info: 524,
            name: 132,
            sample: 472,
            sample_load_at: 124,
        },
        page: Some(PageLayout {
            size: 304,
            clocks: 16,
            clock_stride: 4,
            throttle: 40,
            load: 56,
            load_width: 1,
            ecc: 72,
            power_limit: 192,
            temperature: 208,
            memory_temperature: None,
            row_remap: 224,
            mean_power: 264,
        }),
    },
    Branch {
        number: 550,
        sizes: Sizes {
            memory: 444,
            gpu_info: 524,
            name: 132,
            sample: 704,
            sample_load_at: 124,
        },
        page: Some(PageLayout {
            size: 320,
            clocks: 32,
            clock_stride: 4,
            throttle: 56,
            load: 72,
            load_width: 1,
            ecc: 88,
            power_limit: 208,
            temperature: 224,
            memory_temperature: None,
            row_remap: 240,
            mean_power: 280,
        }),
    },
    Branch {
        number: 555,
        sizes: Sizes {
            memory: 444,
            gpu_info: 524,
            name: 132,
            sample: 704,
            sample_load_at: 124,
        },
        page: Some(PageLayout {
            size: 368,
            clocks: 32,
            clock_stride: 4,
            throttle: 56,
            load: 72,
            load_width: 4,
            ecc: 120,
            power_limit: 240,
            temperature: 256,
            memory_temperature: None,
            row_remap: 272,
            mean_power: 312,
        }),
    },
    Branch {
        number: 560,
        sizes: Sizes {
            memory: 460,
            gpu_info: 524,
            name: 132,
            sample: 704,
            sample_load_at: 124,
        },
        page: Some(PageLayout {
            size: 392,
            clocks: 72,
            clock_stride: 4,
            throttle: 96,
            load: 112,
            load_width: 4,
            ecc: 160,
            power_limit: 280,
            temperature: 296,
            memory_temperature: None,
            row_remap: 312,
            mean_power: 352,
        }),
    },
    Branch {
        number: 565,
        sizes: Sizes {
            memory: 460,
            gpu_info: 524,
            name: 132,
            sample: 704,
            sample_load_at: 124,
        },
        page: Some(PageLayout {
            size: 448,
            clocks: 72,
            clock_stride: 4,
            throttle: 96,
            load: 112,
            load_width: 4,
            ecc: 160,
            power_limit: 280,
            temperature: 296,
            memory_temperature: None,
            row_remap: 312,
            mean_power: 352,
        }),
    },
    Branch {
        number: 570,
        sizes: Sizes {
            memory: 460,
            gpu_info: 524,
            name: 132,
            sample: 776,
            sample_load_at: 136,
        },
        page: Some(PageLayout {
            size: 464,
            clocks: 72,
            clock_stride: 4,
            throttle: 96,
            load: 112,
            load_width: 4,
            ecc: 160,
            power_limit: 280,
            temperature: 296,
            memory_temperature: Some(312),
            row_remap: 328,
            mean_power: 368,
        }),
    },
    Branch {
        number: 575,
        sizes: Sizes {
            memory: 460,
            gpu_info: 532,
            name: 132,
            sample: 776,
            sample_load_at: 136,
        },
        page: Some(PageLayout {
            size: 2464,
            clocks: 72,
            clock_stride: 4,
            throttle: 96,
            load: 1976,
            load_width: 4,
            ecc: 2024,
            power_limit: 2144,
            temperature: 2160,
            memory_temperature: Some(2176),
            row_remap: 2240,
            mean_power: 2280,
        }),
    },
    Branch {
        number: 580,
        sizes: Sizes {
            memory: 1028,
            gpu_info: 564,
            name: 132,
            sample: 776,
            sample_load_at: 136,
        },
        page: Some(PageLayout {
            size: 2600,
            clocks: 72,
            clock_stride: 4,
            throttle: 96,
            load: 1976,
            load_width: 4,
            ecc: 2024,
            power_limit: 2280,
            temperature: 2296,
            memory_temperature: Some(2312),
            row_remap: 2376,
            mean_power: 2416,
        }),
    },
    Branch {
        number: 590,
        sizes: Sizes {
            memory: 1028,
            gpu_info: 564,
            name: 132,
            sample: 776,
            sample_load_at: 136,
        },
        page: Some(PageLayout {
            size: 3144,
            clocks: 72,
            clock_stride: 8,
            throttle: 112,
            load: 1992,
            load_width: 4,
            ecc: 2040,
            power_limit: 2296,
            temperature: 2312,
            memory_temperature: Some(2328),
            row_remap: 2392,
            mean_power: 2432,
        }),
    },
    Branch {
        number: 595,
        sizes: Sizes {
            memory: 1028,
            gpu_info: 564,
            name: 68,
            sample: 776,
            sample_load_at: 136,
        },
        page: Some(PageLayout {
            size: 3144,
            clocks: 72,
            clock_stride: 8,
            throttle: 112,
            load: 1992,
            load_width: 4,
            ecc: 2040,
            power_limit: 2296,
            temperature: 2312,
            memory_temperature: Some(2328),
            row_remap: 2392,
            mean_power: 2432,
        }),
    },
];

pub fn page_layout(branch: u32, minor: u32) -> Option<PageLayout> {
    // The layout changed within a branch once: the beta of 550 still had that of 545.
    let number = if branch == 550 && minor <= 40 {
        545
    } else {
        branch
    };
    BRANCHES.iter().find(|row| row.number == number)?.page
}

/// The branch's own first, and then those of the others, nearest first.
pub fn sizes_to_try(branch: u32) -> impl Iterator<Item = Sizes> {
    let (older, newer) = BRANCHES.split_at(BRANCHES.partition_point(|row| row.number <= branch));
    older.iter().rev().chain(newer).map(|row| row.sizes)
}
