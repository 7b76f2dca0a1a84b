//! The objects and controls of NVIDIA's driver, over one opening of its control node.

use crate::collect::drivers::nvidia::card;
use crate::kernel::nvidia::branches::{self, Sizes};
use crate::kernel::nvidia::procfs::Release;
use crate::kernel::nvidia::requests::{
    self, Allocation, Block, Control, MAGIC, Memory, Object, Status, call,
};
use crate::os::device_calls::{CallError, DriverCalls, Node};
use crate::os::device_file::{Buffer, Link};
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

/// The driver copies as much of an allocation's parameters as its own release defines, whatever
/// size is stated. No class that is used here comes near this.
const PADDED_ALLOCATION: usize = 256;
/// Outside the ranges in which the driver chooses handles itself.
const FIRST_HANDLE: u32 = 0x6770_0000;
const MAX_CLASSES: u32 = 1024;

/// Why the driver did not answer a request.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    Call(CallError),
    Status(Status),
}

impl From<CallError> for Refusal {
    fn from(error: CallError) -> Refusal {
        Refusal::Call(error)
    }
}

/// One client of the driver.
pub struct Session<'a> {
    pub calls: &'a mut dyn DriverCalls,
    /// The descriptor of the control node.
    pub control_node: u32,
    /// The first refusal that says that the card is broken or stuck. Nothing is sent after it.
    pub breakdown: Option<Refusal>,
    /// Some request was answered with the word that the card needs a reset.
    pub needs_reset: bool,
}

impl<'a> Session<'a> {
    pub fn open(calls: &'a mut dyn DriverCalls) -> Result<Session<'a>, CallError> {
        let control_node = calls.open(&card::node(card::CONTROL_MINOR))?;
        Ok(Session {
            calls,
            control_node,
            breakdown: None,
            needs_reset: false,
        })
    }

    /// An ioctl whose argument is all that there is to it.
    pub fn ask(
        &mut self,
        descriptor: u32,
        number: u8,
        mut argument: Block,
    ) -> Result<Block, CallError> {
        let buffer = Buffer {
            bytes: &mut argument.0,
            link: None,
        };
        self.calls
            .request(descriptor, MAGIC, number, &mut [buffer])?;
        Ok(argument)
    }

    /// Opens a card's node, without which its objects are refused.
    pub fn open_card(&mut self, node: &Node) -> Result<(), CallError> {
        let descriptor = self.calls.open(node)?;
        let argument = Block::zeroed(4).with(0, self.control_node);
        self.ask(descriptor, requests::REGISTER_DESCRIPTOR, argument)
            .map(drop)
    }

    pub fn new_client(&mut self) -> Result<Object, Refusal> {
        let handle = self.allocate_as(Object::default(), 0, Allocation::client())?;
        Ok(Object {
            client: handle,
            handle,
        })
    }

    pub fn allocate(&mut self, parent: Object, allocation: Allocation) -> Result<Object, Refusal> {
        static ALLOCATED: AtomicU16 = AtomicU16::new(0);
        let wanted = FIRST_HANDLE + u32::from(ALLOCATED.fetch_add(1, Relaxed));
        let handle = self.allocate_as(parent, wanted, allocation)?;
        Ok(Object { handle, ..parent })
    }

    fn allocate_as(
        &mut self,
        parent: Object,
        handle: u32,
        allocation: Allocation,
    ) -> Result<u32, Refusal> {
        let Allocation {
            class,
            mut parameters,
        } = allocation;
        let header = call::allocation(parent, handle, class, &parameters);
        if !parameters.0.is_empty() {
            parameters.0.resize(PADDED_ALLOCATION, 0);
        }
        let header = self.send(call::ALLOCATE, header, &mut parameters, None)?;
        Ok(call::new_handle(&header))
    }

    /// Returns the parameters as the driver has filled them.
    pub fn control(&mut self, object: Object, control: Control) -> Result<Block, Refusal> {
        self.control_with(object, control, None)
    }

    /// For a control whose size differs between branches. Also returns the sizes that were
    /// accepted.
    pub fn sized_control(
        &mut self,
        object: Object,
        branch: u32,
        control: fn(Sizes) -> Control,
    ) -> Result<(Block, Sizes), Refusal> {
        const WRONG_SIZE: Refusal = Refusal::Status(Status::WRONG_SIZE);
        let mut tried = Vec::new();
        for sizes in branches::sizes_to_try(branch) {
            let control = control(sizes);
            let size = control.parameters.0.len();
            if tried.contains(&size) {
                continue;
            }
            tried.push(size);
            match self.control(object, control) {
                Err(WRONG_SIZE) => {}
                answer => return Ok((answer?, sizes)),
            }
        }
        Err(WRONG_SIZE)
    }

    /// The classes of the objects that can be allocated on a card.
    pub fn classes(&mut self, device: Object) -> Result<Vec<u32>, Refusal> {
        let count = self
            .control(device, requests::classes(0))?
            .u32_at(0)
            .min(MAX_CLASSES);
        let mut list = Block::zeroed(4 * count as usize);
        self.control_with(device, requests::classes(count), Some(&mut list))?;
        Ok(list.words_at(0, count))
    }

    fn control_with(
        &mut self,
        object: Object,
        control: Control,
        class_list: Option<&mut Block>,
    ) -> Result<Block, Refusal> {
        let Control {
            command,
            mut parameters,
        } = control;
        let header = call::control(object, command, &parameters);
        self.send(call::CONTROL, header, &mut parameters, class_list)?;
        Ok(parameters)
    }

    fn send(
        &mut self,
        number: u8,
        mut header: Block,
        parameters: &mut Block,
        class_list: Option<&mut Block>,
    ) -> Result<Block, Refusal> {
        if let Some(refusal) = self.breakdown {
            return Err(refusal);
        }
        let mut buffers = vec![
            Buffer {
                bytes: &mut header.0,
                link: Some(Link {
                    pointer_at: call::POINTER_AT,
                    length_at: call::LENGTH_AT,
                    item_bytes: 1,
                }),
            },
            Buffer {
                bytes: &mut parameters.0,
                link: class_list.is_some().then_some(Link {
                    pointer_at: requests::CLASS_LIST_AT,
                    length_at: 0,
                    item_bytes: 4,
                }),
            },
        ];
        if let Some(list) = class_list {
            buffers.push(Buffer {
                bytes: &mut list.0,
                link: None,
            });
        }
        let refusal = match self
            .calls
            .request(self.control_node, MAGIC, number, &mut buffers)
        {
            Ok(()) if call::status(&header) == Status::OK => return Ok(header),
            Ok(()) => Refusal::Status(call::status(&header)),
            Err(error) => Refusal::Call(error),
        };
        match refusal {
            Refusal::Status(Status::RESET_REQUIRED) => self.needs_reset = true,
            Refusal::Status(Status::GPU_IS_LOST | Status::GPU_IN_RESET)
            | Refusal::Call(CallError::Skipped | CallError::InputOutput) => {
                self.breakdown = Some(refusal)
            }
            _ => {}
        }
        Err(refusal)
    }
}

/// The objects through which one client sees a card.
#[derive(Clone, Copy)]
pub struct View {
    pub client: Object,
    pub device: Object,
    pub subdevice: Object,
}

impl View {
    pub fn open(session: &mut Session<'_>, gpu_id: u32) -> Result<View, Refusal> {
        let client = session.new_client()?;
        let answer = session.control(client, requests::device_instance(gpu_id))?;
        let instance = requests::read_device_instance(&answer);
        let device = session.allocate(client, Allocation::device(instance, client))?;
        let subdevice = session.allocate(device, Allocation::subdevice())?;
        Ok(View {
            client,
            device,
            subdevice,
        })
    }

    pub fn memory(self, session: &mut Session<'_>, release: Release) -> Option<Memory> {
        let (block, _) = session
            .sized_control(self.subdevice, release.branch, |sizes| {
                requests::memory(sizes.memory)
            })
            .ok()?;
        requests::read_memory(&block)
    }
}
