//! A driver's character device, and the requests that are sent to it.

use rustix::fd::{AsRawFd, OwnedFd};
use rustix::io::{Errno, Result};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use std::ffi::{c_int, c_void};
use std::sync::atomic::{Ordering, fence};

unsafe extern "C" {
    fn ioctl(descriptor: c_int, request: usize, ...) -> c_int;
}

/// An open character device.
pub(super) struct DeviceFile(pub(super) OwnedFd);

/// One structure of a request.
pub struct Buffer<'a> {
    pub bytes: &'a mut [u8],
    /// How it refers to the next buffer, if it does.
    pub link: Option<Link>,
}

/// Where a structure holds the address and the length of another. The request fills in both, so
/// that the driver is never told of more room than there is.
#[derive(Clone, Copy)]
pub struct Link {
    pub pointer_at: usize,
    /// The length is a 32-bit count of items of `item_bytes` each.
    pub length_at: usize,
    pub item_bytes: usize,
}

impl DeviceFile {
    pub fn descriptor(&self) -> u32 {
        self.0.as_raw_fd() as u32
    }

    pub(super) fn request(&self, magic: u8, number: u8, buffers: &mut [Buffer<'_>]) -> Result<()> {
        const READ_AND_WRITE: usize = 3 << 30;
        let mut next: *mut u8 = std::ptr::null_mut();
        let mut size = 0;
        for buffer in buffers.iter_mut().rev() {
            if let Some(link) = buffer.link {
                let address = next.expose_provenance() as u64;
                let length = (size / link.item_bytes) as u32;
                buffer.bytes[link.pointer_at..][..8].copy_from_slice(&address.to_le_bytes());
                buffer.bytes[link.length_at..][..4].copy_from_slice(&length.to_le_bytes());
            }
            size = buffer.bytes.len();
            next = if size == 0 {
                std::ptr::null_mut()
            } else {
                buffer.bytes.as_mut_ptr()
            };
        }
        // A larger size would run into the other fields of the request's number.
        if size >= 1 << 14 {
            return Err(Errno::INVAL);
        }
        let request = READ_AND_WRITE | size << 16 | usize::from(magic) << 8 | usize::from(number);
        // SAFETY: the driver writes only to the buffers, which are borrowed for the whole call.
        match unsafe { ioctl(self.0.as_raw_fd(), request, next) } {
            0.. => Ok(()),
            _ => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::IO)),
        }
    }

    /// Read-only, from the start.
    pub(super) fn map(&self, length: usize) -> Result<Mapping> {
        // SAFETY: the kernel chooses the place, so nothing else is replaced.
        let start = unsafe {
            mmap(
                std::ptr::null_mut(),
                length,
                ProtFlags::READ,
                MapFlags::SHARED,
                &self.0,
                0,
            )?
        };
        Ok(Mapping { start, length })
    }
}

/// Memory that a device writes to.
pub(super) struct Mapping {
    start: *mut c_void,
    length: usize,
}

// SAFETY: a mapping belongs to the whole process, and this is its only owner.
unsafe impl Send for Mapping {}

impl Mapping {
    /// What it holds just now, read in whole words from first to last.
    pub fn copy(&self) -> Vec<u8> {
        fence(Ordering::SeqCst);
        // SAFETY: a mapping starts at a page, and these words lie inside it.
        let word = |position| unsafe { self.start.cast::<u64>().add(position).read_volatile() };
        (0..self.length / 8)
            .flat_map(|position| word(position).to_ne_bytes())
            .collect()
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing refers to it any more.
        let _ = unsafe { munmap(self.start, self.length) };
    }
}
