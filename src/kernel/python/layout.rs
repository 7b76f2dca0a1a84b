//! Where each minor version of CPython keeps what a stack is read from, on any 64-bit machine.
//!
//! The offsets up to 3.12 are those of its headers. From 3.13 on, the runtime begins with a table
//! of them (`_Py_DebugOffsets`), and the headers say only where in that table each one stands.

use super::Memory;

/// The minor version of Python 3.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub struct Version(pub u8);

impl Version {
    pub fn has_native_thread_ids(self) -> bool {
        self >= Version(11)
    }
}

/// Offsets in bytes, each within the structure that the field before it leads to.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    pub version: Version,
    pub first_interpreter: u64,
    pub next_interpreter: u64,
    pub first_thread: u64,
    pub next_thread: u64,
    /// The kernel's id, or before 3.11 the C library's record.
    pub thread_id: u64,
    pub current_frame: u64,
    /// In 3.11 and 3.12, `current_frame` leads to a record on the C stack, which leads to the
    /// frame.
    pub frame_in_c_frame: Option<u64>,
    pub previous_frame: u64,
    pub code: u64,
    /// Since 3.11 an address. Before, it is a 32-bit position in the code.
    pub instruction: u64,
    pub owner: Option<u64>,
    pub file: u64,
    /// Its name, which since 3.11 includes its class.
    pub function: u64,
    pub first_line: u64,
    pub line_table: u64,
    pub instructions: u64,
    pub code_copies: Option<CodeCopies>,
    pub bytes_length: u64,
    pub bytes_data: u64,
    pub text_length: u64,
    pub text_state: u64,
    /// The bits of a string's state that come before its width.
    pub text_state_shift: u32,
    pub ascii_data: u64,
    pub other_text_data: u64,
}

/// Without the GIL, each thread may run a copy of its own of a code object's instructions.
#[derive(Clone, Copy)]
pub struct CodeCopies {
    pub index_in_frame: u64,
    list_in_code: u64,
}

/// Positions in the table of offsets, in words, of the sections that move between versions.
pub struct TablePositions {
    pub thread: u64,
    pub native_thread_id: u64,
    pub frame: u64,
    pub code: u64,
    pub bytes: u64,
}

impl TablePositions {
    /// A later version is tried with the newest that is known.
    pub fn of(version: Version) -> TablePositions {
        let [thread, native_thread_id, frame, code, bytes] = match version.0 {
            13 => [19, 25, 28, 34, 64],
            14 => [22, 28, 31, 39, 74],
            _ => [22, 31, 39, 47, 86],
        };
        TablePositions {
            thread,
            native_thread_id,
            frame,
            code,
            bytes,
        }
    }
}

pub const TABLE_COOKIE: [u8; 8] = *b"xdebugpy";
/// No structure is this large, so such an offset means that the table has another layout.
const MAX_OFFSET: u64 = 1 << 20;

impl Layout {
    pub fn of(version: Version, memory: &dyn Memory, runtime: u64) -> Option<Layout> {
        let of_9 = Layout {
            version,
            first_interpreter: 32,
            next_interpreter: 0,
            first_thread: 8,
            next_thread: 8,
            thread_id: 176,
            current_frame: 24,
            previous_frame: 24,
            code: 32,
            instruction: 104,
            file: 104,
            function: 112,
            first_line: 40,
            line_table: 120,
            bytes_length: 16,
            bytes_data: 32,
            text_length: 16,
            text_state: 32,
            text_state_shift: 2,
            ascii_data: 48,
            other_text_data: 72,
            ..Layout::default()
        };
        let of_11 = Layout {
            first_interpreter: 40,
            first_thread: 16,
            thread_id: 160,
            current_frame: 56,
            frame_in_c_frame: Some(8),
            previous_frame: 48,
            instruction: 56,
            owner: Some(69),
            file: 112,
            function: 128,
            first_line: 72,
            line_table: 136,
            instructions: 184,
            ..of_9
        };
        let of_12 = Layout {
            first_thread: 72,
            thread_id: 144,
            frame_in_c_frame: Some(0),
            previous_frame: 8,
            code: 0,
            owner: Some(70),
            first_line: 68,
            instructions: 192,
            ascii_data: 40,
            other_text_data: 56,
            ..of_11
        };
        match version.0 {
            ..9 => None,
            9 => Some(of_9),
            10 => Some(Layout {
                instruction: 96,
                ..of_9
            }),
            11 => Some(of_11),
            12 => Some(of_12),
            _ => Layout::published(version, memory, runtime),
        }
    }

    fn published(version: Version, memory: &dyn Memory, runtime: u64) -> Option<Layout> {
        if memory.array(runtime, 0)? != TABLE_COOKIE {
            return None;
        }
        let at = |position: u64| {
            memory
                .word(runtime, position * 8)
                .filter(|&offset| offset < MAX_OFFSET)
        };
        let TablePositions {
            thread,
            native_thread_id,
            frame,
            code,
            bytes,
        } = TablePositions::of(version);
        let text = bytes + 3;
        // Each section begins with the size of its structure.
        let within = |section: u64, field: u64| {
            at(section + field).filter(|&offset| Some(offset) <= at(section))
        };
        let has_copies = at(2)? != 0 && version >= Version(14);
        let ascii_data = within(text, 3)?;
        let layout = Layout {
            version,
            first_interpreter: at(5)?,
            next_interpreter: at(8)?,
            first_thread: at(9)?,
            next_thread: within(thread, 2)?,
            thread_id: within(thread, native_thread_id - thread)?,
            current_frame: within(thread, 4)?,
            frame_in_c_frame: None,
            previous_frame: within(frame, 1)?,
            code: within(frame, 2)?,
            instruction: within(frame, 3)?,
            owner: Some(within(frame, 5)?),
            file: within(code, 1)?,
            function: within(code, 3)?,
            line_table: within(code, 4)?,
            first_line: within(code, 5)?,
            instructions: within(code, 9)?,
            code_copies: has_copies.then_some(CodeCopies {
                index_in_frame: at(frame + 7)?,
                list_in_code: at(code + 10)?,
            }),
            bytes_length: within(bytes, 1)?,
            bytes_data: within(bytes, 2)?,
            text_state: within(text, 1)?,
            text_length: within(text, 2)?,
            text_state_shift: if has_copies { 8 } else { 2 },
            ascii_data,
            other_text_data: ascii_data + 16,
        };
        // These have been neighbours in every version, so they show whether the table was read
        // right.
        (layout.line_table == layout.function + 8 && layout.bytes_data == layout.bytes_length + 16)
            .then_some(layout)
    }

    /// How far into its code a frame's instruction lies. `None` before the first.
    pub fn byte_offset(
        &self,
        memory: &dyn Memory,
        code: u64,
        copy: u32,
        instruction: u64,
    ) -> Option<u64> {
        let position = u64::try_from(instruction as i32).ok();
        let start = match self.code_copies {
            _ if self.version == Version(9) => return position,
            _ if self.version == Version(10) => return Some(position? * 2),
            // The list begins with its length.
            Some(copies) if copy != 0 => memory.word(
                memory.word(code, copies.list_in_code)?,
                8 + 8 * u64::from(copy),
            )?,
            _ => code.checked_add(self.instructions)?,
        };
        instruction.checked_sub(start)
    }
}
