//! Writes a tar archive, with GNU's entries for long names, which busybox reads too.

const BLOCK: usize = 512;
const NAME_LENGTH: usize = 100;

// Where the fields of a header start. The numbers are the mode, user, group, size and time.
const NAME_AT: usize = 0;
const NUMBERS_AT: usize = 100;
const CHECKSUM_AT: usize = 148;
const TYPE_AT: usize = 156;
const TARGET_AT: usize = 157;
const MAGIC_AT: usize = 257;

// The types of entries.
const FILE: u8 = b'0';
const LINK: u8 = b'2';
const FOLDER: u8 = b'5';
const LONG_TARGET: u8 = b'K';
const LONG_NAME: u8 = b'L';

/// A tar archive that is being built.
pub struct Archive {
    bytes: Vec<u8>,
    /// The time that every entry gets.
    unix_seconds: u64,
}

impl Archive {
    pub fn new(unix_seconds: u64) -> Archive {
        Archive {
            bytes: Vec::new(),
            unix_seconds,
        }
    }

    pub fn add_file(&mut self, path: &str, content: &[u8]) {
        self.add(FILE, path, "", content);
    }

    pub fn add_link(&mut self, path: &str, target: &str) {
        self.add(LINK, path, target, &[]);
    }

    pub fn add_folder(&mut self, path: &str) {
        self.add(FOLDER, path, "", &[]);
    }

    pub fn finish(mut self) -> Vec<u8> {
        // Two empty blocks mark the end.
        self.bytes.resize(self.bytes.len() + 2 * BLOCK, 0);
        self.bytes
    }

    fn add(&mut self, kind: u8, path: &str, target: &str, content: &[u8]) {
        self.add_if_long(LONG_TARGET, target);
        self.add_if_long(LONG_NAME, path);
        self.append(kind, path, target, content);
    }

    /// A name that does not fit its field goes before its entry, as the content of another.
    fn add_if_long(&mut self, kind: u8, name: &str) {
        if name.len() >= NAME_LENGTH {
            self.append(kind, "././@LongLink", "", format!("{name}\0").as_bytes());
        }
    }

    fn append(&mut self, kind: u8, path: &str, target: &str, content: &[u8]) {
        let mut header = [0; BLOCK];
        let mut put = |offset: usize, field: &str| {
            let length = field.len().min(NAME_LENGTH);
            header[offset..offset + length].copy_from_slice(&field.as_bytes()[..length]);
        };
        let mode = if kind == FILE { "0000644" } else { "0000755" };
        let root = "0000000";
        let size = content.len() as u64;
        let time = self.unix_seconds;
        put(NAME_AT, path);
        put(
            NUMBERS_AT,
            &format!("{mode}\0{root}\0{root}\0{size:011o}\0{time:011o}\0"),
        );
        // The checksum is computed as if its own field held blanks.
        put(CHECKSUM_AT, "        ");
        put(TARGET_AT, target);
        put(MAGIC_AT, "ustar  ");
        header[TYPE_AT] = kind;
        let checksum: u64 = header.iter().map(|&byte| u64::from(byte)).sum();
        let checksum = format!("{checksum:06o}\0");
        header[CHECKSUM_AT..CHECKSUM_AT + checksum.len()].copy_from_slice(checksum.as_bytes());

        self.bytes.extend_from_slice(&header);
        self.bytes.extend_from_slice(content);
        self.bytes
            .resize(self.bytes.len().next_multiple_of(BLOCK), 0);
    }
}
