//! The stacks of a running CPython, from its memory.
//!
//! Only the file, the function and the line of each frame are read. The memory is another
//! process's: it may change meanwhile, or be made to mislead. So every size and count has a limit.

mod elf;
#[cfg(test)]
mod fake;
mod layout;
mod lines;

use crate::snapshot::progress::Frame;
use crate::text::clean;
use layout::{Layout, Version};
use std::collections::HashMap;
use std::sync::Arc;

const MAX_INTERPRETERS: usize = 16;
const MAX_THREADS: usize = 256;
/// Python's own default limit is 1,000.
const MAX_FRAMES: usize = 1024;
const MAX_NAME_CHARACTERS: u64 = 512;
const MAX_LINE_TABLE_BYTES: u64 = 256 * 1024;
/// Beyond this, what is remembered of code objects is forgotten.
const MAX_CACHE_BYTES: usize = 1 << 20;
/// Every field that is read of a frame or a code object lies within so many bytes.
const MAX_STRUCT_BYTES: usize = 256;
/// A running thread changes under the reader, so a stack counts only once two reads agree.
const ATTEMPTS: usize = 8;
/// Where the C library keeps a thread's id in its own record: glibc, then musl.
const TID_IN_PTHREAD: [u64; 2] = if cfg!(target_arch = "aarch64") {
    [208, 32]
} else {
    [720, 48]
};

/// The memory of one process.
pub trait Memory {
    /// Fills `buffer`. `None` if any of it is not mapped, or the time for reading is over.
    fn read(&self, address: u64, buffer: &mut [u8]) -> Option<()>;
}

impl dyn Memory + '_ {
    fn array<const LENGTH: usize>(&self, base: u64, offset: u64) -> Option<[u8; LENGTH]> {
        let mut bytes = [0; LENGTH];
        self.read(base.checked_add(offset)?, &mut bytes)
            .map(|()| bytes)
    }

    fn word(&self, base: u64, offset: u64) -> Option<u64> {
        self.array(base, offset).map(u64::from_le_bytes)
    }

    fn half_word(&self, base: u64, offset: u64) -> Option<u32> {
        self.array(base, offset).map(u32::from_le_bytes)
    }

    fn bytes(&self, base: u64, offset: u64, length: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length as usize];
        self.read(base.checked_add(offset)?, &mut bytes)
            .map(|()| bytes)
    }
}

/// The start of a structure, read at once.
struct Fields([u8; MAX_STRUCT_BYTES]);

impl Fields {
    /// Reads as far as the last of the fields at `offsets`.
    fn read(memory: &dyn Memory, address: u64, offsets: &[u64]) -> Option<Fields> {
        let mut bytes = [0; MAX_STRUCT_BYTES];
        let length = offsets.iter().max()?.checked_add(8)?;
        memory.read(address, bytes.get_mut(..length as usize)?)?;
        Some(Fields(bytes))
    }

    fn word(&self, offset: u64) -> u64 {
        let bytes = self.0.get(offset as usize..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |&bytes| u64::from_le_bytes(bytes))
    }
}

/// Why a file that is mapped gives no stacks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoInterpreter {
    NotPython,
    UnknownVersion,
}

/// The Python runtime of one process, and what has been learnt of its code.
pub struct Interpreter {
    runtime: u64,
    layout: Layout,
    /// By the address of the code object.
    codes: HashMap<u64, Code>,
    cached_bytes: usize,
}

/// One thread that runs Python code.
pub struct PythonThread {
    /// The address of its state, by which it is read.
    state: u64,
    /// Its id in the kernel, within its own PID namespace. `None` if that could not be found.
    pub id: Option<u32>,
}

/// Where a thread is.
#[derive(Clone, Debug, PartialEq)]
pub struct PythonStack {
    /// Innermost first.
    pub frames: Arc<[Frame]>,
    pub position: Position,
}

/// The innermost frame and its instruction. It changes even while the line does not.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Position {
    frame: u64,
    instruction: u64,
}

struct Code {
    /// Another code object may come to lie at the same address, and then these differ.
    identity: [u64; 4],
    file: Arc<str>,
    function: Arc<str>,
    first_line: u32,
    line_table: Vec<u8>,
}

/// A frame as it lies in memory.
#[derive(Clone, Copy, PartialEq)]
struct RawFrame {
    address: u64,
    code: u64,
    instruction: u64,
    /// Which copy of the code a thread without the GIL runs.
    copy: u32,
}

impl Interpreter {
    /// Looks for Python in the executable or library whose first page lies at `base`.
    pub fn find(memory: &dyn Memory, base: u64) -> Result<Interpreter, NoInterpreter> {
        let symbols = elf::Symbols::of(memory, base).ok_or(NoInterpreter::NotPython)?;
        let find = |name| symbols.find(memory, name);
        let Some(runtime) = find("_PyRuntime") else {
            let is_python = find("Py_Initialize").is_some();
            return Err(if is_python {
                NoInterpreter::UnknownVersion
            } else {
                NoInterpreter::NotPython
            });
        };
        // Before 3.11 no symbol holds the version, but each release has added functions.
        let minor = match find("Py_Version") {
            Some(version) => memory.array::<4>(version, 0).map(|[_, _, minor, _]| minor),
            None if find("Py_NewRef").is_some() => Some(10),
            None => find("PyThreadState_GetID").map(|_| 9),
        };
        let layout = minor.and_then(|minor| Layout::of(Version(minor), memory, runtime));
        Ok(Interpreter {
            runtime,
            layout: layout.ok_or(NoInterpreter::UnknownVersion)?,
            codes: HashMap::new(),
            cached_bytes: 0,
        })
    }

    /// Newest first, so the main thread is the last. `ids` are those that the kernel lists.
    pub fn threads(&self, memory: &dyn Memory, ids: &[u32]) -> Option<Vec<PythonThread>> {
        let layout = &self.layout;
        let mut threads = Vec::new();
        let mut interpreter = memory.word(self.runtime, layout.first_interpreter)?;
        for _ in 0..MAX_INTERPRETERS {
            if interpreter == 0 {
                break;
            }
            let mut state = memory.word(interpreter, layout.first_thread)?;
            while state != 0 && threads.len() < MAX_THREADS {
                let id = memory.word(state, layout.thread_id)?;
                let id = if layout.version.has_native_thread_ids() {
                    Some(id as u32)
                } else {
                    let mut candidates = TID_IN_PTHREAD
                        .iter()
                        .filter_map(|&at| memory.half_word(id, at));
                    candidates.find(|id| ids.contains(id))
                };
                threads.push(PythonThread { state, id });
                state = memory.word(state, layout.next_thread)?;
            }
            interpreter = memory.word(interpreter, layout.next_interpreter)?;
        }
        Some(threads)
    }

    /// Costs two or three reads.
    pub fn position(&self, memory: &dyn Memory, thread: &PythonThread) -> Option<Position> {
        let frame = self.innermost_frame(memory, thread)?;
        Some(Position {
            frame,
            instruction: memory.word(frame, self.layout.instruction)?,
        })
    }

    /// `None` if the thread never held still, or its frames make no sense.
    pub fn stack(&mut self, memory: &dyn Memory, thread: &PythonThread) -> Option<PythonStack> {
        let mut earlier = self.raw_frames(memory, thread);
        for _ in 0..ATTEMPTS {
            let later = self.raw_frames(memory, thread);
            if let (Some(earlier), Some(later)) = (&earlier, &later)
                && agree(earlier, later)
                && let Some(frames) = later.iter().map(|&raw| self.frame(memory, raw)).collect()
            {
                let position = later.first().map(|raw| Position {
                    frame: raw.address,
                    instruction: raw.instruction,
                });
                return Some(PythonStack {
                    frames,
                    position: position.unwrap_or_default(),
                });
            }
            earlier = later;
        }
        None
    }

    fn innermost_frame(&self, memory: &dyn Memory, thread: &PythonThread) -> Option<u64> {
        let frame = memory.word(thread.state, self.layout.current_frame)?;
        self.layout
            .frame_in_c_frame
            .map_or(Some(frame), |offset| memory.word(frame, offset))
    }

    fn raw_frames(&self, memory: &dyn Memory, thread: &PythonThread) -> Option<Vec<RawFrame>> {
        /// From this value of `owner` on, a frame only marks where C code called the interpreter.
        const OWNED_BY_C: u8 = 3;
        /// Since 3.14, the lowest bits of a reference say how it is counted.
        const TAG_BITS: u64 = 3;
        let layout = &self.layout;
        let copy_index = layout.code_copies.map(|copies| copies.index_in_frame);
        let offsets = [
            layout.previous_frame,
            layout.code,
            layout.instruction,
            layout.owner.unwrap_or(0),
            copy_index.unwrap_or(0),
        ];
        let mut frames = Vec::new();
        let mut address = self.innermost_frame(memory, thread)?;
        for _ in 0..MAX_FRAMES {
            if address == 0 {
                break;
            }
            let fields = Fields::read(memory, address, &offsets)?;
            if layout
                .owner
                .is_none_or(|owner| (fields.word(owner) as u8) < OWNED_BY_C)
            {
                frames.push(RawFrame {
                    address,
                    code: fields.word(layout.code) & !TAG_BITS,
                    instruction: fields.word(layout.instruction),
                    copy: copy_index.map_or(0, |index| fields.word(index) as u32),
                });
            }
            address = fields.word(layout.previous_frame);
        }
        Some(frames)
    }

    fn frame(&mut self, memory: &dyn Memory, raw: RawFrame) -> Option<Frame> {
        let layout = self.layout;
        let offsets = [
            layout.file,
            layout.function,
            layout.line_table,
            layout.first_line,
        ];
        let fields = Fields::read(memory, raw.code, &offsets)?;
        let mut identity = offsets.map(|offset| fields.word(offset));
        identity[3] &= u64::from(u32::MAX);
        if self
            .codes
            .get(&raw.code)
            .is_none_or(|code| code.identity != identity)
        {
            self.remember(raw.code, self.read_code(memory, identity)?);
        }
        let code = &self.codes[&raw.code];
        let offset = layout.byte_offset(memory, raw.code, raw.copy, raw.instruction);
        let line = offset.and_then(|offset| {
            lines::line_at(layout.version, &code.line_table, code.first_line, offset)
        });
        Some(Frame {
            file: code.file.clone(),
            function: code.function.clone(),
            line,
        })
    }

    fn remember(&mut self, address: u64, code: Code) {
        let size =
            size_of::<Code>() + code.file.len() + code.function.len() + code.line_table.len();
        self.cached_bytes += size;
        if self.cached_bytes > MAX_CACHE_BYTES {
            self.codes.clear();
            self.cached_bytes = size;
        }
        self.codes.insert(address, code);
    }

    fn read_code(&self, memory: &dyn Memory, identity: [u64; 4]) -> Option<Code> {
        let [file, function, line_table, first_line] = identity;
        let table_length = memory
            .word(line_table, self.layout.bytes_length)?
            .min(MAX_LINE_TABLE_BYTES);
        Some(Code {
            identity,
            file: self.read_text(memory, file)?,
            function: self.read_text(memory, function)?,
            first_line: first_line as u32,
            line_table: memory.bytes(line_table, self.layout.bytes_data, table_length)?,
        })
    }

    /// A string whose characters follow its header, as those of a code object do.
    fn read_text(&self, memory: &dyn Memory, address: u64) -> Option<Arc<str>> {
        const COMPACT: u32 = 1 << 3;
        const ASCII: u32 = 1 << 4;
        let layout = &self.layout;
        let fields = Fields::read(memory, address, &[layout.text_length, layout.text_state])?;
        let state = fields.word(layout.text_state) as u32 >> layout.text_state_shift;
        let width =
            Some(state & 7).filter(|width| [1, 2, 4].contains(width) && state & COMPACT != 0)?;
        let start = if state & ASCII != 0 {
            layout.ascii_data
        } else {
            layout.other_text_data
        };
        let length = fields.word(layout.text_length).min(MAX_NAME_CHARACTERS);
        let bytes = memory.bytes(address, start, length * u64::from(width))?;
        let character = |digits: &[u8]| {
            let code = digits
                .iter()
                .rev()
                .fold(0, |code, &byte| code << 8 | u32::from(byte));
            char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
        };
        Some(
            clean(String::from_iter(
                bytes.chunks(width as usize).map(character),
            ))
            .into(),
        )
    }
}

/// Whether two reads show the same calls. The innermost frame may have moved on within its code.
fn agree(earlier: &[RawFrame], later: &[RawFrame]) -> bool {
    match (earlier, later) {
        ([first, callers @ ..], [other, other_callers @ ..]) => {
            first.code == other.code && callers == other_callers
        }
        _ => earlier.len() == later.len(),
    }
}

#[cfg(test)]
mod tests {
    use super::fake::{BASE, Image};
    use super::*;

    fn stacks(image: &[u8]) -> Option<Vec<String>> {
        let memory = Image(image);
        let mut interpreter = Interpreter::find(&memory, BASE).ok()?;
        let mut found = Vec::new();
        for thread in interpreter.threads(&memory, &[7])? {
            interpreter.position(&memory, &thread);
            let stack = interpreter.stack(&memory, &thread)?;
            found.extend(stack.frames.iter().take(4).map(|frame| {
                format!(
                    "{:?} {} {}:{:?}",
                    thread.id, frame.function, frame.file, frame.line
                )
            }));
        }
        Some(found)
    }

    #[test]
    fn reads_the_frames_of_each_layout_as_harmless_text() {
        for minor in 9..=16 {
            let expected = [
                "Some(7) wärte?[2J /src/a.py:Some(12)",
                "Some(7) <module> /src/a.py:Some(3)",
            ];
            assert_eq!(stacks(&fake::python(minor)).unwrap(), expected, "3.{minor}");
        }
    }

    #[test]
    fn an_older_python_is_told_from_another_program() {
        let found = |image: &[u8]| Interpreter::find(&Image(image), BASE).err();
        assert_eq!(found(&fake::python(8)), Some(NoInterpreter::UnknownVersion));
        assert_eq!(found(&[0; 4096]), Some(NoInterpreter::NotPython));
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&Vec::from_iter((9..=15).map(fake::python)), stacks);
    }

    /// Mutated bytes seldom make a valid pointer, so this makes cycles and confusions of types.
    #[test]
    fn survives_pointers_that_lead_anywhere() {
        for seed in 0..400 {
            let mut random = crate::fuzz::Random(seed);
            let mut image = fake::python(9 + seed as u8 % 7);
            let words = image.as_chunks_mut::<8>().0;
            let is_pointer = |&at: &usize| u64::from_le_bytes(words[at]) >> 20 == BASE >> 20;
            let pointers = Vec::from_iter((0..words.len()).filter(is_pointer));
            for _ in 0..=random.below(3) {
                words[pointers[random.below(pointers.len())]] =
                    words[pointers[random.below(pointers.len())]];
            }
            stacks(&image);
        }
    }
}
