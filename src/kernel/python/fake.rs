//! The memory of a small Python process, for tests. `tests/system` reads real ones.

use super::layout::{Layout, TABLE_COOKIE, TablePositions, Version};
use super::{Memory, TID_IN_PTHREAD};

pub const BASE: u64 = 0x40_0000;

/// Bytes that lie at [`BASE`].
pub struct Image<'a>(pub &'a [u8]);

impl Memory for Image<'_> {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()> {
        let bytes = self.0.get(address.checked_sub(BASE)? as usize..)?;
        buffer.copy_from_slice(bytes.get(..buffer.len())?);
        Some(())
    }
}

struct Heap(Vec<u8>);

impl Heap {
    fn add(&mut self, size: usize, fields: &[(u64, u64)]) -> u64 {
        let address = BASE + self.0.len() as u64;
        self.0.resize(self.0.len() + size, 0);
        for &(offset, value) in fields {
            self.put(address + offset, &value.to_le_bytes());
        }
        address
    }

    fn put(&mut self, address: u64, bytes: &[u8]) {
        self.0[(address - BASE) as usize..][..bytes.len()].copy_from_slice(bytes);
    }

    fn add_text(&mut self, layout: &Layout, text: &str) -> u64 {
        let latin = Vec::from_iter(text.chars().map(|character| character as u8));
        let (state, start) = if text.is_ascii() {
            (25, layout.ascii_data)
        } else {
            (9, layout.other_text_data)
        };
        let address = self.add(
            96,
            &[
                (layout.text_length, latin.len() as u64),
                (layout.text_state, state << 2),
            ],
        );
        self.put(address + start, &latin);
        address
    }

    /// The frame is one line after the first of its code.
    fn add_frame(
        &mut self,
        layout: &Layout,
        function: &str,
        first_line: u64,
        previous: u64,
    ) -> u64 {
        let (entries, position) = match layout.version.0 {
            9 => (0x0102, Some(2)),
            10 => (0x0108, Some(1)),
            _ => (0xdb, None),
        };
        let table = self.add(
            48,
            &[(layout.bytes_length, 2), (layout.bytes_data, entries)],
        );
        let file = self.add_text(layout, "/src/a.py");
        let function = self.add_text(layout, function);
        let code = self.add(
            200,
            &[
                (layout.first_line, first_line),
                (layout.file, file),
                (layout.function, function),
                (layout.line_table, table),
            ],
        );
        let instruction = position.unwrap_or(code + layout.instructions + 2);
        self.add(
            120,
            &[
                (layout.previous_frame, previous),
                (layout.code, code),
                (layout.instruction, instruction),
            ],
        )
    }

    /// Makes the first page an ELF file with one bucket of symbols.
    fn export(&mut self, symbols: &[(&str, u64)]) {
        let names = self.add(64, &[]);
        let table = self.add(24 * 3, &[]);
        let hash = self.add(32, &[(0, 1 | 3 << 32), (8, 1), (16, 2)]);
        for (number, (name, address)) in (1..).zip(symbols) {
            let start = (number - 1) * 32;
            self.put(names + start, name.as_bytes());
            self.put(table + 24 * number, &(start | 1 << 48).to_le_bytes());
            self.put(table + 24 * number + 8, &(address - BASE).to_le_bytes());
        }
        let dynamic = self.add(
            64,
            &[
                (0, 4),
                (8, hash),
                (16, 5),
                (24, names - BASE),
                (32, 6),
                (40, table),
            ],
        );
        self.put(BASE, b"\x7fELF\x02\x01");
        for (offset, value) in [(32, 64), (56, 2), (64, 1), (120, 2), (136, dynamic - BASE)] {
            self.put(BASE + offset, &u64::to_le_bytes(value));
        }
    }
}

fn publish_offsets(heap: &mut Heap, version: Version, runtime: u64) {
    let TablePositions {
        thread,
        native_thread_id,
        frame,
        code,
        bytes,
    } = TablePositions::of(version);
    heap.put(runtime, &TABLE_COOKIE);
    for (position, offsets) in [
        (5, &[800u64, 0, 0, 0, 16][..]),
        (thread, &[200, 0, 8, 0, 72]),
        (native_thread_id, &[160]),
        (frame, &[80, 8, 0, 56, 72, 70]),
        (code, &[200, 112, 120, 128, 136, 68, 0, 0, 0, 192]),
        (bytes, &[40, 16, 32, 64, 32, 16, 40]),
    ] {
        heap.put(
            runtime + 8 * position,
            &Vec::from_iter(offsets.iter().flat_map(|offset| offset.to_le_bytes())),
        );
    }
}

/// One thread with the id 7, in a function that the module has called.
pub fn python(minor: u8) -> Vec<u8> {
    let mut heap = Heap(vec![0; 176]);
    let runtime = heap.add(808, &[]);
    let version = heap.add(8, &[(0, 3 << 24 | u64::from(minor) << 16)]);
    let name = match minor {
        8 => "Py_Initialize",
        9 => "PyThreadState_GetID",
        10 => "Py_NewRef",
        _ => "Py_Version",
    };
    heap.export(&[("_PyRuntime", runtime), (name, version)]);
    if minor >= 13 {
        publish_offsets(&mut heap, Version(minor), runtime);
    }
    let Some(layout) = Layout::of(Version(minor), &Image(&heap.0), runtime) else {
        return heap.0;
    };
    let module = heap.add_frame(&layout, "<module>", 2, 0);
    let mut frame = heap.add_frame(&layout, "wärte\x1b[2J", 11, module);
    if let Some(offset) = layout.frame_in_c_frame {
        frame = heap.add(16, &[(offset, frame)]);
    }
    let id = if minor < 11 {
        heap.add(728, &[(TID_IN_PTHREAD[0], 7)])
    } else {
        7
    };
    let thread = heap.add(
        200,
        &[(layout.thread_id, id), (layout.current_frame, frame)],
    );
    let interpreter = heap.add(80, &[(layout.first_thread, thread)]);
    heap.put(
        runtime + layout.first_interpreter,
        &interpreter.to_le_bytes(),
    );
    heap.0
}
