//! Calls into a driver, made so that a lane which hangs in one is noticed.

use super::descriptors::DeviceNumber;
use super::device_file::{Buffer, DeviceFile, Mapping};
use super::reader::{LockGroup, ReadError, Reader};
use rustix::fs::OFlags;
use rustix::io::Errno;

/// Why a call into a driver gave no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallError {
    /// There is no such node, or it is not that device.
    NoNode,
    /// By the node's permissions, or by a device cgroup.
    Denied,
    /// It was not made, because another thread is stuck in a call under the same name.
    Skipped,
    /// The driver's own word that the device does not work.
    InputOutput,
    Other(Errno),
}

impl From<Errno> for CallError {
    fn from(errno: Errno) -> CallError {
        match errno {
            Errno::NOENT | Errno::NOTDIR | Errno::NODEV | Errno::NXIO => CallError::NoNode,
            Errno::ACCESS | Errno::PERM => CallError::Denied,
            Errno::IO => CallError::InputOutput,
            errno => CallError::Other(errno),
        }
    }
}

/// A character device, which is opened only if it has this number.
pub struct Node {
    /// Under the root.
    pub path: String,
    pub number: DeviceNumber,
    pub is_writable: bool,
}

/// A conversation with a driver. What it opens and maps lasts as long as it does.
pub trait DriverCalls {
    /// Returns the descriptor.
    fn open(&mut self, node: &Node) -> Result<u32, CallError>;

    /// Sends a read-write ioctl, whose argument is the first buffer.
    fn request(
        &mut self,
        descriptor: u32,
        magic: u8,
        number: u8,
        buffers: &mut [Buffer<'_>],
    ) -> Result<(), CallError>;

    fn map(&mut self, descriptor: u32, length: usize) -> Result<(), CallError>;

    /// What the mapping holds just now.
    fn copy_mapping(&self) -> Vec<u8>;

    /// One of the driver's small files. Empty if it cannot be read.
    fn read_file(&mut self, path: &str) -> Vec<u8>;
}

/// The calls that concern one device.
pub struct DeviceCalls<'a> {
    reader: &'a mut Reader,
    /// The path under the root that a hang in any of them is blamed on.
    blamed: &'a str,
    files: Vec<DeviceFile>,
    mapping: Option<Mapping>,
}

/// What a conversation has left open.
pub struct OpenDevice {
    mapping: Option<Mapping>,
    files: Vec<DeviceFile>,
}

impl OpenDevice {
    /// This makes no call, so it cannot hang.
    pub fn copy_mapping(&self) -> Vec<u8> {
        self.mapping.as_ref().map(Mapping::copy).unwrap_or_default()
    }
}

impl<'a> DeviceCalls<'a> {
    pub fn new(reader: &'a mut Reader, blamed: &'a str) -> DeviceCalls<'a> {
        DeviceCalls {
            reader,
            blamed,
            files: Vec::new(),
            mapping: None,
        }
    }

    /// Ends the conversation, but leaves everything open.
    pub fn into_open_device(mut self) -> OpenDevice {
        OpenDevice {
            files: std::mem::take(&mut self.files),
            mapping: self.mapping.take(),
        }
    }

    /// Closing can hang as any call can, so this takes over what is to be closed.
    pub fn resume(reader: &'a mut Reader, blamed: &'a str, device: OpenDevice) -> DeviceCalls<'a> {
        DeviceCalls {
            reader,
            blamed,
            files: device.files,
            mapping: device.mapping,
        }
    }

    fn call<T>(
        &mut self,
        call: impl FnOnce(&Reader, &[DeviceFile]) -> Result<T, Errno>,
    ) -> Result<T, CallError> {
        let mut outcome = Err(CallError::Skipped);
        let watched = |reader: &mut Reader| {
            let result = call(reader, &self.files);
            let is_out_of_descriptors = matches!(result, Err(Errno::MFILE | Errno::NFILE));
            outcome = result.map_err(CallError::from);
            if is_out_of_descriptors {
                Err(ReadError::OutOfDescriptors)
            } else {
                Ok(())
            }
        };
        let _ = self
            .reader
            .in_group(LockGroup::of("driver", self.blamed), |reader| {
                reader.watched(self.blamed, "", watched)
            });
        outcome
    }
}

fn file_with(files: &[DeviceFile], descriptor: u32) -> Result<&DeviceFile, Errno> {
    files
        .iter()
        .find(|file| file.descriptor() == descriptor)
        .ok_or(Errno::BADF)
}

impl DriverCalls for DeviceCalls<'_> {
    fn open(&mut self, node: &Node) -> Result<u32, CallError> {
        let access = if node.is_writable {
            OFlags::RDWR
        } else {
            OFlags::RDONLY
        };
        let DeviceNumber { major, minor } = node.number;
        let file = DeviceFile(
            self.call(|reader, _| reader.root().open_device(&node.path, major, minor, access))?,
        );
        let descriptor = file.descriptor();
        self.files.push(file);
        Ok(descriptor)
    }

    fn request(
        &mut self,
        descriptor: u32,
        magic: u8,
        number: u8,
        buffers: &mut [Buffer<'_>],
    ) -> Result<(), CallError> {
        self.call(|_, files| file_with(files, descriptor)?.request(magic, number, buffers))
    }

    fn map(&mut self, descriptor: u32, length: usize) -> Result<(), CallError> {
        self.mapping = Some(self.call(|_, files| file_with(files, descriptor)?.map(length))?);
        Ok(())
    }

    fn copy_mapping(&self) -> Vec<u8> {
        self.mapping.as_ref().map(Mapping::copy).unwrap_or_default()
    }

    fn read_file(&mut self, path: &str) -> Vec<u8> {
        self.reader.bytes(path, "").unwrap_or_default().to_vec()
    }
}

impl Drop for DeviceCalls<'_> {
    /// Closing takes the driver's locks too. It happens even if the call is skipped.
    fn drop(&mut self) {
        let mapping = self.mapping.take();
        let files = std::mem::take(&mut self.files);
        let _ = self.call(|_, _| {
            drop(mapping);
            drop(files);
            Ok(())
        });
    }
}
