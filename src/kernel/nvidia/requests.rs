//! The requests of NVIDIA's kernel driver, as bytes. Each is defined in the headers of
//! NVIDIA/open-gpu-kernel-modules, whose name for it is given here. All numbers are little-endian.

use crate::text::clean_name;
use crate::units::{Bytes, Pid};

/// The `type` of every ioctl.
pub const MAGIC: u8 = b'F';

/// A structure of the driver's. A field beyond its end reads as 0.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Block(pub Vec<u8>);

impl Block {
    pub fn zeroed(size: usize) -> Block {
        Block(vec![0; size])
    }

    pub fn with(mut self, offset: usize, value: u32) -> Block {
        self.0[offset..offset + 4].copy_from_slice(&value.to_le_bytes());
        self
    }

    fn bytes_at<const LENGTH: usize>(&self, offset: usize) -> [u8; LENGTH] {
        let bytes = self.0.get(offset..).and_then(|rest| rest.first_chunk());
        bytes.copied().unwrap_or([0; LENGTH])
    }

    pub fn u8_at(&self, offset: usize) -> u8 {
        u8::from_le_bytes(self.bytes_at(offset))
    }

    pub fn u32_at(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.bytes_at(offset))
    }

    pub fn u64_at(&self, offset: usize) -> u64 {
        u64::from_le_bytes(self.bytes_at(offset))
    }

    /// At most `longest` bytes, up to a NUL. `None` if that is empty.
    pub fn text_at(&self, offset: usize, longest: usize) -> Option<String> {
        let rest = self.0.get(offset..)?.iter().take(longest);
        let text = Vec::from_iter(rest.copied().take_while(|&byte| byte != 0));
        (!text.is_empty()).then(|| clean_name(text))
    }

    /// `count` words from `offset` on, as far as they are there.
    pub fn words_at(&self, offset: usize, count: u32) -> Vec<u32> {
        let there = self.0.len().saturating_sub(offset) / 4;
        (0..there.min(count as usize))
            .map(|word| self.u32_at(offset + 4 * word))
            .collect()
    }
}

/// The ioctl itself succeeds when a request fails, so this tells (`nvstatuscodes.h`).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Status(pub u32);

impl Status {
    pub const OK: Status = Status(0);
    pub const GPU_IS_LOST: Status = Status(0x0f);
    pub const GPU_IN_RESET: Status = Status(0x10);
    pub const WRONG_SIZE: Status = Status(0x3a);
    pub const RESET_REQUIRED: Status = Status(0x62);
}

/// `NV_ESC_CHECK_VERSION_STR`, asking instead of checking.
pub mod version {
    use super::Block;

    pub const IOCTL: u8 = 210;

    pub fn request() -> Block {
        Block::zeroed(72).with(0, u32::from(b'2'))
    }

    pub fn answer(block: &Block) -> Option<String> {
        block.text_at(8, 64)
    }
}

/// `NV_ESC_CARD_INFO`.
pub mod cards {
    use super::Block;

    pub const IOCTL: u8 = 200;
    const MOST: usize = 32;
    const ROW: usize = 72;

    #[derive(Clone, Debug, PartialEq)]
    pub struct ListedCard {
        pub address: String,
        pub gpu_id: u32,
        pub minor: u32,
    }

    pub fn request() -> Block {
        Block::zeroed(MOST * ROW)
    }

    pub fn answer(block: &Block) -> Vec<ListedCard> {
        let card = |row: usize| ListedCard {
            address: format!(
                "{:04x}:{:02x}:{:02x}.{:x}",
                block.u32_at(row + 4),
                block.u8_at(row + 8),
                block.u8_at(row + 9),
                block.u8_at(row + 10)
            ),
            gpu_id: block.u32_at(row + 16),
            minor: block.u32_at(row + 56),
        };
        (0..MOST)
            .map(|position| position * ROW)
            .filter(|&row| block.u8_at(row) != 0)
            .map(card)
            .collect()
    }
}

/// `NV_ESC_REGISTER_FD`, sent to a card's node with the control node's descriptor.
pub const REGISTER_DESCRIPTOR: u8 = 201;

/// Names an object that a client has allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Object {
    pub client: u32,
    pub handle: u32,
}

/// `NV_ESC_RM_ALLOC` and `NV_ESC_RM_CONTROL` share this much of their layout.
pub mod call {
    use super::{Block, Object, Status};

    pub const ALLOCATE: u8 = 0x2b;
    pub const CONTROL: u8 = 0x2a;
    /// Where the address and the length of the parameters go.
    pub const POINTER_AT: usize = 16;
    pub const LENGTH_AT: usize = 24;

    /// With `handle` 0 the driver chooses one.
    pub fn allocation(parent: Object, handle: u32, class: u32, parameters: &Block) -> Block {
        header(parent, parameters).with(8, handle).with(12, class)
    }

    pub fn control(object: Object, command: u32, parameters: &Block) -> Block {
        header(object, parameters).with(8, command)
    }

    fn header(object: Object, parameters: &Block) -> Block {
        Block::zeroed(32)
            .with(0, object.client)
            .with(4, object.handle)
            .with(LENGTH_AT, parameters.0.len() as u32)
    }

    pub fn new_handle(block: &Block) -> u32 {
        block.u32_at(8)
    }

    pub fn status(block: &Block) -> Status {
        Status(block.u32_at(28))
    }
}

/// `NV_ESC_RM_MAP_MEMORY`. Afterwards, mapping `descriptor` gives the memory.
pub mod map {
    use super::{Block, Object, Status};

    pub const IOCTL: u8 = 0x4e;
    const READ_ONLY: u32 = 1;

    pub fn request(device: Object, memory: Object, length: usize, descriptor: u32) -> Block {
        Block::zeroed(56)
            .with(0, device.client)
            .with(4, device.handle)
            .with(8, memory.handle)
            .with(24, length as u32)
            .with(44, READ_ONLY)
            .with(48, descriptor)
    }

    pub fn status(block: &Block) -> Status {
        Status(block.u32_at(40))
    }
}

/// A class of object, with the parameters of its allocation.
pub struct Allocation {
    pub class: u32,
    pub parameters: Block,
}

impl Allocation {
    /// `NV01_ROOT`.
    pub fn client() -> Allocation {
        Allocation {
            class: 0,
            parameters: Block::default(),
        }
    }

    /// `NV01_DEVICE_0`. The instance need not equal the minor number.
    pub fn device(instance: u32, client: Object) -> Allocation {
        Allocation {
            class: 0x80,
            parameters: Block::zeroed(56).with(0, instance).with(4, client.handle),
        }
    }

    /// `NV20_SUBDEVICE_0`.
    pub fn subdevice() -> Allocation {
        Allocation {
            class: 0x2080,
            parameters: Block::zeroed(4),
        }
    }

    /// `RM_USER_SHARED_DATA`, polled for clocks, load, memory health, power and temperature.
    pub fn shared_page() -> Allocation {
        Allocation {
            class: 0xde,
            parameters: Block::zeroed(8).with(0, 0x1f),
        }
    }

    /// `AMPERE_SMC_MONITOR_SESSION`, which lets a client see into every MIG instance.
    pub fn mig_monitor(capability: u32) -> Allocation {
        Allocation {
            class: 0xc640,
            parameters: Block::zeroed(8).with(0, capability),
        }
    }

    /// `AMPERE_SMC_PARTITION_REF`, after which a client sees only that instance.
    pub fn mig_instance(capability: u32, id: u32) -> Allocation {
        Allocation {
            class: 0xc637,
            parameters: Block::zeroed(16).with(0, capability).with(8, id),
        }
    }
}

/// A control, with its parameters.
pub struct Control {
    pub command: u32,
    pub parameters: Block,
}

fn control(command: u32, parameters: Block) -> Control {
    Control {
        command,
        parameters,
    }
}

/// `NV0000_CTRL_CMD_GPU_GET_ATTACHED_IDS`, on the client.
pub fn started_ids() -> Control {
    control(0x201, Block::zeroed(128))
}

pub fn read_started_ids(block: &Block) -> Vec<u32> {
    block
        .words_at(0, 32)
        .into_iter()
        .take_while(|&id| id != u32::MAX)
        .collect()
}

/// `NV0000_CTRL_CMD_GPU_GET_ID_INFO_V2`, on the client.
pub fn device_instance(gpu_id: u32) -> Control {
    control(0x205, Block::zeroed(32).with(0, gpu_id))
}

pub fn read_device_instance(block: &Block) -> u32 {
    block.u32_at(8)
}

/// `NV0080_CTRL_CMD_GPU_GET_CLASSLIST`, on the device. Without a list, it gives the count.
pub fn classes(count: u32) -> Control {
    control(0x0080_0201, Block::zeroed(16).with(0, count))
}

/// Where the address of the list goes.
pub const CLASS_LIST_AT: usize = 8;
/// `MPS_COMPUTE`.
const MPS_CLASS: u32 = 0x900e;

/// The kind of work by which the driver lists processes.
#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    Compute,
    Graphics,
}

/// What a process does that has an object of this class.
pub fn workload_of(class: u32) -> Option<Workload> {
    // The classes of the engines end alike in every generation from Kepler on.
    const KEPLER: u32 = 0xa000;
    match class & 0xff {
        _ if class == MPS_CLASS => Some(Workload::Compute),
        0xc0 if class >= KEPLER => Some(Workload::Compute),
        0x97 if class >= KEPLER => Some(Workload::Graphics),
        _ => None,
    }
}

// The controls from here on go to the subdevice.

/// `NV2080_CTRL_CMD_FB_GET_INFO_V2`, for the total, the heap's size and its free part.
pub fn memory(size: usize) -> Control {
    control(
        0x2080_1303,
        Block::zeroed(size)
            .with(0, 3)
            .with(4, 0x08)
            .with(12, 0x09)
            .with(20, 0x16),
    )
}

/// A card's memory.
#[derive(Clone, Copy)]
pub struct Memory {
    pub total: Bytes,
    pub used: Bytes,
    pub free: Bytes,
}

/// `None` for a GPU that has no memory of its own.
pub fn read_memory(block: &Block) -> Option<Memory> {
    let size_at = |offset| Bytes::kib(block.u32_at(offset).into());
    let memory = Memory {
        total: size_at(8),
        used: size_at(16) - size_at(24),
        free: size_at(24),
    };
    (memory.total > Bytes::ZERO).then_some(memory)
}

/// `NV2080_CTRL_CMD_GPU_GET_GID_INFO`.
pub fn uuid() -> Control {
    control(0x2080_014a, Block::zeroed(268))
}

pub fn read_uuid(block: &Block) -> Option<String> {
    block.text_at(12, 256)
}

/// `NV2080_CTRL_CMD_GPU_GET_NAME_STRING`.
pub fn name(size: usize) -> Control {
    control(0x2080_0110, Block::zeroed(size))
}

pub fn read_name(block: &Block) -> Option<String> {
    block.text_at(4, 64)
}

/// `NV2080_CTRL_CMD_GPU_GET_RECOVERY_ACTION`. The answer is the first word.
pub fn recovery_action() -> Control {
    control(0x2080_01b2, Block::zeroed(4))
}

pub const FIRST_BRANCH_WITH_RECOVERY_ACTION: u32 = 565;

/// `NV2080_CTRL_CMD_GPU_GET_INFO_V2`, for `GPU_SMC_MODE`.
pub fn mig_mode(size: usize) -> Control {
    control(0x2080_0102, Block::zeroed(size).with(0, 1).with(4, 0x2a))
}

/// `None` for a card that cannot be split. A change is pending until the next reset.
pub fn read_mig_mode(block: &Block) -> Option<bool> {
    const ENABLED: u32 = 1;
    const DISABLED: u32 = 2;
    const ENABLE_PENDING: u32 = 3;
    const DISABLE_PENDING: u32 = 4;
    match block.u32_at(8) {
        ENABLED | DISABLE_PENDING => Some(true),
        DISABLED | ENABLE_PENDING => Some(false),
        _ => None,
    }
}

/// `NV2080_CTRL_CMD_GPU_GET_ACTIVE_PARTITION_IDS`.
pub fn mig_instances() -> Control {
    control(0x2080_018b, Block::zeroed(40))
}

pub fn read_mig_instances(block: &Block) -> Vec<u32> {
    block.words_at(0, block.u32_at(36).min(9))
}

const MAX_COMPUTE_INSTANCES: usize = 8;
const MIG_UUID_LENGTH: usize = 41;
const MIG_UUIDS_AT: usize = 4 + 4 * MAX_COMPUTE_INSTANCES;

/// `NVC637_CTRL_EXEC_PARTITIONS_GET_ACTIVE_IDS`, on a MIG instance.
pub fn mig_uuids() -> Control {
    control(
        0xc637_0104,
        Block::zeroed(MIG_UUIDS_AT + MAX_COMPUTE_INSTANCES * MIG_UUID_LENGTH),
    )
}

/// One for each of its compute instances.
pub fn read_mig_uuids(block: &Block) -> Vec<String> {
    let count = (block.u32_at(0) as usize).min(MAX_COMPUTE_INSTANCES);
    (0..count)
        .filter_map(|position| {
            block.text_at(MIG_UUIDS_AT + position * MIG_UUID_LENGTH, MIG_UUID_LENGTH)
        })
        .collect()
}

/// `NV2080_CTRL_CMD_GPU_GET_PIDS`: who has an object of this class.
pub fn pids(class: u32) -> Control {
    control(0x2080_018d, Block::zeroed(3812).with(4, class))
}

pub fn read_pids(block: &Block) -> Vec<Pid> {
    block.words_at(12, block.u32_at(8))
}

pub const MAX_PIDS_IN_A_REQUEST: usize = 200;
const PID_ROW: usize = 72;

fn pid_row_at(position: usize) -> usize {
    8 + position * PID_ROW
}

/// `NV2080_CTRL_CMD_GPU_GET_PID_INFO`.
pub fn pid_memory(pids: &[Pid]) -> Control {
    let mut block = Block::zeroed(pid_row_at(MAX_PIDS_IN_A_REQUEST)).with(0, pids.len() as u32);
    for (position, &pid) in pids.iter().enumerate() {
        block = block.with(pid_row_at(position), pid);
    }
    control(0x2080_018e, block)
}

/// One process's memory on a card.
pub struct PidMemory {
    pub memory: Bytes,
    pub mig_instance: Option<u32>,
}

/// Of the PID at that position in the request.
pub fn read_pid_memory(block: &Block, position: usize) -> Option<PidMemory> {
    let row = pid_row_at(position);
    // Shared memory counts for the process that owns it, and not for those that borrow it.
    let private = Bytes(block.u64_at(row + 16));
    let shared_and_owned = Bytes(block.u64_at(row + 24));
    (Status(block.u32_at(row + 8)) == Status::OK).then(|| PidMemory {
        memory: private + shared_and_owned,
        mig_instance: Some(block.u32_at(row + 68)).filter(|&id| id != u32::MAX),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_answer_is_survived() {
        let valid = [
            memory(444).parameters.0,
            pid_memory(&[1, 2]).parameters.0[..200].to_vec(),
            vec![0xff; 400],
        ];
        crate::fuzz::check(&valid, |bytes| {
            let block = Block(bytes.to_vec());
            read_memory(&block);
            read_pid_memory(&block, 1);
            read_mig_mode(&block);
            (
                version::answer(&block),
                cards::answer(&block),
                read_started_ids(&block),
                read_uuid(&block),
                read_name(&block),
                read_mig_instances(&block),
                read_mig_uuids(&block),
                read_pids(&block),
            )
        });
    }
}
