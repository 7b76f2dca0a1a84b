//! A driver for tests. It keeps to the headers, and is strict about handles, order and sizes.

use crate::kernel::nvidia::branches::{self, Sizes};
use crate::kernel::nvidia::requests::Block;
use crate::os::clock;
use crate::os::device_calls::{CallError, DriverCalls, Node};
use crate::os::device_file::Buffer;
use std::collections::BTreeMap;

pub const GPU_ID: u32 = 0x1800;
pub const MINOR: u32 = 3;
pub const TRAINER: u32 = 100;
pub const DESKTOP: u32 = 200;
/// Unlike the minor number.
const DEVICE_INSTANCE: u32 = 1;
const CLASSES: [u32; 5] = [0x2080, 0xcbc0, 0xcb97, 0x900e, 0x90c0];
const BAD_ARGUMENT: u32 = 0x1f;
const NO_PERMISSION: u32 = 0x1b;
const WRONG_SIZE: u32 = 0x3a;
const UNSUPPORTED: u32 = 0x56;

/// Answers requests as NVIDIA's driver would.
#[derive(Default)]
pub struct FakeDriver {
    pub version: &'static str,
    /// The branch whose layouts it uses.
    pub layout_branch: u32,
    pub is_mig: bool,
    pub may_monitor: bool,
    pub trainers: u32,
    /// The PID in its samples of the load.
    pub sampled_pid: u32,
    pub open_error: Option<CallError>,
    /// The status of every control on the card.
    pub status: Option<u32>,
    pub opened: Vec<String>,
    pub controls: usize,
    objects: BTreeMap<u32, Allocated>,
    is_mapped: bool,
}

struct Allocated {
    client: u32,
    class: u32,
    instance: Option<u32>,
}

impl FakeDriver {
    pub fn new(version: &'static str) -> FakeDriver {
        let layout_branch = version[..3].parse().unwrap();
        FakeDriver {
            version,
            layout_branch,
            trainers: 1,
            sampled_pid: TRAINER,
            ..FakeDriver::default()
        }
    }

    fn sizes(&self) -> Sizes {
        branches::sizes_to_try(self.layout_branch).next().unwrap()
    }

    fn class_of(&self, client: u32, handle: u32) -> Option<u32> {
        self.objects
            .get(&handle)
            .filter(|object| object.client == client)
            .map(|object| object.class)
    }

    fn of_client(&self, client: u32, class: u32) -> Option<&Allocated> {
        self.objects
            .values()
            .find(|object| object.client == client && object.class == class)
    }

    fn allocate(&mut self, header: &mut Block, parameters: &Block) -> u32 {
        let mut client = header.u32_at(0);
        let mut handle = header.u32_at(8);
        let class = header.u32_at(12);
        let parent = self.class_of(client, header.u32_at(4));
        let is_valid = match class {
            0 => {
                handle = 0xc1d0_0000 + self.objects.len() as u32;
                client = handle;
                true
            }
            0x80 => {
                parent == Some(0)
                    && parameters.u32_at(0) == DEVICE_INSTANCE
                    && self.opened.contains(&format!("dev/nvidia{MINOR}"))
            }
            0x2080 => parent == Some(0x80),
            0xde | 0xc637 => parent == Some(0x2080),
            0xc640 => parent == Some(0),
            _ => false,
        };
        if !is_valid || self.objects.contains_key(&handle) {
            return BAD_ARGUMENT;
        }
        let instance = (class == 0xc637).then(|| parameters.u32_at(8));
        self.objects.insert(
            handle,
            Allocated {
                client,
                class,
                instance,
            },
        );
        put(header, 8, &[handle]);
        0
    }

    fn control(&mut self, header: &Block, block: &mut Block, list: Option<&mut Buffer<'_>>) -> u32 {
        self.controls += 1;
        let client = header.u32_at(0);
        let command = header.u32_at(8);
        if self.class_of(client, header.u32_at(4)) != Some(command >> 16) {
            return BAD_ARGUMENT;
        }
        if let Some(status) = self.status.filter(|_| command >> 16 != 0) {
            return status;
        }
        let sizes = self.sizes();
        let size = match command {
            0x201 => 128,
            0x205 => 32,
            0x0080_0201 => 16,
            0x2080_1303 => sizes.memory,
            0x2080_014a => 268,
            0x2080_0110 => sizes.name,
            0x2080_0102 => sizes.gpu_info,
            0x2080_01b2 => 4,
            0x2080_018b => 40,
            0x2080_018d => 3812,
            0x2080_018e => 14408,
            0x2080_2096 => 16 + 72 * sizes.sample,
            0xc637_0104 => 364,
            _ => return UNSUPPORTED,
        };
        assert_eq!(header.u32_at(24) as usize, block.0.len());
        if size != block.0.len() {
            return WRONG_SIZE;
        }
        if let Some(list) = list {
            list.bytes
                .copy_from_slice(&CLASSES.map(u32::to_le_bytes).concat());
        }
        self.answer(client, command, block)
    }

    fn answer(&self, client: u32, command: u32, block: &mut Block) -> u32 {
        let instance = self
            .of_client(client, 0xc637)
            .and_then(|object| object.instance);
        let is_blind =
            self.is_mig && instance.is_none() && self.of_client(client, 0xc640).is_none();
        let total_kib = if instance.is_some() { 4000 } else { 8000 };
        match command {
            0x201 => put(block, 0, &[GPU_ID, u32::MAX]),
            0x205 => put(block, 8, &[DEVICE_INSTANCE]),
            0x0080_0201 => put(block, 0, &[CLASSES.len() as u32]),
            0x2080_1303 => put(
                block,
                4,
                &[0x08, total_kib, 0x09, total_kib - 100, 0x16, 1000],
            ),
            0x2080_014a => put_text(block, 12, "GPU-fake"),
            0x2080_0110 => put_text(block, 4, "Fake \u{1b}H100"),
            0x2080_0102 => put(block, 8, &[if self.is_mig { 1 } else { 2 }]),
            0x2080_018b => put(block, 0, &[5, 6, 0, 0, 0, 0, 0, 0, 0, 2]),
            0xc637_0104 => {
                put(block, 0, &[1]);
                put_text(block, 36, "MIG-fake");
            }
            0x2080_018d | 0x2080_018e if is_blind => return NO_PERMISSION,
            0x2080_018d => {
                let pids = match block.u32_at(4) {
                    0xcbc0 => {
                        Vec::from_iter((0..self.trainers).map(|count| TRAINER + 1000 * count))
                    }
                    0xcb97 if instance.is_none() => vec![DESKTOP],
                    // Whoever merely has the card open.
                    0x2080 | 0x90c0 => vec![1],
                    _ => Vec::new(),
                };
                put(block, 8, &[pids.len() as u32]);
                put(block, 12, &pids);
            }
            0x2080_018e => {
                for row in (0..block.u32_at(0) as usize).map(|position| 8 + 72 * position) {
                    let pid = block.u32_at(row);
                    put(block, row + 16, &[pid, 0, 7, 0, 50_000]);
                    put(block, row + 68, &[if self.is_mig { 5 } else { u32::MAX }]);
                }
            }
            0x2080_2096 => {
                put(block, 8, &[1, 0, 1]);
                put(
                    block,
                    16 + self.sizes().sample_load_at,
                    &[4000, 0, self.sampled_pid],
                );
            }
            _ => {}
        }
        0
    }
}

fn put(block: &mut Block, offset: usize, words: &[u32]) {
    for (position, &word) in words.iter().enumerate() {
        *block = std::mem::take(block).with(offset + 4 * position, word);
    }
}

fn put_text(block: &mut Block, offset: usize, text: &str) {
    block.0[offset..][..text.len()].copy_from_slice(text.as_bytes());
}

impl DriverCalls for FakeDriver {
    fn open(&mut self, node: &Node) -> Result<u32, CallError> {
        if let Some(error) = self.open_error.filter(|_| node.number.minor == MINOR) {
            return Err(error);
        }
        self.opened.push(node.path.clone());
        Ok(self.opened.len() as u32)
    }

    fn request(
        &mut self,
        _descriptor: u32,
        magic: u8,
        number: u8,
        buffers: &mut [Buffer<'_>],
    ) -> Result<(), CallError> {
        assert_eq!(magic, b'F');
        let (first, rest) = buffers.split_first_mut().unwrap();
        let mut header = Block(first.bytes.to_vec());
        match (number, header.0.len(), rest) {
            (210, 72, []) => put_text(&mut header, 8, self.version),
            (200, 2304, []) => {
                put(&mut header, 0, &[1, 0, 0x18, 0, GPU_ID]);
                put(&mut header, 56, &[MINOR]);
            }
            (201, 4, []) => {}
            (0x4e, 56, []) => {
                self.is_mapped = self.class_of(header.u32_at(0), header.u32_at(8)) == Some(0xde)
            }
            (0x2b, 32, [parameters]) => {
                let status = self.allocate(&mut header, &Block(parameters.bytes.to_vec()));
                put(&mut header, 28, &[status]);
            }
            (0x2a, 32, [parameters, list @ ..]) => {
                let mut block = Block(parameters.bytes.to_vec());
                let status = self.control(&header, &mut block, list.first_mut());
                parameters.bytes.copy_from_slice(&block.0);
                put(&mut header, 28, &[status]);
            }
            (number, size, _) => panic!("ioctl {number} of {size} bytes"),
        }
        first.bytes.copy_from_slice(&header.0);
        Ok(())
    }

    fn map(&mut self, _descriptor: u32, _length: usize) -> Result<(), CallError> {
        assert!(self.is_mapped);
        Ok(())
    }

    fn copy_mapping(&self) -> Vec<u8> {
        let layout = branches::page_layout(self.layout_branch, 100).unwrap();
        let now = clock::unix_seconds() as u64 * 1_000_000_000;
        let mut page = Block::zeroed(layout.size);
        for (block, value) in [
            (layout.clocks, 1755),
            (layout.load, 87),
            (layout.temperature, 61 << 8),
        ] {
            put(&mut page, block, &[now as u32, (now >> 32) as u32, value]);
        }
        page.0
    }

    fn read_file(&mut self, path: &str) -> Vec<u8> {
        match path.strip_prefix("proc/driver/nvidia/capabilities/") {
            None => "237 nvidia-caps\n",
            Some("mig/monitor") if self.may_monitor => "DeviceFileMinor: 2\n",
            Some("gpu3/mig/gi5/access") => "DeviceFileMinor: 12\n",
            Some(_) => "",
        }
        .into()
    }
}
