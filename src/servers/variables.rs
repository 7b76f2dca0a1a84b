//! The variables of a server's environment that choose its GPUs. An environment can hold keys, so
//! only these are taken, and of their values only what has the form of a GPU's id or of a switch.

use crate::kernel::environ;
use crate::snapshot::server::Variable;

const NAMES: [&str; 7] = [
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "GGML_VK_VISIBLE_DEVICES",
    "OLLAMA_VULKAN",
    "OLLAMA_IGPU_ENABLE",
];
const WORDS: [&str; 9] = [
    "",
    "true",
    "t",
    "false",
    "f",
    "all",
    "none",
    "void",
    "nodevfiles",
];
const MAX_PARTS: usize = 16;
const LONGEST_INDEX: usize = 3;
const LONGEST_UUID: usize = 36;

/// `None` if there is no variable at all, as after a program has overwritten them with its title.
pub fn parse(environment: &[u8]) -> Option<Vec<Variable>> {
    if !environment.contains(&b'=') {
        return None;
    }
    let mut variables = Vec::new();
    for name in NAMES {
        if let Some(value) = environ::variable(environment, name) {
            let text = String::from_utf8_lossy(value);
            let parts = Vec::from_iter(text.split(',').take(MAX_PARTS).map(harmless));
            let value = parts.join(",");
            variables.push(Variable { name, value });
        }
    }
    Some(variables)
}

fn harmless(part: &str) -> &str {
    // Ollama takes the quotes that a unit file or an env file leaves around a value.
    let part = part.trim_matches([' ', '"', '\'']);
    let digits = part.strip_prefix('-').unwrap_or(part);
    let is_index = digits.len() <= LONGEST_INDEX && digits.parse::<u16>().is_ok();
    let uuid = part.strip_prefix("GPU-").or(part.strip_prefix("MIG-"));
    let is_uuid = uuid.is_some_and(|uuid| {
        let is_uuid_character = |byte: u8| byte.is_ascii_hexdigit() || byte == b'-';
        uuid.len() <= LONGEST_UUID && uuid.bytes().all(is_uuid_character)
    });
    if is_index || is_uuid || WORDS.iter().any(|word| word.eq_ignore_ascii_case(part)) {
        part
    } else {
        Variable::WITHHELD
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ids_and_switches_are_kept() {
        for (value, kept) in [
            ("-1", "-1"),
            ("\"0, 1\"", "0,1"),
            ("GPU-00aa-11,s3cret", "GPU-00aa-11,?"),
            ("123456", "?"),
            ("NoDevFiles", "NoDevFiles"),
        ] {
            let environment = format!("HF_TOKEN=1\0CUDA_VISIBLE_DEVICES={value}\0");
            let variables = parse(environment.as_bytes()).unwrap();
            assert_eq!(variables.len(), 1);
            assert_eq!(variables[0].value, kept);
        }
        assert!(parse(b"\0\0\0").is_none());
    }

    #[test]
    fn survives_mutation() {
        crate::fuzz::check(&["HIP_VISIBLE_DEVICES=0,GPU-ab\0OLLAMA_VULKAN=0\0"], parse);
    }
}
