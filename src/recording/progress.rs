//! How far a long read has got.

/// Gets the bytes read so far, and the bytes there are.
pub type OnProgress<'a> = &'a mut dyn FnMut(u64, u64);
